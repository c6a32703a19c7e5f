"""Standings as tidy rows, from which the pandas loaders and every export are made."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.reviews.standings import Standing, ranks, standings
from reviewkit.grading.example import Example

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]

SCORE_COLUMNS = [
    *("rank", "id", "verdict", "score", "reachable", "why"),
    *("decision", "decision_outdated", "attempt", "baseline", "digest"),
]
DETAIL_COLUMNS = [
    "decision_author",
    "decision_time",
    "decision_reason",
    "limits_hit",
    "unstable",
    "mark_rule",
]
CHECK_COLUMNS = [
    *("candidate", "id", "status", "points", "possible"),
    *("gate", "manual", "passed", "total", "reason", "value", "low", "high"),
]
KIND_COLUMNS = ["candidate", "check", "kind", "passed", "total"]
CASE_COLUMNS = ["candidate", "check", "case", "passed", "kind"]
EXAMPLE_COLUMNS = ["candidate", "check", "kind", "input", "args", "expected", "got", "reason", "origin"]
REVIEW_COLUMNS = [
    *("candidate", "kind", "author", "time", "check", "points", "choice", "text", "stale"),
    *("state", "file", "first_line", "last_line", "for_candidate"),
]


def examples_of(standing: Standing) -> list[Example]:
    """Those of the current result. A stale result's may be about other code."""
    return standing.result.examples if standing.result and standing.checks else []


def score_rows(ordered: Sequence[Standing]) -> Iterator[Row]:
    places = ranks(ordered)
    for each in ordered:
        decision, result = each.decision, each.result if each.checks else None
        by_rule = any(line.marking and line.marking.by_rule for line in each.checks)
        yield {
            "rank": places.get(each.id),
            "id": each.id,
            "verdict": each.verdict,
            "score": each.score,
            "reachable": each.ruling.reachable,
            "why": each.ruling.why,
            "decision": decision and decision.choice,
            "decision_outdated": each.decision_outdated,
            "attempt": each.candidate.number,
            "baseline": each.candidate.baseline and each.candidate.baseline.subject,
            "digest": each.candidate.digest,
            "decision_author": decision and decision.author,
            "decision_time": decision and decision.model_dump(mode="json")["time"],
            "decision_reason": decision and decision.text,
            "limits_hit": " ".join(result.limits_hit if result else ()) or None,
            "unstable": bool(result and result.unstable),
            "mark_rule": "median" if by_rule else None,
        }


def check_rows(standing: Standing) -> Iterator[Row]:
    for line in standing.checks:
        low, high = line.result.interval or (None, None)
        yield {
            "id": line.check.id,
            "status": line.status,
            "points": line.points,
            "possible": line.check.points,
            "gate": line.check.gate,
            "manual": line.check.manual,
            "passed": line.result.passed,
            "total": line.result.total,
            "reason": line.reason,
        } | ({"value": line.result.value, "low": low, "high": high} if line.check.metric else {})


def kind_rows(standing: Standing) -> Iterator[Row]:
    for line in standing.checks:
        yield from ({"check": line.check.id, **each.model_dump()} for each in line.result.kinds)


def example_rows(standing: Standing) -> Iterator[Row]:
    for_display = {"shown_expected": True, "shown_got": True}
    for example in examples_of(standing):
        yield {"check": example.check} | example.model_dump(exclude={**for_display, "twin": for_display})


def review_rows(standing: Standing) -> Iterator[Row]:
    for event in standing.events:
        state, lines = standing.state_of(event), event.lines
        yield event.model_dump(mode="json", include=set(REVIEW_COLUMNS)) | {
            "stale": state != "current",
            "state": state,
            "file": lines and lines.file,
            "first_line": lines and lines.first,
            "last_line": lines and lines.last,
        }


def _case_rows(cohort: Cohort, standing: Standing) -> Iterator[Row]:
    voided = cohort.settings.voided
    for line in (line for line in standing.checks if line.result.status in ("pass", "fail", "pending")):
        record, failed = cohort.settings.checks[line.check.id], set(line.result.hidden_failed)
        for case in (case for case in record.hidden if case not in voided):
            kind = record.kinds.get(case)
            yield {"check": line.check.id, "case": case, "passed": case not in failed, "kind": kind}


def load_scores(*cohorts: CohortLike, reviewer: str | None = None) -> "pd.DataFrame":
    """One row a candidate, in rank order. An ungraded candidate's score is missing, and never zero.

    For a `reviewer`, other people's reviews of a candidate are left out until they have given theirs.
    """
    rows = [
        {"cohort": each.name, **row}
        for each in map(Cohort.open, cohorts)
        for row in score_rows(standings(each, reviewer))
    ]
    types = {"rank": "Int64", "score": "Float64", "reachable": "Float64"}
    return _frame(rows, [*SCORE_COLUMNS, *DETAIL_COLUMNS]).astype(types)


def load_checks(*cohorts: CohortLike, reviewer: str | None = None) -> "pd.DataFrame":
    """One row for each check of each graded candidate. Points that are still open are missing.

    A check with a metric has its `value`, and a 95% interval from `low` to `high`.
    """
    frame = _load(cohorts, lambda _, each: check_rows(each), CHECK_COLUMNS, reviewer)
    numbers = dict.fromkeys(("points", "value", "low", "high"), "Float64")
    frame = frame.rename(columns={"id": "check"}).astype(numbers | {"gate": "bool", "manual": "bool"})
    return frame.assign(points=frame["points"].where(frame["status"].isin(["pass", "fail"])))


def load_kinds(*cohorts: CohortLike) -> "pd.DataFrame":
    """One row for each kind of case in each check of each graded candidate, with how many passed."""
    return _load(cohorts, lambda _, each: kind_rows(each), KIND_COLUMNS).astype({"passed": int, "total": int})


def load_cases(*cohorts: CohortLike) -> "pd.DataFrame":
    """One row for each hidden case of each graded candidate, known only by its opaque id and its kind."""
    return _load(cohorts, _case_rows, CASE_COLUMNS)


def load_examples(*cohorts: CohortLike) -> "pd.DataFrame":
    """One row for each example: an input that is no hidden case, and on which a candidate fails."""
    return _load(
        cohorts, lambda _, each: example_rows(each), EXAMPLE_COLUMNS, plain=("args", "expected", "got")
    )


def load_reviews(*cohorts: CohortLike, reviewer: str | None = None) -> "pd.DataFrame":
    """One row for each mark, note, comment, finding, recommendation and decision, superseded ones too."""
    return _load(cohorts, lambda _, each: review_rows(each), REVIEW_COLUMNS, reviewer)


def _load(
    cohorts: Sequence[CohortLike],
    rows_of: Callable[[Cohort, Standing], Iterable[Row]],
    columns: list[str],
    reviewer: str | None = None,
    plain: Sequence[str] = (),
) -> "pd.DataFrame":
    """The `plain` columns keep their Python values, where pandas would turn 1 and None into 1.0 and NaN."""
    import pandas as pd

    rows = [
        {"cohort": cohort.name, "candidate": each.id} | row
        for cohort in map(Cohort.open, cohorts)
        for each in standings(cohort, reviewer)
        for row in rows_of(cohort, each)
    ]
    kept = {name: pd.Series([row.pop(name) for row in rows], dtype=object) for name in plain}
    return _frame(rows, columns).assign(**kept)


def _frame(rows: list[Row], columns: list[str]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows, columns=["cohort", *columns])
