import json
import shutil

import pytest
from helpers import (
    CHECKS,
    MANIFEST,
    RIGHT,
    SOLUTIONS,
    cli,
    ids,
    new_cohort,
    new_packet,
    rows,
    statuses,
    write,
)

import reviewkit as rk

A, B = "Reviewer A", "Reviewer B"


def outcome(cohort, name="short-fails"):
    row = rows(cohort)[name]
    return row["verdict"], row["score"], statuses(row)["style"]


def test_a_lone_mark_counts_survives_a_regrade_and_can_be_changed(graded):
    candidate = ids(graded)["short-fails"]
    assert "is advance" in cli("mark", graded, candidate, "style", 3, "--by", A, "--note", "Tidy").stdout
    rk.grade(graded, force=True)
    assert outcome(graded) == ("advance", 8, "pass")
    assert "Tidy" in (graded / f"reports/{candidate}.html").read_text()
    rk.mark(graded, candidate, "style", 1.5, by=" reviewer a")
    assert outcome(graded) == ("below-bar", 6.5, "fail")
    assert len(list((graded / "reviews").iterdir())) == 2


@pytest.mark.parametrize(
    ("check", "points", "cause"),
    [
        ("style", 4, "out of range"),
        ("style", -1, "out of range"),
        ("style", "nan", "out of range"),
        ("examples", 1, "automatic"),
        ("keeps-digits", 1, "a gate"),
        ("stile", 1, "Did you mean 'style'"),
    ],
)
def test_a_bad_mark_is_refused(graded, check, points, cause):
    assert cause in cli("mark", graded, ids(graded)["right"], check, points, "--by", A, code=2).stderr
    assert list((graded / "reviews").iterdir()) == []


def test_no_mark_reopens_a_gate(graded):
    rk.mark(graded, ids(graded)["drops-digits"], "style", 3, by=A)
    assert outcome(graded, "drops-digits") == ("gate-failed", 9, "pass")


def test_marks_that_differ_wait_for_an_adjudication(graded):
    candidate = ids(graded)["short-fails"]
    rk.mark(graded, candidate, "style", 3, by=A)
    with pytest.raises(rk.InputError, match="nothing to settle"):
        rk.adjudicate(graded, candidate, "style", 1, by="Lead", reason="Alone")
    rk.mark(graded, candidate, "style", 0, by=B)
    assert outcome(graded) == ("needs-review", 5, "pending")
    rk.report(graded)
    assert "Reviewers disagree" in (graded / f"reports/{candidate}.html").read_text()
    cli("adjudicate", graded, candidate, "style", 2, "--by", "Lead", "--reason", " ", code=2)
    cli("adjudicate", graded, candidate, "style", 2, "--by", "Lead", "--reason", "Between the two")
    assert outcome(graded) == ("advance", 7, "fail")
    rk.mark(graded, candidate, "style", 1, by="Reviewer C")
    assert outcome(graded)[2] == "pending"


def test_a_cohort_can_ask_for_two_marks(tmp_path):
    cohort = new_cohort(tmp_path, {"short-fails": SOLUTIONS["short-fails"]}, grade=True, marks_needed=2)
    for reviewer, status in ((A, "pending"), (A, "pending"), (B, "pass")):
        rk.mark(cohort, ids(cohort)["short-fails"], "style", 3, by=reviewer)
        assert outcome(cohort)[2] == status


def test_a_new_attempt_makes_a_mark_stale(graded, tmp_path):
    candidate, read = ids(graded)["short-fails"], rows(graded)["short-fails"]["digest"]
    rk.mark(graded, candidate, "style", 3, by=A)
    rk.add(graded, write(tmp_path / "short-fails", {"solution.py": RIGHT}))
    rk.grade(graded)
    assert outcome(graded) == ("advance", 7, "pending")
    assert "Stale" in (graded / f"reports/{candidate}.html").read_text()
    with pytest.raises(rk.InputError, match="Another attempt"):
        rk.mark(graded, candidate, "style", 3, by=B, seen=read)


def test_a_reviewer_sees_others_only_after_giving_their_own(graded):
    candidate = ids(graded)["short-fails"]
    rk.mark(graded, candidate, "style", 3, by=A)
    rk.recommend(graded, candidate, "advance", by=A)

    def seen():
        return [event.kind for event in rk.standing(graded, candidate, B).events if event.author == A]

    assert (seen(), rk.standing(graded, candidate, B).score) == ([], 5)
    rk.mark(graded, candidate, "style", 3, by=B)
    assert seen() == ["mark"]
    rk.recommend(graded, candidate, "hold", by=B)
    assert seen() == ["mark", "recommendation"]


def test_reviews_made_on_copies_merge_by_copying(graded, tmp_path):
    candidate = ids(graded)["short-fails"]
    for reviewer in (A, B):
        copy = shutil.copytree(graded, tmp_path / reviewer, ignore=shutil.ignore_patterns("sealed"))
        cli("mark", copy, candidate, "style", 3, "--by", reviewer)
    for reviewer in (A, B, A):
        shutil.copytree(tmp_path / reviewer / "reviews", graded / "reviews", dirs_exist_ok=True)
    assert outcome(graded) == ("advance", 8, "pass")
    assert "style  1 of 1" in repr(rk.CohortViews(graded).agreement())


def test_a_decision_is_flagged_when_its_result_changes(graded):
    candidate = ids(graded)["short-fails"]
    shown = rk.standing(graded, candidate).digest
    cli("decide", graded, candidate, "advance", "--by", "Panel", "--reason", "Strong interview")
    rk.grade(graded, force=True)
    row = rows(graded)["short-fails"]
    assert (row["verdict"], row["decision"], row["decision_outdated"]) == ("needs-review", "advance", False)
    rk.mark(graded, candidate, "style", 0, by=A)
    rk.report(graded)
    assert "Result changed since" in (graded / "reports/index.html").read_text()
    with pytest.raises(rk.InputError, match="has changed"):
        rk.decide(graded, candidate, "decline", by="Panel", reason="No", seen=shown)


def test_alpha_matches_the_published_example():
    # Four observers of twelve units, from Krippendorff (2011), "Computing Krippendorff's Alpha-Reliability".
    observers = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    units = [[value for value in unit if value != "."] for unit in zip(*observers, strict=True)]
    assert rk.krippendorff_alpha(units) == pytest.approx(0.743, abs=0.0005)
    assert rk.krippendorff_alpha([[1, 1], [1, 1]]) is None


def test_no_mark_overrides_a_manual_check_that_failed_outright(tmp_path):
    checks = CHECKS + '    yield Case(check="style", args=["a"], expect="A")\n\nstyle = examples\n'
    solutions = {"fails": {"solution.py": "shout = str"}}
    cohort = new_cohort(
        tmp_path, solutions, packet=new_packet(tmp_path / "packet", checks=checks), grade=True
    )
    rk.mark(cohort, ids(cohort)["fails"], "style", 3, by=A)
    assert outcome(cohort, "fails") == ("below-bar", 1, "fail")


def test_a_mark_is_stale_once_its_check_is_worth_other_points(graded, tmp_path):
    rk.mark(graded, ids(graded)["short-fails"], "style", 3, by=A)
    manifest = MANIFEST.replace("points = 3", "points = 10")
    rk.adopt(graded, new_packet(tmp_path / "lower", manifest), by="Lead", reason="More points", yes=True)
    assert outcome(graded) == ("needs-review", 5, "pending")


def test_a_cut_off_review_holds_its_candidate_until_it_is_merged_again(graded, tmp_path):
    candidate = ids(graded)["short-fails"]
    rk.mark(graded, candidate, "style", 3, by=A)
    first = set((graded / "reviews").iterdir())
    rk.mark(graded, candidate, "style", 0, by=A)
    shutil.copytree(graded / "reviews", tmp_path / "reviews")
    (correction,) = set((graded / "reviews").iterdir()) - first
    correction.write_bytes(correction.read_bytes()[:50])
    assert outcome(graded) == ("needs-review", 5, "pending")
    assert correction.name in cli("status", graded).stdout
    assert outcome(graded, "right")[0] == "advance"
    assert len(rk.merge(graded, tmp_path / "reviews").added) == 1
    assert outcome(graded) == ("below-bar", 5, "fail")


def test_a_recommendation_finishes_a_candidate_who_has_nothing_to_mark(graded):
    candidate = ids(graded)["no-entry"]
    rk.note(graded, candidate, "Nothing runs", by=A)
    assert rk.standing(graded, candidate, B).events == []
    rk.recommend(graded, candidate, "decline", by=B)
    seen = rk.standing(graded, candidate, B)
    assert (seen.has_finished(B), seen.events[0].text) == (True, "Nothing runs")


def test_a_cohort_can_take_the_median_of_marks_within_a_step(tmp_path):
    cohort = new_cohort(tmp_path, {"short-fails": SOLUTIONS["short-fails"]}, grade=True, mark_rule="median")
    candidate = ids(cohort)["short-fails"]
    for reviewer, points in ((A, 3), (B, 3), ("Reviewer C", 2)):
        rk.mark(cohort, candidate, "style", points, by=reviewer)
    assert outcome(cohort) == ("advance", 8, "pass")
    assert "median" in rk.standing(cohort, candidate).checks[-1].reason
    rk.mark(cohort, candidate, "style", 0, by="Reviewer C")
    assert outcome(cohort) == ("needs-review", 5, "pending")
    rk.mark(cohort, candidate, "style", 2, by=A)
    rk.mark(cohort, candidate, "style", 0, by=B)  # On this scale, 0 and 2 are neighbours.
    assert outcome(cohort) == ("below-bar", 5, "fail")


def test_a_new_reason_for_the_same_mark_leaves_an_adjudication_standing(graded):
    candidate = ids(graded)["short-fails"]
    rk.mark(graded, candidate, "style", 3, by=A)
    first = rk.mark(graded, candidate, "style", 0, by=B)
    ruling = rk.adjudicate(graded, candidate, "style", 2, by=A, reason="Between")
    reworded = rk.mark(graded, candidate, "style", 0, by=B, note="No names.")
    states = rk.standing(graded, candidate).state_of
    assert [states(each) for each in (first, ruling, reworded)] == ["replaced", "current", "current"]
    rk.mark(graded, candidate, "style", 3, by=B, note="On second thoughts.")
    assert rk.standing(graded, candidate).state_of(ruling) == "outdated"


def test_a_comment_is_on_lines_of_one_attempt_and_is_blind(graded, tmp_path):
    candidate = ids(graded)["short-fails"]
    cli("comment", graded, candidate, "solution.py:1-2", "Why the special case?", "--by", A)
    assert "from 1 to 2" in cli("comment", graded, candidate, "solution.py:3", "x", "--by", A, code=2).stderr
    assert "solution.py" in cli("comment", graded, candidate, "solutoin.py:1", "x", "--by", A, code=2).stderr
    (kept,) = rk.standing(graded, candidate).comments
    assert (kept.lines.file, kept.lines.first, kept.lines.last, kept.for_candidate) == (
        "solution.py",
        1,
        2,
        False,
    )
    assert rk.standing(graded, candidate, B).comments == []
    slip = rk.comment(graded, candidate, "solution.py", None, None, "Oops", by=A, for_candidate=True)
    with pytest.raises(rk.InputError, match="your own"):
        rk.retract(graded, slip, by=B)
    rk.retract(graded, slip, by=A)
    assert rk.standing(graded, candidate).comments == [kept]
    rk.add(graded, write(tmp_path / "short-fails", {"solution.py": RIGHT}))
    assert rk.standing(graded, candidate).comments == []


def test_a_review_is_stored_in_the_lowest_format_that_holds_it(graded):
    candidate = ids(graded)["right"]
    rk.mark(graded, candidate, "style", 3, by=A)
    rk.comment(graded, candidate, "solution.py", 1, 1, "Neat", by=A)
    stored = {each["kind"]: each for each in map(json.loads, rk.read_tree(graded / "reviews").values())}
    assert (stored["mark"]["format"], stored["comment"]["format"]) == (1, 2)
    assert {"lines", "for_candidate", "evidence", "retracts"}.isdisjoint(stored["mark"])
