"""Standings as tidy rows, from which the pandas loaders and every export are made."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.standings import Standing, ranks, standings

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]

SCORE_COLUMNS = [
    *("rank", "id", "verdict", "score", "reachable", "why"),
    *("decision", "decision_outdated", "attempt", "baseline", "digest"),
]
CHECK_COLUMNS = [
    *("candidate", "id", "status", "points", "possible"),
    *("gate", "manual", "passed", "total", "reason"),
]
CASE_COLUMNS = ["candidate", "check", "case", "passed"]
REVIEW_COLUMNS = ["candidate", "kind", "author", "time", "check", "points", "choice", "text", "stale"]


def score_rows(ordered: Sequence[Standing]) -> Iterator[Row]:
    places = ranks(ordered)
    for each in ordered:
        yield {
            "rank": places.get(each.id),
            "id": each.id,
            "verdict": each.verdict,
            "score": each.score,
            "reachable": each.ruling.reachable,
            "why": each.ruling.why,
            "decision": each.decision and each.decision.choice,
            "decision_outdated": each.decision_outdated,
            "attempt": each.candidate.number,
            "baseline": each.candidate.baseline and each.candidate.baseline.subject,
            "digest": each.candidate.digest,
        }


def check_rows(standing: Standing) -> Iterator[Row]:
    for line in standing.checks:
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
        }


def review_rows(standing: Standing) -> Iterator[Row]:
    for event in standing.events:
        fields = event.model_dump(mode="json", include=set(REVIEW_COLUMNS))
        yield fields | {"stale": event.submission != standing.candidate.digest}


def _case_rows(cohort: Cohort, standing: Standing) -> Iterator[Row]:
    voided = cohort.settings.voided
    for line in (line for line in standing.checks if line.result.status in ("pass", "fail", "pending")):
        for case in (case for case in cohort.settings.checks[line.check.id].hidden if case not in voided):
            yield {"check": line.check.id, "case": case, "passed": case not in line.result.hidden_failed}


def load_scores(*cohorts: CohortLike) -> "pd.DataFrame":
    """One row a candidate, in rank order. An ungraded candidate's score is missing, and never zero."""
    rows = [
        {"cohort": each.name, **row}
        for each in map(Cohort.open, cohorts)
        for row in score_rows(standings(each))
    ]
    return _frame(rows, SCORE_COLUMNS).astype({"rank": "Int64", "score": "Float64", "reachable": "Float64"})


def load_checks(*cohorts: CohortLike) -> "pd.DataFrame":
    """One row for each check of each graded candidate. Points that are still open are missing."""
    rows = [own | row for own, _, standing in _each(cohorts) for row in check_rows(standing)]
    frame = _frame(rows, CHECK_COLUMNS).rename(columns={"id": "check"}).astype({"points": "Float64"})
    return frame.assign(points=frame["points"].where(frame["status"].isin(["pass", "fail"])))


def load_cases(*cohorts: CohortLike) -> "pd.DataFrame":
    """One row for each hidden case of each graded candidate, known by its opaque id alone."""
    rows = [own | row for own, cohort, standing in _each(cohorts) for row in _case_rows(cohort, standing)]
    return _frame(rows, CASE_COLUMNS)


def load_reviews(*cohorts: CohortLike) -> "pd.DataFrame":
    """One row for each mark, note, recommendation and decision, superseded ones too."""
    return _frame(
        [own | row for own, _, standing in _each(cohorts) for row in review_rows(standing)], REVIEW_COLUMNS
    )


def _each(cohorts: Sequence[CohortLike]) -> Iterator[tuple[Row, Cohort, Standing]]:
    for cohort in map(Cohort.open, cohorts):
        for standing in standings(cohort):
            yield {"cohort": cohort.name, "candidate": standing.id}, cohort, standing


def _frame(rows: list[Row], columns: list[str]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows, columns=["cohort", *columns])
