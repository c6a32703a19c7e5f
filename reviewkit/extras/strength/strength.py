"""`packet check --strength`: the small changes to a reference solution that no case notices."""

import re
import secrets
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import PurePosixPath
from random import Random
from typing import Literal

from reviewkit.authoring.trying import grade_files
from reviewkit.errors import InputError, PacketError
from reviewkit.extras.strength.mutations import LANGUAGES, Mutation, is_well_formed, mutations
from reviewkit.files import StrPath, Tree, decode
from reviewkit.graders.cases import Case
from reviewkit.grading.judgement import Judgement
from reviewkit.grading.outcome import Outcome
from reviewkit.packet.packet import REFERENCE, Packet
from reviewkit.prepare.sandboxes import packet_sandbox
from reviewkit.prepare.submission import prepare
from reviewkit.sandbox.limits import usable_cores
from reviewkit.sandbox.sandbox import Sandbox

Fate = Literal["noticed", "survived", "untried", "malformed"]

_NOT_THE_SOLUTION = re.compile(
    r"(^|/)(node_modules/|tests?/|__tests__/|test_|conftest\.)|[._](test|spec|d|min)\.\w+$"
)
_SLOWEST = 10
"""A changed solution that takes this many times as long as the reference is taken to hang."""
_MOST_SHORTCUTS = 4


@dataclass(frozen=True)
class Strength:
    """What `check_strength` found. Printed, it gives a diff for each change that no case noticed."""

    packet: str
    survivors: list[Mutation]
    """The changes that no case noticed. Each has a `path` and a `diff`."""
    noticed: int
    untried: int
    """How many changes were left when the time ran out."""

    def __repr__(self) -> str:
        tried = self.noticed + len(self.survivors)
        closing = [f"The cases of {self.packet} noticed {self.noticed} of {tried} changes to the reference."]
        if self.survivors:
            closing += ["Where a change above breaks a rule of the prompt, add a case that notices it."]
        if self.untried:
            closing += [
                f"{self.untried} more were not tried, because the time ran out. "
                "For longer, call reviewkit.check_strength(packet, seconds=...)."
            ]
        return "\n\n".join([*(each.diff for each in self.survivors), "\n".join(closing)])


def check_strength(
    packet: StrPath | Packet, secret: bytes | None = None, *, seconds: float = 120
) -> Strength:
    """Make small changes to the reference solution, one at a time, and list those that no case notices.

    The reference is graded first. Changes are then tried in random order, until `seconds` have passed.
    """
    if not seconds >= 0:
        raise InputError(f"Changes cannot be tried for {seconds} seconds.", "Give a number of 0 or more.")
    packet, secret = Packet.find(packet), secret or secrets.token_bytes(32)
    changes = _changes(packet)
    Random(secret).shuffle(changes)
    with packet_sandbox(packet) as sandbox, ThreadPoolExecutor(usable_cores()) as pool:
        run = _ReferenceRun(packet, sandbox, secret, seconds)
        fates = list(pool.map(run.fate_of, changes))
    survivors = [change for change, found in zip(changes, fates, strict=True) if found == "survived"]
    survivors.sort(key=lambda change: (change.path, change.start, change.replacement))
    return Strength(packet.manifest.name, survivors, fates.count("noticed"), fates.count("untried"))


def _changes(packet: Packet) -> list[Mutation]:
    prefix = f"solutions/{REFERENCE}/"
    own = {
        name.removeprefix(prefix): data
        for name, data in packet.sealed_files.items()
        if name.startswith(prefix)
    }
    changes = [
        change
        for path, data in own.items()
        if PurePosixPath(path).suffix in LANGUAGES and not _NOT_THE_SOLUTION.search(path)
        for change in mutations(path, decode(data))
    ]
    if not (changes and packet.manifest.runs_code):
        raise PacketError(
            f"The strength of {packet.manifest.name} was not checked, since there is nothing to change.",
            "It needs an automatic check, and a reference with Python, JavaScript or TypeScript code.",
        )
    return changes


class _ReferenceRun:
    """One draw of a packet, and how the reference fares on it."""

    def __init__(self, packet: Packet, sandbox: Sandbox, secret: bytes, seconds: float) -> None:
        self._packet, self._secret = packet, secret
        self._reference = packet.solution(REFERENCE, sandbox.runtime.major)
        self._cases = {case.id: case for case in packet.draw(secret, sandbox)}
        tried = grade_files(packet, sandbox, REFERENCE, self._reference, [*self._cases.values()], secret)
        # A metric may earn only a part of its points.
        if wrong := tried.having("error") | (tried.having("fail") - tried.values.keys()):
            raise PacketError(
                f"The reference solution does not pass: {tried.describe(wrong)}\n", "Correct that first."
            )
        self._expected = {each.case: self._worth(each) for each in tried.outcomes}
        share, limits = min(1, max(0.2, _SLOWEST * tried.usage.get("time", 0))), sandbox.limits
        self._sandbox = sandbox.limited(
            row_seconds=limits.row_seconds * share, run_seconds=limits.run_seconds * share
        )
        self._deadline = time.monotonic() + seconds
        # By file, the cases that noticed its latest changes. They often notice the next, and spare the rest.
        self._shortcuts: dict[str, list[Case]] = {}

    def fate_of(self, change: Mutation) -> Fate:
        if time.monotonic() >= self._deadline:
            return "untried"
        if not is_well_formed(change):
            return "malformed"
        files = self._reference | {change.path: change.source.encode()}
        shortcuts = self._shortcuts.get(change.path, [])
        halves = [[case for case in self._cases.values() if case.public is each] for each in (True, False)]
        noticing = self._first_to_notice(files, [*([case] for case in shortcuts), *halves])
        if time.monotonic() >= self._deadline:
            return "untried"  # Cases that were cut short fail, whatever the change.
        if noticing is None:
            return "survived"
        # A case that needs the ones before it would notice anything when it is run alone.
        if noticing in shortcuts or not self._first_to_notice(self._reference, [[noticing]]):
            others = [case for case in self._shortcuts.get(change.path, []) if case != noticing]
            self._shortcuts[change.path] = [noticing, *others][:_MOST_SHORTCUTS]
        return "noticed"

    def _first_to_notice(self, files: Tree, runs: Sequence[Sequence[Case]]) -> Case | None:
        submission = prepare(self._packet, self._sandbox, files, seed=self._secret)
        for cases in runs:
            left = self._deadline - time.monotonic()
            for each in Judgement(self._packet, submission, cases, seconds=left).outcomes:
                if self._worth(each) != self._expected[each.case]:
                    return self._cases[each.case]
        return None

    def _worth(self, outcome: Outcome) -> tuple[str, float | None]:
        """What a case adds to the score. A measured value matters only by the share that it earns."""
        metric = next(check.metric for check in self._packet.manifest.checks if check.id == outcome.check)
        return outcome.status, metric.share(outcome.value) if metric and outcome.value is not None else None
