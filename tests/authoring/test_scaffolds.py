"""The four forms of `packet new`, from the command line to a grade and a candidate's self-check."""

import json
import shutil
import subprocess
import sys

import pytest
from helpers import cli, new_cohort, rows, statuses, write

import reviewkit as rk

FUNCTION_ROWS = (
    '{"args": [1, 2], "expect": {"sum": 3}, "public": true}\n{"args": [40, 2], "expect": {"sum": 42}}\n'
)
COMMAND_ROWS = (
    '{"stdin": "1 2\\n", "stdout": "3\\n", "public": true}\n{"stdin": "40 2\\n", "stdout": "42\\n"}\n'
)
FUNCTIONS = {
    "lib/sum.py": "async def add(a, b):\n    return {'sum': a + b}\n",
    "sum.js": "exports.add = (a, b) => ({ sum: a + b });",
    "sum.mjs": "export const add = async (a, b) => ({ sum: a + b });",
    "sum.ts": "export const add = (a: number, b: number) => ({ sum: a + b });",
}


def made(tmp_path, data, *options):
    (tmp_path / "data").write_text(data)
    cli("packet", "new", tmp_path / "packet", *options, tmp_path / "data")
    return rk.Packet(tmp_path / "packet")


def self_check(folder):
    """As a candidate runs it, without reviewkit."""
    (script,) = folder.glob("self?check.*")
    program = [sys.executable, "-S", "-E"] if script.suffix == ".py" else [shutil.which("node")]
    done = subprocess.run([*program, script], capture_output=True, text=True)
    return done.returncode, done.stdout


@pytest.mark.parametrize("file", [*list(FUNCTIONS)[:-1], pytest.param("sum.ts", marks=pytest.mark.slow)])
def test_a_function_packet_and_its_self_check(tmp_path, file):
    packet = made(tmp_path, FUNCTION_ROWS, "--entry", f"{file}:add", "--cases")
    assert packet.manifest.examples
    folder = write(tmp_path / "work", packet.handout("22"))
    assert b"42" not in b"".join(rk.read_tree(folder).values())
    assert self_check(folder)[0] == 1
    write(folder, {file: FUNCTIONS[file]})
    assert self_check(folder) == (0, "1 of 1 public cases pass.\n")
    write(packet.path / "sealed/solutions/reference", {file: FUNCTIONS[file]})
    assert "Warning" not in cli("packet", "check", packet.path).stderr


@pytest.mark.parametrize(
    ("file", "source", "status"),
    [
        ("a.py", "from collections import deque\nf = lambda: deque([{1: 2}.keys(), iter([2])])", "pass"),
        ("a.py", "async def f():\n    yield [1]\n    yield [2]", "pass"),
        ("a.py", "f = lambda: [{1}, {2}]", "fail"),
        ("a.js", "exports.f = async function* () { yield new Int32Array([1]); yield [2n]; };", "pass"),
    ],
)
def test_the_self_check_takes_the_values_that_the_grader_takes(tmp_path, file, source, status):
    row = '{"args": [], "expect": [[1], [2]], "public": true}'
    assert_both_say(status, made(tmp_path, row, "--entry", f"{file}:f", "--cases"), {file: source})


@pytest.mark.parametrize(
    ("printed", "status"),
    [
        ("x=.333 -0.0 1.0000009e3  ", "pass"),
        ("x=0.335 0 1000", "fail"),
        ("y=0.333 0 1000", "fail"),
        ("x=nan 0 1000", "fail"),
        ("x=0.333 0 1e9999", "fail"),
    ],
)
def test_a_tolerance_applies_to_the_numbers_that_a_program_prints(tmp_path, printed, status):
    row = '{"stdin": "", "stdout": "x=0.333333 0.00 1000", "tolerance": 0.001, "public": true}'
    packet = made(tmp_path, row, "--command", "sh run.sh", "--cases")
    assert_both_say(status, packet, {"run.sh": f"echo '{printed}'"})


def assert_both_say(status, packet, files):
    folder = write(packet.path.parent / "work", packet.handout("22") | files)
    assert rk.try_solution(packet, rk.read_tree(folder)).statuses == {"cases": status}
    assert self_check(folder)[0] == (status == "fail")


def test_a_tolerance_that_no_check_reads_is_refused(tmp_path):
    path = made(tmp_path, '{"stdout": "1", "tolerance": 0.1}', "--command", "sh run.sh", "--cases").path
    write(path, {"sealed/checks.py": (path / "sealed/checks.py").read_text().replace(", case.tolerance", "")})
    assert "never uses it" in cli("init", tmp_path / "spring", "--packet", path, code=2).stderr


def test_the_note_follows_the_manifest_and_a_stale_self_check_is_noticed(tmp_path):
    path = made(tmp_path, FUNCTION_ROWS, "--entry", "sum.py:add", "--cases").path
    assert b"on python 3.12. Nothing else is installed" in rk.Packet(path).handout("3.12")["GRADING.md"]
    write(path, {"sealed/cases.jsonl": FUNCTION_ROWS.replace("[1, 2]", "[2, 1]")})
    assert "differs from the public cases" in rk.check_packet(path).warnings[0]
    manifest = (path / "packet.toml").read_text()
    extras = '[runtime]\npackages = ["numpy==2.1.0"]\ndependencies = "submission"'
    write(path, {"packet.toml": manifest.replace("[runtime]", extras)})
    note = rk.Packet(path).handout("3.12")["GRADING.md"].decode()
    assert "`numpy==2.1.0`" in note and "requirements.txt" in note


def test_a_command_packet_grades_with_no_code_written(tmp_path):
    packet = made(tmp_path, COMMAND_ROWS, "--command", "sh run.sh", "--cases")
    solutions = {
        "shell": {"run.sh": "read a b; echo $((a + b))"},
        "python": {
            "run.sh": "python3 a.py",
            "a.py": "print(sum(map(int, input().split())), end=' \\r\\n\\n')",
        },
        "guesses": {"run.sh": "echo 3"},
        "crashes": {"run.sh": "read a b; echo $((a + b)); exit $((a > 1))"},
    }
    cohort = new_cohort(tmp_path, solutions, packet=packet, grade=True)
    assert {name: row["score"] for name, row in rows(cohort).items()} == {
        "shell": 1,
        "python": 1,
        "guesses": 0,
        "crashes": 0,
    }
    folder = rk.handout(cohort, tmp_path / "work")
    assert "not written yet" in self_check(folder)[1]
    assert self_check(write(folder, solutions["shell"])) == (0, "1 of 1 public cases pass.\n")


@pytest.mark.parametrize(
    ("options", "file", "command", "tools"),
    [
        (["python3 -u src/main.py"], "src/main.py", ["python3", "-u", "src/main.py"], []),
        (["./run"], "run", ["./run"], []),
        (["go run ."], "", ["go", "run", "."], ["go"]),
        (["sh run.sh", "--tool", "cc", "--tool", "go"], "run.sh", ["sh", "run.sh"], ["cc", "go"]),
        (["./a.out", "--build", "cc -o a.out main.c"], "main.c", ["./a.out"], ["cc"]),
        (["sh a.sh | sort"], "", ["sh", "-c", "sh a.sh | sort"], []),
    ],
)
def test_a_command_is_read_as_a_person_means_it(tmp_path, options, file, command, tools):
    manifest = made(tmp_path, COMMAND_ROWS, "--command", *options, "--cases").manifest
    assert (manifest.entry.file, manifest.entry.command, manifest.runtime.tools) == (file, command, tools)


def test_a_labels_packet_is_proved_and_ranks_by_value(tmp_path):
    def table(wrong):
        return "id,label\n" + "".join(f"r{n},{int((n < 40) != (n < wrong))}\n" for n in range(100))

    packet = made(tmp_path, table(0), "--metric", "f1", "--labels")
    assert cli("packet", "check", packet.path).stderr == ""
    solutions = {"good": table(8), "better": table(7), "short": table(5).replace("r17,1\n", "")}
    cohort = new_cohort(
        tmp_path,
        {name: {"predictions.csv": solutions[name]} for name in solutions},
        packet=packet,
        grade=True,
    )
    found = rows(cohort)
    assert [found[name]["score"] for name in solutions] == [pytest.approx(64 / 72), pytest.approx(66 / 73), 0]
    assert found["good"]["checks"][0]["value"] == pytest.approx(64 / 72)
    assert "r17" in json.dumps(found["short"])
    folder = rk.handout(cohort, tmp_path / "work")
    assert self_check(write(folder, {"predictions.csv": solutions["short"]})) == (
        1,
        "Some ids are missing. Missing: 'r17'.\n",
    )
    assert self_check(write(folder, {"predictions.csv": solutions["good"]}))[0] == 0
    assert rk.verify(cohort).problems == []


def test_labels_among_other_columns_are_chosen_aloud_and_known_in_the_hand_out(tmp_path):
    table = [(f"r{n}", "yes" if n % 3 else "no", str(20 + n)) for n in range(30)]

    def text(*places):
        return "".join(",".join(row[at] for at in places) + "\n" for row in [("user", "left", "age"), *table])

    (tmp_path / "data").write_text(text(0, 1, 2))
    options = ["--labels", tmp_path / "data", "--metric"]
    assert "the labels from 'age'" in cli("packet", "new", tmp_path / "guess", *options, "mae").stderr
    said = cli("packet", "new", tmp_path / "packet", *options, "f1", "--column", "left").stdout
    assert "30 labels in 2 classes: 'no' (10), 'yes' (20)" in said
    write(tmp_path / "packet/workspace", {"features.csv": text(0, 2), "forgot.csv": text(1, 0)})
    warned = cli("init", tmp_path / "spring", "--packet", tmp_path / "packet").stderr
    assert "forgot.csv holds hidden labels" in warned and "features.csv" not in warned
    assert "The hidden labels of packet do not depend on the secret" in warned


@pytest.mark.parametrize(
    ("data", "form", "advice"),
    [
        (FUNCTION_ROWS, "--entry=a.py:f", []),
        (FUNCTION_ROWS.replace(', "public": true', ""), "--entry=a.py:f", ['"public"', '"spare"']),
        (FUNCTION_ROWS.split("\n")[0], "--entry=a.py:f", ["No row is hidden"]),
        (COMMAND_ROWS, "--command=sh a.sh", ['"spare"']),
    ],
)
def test_new_says_what_the_rows_lack(tmp_path, data, form, advice):
    (tmp_path / "data").write_text(data)
    said = cli("packet", "new", tmp_path / "packet", form, "--cases", tmp_path / "data").stderr.splitlines()
    assert len(said) == len(advice) and all(map(str.__contains__, said, advice))


def test_an_error_metric_starts_from_predicting_the_mean(tmp_path):
    metric = made(tmp_path, "id,price\na,10\nb,30\n", "--metric", "MAE", "--labels").manifest.checks[0].metric
    assert (metric.zero, metric.full) == (10, 0)


def test_a_manual_packet_needs_no_code_or_sandbox(tmp_path, monkeypatch):
    monkeypatch.setenv("REVIEWKIT_SANDBOX", "there is none")
    monkeypatch.setenv("REVIEWKIT_PYTHON", "/there/is/none")
    cli("packet", "new", tmp_path / "packet", "--manual")
    assert not list((tmp_path / "packet").rglob("*.py"))
    assert "Only people judge it" in cli("packet", "check", tmp_path / "packet").stdout
    cohort = new_cohort(
        tmp_path, {"essay": {"design.md": "# Design\n"}}, packet=tmp_path / "packet", grade=True
    )
    assert set(statuses(rows(cohort)["essay"]).values()) == {"pending"}
    assert "needs-review" in cli("packet", "try", tmp_path / "packet", tmp_path / "inbox/essay").stdout
    assert "nothing is run" in (rk.handout(cohort, tmp_path / "out") / "GRADING.md").read_text()
    assert "ungraded" in cli("packet", "try", tmp_path / "packet", tmp_path / "out", code=1).stdout


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (COMMAND_ROWS, ["--entry", "a.py:f", "--cases"], "use --command"),
        (FUNCTION_ROWS, ["--command", "sh a.sh", "--cases"], "use --entry"),
        (COMMAND_ROWS, ["--command", "sh 'a", "--cases"], "quotes"),
        (COMMAND_ROWS, ["--command", " ", "--cases"], "is empty"),
        (COMMAND_ROWS, ["--manual", "--cases"], "do not go together"),
        ('{"args": [], "expect": 1, "data": {"a": 1}}', ["--entry", "a.py:f", "--cases"], "is not given"),
        ('{"data": {"argv": []}, "expect": ""}', ["--command", "sh a.sh", "--cases"], "'argv'"),
        ('{"stdout": "", "exit_code": 1}', ["--command", "sh a.sh", "--cases"], "exit_code"),
        (COMMAND_ROWS, ["--cases"], "Nothing says what to make"),
        ('{"args": [], "expect": 1, "spare": true}', ["--entry", "a.py:f", "--cases"], "is spare"),
        ("id,label\na,0\nb,1\n", ["--labels"], "needs --metric"),
        ("id,label\na,0\nb,1\n", ["--metric", "f2", "--labels"], "no metric named"),
        ("id,label\na,0\nb,1\nc,2\n", ["--metric", "f1", "--labels"], "3 classes: '2' (1), '1' (1)"),
        ("id,price\na,1\nb,2\nTotal,3\n", ["--metric", "mae", "--labels"], "a row named 'Total'"),
        ("id,label\na,0\nb,1\n", ["--metric", "f1", "--column", "y", "--labels"], "names 'y'"),
        ("id,label\na,0\na,1\n", ["--metric", "f1", "--labels"], "again on line 3"),
        ("a,0\nb,1\nc,0\n", ["--metric", "f1", "--labels"], "no header"),
        ("id,label\n", ["--metric", "mae", "--labels"], "no labels"),
    ],
)
def test_bad_options_get_one_message_and_leave_nothing(tmp_path, data, options, cause):
    (tmp_path / "data").write_text(data)
    assert cause in cli("packet", "new", tmp_path / "packet", *options, tmp_path / "data", code=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
