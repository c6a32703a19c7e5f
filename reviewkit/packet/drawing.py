"""From what a packet's `draw` yields to a cohort's cases, and which of their strings are hidden."""

import hmac
import itertools
import json
from collections.abc import Callable, Iterable, Sequence

from reviewkit.errors import PacketError
from reviewkit.graders.cases import Case, dump_cases
from reviewkit.leaks import SHORTEST_INPUT, find_markers, strings_in


def is_hidden(case: Case) -> bool:
    """Whether a case is scored and must stay sealed."""
    return not case.public and not case.spare


def input_key(case: Case) -> str:
    """Equal for two cases that give a submission the same input, whatever their check or label."""
    return canonical(case.data if case.args is None else case.args)


def scored_cases(pool: Sequence[Case], secret: bytes, sample: int | None) -> list[Case]:
    """The public cases in order, then the hidden ones in the order of their opaque ids."""
    public = [case for case in pool if case.public and not case.spare]
    hidden = list(filter(is_hidden, pool))
    if sample is not None:
        hidden = _sample(hidden, sample, secret)
    numbered = [case.replace(id=f"p-{number}") for number, case in enumerate(public, start=1)]
    return numbered + sorted(_with_opaque_ids(hidden, secret), key=lambda case: case.id)


def _sample(hidden: list[Case], size: int, secret: bytes) -> list[Case]:
    """Checks take turns, and so do the kinds within a check."""
    # Ranked by content, so that correcting one row of the pool leaves the rest of a sample as it was.
    ranked = sorted(hidden, key=lambda case: hmac.digest(secret, b"sample" + _content(case), "sha256"))
    by_check = _grouped(ranked, lambda case: case.check)
    if size < len(by_check):
        raise PacketError(
            f"A sample of {size} cannot give each of {len(by_check)} checks a hidden case.",
            f"Make it at least {len(by_check)}.",
        )
    return _in_turns(_in_turns(_grouped(cases, lambda case: case.kind)) for cases in by_check)[:size]


def _grouped(cases: Iterable[Case], key: Callable[[Case], str]) -> list[list[Case]]:
    groups: dict[str, list[Case]] = {}
    for case in cases:
        groups.setdefault(key(case), []).append(case)
    return list(groups.values())


def _in_turns(groups: Iterable[list[Case]]) -> list[Case]:
    return [case for turn in itertools.zip_longest(*groups) for case in turn if case is not None]


def _with_opaque_ids(cases: list[Case], secret: bytes) -> list[Case]:
    """Ids follow content, so a case that a corrected packet draws again keeps its id."""
    named: dict[str, Case] = {}
    for case in cases:
        digest = _content(case)
        while (name := "h-" + (digest := hmac.digest(secret, digest, "sha256")).hex()[:6]) in named:
            pass
        named[name] = case.replace(id=name)
    return list(named.values())


def _content(case: Case) -> bytes:
    # Without the kind, so that rewording one does not bring a voided case back under a new id.
    return dump_cases([case.replace(id="", kind="")]).encode()


def canonical(value: object) -> str:
    """The same text for values that are equal as JSON."""
    if isinstance(value, dict):
        return "{" + ",".join(sorted(f"{key!r}:{canonical(each)}" for key, each in value.items())) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(canonical, value)) + "]"
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


def hidden_strings(cases: Sequence[Case], literals: frozenset[str]) -> set[str]:
    """The markers and the long inputs of the hidden cases. `literals` are the strings of checks.py."""
    values: set[str] = set()
    for case in filter(is_hidden, cases):
        # Data that is written out in checks.py is a rule, and the same for every cohort.
        drawn = set(strings_in(list(case.data.values()))) - literals
        values |= {text for text in (*_inputs(case), *drawn) if len(text) >= SHORTEST_INPUT}
        values.update(find_markers(dump_cases([case])))
    return values


def public_text(cases: Sequence[Case]) -> str:
    """Every string of the public cases."""
    public = (case for case in cases if case.public)
    return "\n".join(
        text for case in public for text in (*_inputs(case), *strings_in([case.expect, case.data]))
    )


def _inputs(case: Case) -> Iterable[str]:
    for argument in case.args or ():
        if isinstance(argument, str):
            yield argument
            continue
        yield from (json.dumps(argument), json.dumps(argument, separators=(",", ":")), repr(argument))
        yield from strings_in(list(argument.values()) if isinstance(argument, dict) else argument)
