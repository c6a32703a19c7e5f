"""Which strings of a packet's cases are hidden, and which are public."""

import json
from collections.abc import Iterable, Sequence

from reviewkit.graders.cases import Case, dump_cases
from reviewkit.leaks import SHORTEST_INPUT, find_markers, strings_in
from reviewkit.packet.drawing import is_hidden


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
