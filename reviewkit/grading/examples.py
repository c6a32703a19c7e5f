"""Finding failing inputs that are no hidden case. Nothing here reads a hidden case's values."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from reviewkit.files import decode
from reviewkit.graders.cases import Case, same_json
from reviewkit.graders.findings import Failure, OverLimit
from reviewkit.graders.submission import Submission
from reviewkit.grading.example import Example, Sample
from reviewkit.grading.excerpts import excerpt, input_text, map_strings
from reviewkit.grading.outcome import Outcome
from reviewkit.grading.running import CheckRun, run_checks, show_value
from reviewkit.leaks import Redactor, Seal, strings_in
from reviewkit.packet.packet import Packet

S = TypeVar("S", bound=Sample)

VARIED, UNLIKE = "v-", "v-odd-"
"""How the id of a varied public row starts, and of one that is unlike every public row."""

_MOST_EXAMPLES = 3
_SECONDS = 20
_MOST_COMMANDS = 8
_LONGEST_VALUE = 20_000
_SHORTEST_COPY = 40


@dataclass(frozen=True, repr=False)
class _Tried:
    case: Case
    outcome: Outcome
    run: CheckRun

    @property
    def failed(self) -> bool:
        return self.outcome.status == "fail" and self.outcome.reached


def find_examples(
    packet: Packet,
    submission: Submission,
    public: Sequence[Outcome],
    hidden: Sequence[Outcome],
    hidden_cases: Sequence[Case],
    pool: Sequence[Case],
    seal: Seal,
    mask: Callable[[str], str],
) -> list[Example]:
    """Up to three examples for each check that failed only on hidden cases, from the cases in `pool`.

    Of the hidden run it uses only which kinds failed, which every report shows too.
    """
    kinds = {case.id: case.kind for case in hidden_cases}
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
    pairs: list[tuple[_Tried, _Tried | None]] = []
    for check in (each.id for each in packet.manifest.checks if each.id in checks):
        own = [each for each in tried if each.case.check == check]
        taken = {input_text(each.case) for each, _ in pairs}
        pairs += [(each, _twin(each, own)) for each in _best(own, failed, taken)]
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

    def run(self, cases: Sequence[Case]) -> list[_Tried]:
        if not cases or self.seconds_left <= 0:
            return []
        run = run_checks(
            self.packet, self.submission.for_cases(cases), seconds=self.seconds_left, retry=False
        )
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
    passing = (each for each in tried if each.outcome.status == "pass" and input_text(each.case) != text)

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
            exchanges=[
                made.model_dump(exclude_defaults=True) for made in each.run.exchanges.get(case.id, ())
            ],
            lines=traced[case.id].lines if case.id in traced else {},
        )

    for failure, twin in (pair for pair in pairs if repeats(pair[0])):
        yield Example(
            **dict(sample(failure, twin)),
            check=failure.case.check,
            kind=failure.case.kind,
            reason=failure.outcome.reason,
            origin="variation" if failure.case.id.startswith(VARIED) else "draw",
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
