"""Grading with an existing test suite: only the packet's tests count, and only if they ran and passed."""

import importlib.metadata
import shutil

import pytest

import reviewkit
from reviewkit import Suite, run_tests
from reviewkit.graders.submission import Entry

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


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """pytest as `[runtime] packages` would install it, copied from this environment."""
    folder = tmp_path_factory.mktemp("packages")
    for name in ("pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        for file in importlib.metadata.files(name):
            if ".." not in file.parts and file.locate().is_file():
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file.locate(), folder / file)
    return folder


def as_tree(files):
    return {path: text.encode() for path, text in files.items()}


def submit(files, runner, packages=None, seconds=20, **more):
    found = reviewkit.Sandbox.find(reviewkit.find_runtime("node" if runner == "node" else "python"))
    limits = reviewkit.Limits(run_seconds=seconds)
    sandbox = reviewkit.Sandbox(found.runtime, found.isolation, limits, packages=packages)
    return reviewkit.Submission(as_tree(files), Entry(file="calc.py"), sandbox, **more)


@pytest.fixture
def grade(tmp_path, packages):
    def grade(runner, files, **options):
        """For each of the suite's three tests, `pass` or the reason why not."""
        reviewkit.write_tree(tmp_path, SUITES[runner])
        suite, outcomes = Suite(runner, tmp_path), []
        cases = suite.cases("tests")
        submission = submit(files, runner, packages if runner == "pytest" else None, cases=cases, **options)
        for case in cases:
            try:
                suite.expect(submission, case)
                outcomes.append("pass")
            except reviewkit.Failure as failure:
                outcomes.append(failure.reason)
        assert submission.weak_seal
        return outcomes

    return grade


@pytest.mark.parametrize("runner", SUITES)
def test_a_right_solution_passes_each_test_whatever_else_it_sends(grade, runner):
    assert grade(runner, RIGHT | MEDDLING) == ["pass"] * 3


@pytest.mark.parametrize("runner", SUITES)
def test_the_candidates_tests_and_configuration_rescue_nothing(grade, runner):
    # The Node file also makes a test at run time, which fails, and so counts against every case of it.
    first = "A test failed." if runner == "node" else "pass"
    assert grade(runner, WRONG | MEDDLING) == [first, "A test failed.", "A test failed."]


@pytest.mark.parametrize("runner", SUITES)
def test_exiting_with_success_passes_nothing(grade, runner):
    files = {"calc.py": QUIT, "calc.js": "console.log('ok 1 - zero'); process.exit(0);"}
    assert grade(runner, files) == ["A test never ran to its end."] * 3


@pytest.mark.parametrize("runner", SUITES)
def test_tests_after_an_exit_do_not_pass(grade, runner):
    files = {
        "calc.py": "import os\ndef double(n): return os._exit(0) if n else 0",
        "calc.js": "exports.double = (n) => (n ? process.exit(0) : 0);",
    }
    assert "pass" not in grade(runner, files)[1:]


@pytest.mark.parametrize("runner", ["pytest", "unittest"])
def test_a_skip_is_not_a_pass(grade, runner):
    files = {"calc.py": "import unittest\ndef double(n): raise unittest.SkipTest"}
    assert grade(runner, files) == ["A test was skipped, which is not a pass."] * 3


def test_an_interrupted_test_does_not_pass(grade):
    assert "pass" not in grade("unittest", {"calc.py": "def double(n): raise KeyboardInterrupt"})


def test_a_hang_keeps_the_tests_that_passed_before_it(grade):
    files = {"calc.py": "import time\ndef double(n): return time.sleep(60) if n else 0"}
    assert grade("unittest", files, seconds=2) == ["pass", *["The submission ran out of time."] * 2]


def test_a_runner_that_is_not_installed_is_the_packets_fault():
    with pytest.raises(reviewkit.PacketError, match="packages"):
        run_tests(submit({}, "pytest"), "pytest", {"test_a.py": b""}, ["test_a.py"])


def test_a_pattern_gives_tests_to_a_check_and_must_match(tmp_path):
    reviewkit.write_tree(tmp_path, SUITES["pytest"])
    [case] = Suite("pytest", tmp_path).cases("more", "*::TestMore::*")
    assert case.data["test"] == "tests/test_calc.py::TestMore::test_two"
    with pytest.raises(reviewkit.PacketError, match="No test"):
        Suite("pytest", tmp_path).cases("more", "*typo*")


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


def test_a_packet_with_handed_out_and_hidden_tests_is_proved(tmp_path):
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
    reviewkit.write_tree(tmp_path, files)
    reviewkit.write_tree(tmp_path / "sealed/tests", SUITES["unittest"])
    proof = reviewkit.check_packet(tmp_path)
    assert proof.ok, proof
    assert sorted(each.status for each in proof.solutions[-1].outcomes) == ["fail", "fail", "pass", "pass"]


def test_inherited_tests_have_cases_and_generated_ones_count_against_their_file(tmp_path):
    files = {
        "base.py": "import unittest\nclass Base(unittest.TestCase):\n    def test_shared(self): pass\n",
        "test_a.py": "from base import Base\nclass U(Base):\n    def test_own(self): pass\n"
        "class V(Base): pass\nV.test_made = lambda self: self.fail()\n",
    }
    reviewkit.write_tree(tmp_path / "sealed/tests", files)
    names = [case.data["test"] for case in Suite("unittest", tmp_path / "sealed/tests").cases("a")]
    assert names == [
        f"tests/test_a.py::{each}" for each in ("U::test_shared", "U::test_own", "V::test_shared")
    ]
    checks = """
import pathlib, reviewkit
SUITE = reviewkit.Suite("unittest", pathlib.Path(__file__).with_name("tests"))
a, draw = SUITE.expect, lambda rng: SUITE.cases("a", "*::U::*")
"""
    manifest = 'name = "a"\npass_mark = 1\nruntime.language = "python"\nentry.file = "a.py"\n'
    manifest += 'check = [{ id = "a", points = 1 }]'
    reviewkit.write_tree(tmp_path, {"packet.toml": manifest, "prompt.md": "", "sealed/checks.py": checks})
    outcomes = reviewkit.try_solution(tmp_path, {"a.py": b""}).outcomes
    assert [each.got.split("\n")[0] for each in outcomes] == ["tests/test_a.py::V::test_made"] * 2
