"""Wrong work is not excused as the machine's fault, and honest work is not blamed for it."""

import nbformat
import pytest
from helpers import write

import reviewkit as rk
from reviewkit.prepare.dependencies.store import declared_dependencies

PRELUDE = "from pathlib import Path\nfrom reviewkit import *\nHERE = Path(__file__).parent\n"


def tried(folder, entry, checks, files, credit="all", **more):
    manifest = f'format = 2\nname = "a"\npass_mark = 1\nruntime.language = "any"\nentry = {{ {entry} }}\n'
    manifest += "limits = { row_seconds = 0.5, run_seconds = 2 }\n"
    manifest += f'check = [{{ id = "a", points = 4, credit = "{credit}" }}]'
    write(folder, {"packet.toml": manifest, "prompt.md": "Do.", "sealed/checks.py": PRELUDE + checks, **more})
    return rk.try_solution(folder, {name: text.encode() for name, text in files.items()})


@pytest.mark.parametrize(
    "source",
    [
        "import threading\nlock = threading.Lock()\nf = lambda n: lock.acquire() and n",
        "def f(n): raise LookupError('user: not found')",
    ],
    ids=["works once in a process", "sounds like a shell"],
)
def test_a_wrong_function_fails(tmp_path, source):
    checks = "def a(submission, case): submission.expect(case)\n"
    checks += "def draw(rng): return [Case(check='a', args=[n], expect=n) for n in range(4)]"
    assert tried(tmp_path, 'file = "f.py", function = "f"', checks, {"f.py": source}).statuses == {
        "a": "fail"
    }


@pytest.mark.parametrize(
    "files",
    [
        {"run.sh": "no-such-tool | head -1"},
        {"run.sh": "eval no-such-tool"},
        {"run.sh": "python3 -c \"import subprocess; subprocess.run(['no-such-tool'])\""},
        {"run.sh": "node -e \"require('child_process').execFileSync('no-such-tool')\""},
        {"run.sh": "./tool", "tool": "#!/usr/bin/env python3\nimport no_such_package"},
    ],
)
def test_what_is_not_installed_is_no_failure(tmp_path, files):
    checks = "def a(submission, case): require(submission.run('sh', 'run.sh').stdout, 'Silent.')\n"
    checks += "def draw(rng): return [Case(check='a', public=True)]"
    assert tried(tmp_path, 'file = "run.sh"', checks, files).statuses == {"a": "error"}


def test_a_harmless_complaint_does_not_excuse_a_wrong_file(tmp_path):
    checks = "def a(submission, case): require(submission.run('sh', 'run.sh').json('out') == 1, 'Wrong.')\n"
    checks += "def draw(rng): return [Case(check='a', public=True)]"
    files = {"run.sh": "no-such-tool\necho 2 > out"}
    assert tried(tmp_path, 'file = "run.sh"', checks, files).statuses == {"a": "fail"}


def test_a_scripts_own_words_are_not_missing_programs(tmp_path):
    checks = "def a(submission, case): require(submission.run('sh', 'run.sh', case.label).succeeded, 'No.')\n"
    checks += "def draw(rng): return [Case(check='a', label=each, public=True) for each in ('add', 'sub')]"
    script = "usage() {\ncat >&2 <<END\nusage: run add\nTry add\nEND\nexit 1\n}\n"
    script += "case $1 in\nadd) true;;\n*)\nusage\nesac"
    assert tried(tmp_path, 'file = "run.sh"', checks, {"run.sh": script}).statuses == {"a": "fail"}


def test_a_harmless_line_in_a_log_does_not_excuse_a_wrong_reply(tmp_path):
    checks = "def a(submission, case):\n    with submission.serve('sh', 'run.sh') as client:\n"
    checks += "        require(client.get('/absent').status_code == 200, 'Wrong.')\n"
    checks += "def draw(rng): return [Case(check='a', public=True)]"
    files = {"run.sh": "no-such-tool\npython3 -m http.server -b 127.0.0.1 $PORT"}
    assert tried(tmp_path, 'file = "run.sh"', checks, files).statuses == {"a": "fail"}


def test_with_partial_credit_a_test_that_ends_the_runner_costs_only_itself(tmp_path):
    checks = "SUITE = Suite('unittest', HERE / 'tests')\ndef draw(rng): return SUITE.cases('a')\n"
    checks += "def a(submission, case): SUITE.expect(submission, case)"
    tests = "import unittest, f\nclass T(unittest.TestCase):\n"
    tests += "".join(f"    def test_{n}(self): assert f.f({n}) == {n}\n" for n in range(4))
    sealed = {"sealed/tests/test_f.py": tests, "sealed/solutions/reference/f.py": "f = lambda n: n"}
    exits = {"f.py": "import os\nf = lambda n: n or os._exit(1)"}
    assert tried(tmp_path, 'file = "f.py"', checks, exits, "share", **sealed).points == {"a": 3}


PREDICTIONS = "id,label\na,1\nb,0\n"
READS = "open('../predictions.csv').read()"
WRITES = f"open('predictions.csv', 'w').write({PREDICTIONS!r})"


def notebook(*cells):
    return nbformat.writes(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells))))


@pytest.mark.parametrize(
    ("files", "status"),
    [
        ({"a.ipynb": notebook("%run prepare.py", WRITES), "prepare.py": "raise SystemExit(0)"}, "pass"),
        ({"a.ipynb": notebook("!pip install numpy && python train.py"), "train.py": WRITES}, "pass"),
        ({"1-explore.ipynb": notebook("1"), "2-model.ipynb": notebook(WRITES)}, "pass"),
        ({"a.ipynb": notebook("%run a.py"), "a.py": WRITES, "b/b.ipynb": notebook(READS)}, "pass"),
        ({"a.ipynb": notebook("%run lib/b.ipynb", WRITES), "lib/b.ipynb": notebook("1")}, "pass"),
    ],
)
def test_an_honest_notebook_does_not_fail_to_reproduce(tmp_path, files, status):
    checks = "LABELS = Labels(HERE / 'labels.csv', 'accuracy')\n"
    checks += "def a(submission, case): LABELS.reproduce(submission)\n"
    checks += "def draw(rng): return [Case(check='a', public=True)]"
    files, labels = files | {"predictions.csv": PREDICTIONS}, {"sealed/labels.csv": "id,label\na,0\nb,1\n"}
    assert tried(tmp_path, 'file = "predictions.csv"', checks, files, **labels).statuses == {"a": status}


def test_a_linters_settings_do_not_hide_the_requirements_below_them():
    files = {"pyproject.toml": b"[tool.ruff]\n", "src/requirements.txt": b"flask\n", "src/app.py": b""}
    assert declared_dependencies(files, "python", "src/app.py") == ["flask"]
