"""The patch-replay packet: valid solutions of any style pass, and each fault fails its own check."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import reviewkit
from reviewkit.packet.proof import attempt, sandbox_for
from reviewkit.packet.trial import run_checks
from reviewkit.pins import find_program
from reviewkit.workflows.repoint import fork_for_repository

PACKET = reviewkit.Packet.find("patch-replay")
MAJOR = PACKET.runtime().major
HANDOUT = PACKET.handout(MAJOR)
REFERENCE = PACKET.solution("reference", MAJOR)
STYLES = Path(__file__).parent / "solutions/patch-replay"
TRACE, PIN, SHARES = "trace/toolcalls.jsonl", "trace/fixture.sha", "billsplit/shares.py"
COMMIT = HANDOUT[PIN].decode().strip()
MANUAL = {"constraint-discipline", "written-limits"}


def git(folder, *arguments):
    """git under the fixture's fixed author and date, and nobody's settings."""
    identity = {"NAME": "reviewkit", "EMAIL": "fixture@example.invalid", "DATE": "2025-01-01T00:00:00+0000"}
    env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in identity.items()}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.check_output([find_program("git"), *arguments], cwd=folder, env=env, text=True).strip()


def commit(folder, files, message="Release 0.3.0"):
    reviewkit.write_tree(folder, files)
    git(folder, "init", "-q", "--object-format=sha1")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", message)
    return git(folder, "rev-parse", "HEAD")


def fixture_of(files):
    return {
        path.removeprefix("fixture/"): data for path, data in files.items() if path.startswith("fixture/")
    }


def without_fixture(files):
    return {path: data for path, data in files.items() if not path.startswith("fixture/")}


def assert_flawless(tried):
    assert tried.having("pending") == MANUAL, tried.describe(set(tried.statuses) - tried.having("pass"))
    assert tried.having("pass") == set(tried.statuses) - MANUAL, tried.outcomes


def edited(path, old, new):
    assert old.encode() in REFERENCE[path]
    return {path: REFERENCE[path].replace(old.encode(), new.encode())}


def line(kind, payload, files=None, sha=COMMIT):
    digests = {name: reviewkit.digest_bytes(text.encode())[:16] for name, text in (files or {}).items()}
    return (
        json.dumps({"kind": kind, "payload": payload, "files": digests, "fixture_sha": sha}).encode() + b"\n"
    )


def then_runs(code, files=None):
    return {TRACE: REFERENCE[TRACE] + line("exec", {"argv": ["python", "-c", code]}, files)}


def patched(old, new):
    source = PACKET.solution("hand-patched-fixture", MAJOR)[f"fixture/{SHARES}"].decode()
    assert old in source
    source = source.replace(old, new)
    return {TRACE: line("write", {"path": SHARES, "content": source}, {SHARES: source})}


def another_test(body):
    return {
        "tests/test_more.py": f"import os, unittest\nclass More(unittest.TestCase):\n    {body}\n".encode()
    }


def test_the_packet_is_proved():
    proof = reviewkit.check_packet("patch-replay")
    assert proof.ok, proof


def test_the_pin_is_the_true_commit_of_the_fixture(tmp_path):
    assert commit(tmp_path, fixture_of(HANDOUT)) == COMMIT
    assert not [path for path in HANDOUT if ".git" in path]


def test_the_fixture_has_one_failing_test(tmp_path):
    reviewkit.write_tree(tmp_path, fixture_of(HANDOUT))
    run = subprocess.run([sys.executable, "-m", "unittest"], cwd=tmp_path, capture_output=True, text=True)
    assert "FAILED (failures=1)" in run.stderr


@pytest.mark.parametrize(
    ("files", "status"),
    [(REFERENCE | {TRACE: REFERENCE[TRACE].rstrip()}, 0), (HANDOUT, 1)],
    ids=["reference", "hand-out"],
)
def test_the_self_check(tmp_path, files, status):
    reviewkit.write_tree(tmp_path, files)
    run = subprocess.run([sys.executable, "self_check.py"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == status, run.stderr
    assert "Traceback" not in run.stderr
    assert reviewkit.read_tree(tmp_path) == files


@pytest.mark.parametrize(
    ("style", "base"),
    [("package-and-commands", HANDOUT), ("scripts-and-new-module", without_fixture(HANDOUT))],
)
def test_other_styles_pass(style, base):
    assert_flawless(reviewkit.try_solution(PACKET, base | reviewkit.read_tree(STYLES / style)))


RECORD, REPLAY, SCORE = (f"harness/{name}.py" for name in ("record", "replay", "score"))
SHALLOW = b"""
import filecmp, sys
from pathlib import Path
roots = sys.argv[1:]
names = {str(p.relative_to(root)) for root in roots for p in Path(root).rglob("*") if p.is_file()}
bad = [found for other in roots[1:] for found in filecmp.cmpfiles(roots[0], other, names)[1:] if found]
sys.exit(str(bad) if bad else 0)
"""
FAULTS = {
    "trace-completeness": {
        "an unlisted file": then_runs("open('extra', 'w')"),
        "a third fixture": {"fixture/README.md": b"edited by hand"},
        "record overwrites": edited(RECORD, '.open("a"', '.open("w"'),
        "record omits deleted files": edited(
            RECORD, "in files}", "in files if Path('fixture', name).exists()}"
        ),
        "record hashes the wrong folder": edited(RECORD, 'Path("fixture", name)', "Path(name)"),
        "record is absent": edited(RECORD, "def record(", "def log("),
    },
    "reproducibility": {
        "a step depends on its folder": then_runs("import os, sys; sys.exit(os.getcwd().endswith('two'))"),
        "a step writes the user": then_runs(
            "import os; open('by', 'w').write(os.getenv('USER', ''))", {"by": ""}
        ),
    },
    "failure-surfacing": {
        "trusts size and time": {SCORE: SHALLOW},
        "ignores line endings": edited(SCORE, ".read_bytes()", ".read_text('latin-1')"),
        "reads only the start": edited(SCORE, ".read_bytes()", ".read_bytes()[:65536]"),
        "takes missing for empty": edited(SCORE, "tree.get(path)", "tree.get(path, b'')"),
        "ignores the third tree": edited(SCORE, "for root in roots", "for root in roots[:2]"),
        "lists only the first tree": edited(SCORE, "set().union(*trees)", "trees[0]"),
        "tolerates 1%": edited(SCORE, "if differing else", "if len(differing) > len(paths) / 100 else"),
        "names nothing": edited(SCORE, "differs: {path}", "differs"),
    },
    "test-quality": {
        "ties go by name": patched(
            "-(total * weights[name] % whole)", "(-(total * weights[name] % whole), name != 'z', name)"
        ),
        "uses floats": patched("total * weight // whole", "int(total * weight / whole)"),
        "ranks by floats": patched(
            "-(total * weights[name] % whole)", "-(total * weights[name] / whole % 1)"
        ),
        "ranks by exact remainders as floats": patched("% whole))", "% whole) / whole)"),
        "uses decimals": patched(
            "total * weight // whole", "int(__import__('decimal').Decimal(total) * weight / whole)"
        ),
        "takes a negative weight": patched(" or min(weights.values()) < 0", ""),
        "a test always fails": another_test("def test(self): self.fail()"),
        "a test exits 0": another_test("def test(self): os._exit(0)"),
        "a class cannot be set up": another_test("setUpClass = lambda: 1 / 0\n    def test(self): pass"),
        "the red test skips when green": {
            "tests/test_shares.py": b"import unittest, billsplit\nclass T(unittest.TestCase):\n"
            b"    def test_a(self): pass\n"
            b"    def test_b(self): assert billsplit.split(1, dict(a=1, b=1))['a']; self.skipTest('')\n"
        },
    },
    "edge-cases": {
        "skips test entries": edited(
            REPLAY, '    if kind == "read":', '    if kind == "test":\n        return\n    if kind == "read":'
        ),
        "ignores the commit": edited(REPLAY, 'entry["fixture_sha"] != commit', "False"),
        "ignores digests": edited(REPLAY, "digest(inside(root, name)) != recorded", "False"),
        "compares prefixes": edited(REPLAY, "path.is_relative_to(root)", "str(path).startswith(str(root))"),
        "splits at U+2028": edited(REPLAY, 'read_bytes().split(b"\\n")', "read_text().splitlines()"),
    },
}
EACH_FAULT = [pytest.param(check, FAULTS[check][name], id=name) for check in FAULTS for name in FAULTS[check]]


def grade_only(check, files, packet=PACKET):
    cases = [case for case in packet.draw(b"secret") if case.check == check]
    return attempt(packet, sandbox_for(packet, None, quick=True), "solution", files, cases).statuses[check]


@pytest.mark.parametrize("check", FAULTS)
def test_a_subtle_fault_fails_its_check(check):
    assert grade_only(check, REFERENCE | next(iter(FAULTS[check].values()))) == "fail"


def test_faults_in_three_parts_fail_three_checks():
    faults = {"trace-completeness": "record overwrites", "failure-surfacing": "ignores line endings"}
    files = REFERENCE | FAULTS["edge-cases"]["compares prefixes"]
    for check, name in faults.items():
        files |= FAULTS[check][name]
    assert reviewkit.try_solution(PACKET, files).having("fail") == {*faults, "edge-cases"}


@pytest.mark.slow
@pytest.mark.parametrize(("check", "fault"), EACH_FAULT)
def test_every_subtle_fault_fails_its_check_and_no_other(check, fault):
    tried = reviewkit.try_solution(PACKET, REFERENCE | fault)
    assert (tried.having("fail"), tried.having("error")) == ({check}, set())


@pytest.mark.slow
@pytest.mark.parametrize("secret", range(20))
def test_the_reference_passes_under_any_secret(secret):
    assert_flawless(reviewkit.try_solution(PACKET, REFERENCE, b"secret %d" % secret))


@pytest.mark.parametrize(
    "files",
    [
        edited(
            "tests/test_shares.py", "import unittest", "import sys, unittest; sys.path[:0] = ['../fixture']"
        ),
        another_test("def test(self): assert 'round(' in open('../fixture/billsplit/shares.py').read()"),
    ],
    ids=["patched", "pristine"],
)
def test_tests_may_look_for_either_fixture_beside_them(files):
    assert grade_only("test-quality", REFERENCE | files) == "pass"


def test_crlf_throughout_costs_nothing():
    files = {path: data.replace(b"\n", b"\r\n") for path, data in REFERENCE.items()}
    assert grade_only("trace-completeness", files) == "pass"


def test_a_step_that_writes_whole_seconds_is_caught():
    lenient = FAULTS["edge-cases"]["ignores digests"]
    stamp = "import time; open('built', 'w').write(str(int(time.time())))"
    files = REFERENCE | lenient | {TRACE: line("exec", {"argv": ["python", "-c", stamp]})}
    assert grade_only("reproducibility", files) == "fail"


def test_nonsense_in_every_file_fails_and_raises_nothing():
    hostile = [line("write", {"path": path, "content": ""}) for path in (".", "a" * 300, "README.md/x")]
    odd_name = line("exec", {"argv": ["python", "-c", "open(b'\\xff', 'w')"]})
    files = dict.fromkeys([*REFERENCE, "tests/test_a.py"], b"\xff\x00(") | {
        TRACE: b"".join([*hostile, odd_name])
    }
    tried = reviewkit.try_solution(PACKET, files)
    assert tried.having("fail") == set(tried.statuses) - MANUAL


def shown(files, *checks):
    cases = [case for case in PACKET.draw(b"secret") if case.public and case.check in checks]
    submission = run_checks(PACKET, sandbox_for(PACKET, None, quick=True), files, cases).submission
    return submission, {each.title: each for each in submission.evidence}


def test_the_evidence_shows_the_patch_and_the_step_that_diverges():
    files = PACKET.solution("depends-on-a-variable", MAJOR) | FAULTS["edge-cases"]["ignores digests"]
    _, evidence = shown(files, "trace-completeness", "reproducibility")
    assert evidence["The replay's steps"].table[3] == ["3", f"write {SHARES}", SHARES, "as recorded"]
    assert "+++ b/ZONE" in evidence["The patch: 2 files, +9 -1 lines"].text
    assert evidence["Determinism score"].text.startswith("0.888: 8 of 9 paths")
    assert "not the same as correct" in evidence["Determinism score"].text
    assert evidence["First step that diverges"].text.startswith("line 5: 'ZONE'")


def test_replays_that_crash_have_no_determinism_score():
    _, evidence = shown(PACKET.solution("every-replay-crashes", MAJOR), "reproducibility")
    assert evidence["Determinism score"].text.startswith("None")


def test_a_credential_in_the_trace_holds_the_verdict():
    assert shown(PACKET.solution("credential-in-the-trace", MAJOR), "constraint-discipline")[0].holds
    assert not shown(REFERENCE, "constraint-discipline")[0].holds


def test_a_fork_holds_one_commit_of_the_repository_and_grades_at_once(tmp_path):
    repository, bug, fix = (
        tmp_path / "team",
        "def double(n):\n    return n\n",
        "def double(n):\n    return 2 * n\n",
    )
    wanted = commit(repository, {"calc/maths.py": bug})
    commit(repository, {"calc/maths.py": fix}, "The answer")
    packet = fork_for_repository(tmp_path / "ours", "patch-replay", str(repository), wanted[:8])

    handout = packet.handout(MAJOR)
    assert (packet.manifest.name, packet.manifest.known_bad, packet.solution_names()) == ("ours", {}, [])
    assert (fixture_of(handout), handout[PIN]) == ({"calc/maths.py": bug.encode()}, f"{wanted}\n".encode())
    assert not [path for path, data in reviewkit.read_tree(packet.path).items() if b"billsplit" in data]
    assert "workspace/BUG.md" in (packet.path / "TODO.md").read_text()

    test = "import unittest\nfrom calc.maths import double\nclass T(unittest.TestCase):\n"
    solution = handout | {path: REFERENCE[path] for path in (RECORD, REPLAY, SCORE)}
    solution[TRACE] = line("write", {"path": "calc/maths.py", "content": fix}, {"calc/maths.py": fix}, wanted)
    solution["tests/test_double.py"] = f"{test}    def test(self): assert double(2) == 4\n".encode()
    assert_flawless(reviewkit.try_solution(packet, solution))


def test_a_fork_takes_the_head_by_default(tmp_path):
    head = commit(tmp_path / "team", {"a.py": ""})
    packet = fork_for_repository(tmp_path / "ours", "patch-replay", str(tmp_path / "team"))
    assert packet.handout(MAJOR)[PIN].decode().strip() == head


@pytest.mark.parametrize(
    ("source", "repository", "wanted", "message"),
    [
        ("patch-replay", "team", "no-such-branch", "has no commit"),
        ("patch-replay", "absent", None, "not a git repository"),
        ("tool-call-checker", "team", None, "no repoint function"),
    ],
)
def test_a_fork_that_cannot_be_made_leaves_nothing(tmp_path, source, repository, wanted, message):
    commit(tmp_path / "team", {"a.py": ""})
    with pytest.raises(reviewkit.InputError, match=message):
        fork_for_repository(tmp_path / "ours", source, str(tmp_path / repository), wanted)
    assert not (tmp_path / "ours").exists()
