"""Grading with a test suite that a team already has. The tests run beside the candidate's code.

A case's data has `test`, which names one test or the suite's folder, and `runs`, the results that the
reference solution passed for it. Where `runs` is empty, whatever the runner finds under that name must pass.
"""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import get_args

from reviewkit.errors import PacketError
from reviewkit.files import StrPath, Tree, decode, read_tree, stays_inside
from reviewkit.graders.cases import Case
from reviewkit.graders.findings import Failure, Note, NotReached, OverLimit, Sentence, Undecided
from reviewkit.graders.runners import Runner, SuiteRun, run_in_folder
from reviewkit.graders.submission import Submission
from reviewkit.graders.suite_files import handed_out_tests, lay_suite, may_hold_tests, switched_on
from reviewkit.pins import digest_tree
from reviewkit.sandbox.limits import BREACHES

REFERENCE: ContextVar[Callable[[], Submission] | None] = ContextVar("reference", default=None)
"""Set while a packet draws its cases. It gives the reference solution, or the hand-out if there is none."""

Listing = dict[str, list[str]]
"""For each test, the results that must pass: itself, or its parameter sets."""

_REASONS = {
    "failed": Sentence("A test failed."),
    "skipped": Sentence("A test was skipped, which is not a pass."),
    "missing": Sentence("A test never ran to its end."),
}
_listings: dict[tuple[object, ...], Listing | None] = {}


@dataclass(frozen=True)
class Suite:
    """A packet's tests, which replace the candidate's `folder`. Configuration is the hand-out's.

    `source` is a folder of hidden tests under `sealed/`. Without one, the handed-out tests are run in public.
    For tests that lie beside the code, `folder` is the code's folder, such as "." or "src".
    """

    runner: Runner
    source: StrPath | None = None
    folder: str = "tests"

    def __post_init__(self) -> None:
        if self.runner not in get_args(Runner):
            raise PacketError(
                f"{self.runner!r} is not a test runner.", f"Choose {', '.join(get_args(Runner))}."
            )
        is_plain = stays_inside(self.folder) and self.folder == PurePosixPath(self.folder).as_posix()
        if not is_plain and self.folder != ".":
            raise PacketError(f"A suite cannot be put at {self.folder!r}.", "Name a folder, such as tests.")

    def cases(self, check: str, pattern: str = "*") -> list[Case]:
        """A hidden case for each test whose name matches, or one public case for the handed-out tests.

        Call it in `draw`, where the runner can be asked for its tests. Elsewhere, one case stands for all.
        """
        reference = REFERENCE.get()
        listing = self._listing(reference()) if reference else None
        if self.source is None:
            if listing == {}:
                raise PacketError(f"The hand-out has no tests in {self.folder}.", "Check the suite's folder.")
            data = {"test": self.folder, "runs": [each for runs in (listing or {}).values() for each in runs]}
            return [Case(check=check, data=data, label="the handed-out tests", public=True)]
        tests = self._hidden_tests()
        # The digest makes a check with edited tests another check, when cohorts are compared.
        common = {"suite": digest_tree(tests)[:12]}
        if listing is None and tests:
            return [Case(check=check, data={"test": self.folder, "runs": [], "matching": pattern, **common})]
        chosen = {test: runs for test, runs in (listing or {}).items() if self._matches(test, pattern)}
        if not chosen:
            raise PacketError(f"No test in {self.source} matches {pattern!r}.", "Check the path and names.")
        return [
            Case(check=check, data={"test": test, "runs": runs, **common}) for test, runs in chosen.items()
        ]

    def expect(self, submission: Submission, case: Case) -> None:
        """Fail the case unless its test ran and passed, with every one of its parameters."""
        submission.weak_seal = True
        if case.data["test"] == self.folder and not case.data.get("runs"):
            run = submission.once(self._run)
            names = self._found(run, case.data.get("matching", "*"))
        else:
            run = self._run_for_check(submission, case)
            names = case.data.get("runs") or self._results_under(run, case.data["test"])
            if "runs" not in case.data:
                names = [*names, *self._made_at_run_time(submission, run, _file_of(case.data["test"]))]
        for name in names:
            _require_pass(run, name)

    # Asking the runner for its tests.

    def _listing(self, reference: Submission) -> Listing | None:
        """The tests that count, or None if there is no reference and the hand-out cannot load them."""
        trees = (self._tests(reference), reference.files, reference.handout, reference.prepared)
        key = (self.runner, self.folder, reference.sandbox.runtime, *map(digest_tree, trees))
        if key not in _listings:
            has_reference = reference.files != reference.handout
            try:
                _listings[key] = (self._passed_by if has_reference else self._collected_from)(reference)
            except Undecided as fault:
                raise PacketError(fault.reason, f"\n{fault.got}") from None
        return _listings[key]

    def _passed_by(self, reference: Submission) -> Listing:
        run = self._run(reference)
        failing = run.having("failed", "missing")
        tests = self._tests(reference)
        if failing and switched_on(tests) != tests:
            # An `xtest` that the reference fails was switched off in earnest.
            as_shipped = self._run_tests(reference, tests, (), ())
            failing = as_shipped.having("failed", "missing") if run.breach is None else failing
        if failing:
            name = min(failing, key=lambda each: run.statuses.get(each) != "failed")
            why = run.details.get(name) or (BREACHES[run.breach] if run.breach else _REASONS["missing"])
            raise PacketError(
                f"The reference solution fails {name}:\n{why.strip()}\n",
                "Correct the reference or the test, or mark the test as skipped.",
            )
        listing: Listing = {}
        for name in run.having("passed"):
            listing.setdefault(self._test_of(name), []).append(name)
        return {test: sorted(listing[test]) for test in sorted(listing)}

    def _collected_from(self, handout: Submission) -> Listing | None:
        run = self._run(handout)
        if run.breach or any("::" not in name for name in run.having("failed", "skipped", "missing")):
            return None
        # A stub may have other parameter sets than a solution, so only the tests' names are kept.
        return {self._test_of(name): [] for name in sorted(run.statuses.keys() - run.excused)}

    def _test_of(self, result: str) -> str:
        file, separator, rest = result.partition("::")
        return file + separator + (rest.partition("[")[0] if self.runner == "pytest" else rest)

    def _matches(self, test: str, pattern: str) -> bool:
        return any(fnmatchcase(name, pattern) for name in self._spellings(test))

    def _spellings(self, name: str) -> list[str]:
        """A test of node:test may also be named without its groups."""
        file, *titles = name.split("::")
        return [name, f"{file}::{titles[-1]}"] if self.runner == "node" and titles else [name]

    # Running them.

    def _hidden_tests(self) -> Tree:
        assert self.source is not None
        return {
            PurePosixPath(self.folder, path).as_posix(): data
            for path, data in read_tree(Path(self.source)).items()
        }

    def _tests(self, submission: Submission) -> Tree:
        return handed_out_tests(self.folder, submission) if self.source is None else self._hidden_tests()

    def _run(self, submission: Submission, files: Sequence[str] = (), only: Sequence[str] = ()) -> SuiteRun:
        return self._run_tests(submission, switched_on(self._tests(submission)), files, only)

    def _run_tests(
        self, submission: Submission, tests: Tree, files: Sequence[str], only: Sequence[str]
    ) -> SuiteRun:
        """Run some files of the suite, or else all that the runner finds in it."""
        offered = files or sorted(path for path in tests if may_hold_tests(self.runner, path, tests[path]))
        with submission.copy() as copy:
            laid = lay_suite(copy.folder, submission, self.runner, self.folder, tests)
            suite = [path for path in laid if path in tests or path.endswith("conftest.py")]
            run = run_in_folder(
                submission,
                self.runner,
                copy.folder,
                laid,
                offered,
                only=only,
                discover=not files,
                suite=suite,
            )
        submission.journal.note_start(run.has_started)
        submission.journal.patience.has_finished |= bool(run.having("passed"))
        return run

    def _run_for_check(self, submission: Submission, case: Case) -> SuiteRun:
        # With partial credit, a test that hangs must not cost the others of its check either.
        if case in submission.cases and case.check not in submission.journal.partial:
            return submission.once(self._run_check, case.check)
        return self._run_cases(submission, [case])

    def _run_check(self, submission: Submission, check: str) -> SuiteRun:
        return self._run_cases(submission, [each for each in submission.cases if each.check == check])

    def _run_cases(self, submission: Submission, cases: Sequence[Case]) -> SuiteRun:
        """A check's files, run whole. If another test hangs or exits first, its own tests run again alone."""
        tests = self._tests(submission)
        wanted = {name for name in _names_in(cases) if _file_of(name) in tests}
        files = tuple(sorted(set(map(_file_of, wanted))))
        run = submission.once(self._run, files)
        own = {result for name in wanted for result in self._results_under(run, name)}
        unfinished = any(_status_of(run, name) == "missing" for name in own)
        others = {*_names_in(submission.cases), *run.statuses} - wanted - own
        if not unfinished or not any("::" in name and _file_of(name) in files for name in others):
            return run
        if submission.journal.is_out_of_time:
            raise NotReached
        # A subtest runs only inside its parent.
        parents = {name for name in run.statuses if any(each.startswith(f"{name}::") for each in wanted)}
        return self._run(submission, files, sorted(wanted | parents - set(files)))

    # Choosing the results that a case answers for, where no reference listed them.

    def _results_under(self, run: SuiteRun, test: str) -> list[str]:
        if test in run.statuses and self.runner != "node":
            return [test]
        inner = (f"{test}[", f"{test}::")
        found = (
            name
            for name in run.statuses
            if any(each == test or each.startswith(inner) for each in self._spellings(name))
        )
        return [name for name in found if name not in run.excused] or [test]

    def _found(self, run: SuiteRun, pattern: str) -> list[str]:
        """The matching tests, and the files that could hold one but did not load."""
        unloaded = [name for name in run.having("failed", "skipped", "missing") if "::" not in name]
        names = [
            name
            for name in unloaded
            if name == self.folder or fnmatchcase(name, _file_of(pattern)) or "::" not in pattern
        ]
        tests = (name for name in run.statuses if name not in run.excused)
        names += [name for name in tests if self._matches(self._test_of(name), pattern)]
        return names or [self.folder]

    def _made_at_run_time(self, submission: Submission, run: SuiteRun, file: str) -> list[str]:
        """A case stored without `runs` was found in the source, and answers for the rest of its file."""
        source = "\n".join(map(decode, submission.once(self._tests).values()))

        def is_written_out(name: str) -> bool:
            title = self._test_of(name).rpartition("::")[2]
            return any(form in source for form in (f"def {title}(", f'"{title}"', f"'{title}'", f"`{title}`"))

        results = (name for name in run.statuses if name.startswith(f"{file}::") and name not in run.excused)
        return [name for name in results if not is_written_out(name)]


def _names_in(cases: Iterable[Case]) -> list[str]:
    return [
        name for case in cases if "test" in case.data for name in case.data.get("runs") or [case.data["test"]]
    ]


def _file_of(name: str) -> str:
    return name.partition("::")[0]


def _status_of(run: SuiteRun, name: str) -> str:
    return run.statuses.get(name, "missing")


def _require_pass(run: SuiteRun, name: str) -> None:
    status = _status_of(run, name)
    if status == "passed":
        return
    got = Note(f"{name}\n{run.details.get(name) or run.details.get(_file_of(name), '')}".strip())
    if run.breach and status == "missing":
        raise OverLimit(run.breach, got=got)
    raise Failure(_REASONS[status], got=got)
