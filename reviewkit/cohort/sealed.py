"""The `sealed/` folder."""

import contextlib
import functools
import hmac
import json
from dataclasses import dataclass
from pathlib import Path

from reviewkit.cohort.candidates import Person
from reviewkit.cohort.layout import Layout
from reviewkit.cohort.masking import Masker, secrets_in
from reviewkit.cohort.names import Vocabulary
from reviewkit.cohort.results import AttemptMasks, FileMask, HiddenEvidence
from reviewkit.cohort.settings import Settings
from reviewkit.errors import PinError
from reviewkit.files import Tree, bundled, decode, read_tree, to_bytes, walk
from reviewkit.graders.cases import Case, read_cases
from reviewkit.leaks import Finder, Redactor, Seal, is_env_file
from reviewkit.packet.hidden_predictions import HiddenPredictions
from reviewkit.packet.packet import Packet
from reviewkit.pins import digest_bytes, digest_json, digest_tree
from reviewkit.records import Record, json_text

SECRET_BYTES = 32
RESTORE = (
    "Restore it from a backup. To change a packet on purpose, use `reviewkit adopt` or `reviewkit void`."
)


@dataclass(frozen=True, repr=False, eq=False)
class Materials:
    """A cohort's packet and cases, as pinned."""

    packet: Packet
    case_file: Path
    seal: Seal

    @functools.cached_property
    def cases(self) -> list[Case]:
        """Voided ones too, which must still not leak."""
        return read_cases(self.case_file)

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.packet)

    @functools.cached_property
    def predictions(self) -> HiddenPredictions | None:
        """None unless the packet has hidden labels."""
        if not (tables := [each.table for _, each in self.packet.hidden_tables]):
            return None
        tables = [each.two_columns() for each in self.packet.labels] or tables
        entry = self.packet.manifest.entry
        return HiddenPredictions(tables, [entry.file, *entry.any_of, *self.packet.checks.literals])


_seals: dict[tuple[Path, str, str], Seal] = {}
_maskers: dict[tuple[Seal, int], Masker] = {}


class SealedFolder:
    """The secret, the hidden cases, the names and the hidden evidence."""

    def __init__(self, layout: Layout, packet: Packet, settings: Settings) -> None:
        self.path = layout.sealed
        self._layout, self._packet, self._settings = layout, packet, settings

    @functools.cached_property
    def secret(self) -> bytes:
        return _read_secret(self._layout.secret)

    def derived(self, purpose: str) -> bytes:
        """A key for one purpose, from which the secret cannot be worked out."""
        return hmac.digest(self.secret, purpose.encode(), "sha256")

    def pinned_case_file(self) -> Path | None:
        """The case file, if it matches its pin."""
        return self._layout.cases if _matches(self._layout.cases, self._settings.case_file_pin) else None

    def check_pins(self) -> None:
        """Refuse a secret, cases or a packet that have changed."""
        _read_secret(self._layout.secret)
        if self.pinned_case_file() is None:
            raise PinError("sealed/cases.jsonl does not match its pin in cohort.toml.", RESTORE)
        if (pin := self._settings.examples_pin) and not _matches(self._layout.example_cases, pin):
            raise PinError("sealed/examples.jsonl does not match its pin in cohort.toml.", RESTORE)
        packet = self._packet
        if not (packet.path / "prompt.md").is_file() or packet.digest != self._settings.packet_pin:
            raise PinError(
                "The packet in packet/ and sealed/packet/ does not match its pin in cohort.toml.", RESTORE
            )

    @functools.cached_property
    def materials(self) -> Materials:
        """Hashed and read anew for each `SealedFolder`. The seal is made once for a process and its forks."""
        self.check_pins()
        packet = self._packet
        key = (self.path, packet.digest, self._settings.case_file_pin)
        if (seal := _seals.get(key)) is None:
            public = "\n".join([_own_text(), *(check.claim for check in self._settings.checks.values())])
            _seals.clear()
            seal = _seals[key] = packet.seal(read_cases(self._layout.cases), public)
        return Materials(packet, self._layout.cases, seal)

    def example_cases(self) -> list[Case]:
        """The cases that may be shown when they fail. No score rests on them."""
        return read_cases(self._layout.example_cases) if self._settings.examples_pin else []

    @property
    def masker(self) -> Masker:
        """Built once for each process and its forks, and again when someone is added."""
        names = self._layout.names
        key = (self.materials.seal, names.stat().st_mtime_ns if names.exists() else 0)
        if (masker := _maskers.get(key)) is None:
            _maskers.clear()
            materials = self.materials
            masker = _maskers[key] = Masker(
                materials.seal, self.people(), materials.vocabulary, materials.predictions
            )
        return masker

    def redactor(self, candidate: str | None) -> Redactor:
        if candidate is None:
            return self.masker.redactor(None)
        folder = self._layout.candidate(candidate).parent
        return self.masker.redactor(candidate, _secrets_below(folder, folder.stat().st_mtime_ns))

    def signed(self, record: Record) -> str:
        """A record's text, with its signature."""
        data = record.to_data()
        return json_text(data | {"signature": self._signature(data)})

    def has_signed(self, document: dict[str, object]) -> bool:
        return hmac.compare_digest(
            self._signature(document).encode(), to_bytes(str(document.get("signature")))
        )

    def _signature(self, document: dict[str, object]) -> str:
        unsigned = {key: value for key, value in document.items() if key != "signature"}
        return hmac.digest(self.secret, b"record" + digest_json(unsigned).encode(), "sha256").hex()

    def pseudonym(self, person: Person, salt: int) -> str:
        return "c-" + self.derived(json.dumps([person.name, person.email, salt])).hex()[:6]

    def person(self, candidate: str) -> Person | None:
        """None if the record is missing or damaged, which must not stop the others."""
        return Person.load_if_whole(self._layout.person(candidate))

    def people(self) -> dict[str, Person]:
        ids = sorted(path.stem for path in self._layout.names.glob("c-*.json"))
        return {candidate: person for candidate in ids if (person := self.person(candidate))}

    def evidence(self, candidate: str) -> HiddenEvidence:
        if evidence := HiddenEvidence.load_if_whole(self._layout.evidence(candidate)):
            return evidence
        raise PinError(f"The hidden evidence of {candidate} is damaged.", "Run `reviewkit grade --force`.")

    def file_masks(self, candidate: str, files: Tree) -> list[FileMask]:
        """What to hide in an attempt, the names of forgotten people included."""
        kept = AttemptMasks.load_if_whole(self._layout.kept_masks(candidate))
        earlier = kept.attempts.get(digest_tree(files), ()) if kept else ()
        handout = self._packet.handout(self._settings.runtime_major) if self.materials.predictions else {}
        return self.masker.file_masks(files, self.redactor(candidate), handout, earlier)

    def log(self, **entry: str) -> None:
        """Append a line to the record of who looked at hidden values."""
        with self._layout.access_log.open("a", encoding="utf-8") as file:
            file.write(json.dumps(entry) + "\n")


@functools.lru_cache(maxsize=16)
def _secrets_below(folder: Path, changed: int) -> Finder:
    """The secrets in the .env files of a candidate's attempts."""
    found = (each for each in walk(folder) if is_env_file(each[0]) and each[1].is_file(follow_symlinks=False))
    return secrets_in({name: Path(entry).read_bytes() for name, entry in found})


def _matches(path: Path, pin: str) -> bool:
    return path.is_file() and digest_bytes(path.read_bytes()) == pin


def _read_secret(path: Path) -> bytes:
    with contextlib.suppress(OSError, ValueError):
        if len(secret := bytes.fromhex(path.read_text(encoding="ascii"))) == SECRET_BYTES:
            return secret
    raise PinError("sealed/secret is missing or damaged.", "Restore it from a backup.")


@functools.cache
def _own_text() -> str:
    """What reviewkit writes into every page and notebook. A hidden input found there is no secret."""
    # Found by their extensions, since this layer cannot import the one that knows their folder.
    package = Path(__file__).parent.parent
    parts = (path for kind in ("html", "css") for path in sorted(package.glob(f"*/templates/**/*.{kind}")))
    return "\n".join(map(decode, [*map(Path.read_bytes, parts), *read_tree(bundled("notebooks")).values()]))
