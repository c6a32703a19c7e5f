"""A team's own packet."""

import json
import zipfile

import pytest
from helpers import CHECKS, FIXED_HIDDEN_INPUT, MANIFEST, RIGHT, cli, new_cohort, new_packet, rows, write

import reviewkit as rk

VALUES = [
    "",
    "\0",
    "é日本語🚀\u2028",
    "\ud800",
    "x" * 2_000_000,
    None,
    True,
    2**53,
    1.2345678901234568e20,
    12345678901234567891,
    -0.5,
    [[], {}],
    {"__proto__": 1},
]
IDENTITY = {
    "solution.py": "async def echo(value):\n    print('noise')\n    return value\n",
    "lib/solution.js": "module.exports = { echo: (value) => value };",
    "solution.mjs": "await 0; export const echo = async (value) => value;",
}


def packet_from(tmp_path, cases, entry="solution.py:echo"):
    (tmp_path / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    return rk.new_packet(tmp_path / "packet", entry, tmp_path / "cases.jsonl")


@pytest.mark.parametrize("file", IDENTITY)
def test_any_json_value_crosses_intact(tmp_path, file):
    packet = packet_from(tmp_path, [{"args": [each], "expect": each} for each in VALUES], f"{file}:echo")
    assert rk.try_solution(packet, {file: IDENTITY[file].encode()}).statuses == {"cases": "pass"}


def test_values_compare_as_json(tmp_path):
    expected = {
        "(1, (2,))": ([1, [2]], True),
        "1.0": (1, True),
        "True": (1, False),
        "[0]": ([False], False),
        "'1'": (1, False),
        "{'a': 1, 'b': 2}": ({"a": 1}, False),
        "float('nan')": (None, False),
        "{1, 2}": ([1, 2], False),
        "0.1 + 0.2": (0.3, False),
        "10**30 + 1": (10**30, False),
    }
    cases = [{"args": [code], "expect": value, "check": code} for code, (value, _) in expected.items()]
    cases += [
        {"args": ["[0.1 + 0.2]"], "expect": [near], "tolerance": 0.01, "check": f"near {near}"}
        for near in (0.3, 0.32)
    ]
    tried = rk.try_solution(packet_from(tmp_path, cases), {"solution.py": b"echo = eval"})
    assert tried.having("pass") == {code for code, (_, same) in expected.items() if same} | {"near 0.3"}
    assert tried.having("error") == set()


def test_a_packet_from_cases_grades_a_cohort_with_no_code_written(tmp_path):
    lines = [
        '{"args": [1], "expect": 1, "public": true}',
        "",
        '{"args": ["\\ud800 and more text"], "expect": 0, "check": "odd"}',
    ]
    (tmp_path / "cases.jsonl").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    cli("packet", "new", "mine", "--entry", "solution.py:echo", "--cases", "cases.jsonl", cwd=tmp_path)
    manifest = tmp_path / "mine/packet.toml"
    manifest.write_bytes(manifest.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert "no reference solution" in cli("init", "spring", "--packet", "mine", cwd=tmp_path).stderr
    rk.add(tmp_path / "spring", write(tmp_path / "half", {"solution.py": IDENTITY["solution.py"]}))
    cli("grade", "spring", cwd=tmp_path)
    assert (rows(tmp_path / "spring")["half"]["verdict"], rows(tmp_path / "spring")["half"]["score"]) == (
        "below-bar",
        1,
    )
    assert "echo(1)  ->  1" in (tmp_path / "mine/prompt.md").read_text()
    write(
        tmp_path / "mine/sealed/solutions/reference", {"solution.py": "echo = lambda value: int(value == 1)"}
    )
    assert rk.check_packet(tmp_path / "mine").ok


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('{"args": [1], "expect": ', "is not JSON"),
        ('{"args": [NaN], "expect": 1}', "NaN is not a JSON value"),
        ('{"args": [1e999], "expect": 1}', "too large"),
        ("[1]", "is not an object"),
        ('{"args": [1]}', "has no 'expect'"),
        ('{"expect": 1}', "has no 'args'"),
        ('{"args": 1, "expect": 1}', "args"),
        ('{"args": [1], "expected": 1}', "Did you mean 'expect'"),
        ('{"args": [1], "expect": 1, "public": "no"}', "public"),
        ('{"args": [1], "expect": 1, "check": ""}', "check"),
    ],
)
def test_a_bad_row_is_reported_by_line(tmp_path, row, cause):
    (tmp_path / "cases.jsonl").write_text(f'{{"args": [], "expect": null}}\n\n{row}\n')
    with pytest.raises(rk.InputError, match="line 3") as refusal:
        rk.new_packet(tmp_path / "packet", "solution.py:echo", tmp_path / "cases.jsonl")
    assert cause in str(refusal.value)
    assert not (tmp_path / "packet").exists()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("pass_mark", "passmark", "unknown key 'passmark'. Did you mean 'pass_mark'"),
        ("gate = true", "gaet = true", "unknown key 'check[3].gaet'. Did you mean 'gate'"),
        ("row_seconds", "row_second", "Did you mean 'row_seconds'"),
        ("pass_mark = 7", "pass_mark = 11", "add up to only 10"),
        ("pass_mark = 7", "pass_mark = 7\ntotal = 12", "the total is 12"),
        ('"upper-case"', '"examples"', "two checks have the id"),
        ("manual = true", "manual = true\ngate = true", "no mark may open a gate"),
        ("points = 4", "points = nan", "points"),
        ("points = 4", "points = ", "line"),
    ],
)
def test_a_mistake_in_the_manifest_is_named(tmp_path, old, new, cause):
    with pytest.raises(rk.InputError) as refusal:
        rk.check_packet(new_packet(tmp_path, MANIFEST.replace(old, new)))
    assert cause in str(refusal.value)


COIN = """
    from pathlib import Path
    from reviewkit import Failure
    try:
        Path(__file__).with_name("__pycache__").mkdir()
    except OSError:
        return
    raise Failure("Only once.")
"""


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"workspace/notes.txt": CHECKS}, "holds the sealed file checks.py"),
        ({"prompt.md": f"For instance:\n{RIGHT}"}, "holds the sealed file solutions/reference/solution.py"),
        ({"prompt.md": f"Try\n{FIXED_HIDDEN_INPUT}"}, "prompt.md, line 2, holds a hidden case's input"),
        ({"workspace/solution.py": "shout = str.upper"}, "untouched hand-out passes"),
        ({"sealed/solutions/reference/solution.py": "from checks import shout"}, "imports checks"),
        ({"sealed/solutions/reference/solution.py": "open('../../checks.py')"}, "hand-out alone, fails"),
        ({"sealed/solutions/lazy/solution.py": "shout = str"}, "Nothing says what lazy must fail"),
        (
            {"sealed/checks.py": CHECKS.replace('"""The examples are right."""', '"""Examples."""' + COIN)},
            "differ on examples",
        ),
        (
            {"sealed/checks.py": CHECKS.replace("rng.randrange(1000)", "__import__('time').time_ns()")},
            "different cases twice",
        ),
    ],
)
def test_packet_check_finds(tmp_path, files, problem):
    assert any(problem in each for each in rk.check_packet(new_packet(tmp_path, **files)).problems)


def test_known_bad_solutions_must_fail_exactly_their_checks_and_cover_the_rubric(tmp_path):
    manifest = MANIFEST + '[known_bad]\nlazy = ["examples", "keeps-digits"]\nabsent = ["examples"]\n'
    packet = new_packet(tmp_path, manifest, **{"sealed/solutions/lazy/solution.py": "shout = str"})
    said = cli("packet", "check", packet, code=1).stderr
    assert "lazy should fail keeps-digits" in said
    assert "lazy should not fail upper-case" in said
    assert "No known-bad solution fails keeps-digits" in said
    assert "absent/ has no files" in said


def test_init_warns_of_a_hand_out_that_gives_answers_away(tmp_path, caplog):
    rk.init(tmp_path / "spring", new_packet(tmp_path / "packet", **{"workspace/notes.txt": CHECKS}))
    assert "holds the sealed file checks.py" in caplog.text


def test_a_link_out_of_the_workspace_is_refused(tmp_path):
    packet = new_packet(tmp_path / "packet")
    (packet / "workspace/hint").symlink_to("../sealed/checks.py")
    assert "hint is a link" in cli("packet", "check", packet, code=1).stderr
    assert "hint is a link" in cli("init", tmp_path / "spring", "--packet", packet, code=2).stderr


def test_a_fork_is_the_same_packet_under_a_new_name(tmp_path):
    cli("packet", "new", tmp_path / "ours", "--from", "tool-call-checker")
    ours, theirs = rk.Packet(tmp_path / "ours"), rk.Packet.find("tool-call-checker")
    assert ours.manifest == theirs.manifest.replace(name="ours")
    assert ours.sealed_files == theirs.sealed_files
    cli("packet", "new", tmp_path / "ours", "--from", "tool-call-checker", code=2)


def test_setup_seeds_each_copy_from_sealed_and_is_not_handed_out(tmp_path):
    setup = """
def setup(workspace):
    import pathlib, sqlite3
    with sqlite3.connect(workspace / "data.db") as db:
        db.executescript(pathlib.Path(__file__).with_name("seed.sql").read_text())
"""
    reads = "import sqlite3\nrow = sqlite3.connect('data.db').execute('select * from t').fetchone()\n"
    reads += "shout = getattr(str, row[0])"
    seed = {"sealed/seed.sql": "create table t (m); insert into t values ('upper');"}
    packet = new_packet(tmp_path / "packet", checks=CHECKS + setup, **seed)
    cohort = new_cohort(
        tmp_path, {"reads": {"solution.py": reads, "data.db": "their own"}}, packet=packet, grade=True
    )
    assert rows(cohort)["reads"]["score"] == 7
    assert not (rk.handout(cohort, tmp_path / "out") / "data.db").exists()


def test_python_packages_are_installed_once_pinned_and_read_only(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "loud-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("loud.py", "shout = str.upper\n")
        wheel.writestr("loud-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: loud\nVersion: 1.0\n")
        wheel.writestr(
            "loud-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("loud-1.0.dist-info/RECORD", "")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    packet = new_packet(
        tmp_path / "packet", MANIFEST.replace('"python"', '"python"\npackages = ["loud==1.0"]')
    )
    solutions = {
        "uses": {"solution.py": "from loud import shout"},
        "overwrites": {
            "solution.py": "import loud\nshout = lambda s: open(loud.__file__, 'w') and s.upper()"
        },
    }
    cohort = new_cohort(tmp_path, solutions, packet=packet)
    (tmp_path / "loud-1.0-py3-none-any.whl").unlink()
    for sandbox in ("bubblewrap", "landlock"):
        cli("grade", cohort, "--force", env={"REVIEWKIT_SANDBOX": sandbox})
        assert {name: row["score"] for name, row in rows(cohort).items()} == {"uses": 7, "overwrites": 0}
    (cohort / "packages/loud.py").write_text("shout = str\n")
    assert "packages/ does not match" in cli("grade", cohort, code=1).stderr


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_node_packages_can_be_imported(tmp_path, monkeypatch, sandbox):
    monkeypatch.setenv("npm_config_offline", "true")
    monkeypatch.setenv("REVIEWKIT_SANDBOX", sandbox)
    library = write(
        tmp_path / "same",
        {"package.json": '{"name": "same", "version": "1.0.0"}', "index.js": "module.exports = (x) => x"},
    )
    manifest = packet_from(tmp_path, [{"args": [1], "expect": 1}], "solution.mjs:echo").path / "packet.toml"
    manifest.write_text(manifest.read_text().replace('"node"', f'"node"\npackages = ["{library}"]'))
    tried = rk.try_solution(manifest.parent, {"solution.mjs": b'export { default as echo } from "same";'})
    assert tried.statuses == {"cases": "pass"}


@pytest.mark.parametrize("bound", ['min = "3.99"', 'max = "3.9"', 'max = "2"'])
def test_a_runtime_out_of_range_is_refused(tmp_path, bound):
    packet = new_packet(tmp_path / "packet", MANIFEST.replace('"python"', f'"python"\n{bound}'))
    with pytest.raises(rk.PinError, match="needs python"):
        rk.init(tmp_path / "spring", packet)


def test_an_entry_file_inside_a_package_can_import_its_neighbours(tmp_path):
    packet = packet_from(tmp_path, [{"args": [1], "expect": 1}], "app/core.py:echo")
    files = {
        "app/__init__.py": b"from .core import echo",
        "app/core.py": b"from .util import same as echo",
        "app/util.py": b"same = lambda value: value",
    }
    assert rk.try_solution(packet, files).statuses == {"cases": "pass"}
