"""Function rows: call the candidate's function in a sandbox, many rows to a process."""

import contextlib
import json
import secrets
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from reviewkit.graders.cases import Case
from reviewkit.graders.comparing import Double, same_json
from reviewkit.graders.findings import Failure, NotBuilt, Note, NotReached, NotStarted, OverLimit, Sentence
from reviewkit.graders.harnesses import add_script, compiled, node_options, runs_this_python
from reviewkit.graders.retries import Tries
from reviewkit.graders.talks import Talk, attending
from reviewkit.sandbox.backend import Reachable
from reviewkit.sandbox.calls import Call
from reviewkit.sandbox.folder import Folder
from reviewkit.sandbox.limits import Breach
from reviewkit.sandbox.process import Execution, Process

if TYPE_CHECKING:
    from reviewkit.graders.submission import Submission

_NOT_LOADED = Sentence("The entry file could not be loaded.")
_EXITED = Sentence("The process ended without answering.")
_NOT_JSON = Sentence("The function returned something that is not JSON.")
_FAULTS = {
    b"threw": Sentence("The function threw an error."),
    b"unsendable": _NOT_JSON,
    b"unsettled": Sentence("The function returned a promise that never settles."),
    b"long": Sentence("The function's answer is over 4 MB longer than twice the expected one."),
}

_LONGEST_ANSWER = 4 << 20
_BATCH_BYTES = 1 << 18
_SHORTEST_LOAD = 10
_LINGER = 0.25


@dataclass(repr=False)
class Answer:
    """What the function did with one row. Only a traced call has its streams and its lines."""

    result: bytes | Failure
    """The value stays as JSON text until it is asked for, since Python's objects take far more room."""
    row: str = ""
    """The random id under which it was asked for."""
    has_doubles: bool = False
    ended: bool = False
    """Whether the process ended in place of answering."""
    seconds: float = 0
    doubt: Sentence | None = None
    """Why it must not count against the candidate."""
    talks: tuple[Talk, ...] = ()
    """With the model, while the function loaded and while it had this row."""
    lines: dict[str, list[int]] = field(default_factory=dict)
    """By file. The submission's own process reports them, so they are a lead and no proof."""
    stdout: str = ""
    stderr: str = ""

    def returned(self) -> Any:
        """The value. If there is none, this raises the failure."""
        if isinstance(self.result, Failure):
            raise self.result
        try:
            return json.loads(self.result, parse_float=Double if self.has_doubles else float)
        except (ValueError, RecursionError):
            detail = Note("the value is too deep, or has a number of too many digits")
            raise Failure(_NOT_JSON, got=detail) from None

    @property
    def error(self) -> Failure | None:
        try:
            self.returned()
        except Failure as failure:
            return failure
        return None

    @property
    def value(self) -> Any:
        return None if self.error else self.returned()

    def is_expected(self, case: Case) -> bool:
        return not self.error and same_json(self.value, case.expect, case.tolerance)


@dataclass(repr=False)
class Rows:
    """What a function did with a list of rows."""

    answers: dict[str, Answer] = field(default_factory=dict)
    """By case id."""
    calls: list[Call] = field(default_factory=list)
    breaches: set[Breach] = field(default_factory=set)
    has_loaded: bool = False
    """Whether the function was seen to load, in any process."""


def run_rows(
    submission: "Submission", cases: Sequence[Case], trace: bool = False, endpoints: Sequence[Reachable] = ()
) -> Rows:
    """Give each case's `args` to the function. After a hang or an exit, a new process takes the rest.

    Each check has `run_seconds` for its own rows, so that no fault in one can cost another.
    """
    if submission.entry.function is None:
        raise RuntimeError("set function under [entry] to use function rows")
    return _RowServer(submission, cases, trace, endpoints).serve()


def trace_rows(submission: "Submission", calls: Iterable[Sequence[Any]]) -> list[Answer]:
    """Call the function on each list of arguments, and see what it prints and which lines it runs."""
    cases = [Case(id=str(number), args=list(args)) for number, args in enumerate(calls)]
    try:
        answers = run_rows(submission, cases, trace=True).answers
    except (NotBuilt, NotStarted) as failure:
        return [Answer(failure) for _ in cases]
    return [answers[case.id] for case in cases]


class _SentRow(NamedTuple):
    case: Case
    row: str
    longest_answer: int


class _ProcessReport(NamedTuple):
    """What one process did."""

    loaded: Answer
    served: list[tuple[Case, Answer]]
    run: Execution


class _RowServer:
    def __init__(
        self, submission: "Submission", cases: Sequence[Case], trace: bool, endpoints: Sequence[Reachable]
    ) -> None:
        self._endpoints = endpoints
        self._submission, self._journal, self._trace = submission, submission.journal, trace
        self._limits, self._patience = submission.sandbox.limits, submission.journal.patience
        self._row_seconds = min(self._limits.row_seconds, self._limits.run_seconds)
        self._watch = submission.entry.watch and not trace and submission.sandbox.can_watch
        self._is_node = not submission.entry.file.endswith(".py")
        if submission.sandbox.runtime.language != "any":
            self._is_node = submission.sandbox.runtime.language == "node"
        self._rows, self._waiting = Rows(), deque(cases)
        self._spent: defaultdict[str, float] = defaultdict(float)
        self._hangs: Counter[str] = Counter()
        self._own_endings: Counter[str] = Counter()
        self._tries: defaultdict[str, Tries] = defaultdict(lambda: Tries(self._patience))
        self._restarted_for: str | None = None
        self._is_batching = not submission.sandbox.offered  # A call to a model must be known for one row's.
        # The process outlasts what the checks may spend, so that only their own budgets ever end it.
        each = self._limits.run_seconds + 2 * self._row_seconds
        self._load_seconds = max(self._row_seconds, _SHORTEST_LOAD)
        self._process_seconds = self._load_seconds + each * len({case.check for case in cases})

    def serve(self) -> Rows:
        loading = Tries(self._patience)
        while self._has_next():
            loaded, served, run = self._one_process()
            if run.breach == "calls":
                # The rows still deserve their answers. Only the checks that need the calls go without.
                self._rows.breaches.add("calls")
                self._watch = False
                self._waiting.extendleft(case for case, _ in reversed(served))
            elif isinstance(loaded.result, bytes):
                self._conclude(served, run)
            elif not loading.again([run]):
                loaded.doubt = loading.doubt
                self._rows.answers |= dict.fromkeys((case.id for case in self._waiting), loaded)
                self._rows.breaches |= {run.breach} if run.breach else set()
                break
        self._journal.used({"time": max(self._spent.values(), default=0) / self._limits.run_seconds})
        return self._rows

    def _has_next(self, running: float = 0) -> bool:
        """Pass over the rows of checks that have had their time. `running` is the present process's time."""
        is_over = self._patience.seconds_left <= running
        while self._waiting and (is_over or self._is_out_of_time(self._waiting[0].check)):
            self._rows.answers[self._waiting.popleft().id] = Answer(NotReached())
            self._rows.breaches.add("time")
        return bool(self._waiting)

    def _is_out_of_time(self, check: str) -> bool:
        # Hanging rows are waited out for one `run_seconds` in all. After that, a lost check stays lost.
        is_waited_out = self._hangs.total() * self._row_seconds >= self._limits.run_seconds
        is_lost = self._patience.gives_up(self._hangs[check], check in self._journal.partial)
        is_spent = self._spent[check] >= self._limits.run_seconds
        return is_spent or (is_waited_out and is_lost)

    def _one_process(self) -> _ProcessReport:
        # Every process has the same hash seed, so that a restart changes no answer.
        sandbox = self._journal.sandbox(self._submission.sandbox, "rows")
        sandbox = sandbox.limited(run_seconds=self._process_seconds)
        served: list[tuple[Case, Answer]] = []
        with self._submission.folder() as folder, contextlib.ExitStack() as running:
            with attending(sandbox, "load") as loading:
                command, endpoints = self._command(folder), self._endpoints
                process = running.enter_context(
                    sandbox.start(folder, command, services=endpoints, watch=self._watch, channel=True)
                )
                loaded = self._receive(process, "load", self._load_seconds, _LONGEST_ANSWER)
            loaded.talks = (loading,)
            if self._restarted_for:
                self._spent[self._restarted_for] += process.seconds
            if isinstance(loaded.result, bytes):
                self._rows.has_loaded = True
                served = list(self._ask(process, loading))
            last = served[-1][1] if served else loaded
            process.close_channel()
            # A watched process gets a moment to finish what it began, so that a late call is seen.
            run = process.wait(_LINGER) if self._watch and not process.breach else process.stop()
        self._rows.calls += run.calls or ()
        self._journal.used({name: share for name, share in run.shares.items() if name != "time"})
        if not last.ended and run.breach == "time":  # Only a timer outlived the last row.
            run = replace(run, breach=None, disturbed=None)
        if self._trace:
            _assign_output(run, [answer for _, answer in served] or [loaded])
        return _ProcessReport(loaded, served, run)

    def _command(self, folder: Folder) -> list[str]:
        entry = self._submission.entry
        arguments = [entry.file, entry.function or "", "trace" if self._trace else "plain"]
        if not self._is_node:
            if self._trace or not runs_this_python(self._submission.sandbox):
                return ["python", *(["-u"] * self._trace), add_script(folder, "serve_rows.py"), *arguments]
            return ["python", folder.add_tool("serve_rows.pyc", compiled("serve_rows.py")), *arguments]
        if self._trace:
            add_script(folder, "lines_run.cjs")
        options = node_options(folder, self._submission.files)
        return ["node", *options, add_script(folder, "serve_rows.cjs"), *arguments]

    def _ask(self, process: Process, loading: Talk) -> Iterator[tuple[Case, Answer]]:
        """The waiting rows with their answers, for as long as this process can give them."""
        sent: deque[_SentRow] = deque()
        while self._has_next(process.seconds):
            case = self._waiting[0]
            with attending(self._submission.sandbox, case.args, case.id) as talk:
                sent = sent or self._send(process)
                if sent[0].case is not case:
                    return  # The process is busy with a row whose check has had its time.
                answer = self._await_answer(process, sent.popleft())
            answer.talks = (loading, talk)
            yield self._waiting.popleft(), answer
            if answer.ended:
                return

    def _send(self, process: Process) -> deque[_SentRow]:
        """Send the next rows together. They are answered in turn, so each still has a time of its own."""
        # A getter of a returned JavaScript object counts as a field only where extra fields do no harm.
        getters = self._submission.entry.extra_fields == "ignore"
        sent, lines, size, batch = deque[_SentRow](), [], 0, secrets.token_hex(8)
        for number, case in enumerate(self._waiting):
            if self._is_out_of_time(case.check):
                continue
            row, most = f"{batch}-{number}-", _LONGEST_ANSWER + 2 * len(json.dumps(case.expect))
            sent.append(_SentRow(case, row, most))
            lines.append(json.dumps({"row": row, "args": case.args, "getters": getters, "most": most}))
            size += len(lines[-1])
            if size > _BATCH_BYTES or not self._is_batching:
                break
        process.send("\n".join(lines).encode())
        return sent

    def _await_answer(self, process: Process, request: _SentRow) -> Answer:
        started = process.seconds
        answer = self._receive(process, request.row, started + self._row_seconds, request.longest_answer)
        answer.seconds = process.seconds - started
        if not answer.ended:
            self._spent[request.case.check] += answer.seconds
            self._patience.has_finished = True
            self._journal.used({"time": answer.seconds / self._row_seconds})
        return answer

    def _receive(self, process: Process, row: str, deadline: float, most: int) -> Answer:
        """The reply to this row. Anything else that the candidate writes to the channel is passed over."""
        lines, start = dict[str, list[int]](), f"{row} ".encode()
        while (line := process.receive(deadline)) is not None:
            what, _, text = line[len(start) :].partition(b" ") if line.startswith(start) else (b"", b"", b"")
            what = b"long" if len(text) > 4 * most else what  # The harness counts characters, not bytes.
            if what == b"lines":
                lines = _lines_run(text, self._submission.files)
            elif what == b"value":
                return Answer(text, row, has_doubles=self._is_node, lines=lines)
            elif what in _FAULTS:
                reason = _NOT_LOADED if row == "load" else _FAULTS[what]
                return Answer(Failure(reason, got=_detail(text)), row, lines=lines)
        if process.breach:
            return Answer(OverLimit(process.breach), row, ended=True)
        unloaded = Failure(_NOT_LOADED, got=Note("the process ended while loading"))
        return Answer(unloaded if row == "load" else Failure(_EXITED), row, ended=True)

    def _conclude(self, served: list[tuple[Case, Answer]], run: Execution) -> None:
        """Keep the answers of one process, and put back the rows that the machine may have spoiled."""
        ended = bool(served) and served[-1][1].ended
        # A lack of space or memory can touch any row. What ends a process touches only its last.
        shortage = run.disturbed if run.disturbed and run.disturbed.cause in ("space", "memory") else None
        meanwhile = replace(run, breach=None, disturbed=shortage)
        again = []
        for case, answer in served[:-1] if ended else served:
            self._rows.answers[case.id] = answer
            if (shortage or run.refused_by_sandbox) and not answer.is_expected(case):
                if self._tries[case.id].again([meanwhile]):
                    again.append(case)
                    self._spent[case.check] -= answer.seconds
                answer.doubt = self._tries[case.id].doubt
        self._restarted_for = None
        if ended and self._deserves_another_try(served, run):
            again.insert(0, last := served[-1][0])
            # The check's other rows follow at once, to show whether it can do this to itself.
            self._waiting = deque(sorted(self._waiting, key=lambda each: each.check != last.check))
        elif ended:
            self._charge(*served[-1])
        self._is_batching &= not (ended and run.breach)
        if run.breach and served and served[-1][0] not in again:
            self._rows.breaches.add(run.breach)
        self._waiting.extendleft(reversed(again))

    def _deserves_another_try(self, served: list[tuple[Case, Answer]], run: Execution) -> bool:
        (case, answer), was_alone = served[-1], len(served) == 1
        if self._is_batching and run.breach not in (None, "time") and self._waiting:
            # A later row may have gone over the limit while this one's answer lay unread.
            return self._patience.retries
        if not was_alone and not run.disturbed and all(each.check == case.check for each, _ in served):
            # A function that works only once in a process would pass every retry.
            self._own_endings[case.check] += 1
            if self._own_endings[case.check] > 1:
                return False
        is_lost = self._hangs[case.check] and case.check not in self._journal.partial
        if is_lost and run.breach == "time" and not (run.disturbed and run.disturbed.certain):
            return False
        tries = self._tries[case.id]
        # An earlier row, of another check perhaps, may have left behind what ended the process.
        again = tries.again([run]) or (self._patience.retries and not was_alone)
        answer.doubt = tries.doubt
        return again

    def _charge(self, case: Case, answer: Answer) -> None:
        """Count a row that ended its process against its own check."""
        self._rows.answers[case.id] = answer
        if isinstance(answer.result, OverLimit) and answer.result.breach == "time":
            self._hangs[case.check] += 1
            self._journal.used({"time": 1})
            self._waiting = deque(sorted(self._waiting, key=lambda each: self._hangs[each.check]))
        else:
            self._spent[case.check] += answer.seconds
            self._restarted_for = case.check


def _lines_run(text: bytes, files: Iterable[str]) -> dict[str, list[int]]:
    try:
        reported = json.loads(text)
        return {name: sorted(map(int, reported[name])) for name in files if reported.get(name)}
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        return {}


def _detail(text: bytes) -> object:
    try:
        said = json.loads(text[:20_000])
    except (ValueError, RecursionError):
        return ...
    return Note(said) if isinstance(said, str) else ...


def _assign_output(run: Execution, answers: list[Answer]) -> None:
    """Give each traced row what it printed. The harness writes a row's id to both streams before calling."""
    for stream in ("stdout", "stderr"):
        text = getattr(run, stream)
        for answer in reversed(answers):
            before, found, own = text.rpartition(answer.row) if answer.row != "load" else ("", "load", text)
            if found:
                setattr(answer, stream, own)
                text = before
