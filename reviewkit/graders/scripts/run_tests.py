"""Inside the sandbox: run test files with pytest or unittest, and report each test on the channel."""

import importlib.util
import inspect
import os
import sys
import traceback
import unittest
from json import dumps, loads
from pathlib import Path
from typing import Any


class Order:
    """What the grader asked for, and the way to answer it."""

    def __init__(self, requests: int, replies: int) -> None:
        request = loads(os.fdopen(requests).readline())
        self.runner: str = request["runner"]
        self.files: list[str] = request["files"]
        self.discover: bool = request["discover"]
        self.tree = Path.cwd()
        self._suite = [str(self.tree / file) for file in request["suite"]]
        self.guard: Any = None
        self._has_started = False
        self._only = set(request["only"])
        self._token = request["token"]
        self._replies = os.fdopen(replies, "w", buffering=1)
        # The runner and its plugins must be the packet's, so the candidate's packages wait.
        self._full_path = list(sys.path)
        if theirs := request["dependencies"]:
            sys.path[:] = [each for each in sys.path if not Path(each).is_relative_to(theirs)]

    def report(self, test: str, status: str, detail: object = "") -> None:
        self._replies.write(f"\n{self._token}{dumps([test, status, str(detail)])}\n")

    def look_back(self, test: str, instance: object) -> None:
        """After a test has run: note what has loaded, and fail the test if its assertions were not real."""
        self.report_start()
        if self.guard and (replaced := self.guard.replaced(instance)):
            self.report(test, "failed", replaced)

    def report_start(self) -> None:
        """Say so, once, if a module of the candidate's has loaded. One that fails to is not kept."""
        for module in [] if self._has_started else list(sys.modules.values()):
            file = str(getattr(module, "__dict__", {}).get("__file__"))
            if file.startswith(f"{self.tree}/") and file not in self._suite and os.path.getsize(file):  # noqa: PTH202
                self._has_started = True
                return self.report("", "started")
        return None

    def watch(self, test_class: type | None) -> None:
        if self.guard and test_class:
            self.guard.watch(*test_class.__mro__[:-1])

    def wants(self, test: str) -> bool:
        return not self._only or test in self._only or test.partition("[")[0] in self._only

    def open_the_tree(self) -> None:
        """Called once the runner is loaded, so that nothing in the tree can stand in for a part of it."""
        if self._suite:
            self.guard = importlib.import_module("guard_tests").Guard(self._suite)
        roots = [str(self.tree), *([str(self.tree / "src")] if is_import_root(self.tree / "src") else [])]
        added = [each for each in sys.path if each not in self._full_path]
        sys.path[:] = [*roots, *added, *self._full_path]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*roots, os.environ.get("PYTHONPATH")]))
        self.report("", "ready")


def is_import_root(folder: Path) -> bool:
    """Whether `src` holds top-level modules. It may instead be a package, imported as `src.name`."""
    names = {each.stem for each in folder.glob("*")}
    return bool(names) and names.isdisjoint({"__init__", *sys.stdlib_module_names})


def is_marked_to_skip(*owners: object) -> bool:
    """Whether a unittest decorator on the method or its class says that it need not pass."""
    flags = ("__unittest_skip__", "__unittest_expecting_failure__")
    return any(getattr(owner, flag, False) for owner in owners for flag in flags)


def run_pytest(order: Order) -> None:
    importlib.import_module("pdb")  # pytest would load it late, and so from the tree.
    pytest: Any = importlib.import_module("pytest")
    ours = {order.tree / file for file in order.files}
    targets = (
        [os.path.commonpath([Path(file).parent for file in order.files]) or "."]
        if order.discover
        else order.files
    )

    class Plugin:
        def __init__(self) -> None:
            self.marked: set[str] = set()
            self.met_the_tree = False

        @pytest.hookimpl(hookwrapper=True, tryfirst=True)  # type: ignore[untyped-decorator]
        def pytest_load_initial_conftests(self) -> Any:
            order.open_the_tree()
            for target in targets:
                order.report(target, "missing")
            if fault := (yield).excinfo:
                self.met_the_tree = True
                for target in targets:
                    order.report(target, "failed", "".join(traceback.format_exception(fault[1])[-6:]))

        @pytest.hookimpl(hookwrapper=True, tryfirst=True)  # type: ignore[untyped-decorator]
        def pytest_cmdline_main(self, config: Any) -> Any:
            # Whatever `addopts` says, every test runs, and in this process.
            vars(config.option).update(maxfail=0, stepwise=False, numprocesses=0, dist="no")
            yield

        def pytest_sessionstart(self) -> None:
            self.met_the_tree = True

        def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
            return (order.discover and collection_path.is_file() and collection_path not in ours) or None

        def pytest_collectreport(self, report: Any) -> None:
            if not report.passed:
                order.report(report.nodeid or targets[0], report.outcome, report.longreprtext)

        @pytest.hookimpl(trylast=True)  # type: ignore[untyped-decorator]
        def pytest_collection_modifyitems(self, items: list[Any]) -> None:
            items[:] = [item for item in items if order.wants(item.nodeid)]
            for item in items:
                order.report(item.nodeid, "missing")
                order.watch(getattr(item, "cls", None))
                marks = {mark.name for mark in item.iter_markers()} & {"skip", "skipif", "xfail"}
                if marks or is_marked_to_skip(getattr(item, "cls", None), getattr(item, "function", None)):
                    self.marked.add(item.nodeid)
            for target in targets:
                order.report(target, "loaded")
            if items:
                order.report_start()

        @pytest.hookimpl(tryfirst=True)  # type: ignore[untyped-decorator]
        def pytest_runtest_makereport(self, item: Any, call: Any) -> None:
            if call.when == "call":
                order.look_back(item.nodeid, getattr(item, "instance", None))

        def pytest_runtest_logreport(self, report: Any) -> None:
            # A test passes only once it is torn down, and an earlier failure or skip outranks that.
            if report.skipped or hasattr(report, "wasxfail"):
                status = "excused" if report.nodeid in self.marked else "skipped"
                order.report(report.nodeid, status, report.longreprtext)
            elif report.failed or report.when == "teardown":
                order.report(report.nodeid, report.outcome, report.longreprtext)

    options = ["--rootdir=.", "--confcutdir=.", "--continue-on-collection-errors", "--tb=short"]
    plugin = Plugin()
    pytest.main([*options, "-o", "cache_dir=~/.pytest_cache", *targets], plugins=[plugin])
    if not plugin.met_the_tree:
        order.report("", "unusable")


class Reporter(unittest.TestResult):
    def __init__(self, order: Order, names: dict[str, str]) -> None:
        super().__init__()
        self.order, self.names = order, names

    def stopTest(self, test: unittest.TestCase) -> None:
        self.flush()
        self.order.look_back(self.names[test.id()], test)
        # A test that was interrupted is stopped too, but it has not passed.
        self.order.report(self.names[test.id()], "passed" if sys.exc_info()[1] is None else "failed")

    def flush(self) -> None:
        for test, detail in [
            *self.errors,
            *self.failures,
            *((test, "") for test in self.unexpectedSuccesses),
        ]:
            self._report(test, "failed", detail.removeprefix("Traceback (most recent call last):\n"))
        for test, detail in [*self.skipped, *self.expectedFailures]:
            method = getattr(test, getattr(test, "_testMethodName", ""), None)
            self._report(test, "excused" if is_marked_to_skip(test, method) else "skipped", detail)
        self.errors, self.failures, self.skipped = [], [], []
        self.expectedFailures, self.unexpectedSuccesses = [], []

    def _report(self, test: unittest.TestCase, status: str, detail: str) -> None:
        own = getattr(test, "test_case", test).id()
        # A fault in "setUpClass (module.Class)" counts for every test of that class.
        scope = own.partition(" (")[2].removesuffix(")") + "."
        for each in [own] if own in self.names else [i for i in self.names if i.startswith(scope)]:
            self.order.report(self.names[each], status, detail)


class Loader(unittest.TestLoader):
    def loadTestsFromTestCase(self, testCaseClass: type[unittest.TestCase]) -> unittest.TestSuite:
        # Before Python 3.14, unittest tries to make an abstract class, and the whole file is lost.
        is_abstract = inspect.isabstract(testCaseClass)
        return unittest.TestSuite() if is_abstract else super().loadTestsFromTestCase(testCaseClass)


def load(file: Path, tree: Path) -> Any:
    """Import a test file so that `helper`, `.helper` and `tests.helper` all find its neighbour."""
    folder = file.parent
    parts = folder.relative_to(tree if folder.is_relative_to(tree) else folder.parent).parts
    sys.path[:] = [str(folder), *sys.path, str(folder.parent)]
    if parts and not folder.is_relative_to(tree) and folder.name not in sys.modules:
        # The tree may have a package of the same name, so this one covers both.
        spec = importlib.util.spec_from_file_location(folder.name, folder / "__init__.py")
        assert spec and spec.loader
        package = sys.modules[folder.name] = importlib.util.module_from_spec(spec)
        package.__path__ = [str(folder), str(tree / folder.name)]
        if (folder / "__init__.py").is_file():
            spec.loader.exec_module(package)
    spec = importlib.util.spec_from_file_location(".".join([*parts, file.stem]), file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def tests_in(suite: Any) -> list[unittest.TestCase]:
    return [test for each in suite for test in tests_in(each)] if hasattr(suite, "addTest") else [suite]


def without_bases(found: dict[str, list[unittest.TestCase]]) -> dict[str, list[unittest.TestCase]]:
    """Leave out classes that say `__test__ = False`, and those that a helper holds for others to extend."""
    extended = {
        base.__name__ for tests in found.values() for test in tests for base in type(test).__mro__[1:]
    }

    def is_base(file: str, kind: type) -> bool:
        in_helper = not Path(file).name.startswith("test") and not Path(file).stem.endswith(("test", "tests"))
        return not vars(kind).get("__test__", True) or (in_helper and kind.__name__ in extended)

    return {file: [test for test in tests if not is_base(file, type(test))] for file, tests in found.items()}


def run_unittest(order: Order) -> None:
    order.open_the_tree()
    found = {}
    for file in order.files:
        order.report(file, "missing")
    for file in order.files:
        try:
            found[file] = tests_in(
                Loader().loadTestsFromModule(load((order.tree / file).resolve(), order.tree))
            )
        except unittest.SkipTest as skip:
            order.report(file, "skipped", skip)
        except BaseException as error:
            order.report(file, "failed", "".join(traceback.format_exception_only(error)))
    planned = []
    for file, tests in (without_bases(found) if order.discover else found).items():
        names = {test.id(): "::".join([file, *test.id().split(".")[-2:]]) for test in tests}
        names = {key: name for key, name in names.items() if order.wants(name)}
        for name in names.values():
            order.report(name, "missing")
        order.report(file, "loaded")
        for test in tests:
            order.watch(type(test))
        if tests:
            order.report_start()
        planned.append(
            (unittest.TestSuite(test for test in tests if test.id() in names), Reporter(order, names))
        )
    for suite, result in planned:
        suite.run(result)
        result.flush()


def main() -> None:
    order = Order(*map(int, sys.argv[1:]))
    del sys.argv[1:]
    run_pytest(order) if order.runner == "pytest" else run_unittest(order)
    sys.stderr.flush()
    os._exit(0)  # A thread that a test left behind must not use up the run's time.


if __name__ == "__main__":  # A process pool imports this file again in each worker.
    main()
