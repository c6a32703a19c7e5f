"""The panel's dashboard: one cohort in depth, several side by side, and decisions."""

import functools
from pathlib import Path

from markupsafe import Markup

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.events import person_key
from reviewkit.cohort.reviews.standings import Standing, standing
from reviewkit.errors import InputError
from reviewkit.investigate.reviewer import MEMBER, REVIEWER, served_as
from reviewkit.reports.rendering import View, render
from reviewkit.reports.summary import cohort_labels, compare_summaries
from reviewkit.reports.views import CandidateViews, CohortViews
from reviewkit.widgets.reading import FileBrowser, comments
from reviewkit.widgets.saving import Saver, basis, candidate_in, still_unsaved, subject_of
from reviewkit.widgets.screen import Actions, Press, Screen, joined, tag_of
from reviewkit.widgets.table import CandidateTable

_TABS = ("Candidates", "Side by side", "Decide", "Cohorts", "Packet health", "Similarity")


class Panel(Screen):
    """Display it in a notebook, or serve it with `serve_panel`. It shows every reviewer's marks."""

    def __init__(self, *cohorts: CohortLike) -> None:
        if not cohorts:
            raise InputError("No cohort was given.", "Name at least one.")
        super().__init__()
        self._cohorts = {each.path: each for each in map(Cohort.open, cohorts)}
        self._labels = cohort_labels(list(self._cohorts))
        self._loaded: dict[Path, CohortViews] = {}
        self._tables = {path: CandidateTable(tag_of(path)) for path in self._labels}
        # A member who also reviews sees others' marks only where they have given their own.
        self._member, self._reviewer = served_as(MEMBER), served_as(REVIEWER) or None
        self._owner = "panel", person_key(self._member)
        self._path, self._tab, self._current, self._files = (
            next(iter(self._labels)),
            _TABS[0],
            "",
            FileBrowser(),
        )
        self.press()

    def _actions(self) -> Actions:
        table = self._tables[self._path]
        return {
            "resume": self._resume,
            "refresh": lambda _: self._loaded.clear(),
            "cohort": self._choose_cohort,
            "tab": lambda press: self._choose_tab(press.on),
            "go": lambda press: self._go_to(press.on),
            "filter": lambda _: table.turn_to(0),
            "page": lambda press: table.turn_to(int(press.on) if press.on.isdecimal() else 0),
            "pick": lambda press: table.pick(press.on, self._views(self._path), self._answer),
            "clear-picks": self._clear_picks,
            "open": lambda press: self._files.open(press, self._answer),
            "save": self._save,
            "take-back": lambda press: self._saver(press).take_back(press, self._answer),
        }

    # Moving about

    def _resume(self, press: Press) -> None:
        """After a reload, tick the shortlist again, and go back to a decision that was being written."""
        for path, cohort in self._cohorts.items():
            self._tables[path].recall(press)
            last = press.kept.get(f"{tag_of(path)}/place", "")
            if any(each.candidate == last for each in still_unsaved(cohort, press, self._answer)):
                self._path = path
                self._go_to(last)

    def _choose_cohort(self, press: Press) -> None:
        self._path = next((path for path in self._labels if tag_of(path) == press.on), self._path)

    def _choose_tab(self, title: str) -> None:
        if title in _TABS:
            self._tab = title

    def _go_to(self, candidate: str) -> None:
        self._current, self._tab = candidate, "Decide"

    def _clear_picks(self, _press: Press) -> None:
        self._tables[self._path].set_picked([], self._answer)
        self._tab = "Candidates"

    def _views(self, path: Path) -> CohortViews:
        """A cohort is read when it is first looked at, and again on Refresh or after a save."""
        if path not in self._loaded:
            self._loaded[path] = CohortViews(self._cohorts[path], link=None, reviewer=self._reviewer)
        return self._loaded[path]

    # Saving

    def _author(self, press: Press) -> str:
        return self._member or press.values("name").get("text", "")

    def _saver(self, press: Press) -> Saver:
        cohort = self._cohorts[self._path]
        self._loaded.pop(self._path, None)  # After a refusal too, to show what has changed.
        if self._reviewer and not standing(cohort, candidate_in(cohort, press)).has_finished(self._reviewer):
            raise InputError("Your own review is not finished.", "Finish it first.")
        return Saver(cohort, self._author(press), ("adjudication", "comment", "decision"))

    def _save(self, press: Press) -> None:
        if not press.on:
            if any(key.startswith(f"{press.subject}/adjudication/") for key in press.drafts):
                cause = "An adjudication is filled in, and it would change the result."
                raise InputError(cause, "Press Adjudicate first, or clear it.")
            if f"{press.subject}/decision/" not in press.drafts:
                raise InputError("No decision is chosen.", "Choose advance, hold or decline.")
        self._saver(press).save(press, self._answer)

    # Drawing

    def _draw(self, press: Press) -> None:
        """Only the tab in view is worked out, which keeps a large cohort quick to open."""
        path, self._subject = self._path, ""
        choices = {tag_of(each): label for each, label in self._labels.items()}
        heading = functools.partial(render, "widgets.panel_heading", choices, tag_of(path), self._reviewer)
        try:
            views = self._views(path)
        except Exception:
            self._show([], top=heading(None))  # No other cohort's rows stand in for it.
            raise
        unsaved = {each.candidate for each in still_unsaved(views.cohort, press, self._answer)}
        regions = {"top": heading(views.cohort), "tabs": render("widgets.tabs", _TABS, self._tab)}
        if self._tab == "Decide":
            self._decide(views, press, unsaved, regions)
        else:
            self._show(self._fill_tab(views, press), **regions)

    def _fill_tab(self, views: CohortViews, press: Press) -> list[str]:
        table = self._tables[self._path]
        match self._tab:
            case "Candidates":
                return table.draw(views, press)
            case "Side by side":
                picked = [each for each in views.standings if each.id in table.picked]
                return [render("widgets.side_by_side", views.cohort, picked)]
            case "Cohorts":
                return [self._comparison(views), joined(views.baselines())]
            case "Packet health":
                return [joined(views.health(), views.agreement(), views.pins())]
        return [joined(views.similarity())]

    def _decide(
        self, views: CohortViews, press: Press, unsaved: set[str], regions: dict[str, Markup]
    ) -> None:
        cohort, by = views.cohort, self._author(press)
        people = {each.id: each for each in views.standings if each.candidate.baseline is None}
        if not people:
            self._show([render("widgets.nobody")], **regions)
            return
        self._current = self._current if self._current in people else next(iter(people))
        people[self._current] = shown = standing(cohort, self._current, self._reviewer)
        labels = {key: _label(each, key in unsaved - {shown.id}) for key, each in people.items()}
        chooser = render("widgets.chooser", "go", "Candidate", labels, shown.id)
        if self._reviewer and not shown.has_finished(self._reviewer):
            hint = f"Finish your own review of {shown.id} first. Until then, others' are hidden from you."
            self._show([chooser, render("parts.notice", hint, "warn")], **regions)
            return
        own, subject = CandidateViews(cohort, shown), subject_of(cohort, shown.id)
        alike = [match for match in views.matches if match.flagged and shown.id in (match.one, match.other)]
        # Leads are to be seen before deciding, and afterwards the decision comes first.
        leads, sheet = View(render("widgets.leads", shown, alike)), own.sheet()
        first = (sheet, leads) if shown.decision else (leads, sheet)
        title = render("widgets.section", "Source" if cohort.packet.manifest.runs_code else "The deliverable")
        basis_of = functools.partial(basis, shown, by)
        self._show(
            [
                chooser,
                joined(*first, own.reviews(), own.evidence(), own.commits()),
                title + self._files.draw(own),
                comments(own, by),
            ],
            aside=render("widgets.decision_form", cohort, subject, shown, self._member, basis_of),
            actions=render("widgets.decision_actions", shown.id),
            **regions,
        )
        self._subject, self._answer.keep[f"{tag_of(cohort.path)}/place"] = subject, shown.id

    def _comparison(self, views: CohortViews) -> str:
        if len(self._labels) == 1:
            return joined(views.distribution(), views.pass_rates(), otherwise="Nobody is graded yet.")
        summaries = [self._views(path).summary.replace(name=label) for path, label in self._labels.items()]
        return str(render("cohort.comparison", compare_summaries(summaries)))


def _label(shown: Standing, unsaved: bool) -> str:
    states = {
        "decided, but outdated" if shown.decision_outdated else "decided": shown.decision,
        "disputed": any(marking.disputed for marking in shown.markings.values()),
        "unsaved": unsaved,
    }
    return " ".join([shown.id, *(f"({state})" for state, holds in states.items() if holds)])
