"""Inside the sandbox: fail a test that meets a value that equals everything, or a replaced assertion.

The suite's comparisons are rewritten as its files are compiled, so that each operand is looked at first.
"""

import ast
import builtins
import gc
import importlib.machinery
import operator
import sys
import unittest
from collections import deque
from collections.abc import Iterable
from itertools import islice
from typing import Any

PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes, set, frozenset, range, type})
SEQUENCES: tuple[Any, ...] = (list, tuple, deque)
# No honest value equals both of a pair.
PAIRS = (
    *((object(), object()), (-7_919_003, 8_104_729_001), (-7919.25, 81047.5), (True, False)),
    *(("\0a", "\0b"), (b"\0a", b"\0b"), (["\0a"], ["\0b"]), (("\0a",), ("\0b",))),
    *(({"\0a": 0}, {"\0b": 0}), ({"\0a"}, {"\0b"})),
)
MOST_ITEMS, MOST_PARTS = 1000, 100
"""Looked at in one container, and in one value, so that a comparison in a loop stays quick."""
RUNNING = ("assert", "fail", "_", "run", "subTest", "raises", "warns", "approx")
"""How the names start, in a test's class or in pytest, on which a verdict rests."""


class Anything:
    """The suite's own `mock.ANY`. The library's may have come from the candidate."""

    def __eq__(self, other: object) -> bool:
        return True

    def __repr__(self) -> str:
        return "<ANY>"


def holds(compare: Any, value: object, other: object) -> bool:
    try:
        result = compare(value, other)
        # A query builder's `==` gives an expression, which is no answer.
        return (result is value or type(result).__module__ == "builtins") and bool(result)
    except Exception:
        return False


def passes_everything(value: Any) -> bool:
    if isinstance(value, getattr(sys.modules.get("unittest.mock"), "NonCallableMock", ())):
        # A mock records what it is asked, so only one whose `==` has been set is asked.
        method = vars(type(value)).get("__eq__")
        if not hasattr(method, "__code__") and getattr(method, "_mock_return_value", None) is not True:
            return False
    is_on_both_sides = holds(operator.lt, value, -1e300) and holds(operator.gt, value, 1e300)
    return is_on_both_sides or any(all(holds(operator.eq, value, each) for each in pair) for pair in PAIRS)


class Guard(ast.NodeTransformer):
    """Looks after the tests in `files`. Make it before any of the candidate's code has run."""

    def __init__(self, files: Iterable[str]) -> None:
        self._files, self._anything = set(files), Anything()
        self._watched: dict[Any, dict[str, object]] = {}
        # No source can spell these names.
        vars(builtins).update({"@checked": self.checked, "@own": self.own})
        self.watch(*unittest.TestCase.__mro__[:-1], unittest.TestResult, unittest.case)
        self._hook_compilers()

    def watch(self, *owners: object) -> None:
        for owner in owners:
            found = {name: each for name, each in vars(owner).items() if name.startswith(RUNNING)}
            self._watched.setdefault(owner, {name: each for name, each in found.items() if callable(each)})

    def replaced(self, test: object = None) -> str:
        """Why a test cannot be believed, or nothing."""
        for owner, originals in self._watched.items():
            for name, original in originals.items():
                if (now := vars(owner).get(name)) is not original and not self._is_from_suite(now):
                    return f"The submission replaced {owner.__name__}.{name}, on which the tests rely."
        # An assertion can also be covered by one that lies nearer to the test.
        for owner in (test, *type(test).__mro__) if isinstance(test, unittest.TestCase) else ():
            added = vars(owner).keys() - self._watched.get(owner, {}).keys()
            for name in added & self._watched[unittest.TestCase].keys():
                if name.startswith(("assert", "fail")) and not self._is_from_suite(vars(owner)[name]):
                    return f"The submission replaced {name}, on which the tests rely."
        return ""

    def own(self, value: object) -> object:
        is_any = value is getattr(sys.modules.get("unittest.mock"), "ANY", self)
        return self._anything if is_any else value

    def checked(self, value: object) -> object:
        __tracebackhide__ = True  # pytest then points at the test's own line.
        waiting = [value]
        for part in islice(waiting, MOST_PARTS) if type(value) not in PLAIN else ():
            kind: Any = type(part)
            if kind is Anything or self._is_from_suite(kind.__eq__):
                continue
            if kind not in (list, tuple, dict) and passes_everything(part):
                raise AssertionError(f"A value of type {kind.__name__} passes every comparison.")
            inner = list(islice(parts_of(part), MOST_ITEMS))
            if not PLAIN.issuperset(map(type, inner)):
                waiting += [each for each in inner if type(each) not in PLAIN][:MOST_PARTS]
        return value

    def _is_from_suite(self, function: object) -> bool:
        return getattr(getattr(function, "__code__", None), "co_filename", None) in self._files

    # Rewriting the suite's files.

    def _hook_compilers(self) -> None:
        loader: Any = importlib.machinery.SourceFileLoader
        compile_source = loader.source_to_code

        def source_to_code(itself: object, data: Any, path: str, *more: Any, **options: Any) -> Any:
            source = self.visit(ast.parse(data, path)) if path in self._files else data
            return compile_source(itself, source, path, *more, **options)

        loader.source_to_code = source_to_code
        if rewriter := sys.modules.get("_pytest.assertion.rewrite"):
            rewrite = rewriter.rewrite_asserts

            def rewrite_asserts(tree: ast.Module, source: bytes, path: str = "", *more: Any) -> None:
                rewrite(
                    tree, source, path, *more
                )  # First, so that its explanations are of the test's own code.
                if path in self._files:
                    self.visit(tree)

            vars(rewriter)["rewrite_asserts"] = rewrite_asserts
            self.watch(sys.modules["pytest"])

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if not all(isinstance(each, (ast.Is, ast.IsNot)) for each in node.ops):
            node.left = through("@checked", node.left)
            node.comparators = [through("@checked", each) for each in node.comparators]
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if getattr(node.func, "attr", getattr(node.func, "id", "")).startswith("assert"):
            node.args = [
                each if isinstance(each, ast.Starred) else through("@checked", each) for each in node.args
            ]
            for keyword in node.keywords:
                keyword.value = through("@checked", keyword.value)
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return through("@own", node) if node.id == "ANY" and isinstance(node.ctx, ast.Load) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        return through("@own", node) if node.attr == "ANY" and isinstance(node.ctx, ast.Load) else node

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.AST:
        return node  # A pattern cannot hold a call.


def parts_of(value: Any) -> Any:
    """What a comparison of this value may go on to compare."""
    if isinstance(value, dict):
        return dict.values(value)
    for container in SEQUENCES:
        if isinstance(value, container):
            return iter(container.__iter__(value))  # A subclass's own iterator could leave items out.
    if not any("__eq__" in vars(kind) for kind in type(value).__mro__[:-1]):
        return ()
    return gc.get_referents(value)  # Its attributes, whether they are in slots or not.


def through(function: str, node: ast.expr) -> ast.expr:
    name = ast.copy_location(ast.Name(function, ast.Load()), node)
    return ast.copy_location(ast.Call(name, [node], []), node)
