"""Inside the sandbox: run test files with pytest or unittest, and report each test on the channel."""

import importlib.util
import os
import sys
import unittest
from json import dumps
from pathlib import Path
from typing import Any

runner, *files, requests_descriptor, replies_descriptor = sys.argv[1:]
token = os.fdopen(int(requests_descriptor)).readline().strip()
replies = os.fdopen(int(replies_descriptor), "w", buffering=1)
tree = str(Path.cwd())
del sys.argv[1:]


def report(test: str, status: str, detail: object = "") -> None:
    replies.write(f"\n{token}{dumps([test, status, str(detail)])}\n")


def open_the_tree() -> None:
    """Called once the runner is loaded, so that nothing in the tree can stand in for a part of it."""
    sys.path.insert(0, tree)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [tree, os.environ.get("PYTHONPATH")]))
    report("", "ready")


class PytestPlugin:
    def pytest_load_initial_conftests(self) -> None:
        open_the_tree()

    def pytest_itemcollected(self, item: Any) -> None:
        report(item.nodeid, "missing")

    def pytest_collectreport(self, report: Any) -> None:
        self.pytest_runtest_logreport(report)

    def pytest_runtest_logreport(self, report: Any) -> None:
        note_pytest_phase(report)


def note_pytest_phase(phase: Any) -> None:
    # A test passes only once it is torn down, and an earlier failure or skip outranks that.
    if not phase.passed or phase.when == "teardown":
        report(phase.nodeid, phase.outcome, phase.longreprtext)


def run_pytest() -> None:
    for name in ("pdb", "pytest"):  # pytest would load pdb late, and so from the tree.
        importlib.import_module(name)
    options = ["--rootdir=.", "--confcutdir=.", "--continue-on-collection-errors", "-pno:cacheprovider"]
    sys.modules["pytest"].main([*options, "--tb=short", *files], plugins=[PytestPlugin()])


class Result(unittest.TestResult):
    def __init__(self, names: dict[str, str]) -> None:
        super().__init__()
        self.names = names

    def stopTest(self, test: unittest.TestCase) -> None:
        self.flush()
        # A test that was interrupted is stopped too, but it has not passed.
        report(self.names[test.id()], "passed" if sys.exc_info()[1] is None else "failed")

    def flush(self) -> None:
        failed = [*self.errors, *self.failures, *((test, "") for test in self.unexpectedSuccesses)]
        for status, found in (("failed", failed), ("skipped", [*self.skipped, *self.expectedFailures])):
            for test, detail in found:
                own = getattr(test, "test_case", test).id()
                # What befalls "setUpClass (module.Class)" befalls every test below it.
                scope = own.partition(" (")[2].removesuffix(")") + "."
                for each in [own] if own in self.names else [i for i in self.names if i.startswith(scope)]:
                    report(self.names[each], status, detail)
        self.errors, self.failures, self.skipped = [], [], []
        self.expectedFailures, self.unexpectedSuccesses = [], []


def load(file: Path) -> Any:
    """Import a test file so that `helper`, `.helper` and `tests.helper` all find its neighbour."""
    folder = file.parent
    parts = folder.relative_to(tree if folder.is_relative_to(tree) else folder.parent).parts
    sys.path[:] = [str(folder), *sys.path, str(folder.parent)]
    if parts and not folder.is_relative_to(tree) and folder.name not in sys.modules:
        # The tree may have a package of the same name, so this one covers both.
        spec = importlib.util.spec_from_file_location(folder.name, folder / "__init__.py")
        assert spec and spec.loader
        package = sys.modules[folder.name] = importlib.util.module_from_spec(spec)
        package.__path__ = [str(folder), str(Path(tree, folder.name))]
        if (folder / "__init__.py").is_file():
            spec.loader.exec_module(package)
    spec = importlib.util.spec_from_file_location(".".join([*parts, file.stem]), file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def tests_in(suite: Any) -> list[unittest.TestCase]:
    return [test for each in suite for test in tests_in(each)] if hasattr(suite, "addTest") else [suite]


def run_unittest() -> None:
    open_the_tree()
    loaded = []
    for file in files:
        report(file, "missing")
    for file in files:
        try:
            suite = unittest.TestLoader().loadTestsFromModule(load(Path(tree, file).resolve()))
        except BaseException as error:
            report(file, "skipped" if isinstance(error, unittest.SkipTest) else "failed", repr(error))
            continue
        names = {test.id(): "::".join([file, *test.id().split(".")[-2:]]) for test in tests_in(suite)}
        for name in names.values():
            report(name, "missing")
        report(file, "loaded")
        loaded.append((suite, Result(names)))
    for suite, result in loaded:
        suite.run(result)
        result.flush()


run_pytest() if runner == "pytest" else run_unittest()
os._exit(0)  # A thread that a test left behind must not use up the run's time.
