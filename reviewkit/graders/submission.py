"""The object that a check is given."""

import contextlib
import math
import posixpath
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

from reviewkit.files import Tree, decode
from reviewkit.graders.cases import Case
from reviewkit.graders.commands import Build, CommandRun, Copy
from reviewkit.graders.comparing import same_json
from reviewkit.graders.endpoints import Endpoint, listen_in
from reviewkit.graders.entry import Entry, Start
from reviewkit.graders.findings import (
    LEAKED_CREDENTIAL,
    UNWATCHED,
    Evidence,
    Failure,
    Lead,
    NotBuilt,
    Note,
    NotReached,
    NotStarted,
    Sentence,
    Undecided,
    Unobserved,
    require,
)
from reviewkit.graders.journal import Journal, SharedService, SharedWork, Trail
from reviewkit.graders.retries import Tries
from reviewkit.graders.rows import Answer, Rows, run_rows, trace_rows
from reviewkit.graders.talks import ModelLine, attending, overruled
from reviewkit.leaks import find_credentials
from reviewkit.sandbox.calls import Call
from reviewkit.sandbox.folder import Folder
from reviewkit.sandbox.limits import Breach
from reviewkit.sandbox.sandbox import Sandbox
from reviewkit.sandbox.shell import mend_scripts
from reviewkit.sandbox.sources import without_leftovers

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")
Overlay = Mapping[str, str | bytes | None]

_WRONG_ANSWER = Sentence("The function returned the wrong value.")
_NOT_A_NUMBER = Sentence("The measured value is not a finite number.")


@dataclass(eq=False, repr=False)
class Submission:
    """A candidate's files, and the ways to run them, for either the public or the hidden cases."""

    files: Tree
    entry: Entry
    sandbox: Sandbox
    cases: Sequence[Case] = ()
    """Every case of this run, in the order that rows are served."""
    handout: Tree = field(default_factory=dict)
    """The files that the candidate was given."""
    logs: Tree = field(default_factory=dict)
    """Coding agents' logs that came with the work. They are not among `files`, and no run sees them."""
    prepared: Tree = field(default_factory=dict)
    """What the packet's `setup` made. It is laid over every copy."""
    evidence: list[Evidence] = field(default_factory=list)
    holds: set[str] = field(default_factory=set)
    breaches: set[Breach] = field(default_factory=set)
    weak_seal: bool = False
    """Set by a grader that has to put the answers inside the sandbox."""
    built: Build | None = None
    """What `[entry] build` left. Every copy starts from it."""
    start: Start | None = None
    """How it starts, where the work or a lead says that and not the packet."""
    obstacle: str = ""
    """Why nothing can run yet, such as an install that failed. A check that runs nothing is not held up."""
    caveat: str = ""
    """How what was installed differs from what the work asked for. Its failures then wait for a person."""
    no_start: str = ""
    """What was found instead, if the work had to say how it starts and does not."""
    leads: list[Lead] = field(default_factory=list)
    journal: Journal = field(default_factory=Journal)
    shared_work: SharedWork = field(default_factory=SharedWork, init=False)

    def for_cases(self, cases: Sequence[Case]) -> "Submission":
        """The same files and build for other cases, with nothing kept of what any run said."""
        blank: dict[str, Any] = {"evidence": [], "holds": set(), "breaches": set(), "leads": []}
        if line := ModelLine.of(self.sandbox):
            blank["sandbox"] = replace(self.sandbox, offered=line.for_cases(self.files, cases))
        return replace(self, cases=cases, weak_seal=False, journal=self.journal.anew(), **blank)

    def include(self, part: "Submission") -> None:
        """Take in what was reported of a copy that `for_cases` made."""
        self.evidence += [each for each in part.evidence if each not in self.evidence]
        self.leads += [each for each in part.leads if each not in self.leads]
        self.holds |= part.holds
        self.breaches |= part.breaches
        self.weak_seal |= part.weak_seal
        self.journal.used(part.journal.usage)

    def text(self, name: str) -> str:
        """A submitted file's text, or nothing if there is no such file."""
        return decode(self.files.get(name, b""))

    # Function rows

    def call(self, case: Case, endpoints: Sequence[Endpoint] = ()) -> Any:
        """What the function returned for this case's `args`. A throw, a hang or an exit fails the case.

        With `endpoints`, such as a scripted model, the call has a process of its own that can reach them.
        """
        heard = listen_in(endpoints)
        rows = run_rows(self, [case], endpoints=endpoints) if endpoints else self._rows
        self.journal.note_start(rows.has_loaded)
        answer = rows.answers[case.id]
        self.journal.trail.transcript += heard()
        self.journal.trail.hear(*answer.talks)
        self.journal.trail.doubts += [answer.doubt] if answer.doubt else []
        try:
            return answer.returned()
        except Failure as failure:
            raise failure.expecting(case.expect) from None

    def expect(self, case: Case, reason: str = _WRONG_ANSWER) -> None:
        """Fail the case unless the function returns its `expect`."""
        got = judged = self.call(case)
        if self.entry.extra_fields == "ignore" and isinstance(got, dict) and isinstance(case.expect, dict):
            judged = {key: got[key] for key in case.expect if key in got}
        require(same_json(judged, case.expect, case.tolerance), reason, expected=case.expect, got=got)

    @property
    def calls(self) -> Sequence[Call]:
        """The calls made from loading onward, over all of this run's rows. Needs `watch` in `[entry]`."""
        if not self.entry.watch:
            raise RuntimeError("set watch = true under [entry] to see calls")
        if not self.sandbox.can_watch or "calls" in self._rows.breaches:
            raise Unobserved(UNWATCHED)
        return self._rows.calls

    def call_traced(self, args: Sequence[Any]) -> Answer:
        """Call the function on any arguments, and see what it prints and which lines it runs."""
        return self.trace_calls([args])[0]

    def trace_calls(self, calls: Iterable[Sequence[Any]]) -> list[Answer]:
        """`call_traced` for many lists of arguments, in one process."""
        return trace_rows(self, calls)

    @property
    def _rows(self) -> Rows:
        with self.shared_work.claim(Rows) as trail:
            if trail is None:
                trail = Trail(run_rows(self, [case for case in self.cases if case.args is not None]))
                self.shared_work.done[Rows] = trail
                self.breaches |= trail.result.breaches
        rows: Rows = trail.result
        self.journal.note_start(rows.has_loaded)
        return rows

    # Commands and services

    @contextlib.contextmanager
    def folder(self) -> Iterator[Folder]:
        """A new working folder as every run starts from it: the files or their build, and then `prepared`."""
        if self.obstacle or (self.built and not self.built.ok):
            self.journal.note_start(False)
            self.journal.trail.doubts += [self.built.doubt] if self.built and self.built.doubt else []
            raise NotBuilt(self.built.output) if self.built else NotStarted(self.obstacle)
        self.journal.threads.add(threading.get_ident())
        prepared = self._in_project(self.prepared)
        base = self.built.path if self.built else None
        sources = {} if base or self.sandbox.image else without_leftovers(self.files, self.handout)
        files = sources | prepared
        with self.sandbox.folder(files, base=base) as folder:
            mend_scripts(folder, files)
            folder.link_modules(sources if self.start else ())
            yield folder

    @contextlib.contextmanager
    def copy(self, files: Overlay | None = None, *, empty: bool = False) -> Iterator[Copy]:
        """A fresh copy with `files` laid over it; None removes a path. With `empty`, it has only `files`."""
        with self.sandbox.folder({}) if empty else self.folder() as folder:
            stamps = folder.stamps() if self.built or self.start else {}
            sources = self.files.keys() | self._in_project(self.prepared).keys()
            products = {name: stamps[name] for name in stamps.keys() - sources}
            folder.write((files or {}) if empty else self._in_project(files or {}))
            yield Copy(self, folder, products, files=files or {}, empty=empty)

    def _in_project(self, files: Mapping[str, T]) -> dict[str, T]:
        home = self.start.folder if self.start else ""
        return {posixpath.join(home, name): content for name, content in files.items()}

    def command_for(self, argv: Sequence[str]) -> Sequence[str]:
        """What is run when a check asks for `argv`. With none, that is whatever starts the work."""
        argv = argv or self.entry.command
        if not argv and self.no_start:
            self.journal.note_start(False)
            raise NotStarted(self.no_start)
        if not argv:
            raise TypeError('give a command, or set `command` or start = "any" under [entry]')
        arguments = self.entry.arguments_in([*map(str, argv)]) if self.start and self.start.line else None
        return [*self.start.command, *arguments] if self.start and arguments is not None else argv

    def run(
        self,
        *argv: str,
        files: Overlay | None = None,
        env: Mapping[str, str] | None = None,
        endpoints: Sequence[Endpoint] = (),
        watch: bool = False,
        stdin: str | bytes = b"",
    ) -> CommandRun:
        """Run one command in a fresh copy. With none, start the work as it says it starts."""
        with self.copy(files) as copy:
            return copy.run(*argv, env=env, endpoints=endpoints, watch=watch, stdin=stdin)

    @contextlib.contextmanager
    def serve(
        self,
        *argv: str,
        files: Overlay | None = None,
        env: Mapping[str, str] | None = None,
        endpoints: Sequence[Endpoint] = (),
        shared: bool = False,
    ) -> Iterator["httpx.Client"]:
        """Start a service, and give a client that reaches only it. With no command, the work says how.

        With `shared`, the later cases of this check use the same start, unless it dies or stalls.
        """
        journal = self.journal
        if not (shared and journal.case):
            with self.copy(files) as copy, copy.serve(*argv, env=env, endpoints=endpoints) as client:
                yield client
            return
        settings = (dict(files or {}), dict(env or {}), list(endpoints))
        if argv in journal.shared and journal.shared[argv].settings != settings:
            journal.stop_service(argv)
        if argv not in journal.shared:
            cases = sum(case.check == journal.case.check for case in self.cases)
            with contextlib.ExitStack() as stack:
                copy = stack.enter_context(self.copy(files))
                service = stack.enter_context(copy.start(argv, env, ".", endpoints, cases))
                journal.shared[argv] = SharedService(settings, service, stack.pop_all())
        service = journal.shared[argv].service
        try:
            with service.visit() as client:
                yield client
        finally:
            if not service.process.running:
                journal.stop_service(argv)

    def observe(self, run: CommandRun, env: Mapping[str, str]) -> None:
        """Take note of a command that has ended."""
        if run.breach:
            self.breaches.add(run.breach)
        # A pipeline ends well though a program in it could not start, and then makes nothing.
        if run.succeeded and run.stderr and not run.stdout.strip() and not any(run.written.values()):
            self.journal.trail.said.append(run.stderr[-4000:])
        if any(find_credentials(value) and run.reveals(value) for value in env.values()):
            self.hold_for_credential()

    # What a check reports

    def measure(self, value: float, interval: tuple[float, float] | None = None) -> None:
        """Give this case's value, for a check with a `metric`. The mean over its cases counts."""
        if isinstance(value, bool):
            raise TypeError("measure takes a number, and not a bool")
        require(math.isfinite(value), _NOT_A_NUMBER, got=Note(value))
        bounds = None if interval is None else (float(interval[0]), float(interval[1]))
        self.journal.trail.measured = float(value), bounds

    def show(self, evidence: Evidence) -> None:
        """Put evidence in the report. What a hidden run shows is dropped."""
        if evidence not in self.evidence:
            self.evidence.append(evidence)

    def lead(self, message: str, file: str = "", line: int = 0) -> None:
        """Give reviewers a place to look. It changes no score, and a hidden run's leads are dropped."""
        if (lead := Lead(message=message, file=file, line=line)) not in self.leads:
            self.leads.append(lead)

    def hold_for_credential(self) -> None:
        """Keep the verdict from `advance` until there is a clean attempt."""
        self.holds.add(LEAKED_CREDENTIAL)

    # Sharing work, and trying it again

    def once(self, work: Callable[..., T], *args: Hashable) -> T:
        """`work(submission, *args)`, done once however many cases ask for it. A failure is kept too."""
        key, journal = (work, args), self.journal
        with self.shared_work.claim(key) as trail:
            if trail is None:
                if journal.is_out_of_time:
                    raise NotReached
                purpose = f"{journal.case and journal.case.id} shares {len(self.shared_work.done)}"
                subject = getattr(work, "__qualname__", ""), args
                trail = self.try_with_retries(
                    purpose, lambda: work(self, *args), is_verdict=False, subject=subject
                )
                if isinstance(trail.error, Failure | Undecided | None):
                    self.shared_work.done[key] = trail
        journal.trail.include(trail)
        if trail.error:
            raise trail.error
        return trail.result  # type: ignore[no-any-return]

    def try_with_retries(
        self, purpose: str, work: Callable[[], object], is_verdict: bool = True, subject: object = None
    ) -> Trail:
        """Do some work, and do it again while the machine may have spoiled it. This is the grader's to call.

        With `is_verdict`, work that raises nothing has passed, and only a signal is reason to doubt that.
        A model's replies are recorded under `subject`, if the purpose may be another in a regrade.
        """
        tries = Tries(self.journal.patience)
        shared = self.shared_work
        kept, shown, breaches = len(shared.done), len(self.evidence), set(self.breaches)
        while True:
            trail = self._try(purpose, work, subject or purpose)
            runs = trail.runs
            if is_verdict and not trail.error:  # A program that is killed may seem to refuse.
                runs = [run for run in runs if run.disturbed and run.disturbed.cause == "signal"]
            if not tries.again(runs):
                break
            self.journal.stop_services()
            shared.done = dict(list(shared.done.items())[:kept])
            del self.evidence[shown:]
            self.breaches &= breaches
        trail.doubts += [tries.doubt] if tries.doubt else []
        for run in trail.runs:
            self.journal.used(run.shares)
            self.breaches |= {run.breach} if run.breach else set()
            trail.said += [run.stderr[-4000:]] if run.refused else []
        trail.runs = []
        return trail

    def _try(self, purpose: str, work: Callable[[], object], subject: object) -> Trail:
        journal, trail = self.journal, Trail()
        outer = self.sandbox, journal.unobserved, journal.trail
        sandbox = journal.sandbox(self.sandbox, purpose).observed(lambda run: trail.runs.append(run))
        self.sandbox, journal.unobserved, journal.trail = sandbox, journal.unobserved or self.sandbox, trail
        try:
            with attending(sandbox, subject) as talk:
                trail.result = work()
        except (Exception, SystemExit) as error:
            trail.error = error
        finally:
            for started in {each.shows_a_start for each in trail.transcript} - {None}:
                journal.note_start(bool(started))
            self.sandbox, journal.unobserved, journal.trail = outer
        trail.hear(talk)
        trail.error = overruled(trail.error, trail.talks)
        return trail
