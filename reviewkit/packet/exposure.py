"""What a packet would give away: in its hand-out, and in the kinds that reports show."""

import re
import secrets
from collections.abc import Iterator, Sequence

from reviewkit.files import Tree, decode
from reviewkit.graders.cases import Case
from reviewkit.leaks import Seal
from reviewkit.packet.drawing import is_hidden, public_text
from reviewkit.packet.packet import REFERENCE, Packet
from reviewkit.sandbox.sandbox import Sandbox

_SHORTEST_COPY = 40
_SHORTEST_WORD = 4
_OTHER_DRAWS = 4


def exposures(packet: Packet, cases: Sequence[Case]) -> Iterator[str]:
    """What the hand-out gives away."""
    files = {name: data for name, data in packet.public_files.items() if name != "packet.toml"}
    handed_out = {name: decode(data) for name, data in files.items()}
    prefix = f"solutions/{REFERENCE}/"
    reference = [name.removeprefix(prefix) for name in packet.sealed_files if name.startswith(prefix)]
    answer = f"{prefix}{packet.manifest.entry.find(reference)}"
    for sealed, data in packet.sealed_files.items():
        text = decode(data).strip()
        # A solution may well repeat a file of the hand-out, so long as it is not the one to be written.
        own_place = f"workspace/{sealed.split('/', 2)[-1]}" if sealed.startswith("solutions/") else None
        if len(text) < _SHORTEST_COPY or (own_place and not sealed.startswith(prefix)):
            continue
        for name, public in handed_out.items():
            if text in public and (sealed == answer or name != own_place):
                yield f"{name} holds the sealed file {sealed}. Remove it from there."
    seal = Seal(packet.hidden_values(cases), public_text(cases))
    for name, public in handed_out.items():
        if spans := seal.find(public):
            line = public.count("\n", 0, min(spans).start) + 1
            yield f"{name}, line {line}, holds a hidden case's input. Make that case public, or change it."
    yield from copies_of_labels(packet, files)


def copies_of_labels(packet: Packet, files: Tree) -> Iterator[str]:
    for name, data in files.items():
        sources = (sealed for sealed, table in packet.hidden_tables if table.is_given_away_by(data))
        if sealed := next(sources, None):
            yield f"{name} holds hidden labels, from sealed/{sealed}. Remove them from there."


def revealing_kinds(packet: Packet, cases: Sequence[Case], sandbox: Sandbox | None) -> Iterator[str]:
    """A kind is shown for hidden cases, so it must be fixed words. One message for each check."""
    hidden = [case for case in cases if is_hidden(case) and case.kind]
    if not hidden:
        return
    public = "\n".join([public_text(cases), *map(decode, packet.public_files.values())])
    seal = Seal(packet.hidden_values(cases), public)
    # One that was put together by code is fixed only if every draw puts it together.
    written = "\n".join(
        decode(data) for name, data in packet.sealed_files.items() if not name.endswith(".py")
    )
    composed = {case.kind for case in hidden} - packet.checks.literals
    composed = {kind for kind in composed if f'"{kind}"' not in written}
    drawn: set[str] = set()
    for _ in range(_OTHER_DRAWS if composed else 0):
        drawn |= composed - {case.kind for case in packet.pool(secrets.token_bytes(32), sandbox)}
    revealing = {
        case.check: case.kind
        for case in hidden
        if case.kind in drawn or seal.holds(case.kind) or _quotes_its_input(case, public)
    }
    for check, kind in revealing.items():
        yield (
            f"The kind {kind!r} of {check} holds a drawn value, and reviewers see kinds. "
            "Name the family in fixed words, and put values in the label."
        )


def _quotes_its_input(case: Case, public: str) -> bool:
    words = (
        each for each in case.args or () if isinstance(each, str) and len(each.strip()) >= _SHORTEST_WORD
    )
    return any(
        word in case.kind and word not in public and re.search(rf"(?<!\w){re.escape(word)}(?!\w)", case.kind)
        for word in words
    )
