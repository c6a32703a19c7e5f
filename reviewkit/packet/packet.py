"""A packet on disk."""

import contextlib
import functools
import hmac
import json
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING

from reviewkit.errors import PacketError, PinError, ReviewkitError
from reviewkit.extensions import extension
from reviewkit.files import StrPath, Tree, bundled, decode, read_text, walk, write_tree
from reviewkit.graders.cases import Case, dump_cases, read_cases
from reviewkit.graders.talks import ModelPin
from reviewkit.leaks import Seal, planted_key
from reviewkit.packet.checks import ChecksFile, load_checks_file
from reviewkit.packet.definitions import define_checks
from reviewkit.packet.drawing import hidden_strings, input_key, is_hidden, public_text, scored_cases
from reviewkit.packet.handouts import make_handout
from reviewkit.packet.hidden_tables import HiddenTable, SealWithTables, find_hidden_tables
from reviewkit.packet.manifest import Check, Manifest
from reviewkit.packet.picking import Picker, generated, shared_rows
from reviewkit.packet.pools import Pool, Reserved, find_pools, undrawn_inputs, with_rows_moved, written_pools
from reviewkit.pins import Runtime, digest_tree, find_runtime
from reviewkit.records import suggest
from reviewkit.sandbox.limits import Limits

if TYPE_CHECKING:
    from reviewkit.graders.labels import Labels
    from reviewkit.sandbox.sandbox import Sandbox

REFERENCE = "reference"
FROZEN_DRAFTS = "drafts/frozen.jsonl"
"""In sealed/: the drafts that a person accepted. They join whatever `draw` yields."""

_TRIES = 6
"""Draws that must agree before a packet is said not to vary, since a small choice repeats by chance."""


def builtin_packets() -> list[str]:
    """The names of the packets that come with reviewkit."""
    return sorted(path.parent.name for path in bundled("fixtures").glob("*/packet.toml"))


class Packet:
    """One take-home. Its files are read once, so that what is hashed is what is used."""

    def __init__(self, path: StrPath, sealed: StrPath | None = None, model: ModelPin | None = None) -> None:
        """`model` is the one that a cohort has pinned."""
        self.model = model
        self.path = Path(path).absolute()
        self.sealed_path = Path(sealed).absolute() if sealed else self.path / "sealed"

    @classmethod
    def find(cls, packet: "StrPath | Packet") -> "Packet":
        """A packet by its folder, or a built-in one by its name."""
        if isinstance(packet, Packet):
            return packet
        if (Path(packet) / "packet.toml").is_file():
            return cls(packet)
        if str(packet) in builtin_packets():
            return cls(bundled("fixtures") / packet)
        cause = f"{packet} is neither a built-in packet nor a folder with a packet.toml."
        raise PacketError(cause, suggest(str(packet), builtin_packets()))

    def __repr__(self) -> str:
        manifest = self.manifest
        return f"<Packet {manifest.name}: {len(manifest.checks)} checks, pass mark {manifest.pass_mark}>"

    @functools.cached_property
    def manifest(self) -> Manifest:
        return Manifest.load(self.path / "packet.toml")

    @functools.cached_property
    def public_files(self) -> Tree:
        """The manifest, the prompt and the workspace."""
        read_text(self.path / "prompt.md")
        top = {name: (self.path / name).read_bytes() for name in ("packet.toml", "prompt.md")}
        return top | {f"workspace/{name}": data for name, data in _read(self.path / "workspace").items()}

    @functools.cached_property
    def sealed_files(self) -> Tree:
        return _read(self.sealed_path)

    @functools.cached_property
    def digest(self) -> str:
        return digest_tree(
            self.public_files | {f"sealed/{name}": data for name, data in self.sealed_files.items()}
        )

    @functools.cached_property
    def checks(self) -> ChecksFile:
        """The author's code. A packet whose checks are all manual needs none."""
        path = self.sealed_path / "checks.py"
        automatic = [check.function_name for check in self.manifest.checks if not check.manual]
        if automatic and "checks.py" not in self.sealed_files:
            raise PacketError(f"{path} is missing.", "Start from `reviewkit packet new`.")
        checks = load_checks_file(self.sealed_path, self.sealed_files)
        for name in ["draw", *automatic] if automatic else []:
            if checks.function(name) is None:
                raise PacketError(f"{path} has no function named {name}.", "Add it, or correct packet.toml.")
        return checks

    def stray_links(self) -> list[PacketError]:
        return _stray_links(self.path / "workspace") + _stray_links(self.sealed_path)

    def claim(self, check: Check) -> str:
        return check.claim or self.checks.claim(check.function_name)

    def limits(self, quick: bool = False) -> Limits:
        """The limits for a run. The quick ones change only what they name."""
        shorter = self.manifest.quick_limits if quick else None
        return self.manifest.limits.replace(**(shorter.model_dump(exclude_unset=True) if shorter else {}))

    def runtime(self) -> Runtime:
        """This machine's interpreter for the packet, if it is in range."""
        wanted = self.manifest.runtime
        runtime = find_runtime(wanted.language)
        if not wanted.admits(runtime):
            raise PinError(
                f"{self.manifest.name} needs {wanted}, and this machine has {runtime}.",
                f"Install one in that range, or set REVIEWKIT_{wanted.language.upper()} to its path.",
            )
        return runtime

    def draw(self, secret: bytes, sandbox: "Sandbox | None" = None) -> list[Case]:
        """The scored cases: the public ones in order, then the hidden ones. One secret always draws the same.

        `sandbox` is where a suite lists its tests. Without one, it is set up if it is needed.
        """
        pool = self.pool(secret, sandbox)
        code = b"".join(data for name, data in self.sealed_files.items() if name.endswith(".py"))
        if any(case.tolerance for case in pool) and not (b"tolerance" in code or b".expect(" in code):
            raise PacketError(
                "A case has a tolerance, and checks.py never uses it.",
                "Compare with same_output(run.stdout, case.expect, case.tolerance), or remove the tolerance.",
            )
        return scored_cases(pool, secret, self.manifest.sample)

    def pool(self, secret: bytes, sandbox: "Sandbox | None" = None) -> list[Case]:
        """All that `draw` in checks.py yields, before any sample is taken, and with the spare rows."""
        return self._call_draw(Random(_seed(secret, b"draw")), sandbox)

    def varies(self, sandbox: "Sandbox | None" = None) -> bool:
        """Whether the hidden cases depend on a cohort's secret."""
        draws = (filter(is_hidden, self.pool(bytes([secret]), sandbox)) for secret in range(_TRIES))
        first = sorted(map(input_key, next(draws)))
        is_sampled = self.manifest.sample is not None and self.manifest.sample < len(first)
        return is_sampled or any(sorted(map(input_key, other)) != first for other in draws)

    def reserved_inputs(self, secret: bytes, sandbox: "Sandbox | None" = None) -> Reserved:
        """What no example may be: `case in packet.reserved_inputs(secret)`."""
        return self._second_draw(secret, sandbox)[2]

    def example_pool(self, secret: bytes, sandbox: "Sandbox | None" = None) -> list[Case]:
        """Cases that may be shown: the spare rows, and what a second draw generates afresh."""
        second, picker, reserved = self._second_draw(secret, sandbox)
        fresh = [
            case
            for case in self._not_from_files(second, secret, sandbox)
            if (case.spare or not case.public) and not reserved.may_have_given(case)
        ]
        fresh = generated(fresh, picker, lambda rng: self._call_draw(rng, sandbox))
        free = {(case.check, input_key(case)): case for case in fresh}
        return [case.replace(id=f"e-{number}") for number, case in enumerate(free.values(), start=1)]

    def _not_from_files(self, second: list[Case], secret: bytes, sandbox: "Sandbox | None") -> list[Case]:
        """Those that stay when the sealed files' rows change places, however a row is picked or converted."""
        if not (moved := with_rows_moved(self.sealed_files)):
            return second
        from reviewkit.sandbox.scratch import scratch_folder

        with scratch_folder() as folder:
            write_tree(folder, self.sealed_files | moved)
            try:
                again = Packet(self.path, folder)._call_draw(Random(_seed(secret, b"examples")), sandbox)
            except ReviewkitError:  # The order matters, so they were no pools.
                return second
        # A row that is picked now may have been picked before too, but in another place.
        same = {
            at
            for at, pair in enumerate(zip(second, again, strict=False))
            if len({*map(input_key, pair)}) == 1
        }
        return [case for at, case in enumerate(second) if case.spare or at in same]

    def _second_draw(self, secret: bytes, sandbox: "Sandbox | None") -> tuple[list[Case], Picker, Reserved]:
        sizes = {len(pool) + header for pool in self._pools for header in (-1, 0, 1)}
        own, other = (Picker(_seed(secret, purpose), sizes) for purpose in (b"draw", b"examples"))
        taken, second = self._call_draw(own, sandbox), self._call_draw(other, sandbox)
        pools = [*self._pools, *written_pools(self.sealed_files), shared_rows(own, other)]
        return second, other, Reserved(taken, pools)

    @functools.cached_property
    def _pools(self) -> list[Pool]:
        return find_pools(self.sealed_path, self.sealed_files, self.checks.globals())

    def _call_draw(self, rng: Random, sandbox: "Sandbox | None") -> list[Case]:
        draw = self.checks.function("draw")
        if draw is None or not self.manifest.runs_code:
            return []
        try:
            with extension("reference_for_suites")(self, sandbox):
                drawn = dump_cases(draw(rng))
            # Through JSON, so that a case is the same before and after it is stored.
            cases = [Case(**json.loads(line)) for line in drawn.splitlines()]
        except Exception as error:
            raise self.checks.blame(error, "failed to draw cases") from None
        if FROZEN_DRAFTS in self.sealed_files:
            cases += read_cases(self.sealed_path / FROZEN_DRAFTS)
        ids = [check.id for check in self.manifest.checks]
        if stray := next((case.check for case in cases if case.check not in ids), None):
            raise PacketError(f"A case is drawn for {stray!r}, which packet.toml lacks.", suggest(stray, ids))
        return cases

    def definitions(self, sandbox: "Sandbox | None" = None) -> dict[str, str]:
        """For each check, a hash that is equal in two packets only if the check means the same in both."""
        secret = b"definition"
        cases = scored_cases(self.pool(secret, sandbox), secret, sample=None)
        return define_checks(self.manifest, self.checks, self.sealed_files, cases)

    def hidden_values(self, cases: Sequence[Case]) -> set[str]:
        """The markers and the long inputs of the hidden cases, and of the rows that were not drawn."""
        if not any(map(is_hidden, cases)):
            return set()
        undrawn = [row for pool in self._pools for row in pool if isinstance(row, Case)]
        if self.manifest.sample and not undrawn:
            with contextlib.suppress(ReviewkitError):  # A suite lists its tests only where it can be run.
                undrawn = self.pool(b"undrawn")
        literals = self.checks.literals
        return hidden_strings([*cases, *undrawn], literals) | undrawn_inputs(self._pools, cases, literals)

    @functools.cached_property
    def hidden_tables(self) -> list[tuple[str, HiddenTable]]:
        """The labels of a packet that measures a metric, with the names of their files."""
        if not any(check.metric for check in self.manifest.checks):
            return []
        return find_hidden_tables(self.sealed_files, self.labels)

    @property
    def labels(self) -> list["Labels"]:
        from reviewkit.graders.labels import Labels  # It loads the sandbox, which readers do without.

        return [each for each in self.checks.globals() if isinstance(each, Labels)]

    def seal(self, cases: Sequence[Case], also_public: str = "") -> Seal:
        """The hidden values, less whatever the public half already shows."""
        public = "\n".join([also_public, public_text(cases), *map(decode, self.public_files.values())])
        if tables := [table for _, table in self.hidden_tables]:
            return SealWithTables(self.hidden_values(cases), public, tables)
        return Seal(self.hidden_values(cases), public)

    def handout(self, major: str) -> Tree:
        """What a candidate gets: the prompt and the workspace."""
        return make_handout(self.public_files, self.manifest, major, self.model)

    def solution_names(self) -> list[str]:
        """The reference, if there is one, and then the known-bad solutions."""
        names = {name.split("/")[1] for name in self.sealed_files if name.startswith("solutions/")}
        folders = (name for name in names if f"solutions/{name}" not in self.sealed_files)
        return sorted(folders, key=lambda name: (name != REFERENCE, name))

    def solution(self, name: str, major: str) -> Tree:
        """A whole submission: the hand-out, the reference over it, and a known-bad solution over that."""
        if name not in self.solution_names():
            raise PacketError(
                f"{self.manifest.name} has no solution {name!r}.", suggest(name, self.solution_names())
            )
        files = self.handout(major)
        key = planted_key(Random(name)).encode()  # Built here, so that no packet has to store one.
        for prefix in (f"solutions/{REFERENCE}/", f"solutions/{name}/"):
            for path, data in self.sealed_files.items():
                if path.startswith(prefix):
                    files[path.removeprefix(prefix)] = data.replace(b"@PLANTED_KEY@", key)
        return files


def _stray_links(folder: Path) -> list[PacketError]:
    """A link is copied as its file if that lies inside, since outside lie the answers."""
    below = [Path(entry) for _, entry in walk(folder) if entry.is_symlink()] if folder.is_dir() else []
    stray = [
        path for path in below if not (path.is_file() and path.resolve().is_relative_to(folder.resolve()))
    ]
    return [
        PacketError(f"{path} is a link to something other than a file in {folder.name}/.", "Remove it.")
        for path in sorted(stray)
    ]


def _read(folder: Path) -> Tree:
    if links := _stray_links(folder):
        raise links[0]
    found = walk(folder) if folder.is_dir() else ()
    return dict(sorted((name, Path(entry).read_bytes()) for name, entry in found))


def _seed(secret: bytes, purpose: bytes) -> bytes:
    """One way: whoever learns a seed learns nothing of the secret, or of another seed."""
    return hmac.digest(secret, purpose, "sha256")
