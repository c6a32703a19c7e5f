"""A cohort on disk: reading it back, and taking turns to write it."""

import contextlib
import errno
import functools
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from reviewkit.cohort.candidates import ID_PATTERN, Attempt, Candidate, DamagedCandidate
from reviewkit.cohort.events import Event
from reviewkit.cohort.layout import Layout, Trait, names_with
from reviewkit.cohort.masking import SourceFile, masked_files, masked_in
from reviewkit.cohort.results import AttemptMasks, Blanked, FileMask, Result
from reviewkit.cohort.sealed import RESTORE, SealedFolder
from reviewkit.cohort.settings import Settings
from reviewkit.errors import InputError, PinError, log
from reviewkit.files import StrPath, Tree, read_text, read_tree, remove, to_bytes, write_atomic
from reviewkit.graders.cases import Case, read_cases
from reviewkit.leaks import Audience, Redactor, Seal
from reviewkit.packet.packet import Packet
from reviewkit.pins import digest_bytes, digest_json, digest_tree
from reviewkit.records import NewerFormatError, Record, suggest
from reviewkit.version import __version__

if TYPE_CHECKING:
    from filelock import BaseFileLock

R = TypeVar("R", bound=Record)


class BadResultError(PinError):
    """A result is damaged, edited or another's. It costs one candidate their grade, until the next run."""


class _Pinned:
    """What follows from one version of cohort.toml. Each part is read, and checked, when first used."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.version = layout, _version_of(layout.settings)
        self.settings = _load_settings(layout.settings, read_text(layout.settings))
        self.has_sealed = _has_files(layout.sealed)

    @functools.cached_property
    def packet(self) -> Packet:
        manifest = self.layout.manifest
        if not manifest.is_file() or digest_bytes(manifest.read_bytes()) != self.settings.manifest_pin:
            raise PinError("packet/packet.toml does not match its pin in cohort.toml.", RESTORE)
        return Packet(self.layout.packet, self.layout.sealed_packet, self.settings.model)

    @functools.cached_property
    def public_half_is_intact(self) -> bool:
        try:
            found = public_pin(self.packet.public_files, self.layout.public_cases.read_bytes())
        except (OSError, InputError):
            return False
        return found == self.settings.public_pin

    @functools.cached_property
    def handout(self) -> Tree:
        return self.packet.handout(self.settings.runtime_major)

    @functools.cached_property
    def sealed(self) -> SealedFolder:
        return SealedFolder(self.layout, self.packet, self.settings)

    @functools.cached_property
    def seal(self) -> Seal:
        try:
            return self.sealed.materials.seal if self.has_sealed else Seal()
        except PinError:
            return Seal()  # A broken pin stops grading and publishing, and not reading or marking.


class Cohort:
    """A cohort's folder, as it is now. Reading works on a copy without `sealed/`, on any system."""

    def __init__(self, path: StrPath) -> None:
        if path is None:  # A notebook's parameter that nobody set.
            raise InputError("No cohort was given.", "Set `cohort` to the cohort's folder.")
        self.path = Path(path).resolve()
        self.layout = Layout(self.path)
        self._settings_file = str(self.layout.settings)
        if not self.layout.settings.is_file():
            raise InputError(
                f"{path} is not a cohort: it has no cohort.toml.", "Start one with `reviewkit init`."
            )
        if os.path.isdir(self.layout.adoption):  # noqa: PTH112 (false, where sealed/ may not be read)
            with self._lock():
                finish_adoption(self.layout)
        self._last_read = _Pinned(self.layout)

    @classmethod
    def open(cls, cohort: "CohortLike") -> "Cohort":
        """The cohort in a folder. One that is open already is used again, unless `sealed/` came or went."""
        if not isinstance(cohort, Cohort):
            return cls(cohort)
        return cohort if cohort.has_sealed == _has_files(cohort.layout.sealed) else cls(cohort.path)

    @staticmethod
    def owns(path: Path) -> bool:
        """Whether a path is among the records of some cohort, and not merely kept in its folder."""
        path = path.resolve()
        roots = (folder for folder in path.parents if Layout(folder).settings.is_file())
        return any(path.relative_to(root).parts[0] in names_with(Trait.RECORD) for root in roots)

    def __repr__(self) -> str:
        return f"<Cohort {self.name}: {self.settings.packet}, {len(self.ids())} candidates>"

    @property
    def _pinned(self) -> _Pinned:
        if self._last_read.version != _version_of(self._settings_file):
            self._last_read = _Pinned(self.layout)
        return self._last_read

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def settings(self) -> Settings:
        return self._pinned.settings

    @property
    def packet(self) -> Packet:
        """The packet. Its rubric is checked against its pin, since every verdict derives from it."""
        return self._pinned.packet

    def check_public_half(self) -> None:
        """Refuse a packet or public cases that have changed."""
        if not self._pinned.public_half_is_intact:
            raise PinError("packet/ or public-cases.jsonl does not match its pin in cohort.toml.", RESTORE)

    @property
    def handout(self) -> Tree:
        """What candidates were given."""
        self.check_public_half()
        return self._pinned.handout

    def public_cases(self) -> list[Case]:
        voided = self.settings.voided
        return [case for case in read_cases(self.layout.public_cases) if case.id not in voided]

    def voided_by_check(self) -> dict[str, list[str]]:
        voided = self.settings.voided
        public = read_cases(self.layout.public_cases) if voided else []
        return {
            check: sorted(voided & {*record.hidden, *(case.id for case in public if case.check == check)})
            for check, record in self.settings.checks.items()
        }

    @property
    def has_sealed(self) -> bool:
        return self._pinned.has_sealed

    @property
    def sealed(self) -> SealedFolder:
        if not self.has_sealed:
            raise InputError(
                f"This needs {self.name}/sealed/, which this copy lacks or you may not read.",
                "Run it on the lead's copy.",
            )
        return self._pinned.sealed

    # Candidates

    def ids(self) -> list[str]:
        found = (path.name for path in self.layout.submissions.glob("c-*"))
        return sorted(each for each in found if self._is_candidate(each))

    def _is_candidate(self, candidate: str) -> bool:
        if not re.fullmatch(ID_PATTERN, candidate) or self.is_forgotten(candidate):
            return False
        record = self.layout.candidate(candidate)
        # Files without a record are an `add` that was killed, unless they were graded and the record lost.
        return record.is_file() or (record.parent.is_dir() and self.layout.result(candidate).exists())

    def names(self) -> dict[str, str]:
        """Who each id stands for. It needs `sealed/`."""
        return {candidate: person.name for candidate, person in self.sealed.people().items()}

    def is_forgotten(self, candidate: str) -> bool:
        return self.layout.receipt(candidate).exists()

    def unfinished_deletions(self) -> dict[str, str]:
        """A message for each id whose `forget` was killed, or was run on another copy."""
        layout = self.layout
        return {
            each: f"{each} was forgotten, and is left out, but their files are still here. "
            f"Run `reviewkit forget`, or to keep them remove {layout.name_of(layout.receipt(each))}."
            for each in sorted(path.name for path in layout.submissions.glob("c-*"))
            if self.is_forgotten(each)
        }

    def candidate(self, candidate: str) -> Candidate:
        if not self._is_candidate(candidate):
            raise InputError(f"{self.name} has no candidate {candidate!r}.", suggest(candidate, self.ids()))
        path = self.layout.candidate(candidate)
        record = self._load_signed(Candidate, path)
        if record and record.id == candidate:
            return record
        digests = sorted(folder.name for folder in path.parent.glob("[0-9a-f]" * 64)) or ["0" * 64]
        return DamagedCandidate(id=candidate, attempts=[Attempt(digest=digest) for digest in digests])

    def save_candidate(self, record: Candidate) -> None:
        if isinstance(record, DamagedCandidate):
            raise record.error
        write_atomic(self.layout.candidate(record.id), self.sealed.signed(record))

    def _load_signed(self, kind: type[R], path: Path) -> R | None:
        """None if a record is damaged or, where `sealed/` can tell, edited."""
        try:
            document = kind.read(path)
            record = kind.parse(document, path.name)
        except NewerFormatError:
            raise
        except InputError:
            return None
        return record if not self.has_sealed or self.sealed.has_signed(document) else None

    def files(self, candidate: str, digest: str) -> Tree:
        """An attempt as it was sent, unmasked. In a reviewer's copy, credentials are blanked out."""
        files = read_tree(self.layout.attempt(candidate, digest))
        if digest_tree(files) == digest:
            return files
        if not self.has_sealed and (blanked := Blanked.load_if_whole(self.layout.blanked(candidate, digest))):
            hashes = {name: digest_bytes(data) for name, data in files.items()}
            hashes |= {name: file.sha256 for name, file in blanked.files.items()}
            found = digest_json({unicodedata.normalize("NFC", name): hashes[name] for name in hashes})
            if found == (blanked.digest or digest):
                files |= {name: to_bytes(file.text) for name, file in blanked.files.items()}
                place = {unicodedata.normalize("NFC", name): n for n, name in enumerate(blanked.names)}
                order = sorted(
                    files, key=lambda name: (place.get(unicodedata.normalize("NFC", name), 0), name)
                )
                return {name: files[name] for name in order}
        raise PinError(
            f"The submission of {candidate} was changed after it was added.",
            "Add its source again to restore it.",
        )

    def store_masks(self, candidate: str) -> None:
        """Note what to hide in each attempt, so that a copy can show it before it is graded."""
        digests = (attempt.digest for attempt in self.candidate(candidate).attempts)
        trees = {digest: read_tree(self.layout.attempt(candidate, digest)) for digest in digests}
        whole = {digest: files for digest, files in trees.items() if digest_tree(files) == digest}
        masks = {digest: self.sealed.file_masks(candidate, files) for digest, files in whole.items()}
        AttemptMasks(attempts=masks).save(self.layout.masks(candidate))

    def masks(self, candidate: str, digest: str) -> list[FileMask] | None:
        """What to hide in an attempt, graded or not, in path order. None if this copy cannot know."""
        record = AttemptMasks.load_if_whole(self.layout.masks(candidate))
        stored = record.attempts.get(digest) if record else None
        with contextlib.suppress(PinError):
            result = self.result(candidate)
            # Another release may have masked less, so where the masks can be made again, they are.
            is_trusted = result and (result.pins.grader == __version__ or not self.has_sealed)
            if result and is_trusted and result.pins.submission == digest and result.files:
                # `forget` stores masks for a name that may not have been known at the grading.
                return max(result.files, stored or [], key=_how_much_is_masked)
        with contextlib.suppress(PinError):
            if self.has_sealed and self.sealed.person(candidate):
                return self.sealed.file_masks(candidate, self.files(candidate, digest))
        return stored

    # Results

    def result(self, candidate: str) -> Result | None:
        """The stored result, stale or not."""
        path = self.layout.result(candidate)
        if not path.exists():
            return None
        result = self._load_signed(Result, path)
        if result is None or result.candidate != candidate:
            cause = f"The result of {candidate} is damaged, was edited, or is not this cohort's."
            raise BadResultError(cause, "Grade again.")
        return result

    def result_if_whole(self, candidate: str) -> Result | None:
        """None for a damaged or edited result too."""
        try:
            return self.result(candidate)
        except BadResultError:
            return None

    def save_result(self, result: Result) -> None:
        """Sign, audit and store a result. The one that it replaces goes to the history."""
        path = self.layout.result(result.candidate)
        text = self.sealed.signed(result)
        self.sealed.materials.seal.audit(self.layout.name_of(path), text)
        if path.exists() and path.read_bytes() != text.encode():
            self.keep_in_history(result.candidate, path)
        write_atomic(path, text)

    def keep_in_history(self, candidate: str, path: Path) -> None:
        """Copy a file that is about to be replaced."""
        data = path.read_bytes()
        write_atomic(self.layout.history(candidate) / f"{digest_bytes(data)[:16]}{path.suffix}", data)

    # Reviews

    def events(self, candidate: str | None = None) -> Iterator[Event | Path]:
        """Reviews in no order, with hidden values and credentials masked. A damaged one comes as its path."""
        for path in self.layout.review_files(candidate):
            event = Event.load_if_whole(path)
            yield self.redacted(event) if event else path

    def redacted(self, event: Event) -> Event:
        """An event fit for the panel. Its author's name stays, even if a candidate has it too."""
        return event.masked(self.redactor("panel").redact, self.redactor("team").redact)

    def redactor(self, audience: Audience, candidate: Candidate | None = None) -> Redactor:
        """What masks text for an audience. Give `candidate` for their files and whatever their code said."""
        if audience != "panel":
            return Redactor(self.seal if audience == "team" else None)
        with contextlib.suppress(PinError):
            if self.has_sealed:
                return self.sealed.redactor(candidate.id if candidate else None)
        if candidate is None:
            return Redactor()
        files, masks = self.files(candidate.id, candidate.digest), self.masks(candidate.id, candidate.digest)
        return Redactor(None, masked_in(files, masks or ()))

    @property
    def seal(self) -> Seal:
        """What no view may show. It is empty on a copy without `sealed/`, which has nothing to leak."""
        return self._pinned.seal

    # Writing

    @contextlib.contextmanager
    def locked(self) -> Iterator["Cohort"]:
        """Be the one writer, of anything but reviews. Gives the cohort as the last writer left it."""
        with self._lock() as first:
            for path in self.layout.leftovers() if first else ():
                remove(path)
            yield Cohort(self.path)

    @contextlib.contextmanager
    def at_rest(self) -> Iterator["Cohort"]:
        """Read between writers. Unlike `locked`, it changes nothing, and works on a read-only cohort."""
        with contextlib.ExitStack() as held:
            try:
                held.enter_context(self._lock())
            except OSError as error:
                if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
                    raise
            yield Cohort(self.path)

    @contextlib.contextmanager
    def _lock(self) -> Iterator[bool]:
        lock = _file_lock(self.layout.lock)
        try:
            lock.acquire(timeout=0)
        except TimeoutError:
            log.warning("Waiting for another reviewkit command on %s to finish.", self.name)
            lock.acquire()
        try:
            yield lock.lock_counter == 1
        finally:
            lock.release()


CohortLike = StrPath | Cohort


@functools.lru_cache(maxsize=8)
def _load_settings(path: Path, text: str) -> Settings:
    """Parsed once for each `text` that the file has had, since each notebook opens the cohort again."""
    return Settings.load(path)


def _how_much_is_masked(masks: list[FileMask]) -> tuple[int, int]:
    withheld = sum(bool(each.withheld) for each in masks)
    return withheld, sum(len(each.spans) + each.name.count("[") for each in masks)


def _has_files(folder: Path) -> bool:
    try:
        return any(folder.iterdir())
    except OSError:
        return False


def _version_of(path: StrPath) -> tuple[int, ...]:
    """Differs whenever a file has been written or replaced."""
    try:
        status = os.stat(path)  # noqa: PTH116 (every question to a cohort comes through here)
    except OSError:
        return ()
    return status.st_ino, status.st_mtime_ns, status.st_size


@functools.cache
def _file_lock(path: Path) -> "BaseFileLock":
    from filelock import FileLock

    return FileLock(path)


def shown_files(cohort: Cohort, candidate: Candidate, attempt: Attempt | None = None) -> list[SourceFile]:
    """An attempt, by default the one that counts. Empty if it was edited, or its masks are not known."""
    digest = (attempt or candidate.attempt).digest
    with contextlib.suppress(PinError):
        files, masks = cohort.files(candidate.id, digest), cohort.masks(candidate.id, digest)
        if masks and len(masks) == len(files):
            return masked_files(files, masks, cohort.handout)
    return []


def public_pin(public_files: Tree, public_cases: bytes) -> str:
    return digest_tree(public_files | {"public-cases.jsonl": public_cases})


def finish_adoption(layout: Layout) -> None:
    """Move a corrected packet into place. Each step can be repeated, so a kill only delays it."""
    for place in (*layout.frozen(), layout.settings):
        waiting = layout.adoption / layout.name_of(place)
        if waiting.is_dir():
            remove(place)
        if waiting.exists():
            waiting.replace(place)
    remove(layout.adoption)
