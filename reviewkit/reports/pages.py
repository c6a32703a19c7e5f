"""Whole pages: free of script, and fit to print."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.reviews.standings import standing
from reviewkit.cohort.similar import Match
from reviewkit.errors import InputError
from reviewkit.records import now
from reviewkit.reports.documents import Reader
from reviewkit.reports.loaders import examples_of
from reviewkit.reports.outputs import added_cells
from reviewkit.reports.rendering import View, render
from reviewkit.reports.summary import Summary
from reviewkit.reports.views import CandidateViews, CohortViews

log = logging.getLogger("reviewkit")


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
    body = render(
        "page.feedback", opened, own, views.files, examples_of(own) if examples else [], views.quoted
    )
    return _audited(opened, "feedback.html", render("page.page", None, "Your take-home", [body], ""))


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
        with page.open("rb") as file:
            found = re.search(rb'<meta name="inputs" content="(\w+)">', file.read(1024))
    except OSError:
        return None
    return found[1].decode() if found else None
