"""Finding failing inputs that are no hidden case. Nothing here is made from a hidden case's values."""

import functools
import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from reviewkit.files import decode
from reviewkit.graders.cases import Case
from reviewkit.graders.comparing import same_json
from reviewkit.graders.findings import Failure, OverLimit
from reviewkit.graders.retries import Patience
from reviewkit.graders.submission import Submission
from reviewkit.grading.example import Example, Sample
from reviewkit.grading.excerpts import excerpt, input_text, map_strings
from reviewkit.grading.outcome import Outcome
from reviewkit.grading.running import CheckRun, run_checks, show_value
from reviewkit.grading.shrinking import Plainness, answer_offers
from reviewkit.grading.variations import unlike
from reviewkit.leaks import Redactor, Seal, strings_in
from reviewkit.packet.drawing import canonical, input_key
from reviewkit.packet.packet import REFERENCE, Packet
from reviewkit.prepare.submission import Stores, prepare
from reviewkit.sandbox.sandbox import Sandbox

S = TypeVar("S", bound=Sample)

VARIED, UNLIKE = "v-", "v-odd-"
"""How the id of a varied public row starts, and of one that is unlike every public row."""

_MOST_EXAMPLES = 3
_SECONDS = 20
_MOST_COMMANDS = 8
_MOST_ROUNDS = 12
_LONGEST_VALUE = 20_000
_SHORTEST_COPY = 40


@dataclass(frozen=True, repr=False)
class _Tried:
    case: Case
    outcome: Outcome
    run: CheckRun
    is_shrunk: bool = False

    @property
    def failed(self) -> bool:
        return self.outcome.status == "fail" and self.outcome.reached


def find_examples(
    packet: Packet,
    submission: Submission,
    public: Sequence[Outcome],
    hidden: Sequence[Outcome],
    scored: Sequence[Case],
    pool: Sequence[Case],
    seal: Seal,
    mask: Callable[[str], str],
    sandbox: Sandbox,
    secret: bytes,
) -> list[Example]:
    """Up to three examples for each check that failed only on hidden cases, from the cases in `pool`.

    Of the hidden run it uses only which kinds failed, which every report shows too. `sandbox` is for the
    reference solution, and `secret` tells which inputs no example may have.
    """
    kinds = {case.id: case.kind for case in scored}
    failed = {(each.check, kinds[each.case]) for each in hidden if each.status == "fail" and each.reached}
    checks = {check for check, _ in failed} - {each.check for each in public if each.status == "fail"}
    cases = [case for case in pool if case.check in checks]
    if not cases:
        return []
    # Likeliest first, since the time may run out: the kinds that failed, then the smallest.
    cases.sort(key=lambda case: ((case.check, case.kind) not in failed, *_size(case)))
    search = _Search(packet, submission, _SECONDS)
    tried = search.run([case for case in cases if case.args is not None])
    for check in sorted(checks):
        tried += search.commands(
            [each for each in cases if each.check == check and each.args is None], failed
        )
    failures: list[_Tried] = []
    for check in (each.id for each in packet.manifest.checks if each.id in checks):
        own = [each for each in tried if each.case.check == check]
        failures += _best(own, failed, {input_text(each.case) for each in failures})
    known = [case for case in (*scored, *pool) if case.public or not (case.id in kinds or UNLIKE in case.id)]
    shrinker = _Shrinker(search, sandbox, secret, seal, known)
    failures = [*map(shrinker.in_plain_words, shrinker.shrink(failures, tried))]
    twins = [_twin(each, tried) for each in failures]
    pairs = [
        (each, twin and shrinker.in_plain_words(twin)) for each, twin in zip(failures, twins, strict=True)
    ]
    secrets = _sealed_texts(packet)

    def is_safe(example: Example) -> bool:
        texts = list(strings_in(example.model_dump()))
        quotes_a_sealed_file = any(secret in text for secret in secrets for text in texts)
        return not quotes_a_sealed_file and not any(map(seal.holds, [*texts, example.model_dump_json()]))

    # Audited before masking: an example with a part masked would say that this part is a hidden value.
    return [_masked(each, mask) for each in _describe(submission, pairs) if is_safe(each)]


@dataclass
class _Search:
    packet: Packet
    submission: Submission
    seconds_left: float

    def run(self, cases: Sequence[Case], instead: Submission | None = None) -> list[_Tried]:
        if not cases or self.seconds_left <= 0:
            return []
        work = (instead or self.submission).for_cases(cases)
        run = run_checks(self.packet, work, seconds=self.seconds_left, retry=False)
        self.seconds_left = run.submission.journal.patience.seconds_left
        by_id = {case.id: case for case in cases}
        # What a test suite reports quotes its tests, which are sealed.
        return (
            [] if run.submission.weak_seal else [_Tried(by_id[each.case], each, run) for each in run.outcomes]
        )

    def commands(self, cases: list[Case], failed: set[tuple[str, str]]) -> list[_Tried]:
        """Each of these costs a process, so only a few are tried: failures, and then one that passes."""
        tried: list[_Tried] = []
        for case in [each for each in cases if (each.check, each.kind) in failed][: 4 * _MOST_COMMANDS]:
            found = {each.case.kind for each in tried if each.failed}
            if case.kind not in found and len(found) < _MOST_EXAMPLES and len(tried) < _MOST_COMMANDS:
                tried += self.run([case])
        first = next((each.case for each in tried if each.failed), None)
        others = [each for each in cases if all(each is not done.case for done in tried)]
        others.sort(key=lambda each: ((each.check, each.kind) in failed, _distance(first or each, each)))
        for case in others[:2] if first else ():
            if all(each.outcome.status != "pass" for each in tried):
                tried += self.run([case])
        return tried


@dataclass
class _Shrinker:
    """Makes examples plainer. A change is kept only if the work does as before, and the reference passes."""

    search: _Search
    sandbox: Sandbox
    secret: bytes
    seal: Seal
    known: Sequence[Case]
    """Cases that may be shown, from which the form of an input is learnt."""

    @functools.cached_property
    def _reference(self) -> Submission | None:
        """None where asking it would cost a model's replies, or an install."""
        packet, stores = self.search.packet, Stores(Path(os.devnull), Path(os.devnull), fetch=False)
        if packet.manifest.model or REFERENCE not in packet.solution_names():
            return None
        files = packet.solution(REFERENCE, self.sandbox.runtime.major)
        made = prepare(packet, self.sandbox, files, stores=stores, prepared=self.search.submission.prepared)
        return None if made.obstacle else made

    @functools.cached_property
    def _reserved(self) -> Container[Case]:
        return self.search.packet.reserved_inputs(self.secret, self.sandbox)

    def _may_show(self, case: Case) -> bool:
        return case not in self._reserved and not self.seal.holds(input_text(case))

    @functools.cached_property
    def _plainness(self) -> Plainness:
        packet = self.search.packet
        files = (*packet.public_files.values(), *packet.sealed_files.values())
        return Plainness("\n".join(decode(data[:100_000]) for data in files))

    def in_plain_words(self, tried: _Tried) -> _Tried:
        for plain in [] if tried.is_shrunk else self._plainness.in_plain_words(tried.case):
            if not self._reference or not self._may_show(plain):
                continue
            again = [each for each in self.search.run([plain]) if each.outcome.reason == tried.outcome.reason]
            # A word in an answer may have been hashed or cut, and then the new case is wrong.
            if again and (not tried.failed or self._passed([plain])):
                return again[0]
        return tried

    def _passed(self, cases: Sequence[Case]) -> set[str]:
        tried = self.search.run(cases, self._reference) if cases else []
        return {each.case.id for each in tried if each.outcome.status == "pass"}

    def shrink(self, failures: list[_Tried], tried: list[_Tried]) -> list[_Tried]:
        """Each function row as small as it gets. What passes on the way is added to `tried`, for twins."""
        best = dict(enumerate(failures))
        moving = [place for place, each in best.items() if _can_shrink(each)]
        is_unlike = unlike([case.args for case in self.known if case.args is not None] if moving else [])
        for _ in range(_MOST_ROUNDS):
            if not moving or self.search.seconds_left <= 0 or not (reference := self._reference):
                break
            rows = [best[place].case for place in moving]
            families = [
                [row, *(each for each in self._offers(row) if not is_unlike(each.args or []))] for row in rows
            ]
            patience = reference.journal.patience = Patience(False, self.search.seconds_left)
            answered = answer_offers(reference, families)
            self.search.seconds_left = patience.seconds_left
            done = {each.case.id: each for each in self.search.run([*itertools.chain(*answered)])}
            tried += [each for each in done.values() if each.outcome.status == "pass"]
            for place, offers in zip([*moving], answered, strict=True):
                taken = {(each.case.check, input_key(each.case)) for each in best.values()}
                new = (done.get(case.id) for case in offers if (case.check, input_key(case)) not in taken)
                if smaller := next(
                    (each for each in new if each and self._fails_like(each, best[place])), None
                ):
                    best[place] = replace(smaller, is_shrunk=True)
                else:
                    moving.remove(place)
        passed = self._passed([each.case for each in best.values() if each.is_shrunk])
        return [
            new if new.case.id in passed else old for old, new in zip(failures, best.values(), strict=True)
        ]

    def _offers(self, row: Case) -> Iterator[Case]:
        offers = enumerate(self._plainness.arguments(row.args or []))
        return filter(self._may_show, (row.replace(id=f"{row.id}.{n}", args=args) for n, args in offers))

    def _fails_like(self, new: _Tried, old: _Tried) -> bool:
        """Where the answer is one of a few, such as a reason to refuse, both answers must stay the same."""
        expect = canonical(old.case.expect)
        is_label = not re.search(r"\d", expect) and self._answers[expect] > 1
        same = ("reason", "expected", "got") if is_label else ("reason",)
        return new.failed and all(getattr(new.outcome, name) == getattr(old.outcome, name) for name in same)

    @functools.cached_property
    def _answers(self) -> Counter[str]:
        return Counter(canonical(case.expect) for case in self.known)


def _can_shrink(failure: _Tried) -> bool:
    """A spare row is as its author wanted it shown, and a limit would be waited out for every offer."""
    case = failure.case
    is_small_row = case.args is not None and len(input_text(case)) <= _LONGEST_VALUE
    return is_small_row and not case.spare and not isinstance(_answer(failure), OverLimit)


def _size(case: Case) -> tuple[bool, bool, int, str]:
    text = input_text(case)
    return case.id.startswith(VARIED), case.id.startswith(UNLIKE), len(text), text


def _best(tried: list[_Tried], failed: set[tuple[str, str]], taken: set[str]) -> list[_Tried]:
    """The smallest failure of each kind. Cases without a kind are each of their own."""

    def rank(each: _Tried) -> tuple[object, ...]:
        case = each.case
        return (case.check, case.kind) not in failed, input_text(case) in taken, *_size(case)

    by_kind: dict[str, _Tried] = {}
    for each in sorted((each for each in tried if each.failed), key=rank):
        by_kind.setdefault(each.case.kind or input_text(each.case), each)
    best = list(by_kind.values())
    return ([each for each in best if not each.case.id.startswith(UNLIKE)] or best)[:_MOST_EXAMPLES]


def _twin(failure: _Tried, tried: list[_Tried]) -> _Tried | None:
    text = input_text(failure.case)
    own = (each for each in tried if each.case.check == failure.case.check)
    passing = (each for each in own if each.outcome.status == "pass" and input_text(each.case) != text)

    def nearness(each: _Tried) -> tuple[object, ...]:
        return each.case.id.startswith(UNLIKE), _distance(failure.case, each.case), _size(each.case)

    return min(passing, key=nearness, default=None)


def _distance(one: Case, other: Case) -> tuple[int, int]:
    """How many words and signs one input has and the other lacks, and then how their lengths differ."""
    first, second = input_text(one), input_text(other)
    ours, theirs = (Counter(re.findall(r"\w+|\S", text[:2000])) for text in (first, second))
    return (ours - theirs).total() + (theirs - ours).total(), abs(len(first) - len(second))


def _describe(submission: Submission, pairs: list[tuple[_Tried, _Tried | None]]) -> Iterator[Example]:
    """Rows are run once more, for their lines. One that then answers otherwise is no example."""
    chosen = {each.case.id: each for each in (*(one for one, _ in pairs), *(two for _, two in pairs if two))}
    answers = {name: _answer(each) for name, each in chosen.items() if each.case.args is not None}
    # A hang is not waited out a second time.
    rows = [name for name, answer in answers.items() if not isinstance(answer, OverLimit)]
    traces = submission.trace_calls([chosen[name].case.args or [] for name in rows]) if rows else []
    traced = dict(zip(rows, traces, strict=True))

    def repeats(each: _Tried) -> bool:
        if (again := traced.get(each.case.id)) is None:
            return True
        answer = answers[each.case.id]
        return bool(again.error) if isinstance(answer, Failure) else same_json(again.value, answer)

    def sample(each: _Tried, beside: _Tried | None) -> Sample:
        case, outcome, answer = each.case, each.outcome, answers.get(each.case.id)
        has_value = case.args is not None and not isinstance(answer, Failure)
        got = answer if has_value else outcome.got or outcome.reason
        shown_got = outcome.got or (show_value(got) if has_value else "")
        return Sample(
            input=excerpt(input_text(case), input_text(beside.case) if beside else ""),
            args=case.args,
            expected=case.expect if case.args is not None else outcome.expected,
            got=got if len(show_value(got)) <= _LONGEST_VALUE else _cut(show_value(got)),
            shown_expected=excerpt(outcome.expected, outcome.got),
            shown_got=_cut(shown_got, outcome.expected),
            exchanges=[step.stored() for step in each.run.transcripts.get(case.id, ())],
            lines=traced[case.id].lines if case.id in traced else {},
        )

    for failure, twin in (pair for pair in pairs if repeats(pair[0])):
        yield Example(
            **dict(sample(failure, twin)),
            check=failure.case.check,
            kind=failure.case.kind,
            reason=failure.outcome.reason,
            origin="variation" if failure.case.id.startswith(VARIED) else "draw",
            shrunk=failure.is_shrunk,
            twin=sample(twin, failure) if twin and repeats(twin) else None,
        )


def _cut(answer: str, beside: str = "") -> str:
    """Credentials are masked first, since a cut could leave a part that is not recognised."""
    return excerpt(Redactor().redact(answer), beside)


def _answer(tried: _Tried) -> Any:
    try:
        return tried.run.submission.call(tried.case)
    except Failure as failure:
        return failure


def _sealed_texts(packet: Packet) -> list[str]:
    """Sealed files that a check might lay into a copy, such as an answer key or its own tests."""
    public = set(packet.public_files.values())
    files = (data for name, data in packet.sealed_files.items() if not name.startswith("solutions/"))
    texts = (decode(data[:2000]).strip()[:400] for data in files if data not in public)
    return [text for text in texts if len(text) >= _SHORTEST_COPY]


def _masked(sample: S, mask: Callable[[str], str]) -> S:
    """The input is the packet's own. What came back is the candidate's, and may hold their name."""
    changes = {
        name: map_strings(getattr(sample, name), mask) for name in ("got", "shown_got", "exchanges", "lines")
    }
    if isinstance(sample, Example) and sample.twin:
        changes["twin"] = _masked(sample.twin, mask)
    return sample.replace(**changes)
