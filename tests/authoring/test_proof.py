"""`packet try` and `packet check`: why a solution failed, partial credit, kinds and limits."""

import json
import shutil

import pytest
from helpers import CHECKS, MANIFEST, RIGHT, cli, new_cohort, new_packet, rows, write

import reviewkit as rk
from reviewkit.authoring.trying import grade_files
from reviewkit.prepare.sandboxes import packet_sandbox

REFERENCE = "sealed/solutions/reference/solution.py"
PARTS = """
format = 2
name = "parts"
pass_mark = 1
[runtime]
language = "python"
[entry]
file = "solution.py"
function = "shout"
[[check]]
id = "part"
points = 8
"""
PART_CHECKS = '''
from reviewkit import Case

def draw(rng):
    return [Case(check="part", args=[n], expect=n) for n in range(4)]

def part(submission, case):
    """It is near."""
'''


def test_try_shows_every_failure_in_full(tmp_path):
    packet = new_packet(tmp_path / "packet")
    sent = write(
        tmp_path / "sent", {"solution.py": "def shout(text):\n    return {'hi': 'x' * 5000}[text]\n"}
    )
    said = cli("packet", "try", packet, shutil.make_archive(sent, "zip", sent)).stdout
    assert said.count("(hidden)") == 5
    assert "x" * 5000 in said
    assert 'args: ["007"]' in said and "KeyError: '007'" in said
    assert "Verdict: gate-failed, with a score of 0" in said


def test_try_takes_a_packets_own_solution_by_name_or_folder(tmp_path):
    files = {REFERENCE: "from given import shout", "workspace/given.py": RIGHT}
    packet = new_packet(tmp_path, **files)
    for source in ("reference", packet / "sealed/solutions/reference"):
        assert "Verdict: advance, with a score of 7" in cli("packet", "try", packet, source).stdout
    assert "does not exist" in cli("packet", "try", packet, "referee", code=2).stderr
    other = write(tmp_path / "other", {"a.py": "", "b.py": ""})
    assert (
        "ungraded. The entry file solution.py is missing."
        in cli("packet", "try", packet, other, code=1).stdout
    )


def test_check_and_init_say_why_the_reference_failed(tmp_path):
    packet = new_packet(tmp_path / "packet", **{REFERENCE: "def shout(text):\n    return text.uper()\n"})
    assert "has no attribute 'uper'" in cli("packet", "check", packet, code=1).stderr
    assert "has no attribute 'uper'" in cli("init", tmp_path / "spring", "--packet", packet, code=2).stderr


def test_check_shows_what_a_failed_build_printed(tmp_path):
    manifest = MANIFEST.replace("[limits]", 'build = ["sh", "build.sh"]\n[limits]')
    packet = new_packet(
        tmp_path, manifest, **{"workspace/build.sh": "echo 'expected a semicolon' >&2; exit 1"}
    )
    said = cli("packet", "check", packet, code=1).stderr
    assert said.count("expected a semicolon") == 1
    assert "Write format = 2" in said


def test_a_missing_tool_is_named(tmp_path):
    packet = new_packet(tmp_path, MANIFEST.replace('"python"', '"python"\ntools = ["no-such-compiler"]'))
    assert "no-such-compiler" in cli("packet", "check", packet, code=1).stderr


def test_a_dependency_that_cannot_be_installed_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    packet = new_packet(tmp_path, MANIFEST.replace('"python"', '"python"\ndependencies = "submission"'))
    tried = rk.try_solution(packet, {"solution.py": RIGHT.encode(), "requirements.txt": b"absent-library==1"})
    assert tried.ruling.verdict == "ungraded"
    assert "absent-library" in tried.ruling.why


@pytest.mark.parametrize(("pause", "warned"), [(0, False), (2, True)])
def test_a_reference_near_a_limit_gets_a_warning(tmp_path, pause, warned):
    slow = (
        f"import time\ndef shout(text):\n    time.sleep({pause} * (text == 'hi'))\n    return text.upper()\n"
    )
    proof = rk.check_packet(new_packet(tmp_path, **{REFERENCE: slow}))
    assert proof.ok
    assert any("of the time limit" in each for each in proof.warnings) is warned


@pytest.mark.parametrize(
    ("kind", "refused"),
    [
        ("'any text'", False),
        ("f'text of group {len(text) > 20}'", False),
        ("text", True),
        ("f'text that starts with {text[:8]}'", True),
        ("f'text number {rng.randrange(10**9)}'", True),
    ],
)
def test_a_kind_holds_no_drawn_value(tmp_path, kind, refused):
    checks = CHECKS.replace("expect=text.upper()", f"expect=text.upper(), kind={kind}")
    packet = new_packet(tmp_path / "packet", checks=checks)
    assert any("holds a drawn value" in each for each in rk.check_packet(packet).problems) is refused
    if refused:
        assert "holds a drawn value" in cli("init", tmp_path / "spring", "--packet", packet, code=2).stderr


def test_a_kind_does_not_quote_its_own_row(tmp_path):
    row = {"args": ["constructor"], "expect": 1, "kind": "the name constructor"}
    packet = rk.new_packet(tmp_path / "p", "a.py:f", write(tmp_path, {"rows": json.dumps(row)}) / "rows")
    assert any("holds a drawn value" in each for each in rk.check_packet(packet).problems)


@pytest.mark.parametrize(
    ("row", "body", "solution", "status", "points"),
    [
        ('credit = "share"', "submission.expect(case)", "lambda n: n or 9", "fail", 6),
        ('credit = "share"\ngate = true', "submission.expect(case)", "lambda n: n or 9", "fail", 0),
        ("", "submission.expect(case)", "lambda n: n or 9", "fail", 0),
        ("metric = { zero = 1, full = 3 }", "submission.measure(submission.call(case))", "abs", "fail", 2),
        ("metric = { zero = 2, full = 0 }", "submission.measure(submission.call(case))", "abs", "fail", 2),
        ("metric = { zero = 0, full = 1 }", "submission.measure(submission.call(case))", "abs", "pass", 8),
        ("metric = { zero = 2, full = 3 }", "submission.measure(submission.call(case))", "abs", "fail", 0),
        (
            "metric = { zero = 0, full = 1 }",
            "submission.measure(submission.call(case))",
            "lambda n: 1 / n",
            "fail",
            0,
        ),
        ("metric = { zero = 0, full = 0.8 }", "submission.measure(0.1 + 0.7)", "abs", "pass", 8),
        ("metric = { zero = 1, full = 3 }\ngate = true", "submission.measure(2)", "abs", "fail", 0),
    ],
)
def test_partial_credit(tmp_path, row, body, solution, status, points):
    packet = new_packet(tmp_path, PARTS + row, f"{PART_CHECKS}    {body}\n")
    tried = rk.try_solution(packet, {"solution.py": f"shout = {solution}".encode()})
    assert (tried.statuses["part"], tried.ruling.score) == (status, points)
    assert ("part: partly" in str(tried)) is (0 < points < 8)


def test_a_reference_may_earn_part_of_a_metric_and_known_bad_work_must_earn_less(tmp_path):
    manifest = PARTS + 'metric = { zero = 0, full = 3 }\n[known_bad]\nworse = ["part"]\nequal = ["part"]\n'
    solutions = {"reference": "abs", "worse": "lambda n: n / 2", "equal": "int"}
    files = {f"sealed/solutions/{name}/solution.py": f"shout = {code}" for name, code in solutions.items()}
    packet = new_packet(
        tmp_path, manifest, f"{PART_CHECKS}    submission.measure(submission.call(case))\n", **files
    )
    proof = rk.check_packet(packet)
    assert proof.problems == ["equal should fail part, and does not."]
    assert "measures 1.5 on part" in proof.warnings[0]
    low, high = proof.solutions[0].intervals["part"]
    assert 0 <= low < 1.5 < high <= 3


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("points = 4", "points = 4\nmetric = { zero = 1, full = 1 }", "must differ"),
        ("points = 4", "points = 4\nmetric = { zero = 0, full = inf }", "metric.full"),
        ("points = 4", "points = 4\nmetric = { zero = 0, ful = 1 }", "Did you mean 'full'"),
        ("points = 4", 'points = 4\nmetric = { zero = 0, full = 1 }\ncredit = "share"', "only one"),
        ("manual = true", 'manual = true\ncredit = "share"', "come from marks"),
        ('[runtime]\nlanguage = "python"', "", "only if every check is manual"),
        ('"python"', '"any"\nmin = "3"', "one language"),
        ("pass_mark = 7", "pass_mark = 7\nsample = 0", "sample"),
        ("pass_mark = 7", "pass_mark = 7\nformat = 99", "Upgrade reviewkit"),
    ],
)
def test_a_mistake_in_a_key_of_format_2_is_named(tmp_path, old, new, cause):
    assert cause in cli("packet", "check", new_packet(tmp_path, MANIFEST.replace(old, new)), code=2).stderr


@pytest.mark.parametrize("spare", [True, False])
def test_a_wrong_row_is_found_though_it_was_not_drawn(tmp_path, spare):
    rows = [{"args": [n], "expect": n} for n in range(30)] + [{"args": [-5], "expect": -5, "spare": spare}]
    pool = write(tmp_path, {"rows": "\n".join(map(json.dumps, rows))}) / "rows"
    path = rk.new_packet(tmp_path / "p", "a.py:f", pool, sample=2).path
    write(path, {"sealed/solutions/reference/a.py": "f = abs"})
    assert [-5] not in [case.args for case in rk.Packet(path).draw(b"s")]
    (problem,) = rk.check_packet(path, b"s").problems
    assert "spare or was not drawn" in problem and "args: [-5]" in problem
    if spare:
        assert "args: [-5]" in cli("init", tmp_path / "spring", "--packet", path, code=2).stderr


SIDE_BY_SIDE = '''
import sqlite3, time
from pathlib import Path
from reviewkit import Case, Evidence, require

def draw(rng):
    return [Case(check=check, data={"n": n}, public=not n) for check in ("one", "two") for n in range(3)]

def work(submission, n):
    with open(LOG, "a") as log:
        print(n, file=log)
    time.sleep(0.05)
    return WRAP(submission.run("python", "a.py", stdin=str(n)).stdout.strip())

def one(submission, case):
    """It echoes."""
    submission.show(Evidence(title=case.check))
    got = READ(submission.once(work, case.data["n"]))
    require(got == str(case.data["n"]), "It printed something else.", got=got)

two = one
'''
IN_ANY_THREAD = "WRAP = READ = str"
IN_ONE_THREAD = """
WRAP = lambda text: (sqlite3.connect(":memory:"), text)
READ = lambda kept: kept[0].execute("select ?", kept[1:]).fetchone()[0]
"""


@pytest.mark.parametrize("keeping", [IN_ANY_THREAD, IN_ONE_THREAD])
def test_checks_side_by_side_give_what_they_give_in_turn(tmp_path, keeping):
    manifest = 'name = "a"\npass_mark = 1\nruntime.language = "python"\nentry.file = "a.py"\n'
    manifest += 'check = [{ id = "one", points = 1 }, { id = "two", points = 1 }]'
    log = tmp_path / "log"
    checks = f"{SIDE_BY_SIDE}\n{keeping}\nLOG = {str(log)!r}"
    files = {"packet.toml": manifest, "prompt.md": "Echo.", "sealed/checks.py": checks}
    packet = rk.Packet(write(tmp_path / "packet", files))
    work, cases = {"a.py": b"print(int(input()) % 2)"}, packet.draw(b"secret")
    with packet_sandbox(packet) as sandbox:
        in_turn, together = (grade_files(packet, sandbox, "a", work, cases, cores=n) for n in (1, 2))
    assert in_turn.having("fail") == {"one", "two"}
    assert (together.outcomes, together.evidence) == (in_turn.outcomes, in_turn.evidence)
    if keeping is IN_ANY_THREAD:
        assert sorted(log.read_text().split()) == [*"001122"]


def test_try_and_grade_agree_on_work_that_may_not_be_to_blame(tmp_path):
    packet = new_packet(tmp_path / "packet")
    handout = rk.Packet.find(packet).handout("3")
    solutions = {
        "beside-the-stub": handout | {"mine/solution.py": RIGHT.encode()},
        "beside-under-another-name": handout | {"solution_final.py": RIGHT.encode()},
        "untouched": handout,
        "does-not-load": {"solution.py": b"def shout("},
        "lacks-a-package": {"solution.py": b"import no_such_package"},
        "no-entry": {"notes.txt": b"Sorry."},
    }
    found = rows(new_cohort(tmp_path, solutions, packet=packet, grade=True))
    tried = {name: rk.try_solution(packet, files).ruling for name, files in solutions.items()}
    assert {name: (each.verdict, each.score) for name, each in tried.items()} == {
        name: (row["verdict"], row["score"]) for name, row in found.items()
    }
    assert tried["does-not-load"].verdict == "ungraded"
