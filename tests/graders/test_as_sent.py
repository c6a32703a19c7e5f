"""What was left in a folder, and whose machine a script was written on, decide nothing."""

import subprocess
from pathlib import Path

import pytest
from helpers import write
from running_kit import grade, make_packet, sandbox_of

import reviewkit as rk
from reviewkit.sandbox.sandbox import BACKENDS
from reviewkit.sandbox.sources import without_leftovers
from reviewkit.sandbox.tools import find_tools

CHECKS = """
def a(submission, case):
    run = submission.run("sh", "run.sh")
    require(run.stdout == "hi\\n", "It did not greet.", got=run.output)
"""
SAYS = '#include <stdio.h>\nint main() { puts("%s"); }'
PYTHON = (
    "import sys; print('hi' if sys.prefix.endswith('/tools') or sys.prefix.endswith('env') else sys.prefix)"
)


@pytest.fixture(scope="module")
def packet(tmp_path_factory):
    entry = 'file = "run.sh"\nbuild = ["sh", "build.sh"]'
    return make_packet(tmp_path_factory.mktemp("sent"), "a", CHECKS, language="any", entry=entry)


def outcome(packet, files, isolation=None):
    sandbox = sandbox_of(packet, isolation=isolation).with_tools(find_tools(["cc"]))
    graded = grade(packet, files, [rk.Case(check="a")], sandbox=sandbox)
    return graded.statuses["a"], graded.outcomes[0].got


@pytest.mark.parametrize(("before", "sent", "status"), [("ho", "hi", "pass"), ("hi", "ho", "fail")])
@pytest.mark.parametrize(
    "makefile",
    [
        "greet: main.o\n\tcc -o greet main.o\n",
        "greet: obj/libgreet.a\n\tcc -o $@ $<\nobj/libgreet.a: main.o\n\tmkdir -p obj; ar rc $@ $<\n",
        "greet: made.c\n\tcc -o $@ $<\nmade.c: main.c\n\tcp $< $@\n",
    ],
    ids=["object", "library", "generated source"],
)
def test_the_source_is_graded_and_not_an_earlier_build(packet, tmp_path, makefile, before, sent, status):
    write(tmp_path, {"Makefile": makefile, "main.c": SAYS % before, "build.sh": "make", "run.sh": "./greet"})
    subprocess.run(["make"], cwd=tmp_path, check=True, capture_output=True)
    found, said = outcome(packet, rk.read_tree(tmp_path) | {"main.c": SAYS % sent})
    assert found == status, said


@pytest.mark.parametrize(("before", "sent", "status"), [("ho", "hi", "pass"), ("hi", "ho", "fail")])
def test_a_packet_without_a_build_does_not_run_an_earlier_one(tmp_path, before, sent, status):
    packet = make_packet(tmp_path / "packet", "a", CHECKS, language="any", entry='file = "run.sh"')
    files = {"Makefile": "main: main.o\n", "main.c": SAYS % before, "run.sh": "make -s; ./main"}
    subprocess.run(["make", "main.o"], cwd=write(tmp_path / "work", files), check=True, capture_output=True)
    assert outcome(packet, rk.read_tree(tmp_path / "work") | {"main.c": SAYS % sent})[0] == status


def test_a_build_keeps_a_compiled_file_of_the_hand_out(tmp_path):
    entry = 'file = "run.sh"\nbuild = ["sh", "build.sh"]'
    packet = make_packet(tmp_path, "a", CHECKS, language="any", entry=entry)
    given = write(tmp_path / "workspace", {"driver.c": SAYS % "hi"})
    subprocess.run(["cc", "-c", "driver.c"], cwd=given, check=True)
    (given / "driver.c").unlink()
    own = {"own.c": "int own;", "build.sh": "cc -o greet own.c driver.o", "run.sh": "./greet"}
    found, said = outcome(packet, rk.read_tree(given) | own)
    assert found == "pass", said


def test_what_was_not_built_from_this_source_stays():
    compiled = b"\x7fELF"
    kept = {"main.c": b"", "app.ts": b"", "helper.js": b"", "libother.so": compiled, "vendor/a.o": compiled}
    given = {"oracle": compiled}
    left = {"main": compiled, "dist/app.js": b"", "build/CMakeCache.txt": b"", "main.d": b"main.o: /Users/a"}
    assert without_leftovers(kept | given | left, given, will_build=True) == kept | given


SCRIPTS = {
    "arrays": {"run.sh": 'w=(hi); echo "${w[0]}"'},
    "pipefail under sh": {"run.sh": "./inner", "inner": "#!/bin/sh\nset -euo pipefail\necho hi"},
    "echo reads backslashes": {"run.sh": '#!/bin/sh\necho "h\\0151"'},
    "zsh": {"run.sh": "./inner", "inner": "#!/bin/zsh\necho hi"},
    "Homebrew's bash": {"run.sh": "./inner", "inner": "#!/opt/homebrew/bin/bash\necho hi"},
    "Homebrew's Python": {"run.sh": "./a.py", "a.py": f"#!/opt/homebrew/bin/python3\n{PYTHON}"},
    "a full path": {"run.sh": "/usr/local/bin/python3 a.py", "a.py": PYTHON},
    "a minor version": {"run.sh": "python3.9 a.py", "a.py": PYTHON},
    "pyenv": {"run.sh": '"$HOME/.pyenv/shims/python" a.py', "a.py": PYTHON},
    "a venv": {"run.sh": ".venv/bin/python a.py", "a.py": PYTHON, ".venv/pyvenv.cfg": "home = /usr/bin"},
    "an active venv": {"run.sh": "set -e; source venv/bin/activate; python a.py", "a.py": PYTHON},
    "a venv by the script": {"run.sh": '"$(dirname "$0")/.venv/bin/python3" a.py', "a.py": PYTHON},
    "a venv's first line": {"run.sh": "./a.py", "a.py": f"#!/Users/me/app/.venv/bin/python\n{PYTHON}"},
    "a relative first line": {"run.sh": "./a.py", "a.py": f"#!.venv/bin/python\n{PYTHON}"},
    "a venv's minor version": {"run.sh": ".venv/bin/python3.11 a.py", "a.py": PYTHON},
    "a venv made by the build": {
        "build.sh": "set -e; python3 -m venv env; . env/bin/activate; pip install -r requirements.txt",
        "run.sh": "env/bin/python a.py",
        "a.py": PYTHON,
    },
    "Node": {"run.sh": "./a.js", "a.js": "#!/usr/local/bin/node\nconsole.log('hi')"},
    "a program of someone else's": {"run.sh": "bin/echo hi", "bin/echo": Path("/bin/echo").read_bytes()},
    "sed": {"run.sh": "sed -i '' s/ho/hi/ word; cat word", "word": "ho\n"},
}


@pytest.mark.parametrize("isolation", BACKENDS)
@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_from_a_mac_runs(packet, isolation, name):
    status, said = outcome(packet, SCRIPTS[name], isolation)
    assert status == "pass", said
