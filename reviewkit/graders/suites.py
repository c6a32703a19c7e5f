"""Grading with a test suite that a team already has. The tests run beside the candidate's code."""

import ast
import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from reviewkit.errors import PacketError
from reviewkit.files import StrPath, Tree, decode, read_tree, stays_inside
from reviewkit.graders.cases import Case
from reviewkit.graders.findings import Failure, Note, Sentence
from reviewkit.graders.runners import Runner, SuiteRun, run_tests
from reviewkit.graders.submission import Submission
from reviewkit.graders.trees import without_litter
from reviewkit.pins import digest_tree
from reviewkit.sandbox.limits import BREACHES

REFERENCE: ContextVar[Callable[[], Submission] | None] = ContextVar("reference", default=None)
"""Set while a packet draws its cases. It gives the reference solution, or the hand-out if there is none."""

_REASONS = {
    "failed": Sentence("A test failed."),
    "skipped": Sentence("A test was skipped, which is not a pass."),
    "missing": Sentence("A test never ran to its end."),
}
_TEST_FILES = {
    "pytest": r"test_.*\.py|.*_test\.py",
    "unittest": r"test.*\.py",
    "node": r".*\.[cm]?js",
}
_CONFIGURATION = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|pyproject\.toml|tox\.ini|setup\.cfg|package\.json)$"
    r"|(^|/)node_modules/|^(__init__|pytest|_pytest|unittest|sitecustomize|usercustomize)(\.pyc?$|/)"
)
_NODE_TEST = re.compile(r"""(?m)^\s*(?:await )?(?:test|it)\(\s*(["'`])((?:(?!\1|\$\{)[^\\\n])+)\1\s*,""")


@dataclass(frozen=True)
class Suite:
    """A packet's tests, which replace the candidate's `folder`. Configuration is the hand-out's.

    `source` is a folder of hidden tests under `sealed/`. Without one, the handed-out tests are run in public.
    """

    runner: Runner
    source: StrPath | None = None
    folder: str = "tests"

    def __post_init__(self) -> None:
        if self.runner not in _TEST_FILES:
            raise PacketError(f"{self.runner!r} is not a test runner.", "Choose pytest, unittest or node.")
        if not stays_inside(self.folder) or self.folder != PurePosixPath(self.folder).as_posix():
            raise PacketError(f"A suite cannot be put at {self.folder!r}.", "Name a folder, such as tests.")

    def cases(self, check: str, pattern: str = "*") -> list[Case]:
        """A hidden case for each test whose name matches, or one public case for the handed-out tests."""
        if self.source is None:
            return [Case(check=check, data={"test": self.folder}, label="the handed-out tests", public=True)]
        files = self._files({})
        names = [name for name in self._names(files) if fnmatchcase(name, pattern)]
        if not names:
            raise PacketError(f"No test in {self.source} matches {pattern!r}.", "Check the path and names.")
        # The digest makes a check with edited tests another check, when cohorts are compared.
        return [Case(check=check, data={"test": name, "suite": digest_tree(files)[:12]}) for name in names]

    def expect(self, submission: Submission, case: Case) -> None:
        """Fail the case unless its test ran and passed, with every one of its parameters."""
        submission.weak_seal = True
        names, wanted = submission.once(self._listing), case.data["test"]
        # A check runs only its own files, so that a hang elsewhere does not cost it.
        asked = {_file_of(each.data.get("test", "")) for each in submission.cases if each.check == case.check}
        files = {file for file in map(_file_of, names) if file in asked or self.folder in asked}
        run = submission.once(self._run, *sorted(files))
        own = [name for name in names if _is_within(name, wanted)]
        if not own:
            raise PacketError(f"The suite has no test {wanted}.", "Check its folder and its file names.")
        # Tests that are made at run time have no case, so every test of their file answers for them.
        unlisted = submission.once(self._unlisted, *sorted(files))
        for name in own:
            results = [each for each in run.statuses if _is_within(each, name)] or [name]
            for result in [*results, *(each for each in unlisted if _file_of(each) == _file_of(name))]:
                _require_pass(run, result)

    def _unlisted(self, submission: Submission, *tests: str) -> list[str]:
        names, ran = submission.once(self._listing), submission.once(self._run, *tests).statuses
        return [each for each in ran if not any(_is_within(each, known) for known in names)]

    def _files(self, handout: Tree) -> Tree:
        if self.source is None:
            return {path: data for path, data in handout.items() if _is_within(path, self.folder)}
        return {f"{self.folder}/{path}": data for path, data in read_tree(Path(self.source)).items()}

    def _listing(self, submission: Submission) -> list[str]:
        return self._names(self._files(submission.handout))

    def _names(self, files: Tree) -> list[str]:
        """The tests, found by reading: what a candidate's code does can then never shorten the list."""
        names = []
        modules = (
            [] if self.runner == "node" else [data for path, data in files.items() if path.endswith(".py")]
        )
        shared = {name: node for data in modules for name, node in _classes_in(decode(data)).items()}
        for path, data in files.items():
            if re.fullmatch(_TEST_FILES[self.runner], leaf := PurePosixPath(path).name):
                found = [
                    f"{path}::{name}" for name in dict.fromkeys(_tests_in(decode(data), self.runner, shared))
                ]
                # A test file that makes all its tests at run time counts as one test.
                names += found or ([path] if "test" in re.split(r"[._-]", leaf) else [])
        return names

    def _run(self, submission: Submission, *tests: str) -> SuiteRun:
        files = without_litter(submission.files)
        kept = {path: data for path, data in files.items() if not self._is_ours(path)}
        restored = {path: data for path, data in submission.handout.items() if self._is_ours(path)}
        laid = kept | restored | submission.prepared | self._files(submission.handout)
        return run_tests(submission, self.runner, laid, tests)

    def _is_ours(self, path: str) -> bool:
        return (
            _is_within(path, self.folder) or path == f"{self.folder}.py" or bool(_CONFIGURATION.search(path))
        )


def _require_pass(run: SuiteRun, name: str) -> None:
    status = run.statuses.get(name, "missing")
    if status != "passed":
        reason = Sentence(BREACHES[run.breach]) if run.breach and status == "missing" else _REASONS[status]
        detail = run.details.get(name) or run.details.get(_file_of(name), "")
        raise Failure(reason, got=Note(f"{name}\n{detail}".strip()))


def _file_of(name: str) -> str:
    return name.partition("::")[0]


def _is_within(name: str, scope: str) -> bool:
    """Whether a test is `scope`, or is in that folder, file or class, or is one of its parameter sets."""
    return (
        name == scope
        or name.startswith((f"{scope}::", f"{scope}["))
        or ("::" not in scope and name.startswith(f"{scope}/"))
    )


def _classes_in(source: str) -> dict[str, ast.ClassDef]:
    try:
        return {node.name: node for node in ast.parse(source).body if isinstance(node, ast.ClassDef)}
    except SyntaxError:
        return {}  # It may be a test's data. A test file that is broken is reported when it is read.


def _tests_in(source: str, runner: Runner, shared: dict[str, ast.ClassDef]) -> Iterator[str]:
    if runner == "node":
        yield from (match[2] for match in _NODE_TEST.finditer(re.sub(r"(?ms)^\s*/\*.*?\*/", "", source)))
        return
    body = ast.parse(source).body
    classes = {node.name: node for node in body if isinstance(node, ast.ClassDef)}
    if runner == "pytest":
        yield from _test_functions(body)
    for name, node in classes.items():
        family = _lineage(node, shared | classes)
        is_case = any(ast.unparse(base).endswith("TestCase") for each in family for base in each.bases)
        if is_case or (runner == "pytest" and name.startswith("Test")):
            yield from (f"{name}::{test}" for each in family for test in _test_functions(each.body))


def _lineage(node: ast.ClassDef, classes: dict[str, ast.ClassDef]) -> list[ast.ClassDef]:
    """A class's ancestors in the suite, and then itself."""
    others = {name: each for name, each in classes.items() if each is not node}
    bases = (others.get(ast.unparse(base).rpartition(".")[2]) for base in node.bases)
    return [*(each for base in bases if base for each in _lineage(base, others)), node]


def _test_functions(body: list[ast.stmt]) -> Iterator[str]:
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith("test"):
            decorators = (ast.unparse(each).partition("(")[0] for each in node.decorator_list)
            if not any(name.endswith("fixture") for name in decorators):
                yield node.name
