"""`packet check --strength`: changes to the reference that no case notices."""

import subprocess
import time

import pytest
from helpers import cli, write

import reviewkit as rk
from reviewkit.extras.strength.mutations import is_well_formed, mutations

ADULT = {
    "age.py": "def is_adult(age):\n    return age >= 18  # Not 17 > 18.\n",
    "age.js": "exports.is_adult = (age) => age >= 18; // Not 17 > 18.\n",
    "age.ts": "export const is_adult = (age: number): boolean => age >= 18;\n",
}


def ages_packet(folder, file, ages, reference=None):
    cases = [{"check": "ages", "args": [age], "expect": age >= 18} for age in ages]
    return write(
        folder,
        {
            "packet.toml": f"""name = "ages"\npass_mark = 1\ncheck = [{{ id = "ages", points = 1 }}]
                runtime.language = "{"python" if file.endswith(".py") else "node"}"
                entry = {{ file = "{file}", function = "is_adult" }}""",
            "prompt.md": "Say who is an adult.",
            f"workspace/{file}": "",
            "sealed/checks.py": "from reviewkit import Case\n"
            f"def draw(rng): return [Case(**c) for c in {cases}]\n"
            "def ages(submission, case):\n    'Right.'\n    submission.expect(case)\n",
            f"sealed/solutions/reference/{file}": reference or ADULT[file],
            "sealed/solutions/reference/tests/test_age.py": "assert 1 + 1",
        },
    )


def added_lines(diffs):
    return [line[1:].strip() for line in diffs.splitlines() if line[:1] == "+" and line[:3] != "+++"]


@pytest.mark.parametrize("file", ["age.py", "age.js", pytest.param("age.ts", marks=pytest.mark.slow)])
def test_a_missing_boundary_case_is_shown_as_a_diff(tmp_path, file):
    strength = rk.check_strength(ages_packet(tmp_path, file, [5, 17, 40]))
    assert (strength.noticed, strength.untried) == (1, 0)
    unnoticed = [ADULT[file].replace("age >= 18", new).splitlines()[-1] for new in ("age > 18", "age >= 19")]
    assert added_lines(str(strength)) == [line.strip() for line in unnoticed]
    assert {each.path for each in strength.survivors} == {file}


def test_the_command_gives_advice_and_fails_nothing(tmp_path):
    weak = cli("packet", "check", ages_packet(tmp_path / "weak", "age.py", [5, 40]), "--strength").stdout
    assert "noticed 0 of 3" in weak and len(added_lines(weak)) == 3
    strong = rk.check_strength(ages_packet(tmp_path / "strong", "age.py", [17, 18]))
    assert str(strong) == "The cases of ages noticed 3 of 3 changes to the reference."


def test_changes_that_there_was_no_time_for_are_counted_apart(tmp_path):
    strength = rk.check_strength(ages_packet(tmp_path, "age.py", [18]), seconds=0)
    assert (strength.survivors, strength.noticed, strength.untried) == ([], 0, 3)
    assert "3 more were not tried" in str(strength)


@pytest.mark.slow
def test_a_change_that_hangs_is_noticed_and_the_time_is_kept(tmp_path):
    waits = "def is_adult(age):\n    while False:\n        pass\n    return age >= 18\n"
    packet = ages_packet(tmp_path, "age.py", [17, 18], waits)
    assert str(rk.check_strength(packet)).startswith("The cases of ages noticed 4 of 4")
    many = ages_packet(tmp_path, "age.py", [18], waits + "UNUSED = [" + "1, " * 2000 + "]")
    started = time.monotonic()
    assert rk.check_strength(many, seconds=2).untried > 3000
    assert time.monotonic() - started < 60


def test_a_case_that_needs_the_one_before_it_hides_no_survivor(tmp_path):
    counts = "calls = []\nSPARE = 5, 6\n"
    counts += "def is_adult(age):\n    calls.append(age)\n    return len(calls) if age else -7\n"
    packet = ages_packet(tmp_path, "age.py", [], counts)
    checks = (packet / "sealed/checks.py").read_text()
    rows = [{"check": "ages", "args": [n], "expect": n or -7, "public": True} for n in (1, 2, 0)]
    write(packet, {"sealed/checks.py": checks.replace("in []", f"in {rows}")})
    assert len(rk.check_strength(packet, b"secret").survivors) == 4


@pytest.mark.parametrize(
    ("reference", "message"),
    [("def is_adult(age): return age > 18", "does not pass"), ("is_adult = bool", "nothing to change")],
)
def test_a_reference_that_cannot_be_used_is_refused(tmp_path, reference, message):
    with pytest.raises(rk.PacketError, match=message):
        rk.check_strength(ages_packet(tmp_path, "age.py", [18], reference))


@pytest.mark.parametrize(
    ("path", "source", "changed"),
    [
        ("a.py", '"""1 < 2"""\nx = "a and b"  # 3 + 4', []),
        ("a.py", "def f(*a, **k) -> int: return a.strip()", ["def f(*a, **k) -> int: return a"]),
        (
            "a.py",
            "if a<b:  # c\r\n  f('x')",
            ["if False:  # c\n  f('x')", "if a<=b:  # c\n  f('x')", "if a<b:  # c\n  pass"],
        ),
        ("a.py", "re.match(r'^a$', '^')", ["pass", "re.match(r'a$', '^')", "re.match(r'^a', '^')"]),
        ("a.js", "x = /[^a]{2}$/", ["x = /[^a]{1}$/", "x = /[^a]{3}$/", "x = /[^a]{2}/"]),
        ("a.js", "x = `1 + ${a && b}`", ["x = `1 + ${a || b}`"]),
        ("a.js", "if (f(')')) g", ["if (false) g"]),
        ("a.ts", 'import * as a from "a"; let b: Array<string> = a.c!', []),
    ],
)
def test_only_code_is_changed(path, source, changed):
    assert sorted(each.source for each in mutations(path, source)) == sorted(changed)


def test_a_change_that_breaks_the_syntax_is_not_counted():
    assert [is_well_formed(each) for each in mutations("a.py", "a, * b = 0, c")] == [False, True]


def test_the_changes_to_real_javascript_are_still_javascript():
    packet = rk.Packet.find("tool-call-checker")
    source = packet.sealed_files["solutions/reference/rules.js"].decode()
    changed = [each.source for each in mutations("rules.js", source)]
    parse = "for (const each of require('fs').readFileSync(0, 'utf8').split('\\0')) new Function(each)"
    subprocess.run(
        [packet.runtime().executable, "-e", parse], input="\0".join(changed), text=True, check=True
    )
    assert len(set(changed) - {source}) > 30
