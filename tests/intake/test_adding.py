import shutil

import pytest
from helpers import MANIFEST, RIGHT, cli, ids, new_cohort, new_packet, write
from test_sources import as_repository, git

import reviewkit as rk


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return new_cohort(tmp_path_factory.mktemp("empty"), {})


@pytest.fixture
def cohort(original, tmp_path):
    return shutil.copytree(original, tmp_path / "spring")


def test_add_warns_of_what_will_not_run(cohort, tmp_path):
    files = {"solution.py": RIGHT.encode("utf-16"), "requirements.txt": "Loud_Noise>=1\n".encode("utf-16")}
    said = cli("add", cohort, write(tmp_path / "one", files)).stderr
    assert "solution.py is saved as UTF-16" in said and "requirements.txt" not in said
    assert "declares loud-noise" in said and "ungraded" in said
    assert cli("add", cohort, write(tmp_path / "two", {"solution.py": RIGHT})).stderr == ""


@pytest.mark.parametrize(("setting", "warnings"), [("none", 1), ("submission", 0)])
def test_declared_packages_are_missing_unless_the_packet_installs_them(tmp_path, setting, warnings):
    manifest = "format = 2\n" + MANIFEST.replace('"python"', f'"python"\ndependencies = "{setting}"')
    cohort = new_cohort(tmp_path, {}, packet=new_packet(tmp_path / "packet", manifest))
    (added,) = rk.add(
        cohort, write(tmp_path / "one", {"solution.py": RIGHT, "requirements.txt": "loud"})
    ).added
    assert len(added.warnings) == warnings


def test_the_log_and_the_masks_are_stored_without_names(cohort, tmp_path):
    repository = as_repository(tmp_path, {"solution.py": f"# By Testone\n{RIGHT}".encode()})
    git(repository, "commit", "--allow-empty", "-qm", "Testone thanks Example Two")
    other = write(tmp_path / "two", {"solution.py": RIGHT})
    rk.add(cohort, [rk.Source(str(repository), "Example Testone"), rk.Source(str(other), "Example Two")])
    one, two = (ids(cohort)[name] for name in ("Example Testone", "Example Two"))
    shutil.rmtree(cohort / "sealed")
    copy = rk.Cohort(cohort)
    record = copy.candidate(one)
    assert [each.subject for each in record.attempt.commits] == ["[name] thanks [name]", "Work"]
    assert copy.masks(one, record.digest)[0].spans
    assert (record.format, copy.candidate(two).format) == (2, 1)


def test_the_encoding_flag(cohort, tmp_path):
    write(tmp_path, {"one/solution.py": RIGHT, "roster.csv": "name,path\nΔήλη,one".encode("cp1253")})
    words = ("add", cohort, "--roster", tmp_path / "roster.csv", "--names")
    done = cli(*words, "--encoding", "windows-1253")
    assert "Δήλη" in done.stdout and done.stderr == ""
    assert "read as windows-1253" in cli(*words).stderr
