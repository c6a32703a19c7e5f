"""Whole pages: self-contained, free of script, and fit to print."""

import re
from collections.abc import Sequence
from pathlib import Path

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.similar import Match
from reviewkit.cohort.standings import Standing, standing
from reviewkit.errors import InputError
from reviewkit.reports.outputs import added_cells
from reviewkit.reports.rendering import render
from reviewkit.reports.summary import Summary
from reviewkit.reports.views import CandidateViews, CohortViews


def candidate_page(
    cohort: Cohort, standing: Standing, matches: Sequence[Match], notebook: str | None, stamp: str
) -> str:
    views = CandidateViews(cohort, standing)
    added = render("parts.added", added_cells(notebook) if notebook else [])
    parts = [views.sheet(), views.reviews(), views.leads(matches), views.evidence(), added]
    parts += [views.changes(), views.source(), views.pins()]
    return render("page.page", cohort, standing.id, parts, stamp, back=True)


def index_page(views: CohortViews, others: Sequence[Summary], notebook: str | None, stamp: str) -> str:
    cohort = views.cohort
    added = render("parts.added", added_cells(notebook) if notebook else [])
    parts = [render("cohort.heading", cohort, views.summary), views.overview(), views.ranking()]
    parts += [views.distribution(), views.pass_rates(), views.baselines(), views.comparison(others), added]
    parts += [views.agreement(), views.similarity(), views.health(), views.pins()]
    return render("page.page", cohort, cohort.name, parts, stamp)


def feedback(cohort: CohortLike, candidate: str) -> str:
    """A page for the candidate: the rubric, their outcomes and public failures; nothing of the team's."""
    opened = Cohort.open(cohort)
    own = standing(opened, candidate)
    if own.score is None:
        raise InputError(f"{candidate} is ungraded. {own.ruling.why}", "Grade them before sending feedback.")
    page = render("page.page", None, "Your take-home", [render("page.feedback", opened, own)], "")
    if opened.has_sealed:
        opened.sealed.materials.seal.audit("feedback.html", page)
    return str(page)


def stamp_of(page: Path) -> str | None:
    """The hash of what a page was made from, if there is such a page."""
    try:
        with page.open("rb") as file:
            found = re.search(rb'<meta name="inputs" content="(\w+)">', file.read(1024))
    except OSError:
        return None
    return found[1].decode() if found else None
