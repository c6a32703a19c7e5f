"""The parts of a report, for one candidate and for a cohort. Pages, notebooks and widgets share them."""

import functools
import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.masking import SourceFile, masked_files
from reviewkit.cohort.similar import Match, load_resemblances
from reviewkit.cohort.standings import VERDICTS, Standing, ranks, standings
from reviewkit.errors import PinError
from reviewkit.files import to_bytes
from reviewkit.graders.trees import diff_trees
from reviewkit.packet.packet import REFERENCE
from reviewkit.reports.coverage import traced_rows
from reviewkit.reports.documents import Reader, is_document, is_opaque
from reviewkit.reports.health import FEWEST_FOR_ALPHA, FEWEST_FOR_WARNINGS, agreement, health
from reviewkit.reports.rendering import View, render
from reviewkit.reports.summary import Summary, compare_summaries, people, subjects, summarise

_LINE = re.compile(r"(<div[^<>]*>)(?:(?!<div).)*?</div>")
_MOST_SOURCE = 600_000
_MOST_FILES = 200
_MOST_TRACED = 300
_MOST_PAIRS = 12
_MOST_PASSAGES = 3
_LONGEST_PASSAGE = 40


def _view(macro: str, *args: object) -> View:
    return View(render(macro, *args), in_report=True)


def _quoting_view(cohort: Cohort, macro: str, *args: object) -> View:
    """A view of what people sent or wrote, which can never be the cause of a withheld page.

    Their text is masked already, but a mask, a diff or a line break can spell a hidden value by chance.
    """

    def leaks(markup: str) -> bool:
        return cohort.seal.leaks(".html", markup) or cohort.seal.holds(repr(View(markup)))

    def without_leak(line: re.Match[str]) -> str:
        return f"{line[1]}[hidden]</div>" if leaks(line[0]) else line[0]

    body = str(render(macro, *args))
    if leaks(body) and leaks(body := _LINE.sub(without_leak, body)):
        body = render(
            "parts.notice", "A part is left out here, since its text matches a hidden case.", "warn"
        )
    return View(body, in_report=True)


def _diff(before: dict[str, str | None], after: Sequence[SourceFile]) -> str:
    def tree(texts: dict[str, str | None]) -> dict[str, bytes]:
        return {name: b"\0" if text is None else to_bytes(text) for name, text in texts.items()}

    return diff_trees(tree(before), tree({file.name: file.text for file in after}))[:_MOST_SOURCE]


def lines_view(source: SourceFile, lines: Collection[int], twin_lines: Collection[int] | None = None) -> View:
    """The source with the lines that a run reached, and where it parts from a run that passed."""
    rows = traced_rows(source, lines, twin_lines, _MOST_TRACED)
    return View(render("source.legend", twin_lines is not None) + render("source.trace", source, rows))


@dataclass(repr=False)
class CandidateViews:
    """One candidate. Source is shown only through the masks that grading stored."""

    cohort: Cohort
    standing: Standing

    @functools.cached_property
    def files(self) -> list[SourceFile]:
        """The attempt that counts, masked; nothing until it has been graded."""
        return self._masked(previous=False)

    def _masked(self, previous: bool) -> list[SourceFile]:
        result, candidate = self.standing.result, self.standing.candidate
        attempt = candidate.previous if previous else candidate.attempt
        masks = result and (result.previous_files if previous else result.files)
        if not (result and attempt and masks) or result.pins.submission != candidate.digest:
            return []
        try:
            return masked_files(self.cohort.files(candidate.id, attempt.digest), masks, self.cohort.handout)
        except PinError:
            return []  # The masks no longer fit, and `verify` names the cause.

    def sheet(self) -> View:
        """The verdict, gates and score, each check, and the public failures in full."""
        return _view("candidate.sheet", self.cohort, self.standing)

    def reviews(self) -> View:
        return _quoting_view(self.cohort, "candidate.reviews", self.standing)

    def evidence(self) -> View:
        """What the packet's public runs showed."""
        return _quoting_view(self.cohort, "candidate.evidence", self.standing)

    def leads(self, matches: Sequence[Match] = ()) -> View:
        places = {file.name: index for index, file in enumerate(self.files)}
        return _quoting_view(self.cohort, "candidate.leads", self.standing, places, matches)

    def document(self, index: int) -> View:
        """One of `files` as it is meant to be read, or else as source."""
        return _quoting_view(self.cohort, "parts.raw", Reader(self.files).read(self.files[index]))

    def deliverable(self) -> View:
        """The documents that differ from the hand-out, as they are meant to be read."""
        reader = Reader(self.files)
        found = sorted((file for file in self.files if file.changed and is_document(file)), key=is_opaque)
        shown = [(file, reader.read(file), True) for file in found[:20] if file.name not in reader.embedded]
        return _quoting_view(self.cohort, "documents.deliverable", shown, len(found[20:]))

    def source(self) -> View:
        """The files that differ from the hand-out, highlighted."""
        entry, room = self.cohort.packet.manifest.entry.file, _MOST_SOURCE
        shown: list[tuple[int, SourceFile]] = []
        for index, file in sorted(enumerate(self.files), key=lambda each: each[1].name != entry):
            if file.changed and len(file.text or "") <= room and len(shown) < _MOST_FILES:
                shown.append((index, file))
                room -= len(file.text or "")
        return _quoting_view(self.cohort, "candidate.source", self.standing, self.files, shown)

    def diff(self) -> View:
        """The submission against the hand-out."""
        if not self.files:
            return self.source()  # It says why there is nothing to show.
        changed = [file for file in self.files if file.changed]
        originals: dict[str, str | None] = {
            each.name: each.original for each in changed if each.original is not None
        }
        return _quoting_view(self.cohort, "candidate.diff", "Against the hand-out", _diff(originals, changed))

    def changes(self) -> View:
        """What a resubmission changed."""
        if not (earlier := self._masked(previous=True)):
            return View("", in_report=True)
        title = f"What changed since attempt {self.standing.candidate.number - 1}"
        return _quoting_view(
            self.cohort,
            "candidate.diff",
            title,
            _diff({file.name: file.text for file in earlier}, self.files),
        )

    def pins(self) -> View:
        return _view("candidate.pins", self.cohort, self.standing)


class CohortViews:
    """A cohort as it stood when this was made. `link` is a candidate's page, with `{}` for the id."""

    def __init__(self, cohort: CohortLike, link: str | None = "../reports/{}.html") -> None:
        self.cohort, self._link = Cohort.open(cohort), link
        self.standings = standings(self.cohort)
        self.graded = people(self.standings)
        self.summary = summarise(self.cohort, self.graded)

    def __repr__(self) -> str:
        return f"<{self.cohort.name}: {len(self.graded)} graded of {len(self.standings)}>"

    @functools.cached_property
    def matches(self) -> list[Match]:
        """The most alike pairs of current attempts, best first."""
        return load_resemblances(self.cohort).current(
            {each.id: each.candidate.digest for each in self.standings}
        )

    def overview(self) -> View:
        """How many candidates have each verdict."""
        verdicts = [each.verdict for each in self.standings if each.candidate.baseline is None]
        return _view("cohort.overview", {verdict: verdicts.count(verdict) for verdict in VERDICTS})

    def ranking(self) -> View:
        """The ranked table, with ties as ties and the ungraded apart."""
        ungraded = [each for each in self.standings if each.score is None and each.candidate.baseline is None]
        places = ranks(self.standings)
        ordered = list(places.values())
        tied = {one for one, following in itertools.pairwise(ordered) if one == following}
        return _view("cohort.ranking", self.summary, self.graded, places, tied, ungraded, self._link)

    def distribution(self) -> View:
        return _view("cohort.distribution", self.summary)

    def pass_rates(self) -> View:
        return _view("cohort.pass_rates", self.cohort, self.summary)

    def baselines(self) -> View:
        """Agents' trials by check, beside the people."""
        return _view("cohort.baselines", self.summary, subjects(self.cohort, self.standings), self._link)

    def agreement(self) -> View:
        usages = [event.usage for each in self.standings for event in each.events if event.usage]
        found = agreement(self.cohort, self.standings)
        return _view("cohort.agreement", self.cohort, found, FEWEST_FOR_ALPHA, usages, self._link)

    def health(self) -> View:
        found = health(self.cohort, self.graded)
        return _view("cohort.health", found, len(self.graded), FEWEST_FOR_WARNINGS)

    def similarity(self) -> View:
        """Flagged pairs, with their matching passages side by side."""
        by_id = {each.id: each for each in self.standings}
        flagged = [match for match in self.matches if match.flagged]

        def excerpt(files: list[SourceFile], index: int, first: int, last: int) -> object:
            if index >= len(files):
                return None
            lines = (files[index].text or "").split("\n")[first - 1 : min(last, first + _LONGEST_PASSAGE)]
            return files[index].name, first, "\n".join(line[:300] for line in lines)

        def passages(match: Match) -> list[tuple[object, object]]:
            one, other = (
                [] if name == REFERENCE else CandidateViews(self.cohort, by_id[name]).files
                for name in (match.one, match.other)
            )
            return [
                (
                    excerpt(one, at.file, at.first, at.last),
                    excerpt(other, at.other_file, at.other_first, at.other_last),
                )
                for at in match.passages[:_MOST_PASSAGES]
            ]

        pairs = [(match, passages(match)) for match in flagged[:_MOST_PAIRS]]
        stored = load_resemblances(self.cohort)
        baseline = stored.baseline if stored.inputs or stored.baseline else None
        return _quoting_view(self.cohort, "cohort.similarity", pairs, len(flagged), baseline, self._link)

    def comparison(self, others: Sequence[Summary]) -> View:
        """This cohort beside others."""
        return _view("cohort.comparison", compare_summaries([self.summary, *others])) if others else View("")

    def pins(self) -> View:
        return _view("cohort.pins", self.cohort)


def compare(*cohorts: CohortLike) -> View:
    """Score distributions and pass rates of several cohorts, on the checks that mean the same in all."""
    return View(
        render("cohort.comparison", compare_summaries([CohortViews(each).summary for each in cohorts]))
    )
