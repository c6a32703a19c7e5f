"""The object that a check is given."""

import contextlib
import functools
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from reviewkit.files import Tree, decode
from reviewkit.graders.cases import Case, same_json
from reviewkit.graders.commands import Build, CommandRun, Copy
from reviewkit.graders.endpoints import Endpoint
from reviewkit.graders.entry import Entry as Entry
from reviewkit.graders.findings import (
    LEAKED_CREDENTIAL,
    UNWATCHED,
    Evidence,
    Failure,
    Note,
    Sentence,
    Unobserved,
    require,
)
from reviewkit.graders.rows import Rows, run_rows
from reviewkit.leaks import find_credentials
from reviewkit.sandbox.calls import Call
from reviewkit.sandbox.limits import Breach
from reviewkit.sandbox.sandbox import Sandbox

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
    prepared: Tree = field(default_factory=dict)
    """What the packet's `setup` made. It is laid over every copy."""
    evidence: list[Evidence] = field(default_factory=list)
    holds: set[str] = field(default_factory=set)
    breaches: set[Breach] = field(default_factory=set)
    weak_seal: bool = False
    """Set by a grader that has to put the answers inside the sandbox."""
    built: Build | None = None
    """What `[entry] build` left. Every copy starts from it."""
    measured: tuple[float, tuple[float, float] | None] | None = field(default=None, init=False)
    """What the case in hand gave to `measure`."""
    _memo: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def for_cases(self, cases: Sequence[Case]) -> "Submission":
        """The same files and build for other cases, with nothing kept of any run."""
        return Submission(
            self.files, self.entry, self.sandbox, cases, self.handout, self.prepared, built=self.built
        )

    def measure(self, value: float, interval: tuple[float, float] | None = None) -> None:
        """Give this case's value, for a check with a `metric`. The mean over its cases counts."""
        require(math.isfinite(value), _NOT_A_NUMBER, got=Note(value))
        self.measured = float(value), interval and (float(interval[0]), float(interval[1]))

    def text(self, name: str) -> str:
        """A submitted file's text, or nothing if there is no such file."""
        return decode(self.files.get(name, b""))

    def call(self, case: Case) -> Any:
        """What the function returned for this case's `args`. A throw, a hang or an exit fails the case."""
        answer = self._rows.answers[case.id]
        if isinstance(answer, Failure):
            raise Failure(answer.reason, expected=case.expect, got=answer.got)
        return answer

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

    @functools.cached_property
    def _rows(self) -> Rows:
        if self.entry.function is None:
            raise RuntimeError("set function under [entry] to use function rows")
        cases = [case for case in self.cases if case.args is not None]
        watch = self.entry.watch and self.sandbox.can_watch
        files = self.files | self.prepared
        getters = self.entry.extra_fields == "ignore"
        rows = run_rows(self.sandbox, files, self.entry.file, self.entry.function, cases, watch, getters)
        self.breaches |= rows.breaches
        return rows

    @contextlib.contextmanager
    def copy(self, files: Overlay | None = None, *, empty: bool = False) -> Iterator[Copy]:
        """A fresh copy with `files` laid over it; None removes a path. With `empty`, it has only `files`."""
        with self.sandbox.folder({} if empty else self.files | self.prepared) as folder:
            folder.write(files or {})
            yield Copy(self.sandbox, folder, self._observe)

    def run(
        self,
        *argv: str,
        files: Overlay | None = None,
        env: Mapping[str, str] | None = None,
        endpoints: Sequence[Endpoint] = (),
        watch: bool = False,
    ) -> CommandRun:
        """Run one command in a fresh copy."""
        with self.copy(files) as copy:
            return copy.run(*argv, env=env, endpoints=endpoints, watch=watch)

    def once(self, work: Callable[..., T], *args: Hashable) -> T:
        """`work(submission, *args)`, done once however many cases ask for it. A failure is kept too."""
        key = (work, args)
        if key not in self._memo:
            try:
                self._memo[key] = work(self, *args)
            except Failure as failure:
                self._memo[key] = failure
        if isinstance(self._memo[key], Failure):
            raise self._memo[key]
        return self._memo[key]  # type: ignore[no-any-return]

    def show(self, evidence: Evidence) -> None:
        """Put evidence in the report. What a hidden run shows is dropped."""
        if evidence not in self.evidence:
            self.evidence.append(evidence)

    def hold_for_credential(self) -> None:
        """Keep the verdict from `advance` until there is a clean attempt."""
        self.holds.add(LEAKED_CREDENTIAL)

    def _observe(self, run: CommandRun, env: Mapping[str, str]) -> None:
        if run.breach:
            self.breaches.add(run.breach)
        if any(find_credentials(value) and run.reveals(value) for value in env.values()):
            self.hold_for_credential()
