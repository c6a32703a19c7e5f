"""The lead's week, through the command line."""

import csv
import io
import json
import shutil
import stat
import subprocess
import sys
import zipfile

import nbformat
import pytest
from helpers import (
    CHECKS,
    RIGHT,
    SOLUTIONS,
    add_cell,
    cli,
    ids,
    new_cohort,
    new_packet,
    rows,
    statuses,
    write,
)

import reviewkit as rk


def test_five_commands_take_a_folder_of_submissions_to_a_spreadsheet(tmp_path):
    new_packet(tmp_path / "packet")
    write(tmp_path / "inbox/as-folder", SOLUTIONS["right"])
    with zipfile.ZipFile(tmp_path / "inbox/as-zip.zip", "w") as archive:
        archive.writestr("wrapper/solution.py", RIGHT)
    write(tmp_path / "inbox/empty-handed", {"README.md": "Sorry."})
    cli("init", "spring", "--packet", "packet", cwd=tmp_path)
    cli("handout", "spring", "handout.zip", cwd=tmp_path)
    assert (
        "solution.py is missing" in cli("add", "spring", *(tmp_path / "inbox").iterdir(), cwd=tmp_path).stderr
    )
    assert "3/3" in cli("grade", "spring", cwd=tmp_path).stderr
    exported = cli("export", "spring", "--format", "csv", "--names", cwd=tmp_path).stdout

    table = {row["name"]: row for row in csv.DictReader(io.StringIO(exported.removeprefix("\ufeff")))}
    assert [(table[name]["rank"], table[name]["score"]) for name in ("as-folder", "as-zip")] == [
        ("1", "7")
    ] * 2
    assert table["as-folder"]["digest"] == table["as-zip"]["digest"]
    assert table["as-folder"]["style"] == "pending"
    assert (table["empty-handed"]["verdict"], table["empty-handed"]["score"]) == ("ungraded", "")
    assert "solution.py is missing" in table["empty-handed"]["why"]
    assert sorted(zipfile.ZipFile(tmp_path / "handout.zip").namelist()) == ["prompt.md", "solution.py"]
    assert stat.S_IMODE((tmp_path / "spring/sealed").stat().st_mode) == 0o700
    assert len(list((tmp_path / "spring/reports").iterdir())) == 4


def test_each_verdict(graded):
    found = {name: (row["verdict"], row["score"], row["rank"]) for name, row in rows(graded).items()}
    assert found == {
        "right": ("advance", 7, 1),
        "short-fails": ("needs-review", 5, 2),
        "ascii-only": ("below-bar", 3, 3),
        "drops-digits": ("gate-failed", 6, 4),
        "no-entry": ("ungraded", None, None),
    }


def test_names_appear_only_when_asked_for(graded):
    assert "drops-digits" not in cli("export", graded).stdout + cli("status", graded).stdout
    assert "drops-digits" in cli("status", graded, "--names").stdout


def test_a_second_grade_redoes_only_what_changed(graded, tmp_path):
    for path in graded.rglob("*.py"):
        path.touch()
    pages = {path: path.stat().st_mtime_ns for path in (graded / "reports").iterdir()}
    assert rk.grade(graded).graded == []
    assert {path: path.stat().st_mtime_ns for path in pages} == pages

    (again,) = rk.add(graded, write(tmp_path / "ascii-only", {"solution.py": RIGHT + "# second try\n"})).added
    assert (again.id, again.change) == (ids(graded)["ascii-only"], "new attempt")
    assert "stale" in rows(graded)["ascii-only"]["why"]
    assert rk.grade(graded).graded == [again.id]
    assert rows(graded)["ascii-only"]["score"] == 7
    page = (graded / f"reports/{again.id}.html").read_text()
    assert "What changed since attempt 1" in page
    assert "+# second try" in page
    assert len(list((graded / "history" / again.id).glob("*.json"))) == 1


def test_a_lead_chooses_which_attempt_counts_until_a_new_one_comes(graded, tmp_path):
    candidate = ids(graded)["right"]
    rk.add(graded, write(tmp_path / "2/right", SOLUTIONS["ascii-only"]))
    assert rk.add(graded, write(tmp_path / "1/right", SOLUTIONS["right"])).added[0].change == "unchanged"
    assert rows(graded)["right"]["attempt"] == 2
    cli("choose", graded, candidate, "--attempt", 3, "--by", "Lead", "--reason", "Late", code=2)
    cli("choose", graded, candidate, "--attempt", 1, "--by", "Lead", "--reason", "The second was late")
    assert (rows(graded)["right"]["attempt"], rows(graded)["right"]["score"]) == (1, 7)
    rk.add(graded, write(tmp_path / "3/right", SOLUTIONS["short-fails"]))
    assert rows(graded)["right"]["attempt"] == 3


def test_a_misplaced_entry_file_is_suggested_and_can_be_chosen(graded):
    candidate = ids(graded)["no-entry"]
    assert "src/Solution.py" in rows(graded)["no-entry"]["why"]
    rk.choose(graded, candidate, entry="src/Solution.py", by="Lead", reason="It is in src")
    assert rk.grade(graded).graded == [candidate]
    assert rows(graded)["no-entry"]["score"] == 7
    assert "It is in src" in (graded / f"reports/{candidate}.html").read_text()


def test_an_entry_in_a_folder_finds_its_files_from_either_root(graded, tmp_path):
    code = "open('beside.txt'), open('w/beside.txt'), open('top.txt')\n" + RIGHT
    files = {"w/solution.py": code, "w/beside.txt": "", "top.txt": "", "w/top.txt/x": "", "w/w": ""}
    (added,) = rk.add(graded, write(tmp_path / "nested", files)).added
    rk.choose(graded, added.id, entry="w/solution.py", by="Lead", reason="It is in w")
    rk.grade(graded)
    assert rows(graded)["nested"]["score"] == 7


@pytest.mark.parametrize(("name", "code"), [("solution (1).py", RIGHT), ("mine.py", "shout = str.upper")])
def test_work_under_another_name_beside_the_stub_is_ungraded(graded, tmp_path, name, code):
    stub = rk.Cohort(graded).handout | {"test_it.py": "assert shout('a') == 'A'"}
    rk.add(graded, [write(tmp_path / "beside", stub | {name: code}), write(tmp_path / "idle", stub)])
    rk.grade(graded)
    assert f"If the work is in {name}" in rows(graded)["beside"]["why"]
    assert rows(graded)["idle"]["score"] == 0


def test_a_stub_that_imports_the_work_is_graded(tmp_path):
    stub = "from mine import shout\n"
    packet = new_packet(tmp_path / "packet", **{"workspace/solution.py": stub})
    cohort = new_cohort(tmp_path, {"one": {"solution.py": stub, "mine.py": RIGHT}}, packet=packet, grade=True)
    assert rows(cohort)["one"]["score"] == 7


def test_a_cohort_or_a_packet_is_not_taken_as_a_submission(graded, tmp_path):
    other = new_packet(tmp_path / "other", checks="# Another take-home's answers")
    intake = rk.add(graded, [graded, graded / "sealed", other])
    assert intake.added == []
    assert ["sealed half" in str(each) for each in intake.refused] == [True] * 3


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_namesakes_only_the_one_with_the_same_files_is_the_known_person(graded, tmp_path, order):
    known = ids(graded)["right"]
    sources = [
        rk.Source(str(write(tmp_path / email, {"solution.py": code})), "right", f"{email}@example.org")
        for email, code in (("stranger", "shout = str"), ("own", RIGHT))
    ]
    stranger, own = rk.add(graded, sources[::order]).added[::order]
    assert (own.id, own.change, stranger.change) == (known, "unchanged", "new candidate")


def test_an_export_never_replaces_a_cohorts_own_file_or_misnames_its_format(graded, tmp_path):
    before = rk.read_tree(graded)
    cli("export", graded, "-o", graded / "cohort.toml", code=2)
    cli("export", graded, "--format", "csv", "-o", graded / "scores.xlsx", code=2)
    assert rk.read_tree(graded) == before
    for _ in range(2):
        cli("export", graded, "-o", graded / "scores.csv")


def test_work_beside_the_untouched_stub_is_not_graded_as_the_stub(graded, tmp_path):
    stub = rk.Cohort(graded).handout
    rk.add(
        graded,
        [write(tmp_path / "beside", stub | {"src/solution.py": RIGHT}), write(tmp_path / "idle", stub)],
    )
    rk.grade(graded)
    assert "untouched stub. If the work is in src/solution.py" in rows(graded)["beside"]["why"]
    assert rows(graded)["idle"]["score"] == 0


def test_two_peoples_lone_entry_files_are_not_merged(graded, tmp_path):
    one, other = (write(tmp_path / name, SOLUTIONS[name]) / "solution.py" for name in ("right", "ascii-only"))
    assert rk.add(graded, one).refused == []
    assert "rename it after its sender" in str(rk.add(graded, other).refused[0])


def test_a_large_or_repetitive_submission_stops_no_report(graded, tmp_path):
    many = {f"notes/{n}.txt": str(n) for n in range(210)}
    for step in (1, 3):
        repetitive = "".join(f"{n * step % 100}\n" for n in range(4900))
        (added,) = rk.add(
            graded, write(tmp_path / "large", {"solution.py": RIGHT, "a.txt": repetitive, **many})
        ).added
    assert rk.grade(graded).problems == []
    page = (graded / f"reports/{added.id}.html").read_text()
    assert "12 more files did not fit" in page
    assert "Binary or long file" in page


def test_a_bad_source_is_refused_and_the_rest_are_taken(graded, tmp_path):
    (tmp_path / "broken.zip").write_bytes(b"PK\x03\x04 and no more")
    twins = [write(tmp_path / place / "twin", files) for place, files in list(SOLUTIONS.items())[:2]]
    done = cli(
        "add", graded, tmp_path / "broken.zip", *twins, write(tmp_path / "fine", SOLUTIONS["right"]), code=2
    )
    assert "broken.zip" in done.stderr
    assert "both named 'twin'" in done.stderr
    assert rows(graded).keys() - SOLUTIONS.keys() == {"fine"}
    assert rows(graded)["fine"]["digest"] == rows(graded)["right"]["digest"]


def test_namesakes_on_a_roster_stay_two_people(graded, tmp_path):
    write(tmp_path, {"a/solution.py": RIGHT, "b/solution.py": RIGHT + "#", "c/solution.py": RIGHT + "##"})
    roster = "Full Name;E-mail;Path\r\nTést One;a@example.org;a\r\nTést One;b@example.org;b\r\n"
    (tmp_path / "roster.csv").write_bytes(roster.encode("cp1252"))
    for _ in range(2):
        cli("add", graded, "--roster", tmp_path / "roster.csv")
    exported = json.loads(rk.export(graded, names=True))
    assert sorted(row["email"] for row in exported if row["name"] == "Tést One") == [
        "a@example.org",
        "b@example.org",
    ]
    (refusal,) = rk.add(graded, [rk.Source(str(tmp_path / "c"), "Tést One")]).refused
    assert "any of 2 people" in str(refusal)


@pytest.mark.parametrize(
    "pinned",
    [
        "sealed/cases.jsonl",
        "sealed/packet/checks.py",
        "packet/packet.toml",
        "packet/prompt.md",
        "public-cases.jsonl",
        "submissions/*/*/README.md",
    ],
)
def test_a_broken_pin_stops_grading_and_changes_no_result(graded, pinned):
    before = rk.read_tree(graded / "results")
    (path,) = graded.glob(pinned)
    path.chmod(0o644)
    path.write_bytes(path.read_bytes() + b"\n")
    with pytest.raises(rk.PinError, match=r"pin|was changed"):
        rk.grade(graded, force=True)
    assert rk.read_tree(graded / "results") == before
    assert rk.verify(graded).problems


def test_an_edited_rubric_is_never_used_for_a_verdict(graded):
    manifest = graded / "packet/packet.toml"
    manifest.write_text(manifest.read_text().replace("pass_mark = 7", "pass_mark = 1"))
    assert "does not match its pin" in cli("export", graded, code=1).stderr


def test_init_refuses_a_reference_that_fails_and_leaves_nothing(tmp_path):
    packet = new_packet(tmp_path / "packet", **{"sealed/solutions/reference/solution.py": "shout = str"})
    done = cli("init", tmp_path / "spring", "--packet", packet, code=2)
    assert "upper-case" in done.stderr
    assert not (tmp_path / "spring").exists()


def test_each_cohort_draws_its_own_cases(graded, tmp_path):
    other = new_cohort(tmp_path / "other", {})
    assert rk.Cohort(other).settings.cases_pin != rk.Cohort(graded).settings.cases_pin
    assert rk.Cohort(other).settings.packet_pin == rk.Cohort(graded).settings.packet_pin


@pytest.mark.parametrize(
    "words",
    [
        ["init", "{cohort}", "--packet", "tool-call-checker"],
        ["init", "{cohort}/reports", "--packet", "tool-call-checker"],
        ["init", "{cohort}/new", "--packet", "tool-call-chekcer"],
        ["status", "{cohort}/reports"],
        ["add", "{cohort}"],
        ["handout", "{cohort}", "{cohort}/reports"],
        ["feedback", "{cohort}", "../sealed"],
        ["packet", "new", "{cohort}/new", "--entry", "a.py:f"],
    ],
)
def test_bad_input_is_one_message_and_loses_nothing(graded, words):
    before = rk.read_tree(graded)
    done = cli(*(word.format(cohort=graded) for word in words), code=2)
    assert done.stderr.startswith("Error: ")
    assert done.stderr.count("\n") == 1
    assert rk.read_tree(graded) == before


@pytest.mark.parametrize(
    "body", ["raise KeyError(case.args)", "return False", "return 0", "return float('nan')", "yield"]
)
def test_a_check_that_does_not_decide_is_an_error_and_never_a_grade(tmp_path, body):
    checks = CHECKS.replace(
        '"""Digits are left alone."""',
        f'"""Digits."""\n    if "#" in submission.text("solution.py"):\n        {body}',
    )
    packet = new_packet(tmp_path / "packet", checks=checks)
    if body == "yield":
        with pytest.raises(rk.PacketError, match="plain function"):
            rk.init(tmp_path / "spring", packet)
        return
    tried = rk.try_solution(packet, {"solution.py": (RIGHT + "#").encode()})
    assert tried.having("error") == {"keeps-digits"}
    assert tried.having("fail") == set()


def test_a_check_error_leaves_that_candidate_ungraded_and_exits_1(tmp_path):
    checks = CHECKS.replace(
        '"""Digits are left alone."""', '"""Digits."""\n    assert "#" not in submission.text("solution.py")'
    )
    solutions = {name: SOLUTIONS[name] for name in ("right", "ascii-only")}
    cohort = new_cohort(tmp_path, solutions, packet=new_packet(tmp_path / "packet", checks=checks))
    for _ in range(2):
        assert "AssertionError at checks.py" in cli("grade", cohort, code=1).stderr
    found = rows(cohort)
    assert (found["ascii-only"]["verdict"], found["ascii-only"]["score"]) == ("ungraded", None)
    assert statuses(found["ascii-only"])["keeps-digits"] == "error"
    assert found["right"]["score"] == 7


def test_a_check_without_cases_is_an_error(tmp_path):
    packet = new_packet(
        tmp_path / "packet", checks=CHECKS.replace('check="keeps-digits"', 'check="examples"')
    )
    with pytest.raises(rk.PacketError, match="No case was drawn"):
        rk.init(tmp_path / "spring", packet)


def test_stock_papermill_runs_the_notebook_and_writes_no_result(graded, tmp_path):
    candidate = ids(graded)["short-fails"]
    (graded / f"results/{candidate}.json").unlink()
    before = rk.read_tree(graded)
    papermill = [
        sys.executable,
        "-m",
        "papermill",
        graded / "templates/grade_candidate.ipynb",
        tmp_path / "out.ipynb",
    ]
    subprocess.run(
        [*papermill, "-p", "cohort", graded, "-p", "candidate", candidate], check=True, capture_output=True
    )
    assert "The function returned the wrong value." in (tmp_path / "out.ipynb").read_text()
    assert rk.read_tree(graded) == before
    unset = subprocess.run([*papermill, "--engine", "reviewkit"], capture_output=True, text=True)
    assert unset.returncode == 1
    assert "needs the parameters" in unset.stderr


def test_without_sealed_the_notebook_reruns_public_rows_and_shows_stored_outcomes(graded):
    candidate = ids(graded)["short-fails"]
    shutil.rmtree(graded / "sealed")
    grading = rk.Grading(graded, candidate)
    assert "the public half" in repr(grading.check_pins())
    assert "run again" in repr(grading.run_public())
    assert 'Got  "hi"' in repr(grading.run_public())
    assert "upper-case  3 of 3" in repr(grading.run_hidden())
    assert "Needs review" in repr(grading.score())
    assert "sealed/" in cli("grade", graded, code=2).stderr
    cli("report", graded)


def test_a_team_cell_shows_in_every_report_and_cannot_bring_a_script(graded):
    add_cell(graded, "## Our own", markdown=True)
    add_cell(
        graded,
        "from IPython.display import HTML\nprint('<b>', candidate)\nHTML('<i>hi</i><script>1</script><img src=http://127.0.0.1/x>')",
    )
    add_cell(graded, "import reviewkit\nreviewkit.load_scores(cohort)[['verdict']]", "cohort_report")
    assert len(rk.grade(graded).graded) == len(SOLUTIONS)
    for candidate in ids(graded).values():
        page = (graded / f"reports/{candidate}.html").read_text()
        assert all(part in page for part in ("<h2>Our own</h2>", f"&lt;b&gt; {candidate}", "<i>hi</i>"))
        assert "<script" not in page
        assert "127.0.0.1" not in page
        nbformat.validate(nbformat.read(graded / f"notebooks/{candidate}.ipynb", as_version=4))
    assert "<td>gate-failed</td>" in (graded / "reports/index.html").read_text()


@pytest.mark.slow
def test_a_cohort_works_in_an_awkward_folder_under_the_c_locale_and_after_moving(tmp_path):
    env = {"LC_ALL": "C", "LANG": "C"}
    cohort, name = tmp_path / "printemps {2027} é", "試験 Tést"
    source = write(tmp_path / name, {"solution.py": "\ufeff# é 日本語\r\n" + RIGHT, "résumé.txt": "é"})
    cli("init", cohort, "--packet", new_packet(tmp_path / "packet"), env=env)
    cli("add", cohort, source, env=env)
    cli("grade", cohort, env=env)
    moved = cohort.rename(tmp_path / "moved {0}")
    cli("grade", moved, "--force", "--engine", "kernel", env=env)
    cli("verify", moved, env=env)
    (row,) = json.loads(cli("export", moved, "--names", env=env).stdout)
    assert (row["name"], row["score"]) == (name, 7)
    assert str(tmp_path) not in (moved / f"notebooks/{row['id']}.ipynb").read_text()


def test_landlock_grades_with_a_notice_and_a_cohort_can_refuse_it(graded, tmp_path):
    landlock = {"REVIEWKIT_SANDBOX": "landlock"}
    before = {name: row["score"] for name, row in rows(graded).items()}
    assert "weaker" in cli("grade", graded, "--force", env=landlock).stderr
    assert {name: row["score"] for name, row in rows(graded).items()} == before
    assert {row["pins"]["isolation"] for row in rows(graded).values()} == {"landlock"}
    strict = new_cohort(tmp_path / "strict", isolation="bubblewrap")
    assert "insists on bubblewrap" in cli("grade", strict, env=landlock, code=1).stderr
    assert "bubblewrap or landlock" in cli("grade", graded, env={"REVIEWKIT_SANDBOX": "none"}, code=2).stderr


def test_doctor_names_a_fix_for_what_is_missing():
    said = cli("doctor", env={"REVIEWKIT_NODE": "/nonexistent/node"}).stdout
    assert "will use bubblewrap" in said
    (missing,) = [line for line in said.splitlines() if line.startswith("MISSING")]
    assert "REVIEWKIT_NODE" in missing
