"""The parts of a report, for one candidate and for a cohort. Pages, notebooks and widgets share them."""

import functools
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from reviewkit.cohort.cohort import Cohort, CohortLike, shown_files
from reviewkit.cohort.events import CHOICES
from reviewkit.cohort.masking import SourceFile
from reviewkit.cohort.reviews.standings import VERDICTS, Standing, ranks, standings
from reviewkit.cohort.similar import Match, load_resemblances
from reviewkit.extensions import report_hooks
from reviewkit.files import to_bytes
from reviewkit.graders.trees import diff_trees
from reviewkit.grading.example import Example
from reviewkit.packet.packet import REFERENCE
from reviewkit.packet.rubric import Verdict
from reviewkit.prepare.dependencies.store import stored_listing
from reviewkit.records import Usage, now
from reviewkit.reports.coverage import traced_files, traced_rows
from reviewkit.reports.documents import Reader, is_data, is_document, is_generated, is_paper, reading_order
from reviewkit.reports.health import FEWEST_FOR_ALPHA, FEWEST_FOR_WARNINGS, agreement, health
from reviewkit.reports.loaders import examples_of
from reviewkit.reports.rendering import View, render, without_leaks
from reviewkit.reports.summary import (
    Summary,
    cohort_labels,
    compare_summaries,
    metric_scales,
    people,
    subjects,
    summarise,
)

_MOST_SOURCE = 600_000
_MOST_IN_A_NOTEBOOK = 300_000
_MOST_FILES = 200
_MOST_TRACED = 300
_MOST_PAIRS = 12
_MOST_PASSAGES = 3
_LONGEST_PASSAGE = 40


def _view(macro: str, *args: object) -> View:
    return View(render(macro, *args), in_report=True)


def _quoting_view(cohort: Cohort, macro: str, *args: object) -> View:
    return View(without_leaks(cohort.seal, render(macro, *args)), in_report=True)


def _diff(before: dict[str, str | None], after: Sequence[SourceFile]) -> str:
    def tree(texts: dict[str, str | None]) -> dict[str, bytes]:
        return {name: b"\0" if text is None else to_bytes(text) for name, text in texts.items()}

    return diff_trees(tree(before), tree({file.name: file.text for file in after}))[:_MOST_SOURCE]


def lines_view(source: SourceFile, lines: Collection[int], twin_lines: Collection[int] | None = None) -> View:
    """The source with the lines that a run reached, and where it parts from a run that passed."""
    rows = traced_rows(source, lines, twin_lines, _MOST_TRACED)
    return View(render("source.traces", [(source, rows)], twin_lines is not None))


@dataclass(repr=False)
class CandidateViews:
    """One candidate. Source is shown only through the stored masks."""

    cohort: Cohort
    standing: Standing

    @functools.cached_property
    def files(self) -> list[SourceFile]:
        """The attempt that counts, masked, in path order."""
        return shown_files(self.cohort, self.standing.candidate)

    def sheet(self) -> View:
        """The verdict, gates and score, each check with what it failed on, and the public failures."""
        return _view("candidate.sheet", self.cohort, self.standing, self.quoted)

    def examples(self, first_only: bool = False) -> View:
        """Failing inputs that are no hidden case, each with its passing twin and the lines that it ran."""
        by_check: dict[str, list[Example]] = {}
        for example in examples_of(self.standing):
            by_check.setdefault(example.check, []).append(example)
        cards = {
            check: [
                self.quoted(render("examples.card", each, traced_files(self.files, each), place == 0))
                for place, each in enumerate(own[: 1 if first_only else None])
            ]
            for check, own in by_check.items()
        }
        return _view("examples.section", cards)

    def reviews(self) -> View:
        """Marks, notes and decisions, then line comments and saved findings."""
        return _quoting_view(self.cohort, "reviews.section", self.standing, self.files)

    def evidence(self) -> View:
        """What the packet's public runs showed."""
        return _quoting_view(self.cohort, "candidate.evidence", self.standing)

    def leads(self, matches: Sequence[Match] = ()) -> View:
        places = {file.name: index for index, file in enumerate(self.files)}
        return _quoting_view(self.cohort, "candidate.leads", self.standing, places, matches)

    def reader(self, folder: str | None = None) -> Reader:
        return Reader(self.cohort, self.standing.candidate, self.files, folder)

    def document(self, index: int) -> View | None:
        """One of `files` as it is meant to be read. None for plain source."""
        file = self.files[index]
        return View(self.reader().read(file)) if is_document(file) else None

    @property
    def has_heavy_documents(self) -> bool:
        """Whether they are too slow or too large to save in the notebook as well as in the page."""
        own = [file for file in self.files if file.changed and is_document(file)]
        return (
            any(is_paper(file.name) for file in own) or sum(file.size for file in own) > _MOST_IN_A_NOTEBOOK
        )

    def deliverable(self, reader: Reader | None = None) -> View:
        """The documents that differ from the hand-out, as they are meant to be read."""
        documents = [file for _, file in self._entry_first() if file.changed and is_document(file)]
        documents.sort(key=reading_order)
        return View((reader or self.reader()).read_all(documents, self.standing.comments), in_report=True)

    def source(self, rendered: Collection[int] = ()) -> View:
        """The files that differ from the hand-out, highlighted, with reviewers' comments.

        A link to one of the `rendered` files leads to the deliverable, and not here.
        """
        commented = {
            each.lines.index for each in self.standing.comments if each.lines and each.lines.unit == "line"
        }
        with_leads, room = {lead.file for lead in self.standing.leads}, _MOST_SOURCE
        wanted = [
            (index, file)
            for index, file in self._entry_first()
            if index in commented or file.name in with_leads or (file.changed and not is_data(file))
            if not file.is_log
        ]
        shown: list[tuple[int, SourceFile, bool]] = []
        for index, file in wanted:
            if len(file.text or "") <= room and len(shown) < _MOST_FILES:
                shown.append((index, file, is_document(file)))
                room -= len(file.text or "")
        left_out = len(wanted) - len(shown)
        return _quoting_view(
            self.cohort,
            "source.section",
            self.standing,
            self.files,
            shown,
            left_out,
            rendered,
            self.line_links,
        )

    @functools.cached_property
    def line_links(self) -> dict[int, dict[int, tuple[str, str]]]:
        """By file and line, the address and the name of what an optional part knows the line to come from."""
        return {index: lines for links in report_hooks("line_links") for index, lines in links(self).items()}

    def diff(self) -> View:
        """The submission against the hand-out."""
        if not self.files:
            return self.source()  # It says why there is nothing to show.
        changed = [file for file in self.files if file.changed and not file.is_log]
        originals: dict[str, str | None] = {
            each.name: each.original for each in changed if each.original is not None
        }
        return _quoting_view(self.cohort, "source.diff", "Against the hand-out", _diff(originals, changed))

    def changes(self) -> View:
        """What a resubmission changed."""
        candidate = self.standing.candidate
        if not (earlier := candidate.previous and shown_files(self.cohort, candidate, candidate.previous)):
            return View("", in_report=True)
        changes = _diff({file.name: file.text for file in earlier}, self.files)
        title = f"What changed since attempt {candidate.number - 1}"
        return _quoting_view(self.cohort, "source.diff", title, changes)

    def commits(self) -> View:
        """The log of a submitted repository, without its authors."""
        # Masked again, since a subject can name someone who was added later.
        redact = self.cohort.redactor("panel").redact
        log = [(each.time, redact(each.subject)) for each in self.standing.candidate.attempt.commits]
        return _quoting_view(self.cohort, "source.commits", log)

    def pins(self) -> View:
        """What was graded and with what, down to each dependency that was installed."""
        digest = self.standing.result.pins.dependencies if self.standing.result else None
        installed = list(stored_listing(self.cohort.layout.dependencies, digest))
        if installed and self.files:  # A package that they sent with their work may bear their name.
            installed = [*map(self.cohort.redactor("panel", self.standing.candidate).redact, installed)]
        return _view("candidate.pins", self.cohort, self.standing, installed)

    def extras(self, hook: str = "page_section") -> View:
        """The sections that optional parts add."""
        sections = filter(None, (section(self) for section in report_hooks(hook)))
        return View("".join(self.quoted(each.body) for each in sections), in_report=True)

    def quoted(self, markup: Markup) -> Markup:
        return without_leaks(self.cohort.seal, markup)

    def _entry_first(self) -> list[tuple[int, SourceFile]]:
        entry = self.cohort.packet.manifest.entry.find([file.name for file in self.files if file.changed])
        return sorted(
            enumerate(self.files),
            key=lambda each: (each[1].name != entry, is_generated(each[1]), each[1].name.count("/")),
        )


class CohortViews:
    """A cohort as it stood when this was made. `link` is a candidate's page, with `{}` for the id.

    For a `reviewer`, other people's reviews of a candidate are left out until they have given theirs.
    """

    def __init__(
        self, cohort: CohortLike, link: str | None = "../reports/{}.html", *, reviewer: str | None = None
    ) -> None:
        self.cohort, self._link = Cohort.open(cohort), link
        self.standings = standings(self.cohort, reviewer)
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

    def decisions(self) -> View:
        """Who advances, and then every other decision, each with its author and its reason."""
        by_choice = {
            choice: [each for each in self.standings if each.decision and each.decision.choice == choice]
            for choice in CHOICES
        }
        undecided = sum(not (each.decision or each.candidate.baseline) for each in self.standings)
        return _quoting_view(self.cohort, "cohort.decisions", by_choice, undecided, self._link)

    def overview(self) -> View:
        """How many candidates have each verdict."""
        return _view("cohort.overview", self._verdict_counts())

    def _verdict_counts(self) -> dict[Verdict, int]:
        verdicts = [each.verdict for each in self.standings if each.candidate.baseline is None]
        return {verdict: verdicts.count(verdict) for verdict in VERDICTS}

    def ranking(self) -> View:
        """The ranked table, with ties as ties and the ungraded apart."""
        ungraded = [each for each in self.standings if each.score is None and each.candidate.baseline is None]
        places = ranks(self.standings)
        ordered = list(places.values())
        tied = {one for one, following in itertools.pairwise(ordered) if one == following}
        scales = metric_scales(self.graded)
        return _view(
            "cohort.ranking",
            self.cohort,
            self.summary,
            self._verdict_counts(),
            self.graded,
            places,
            tied,
            scales,
            ungraded,
            self._link,
        )

    def cautions(self) -> View:
        """Who hit a limit, and whose outcome changed in a regrade."""
        return _view("cohort.cautions", [each for each in self.standings if each.checks], self._link)

    def distribution(self) -> View:
        return _view("cohort.distribution", self.summary)

    def pass_rates(self) -> View:
        return _view("cohort.pass_rates", self.cohort, self.summary)

    def baselines(self) -> View:
        """Agents' trials by check, beside the people."""
        return _view("cohort.baselines", self.summary, subjects(self.cohort, self.standings), self._link)

    def agreement(self) -> View:
        usage = sum((event.usage for each in self.standings for event in each.events if event.usage), Usage())
        found = agreement(self.cohort, self.standings)
        return _view("cohort.agreement", self.cohort, found, FEWEST_FOR_ALPHA, usage, self._link)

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
        own = self.summary.replace(name=f"{self.summary.name} (this cohort)")
        return _view("cohort.comparison", compare_summaries([own, *others]), True) if others else View("")

    def pins(self) -> View:
        return _view("cohort.pins", self.cohort)


def compare(*cohorts: CohortLike) -> View:
    """Score distributions and pass rates of several cohorts, on the checks that mean the same."""
    return View(render("cohort.comparison", compare_summaries(summaries_of(cohorts))))


def summaries_of(cohorts: Sequence[CohortLike]) -> list[Summary]:
    """Each cohort's counts as they are now, dated, and under a name that tells it from the others."""
    views = [CohortViews(each) for each in cohorts]
    labels = cohort_labels([each.cohort.path for each in views])
    return [each.summary.replace(name=labels[each.cohort.path], made=now()) for each in views]
