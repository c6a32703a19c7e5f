"""Function rows: honest code passes, and one fault costs one check."""

import json
import shutil
from pathlib import Path

import numpy
import pytest
from helpers import cli, new_cohort, rows, write
from running_kit import as_tree, grade, make_packet, row, sandbox_of

import reviewkit as rk
from reviewkit.graders.cases import dump_cases
from reviewkit.grading.running import run_checks
from reviewkit.prepare.submission import prepare

QUICK = "row_seconds = 0.25\nrun_seconds = 0.75"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    return make_packet(tmp_path_factory.mktemp("python"), "abc")


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    return make_packet(tmp_path_factory.mktemp("node"), "abc", language="node")


def results(packet, source, expected, **options):
    """For each expression that the function evaluates, its outcome against the expected value."""
    cases = [row("a", [code], value) for code, value in expected]
    return dict(
        zip((code for code, _ in expected), grade(packet, source, cases, **options).outcomes, strict=True)
    )


def failures(outcomes):
    return {code: f"{each.reason} {each.got}" for code, each in outcomes.items() if each.status != "pass"}


PYTHON_EVAL = """
import collections, dataclasses, decimal, itertools
from decimal import Decimal

@dataclasses.dataclass
class Point:
    x: int
    rest: object = None

async def letters():
    yield "a"

def breaks():
    yield 1
    raise KeyError("late")

def f(code):
    return eval(code)
"""
NODE_EVAL = "exports.f = (code) => eval(code);"


def test_a_python_value_with_one_obvious_json_form_is_that_form(python):
    expected = [
        ("(n * n for n in range(3))", [0, 1, 4]),
        (
            "{'k': map(str, [1]), 'r': range(2), 'd': collections.deque([1])}",
            {"k": ["1"], "r": [0, 1], "d": [1]},
        ),
        ("[Point(1, Point(2))]", [{"x": 1, "rest": {"x": 2, "rest": None}}]),
        ("[Decimal('0.10'), Decimal(3**40)]", [0.1, 3**40]),
        ("letters()", ["a"]),
        ("2.0**60", 2**60),
        ("10**5000", 10**5000),
    ]
    assert failures(results(python, PYTHON_EVAL, expected)) == {}


def test_any_other_python_value_fails_with_its_type_named(python):
    named = {
        "{1}": "set",
        "[b'1']": "bytes",
        "{'a': 1j}": "complex",
        "Point": "type",
        "itertools.count()": "count of more than 1,000,000",
        "Decimal('NaN')": "Out of range float",
        "breaks()": "threw an error. KeyError",
        "3.0**40": "wrong value",
        "'x' * 5_000_000": "over 4 MB",
    }
    found = failures(results(python, PYTHON_EVAL, [(code, 3**40) for code in named]))
    assert [code for code in named if named[code] not in found[code]] == []


def test_numpy_values_are_their_numbers(python, tmp_path):
    for folder in Path(numpy.__file__).parent.parent.glob("numpy*"):
        shutil.copytree(folder, tmp_path / folder.name, ignore=shutil.ignore_patterns("tests"))
    sandbox = sandbox_of(python, tmp_path)
    expected = [
        ("np.arange(4).reshape(2, 2)", [[0, 1], [2, 3]]),
        ("[np.int64(3), np.float32(0.5), np.bool_(True), np.str_('a')]", [3, 0.5, True, "a"]),
        ("dict(zip(*np.unique([7, 7], return_counts=True)))", {"7": 2}),
    ]
    assert failures(results(python, f"import numpy as np\n{PYTHON_EVAL}", expected, sandbox=sandbox)) == {}


def test_a_javascript_value_with_one_obvious_json_form_is_that_form(node):
    expected = [
        ("3n ** 40n", 3**40),
        ("({ big: [10n ** 5000n] })", {"big": [10**5000]}),
        ("Number(3n ** 40n)", 3**40),
        ("(function* () { yield 1; yield [2].values(); })()", [1, [2]]),
        ("(async function* () { yield 1; })()", [1]),
        ("new Int32Array([1, 2])", [1, 2]),
        ("new (class { a = 1 })()", {"a": 1}),
    ]
    assert failures(results(node, NODE_EVAL, expected)) == {}


def test_any_other_javascript_value_fails_with_its_type_named(node):
    named = {
        "new Set()": "type Set",
        "[new Map()]": "type Map",
        "undefined": "type undefined",
        "(function* () { for (;;) yield 1; })()": "more than 1,000,000",
    }
    found = failures(results(node, NODE_EVAL, [(code, {}) for code in named] + [("3n ** 40n + 1n", 3**40)]))
    assert [code for code in named if named[code] not in found[code]] == []
    assert "wrong value" in found["3n ** 40n + 1n"]


def test_an_integer_of_5001_digits_is_valid_in_a_case(python, node, tmp_path):
    (tmp_path / "cases.jsonl").write_text(
        f'{{"check": "a", "args": [1{"0" * 5000}], "expect": 2{"0" * 5000}}}'
    )
    cases = rk.read_cases(tmp_path / "cases.jsonl")
    assert json.loads(dump_cases(cases))["expect"] == 2 * 10**5000
    assert grade(python, "f = lambda n: n + n", cases).statuses == {"a": "pass"}
    assert grade(node, "exports.f = (n) => n + n", cases).statuses == {"a": "pass"}
    (tmp_path / "cases.jsonl").write_text(f'{{"args": [{"1" * 100_001}], "expect": 1}}')
    with pytest.raises(rk.InputError, match=r"line 1.*more than 100,000 digits"):
        rk.read_cases(tmp_path / "cases.jsonl")


def test_an_answer_may_be_as_long_as_the_expected_one(python):
    assert (
        grade(python, "f = lambda n: 'x' * n", [row("a", [5_000_000], "x" * 5_000_000)]).statuses["a"]
        == "pass"
    )


@pytest.mark.parametrize("method", ["spawn", "forkserver", "fork"])
def test_a_process_pool_works(python, method):
    source = f"""
import multiprocessing

def square(n):
    return n * n

def f(numbers):
    with multiprocessing.get_context({method!r}).Pool(1) as pool:
        return pool.map(square, numbers)
"""
    assert grade(python, source, [row("a", [[2, 3]], [4, 9])]).statuses == {"a": "pass"}


def test_all_rows_share_one_event_loop(python):
    source = """
import asyncio
gate = asyncio.Semaphore(1)

async def one(n):
    async with gate:
        await asyncio.sleep(0)
        return n

async def f(n):
    return await asyncio.gather(one(n), one(n))
"""
    assert grade(python, source, [row("a", [n], [n, n]) for n in range(3)]).statuses == {"a": "pass"}


def test_hanging_rows_cost_only_their_own_check(tmp_path):
    packet = make_packet(tmp_path, "abc", limits=QUICK)
    cases = [row("a", [99], 0)] * 12 + [row(check, [0], 0) for check in "abcbc"]
    graded = grade(packet, "import time\nf = lambda n: time.sleep(n) or 0", cases)
    assert graded.statuses == {"a": "fail", "b": "pass", "c": "pass"}
    assert graded.run.submission.breaches == {"time"}
    assert sum(not each.reached for each in graded.outcomes) == 10
    assert graded.starts <= 4


def test_a_function_that_always_hangs_is_not_waited_out_for_every_row(tmp_path):
    packet = make_packet(tmp_path, "abc", limits=QUICK)
    graded = grade(
        packet, "import time\nf = lambda: time.sleep(99)", [row(check, [], 0) for check in "abc" * 20]
    )
    assert graded.statuses == dict.fromkeys("abc", "fail")
    assert sum(each.reached for each in graded.outcomes) == 3
    assert graded.starts <= 6  # One for each check, and a second try of each if the machine is busy.


def test_with_a_share_of_credit_every_row_is_tried(tmp_path):
    packet = make_packet(
        tmp_path, "a", limits="row_seconds = 0.2\nrun_seconds = 0.4", rubric={"a": 'credit = "share"'}
    )
    graded = grade(
        packet, "import time\nf = lambda n: time.sleep(n) or 0", [row("a", [n], 0) for n in (9, 9, 9, 0)]
    )
    assert [each.status for each in graded.outcomes] == ["fail", "fail", "fail", "pass"]


def test_a_slow_check_does_not_use_up_the_time_of_another(tmp_path):
    packet = make_packet(tmp_path, "ab", limits="row_seconds = 1\nrun_seconds = 1")
    cases = [row("a", [0.4], 0)] * 20 + [row("b", [0], 0)]
    assert grade(packet, "import time\nf = lambda n: time.sleep(n) or 0", cases).statuses == {
        "a": "fail",
        "b": "pass",
    }


def test_a_promise_that_never_settles_costs_its_row_and_no_time(node):
    source = "exports.f = (known) => new Promise((settle) => known && settle(1));"
    graded = grade(node, source, [row("a", [False], 1), row("b", [True], 1)] * 20)
    assert (graded.statuses, graded.starts) == ({"a": "fail", "b": "pass"}, 1)
    assert graded.reason("a") == "The function returned a promise that never settles."


def test_what_one_row_leaves_behind_does_not_fail_the_next(node):
    source = "exports.f = (bad) => { if (bad) setImmediate(() => process.exit(1)); return bad ? 0 : 1; };"
    assert grade(node, source, [row("a", [True], 1), row("b", [False], 1)]).statuses == {
        "a": "fail",
        "b": "pass",
    }


def test_rows_that_were_sent_together_each_have_their_own_time(tmp_path):
    packet = make_packet(tmp_path, "a", limits="row_seconds = 0.5")
    graded = grade(packet, "from time import sleep as f", [row("a", [0.2], None)] * 6)
    assert graded.statuses == {"a": "pass"}


@pytest.mark.parametrize("fault", ["os._exit(0)", "[b'x' * 2**20 for _ in range(300)] and time.sleep(9)"])
def test_a_row_that_ends_the_process_costs_only_itself(tmp_path, fault):
    packet = make_packet(tmp_path, "a", limits="memory_mb = 100\nrow_seconds = 1")
    cases = [row("a", [code], 1) for code in ("1", "1", fault, "1")]
    graded = grade(packet, "import os, time\nf = lambda code: eval(code)", cases)
    assert [each.status for each in graded.outcomes] == ["pass", "pass", "fail", "pass"]


def test_more_rows_than_a_pipe_holds_are_all_answered(python, node):
    cases = [row("a", [text], text) for text in (f"{'é' * 9000}{n}" for n in range(20))]
    for packet, source in ((python, "f = str"), (node, "exports.f = String")):
        assert grade(packet, source, cases).statuses == {"a": "pass"}


@pytest.mark.parametrize(
    ("source", "started"), [("f = lambda: 1 / 0", True), ("1 / 0", False), ("g = 1", False)]
)
def test_a_function_has_started_once_it_loads(python, source, started):
    assert grade(python, source, [row("a", [], 1)]).run.submission.journal.starts == {started}


def test_the_same_bytes_get_the_same_hash_seed_from_one_secret(python):
    def order(seed):
        return (
            grade(python, "f = lambda: list(set('abcdefghijklmnop'))", [row("a", [], 0)], seed=seed)
            .outcomes[0]
            .got
        )

    assert order(b"one") == order(b"one") != order(b"two")


def test_a_run_without_a_score_is_cut_short_by_the_programs_own_time(python):
    cases = [row("a", [0.3], None, id=f"e-{number}") for number in range(9)]
    files = {"solution.py": b"from time import sleep as f"}
    submission = prepare(python, sandbox_of(python), files).for_cases(cases)
    reached = [each.reached for each in run_checks(python, submission, seconds=0.75).outcomes]
    assert reached[:2] + reached[4:] == [True] * 2 + [False] * 5
    assert submission.journal.patience.is_over


# Tracing


def traced(packet, files, calls, packages=None, sandbox=None):
    return prepare(packet, sandbox or sandbox_of(packet, packages), as_tree(files)).trace_calls(calls)


def test_a_traced_python_call_gives_its_lines_and_streams(python):
    files = {
        "solution.py": "from lib import half\nprint('loading')\ndef f(n):\n    print(n)\n    if n:\n"
        "        return half(n)\n    raise ValueError('zero')\n",
        "lib.py": "def half(n):\n    return n / 2\n",
    }
    good, bad = traced(python, files, [[3], [0]])
    assert (good.value, good.error, good.stdout) == (1.5, None, "3\n")
    assert good.lines == {"solution.py": [4, 5, 6], "lib.py": [2]}
    assert (bad.error.got, bad.stdout, bad.lines) == ("ValueError: zero", "0\n", {"solution.py": [4, 5, 7]})
    assert 'File "solution.py", line 7' in bad.stderr


def test_a_traced_javascript_call_gives_its_lines_and_streams(node):
    source = """const unused = 1;
function f(n) {
  console.log(n);
  if (n) {
    // The usual way.
    return n / 2;
  }
  throw new Error("zero");
}
module.exports = { f };
"""
    good, bad, again = traced(node, {"solution.js": source}, [[3], [0], [3]])
    assert (good.value, good.stdout, good.lines) == (1.5, "3\n", {"solution.js": [2, 3, 4, 6]})
    assert (bad.error.got, bad.lines) == ("Error: zero", {"solution.js": [2, 3, 4, 8]})
    assert again.lines == good.lines


# TypeScript

TYPESCRIPT = {
    "src/main.ts": """import { Colour, Shape } from "./kinds";
import { twice } from "./lib/index.js";
import table from "./table.json";
interface Unused {
  a: number;
}
class Box {
  constructor(private readonly size: number) {}
  area = () => twice(this.size);
}
export function f(shape: Shape): unknown {
  if (shape.size < 0) {
    return null;
  }
  return [Colour[Colour.Red], new Box(shape.size).area(), table.a];
}
""",
    "src/kinds.ts": "export enum Colour { Red }\nexport interface Shape { size: number }\n",
    "src/lib/index.ts": "export const twice = (n: number) => n * 2;\n",
    "src/table.json": '{"a": 1}',
}


@pytest.fixture(scope="module")
def typescript(tmp_path_factory):
    from reviewkit.prepare.packages import temporary_packages

    entry = 'file = "src/main.ts"\nfunction = "f"'
    packet = make_packet(tmp_path_factory.mktemp("ts"), "a", language="node", entry=entry)
    with temporary_packages(packet) as packages:
        yield packet, packages


def every_node():
    return sorted(
        {str(Path(each).resolve()) for each in (shutil.which("node"), "/usr/bin/node") if Path(each).exists()}
    )


@pytest.mark.parametrize("node_path", every_node())
@pytest.mark.parametrize("manifest", ["{}", '{"type": "module"}'])
def test_typescript_is_an_entry_and_its_lines_are_the_source_s(typescript, monkeypatch, node_path, manifest):
    monkeypatch.setenv("REVIEWKIT_NODE", node_path)
    packet, packages = typescript
    [call] = traced(packet, TYPESCRIPT | {"package.json": manifest}, [[{"size": 2}]], packages)
    assert (call.error and call.error.got, call.value) == (None, ["Red", 4, 1])
    assert call.lines["src/main.ts"] == [8, 9, 11, 12, 15]


FIELDS = """
class Sum { total = this.a + 1; constructor(private a: number) {} }
export const f = () => new Sum(2).total;
"""
REDECLARED = """
class A { n = 1 }
class B extends A { n!: number }
export const f = () => new B().n ?? 3;
"""
INJECTED = """
import { Engine } from "./engine";
let needs: any[] = [];
(Reflect as any).metadata = (_: string, types: any[]) => () => void (needs = types);
const inject = () => {};
@((kind: any) => kind) class Car { constructor(@inject engine: Engine) {} }
export const f = () => new needs[0]().size;
"""
ALIASED = {"src/main.ts": 'export { f } from "@/f";', "src/lib/f.ts": "export const f = () => 3;"}
PROJECTS = {
    "an older target's fields": {
        "tsconfig.json": '{"compilerOptions": {"target": "es2016"}}',
        "src/main.ts": FIELDS,
    },
    "no tsconfig": {"src/main.ts": FIELDS},
    "a newer target's fields, by extends": {
        "tsconfig.json": '\ufeff{ // A comment.\n"extends": "./config/base", }',
        "config/base.json": '{"compilerOptions": {"target": "esnext"}}',
        "src/main.ts": REDECLARED,
    },
    "paths, by extends": ALIASED
    | {
        "tsconfig.json": '{"extends": ["@tsconfig/absent", "./src/base.json"]}',
        "src/base.json": '{"compilerOptions": {"paths": {"@/*": ["./lib/*"]}, "noEmit": true}}',
    },
    "paths, by a reference": ALIASED
    | {
        "tsconfig.json": '{"files": [], "references": [{"path": "./tsconfig.app.json"}]}',
        "tsconfig.app.json": '{"compilerOptions": {"paths": {"@/*": ["./src/lib/*"]}}, "include": ["src"]}',
    },
    "decorators with metadata": {
        "tsconfig.json": '{"compilerOptions": '
        '{"experimentalDecorators": true, "emitDecoratorMetadata": true}}',
        "src/main.ts": INJECTED,
        "src/engine.ts": "export class Engine { size = 3 }",
    },
    "standard decorators": {
        "src/main.ts": "const more = (m: any, _: any) => () => m() + 1;\n"
        "class A { @more static n() { return 2 } }\nexport const f = () => A.n();"
    },
    "a type exported again, and await in a helper": {
        "src/main.ts": 'import { Pair, n } from "./all.js"; export const f = () => n; export { Pair };',
        "src/all.ts": 'export { Pair, n } from "./pair.js";',
        "src/pair.ts": "export interface Pair {}\nexport const n = Number(await 3);",
    },
    "a declared enum, a script and a stale build": {
        "tsconfig.json": "{}",
        "src/kinds.d.ts": "declare const enum Kind { One = 1 }",
        "src/main.ts": 'import { a } from "./a.js"; import { b } from "./b.mjs"; '
        "export const f = () => Kind.One + a + b;",
        "src/a.ts": "export const a = 1;",
        "src/a.js": "exports.a = 0;",
        "src/b.mts": "export const b: number = 1;",
    },
}


@pytest.mark.parametrize("manifest", ["{}", '{"type": "module"}'])
@pytest.mark.parametrize("project", PROJECTS)
def test_typescript_means_what_its_own_tsconfig_says(typescript, project, manifest):
    packet, packages = typescript
    files = PROJECTS[project] | {"package.json": manifest}
    [outcome] = grade(packet, files, [row("a", [], 3)], sandbox=sandbox_of(packet, packages)).outcomes
    assert (outcome.status, outcome.got) == ("pass", "")


def test_a_typescript_syntax_error_names_its_line(typescript):
    packet, packages = typescript
    graded = grade(packet, "\nexport function f( {", [row("a", [], 1)], sandbox=sandbox_of(packet, packages))
    assert graded.statuses == {"a": "fail"}
    assert "src/main.ts, line 2" in graded.outcomes[0].got


def test_a_cohort_installs_the_compiler_for_a_typescript_entry(tmp_path):
    write(tmp_path, {"cases.jsonl": '{"args": [{"size": 2}], "expect": ["Red", 4, 1]}'})
    cli("packet", "new", tmp_path / "p", "--entry", "src/main.ts:f", "--cases", tmp_path / "cases.jsonl")
    cohort = new_cohort(tmp_path, {"enums": TYPESCRIPT}, packet=tmp_path / "p", grade=True)
    assert rows(cohort)["enums"]["verdict"] == "advance"
