"""A cohort on disk: where everything is, and reading it back."""

import contextlib
import functools
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from reviewkit.cohort.candidates import ID_PATTERN, Attempt, Candidate, DamagedCandidate
from reviewkit.cohort.events import Event
from reviewkit.cohort.results import Result
from reviewkit.cohort.sealed import RESTORE, SealedFolder
from reviewkit.cohort.settings import Settings
from reviewkit.errors import InputError, PinError
from reviewkit.files import PARTIAL, StrPath, Tree, read_tree, remove, write_atomic
from reviewkit.graders.cases import Case, read_cases
from reviewkit.leaks import HiddenValues, find_credentials, mask
from reviewkit.packet.packet import Packet
from reviewkit.pins import digest_bytes, digest_tree
from reviewkit.records import NewerFormatError, Record, suggest

if TYPE_CHECKING:
    from filelock import BaseFileLock

R = TypeVar("R", bound=Record)

log = logging.getLogger("reviewkit")

NEXT = "sealed/next"
"""A corrected packet waits here, whole, while it is moved into place."""

_RECORDS = (
    *("cohort.toml", "public-cases.jsonl", "packet", "packages", "templates"),
    *("submissions", "results", "history", "reviews", "sealed"),
)


class BadResultError(PinError):
    """A result is damaged, edited or another's. It costs one candidate their grade, until the next run."""


class Cohort:
    """A cohort's folder, as it was when opened. Reading works on a copy without `sealed/`, on any system."""

    def __init__(self, path: StrPath) -> None:
        if path is None:  # A notebook's parameter that nobody set.
            raise InputError("No cohort was given.", "Set `cohort` to the cohort's folder.")
        self.path = Path(path).resolve()
        if not (self.path / "cohort.toml").is_file():
            raise InputError(
                f"{path} is not a cohort: it has no cohort.toml.", "Start one with `reviewkit init`."
            )
        if self.has_sealed and (self.path / NEXT).is_dir():
            with self._lock():
                finish_adoption(self.path)
        self.settings = Settings.load(self.path / "cohort.toml")

    @classmethod
    def open(cls, cohort: "CohortLike") -> "Cohort":
        """The cohort as it is now."""
        return cls(cohort.path if isinstance(cohort, Cohort) else cohort)

    @staticmethod
    def owns(path: Path) -> bool:
        """Whether a path is among the records of some cohort, and not merely kept in its folder."""
        path = path.resolve()
        roots = (folder for folder in path.parents if (folder / "cohort.toml").is_file())
        return any(path.relative_to(root).parts[0] in _RECORDS for root in roots)

    def __repr__(self) -> str:
        return f"<Cohort {self.name}: {self.settings.packet}, {len(self.ids())} candidates>"

    @property
    def name(self) -> str:
        return self.path.name

    @functools.cached_property
    def packet(self) -> Packet:
        """The packet. Its rubric is checked against its pin, since every verdict derives from it."""
        manifest = self.path / "packet" / "packet.toml"
        if not manifest.is_file() or digest_bytes(manifest.read_bytes()) != self.settings.manifest_pin:
            raise PinError("packet/packet.toml does not match its pin in cohort.toml.", RESTORE)
        return Packet(manifest.parent, self.path / "sealed" / "packet")

    @functools.cached_property
    def handout(self) -> Tree:
        """What candidates were given. Reading it checks the pin of the whole public half."""
        try:
            found = public_pin(self.packet.public_files, (self.path / "public-cases.jsonl").read_bytes())
        except (OSError, InputError):
            found = None
        if found != self.settings.public_pin:
            raise PinError("packet/ or public-cases.jsonl does not match its pin in cohort.toml.", RESTORE)
        return self.packet.handout(self.settings.runtime_major)

    def public_cases(self) -> list[Case]:
        cases = read_cases(self.path / "public-cases.jsonl")
        return [case for case in cases if case.id not in self.settings.voided]

    def voided_by_check(self) -> dict[str, list[str]]:
        voided = self.settings.voided
        public = read_cases(self.path / "public-cases.jsonl") if voided else []
        return {
            check: sorted(voided & {*record.hidden, *(case.id for case in public if case.check == check)})
            for check, record in self.settings.checks.items()
        }

    @functools.cached_property
    def has_sealed(self) -> bool:
        try:
            return any((self.path / "sealed").iterdir())
        except OSError:
            return False

    @functools.cached_property
    def sealed(self) -> SealedFolder:
        if not self.has_sealed:
            raise InputError(
                f"This needs {self.name}/sealed/, which this copy lacks or you may not read.",
                "Run it on the lead's copy.",
            )
        return SealedFolder(self.packet, self.settings)

    @property
    def has_vault(self) -> bool:
        """The released name of `has_sealed`."""
        return self.has_sealed

    @property
    def vault(self) -> SealedFolder:
        """The released name of `sealed`."""
        return self.sealed

    # Candidates

    def ids(self) -> list[str]:
        found = (path.parent.name for path in self.path.glob("submissions/c-*/candidate.json"))
        return sorted(
            each for each in found if re.fullmatch(ID_PATTERN, each) and not self.is_forgotten(each)
        )

    def names(self) -> dict[str, str]:
        """Who each id stands for. It needs `sealed/`."""
        return {candidate: person.name for candidate, person in self.sealed.people().items()}

    def receipt_path(self, candidate: str) -> Path:
        """Among the reviews, so that it travels with them."""
        return self.path / "reviews" / f"forgotten-{digest_bytes(candidate.encode())}.json"

    def is_forgotten(self, candidate: str) -> bool:
        return self.receipt_path(candidate).exists()

    def unfinished_deletions(self) -> dict[str, str]:
        """A message for each id whose `forget` was killed, or was run on another copy."""
        folders = sorted(path.name for path in self.path.glob("submissions/c-*"))
        return {
            each: f"{each} was forgotten, and is left out, but their files are still here. "
            f"Run `reviewkit forget`, or to keep them remove reviews/{self.receipt_path(each).name}."
            for each in folders
            if self.is_forgotten(each)
        }

    def candidate_path(self, candidate: str) -> Path:
        return self.path / "submissions" / candidate / "candidate.json"

    def candidate(self, candidate: str) -> Candidate:
        known = re.fullmatch(ID_PATTERN, candidate) and self.candidate_path(candidate).is_file()
        if not known or self.is_forgotten(candidate):
            raise InputError(f"{self.name} has no candidate {candidate!r}.", suggest(candidate, self.ids()))
        record = self._load_signed(Candidate, self.candidate_path(candidate))
        if record and record.id == candidate:
            return record
        folders = sorted(self.candidate_path(candidate).parent.glob("[0-9a-f]" * 64))
        digests = [folder.name for folder in folders] or ["0" * 64]
        return DamagedCandidate(id=candidate, attempts=[Attempt(digest=digest) for digest in digests])

    def save_candidate(self, record: Candidate) -> None:
        if isinstance(record, DamagedCandidate):
            raise record.error
        write_atomic(self.candidate_path(record.id), self.sealed.signed(record))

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

    def attempt_path(self, candidate: str, digest: str) -> Path:
        return self.path / "submissions" / candidate / digest

    def files(self, candidate: str, digest: str) -> Tree:
        """An attempt as it was sent, unmasked."""
        files = read_tree(self.attempt_path(candidate, digest))
        if digest_tree(files) != digest:
            raise PinError(
                f"The submission of {candidate} was changed after it was added.",
                "Add its source again to restore it.",
            )
        return files

    # Results

    def result_path(self, candidate: str) -> Path:
        return self.path / "results" / f"{candidate}.json"

    def notebook_path(self, candidate: str) -> Path:
        return self.path / "notebooks" / f"{candidate}.ipynb"

    def result(self, candidate: str) -> Result | None:
        """The stored result, stale or not."""
        path = self.result_path(candidate)
        if not path.exists():
            return None
        result = self._load_signed(Result, path)
        if result is None or result.candidate != candidate:
            cause = f"The result of {candidate} is damaged, was edited, or is not this cohort's."
            raise BadResultError(cause, "Grade again.")
        return result

    def save_result(self, result: Result) -> None:
        """Sign, audit and store a result. The one that it replaces goes to the history."""
        path = self.result_path(result.candidate)
        text = self.sealed.signed(result)
        self.sealed.materials.seal.audit(f"results/{path.name}", text)
        if path.exists() and (earlier := path.read_bytes()) != text.encode():
            write_atomic(self.history_path(result.candidate) / f"{digest_bytes(earlier)[:16]}.json", earlier)
        write_atomic(path, text)

    def history_path(self, candidate: str) -> Path:
        return self.path / "history" / candidate

    # Reviews

    def events(self, candidate: str | None = None) -> Iterator[Event | Path]:
        """Reviews in no order, with hidden values and credentials masked. A damaged one comes as its path."""
        for path in self.path.glob(f"reviews/{candidate or 'c-'}*.json"):
            if (event := Event.load_if_whole(path)) is None:
                yield path
                continue
            texts = {"text": self.blind(event.text), "author": self.masked(event.author)}
            yield event.replace(**texts, quotes=tuple(map(self.masked, event.quotes)))

    def masked(self, text: str) -> str:
        """A person's own words, less any credential and, beside `sealed/`, any hidden value."""
        return mask(text, [*self.seal.find(text), *find_credentials(text)]) if text else text

    def blind(self, text: str) -> str:
        """A note or a reason, masked and, beside `sealed/`, less candidates' whole names and emails."""
        text = self.masked(text)
        with contextlib.suppress(PinError):
            return self.sealed.masker.without_people(text) if self.has_sealed and text else text
        return text

    @functools.cached_property
    def seal(self) -> HiddenValues:
        """What no view may show. Without `sealed/` it is empty, as is the risk."""
        try:
            return self.sealed.materials.seal if self.has_sealed else HiddenValues()
        except PinError:
            return HiddenValues()  # A broken pin stops grading and publishing, and not reading or marking.

    # Writing

    @contextlib.contextmanager
    def locked(self) -> Iterator["Cohort"]:
        """Be the one writer, of anything but reviews. Gives the cohort as the last writer left it."""
        with self._lock() as first:
            if first:
                self._sweep()
            yield Cohort(self.path)

    @contextlib.contextmanager
    def _lock(self) -> Iterator[bool]:
        lock = _file_lock(self.path / ".lock")
        try:
            lock.acquire(timeout=0)
        except TimeoutError:
            log.warning("Waiting for another reviewkit command on %s to finish.", self.name)
            lock.acquire()
        try:
            yield lock.lock_counter == 1
        finally:
            lock.release()

    def _sweep(self) -> None:
        """Remove what a killed writer left. Reviews are written without the lock, so theirs are let be."""
        for pattern in ("", "*/", "submissions/*/", "history/*/", "sealed/*/", "analysis/*/"):
            for path in self.path.glob(f"{pattern}{PARTIAL}*"):
                if path.parent.name != "reviews":
                    remove(path)


CohortLike = StrPath | Cohort


@functools.cache
def _file_lock(path: Path) -> "BaseFileLock":
    from filelock import FileLock

    return FileLock(path)


def public_pin(public_files: Tree, public_cases: bytes) -> str:
    return digest_tree(public_files | {"public-cases.jsonl": public_cases})


def finish_adoption(cohort: Path) -> None:
    """Move a corrected packet into place. Each step can be repeated, so a kill only delays it."""
    waiting = cohort / NEXT
    for name in (
        "packet",
        "packages",
        "public-cases.jsonl",
        "sealed/packet",
        "sealed/cases.jsonl",
        "cohort.toml",
    ):
        if (waiting / name).exists():
            if (waiting / name).is_dir():
                remove(cohort / name)
            (waiting / name).replace(cohort / name)
    remove(waiting)
