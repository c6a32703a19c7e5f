"""Damage to a cohort's own files, copies made by git, and notebooks of an earlier release."""

import errno
import json
import shutil
import subprocess
from pathlib import Path

import filelock
import pytest
from helpers import add_cell, cli, ids

import reviewkit as rk
from reviewkit.cohort.templates import Template


@pytest.mark.parametrize("secret", ["", "ab", "not hex"])
def test_a_damaged_secret_is_never_used_as_the_key(graded, secret):
    (graded / "sealed/secret").write_text(secret)
    before = rk.read_tree(graded)
    for command in ("grade", "status", "verify"):
        assert cli(command, graded, code=1).stderr.count("sealed/secret is missing or damaged") == 1
    assert rk.read_tree(graded) == before


def test_a_damaged_comparison_stops_nothing_and_is_named(graded):
    (graded / "analysis/compared.json").write_text('{"cohorts": [')
    assert "compared.json is damaged" in cli("grade", graded).stderr
    assert "compared.json is damaged" in cli("verify", graded, code=1).stderr
    cli("report", graded, "--alone")
    cli("verify", graded)


@pytest.mark.parametrize(
    "name", ["notebooks/{}.ipynb", "templates/panel.ipynb", "analysis/cohort_report.ipynb", "masks/{}.json"]
)
def test_verify_names_a_file_that_was_cut_off(graded, name):
    path = graded / name.format(ids(graded)["right"])
    path.write_bytes(path.read_bytes()[:40])
    assert [path.name in each for each in rk.verify(graded).problems] == [True]


def test_verify_names_a_sealed_folder_that_anyone_can_read(graded):
    (graded / "sealed").chmod(0o755)
    assert "chmod 700" in cli("verify", graded, code=1).stderr


def test_verify_needs_to_write_nothing(graded, monkeypatch):
    def refuse(*args, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    # Root may write anywhere, so the refusal cannot come from the folder's mode.
    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    (graded / "results/.partial-left").touch()
    before = rk.read_tree(graded)
    cli("verify", graded)
    assert rk.read_tree(graded) == before


def test_git_never_takes_sealed_and_a_clone_with_autocrlf_verifies(graded, tmp_path):
    def git(*words):
        settings = [
            "core.autocrlf=true",
            "user.name=Lead",
            "user.email=lead@example.org",
            f"core.excludesFile={rules}",
        ]
        subprocess.run(
            ["git", *(word for each in settings for word in ("-c", each)), *words],
            cwd=graded,
            check=True,
            capture_output=True,
        )

    (rules := tmp_path / "ignore").write_text("*.md\n")
    git("init")
    git("add", "-A")
    git("commit", "-m", "Spring")
    git("clone", ".", clone := tmp_path / "clone")
    assert not (clone / "sealed").exists()
    assert rk.verify(clone).problems == []
    assert [each.score for each in rk.standings(clone)] == [each.score for each in rk.standings(graded)]


def test_refresh_updates_unedited_notebooks_and_keeps_the_rest(tmp_path, graded):
    shutil.unpack_archive(Path(__file__).parents[1] / "frozen/format-1.zip", tmp_path / "old")
    cohort = tmp_path / "old/spring"
    add_cell(cohort, "print('ours')", "cohort_report")
    add_cell(cohort, "", "panel")
    edited = (cohort / "templates/cohort_report.ipynb").read_bytes()
    assert "cohort_report.ipynb    edited" in cli("refresh", cohort).stdout
    assert (cohort / "templates/cohort_report.ipynb").read_bytes() == edited
    newest = "templates/grade_candidate.ipynb"
    assert (cohort / newest).read_bytes() == (graded / newest).read_bytes()
    assert rk.refresh(cohort)["panel.ipynb"] == "current"
    assert "/sealed/" in (cohort / ".gitignore").read_text()


def test_refresh_knows_a_notebook_that_a_later_release_installed(graded):
    add_cell(graded, "# As that release wrote it", "panel")
    assert rk.refresh(graded)["panel.ipynb"] == "edited"
    record = graded / "templates/.installed.json"
    installed = json.loads(record.read_text())
    installed["digests"]["panel"] = Template.load(graded / "templates/panel.ipynb").digest
    record.write_text(json.dumps(installed))
    assert rk.refresh(graded)["panel.ipynb"] == "updated"
