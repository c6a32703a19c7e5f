"""Whole pages: free of script, and fit to print."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.reviews.standings import Standing, standing
from reviewkit.cohort.similar import Match
from reviewkit.errors import InputError, log
from reviewkit.files import read_start
from reviewkit.grading.example import Example
from reviewkit.grading.running import show_value
from reviewkit.prepare.dependencies.store import is_public
from reviewkit.prepare.packages import ALL_PUBLIC
from reviewkit.records import now
from reviewkit.reports.documents import Reader
from reviewkit.reports.loaders import examples_of
from reviewkit.reports.outputs import added_cells
from reviewkit.reports.rendering import View, render
from reviewkit.reports.summary import Summary
from reviewkit.reports.views import CandidateViews, CohortViews


def candidate_page(
    views: CandidateViews, reader: Reader, matches: Sequence[Match], notebook: str | None, stamp: str
) -> str:
    parts = [
        views.sheet(),
        views.examples(),
        views.reviews(),
        views.leads(matches),
        views.deliverable(reader),
    ]
    parts += [views.evidence(), views.extras(), _added(notebook)]
    parts += [views.changes(), views.source(reader.rendered), views.commits(), views.pins()]
    return render("page.page", views.cohort, views.standing.id, parts, stamp, back=True)


def index_page(views: CohortViews, others: Sequence[Summary], notebook: str | None, stamp: str) -> str:
    cohort = views.cohort
    parts = [View(render("cohort.heading", cohort, views.summary, now())), views.decisions(), views.ranking()]
    parts += [views.cautions(), views.distribution(), views.pass_rates(), views.baselines()]
    parts += [views.comparison(others), _added(notebook), views.agreement(), views.similarity()]
    return render("page.page", cohort, cohort.name, [*parts, views.health(), views.pins()], stamp)


def _added(notebook: str | None) -> View:
    return View(render("parts.added", added_cells(notebook) if notebook else []))


def feedback(cohort: CohortLike, candidate: str, *, examples: bool = False) -> str:
    """A page for the candidate: the rubric, their outcomes, and the comments that were marked for them.

    `examples` adds failing inputs. They are no hidden cases, but the candidate can pass them on.
    """
    opened = Cohort.open(cohort)
    own = standing(opened, candidate)
    if own.score is None:
        raise InputError(f"{candidate} is ungraded. {own.ruling.why}", "Grade them before sending feedback.")
    if waiting := [line.check.id for line in own.checks if line.status == "pending"]:
        log.warning(
            "The marks of %s are still open on %s, so the page says that its score is not final.",
            candidate,
            ", ".join(waiting),
        )
    views = CandidateViews(opened, own)
    if is_withheld := _could_read_private_code(opened, own):
        own = _without_answers(opened, own)
    shown = examples_of(own) if examples else []
    body = render("page.feedback", opened, own, views.files, shown, views.quoted, is_withheld)
    return _audited(opened, "feedback.html", render("page.page", None, "Your take-home", [body], ""))


def _could_read_private_code(cohort: Cohort, own: Standing) -> bool:
    """A packet or a candidate can name any package of the team's registry, and a build can fetch one."""
    assert own.result
    pins, runtime = own.result.pins, cohort.packet.manifest.runtime
    if pins.image or own.result.blocked or (own.result.question and runtime.dockerfile):
        return True
    if runtime.packages and not (cohort.layout.packages / ALL_PUBLIC).exists():
        return True
    return pins.dependencies is not None and not is_public(cohort.layout.dependencies, pins.dependencies)


def _without_answers(cohort: Cohort, own: Standing) -> Standing:
    """Keep only what comes from the cases, since work can encode what it reads past any search.

    A check may build an expected value, or a public case's reason, from what the work said.
    """
    assert own.result
    expected = {case.id: show_value(case.expect) for case in cohort.public_cases() if case.expect is not None}
    failures = [
        each.replace(reason="", expected=expected.get(each.case, ""), got="")
        for each in own.result.public_failures
    ]
    examples = [
        Example(check=each.check, kind=each.kind, reason="", origin=each.origin, input=each.input)
        for each in own.result.examples
    ]
    checks = [
        line
        if line.result.public_passed == line.result.public_total
        else replace(line, result=line.result.replace(reason=""))
        for line in own.checks
    ]
    return replace(own, checks=checks, result=own.result.replace(public_failures=failures, examples=examples))


def interview(cohort: CohortLike, candidate: str) -> str:
    """A page for the follow-up conversation: what failed, examples, reviews and the packet's questions."""
    opened = Cohort.open(cohort)
    views = CandidateViews(opened, standing(opened, candidate))
    parts = [
        View(render("page.interview", opened, views.standing)),
        views.examples(first_only=True),
        views.extras("interview_section"),
        views.reviews(),
    ]
    return _audited(
        opened, "interview.html", render("page.page", opened, f"Interview: {candidate}", parts, "")
    )


def _audited(cohort: Cohort, name: str, page: str) -> str:
    if cohort.has_sealed:
        cohort.sealed.materials.seal.audit(name, page)
    return str(page)


def stamp_of(page: Path) -> str | None:
    """The hash of what a page was made from, if there is such a page."""
    try:
        found = re.search(rb'<meta name="inputs" content="(\w+)">', read_start(page, 1024))
    except OSError:
        return None
    return found[1].decode() if found else None
