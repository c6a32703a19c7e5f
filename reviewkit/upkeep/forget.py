"""`forget`: the one command that deletes."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from reviewkit.batch.publish import publish
from reviewkit.cohort.candidates import ID_PATTERN, Attempt, Person
from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.events import Event, Receipt, person_key
from reviewkit.cohort.layout import Trait, names_with
from reviewkit.cohort.masking import find_emails
from reviewkit.cohort.names import Names, Vocabulary
from reviewkit.cohort.results import AttemptMasks
from reviewkit.cohort.similar import load_resemblances
from reviewkit.cohort.templates import without_outputs
from reviewkit.errors import InputError
from reviewkit.extensions import extension
from reviewkit.files import PARTIAL, decode, read_tree, remove, walk, write_atomic
from reviewkit.leaks import Span, mask
from reviewkit.pins import digest_bytes, digest_tree
from reviewkit.prepare.dependencies.store import prune_dependencies
from reviewkit.prepare.images import ImageStore

BEYOND_REACH = "Copies already sent, backups and the original source are beyond this command's reach."


@dataclass(frozen=True)
class Forgetting:
    paths: list[str]
    """What was removed, or would be, relative to the cohort."""
    done: bool = False
    problems: list[str] = field(default_factory=list)
    """Includes any file in which the search still found their id."""
    mentions: list[str] = field(default_factory=list)
    """Other people's files that hold their name or email, or the same words."""
    by_name: bool = False
    """Whether their name was still known, and so could be searched for."""


def forget(cohort: CohortLike, candidate: str, *, yes: bool = False) -> Forgetting:
    """Say what would be removed; with `yes`, remove it, rebuild the reports and search for what remains."""
    with Cohort.open(cohort).locked() as opened:
        layout, is_id = opened.layout, re.fullmatch(ID_PATTERN, candidate)
        person = opened.sealed.person(candidate) if opened.has_sealed and is_id else None
        if not (person or opened.is_forgotten(candidate)):
            opened.candidate(candidate)  # It refuses an unknown id.
        paths = sorted(_belongings(opened, candidate))
        listed = [*map(layout.name_of, paths)]
        if not yes:
            return Forgetting(listed)

        # The receipt comes first and the name goes last, so that running this again finishes a killed run.
        them = _Someone(opened, candidate, person)
        if not opened.is_forgotten(candidate):
            Receipt(id_hash=digest_bytes(candidate.encode())).save(layout.receipt(candidate))
        for path in (path for path in paths if path != layout.person(candidate)):
            remove(path)
        _scrub_records(opened, them)
        _scrub_derived(opened, them)
        if person:
            _keep_masks(opened, them)
        try:  # Where a PDF or a Word file names them is noted as its page is made.
            problems = publish(Cohort(opened.path), force=True).problems
        finally:
            remove(layout.person(candidate))
        mentions = []
        for name, text in _everything(opened):
            if candidate in name or candidate in text:
                problems.append(f"{name} still names {candidate}. Edit or remove it.")
            elif them.may_be_in(text) and not (opened.path / name).is_relative_to(layout.templates):
                mentions.append(name)
        return Forgetting(listed, True, problems, mentions, by_name=person is not None)


class _Someone:
    """The person to forget. Their id, email and whole name surely mean them, unless another has that name."""

    def __init__(self, cohort: Cohort, candidate: str, person: Person | None) -> None:
        self.id = candidate
        self._emails = {person.email.casefold()} if person and person.email else set()
        people = cohort.sealed.people().values() if person else ()
        namesakes = [each for each in people if person and person_key(each.name) == person_key(person.name)]
        own = {candidate: namesakes[0]} if len(namesakes) == 1 else {}
        self._names = Names(own, Vocabulary(cohort.packet)) if own else None
        self._as_given = [
            re.compile(rf"(?<![^\W_]){re.escape(each.name)}(?![^\W_])", re.IGNORECASE)
            for each in own.values()
            if len(each.name) > 2
        ]

    def _spans(self, text: str) -> list[Span]:
        # Finding every address is slow in a large binary file, and few files hold theirs.
        emails = {each for each in self._emails if each in text.casefold()}
        found = find_emails(text, emails) if emails else []
        return [*found, *(self._names.whole(text) if self._names else ())]

    def may_be_in(self, text: str) -> bool:
        """A name of one word may be theirs, or just a word."""
        return self.id in text or bool(self._spans(text)) or any(each.search(text) for each in self._as_given)

    def removed_from(self, text: str) -> str:
        return mask(text, self._spans(text), "forgotten").replace(self.id, "[forgotten]")


def _belongings(cohort: Cohort, candidate: str) -> set[Path]:
    """Whatever is named after them, and the derived files that speak of everyone."""
    layout = cohort.layout
    shared = [layout.cohort_report, *cohort.path.glob("*/.ipynb_checkpoints/*")]
    shared += layout.reviews.glob(f"{PARTIAL}*")
    about_them = {path for path in shared if path.is_file() and candidate.encode() in path.read_bytes()}
    return layout.named_after(candidate) | about_them


def _keep_masks(cohort: Cohort, them: _Someone) -> None:
    """Note where others' files name them, so that a later grading still hides the name."""
    for other in map(cohort.candidate, cohort.ids()):
        trees = [read_tree(cohort.layout.attempt(other.id, each.digest)) for each in other.attempts]
        texts = (f"{name}\n{decode(data)}" for files in trees for name, data in files.items())
        if any(map(them.may_be_in, texts)):
            masks = {digest_tree(files): cohort.sealed.file_masks(other.id, files) for files in trees}
            AttemptMasks(attempts=masks).save(cohort.layout.kept_masks(other.id))
            AttemptMasks(attempts=masks).save(cohort.layout.masks(other.id))


def _scrub_records(cohort: Cohort, them: _Someone) -> None:
    """Take them out of what people wrote: reviews of others, commit logs and the leads' reasons."""
    for path in cohort.layout.review_files():
        try:
            event = Event.load(path)
        except InputError:
            continue
        if event.candidate == them.id:
            remove(path)
        elif (scrubbed := event.masked(them.removed_from, str)) != event:
            scrubbed.save(path)
    for other in map(cohort.candidate, cohort.ids() if cohort.has_sealed else ()):
        choices = [each.replace(reason=them.removed_from(each.reason)) for each in other.choices]
        attempts = [_scrubbed_log(each, them) for each in other.attempts]
        if (scrubbed_record := other.replace(choices=choices, attempts=attempts)) != other:
            cohort.save_candidate(scrubbed_record)
    amendments = [each.replace(reason=them.removed_from(each.reason)) for each in cohort.settings.amendments]
    if amendments != cohort.settings.amendments:
        cohort.settings.replace(amendments=amendments).save(cohort.layout.settings)


def _scrubbed_log(attempt: Attempt, them: _Someone) -> Attempt:
    commits = tuple(each.replace(subject=them.removed_from(each.subject)) for each in attempt.commits)
    return attempt.replace(commits=commits)


def _scrub_derived(cohort: Cohort, them: _Someone) -> None:
    """Take them out of the similar pairs, the saved notebooks, the log and the stored dependencies."""
    layout, alike = cohort.layout, load_resemblances(cohort)
    matches = tuple(match for match in alike.matches if them.id not in (match.one, match.other))
    attempts = {each: digest for each, digest in alike.attempts.items() if each != them.id}
    alike.replace(inputs="", matches=matches, attempts=attempts).save(layout.similarity)
    # A notebook that someone saved after use may have their work in its outputs.
    folders = (layout.templates, layout.scratch, layout.analysis)
    for path in (path for folder in folders for path in folder.rglob("*.ipynb")):
        if them.id.encode() in path.read_bytes():
            with contextlib.suppress(InputError):  # The search that follows names one that cannot be read.
                write_atomic(path, without_outputs(path).replace(them.id, "[forgotten]"))
    in_use = [result.pins for result in map(cohort.result_if_whole, cohort.ids()) if result]
    if layout.dependencies.exists():  # A set can hold a package that they sent with their work.
        prune_dependencies(layout.dependencies, {pins.dependencies for pins in in_use})
    ImageStore(layout.images).prune({pins.image for pins in in_use if pins.image})
    if cohort.settings.model:
        extension("models").forget_replies(cohort)
    if cohort.has_sealed and layout.access_log.exists():
        write_atomic(layout.access_log, them.removed_from(decode(layout.access_log.read_bytes())))


def _everything(cohort: Cohort) -> Iterator[tuple[str, str]]:
    """The text of each file that could hold anything of a candidate."""
    layout = cohort.layout
    passed_over = {cohort.path / name for name in names_with(Trait.NAMELESS)} | {layout.sealed_packet}
    for name, entry in sorted(walk(cohort.path, lambda name: False), key=lambda each: each[0]):
        if entry.is_file(follow_symlinks=False) and passed_over.isdisjoint(Path(entry).parents):
            yield name, decode(Path(entry).read_bytes())
