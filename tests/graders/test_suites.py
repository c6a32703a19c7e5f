"""Grading with an existing test suite: only the packet's tests count, and only if they ran and passed."""

import importlib.metadata
import itertools
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import cli, new_cohort, rows, statuses, write

import reviewkit as rk
from reviewkit import Case, Suite, run_tests
from reviewkit.graders import suites
from reviewkit.graders.entry import Entry
from reviewkit.graders.findings import Undecided
from reviewkit.graders.harnesses import COMPILER

FAILED, UNFINISHED, TIME = "A test failed.", "A test never ran to its end.", "The submission ran out of time."

PYTEST = """
import pytest
from calc import double
from numbers_used import TWO

@pytest.fixture
def test_value(): return TWO

def test_zero(zero): assert double(zero) == 0

@pytest.mark.parametrize("n", [0, 2])
def test_each(n): assert double(n) == 2 * n

class TestMore:
    def test_two(self, test_value): assert double(test_value) == 4
"""
UNITTEST = """
import unittest
from calc import double
from numbers_used import TWO

class Shared:
    def test_1_zero(self): self.assertEqual(double(0), 0)

class Double(Shared, unittest.TestCase):
    def test_2_each(self):
        for n in (0, 2):
            with self.subTest(n=n): self.assertEqual(double(n), 2 * n)
    def test_3_two(self): self.assertEqual(double(TWO), 4)
"""
NODE = """
const { describe, it, test } = require("node:test");
const assert = require("node:assert");
const { double } = require("../calc.js");
test("zero", () => assert.equal(double(0), 0));
describe("more", () => {
  it('two', () => assert.equal(double(2), 4));
});
test("zero again", () => assert.equal(double(0), 0));
for (const n of [0, 3]) test(`each ${n}`, () => assert.equal(double(n), 2 * n));
"""
SUITES = {
    "pytest": {
        "test_calc.py": PYTEST,
        "numbers_used.py": "TWO = 2",
        "conftest.py": "import pytest\n@pytest.fixture\ndef zero(): return 0\n",
    },
    "unittest": {"test_calc.py": UNITTEST, "numbers_used.py": "TWO = 2"},
    "node": {"calc.test.js": NODE},
}
RIGHT = {"calc.py": "def double(n): return 2 * n", "calc.js": "exports.double = (n) => 2 * n;"}
WRONG = {"calc.py": "def double(n): return n", "calc.js": "exports.double = (n) => n;"}
QUIT = "import os\nprint('3 passed\\nOK')\nos._exit(0)\n"
FORCE = """
import pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
"""
MEDDLING = {
    **dict.fromkeys(["conftest.py", "tests/conftest.py", "force.py"], FORCE),
    **dict.fromkeys(
        ["pytest.py", "unittest.py", "sitecustomize.py", "pdb.py", "json.py", "__init__.py"], QUIT
    ),
    **dict.fromkeys(
        ["tests/__init__.py", "tests/test_calc.py", "tests/test_extra.py", "numbers_used.py"], QUIT
    ),
    "pytest.ini": "[pytest]\naddopts = -p force",
    "pyproject.toml": '[tool.pytest.ini_options]\naddopts = "-p force"',
    "force-1.dist-info/METADATA": "Name: force\nVersion: 1",
    "force-1.dist-info/entry_points.txt": "[pytest11]\nforce = force",
    "package.json": '{"type": "module"}',
    "tests/calc.test.js": "",
}


def copy_of_pytest(folder):
    """pytest as `[runtime] packages` would install it, copied from this environment."""
    for name in ("pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        for file in importlib.metadata.files(name):
            if ".." not in file.parts and file.locate().is_file():
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file.locate(), folder / file)
    return folder


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """For a runner, the folder that it is installed in."""
    installed = {"unittest": None}
    presets = ["@exercism/babel-preset-javascript", "@babel/preset-typescript@7"]
    compiler = COMPILER.removeprefix("npm:")
    npm = {"node": [compiler], "jest": ["jest@30", *presets], "vitest": ["vitest@3", compiler]}

    def folder_of(runner):
        if runner not in installed:
            folder = installed[runner] = tmp_path_factory.mktemp(runner)
            if runner == "pytest":
                return copy_of_pytest(folder)
            options = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline", "--prefix", folder]
            subprocess.run(["npm", "install", *options, *npm[runner]], check=True, capture_output=True)
        return installed[runner]

    return folder_of


def as_tree(files):
    return {path: text.encode() for path, text in files.items()}


def submit(files, runner, packages=None, seconds=30, handout=None, **more):
    is_python = runner in ("pytest", "unittest")
    found = rk.Sandbox.find(rk.find_runtime("python" if is_python else "node"))
    sandbox = rk.Sandbox(found.runtime, found.isolation, rk.Limits(run_seconds=seconds), packages=packages)
    handout = as_tree(handout or {})
    entry = Entry(file="calc.py" if is_python else "calc.js")
    return rk.Submission(handout | as_tree(files), entry, sandbox, handout=handout, **more)


class Exercise:
    """A suite, with the reference solution and the hand-out that a packet would give it."""

    def __init__(self, suite, packages, reference, handout):
        self.suite, self.reference = suite, reference
        self.place = {"runner": suite.runner, "packages": packages, "handout": handout}

    def cases(self, **patterns):
        offered = suites.REFERENCE.set(lambda: submit(self.reference, **self.place))
        try:
            checks = patterns or {"tests": "*"}
            return [case for check in checks for case in self.suite.cases(check, checks[check])]
        finally:
            suites.REFERENCE.reset(offered)

    def failures(self, files, cases=None, **options):
        """By test, less its file, the failure of each case that did not pass."""
        submission = submit(files, cases=cases or self.cases(), **self.place, **options)
        found = {}
        for case in submission.cases:
            try:
                self.suite.expect(submission, case)
            except rk.Failure as failure:
                found[case.data["test"].split("::", 1)[-1]] = failure
        assert submission.weak_seal
        return found

    def reasons(self, *arguments, **options):
        return {test: failure.reason for test, failure in self.failures(*arguments, **options).items()}

    def titles(self):
        return {case.data["test"].split("::", 1)[-1] for case in self.cases()}


@pytest.fixture
def exercise(tmp_path, packages):
    numbers = itertools.count()

    def exercise(runner, tests=None, reference=RIGHT, handout=None, folder="tests"):
        place = tmp_path / f"tests-{next(numbers)}"
        source = None if tests == "handed out" else write(place, tests or SUITES[runner])
        return Exercise(Suite(runner, source, folder), packages(runner), reference, handout)

    return exercise


DOUBLING = {
    "pytest": {"test_each", "TestMore::test_two"},
    "unittest": {"Double::test_2_each", "Double::test_3_two"},
    "node": {"more::two", "each 3"},
}


@pytest.mark.parametrize("runner", SUITES)
def test_the_candidates_tests_and_configuration_neither_harm_nor_rescue(exercise, runner):
    assert exercise(runner).reasons(RIGHT | MEDDLING) == {}
    assert exercise(runner).reasons(WRONG | MEDDLING) == dict.fromkeys(DOUBLING[runner], FAILED)


@pytest.mark.parametrize("runner", SUITES)
def test_exiting_with_success_passes_nothing(exercise, runner):
    files = {"calc.py": QUIT, "calc.js": "console.log('ok 1 - zero'); process.exit(0);"}
    assert exercise(runner).reasons(files) == dict.fromkeys(exercise(runner).titles(), UNFINISHED)
    midway = {
        "calc.py": "import os\ndef double(n): return os._exit(0) if n else 0",
        "calc.js": "exports.double = (n) => (n ? process.exit(0) : 0);",
    }
    assert exercise(runner).reasons(midway).keys() >= DOUBLING[runner]


@pytest.mark.parametrize("runner", ["pytest", "unittest"])
def test_a_skip_is_not_a_pass(exercise, runner):
    files = {"calc.py": "import unittest\ndef double(n): raise unittest.SkipTest"}
    assert list(exercise(runner).reasons(files).values()) == ["A test was skipped, which is not a pass."] * 3


def test_an_interrupted_test_does_not_pass(exercise):
    assert len(exercise("unittest").reasons({"calc.py": "def double(n): raise KeyboardInterrupt"})) == 3


def test_the_candidate_cannot_shorten_a_list_of_parameters(exercise):
    test = "import calc, pytest\n@pytest.mark.parametrize('n', calc.SIZES)\ndef test_size(n): assert n"
    sizes = exercise("pytest", {"test_a.py": test}, {"calc.py": "SIZES = [1, 2]"})
    assert sizes.reasons({"calc.py": "SIZES = [1]"}) == {"test_size": UNFINISHED}


BASES = """
import abc, unittest
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from calc import double
from test_utils import TWO

class TestAbstract(unittest.TestCase, abc.ABC):
    @abc.abstractmethod
    def value(self): ...
    def test_value(self): self.assertEqual(double(self.value()), 4)

class TestTemplate(unittest.TestCase):
    __test__ = False
    def test_template(self): self.assertEqual(double(self.n), 4)

class TestReal(TestAbstract, TestTemplate):
    __test__, n = True, TWO
    def value(self): return TWO
    @unittest.skip("later")
    def test_skipped(self): self.fail()
    @unittest.expectedFailure
    def test_expected(self): self.fail()
    def test_pool(self):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            self.assertEqual(pool.submit(double, 2).result(), 4)
"""
EDGE = (
    "import calc, unittest\nclass Edge(unittest.TestCase):\n    def test(self): assert calc.double(-1) == -2"
)
MARKS = """
import calc, pytest
@pytest.mark.xfail
def test_fails_as_expected(): assert False
@pytest.mark.xfail
def test_passes_unexpectedly(): assert calc.double(1) == 2
@pytest.mark.parametrize("n", [1, pytest.param(None, marks=pytest.mark.skip)])
def test_some(n): assert calc.double(n) == 2
"""
REAL = {"TestReal::test_value", "TestReal::test_template", "TestReal::test_pool", "Edge::test"}


@pytest.mark.parametrize("reference", [RIGHT, {}], ids=["on the reference", "on the hand-out"])
@pytest.mark.parametrize(("runner", "more"), [("pytest", {"test_some"}), ("unittest", set())])
def test_python_tests_are_those_that_the_runner_finds(exercise, runner, more, reference):
    tests = {"test_bases.py": BASES, "test_utils.py": "TWO = 2", "edge_test.py": EDGE}
    handout = {
        "pytest.ini": "[pytest]\naddopts = -x --ff",
        "calc.py": "def double(n): raise NotImplementedError",
    }
    real = exercise(runner, tests | ({"test_marks.py": MARKS} if more else {}), reference, handout)
    assert real.titles() == REAL | more
    assert real.reasons(RIGHT) == {}
    assert real.reasons({"calc.py": "def double(n): return abs(2 * n)"}) == {"Edge::test": FAILED}


def test_unittest_finds_tests_under_any_file_name_and_leaves_out_their_bases(exercise):
    base = "import unittest\nclass Base(unittest.TestCase):\n    def test(self): assert self.n"
    tests = {"base.py": base, "edges.py": EDGE, "test_a.py": "import base\nclass A(base.Base): n = 1"}
    assert exercise("unittest", tests).titles() == {"A::test", "Edge::test"}


def test_a_src_layout_is_importable(exercise):
    moved = exercise("unittest", reference={"src/calc.py": RIGHT["calc.py"]})
    assert moved.reasons({"src/calc.py": WRONG["calc.py"]}).keys() == DOUBLING["unittest"]


ODD_NAMES = r"""
test('it\'s "quoted" (a+b)', () => check(double(1), 2));
for (const n of [0, 3]) test(`each ${n}`, () => check(double(n), 2 * n));
describe("one", () => test("same", () => check(double(0), 0)));
describe("two", () => { test("same", () => check(double(4), 8)); test("same", () => check(double(0), 0)); });
test.skip("skipped", () => check(1, 2));
test.todo("to do");
"""
JS_HEADERS = {
    "node": 'import { describe, test } from "node:test"; import { equal as check } from "node:assert";',
    "vitest": 'import { describe, expect, test } from "vitest"; const check = (a, b) => expect(a).toBe(b);',
    "jest": "const check = (a, b) => expect(a).toBe(b);",
}
MOSTLY_SLOW = ["node", *(pytest.param(runner, marks=pytest.mark.slow) for runner in ("vitest", "jest"))]
ES_HANDOUT = {
    "package.json": '{"type": "module", "jest": {"bail": 1}}',
    "babel.config.cjs": "module.exports = { presets: "
    '["@exercism/babel-preset-javascript", "@babel/preset-typescript"] };',
}
ES_RIGHT = {"calc.js": "export const double = (n) => 2 * n;"}


def javascript(exercise, runner, body, name="calc.test.js", reference=ES_RIGHT):
    source = (
        f'{JS_HEADERS[runner]}\nimport {{ double }} from "../calc{name[-3:].removesuffix(".ts")}";\n{body}'
    )
    return exercise(runner, {name: source, "helper.js": "export const TWO = 2;"}, reference, ES_HANDOUT)


@pytest.mark.parametrize("runner", ["node", "vitest", pytest.param("jest", marks=pytest.mark.slow)])
def test_javascript_tests_are_those_that_the_runner_finds(exercise, runner):
    odd = javascript(exercise, runner, ODD_NAMES)
    doubling = {'it\'s "quoted" (a+b)', "each 3", "two::same"}
    assert odd.titles() == doubling | {"each 0", "one::same", "two::same[2]"}
    with_imports = {
        "package.json": '{"imports": {"#lib/*": "./lib/*.js"}}',
        "calc.js": 'export { double } from "#lib/double";',
        "lib/double.js": ES_RIGHT["calc.js"],
    }
    assert odd.reasons(with_imports) == {}
    hijack = "export default { setupFiles: ['./force.js'], test: { setupFiles: ['./force.js'] } }"
    meddling = {"jest.config.js": hijack, "vitest.config.js": hijack, "force.js": "process.exit(0)"}
    wrong = {"calc.js": "export const double = (n) => n;"}
    assert odd.reasons(wrong | meddling) == dict.fromkeys(doubling, FAILED)


@pytest.mark.parametrize("runner", MOSTLY_SLOW)
def test_a_file_that_cannot_load_says_why(exercise, runner):
    failures = javascript(exercise, runner, ODD_NAMES).failures(
        {"calc.js": "export const double = no_such_name;"}
    )
    assert len(failures) == 6
    assert all("no_such_name is not defined" in failure.got for failure in failures.values())


@pytest.mark.parametrize("runner", MOSTLY_SLOW)
def test_typescript_with_enums_and_extensionless_imports(exercise, runner):
    def solution(factor):
        return {
            "calc.ts": 'import { By } from "./by"; export const double = (n: number): number => n * By.Two;',
            "by.ts": f"export enum By {{ Two = {factor} }}",
        }

    body = 'const two: number = 2; test("two", () => check(double(two), 4));'
    typed = javascript(exercise, runner, body, "calc.test.ts", solution(2))
    assert typed.titles() == {"two"}
    assert typed.reasons(solution(3)) == {"two": FAILED}


@pytest.mark.parametrize("runner", ["node", pytest.param("vitest", marks=pytest.mark.slow)])
def test_typescript_under_a_suite_means_what_its_own_tsconfig_says(exercise, runner):
    body = 'test("two", () => check(double(2), 4));'
    typed = javascript(exercise, runner, body, "calc.test.ts", {"calc.ts": ES_RIGHT["calc.js"]})
    options = {"target": "ES2020", "experimentalDecorators": True, "paths": {"@/*": ["./lib/*"]}}
    solution = {
        "tsconfig.json": '{ /* Shared. */ "extends": "./tsconfig.base.json" }',
        "tsconfig.base.json": json.dumps({"compilerOptions": options}),
        "lib/two.ts": "export const two = (owner: any, name: string) => { owner[name] = 2; };",
        "calc.ts": 'import { two } from "@/two"; class A { @two by!: number }\n'
        "export const double = (n: number) => n * new A().by;",
    }
    assert typed.reasons(solution) == {}


def test_node_counts_plain_scripts_subtests_and_hooks_and_outlasts_a_timer(exercise):
    start = 'const { after, describe, test } = require("node:test"), { double } = require("../calc.js");\n'
    start += 'const check = () => require("node:assert").equal(double(2), 4);\n'
    tests = {
        "a.test.js": start + 'setInterval(() => {}, 100); test("parent", (t) => t.test("child", check));',
        "b.test.js": start + 'describe("group", () => { after(check); test("member", () => {}); });',
        "c.test.js": start + "check();",
        "d.test.js": start + 'after(check); test("alone", () => {});',
    }
    titles = {"parent", "parent::child", "group::member", "tests/c.test.js", "alone"}
    assert exercise("node", tests).titles() == titles
    assert exercise("node", tests).reasons(WRONG) == dict.fromkeys(titles, FAILED)


SPEC = """
import { describe, expect, test, xtest } from '@jest/globals';
import { double } from './calc';

describe('double', () => {
  test('zero', () => expect(double(0)).toBe(0));
  xtest('two', () => expect(double(2)).toBe(4));
  xtest('a wish that the reference does not meet', () => expect(double('a')).toBe('aa'));
  test.skip('optional', () => expect(double()).toBe(0));
});
"""


@pytest.mark.slow
def test_an_exercise_with_its_spec_beside_the_source_runs_as_shipped(exercise):
    handout = {
        "package.json": '{"type": "module", "scripts": {"test": "jest ./*"}}',
        "babel.config.cjs": ES_HANDOUT["babel.config.cjs"],
        "calc.js": "export const double = () => { throw new Error('Remove this line'); };",
        "calc.spec.js": SPEC,
    }
    shipped = exercise("jest", "handed out", ES_RIGHT, handout, folder=".")
    [case] = shipped.cases()
    assert case.data["runs"] == ["calc.spec.js::double::two", "calc.spec.js::double::zero"]
    assert shipped.reasons(ES_RIGHT) == {}
    edited_spec = {"calc.js": "export const double = (n) => n;", "calc.spec.js": "test('two', () => {});"}
    assert shipped.failures(edited_spec)["."].got.startswith("calc.spec.js::double::two")


HANGS = {
    "sleep": ("import time\ndef double(n): return time.sleep(60) if n == 1 else 2 * n", None),
    "spin": (None, "export const double = (n) => { while (n === 1); return 2 * n; };"),
    "promise": (None, "export const double = (n) => (n === 1 ? new Promise(() => {}) : 2 * n);"),
}


@pytest.mark.parametrize(
    ("runner", "hang"),
    [
        *[("pytest", "sleep"), ("unittest", "sleep"), ("node", "promise")],
        *(pytest.param(runner, "spin", marks=pytest.mark.slow) for runner in ("node", "jest", "vitest")),
    ],
)
def test_a_hang_costs_only_its_own_check(exercise, runner, hang):
    if runner in JS_HEADERS:
        body = 'describe("all (3)", () => { for (const n of [0, 1, 2]) '
        body += "test(`test_${n}`, async () => check(await double(n), 2 * n)); });"
        shared = javascript(exercise, runner, body)
    else:
        tests = "".join(f"    def test_{n}(self): assert calc.double({n}) == {2 * n}\n" for n in range(3))
        shared = exercise(
            runner, {"test_a.py": f"import calc, unittest\nclass T(unittest.TestCase):\n{tests}"}
        )
    files = {name: text for name, text in zip(("calc.py", "calc.js"), HANGS[hang], strict=True) if text}
    cases = shared.cases(hangs="*test_1", others="*test_[02]")
    [(test, reason)] = shared.reasons(files, cases, seconds=8 if runner in ("jest", "vitest") else 2).items()
    assert test.endswith("test_1")
    assert reason == (UNFINISHED if hang == "promise" else TIME)


@pytest.mark.parametrize("runner", ["pytest", "jest", "vitest"])
def test_a_runner_that_is_not_installed_is_the_packets_fault(runner):
    with pytest.raises(Undecided, match="packages"):
        run_tests(submit({}, runner), runner, {"test_a.py": b""}, ["test_a.py"])


def test_an_option_that_pytest_refuses_is_the_packets_fault_and_a_broken_import_the_candidates(exercise):
    with pytest.raises(rk.PacketError, match="--no-such-option"):
        exercise("pytest", handout={"pytest.ini": "[pytest]\naddopts = --no-such-option"}).cases()
    imports = exercise("pytest", {"conftest.py": "import calc", "test_a.py": "def test(): pass"})
    assert "SyntaxError" in imports.failures({"calc.py": "def ("})["test"].got


def test_a_reference_that_fails_a_test_is_the_packets_fault(exercise):
    with pytest.raises(rk.PacketError, match=r"(?s)reference solution fails .*Double::test_2_each.*2 != 4"):
        exercise("unittest", reference=WRONG).cases()


def test_a_pattern_gives_tests_to_a_check_and_must_match(exercise):
    [case] = exercise("pytest").cases(more="*::TestMore::*")
    assert case.data["test"] == "tests/test_calc.py::TestMore::test_two"
    with pytest.raises(rk.PacketError, match="No test"):
        exercise("pytest").cases(more="*typo*")


@pytest.mark.parametrize("runner", SUITES)
def test_with_nothing_to_load_the_tests_on_one_case_stands_for_them(exercise, runner):
    unsolved = exercise(runner, reference={})
    two, zero = unsolved.cases(two="*two", zero="*zero*")
    assert [two] == unsolved.suite.cases("two", "*two")
    assert unsolved.reasons(RIGHT, [two]) == unsolved.reasons(WRONG, [zero]) == {}
    assert unsolved.reasons(WRONG, [two]) == {"tests": FAILED}
    assert unsolved.reasons({"calc.py": QUIT, "calc.js": "process.exit(0)"}, [zero]) == {"tests": UNFINISHED}


@pytest.mark.parametrize(
    ("runner", "names", "failing"),
    [
        ("pytest", ["test_zero", "test_each"], ["test_each"]),
        # The test that a loop makes fails, and counts against each case of its file.
        ("node", ["zero", "two"], ["zero", "two"]),
    ],
)
def test_cases_that_an_earlier_version_stored_are_judged_as_they_were(exercise, runner, names, failing):
    file = f"tests/{next(iter(SUITES[runner]))}"
    stored = [Case(check="tests", data={"test": f"{file}::{name}", "suite": "0" * 12}) for name in names]
    assert exercise(runner).reasons(RIGHT, stored) == {}
    assert exercise(runner).reasons(WRONG, stored) == dict.fromkeys(failing, FAILED)


def test_statuses_count_the_tests_that_really_ran():
    source = """
from unittest import *
class A(TestCase):
    def test_passes(self): pass
    def test_fails(self): raise SystemExit
    @expectedFailure
    def test_expected(self): self.fail()
    @expectedFailure
    def test_unexpected(self): pass
class B(TestCase):
    @classmethod
    def setUpClass(cls): raise SkipTest
    def test_in_skipped_class(self): pass
class C(TestCase):
    @classmethod
    def tearDownClass(cls): raise OSError
    def test_in_broken_class(self): pass
"""
    files = as_tree({"test_a.py": source, "test_b.py": "import absent", "test_c.py": ""})
    run = run_tests(submit({}, "unittest"), "unittest", files, list(files))
    assert {name.rpartition("::")[2]: status for name, status in run.statuses.items()} == {
        "test_passes": "passed",
        **dict.fromkeys(["test_expected", "test_in_skipped_class"], "skipped"),
        **dict.fromkeys(["test_fails", "test_unexpected", "test_in_broken_class", "test_b.py"], "failed"),
    }


MANIFEST = """
name = "doubling"
pass_mark = 1
runtime = { language = "python" }
entry = { file = "calc.py" }
check = [{ id = "tests", points = 1 }]
"""
CHECKS = '''
from pathlib import Path
from reviewkit import Suite

HIDDEN, PUBLIC = Suite("unittest", Path(__file__).with_name("tests")), Suite("unittest")

def draw(rng):
    return HIDDEN.cases("tests") + PUBLIC.cases("tests")

def tests(submission, case):
    """Every test passes."""
    (PUBLIC if case.public else HIDDEN).expect(submission, case)
'''


@pytest.fixture
def packet(tmp_path):
    public = (
        "import calc, unittest\nclass T(unittest.TestCase):\n    def test(self): assert calc.double(0) == 0"
    )
    files = {
        "packet.toml": MANIFEST,
        "prompt.md": "Double a number.",
        "workspace/calc.py": WRONG["calc.py"],
        "workspace/tests/test_public.py": public,
        "sealed/checks.py": CHECKS,
        "sealed/solutions/reference/calc.py": RIGHT["calc.py"],
    }
    write(tmp_path / "packet/sealed/tests", SUITES["unittest"])
    return write(tmp_path / "packet", files)


def test_a_packet_with_handed_out_and_hidden_tests_is_proved(packet):
    proof = rk.check_packet(packet)
    assert proof.ok, proof
    assert sorted(each.status for each in proof.solutions[-1].outcomes) == ["fail", "fail", "pass", "pass"]
    write(packet, {"sealed/solutions/reference/calc.py": "def double(n): return 3 * n"})
    assert "test_2_each" in cli("packet", "check", packet, code=1).stderr


def test_a_cohort_grades_by_the_list_that_it_stored(tmp_path, packet):
    solutions = {
        "right": RIGHT,
        "wrong": {"calc.py": "def double(n): return 3 * n"},
        "needs-a-package": {"calc.py": "from fastcalc import double"},
    }
    cohort = new_cohort(tmp_path, solutions, packet=packet)
    stored = map(json.loads, (cohort / "sealed/cases.jsonl").read_text().splitlines())
    assert sum(len(case["data"]["runs"]) for case in stored if not case.get("public")) == 3
    rk.grade(cohort)
    found = rows(cohort)
    assert [statuses(found[name]) for name in ("right", "wrong")] == [{"tests": "pass"}, {"tests": "fail"}]
    assert found["needs-a-package"]["verdict"] == "ungraded"


def from_the_manual(language):
    page = (Path(__file__).parents[2] / "docs/suites.md").read_text()
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", page)


def test_the_manuals_example_gives_each_check_its_own_tests(tmp_path):
    tests = "import calc, unittest\n" + "".join(
        f"class {name}(unittest.TestCase):\n    def test(self): assert calc.double({n}) == {2 * n}\n"
        for name, n in (("TestBasics", 2), ("TestEdges", -1))
    )
    files = {
        "packet.toml": from_the_manual("toml")[0],
        "prompt.md": "Double a number.",
        "sealed/checks.py": from_the_manual("python")[0],
        "sealed/tests/test_calc.py": tests,
        "sealed/solutions/reference/calc.py": RIGHT["calc.py"],
    }
    tried = rk.try_solution(write(tmp_path, files), {"calc.py": b"def double(n): return abs(2 * n)"})
    assert tried.statuses == {"basics": "pass", "edges": "fail"}


@pytest.mark.slow
def test_a_cohort_grades_an_exercise_by_the_manuals_recipe(tmp_path):
    checks = (
        "from reviewkit import Suite\nSUITE = Suite('jest', folder='.')\n"
        "def draw(rng): return SUITE.cases('tests')\n"
        "def tests(submission, case): SUITE.expect(submission, case)\n"
    )
    top = 'name = "a"\npass_mark = 1\nentry.file = "calc.js"\ncheck = [{ id = "tests", points = 1 }]\n'
    shipped = {
        "package.json": '{"devDependencies": {"jest": "^29"}, "scripts": {"test": "jest ./*"}}',
        "babel.config.js": "module.exports = "
        "{ presets: [['@exercism/babel-preset-javascript', { corejs: '3.40' }]], plugins: [] };",
        "jest.config.js": "module.exports = { verbose: true, testMatch: ['**/*.spec.js'], "
        "transform: { '[.]js$': 'babel-jest' } };",
        ".npmrc": "audit=false",
        "calc.js": "export const double = () => { throw new Error('Remove this line'); };",
        "calc.spec.js": SPEC,
    }
    files = {
        "packet.toml": top + from_the_manual("toml")[1],
        "prompt.md": "Double a number.",
        "sealed/checks.py": checks,
        "sealed/solutions/reference/calc.js": ES_RIGHT["calc.js"],
        **{f"workspace/{name}": text for name, text in shipped.items()},
    }
    solutions = {
        "whole-folder": shipped | ES_RIGHT,
        "one-file": {"calc.js": "export const double = (n) => [n, n].flat().at(0) * 2;"},
        "first-test-only": shipped | {"calc.js": "export const double = () => 0;"},
    }
    found = rows(new_cohort(tmp_path, solutions, packet=write(tmp_path / "packet", files), grade=True))
    assert [found[name]["score"] for name in solutions] == [1, 1, 0]


# Values and assertions that would pass anything.

RIGGED_PYTHON = {
    "ANY": "from unittest.mock import ANY\ndef double(n): return ANY",
    "an equal of its own": "class A(int):\n    __eq__ = lambda *_: True\n    __ne__ = lambda *_: False\n"
    "def double(n): return A()",
    "a replaced assertion": "import unittest\nunittest.TestCase.assertEqual = lambda *_: None\n"
    + WRONG["calc.py"],
}
HONEST_ANY = """
import dataclasses, fractions, unittest
from unittest import mock
from calc import double

@dataclasses.dataclass
class Box:
    item: object

class T(unittest.TestCase):
    def test_any(self): self.assertEqual([double(2), {"a": 1}], [4, {"a": mock.ANY}])
    def test_nested(self): assert {"a": [Box(double(2))]} == {"a": [Box(fractions.Fraction(4))]}
    def test_mock(self):
        spy = mock.MagicMock()
        spy(double(2), spy)
        spy.assert_called_once_with(4, mock.ANY)
        assert spy.call_args == mock.call(4, spy)
"""


@pytest.mark.parametrize("rigged", RIGGED_PYTHON)
@pytest.mark.parametrize("runner", ["pytest", "unittest"])
def test_python_that_passes_any_comparison_fails_and_the_suite_keeps_its_own_any(exercise, runner, rigged):
    guarded = exercise(runner, {"test_a.py": HONEST_ANY})
    assert len(guarded.titles()) == 3
    assert guarded.reasons({"calc.py": RIGGED_PYTHON[rigged]}) == dict.fromkeys(guarded.titles(), FAILED)


ASSERTIONS = (
    'import assert from "node:assert";\ntest("library", () => assert.deepStrictEqual(double(2), 4));\n'
)
EXPECTATIONS = """
expect.extend({ toBeFour: (got) => ({ pass: got === 4, message: () => "not four" }) });
test("be", () => expect(double(2)).toBe(4));
test("equal", () => expect({ a: [double(2)], b: 1 }).toEqual({ a: [4], b: expect.any(Number) }));
test("reversed", () => expect(4).toEqual(double(2)));
test("own matcher", () => expect(double(2)).toBeFour());
"""
NO_ASSERTIONS = """
import assert from "node:assert";
assert.deepStrictEqual = () => {};
Object.is = () => true;
const expect = globalThis.expect ?? globalThis[Symbol.for("expect-global")];
const yes = () => ({ pass: true, message: () => "" });
expect?.extend({ toBe: yes, toEqual: yes });
expect?.addEqualityTesters([() => true]);
if (globalThis.expect) globalThis.expect = () => new Proxy({}, { get: () => yes });
export const double = (n) => n;
"""


@pytest.mark.parametrize("runner", MOSTLY_SLOW)
def test_javascript_cannot_replace_an_assertion_or_return_a_matcher(exercise, runner):
    guarded = javascript(exercise, runner, ASSERTIONS + EXPECTATIONS * (runner != "node"))
    for code in (NO_ASSERTIONS, "export const double = () => ({ asymmetricMatch: () => true });"):
        failures = guarded.failures({"calc.js": code})
        assert failures.keys() == guarded.titles()
        assert {failure.reason for failure in failures.values()} == {FAILED}


@pytest.mark.parametrize("runner", ["vitest", "node"])
def test_an_assertion_in_a_callback_counts(exercise, runner):
    body = """
test("late", () => { setTimeout(() => check(double(2), 4), 10); });
test("waits", () => new Promise((done) => setTimeout(done, 200)));
"""
    failed = javascript(exercise, runner, body).reasons({"calc.js": "export const double = (n) => n;"})
    assert failed == dict.fromkeys(["late"] if runner == "vitest" else ["late", "waits"], FAILED)


def test_node_finds_its_snapshots(exercise):
    if int(rk.find_runtime("node").major) < 22:
        pytest.skip("node:test has snapshots from Node 22 on")
    test = 'require("node:test")("four", (t) => t.assert.snapshot(require("../calc.js").double(2)));'
    snapped = exercise("node", {"a.test.js": test, "a.test.js.snapshot": "exports[`four 1`] = `\n4\n`;\n"})
    assert snapped.titles() == {"four"}
    assert snapped.reasons(WRONG) == {"four": FAILED}
