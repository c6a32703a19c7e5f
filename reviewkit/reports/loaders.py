"""Standings as tidy rows, from which the pandas loaders and every export are made."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.reviews.standings import ScoredCheck, Standing, ranks, standings
from reviewkit.graders.cases import Case
from reviewkit.grading.example import Example
from reviewkit.reports.statistics import model_rate

if TYPE_CHECKING:
    import pandas as pd

Fields = dict[str, Any]


class Column(NamedTuple):
    """Its value is an attribute of a row's subject, by its dotted path, or else a function of that."""

    source: str | Callable[[Any], Any]
    dtype: str | None = None
    """For pandas. `object` keeps Python's values, where pandas would turn 1 and None into 1.0 and NaN."""

    def value(self, subject: Any) -> Any:
        if callable(self.source):
            return self.source(subject)
        for name in self.source.split("."):
            subject = None if subject is None else getattr(subject, name)
        return subject


Columns = Mapping[str, Column]


def _plain(*names: str) -> Columns:
    return {name: Column(name) for name in names}


def _time(event: Any) -> str | None:
    return event.model_dump(mode="json", include={"time"})["time"] if event else None


def _recommendations(standing: Standing) -> str | None:
    own = (each for each in standing.recommendations if standing.state_of(each) == "current")
    return "; ".join(f"{each.choice} ({each.author})" for each in own) or None


def _mark_rule(standing: Standing) -> str | None:
    return "median" if any(line.marking and line.marking.by_rule for line in standing.checks) else None


def _model_use(count: str) -> Column:
    used = Column(f"result.model_usage.{count}")
    return Column(lambda each: used.value(each) if each.checks else None, "Int64")


def _bound(end: int) -> Column:
    def bound(line: ScoredCheck) -> float | None:
        interval = rate.interval if (rate := model_rate(line)) else line.result.interval
        return interval[end] if interval else None

    return Column(bound, "Float64")


SCORES: Columns = {
    "rank": Column(lambda _: None, "Int64"),  # It depends on the others, so `score_rows` fills it in.
    **_plain("id", "verdict"),
    "score": Column("score", "Float64"),
    "reachable": Column("ruling.reachable", "Float64"),
    "why": Column("ruling.why"),
    "decision": Column("decision.choice"),
    **_plain("decision_outdated"),
    "attempt": Column("candidate.number"),
    "baseline": Column("candidate.baseline.subject"),
    "digest": Column("candidate.digest"),
}
DETAILS: Columns = {
    "decision_author": Column("decision.author"),
    "decision_time": Column(lambda each: _time(each.decision)),
    "decision_reason": Column("decision.text"),
    "limits_hit": Column(lambda each: " ".join(each.result.limits_hit if each.checks else ()) or None),
    "unstable": Column(lambda each: bool(each.checks and each.result.unstable)),
    "mark_rule": Column(_mark_rule),
    "recommendations": Column(_recommendations),
    "failure_counted_by": Column("failure_counted.author"),
    **{f"model_{count}": _model_use(count) for count in ("calls", "input_tokens", "output_tokens")},
}
CHECKS: Columns = {
    "id": Column("check.id"),
    **_plain("status"),
    "points": Column("points", "Float64"),
    "possible": Column("check.points"),
    "gate": Column("check.gate", "bool"),
    "manual": Column("check.manual", "bool"),
    "passed": Column("result.passed"),
    "total": Column("result.total"),
    **_plain("reason"),
    "on_model": Column("result.on_model", "bool"),
}
MEASURES: Columns = {
    "value": Column(lambda line: rate.share if (rate := model_rate(line)) else line.value, "Float64"),
    "low": _bound(0),
    "high": _bound(1),
}
KINDS: Columns = {
    **_plain("check", "kind"),
    "passed": Column("passed", "int"),
    "total": Column("total", "int"),
}
CASES = _plain("check", "case", "passed", "kind")
EXAMPLES: Columns = {
    **_plain("check", "kind", "input"),
    **{name: Column(name, "object") for name in ("args", "expected", "got")},
    **_plain("reason", "origin"),
}
REVIEWS: Columns = {
    **_plain("candidate", "kind", "author"),
    "time": Column(lambda each: _time(each.event)),
    **_plain("check", "points", "choice", "text"),
    "stale": Column(lambda each: each.state != "current"),
    **_plain("state"),
    "file": Column("lines.file"),
    "first_line": Column("lines.first"),
    "last_line": Column("lines.last"),
    **_plain("for_candidate"),
    "unit": Column("lines.unit"),
}


def _row(columns: Columns, subject: object) -> Fields:
    return {name: column.value(subject) for name, column in columns.items()}


def examples_of(standing: Standing) -> list[Example]:
    """Those of the current result. A stale result's may be about other code."""
    return standing.result.examples if standing.result and standing.checks else []


def public_examples(standing: Standing, cases: Mapping[str, Case]) -> list[Example]:
    """The public cases that failed, as examples. `cases` are by their ids."""
    return [
        Example(
            check=each.check,
            kind=case.kind or case.label,
            reason=each.reason,
            origin="public",
            input=each.input,
            args=case.args,
            expected=(each.expected or case.expect) if case.args is None else case.expect,
            got=each.got if case.args is None else _as_value(each.got),
            shown_expected=each.expected,
            shown_got=each.got,
        )
        for each in (standing.result.public_failures if standing.result and standing.checks else ())
        if (case := cases.get(each.case)) and each.status == "fail"
    ]


def _as_value(shown: str) -> object:
    """What a function returned is shown as JSON, and a throw or a hang in words."""
    with contextlib.suppress(ValueError, RecursionError):
        json.dumps(value := json.loads(shown), allow_nan=False)
        return value
    return shown


def failing_inputs(standing: Standing, cases: Mapping[str, Case]) -> list[Example]:
    return [*examples_of(standing), *public_examples(standing, cases)]


def public_cases_by_id(cohort: Cohort) -> dict[str, Case]:
    return {case.id: case for case in cohort.public_cases()}


def score_rows(ordered: Sequence[Standing]) -> list[Fields]:
    places = ranks(ordered)
    return [_row({**SCORES, **DETAILS}, each) | {"rank": places.get(each.id)} for each in ordered]


def check_rows(standing: Standing) -> Iterator[Fields]:
    for line in standing.checks:
        yield _row({**CHECKS, **MEASURES} if line.check.metric or model_rate(line) else CHECKS, line)


def kind_rows(standing: Standing) -> Iterator[Fields]:
    for line in standing.checks:
        for each in line.result.kinds:
            yield _row(KINDS, SimpleNamespace(check=line.check.id, **dict(each)))


def review_rows(standing: Standing) -> Iterator[Fields]:
    for event in standing.events:
        yield _row(REVIEWS, SimpleNamespace(event=event, state=standing.state_of(event), **dict(event)))


def _case_rows(cohort: Cohort, standing: Standing) -> Iterator[Fields]:
    voided = cohort.settings.voided
    for line in (line for line in standing.checks if line.result.status in ("pass", "fail", "pending")):
        record, failed = cohort.settings.checks[line.check.id], set(line.result.hidden_failed)
        for case in (case for case in record.hidden if case not in voided):
            values = (line.check.id, case, case not in failed, record.kinds.get(case))
            yield dict(zip(CASES, values, strict=True))


def load_scores(*cohorts: CohortLike, reviewer: str | None = None) -> "pd.DataFrame":
    """One row a candidate, in rank order. An ungraded candidate's score is missing, and never zero.

    For a `reviewer`, other people's reviews of a candidate are left out until they have given theirs.
    """
    rows = [
        {"cohort": each.name, **row}
        for each in map(Cohort.open, cohorts)
        for row in score_rows(standings(each, reviewer))
    ]
    return _frame(rows, {**_plain("cohort"), **SCORES, **DETAILS})


def load_checks(*cohorts: CohortLike, reviewer: str | None = None) -> "pd.DataFrame":
    """One row for each check of each graded candidate. Points that are still open are missing.

    A check with a metric has its `value`, and a 95% interval from `low` to `high`. So has one that
    shares its points among cases and rests on a model, where the value is the share of cases passed.
    """
    frame = _load(cohorts, lambda _, each: check_rows(each), {**CHECKS, **MEASURES}, reviewer)
    frame = frame.rename(columns={"id": "check"})
    return frame.assign(points=frame["points"].where(frame["status"].isin(["pass", "fail"])))


def load_kinds(*cohorts: CohortLike) -> "pd.DataFrame":
    """One row for each kind of case in each check of each graded candidate, with how many passed."""
    return _load(cohorts, lambda _, each: kind_rows(each), KINDS)


def load_cases(*cohorts: CohortLike) -> "pd.DataFrame":
    """One row for each hidden case of each graded candidate, known only by its opaque id and its kind."""
    return _load(cohorts, _case_rows, CASES)


def load_examples(*cohorts: CohortLike) -> "pd.DataFrame":
    """One row for each example: an input that is no hidden case, and on which a candidate fails."""
    cases = functools.cache(public_cases_by_id)

    def rows(cohort: Cohort, standing: Standing) -> list[Fields]:
        return [_row(EXAMPLES, each) for each in failing_inputs(standing, cases(cohort))]

    return _load(cohorts, rows, EXAMPLES)


def load_reviews(*cohorts: CohortLike, reviewer: str | None = None) -> "pd.DataFrame":
    """One row for each mark, note, comment, finding, recommendation and decision, superseded ones too."""
    return _load(cohorts, lambda _, each: review_rows(each), REVIEWS, reviewer)


def _load(
    cohorts: Sequence[CohortLike],
    rows_of: Callable[[Cohort, Standing], Iterable[Fields]],
    columns: Columns,
    reviewer: str | None = None,
) -> "pd.DataFrame":
    rows = [
        {"cohort": cohort.name, "candidate": each.id} | row
        for cohort in map(Cohort.open, cohorts)
        for each in standings(cohort, reviewer)
        for row in rows_of(cohort, each)
    ]
    return _frame(rows, {**_plain("cohort", "candidate"), **columns})


def _frame(rows: list[Fields], columns: Columns) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(
        {name: pd.Series([row.get(name) for row in rows], dtype=each.dtype) for name, each in columns.items()}
    )
