"""A grade rests on the work alone, and says so when it does not."""

import json

import pytest
from helpers import (
    CHECKS,
    MANIFEST,
    RIGHT,
    SOLUTIONS,
    add_cell,
    cli,
    ids,
    markers,
    new_cohort,
    new_packet,
    rows,
    write,
)

import reviewkit as rk


def moody_cohort(tmp_path, fault):
    """Its gate does `fault` to the one candidate for as long as the returned file exists."""
    switch = tmp_path / "switch"
    body = (
        f'"""Digits."""\n    import os, reviewkit\n    if os.path.exists({str(switch)!r}):\n        {fault}'
    )
    packet = new_packet(tmp_path / "packet", checks=CHECKS.replace('"""Digits are left alone."""', body))
    return new_cohort(tmp_path, {"one": SOLUTIONS["right"]}, packet=packet), switch


def test_an_error_is_tried_again_by_the_next_grade_and_is_not_instability(tmp_path):
    cohort, switch = moody_cohort(tmp_path, "raise MemoryError")
    switch.touch()
    cli("grade", cohort, code=1)
    assert "The check raised MemoryError" in cli("status", cohort).stdout
    switch.unlink()
    assert "unstable" not in cli("grade", cohort).stdout
    assert rows(cohort)["one"]["score"] == 7


def test_an_outcome_that_changes_under_equal_pins_is_flagged_until_a_pin_changes(tmp_path):
    cohort, switch = moody_cohort(tmp_path, "reviewkit.require(False, 'No.')")
    candidate = ids(cohort)["one"]
    rk.grade(cohort)
    switch.touch()
    assert f"{candidate} is unstable: the outcome of keeps-digits" in cli("grade", cohort, candidate).stderr
    assert rk.grade(cohort, candidate).unstable == {}
    assert "unstable: keeps-digits" in cli("status", cohort).stdout
    assert "unstable" in (cohort / "reports/index.html").read_text().lower()
    rk.add(cohort, write(tmp_path / "one", {"solution.py": RIGHT + "#"}))
    rk.grade(cohort)
    assert rk.Cohort(cohort).result(candidate).unstable == []


def test_a_changed_notebook_a_void_and_new_points_run_no_work_again(tmp_path):
    cohort, switch = moody_cohort(tmp_path, "reviewkit.require('NOTES' not in submission.files, 'It ran.')")
    rk.add(cohort, write(tmp_path / "one", {"solution.py": RIGHT, "NOTES": "The reference has none."}))
    rk.grade(cohort)
    switch.touch()
    add_cell(cohort, "A remark of the team's", markdown=True)
    assert rk.grade(cohort).graded == [candidate := ids(cohort)["one"]]
    assert "A remark of the team" in (cohort / f"notebooks/{candidate}.ipynb").read_text()
    case = rk.Cohort(cohort).settings.checks["upper-case"].hidden[0]
    cli("void", cohort, case, "--by", "Lead", "--reason", "Unfair", "--yes")
    write(tmp_path / "packet", {"packet.toml": MANIFEST.replace("points = 4", "points = 3")})
    for options in ([], ["--yes"]):
        said = cli("adopt", cohort, tmp_path / "packet", "--by", "Lead", "--reason", "Too much", *options)
        assert "advance (7)  needs-review (6)" in said.stdout
    rk.grade(cohort, force=True)
    assert rows(cohort)["one"]["verdict"] == "gate-failed"


@pytest.mark.parametrize("check", ["examples", "upper-case", "keeps-digits"])
def test_a_void_gives_the_results_that_running_again_gives(tmp_path, check):
    more = CHECKS + "    yield Case(check='examples', args=['ho'], expect='HO', public=True)\n"
    cohort = new_cohort(tmp_path, packet=new_packet(tmp_path / "packet", checks=more), grade=True)
    cases = [case for case in rk.read_cases(cohort / "sealed/cases.jsonl") if case.check == check]
    rk.void(cohort, max(cases, key=lambda case: "é" in case.args[0]).id, by="Lead", reason="Unfair", yes=True)
    rescored = rk.read_tree(cohort / "results")
    rk.grade(cohort, force=True)
    assert rk.read_tree(cohort / "results") == rescored


def test_a_result_that_was_handed_in_stands_though_a_later_cell_raises(tmp_path):
    cohort = new_cohort(tmp_path, {"one": SOLUTIONS["right"]})
    add_cell(cohort, "1 / 0")
    for _ in range(2):
        assert "ZeroDivisionError. The result stands" in cli("grade", cohort, code=1).stderr
        assert rows(cohort)["one"]["score"] == 7


def test_equal_bytes_get_equal_verdicts_though_they_depend_on_the_hash_seed(tmp_path):
    by_chance = "def shout(text):\n    return text.upper() if hash(text) % 2 else ''\n"
    cohort = new_cohort(tmp_path, {f"copy-{n}": {"solution.py": by_chance} for n in "abcd"}, grade=True)
    opened = rk.Cohort(cohort)
    first, *others = (opened.result(each).checks for each in opened.ids())
    assert others == [first] * 3


def test_named_candidates_are_graded_and_the_others_left(graded, tmp_path):
    who = ids(graded)
    rk.add(graded, write(tmp_path / "late", {"solution.py": RIGHT}))
    assert rk.grade(graded, [who["right"], who["right"]]).graded == [who["right"]]
    assert rows(graded)["late"]["verdict"] == "ungraded"
    assert "has no candidate 'c-00000g'" in cli("grade", graded, "c-00000g", code=2).stderr


def test_status_says_who_hit_a_limit_and_why_someone_is_held(graded, tmp_path):
    flood = "shout = lambda text: [b'x' * 10**8 for _ in range(40)] if text == 'hi' else text.upper()"
    (added,) = rk.add(graded, write(tmp_path / "flood", {"solution.py": flood})).added
    held = ids(graded)["right"]
    (graded / f"reviews/{held}-cut.json").write_text("{")
    rk.grade(graded)
    lines = {line.split("c-")[1][:6]: line for line in cli("status", graded).stdout.splitlines()[1:]}
    assert "hit a limit" in lines[added.id[2:]]
    assert "needs-review" in lines[held[2:]]
    assert f"held: The review {held}-cut.json is damaged" in lines[held[2:]]


@pytest.mark.parametrize("gone", ["submissions/{}/*/README.md", "submissions/{}/candidate.json"])
def test_one_candidates_missing_file_costs_only_their_grade_until_it_is_restored(tmp_path, gone):
    files = {"solution.py": RIGHT, "README.md": "Hello"}
    cohort = new_cohort(tmp_path, {"one": files}, grade=True)
    next(cohort.glob(gone.format(ids(cohort)["one"]))).unlink()
    rk.add(cohort, write(tmp_path / "other", {"solution.py": RIGHT}))
    assert [ids(cohort)["one"] in each for each in rk.grade(cohort).problems] == [True]
    assert {name: row["score"] for name, row in rows(cohort).items()} == {"one": None, "other": 7}
    rk.add(cohort, tmp_path / "inbox/one")
    assert rk.grade(cohort).problems == []
    assert rows(cohort)["one"]["score"] == 7


def test_a_cell_is_not_charged_for_time_in_which_the_grader_was_stopped(tmp_path):
    cohort = new_cohort(tmp_path, {"one": SOLUTIONS["right"]})
    pause = "f'kill -STOP {os.getppid()} {os.getpid()}; sleep 4; kill -CONT {os.getppid()} {os.getpid()}'"
    add_cell(cohort, f"import os, time\nos.system({pause})\ntime.sleep(0.3)")
    assert rk.grade(cohort, timeout=3).problems == []


def test_a_notebook_that_only_shows_the_score_hands_it_in(tmp_path):
    cohort = new_cohort(tmp_path, {"one": SOLUTIONS["right"]})
    template = cohort / "templates/grade_candidate.ipynb"
    notebook = json.loads(template.read_text())
    notebook["cells"] = [
        cell for cell in notebook["cells"] if "parameters" in cell["metadata"].get("tags", ())
    ]
    template.write_text(json.dumps(notebook))
    assert "ended without scoring" in rk.grade(cohort).problems[0]
    add_cell(cohort, "import reviewkit\nreviewkit.Grading(cohort, candidate).score()")
    assert rk.grade(cohort).problems == []
    assert rows(cohort)["one"]["score"] == 7


def test_examples_are_stored_and_a_failed_search_for_them_changes_no_score(tmp_path, monkeypatch):
    packet = new_packet(tmp_path / "packet", f"format = 2\nexamples = true\n{MANIFEST}")
    cohort = new_cohort(tmp_path, {"one": SOLUTIONS["ascii-only"]}, packet=packet, grade=True)
    opened, candidate = rk.Cohort(cohort), ids(cohort)["one"]
    found = opened.result(candidate)
    assert {each.check for each in found.examples} == {"upper-case"}
    assert not markers(cohort) & set(rk.find_markers(found.to_text()))

    monkeypatch.setattr("reviewkit.batch.evaluation.find_examples", None)
    assert rk.grade(cohort, candidate).problems == []
    assert (opened.result(candidate).checks, opened.result(candidate).examples) == (found.checks, [])
    assert "stopped by TypeError" in opened.result(candidate).leads[-1].message
    (cohort / "sealed/examples.jsonl").write_text("")
    assert "examples.jsonl does not match" in cli("grade", cohort, code=1).stderr


def test_candidates_who_share_a_process_share_no_value_and_a_hang_costs_only_one(tmp_path):
    remembers = """
import os, time
from reviewkit import require
seen = []

def examples(submission, case):
    'Nothing is left of an earlier candidate.'
    time.sleep(60 * ("HANG" in submission.files))
    require(not seen and case.args == ["hi"], "A value was carried over.")
    seen.append(case.args.append("more") if len(submission.files["solution.py"]) > 60 else 1)
    submission.lead(f"Process {os.getpid()}")
"""
    solutions = {name: {"solution.py": RIGHT + "#" * 60, name: ""} for name in ("a", "b", "HANG", "c")}
    packet = new_packet(tmp_path / "packet", checks=CHECKS + remembers)
    cohort = new_cohort(tmp_path, solutions, packet=packet)
    who = ids(cohort)
    rk.grade(cohort, [who[name] for name in solutions], jobs=1, timeout=3)
    assert [rows(cohort)[name]["score"] for name in solutions] == [7, 7, None, 7]
    first, second, last = (rk.Cohort(cohort).result(who[name]).leads for name in "abc")
    assert first == second != last


@pytest.mark.parametrize(("hangs_on", "passes"), [("abcd", set()), ("ab", {"c", "d"})])
def test_work_that_hangs_at_first_keeps_the_checks_that_it_can_pass(tmp_path, hangs_on, passes):
    manifest = 'format = 2\nname = "a"\npass_mark = 1\nentry.file = "a.py"\nlimits.run_seconds = 1\n'
    manifest += 'runtime = { language = "python", dependencies = "none" }\n'
    for name in "abcd":
        manifest += f'[[check]]\nid = "{name}"\npoints = 1\ngate = {str(name == "a").lower()}\n'
    checks = """
from reviewkit import Case
def a(submission, case):
    'It ends.'
    if submission.sandbox.limits.run_seconds < 1:
        submission.lead("A glance")
    submission.run("python", "a.py", case.check)
b = c = d = a
def draw(rng):
    return [Case(check=name, public=True) for name in "abcd"]
"""
    # A glance is too short for the third check, unless the last shows that the work can end.
    slow = "0.6 * (sys.argv[1] == 'c')" if hangs_on == "ab" else "0"
    work = f"import sys, time\ntime.sleep(60 if sys.argv[1] in {hangs_on!r} else {slow})"
    packet = write(
        tmp_path / "packet", {"packet.toml": manifest, "prompt.md": "End.", "sealed/checks.py": checks}
    )
    (one,) = rk.standings(new_cohort(tmp_path, {"one": {"a.py": work}}, packet=packet, grade=True))
    assert (one.verdict, one.score) == ("gate-failed", len(passes))
    assert [lead.message for lead in one.leads] == ([] if passes else ["A glance"])
