"""The cases that examples are looked for among. They are made once, when a cohort is."""

import contextlib

from reviewkit.graders.cases import Case
from reviewkit.graders.findings import Failure
from reviewkit.grading.examples import UNLIKE, VARIED
from reviewkit.grading.running import run_checks, show_value
from reviewkit.grading.variations import unlike, vary_arguments
from reviewkit.packet.drawing import is_hidden
from reviewkit.packet.packet import REFERENCE, Packet
from reviewkit.prepare.submission import prepare_reference
from reviewkit.sandbox.sandbox import Sandbox

_MOST_VARIATIONS = 200
_MOST_PUBLIC_ROWS = 20
_LONGEST_ROW = 2000
_SECONDS = 20


def example_cases(packet: Packet, secret: bytes, sandbox: Sandbox) -> list[Case]:
    """A second draw and the spare rows and, for checks whose rows are fixed, changed public rows."""
    manifest = packet.manifest
    if not manifest.examples:
        return []
    # A metric's case holds the labels, and has no one input that fails.
    exact = {check.id for check in manifest.checks if not check.metric}
    pool = [case for case in packet.example_pool(secret, sandbox) if case.check in exact]
    drawn = packet.draw(secret, sandbox)
    fixed = {case.check for case in drawn if is_hidden(case) and case.args is not None} & exact
    fixed -= {case.check for case in pool if not case.spare}
    rows = [
        case for case in drawn if case.public and case.args and len(show_value(case.args)) <= _LONGEST_ROW
    ]
    # With a model, the reference's answer to a changed row would be paid for, and might be wrong.
    if manifest.model or not (fixed and rows and REFERENCE in packet.solution_names()):
        return pool
    return pool + _variations(packet, secret, sandbox, sorted(fixed), rows)


def _variations(
    packet: Packet, secret: bytes, sandbox: Sandbox, checks: list[str], rows: list[Case]
) -> list[Case]:
    """Those on which the reference returns cleanly, and then passes the check with its own answer."""
    reserved = packet.reserved_inputs(secret, sandbox)
    cases: list[Case] = []
    for check in checks:
        own = ([row for row in rows if row.check == check] or rows)[:_MOST_PUBLIC_ROWS]
        base = Case(check=check, data=own[0].data, tolerance=max(row.tolerance for row in own))
        given = [row.args or [] for row in own]
        is_unlike = unlike(given)
        for args in vary_arguments(given, _MOST_VARIATIONS):
            case = base.replace(id=f"{UNLIKE if is_unlike(args) else VARIED}{len(cases) + 1}", args=args)
            cases += [case] if case not in reserved else []
    # A changed input can send the reference into a loop, and such a row is not worth waiting for.
    hurried = sandbox.limited(row_seconds=min(sandbox.limits.row_seconds, 0.5), run_seconds=_SECONDS)
    reference = prepare_reference(packet, hurried)
    answered, asking = [], reference.for_cases(cases)
    for case in cases:
        with contextlib.suppress(Failure):
            answered.append(case.replace(expect=asking.call(case)))
    outcomes = run_checks(packet, reference.for_cases(answered), seconds=_SECONDS, retry=False).outcomes
    passed = {each.case for each in outcomes if each.status == "pass"}
    return [
        case for case in answered if case.id in passed and len(show_value(case.expect)) <= 10 * _LONGEST_ROW
    ]
