"""`merge`: taking reviews back from reviewers' copies."""

import json
import os
import re
import shlex
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from reviewkit.cohort.candidates import ID_PATTERN
from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.events import CHOICES, Event, person_key
from reviewkit.cohort.layout import Layout
from reviewkit.cohort.reviews.recording import save
from reviewkit.cohort.reviews.standings import standings
from reviewkit.errors import InputError
from reviewkit.files import StrPath, Tree, decode, read_start, write_atomic
from reviewkit.records import Record

_LARGEST_REVIEW = 1 << 20
_MOST_REVIEWS = 100_000
# A copy's reviews, bare or in its own folder. A submission may have a folder of that name too, deeper down.
_OWNER = Layout(Path()).copy_owner.name
_IN_A_ZIP = re.compile(rf"(?:[^/]+/){{0,3}}(?:{ID_PATTERN}-[^/]+\.json|{re.escape(_OWNER)})")

_Identities = set[tuple[object, ...]]


@dataclass(frozen=True)
class Dispute:
    candidate: str
    check: str
    marks: dict[str, float | None]
    """By author."""
    by_rule: bool
    """Whether the cohort's rule settles it, so that nobody need adjudicate."""


@dataclass(frozen=True)
class Merged:
    """What `merge` did. One bad file never stops the others."""

    added: list[Event] = field(default_factory=list)
    known: list[Event] = field(default_factory=list)
    refused: list[InputError] = field(default_factory=list)
    disputes: list[Dispute] = field(default_factory=list)
    """Every check on which marks now differ, and that nobody has adjudicated."""


def merge(cohort: CohortLike, copies: Iterable[StrPath] | StrPath, *, reviewer: str | None = None) -> Merged:
    """Add the reviews in some copies, each a folder or a zip. Merging one again adds nothing.

    A copy speaks only for the person that it was made for or, if the lead names one, for `reviewer`.
    """
    merged = Merged()
    with Cohort.open(cohort).locked() as opened:
        known = {each.identity for each in opened.events() if isinstance(each, Event)}
        for copy in map(Path, [copies] if isinstance(copies, str | os.PathLike) else copies):
            try:
                for files in _by_folder(copy):
                    _merge_folder(opened, copy, files, reviewer, known, merged)
            except InputError as refusal:
                merged.refused.append(refusal)
    for each in standings(opened):
        for check, marking in each.markings.items():
            if marking.differing and not marking.adjudication:
                marks = {mark.author: mark.points for mark in marking.marks}
                merged.disputes.append(Dispute(each.id, check, marks, not marking.disputed))
    return merged


def _merge_folder(
    cohort: Cohort, copy: Path, files: Tree, reviewer: str | None, known: _Identities, merged: Merged
) -> None:
    record, events = files.pop(_OWNER, None), {}
    for name, data in files.items():
        try:
            events[name] = _parse(data, f"{copy}: {name}")
        except InputError as refusal:
            merged.refused.append(refusal)
    owner = reviewer or (
        owner_in(cohort, record) if record is not None else _only_author(cohort, events.values())
    )
    for name, event in events.items():
        try:
            _take(cohort, name, event, owner, known, merged)
        except InputError as refusal:
            merged.refused.append(refusal)


def _only_author(cohort: Cohort, events: Iterable[Event]) -> str | None:
    """Whose a copy is that does not say. Once a cohort has made copies that do, the lead must say."""
    authors = {person_key(event.author) for event in events if event.kind != "proposal"}
    is_signing = os.path.exists(cohort.layout.copies_are_signed)  # noqa: PTH110 (sealed/ may be unreadable)
    return authors.pop() if len(authors) == 1 and not is_signing else None


def _take(
    cohort: Cohort, name: str, event: Event, owner: str | None, known: _Identities, merged: Merged
) -> None:
    if cohort.is_forgotten(event.candidate):
        return
    event = cohort.redacted(event)
    own = cohort.layout.reviews / name
    is_own_name = re.fullmatch(rf"{re.escape(event.candidate)}-[\w-]{{1,60}}\.json", name, re.ASCII)
    repairs = is_own_name and own.exists() and Event.load_if_whole(own) is None
    if event.identity in known and not repairs:
        merged.known.append(event)
        return
    if fault := _fault(cohort, event):
        raise InputError(
            f"The review {name} is not taken: {fault}.", "Check that the copy is of this cohort."
        )
    if owner is None or not event.is_by(owner):
        whose = "does not say whom it was made for" if owner is None else f"speaks only for {owner}"
        raise InputError(
            f"The review {name} is not taken: it is by {event.author}, and its copy {whose}.",
            f"If {event.author} did write it, merge that copy again with --from {shlex.quote(event.author)}.",
        )
    if repairs:
        cohort.keep_in_history(event.candidate, own)
    if repairs or (is_own_name and not own.exists()):
        event.save(own)  # Under its own name, so that copying the file in as well does no harm.
    else:
        save(cohort, event)
    known.add(event.identity)
    merged.added.append(event)


def _fault(cohort: Cohort, event: Event) -> str | None:
    """Why no command could have recorded this event in this cohort."""
    if not (re.fullmatch(ID_PATTERN, event.candidate) and cohort.layout.candidate(event.candidate).is_file()):
        return "its candidate is not in this cohort"
    if all(attempt.digest != event.submission for attempt in cohort.candidate(event.candidate).attempts):
        return "it is about an attempt that this cohort lacks"
    if event.kind == "proposal":
        return "only this cohort's own judge proposes marks"
    if not event.author.strip():
        return "it has no author"
    if event.kind not in ("mark", "adjudication"):
        parts = {
            "note": event.text,
            "comment": event.text and event.lines,
            "finding": event.evidence,
            "retraction": event.retracts,
        }
        is_whole = parts.get(event.kind, event.choice in CHOICES)
        return None if is_whole and event.check is None else f"it is not a whole {event.kind}"
    worth = {check.id: check.points for check in cohort.packet.manifest.checks if check.manual}
    if event.check not in worth:
        return "its check takes no mark here"
    # A mark out of other points was given before a correction. It is kept, and is stale.
    most = worth[event.check] if event.out_of is None else event.out_of
    return None if event.points is not None and event.points <= most else "its points are out of range"


def _parse(data: bytes, origin: str) -> Event:
    next_step = "Ask its reviewer for the copy again."
    if len(data) > _LARGEST_REVIEW:
        raise InputError(f"{origin} is larger than the 1 MiB that a review may be.", next_step)
    try:
        return Event.parse(Event.of_known_format(json.loads(decode(data, "strict")), origin), origin)
    except (ValueError, RecursionError):
        raise InputError(f"{origin} is damaged.", next_step) from None


def _by_folder(copy: Path) -> Iterable[Tree]:
    """The files of each folder of reviews, since one folder may hold several people's copies."""
    folders: dict[str, Tree] = {}
    for path, data in _reviews_in(copy):
        folder, _, name = path.rpartition("/")
        folders.setdefault(folder, {})[name] = data
    return folders.values()


def _copies_below(folder: Path) -> Iterator[Layout]:
    for parent, inner, _ in os.walk(folder):
        if (layout := Layout(Path(parent))).settings.is_file():
            inner.clear()  # A submission may look like a copy.
            yield layout


def _reviews_in(copy: Path) -> Iterator[tuple[str, bytes]]:
    """Each review file's path, and its bytes up to just past the limit."""
    if copy.is_dir() or (copy.is_file() and copy.suffix == ".json"):
        layouts = list(_copies_below(copy))
        paths = [copy] if copy.is_file() else [*copy.glob("c-*-*.json"), *Layout(copy).review_files()]
        paths += [path for layout in layouts for path in layout.review_files()]
        _refuse_empty(copy, bool(paths or layouts), len(paths))
        paths += {path.with_name(_OWNER) for path in paths}
        for path in sorted(each for each in set(paths) if each.is_file() and not each.is_symlink()):
            yield path.as_posix(), read_start(path, _LARGEST_REVIEW + 1)
        return
    try:
        with zipfile.ZipFile(copy) as archive:
            names = {each.filename.replace("\\", "/"): each for each in archive.infolist()}
            settings = Layout(Path()).settings.name
            roots = [name.removesuffix(settings) for name in names if name.rpartition("/")[2] == settings]
            root = min(roots, key=len, default="")
            members = {name: each for name, each in names.items() if _is_review(name.removeprefix(root))}
            _refuse_empty(copy, bool(members or roots), len(members))
            for name, member in sorted(members.items()):
                with archive.open(member) as stream:
                    yield name, stream.read(_LARGEST_REVIEW + 1)
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not a whole zip without a password"
        raise InputError(
            f"Cannot read {copy}: {cause}.", "Give a reviewer's copy, as a folder or a zip."
        ) from None


def _is_review(name: str) -> bool:
    folders = name.split("/")[:-1]
    return bool(_IN_A_ZIP.fullmatch(name)) and folders[-1:] in ([], [Layout(Path()).reviews.name])


def _refuse_empty(copy: Path, is_a_copy: bool, reviews: int) -> None:
    if not is_a_copy:
        raise InputError(f"{copy} holds neither a cohort nor reviews.", "Give a reviewer's copy.")
    if reviews > _MOST_REVIEWS:
        raise InputError(f"{copy} holds more than {_MOST_REVIEWS:,} reviews.", "Merge it in parts.")


class CopyOwner(Record):
    """It lies among a copy's reviews, so that it comes back with them."""

    reviewer: str
    signature: str = ""


def owner_record(cohort: Cohort, reviewer: str) -> str:
    """The record for a new copy. Only the lead's cohort can sign one, and it notes that it has."""
    owner = CopyOwner(reviewer=reviewer)
    if not cohort.has_sealed:
        own = CopyOwner.load_if_whole(cohort.layout.copy_owner)
        return (own if own and own.reviewer == reviewer else owner).to_text()
    write_atomic(cohort.layout.copies_are_signed, "")
    return cohort.sealed.signed(owner)


def owner_in(cohort: Cohort, record: bytes) -> str | None:
    """The reviewer that a copy's record names. None if it is damaged or, where `sealed/` can tell, edited."""
    try:
        document = json.loads(decode(record))
        owner = CopyOwner.parse(document, "")
    except (ValueError, RecursionError, InputError):
        return None
    return owner.reviewer if not cohort.has_sealed or cohort.sealed.has_signed(document) else None
