"""`packet check`: proving that a packet does what it says."""

import math
import secrets
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from reviewkit.authoring.forms.rows import SELF_CHECK_CASES
from reviewkit.authoring.trying import TriedSolution, grade_files
from reviewkit.errors import PacketError
from reviewkit.files import StrPath
from reviewkit.graders.cases import Case, dump_cases, read_cases
from reviewkit.packet.drawing import input_key
from reviewkit.packet.exposure import copies_of_labels, exposures, revealing_kinds
from reviewkit.packet.manifest import Manifest
from reviewkit.packet.packet import REFERENCE, Packet
from reviewkit.prepare.sandboxes import packet_sandbox
from reviewkit.prepare.submission import FailingReference, run_setup
from reviewkit.sandbox.limits import usable_cores
from reviewkit.sandbox.sandbox import Sandbox

HANDOUT = "the untouched hand-out"

_LIMIT_KEYS = {"time": "row_seconds or run_seconds", "memory": "memory_mb", "disk": "disk_mb"}


@dataclass(frozen=True)
class Proof:
    """What `check_packet` found. The packet is proved when there are no problems."""

    packet: str
    solutions: list[TriedSolution]
    problems: list[str]
    warnings: list[str] = field(default_factory=list)
    """Advice, which fails nothing."""

    @property
    def ok(self) -> bool:
        return not self.problems

    def __repr__(self) -> str:
        rows = [f"{each.name}: fails {each.failures}" for each in self.solutions]
        rows += [f"Warning: {warning}" for warning in self.warnings]
        closing = f"{self.packet} is proved." if self.ok else f"{self.packet} is not proved:"
        return "\n".join([*rows, closing, *(f"- {problem}" for problem in self.problems)])


def check_packet(packet: StrPath | Packet, secret: bytes | None = None) -> Proof:
    """Run every solution of a packet under a new draw, and look for what would spoil a cohort."""
    packet, secret = Packet.find(packet), secret or secrets.token_bytes(32)
    manifest = packet.manifest
    if links := packet.stray_links():
        return Proof(manifest.name, [], [str(each) for each in links])
    problems = [
        f"{check.id} makes no claim. Give its function a docstring, or its row a claim."
        for check in manifest.checks
        if not packet.claim(check)
    ]
    warnings = list(_manifest_warnings(manifest))
    if not manifest.runs_code:
        return Proof(manifest.name, [], [*problems, *exposures(packet, [])], warnings)
    with packet_sandbox(packet) as sandbox:
        try:
            cases = packet.draw(secret, sandbox)
        except FailingReference as failure:
            return Proof(manifest.name, [], [*problems, str(failure)], warnings)
        problems += _draw_problems(packet, sandbox, secret, cases)
        again, *tried = _try_all(packet, sandbox, secret, cases)
        if again.name == REFERENCE and not _wrong_on(again):
            problems += _wrong_rows(packet, sandbox, cases, packet.pool(secret, sandbox))
    warnings += _stale_self_check(packet, cases)
    problems += [*_solution_problems(manifest, tried), *_unsteadiness(again, tried[0])]
    if again.name == REFERENCE:
        warnings += _reference_warnings(manifest, tried[0], again)
    return Proof(manifest.name, tried, problems, warnings)


def prove_reference(packet: Packet, sandbox: Sandbox, secret: bytes, cases: Sequence[Case]) -> str:
    """Refuse to start a cohort on a draw that the reference fails, or whose kinds would show a value.

    No model is always right, so the failures that rest on one are only described, in what is returned.
    """
    next_step = "Run `reviewkit packet check`, and correct the packet."
    if revealing := next(revealing_kinds(packet, cases, sandbox), None):
        raise PacketError(revealing, next_step)
    if REFERENCE not in packet.solution_names():
        return ""
    reference = packet.solution(REFERENCE, sandbox.runtime.major)
    tried = grade_files(packet, sandbox, REFERENCE, reference, cases, cores=usable_cores())
    on_model = [check for check in tried.checks if check.on_model]
    if wrong := _wrong_on(tried) - {check.id for check in on_model}:
        raise PacketError(
            f"The reference solution does not pass this draw: {tried.describe(wrong)}\n", next_step
        )
    # A wrong spare row would show reviewers a failure that is none.
    spare = [case for case in packet.pool(secret, sandbox) if case.spare] if packet.manifest.examples else []
    if not on_model and (problem := next(_wrong_rows(packet, sandbox, cases, spare), None)):
        raise PacketError(f"{problem}\n", next_step)
    return " ".join(f"{check.id}: {check.reason}" for check in on_model if check.id in _wrong_on(tried))


def _wrong_on(reference: TriedSolution) -> set[str]:
    return reference.having("error") | (reference.having("fail") - _partly_met(reference))


def _wrong_rows(
    packet: Packet, sandbox: Sandbox, drawn: Sequence[Case], pool: Sequence[Case]
) -> Iterator[str]:
    """Try the reference on the rows that were not drawn: the spare ones, and those that a sample left."""
    taken = {dump_cases([case.replace(id="")]) for case in drawn}
    left = (case for case in pool if dump_cases([case.replace(id="")]) not in taken)
    rows = [case.replace(id=f"r-{number}", public=False) for number, case in enumerate(left, start=1)]
    if not rows:
        return
    longer = sandbox.limited(
        run_seconds=sandbox.limits.run_seconds * math.ceil(len(rows) / (len(drawn) or 1))
    )
    tried = grade_files(packet, longer, REFERENCE, packet.solution(REFERENCE, sandbox.runtime.major), rows)
    if wrong := {each.check for each in tried.outcomes if each.status in ("fail", "error")}:
        yield f"The reference fails a row that is spare or was not drawn: {tried.describe(wrong)}"


def _try_all(packet: Packet, sandbox: Sandbox, secret: bytes, cases: list[Case]) -> list[TriedSolution]:
    """Each solution and the hand-out. The first runs twice, to catch a check that depends on chance."""
    major, quick = sandbox.runtime.major, sandbox.limited(**dict(packet.limits(quick=True)))
    entrants = {name: packet.solution(name, major) for name in packet.solution_names()}
    entrants[HANDOUT] = packet.handout(major)

    def grade(name: str, seed: bytes) -> TriedSolution:
        return grade_files(packet, sandbox if name == REFERENCE else quick, name, entrants[name], cases, seed)

    with ThreadPoolExecutor(usable_cores()) as pool:
        return list(
            pool.map(grade, [next(iter(entrants)), *entrants], [secret + b"+", *[secret] * len(entrants)])
        )


def _unsteadiness(one: TriedSolution, two: TriedSolution) -> Iterator[str]:
    pairs = zip(one.outcomes, two.outcomes, strict=False)
    if unsteady := {first.check for first, second in pairs if first.status != second.status}:
        yield f"Two runs of {one.name} differ on {', '.join(sorted(unsteady))}. Remove the chance."


def _draw_problems(packet: Packet, sandbox: Sandbox, secret: bytes, cases: list[Case]) -> Iterator[str]:
    if dump_cases(packet.draw(secret, sandbox)) != dump_cases(cases):
        yield "One secret drew different cases twice. Take all chance from the rng that draw is given."
    draws = (cases, packet.draw(secret + b"+", sandbox))
    if len({dump_cases(case for case in each if case.public) for each in draws}) > 1:
        yield "The public cases change from one draw to the next. Write them out, as the hand-out has them."
    pool = packet.pool(secret, sandbox)  # A later cohort may draw any of it.
    yield from exposures(packet, pool)
    yield from revealing_kinds(packet, pool, sandbox)
    if packet.hidden_tables:
        prepared = run_setup(packet, sandbox.runtime.major)
        yield from copies_of_labels(packet, {f"{name}, made by setup,": prepared[name] for name in prepared})


def _partly_met(reference: TriedSolution) -> set[str]:
    """The metrics on which a reference earns only a part. A scale may reach beyond the author's own best."""
    return {check for check in reference.having("fail") & reference.values.keys() if reference.points[check]}


def _solution_problems(manifest: Manifest, tried: list[TriedSolution]) -> Iterator[str]:
    counted = {check.id for check in manifest.checks if check.counts and not check.manual}
    by_name = {each.name: each for each in tried}
    reference = by_name.get(REFERENCE)
    if reference is None and not manifest.is_manual:
        yield f"There is no reference solution. Write sealed/solutions/{REFERENCE}/{manifest.entry.file}."
    for name in sorted(manifest.known_bad.keys() - by_name.keys()):
        yield f"known_bad lists {name}, but sealed/solutions/{name}/ has no files."
    # Where the reference earns only a part, to fail is to earn less than it does.
    to_match = {check: reference.points[check] for check in _partly_met(reference)} if reference else {}
    caught: set[str] = set()
    for each in tried:
        failed = each.having("fail") - {c for c in to_match if each.points.get(c, 0) >= to_match[c]}
        if faulty := each.having("error"):
            yield f"On {each.name}, the grader failed: {each.describe(faulty)}"
        if each.name == REFERENCE:
            yield from _reference_problems(each, failed)
            continue
        if each.name == HANDOUT:
            if counted and not (failed | faulty | each.having("skipped")) & counted:
                yield "The untouched hand-out passes every scored check."
        else:
            yield from _known_bad_problems(each, failed, set(manifest.known_bad.get(each.name, ())))
        # A new packet has no known-bad solutions yet, and its stub stands in for them.
        if each.name != HANDOUT or not manifest.known_bad:
            caught |= failed | each.having("skipped")
    if unproved := counted - caught:
        yield f"No known-bad solution fails {', '.join(sorted(unproved))}. Add one that does."


def _reference_problems(reference: TriedSolution, failed: set[str]) -> Iterator[str]:
    if unseen := reference.having("skipped"):
        yield f"These cannot be observed here, and `reviewkit doctor` says why: {reference.describe(unseen)}"
    if failed:
        yield f"The reference, laid over the hand-out alone, fails {reference.describe(failed)}"


def _known_bad_problems(tried: TriedSolution, failed: set[str], listed: set[str]) -> Iterator[str]:
    if not listed:
        yield f"Nothing says what {tried.name} must fail. List that under [known_bad] in packet.toml."
        return
    if passed := listed - failed - tried.having("skipped"):
        yield f"{tried.name} should fail {', '.join(sorted(passed))}, and does not."
    if extra := failed - listed:
        yield f"{tried.name} should not fail {tried.describe(extra)}"


def _manifest_warnings(manifest: Manifest) -> Iterator[str]:
    if (needed := manifest.lowest_format()) > manifest.format:
        yield f"packet.toml uses keys of format {needed}. Write format = {needed} at its top."
    for check in manifest.checks:
        if check.gate and check.credit == "share":
            yield f'{check.id} is a gate, which is always all or nothing. Remove its credit = "share".'


def _stale_self_check(packet: Packet, cases: Sequence[Case]) -> Iterator[str]:
    if SELF_CHECK_CASES in packet.public_files:
        copies = (read_cases(packet.path / SELF_CHECK_CASES), [case for case in cases if case.public])
        handed_out, public = ({(input_key(case), repr(case.expect)) for case in each} for each in copies)
        if handed_out != public:
            yield f"{SELF_CHECK_CASES} differs from the public cases. Make the same change there."


def _reference_warnings(manifest: Manifest, reference: TriedSolution, again: TriedSolution) -> Iterator[str]:
    for limit, used in reference.usage.items():
        if (share := max(used, again.usage.get(limit, 0))) > 0.5:
            yield (
                f"The reference uses {share:.0%} of the {limit} limit, which is over half. Honest work may "
                f"fail on it, so raise {_LIMIT_KEYS.get(limit, limit)} under [limits]."
            )
    for check in sorted(_partly_met(reference)):
        yield (
            f"The reference measures {reference.values[check]:.4g} on {check}, which earns only a part of "
            "its points. Nothing shows that full points can be reached."
        )
    if reference.ruling.verdict == "below-bar" and reference.having("fail") == _partly_met(reference):
        yield f"The reference cannot reach the pass mark of {manifest.pass_mark}. Lower it."
