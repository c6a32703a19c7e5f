"""Commands and builds, in any language."""

import json

import pytest
from helpers import cli, ids, published, rows, statuses, write
from running_kit import grade, make_packet, sandbox_of

import reviewkit as rk
from reviewkit.sandbox.sandbox import BACKENDS
from reviewkit.sandbox.tools import find_tools

C = '#include <stdio.h>\nint main() { long a, b; scanf("%ld %ld", &a, &b); printf("%ld\\n", a + b); }\n'
RUST = """fn main() {
    let line = std::io::stdin().lines().next().unwrap().unwrap();
    println!("{}", line.split(' ').map(|n| n.parse::<i64>().unwrap()).sum::<i64>());
}"""
JAVA = """public class Main { public static void main(String[] args) {
    var in = new java.util.Scanner(System.in);
    System.out.println(in.nextLong() + in.nextLong());
} }"""
GO = 'package main\nimport "fmt"\nfunc main() { var a, b int; fmt.Scan(&a, &b); fmt.Println(a + b) }\n'
LIGHT = {
    "c": {"main.c": C, "Makefile": "sum: main.c\n\t$(CC) -o $@ $<\n", "build.sh": "make", "run.sh": "./sum"},
    "python": {"run.sh": "python3 sum.py", "sum.py": "print(sum(map(int, input().split())))"},
}
HEAVY = {
    "go": {"go.mod": "module sum\n", "main.go": GO, "build.sh": "go build", "run.sh": "./sum"},
    "rust": {
        "Cargo.toml": '[package]\nname = "sum"\nversion = "0.1.0"\nedition = "2021"\n',
        "src/main.rs": RUST,
        "build.sh": "cargo build --release --offline",
        "run.sh": "cargo run --release --quiet",
    },
    "java": {"Main.java": JAVA, "build.sh": "javac -d out Main.java", "run.sh": "java -cp out Main"},
}


def graded_cohort(root, solutions, *tools):
    cases = [{"stdin": "1 2\n", "stdout": "3\n", "public": True}, {"stdin": "-7 40\n", "stdout": "33\n"}]
    write(root, {"cases.jsonl": "\n".join(map(json.dumps, cases))})
    options = ["--command", "sh run.sh", "--build", "sh build.sh", *(f"--tool={tool}" for tool in tools)]
    cli("packet", "new", root / "sums", "--cases", root / "cases.jsonl", *options)
    cli("init", root / "spring", "--packet", root / "sums")
    cli("add", root / "spring", *(write(root / "inbox" / name, files) for name, files in solutions.items()))
    rk.grade(root / "spring")
    return root / "spring"


@pytest.mark.parametrize("isolation", BACKENDS)
def test_a_compile_error_and_a_missing_tool_wait_for_a_person(tmp_path, monkeypatch, isolation):
    monkeypatch.setenv("REVIEWKIT_SANDBOX", isolation)
    faulty = {
        "typo": LIGHT["c"] | {"main.c": C.replace("a + b", "a + misspelt")},
        "other-tool": {"build.sh": "no-such-compiler main.x", "run.sh": "./main"},
    }
    cohort = graded_cohort(tmp_path, LIGHT | faulty, "cc")
    verdicts = {name: row["verdict"] for name, row in rows(cohort).items()}
    assert verdicts == {"c": "advance", "python": "advance", "typo": "ungraded", "other-tool": "ungraded"}
    report = next(
        text for name, text in published(cohort).items() if name.endswith(f"{ids(cohort)['typo']}.html")
    )
    assert "undeclared" in report
    assert "runs no-such-compiler, which is not installed" in " ".join(cli("status", cohort).stdout.split())
    cli("choose", cohort, ids(cohort)["typo"], "--count-failure", "--by", "Lead", "--reason", "A typo.")
    assert rows(cohort)["typo"]["verdict"] == "below-bar"


@pytest.mark.slow
@pytest.mark.parametrize("isolation", BACKENDS)
def test_one_packet_grades_five_languages(tmp_path, monkeypatch, isolation):
    monkeypatch.setenv("REVIEWKIT_SANDBOX", isolation)
    wrong = {"subtracts": HEAVY["java"] | {"Main.java": JAVA.replace("+", "-")}}
    cohort = graded_cohort(tmp_path, LIGHT | HEAVY | wrong, "cc", "go", "cargo", "javac")
    found = {name: statuses(row)["cases"] for name, row in rows(cohort).items()}
    assert found == dict.fromkeys(LIGHT | HEAVY, "pass") | {"subtracts": "fail"}


CHECKS = """
def a(submission, case):
    run = submission.run(*case.data.get("argv", ["sh", "run.sh"]), stdin=case.data.get("stdin", ""))
    require(run.stdout == "hi\\n", "It did not greet.", got=run.output)

b = a
"""
GREETS = rk.Case(check="a")


@pytest.fixture(scope="module")
def packet(tmp_path_factory):
    return make_packet(
        tmp_path_factory.mktemp("command"), "ab", CHECKS, language="any", entry='file = "run.sh"'
    )


SCRIPTS = {
    "saved on Windows": {"run.sh": "\ufeffset -e\r\n./inner\r\n", "inner": "#!/bin/sh\r\necho hi\r\n"},
    "a Python script saved on Windows": {
        "run.sh": "./a.py",
        "a.py": "#!/usr/bin/env python3\r\nprint('hi')\r\n",
    },
    "no executable bit or first line": {"run.sh": "./inner.sh", "inner.sh": "echo hi"},
    "written for bash": {
        "run.sh": '#!/usr/bin/env bash\nset -o pipefail\nw=(hi)\n[[ -n $w ]] && echo "${w[0]}"'
    },
    "data keeps its line ends": {"run.sh": "[ $(wc -c < data.txt) = 3 ] && echo hi", "data.txt": "a\r\n"},
    "npm": {"run.sh": "npm start --silent", "package.json": '{"scripts": {"start": "echo hi"}}'},
}


@pytest.mark.parametrize("isolation", BACKENDS)
@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_runs_as_it_did_for_its_author(packet, isolation, name):
    graded = grade(packet, SCRIPTS[name], [GREETS], sandbox=sandbox_of(packet, isolation=isolation))
    assert graded.statuses == {"a": "pass"}, graded.outcomes[0].got


def test_a_build_script_saved_on_windows_runs_and_each_run_starts_from_what_it_left(tmp_path):
    packet = make_packet(tmp_path, "a", CHECKS, entry='file = "run.sh"\nbuild = ["./build.sh"]')
    files = {"build.sh": "echo hi >> made\r\n", "run.sh": "cat made\r\necho more >> made\r\n"}
    graded = grade(packet, files, [GREETS] * 3)
    assert (graded.statuses, graded.starts) == ({"a": "pass"}, 4)


def test_hanging_commands_cost_only_their_own_check_and_are_not_all_waited_out(packet):
    cases = [rk.Case(check="a", data={"stdin": "99"})] * 12 + [rk.Case(check="b", data={"stdin": "0"})]
    hurried = sandbox_of(packet).limited(run_seconds=0.3)
    graded = grade(packet, "sleep $(cat); echo hi", cases, sandbox=hurried)
    assert graded.statuses == {"a": "fail", "b": "pass"}
    assert graded.starts == 3


@pytest.mark.parametrize("isolation", BACKENDS)
def test_a_missing_package_is_ungraded_and_named_unless_none_are_allowed(
    packet, tmp_path, monkeypatch, isolation
):
    monkeypatch.setenv("REVIEWKIT_SANDBOX", isolation)
    # The grader's own Python has it.
    files = {"run.sh": "pip install pandas && python main.py", "main.py": "import pandas"}
    graded = grade(packet, files, [GREETS])
    assert graded.statuses == {"a": "error"}
    assert "imports pandas" in graded.reason("a")
    strict = make_packet(tmp_path, "a", CHECKS, entry='file = "run.sh"', runtime='dependencies = "none"')
    assert grade(strict, files, [GREETS]).statuses == {"a": "fail"}


def test_a_utf_16_script_is_ungraded_with_that_cause(packet):
    graded = grade(packet, "echo hi".encode("utf-16"), [GREETS])
    assert graded.statuses == {"a": "error"}
    assert "UTF-16" in graded.reason("a")


def test_what_only_landlock_refuses_is_no_failure(packet):
    source = "echo hi > /tmp/word && cat /tmp/word"
    found = {
        name: grade(packet, source, [GREETS], sandbox=sandbox_of(packet, isolation=name)) for name in BACKENDS
    }
    assert {name: found[name].statuses["a"] for name in found} == {"bubblewrap": "pass", "landlock": "error"}
    assert "Landlock" in found["landlock"].reason("a")


@pytest.mark.parametrize("isolation", BACKENDS)
@pytest.mark.parametrize(
    ("tool", "line", "cause"),
    [
        (None, "/usr/bin/cc main.c", "a compiler, which is not installed"),
        pytest.param(None, "/usr/bin/javac Main.java", "which is not installed", marks=pytest.mark.slow),
        (None, "npm install left-pad", "to download packages"),
        pytest.param("cargo", "cargo build", "to download packages", marks=pytest.mark.slow),
        pytest.param("go", "go build", "to download packages", marks=pytest.mark.slow),
        pytest.param("go", "echo go 1.999 >> go.mod; go build", "need a newer", marks=pytest.mark.slow),
    ],
)
def test_what_this_machine_lacks_is_not_a_compile_error(packet, isolation, tool, line, cause):
    files = LIGHT["c"] | HEAVY["go"] | HEAVY["rust"] | HEAVY["java"] | {"run.sh": line}
    files["Cargo.toml"] += '[dependencies]\nserde = "1"\n'
    files["main.go"] = GO.replace('"fmt"', '"example.com/absent"')
    sandbox = sandbox_of(packet, isolation=isolation).with_tools(find_tools([tool] if tool else []))
    graded = grade(packet, files, [GREETS.replace(public=True)], sandbox=sandbox)
    assert graded.statuses == {"a": "error"}, graded.outcomes[0].got
    assert cause in graded.reason("a")


@pytest.mark.parametrize(
    "line",
    [
        "pip install -r requirements.txt && python -m pip install greeting && python -m greeting",
        "npm ci && npm install && node -e 'require(\"greeting\")'",
    ],
)
def test_a_script_may_install_what_is_already_installed(packet, tmp_path, line):
    write(tmp_path, {"greeting.py": "print('hi')", "node_modules/greeting/index.js": "console.log('hi')"})
    graded = grade(packet, line, [GREETS], sandbox=sandbox_of(packet, tmp_path))
    assert graded.statuses == {"a": "pass"}, graded.outcomes[0].got
