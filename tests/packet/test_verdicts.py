from hypothesis import given, settings
from hypothesis import strategies as st

from reviewkit.grading.outcome import Outcome, conclude
from reviewkit.packet.manifest import Check
from reviewkit.packet.rubric import Line, rule

ORDER = ["gate-failed", "below-bar", "needs-review", "advance"]


def line(status, points=1, gate=False):
    return Line(
        Check(id=f"{status}-check", points=points, gate=gate), status, points if status == "pass" else 0
    )


def verdict(pass_mark, *lines, holds=()):
    return rule(lines, pass_mark, holds).verdict


def test_the_first_verdict_that_applies_wins():
    won = line("pass", 5)
    assert verdict(5, won) == "advance"
    assert verdict(5, won, line("fail")) == "advance"
    assert verdict(6, won) == "below-bar"
    assert verdict(5, won, line("pending")) == "advance"
    assert verdict(6, won, line("pending")) == verdict(6, won, line("skipped")) == "needs-review"
    assert verdict(7, won, line("pending")) == "below-bar"
    assert verdict(5, won, line("skipped")) == "advance"
    assert verdict(5, won, line("skipped", gate=True)) == "needs-review"
    assert verdict(7, won, line("skipped", gate=True)) == "below-bar"
    assert verdict(5, won, holds=["A key leaked."]) == "needs-review"
    assert verdict(6, won, holds=["A key leaked."]) == "below-bar"
    assert verdict(5, won, line("fail", 0, gate=True)) == verdict(9, line("fail", gate=True)) == "gate-failed"
    assert verdict(5, won, line("fail", gate=True), line("error")) == "ungraded"
    assert verdict(5, won, line("error", 0, gate=True)) == "ungraded"


def test_fractions_add_up_exactly():
    assert verdict(0.8, line("pass", 0.1), line("pass", 0.7)) == "advance"


statuses = st.sampled_from(["pass", "fail", "pending", "skipped", "error"])
any_line = st.builds(line, statuses, st.integers(0, 20), st.booleans())
# A gate cannot be manual, and so is never pending.
possible = any_line.filter(lambda each: not (each.check.gate and each.status == "pending"))
lines = st.lists(possible, min_size=1, max_size=8)
marks = st.integers(0, 80)
seeded = settings(derandomize=True, database=None, deadline=None)


@seeded
@given(lines, marks, statuses)
def test_an_unscored_check_changes_nothing(lines, pass_mark, status):
    assert rule([*lines, line(status, 0)], pass_mark) == rule(lines, pass_mark)


@seeded
@given(lines, marks)
def test_only_the_ungraded_lack_a_score(lines, pass_mark):
    ruling = rule(lines, pass_mark)
    assert (ruling.score is None) == (ruling.verdict == "ungraded")
    assert ruling.verdict != "advance" or ruling.score >= pass_mark
    assert ruling.verdict != "advance" or all(each.status == "pass" for each in lines if each.check.gate)


@seeded
@given(lines, marks)
def test_passing_one_more_check_never_hurts(lines, pass_mark):
    before = rule(lines, pass_mark)
    if before.verdict != "ungraded" and lines[0].status == "fail":
        after = rule([line("pass", lines[0].check.points, lines[0].check.gate), *lines[1:]], pass_mark)
        assert ORDER.index(after.verdict) >= ORDER.index(before.verdict)
        assert after.score >= before.score


def test_an_error_outranks_a_failure_and_a_failure_a_thing_unseen():
    def concluded(*statuses):
        outcomes = [Outcome(case="h-0", check="a", status=status) for status in statuses]
        return conclude(Check(id="a", points=1), outcomes)[0]

    assert concluded("pass", "skipped", "fail", "error") == concluded() == "error"
    assert concluded("pass", "skipped", "fail") == "fail"
    assert concluded("pass", "skipped") == "skipped"
