"""The fork engine, against papermill's own."""

import json
import pkgutil
import secrets
import tomllib
from pathlib import Path

import pytest
from helpers import SOLUTIONS, add_cell, cli, ids, new_cohort, processes_with, rows

import reviewkit as rk
from reviewkit.batch.engines.fork import ForkEngine

THREE = {name: SOLUTIONS[name] for name in ("right", "short-fails", "ascii-only")}


def outputs(cohort, candidate):
    """Each cell's outputs, with runs of one stream joined, since a kernel splits them by chance."""
    cells = []
    for cell in json.loads((cohort / f"notebooks/{candidate}.ipynb").read_text())["cells"]:
        joined = []
        for output in cell.get("outputs", ()):
            output.pop("traceback", None)
            if joined and "name" in output and joined[-1].get("name") == output["name"]:
                joined[-1]["text"] = "".join(joined[-1]["text"] + output["text"]).splitlines(keepends=True)
            else:
                joined.append(output)
        cells.append((cell.get("execution_count"), joined))
    return cells


def test_both_engines_give_the_same_results_and_outputs(tmp_path):
    cohort = new_cohort(tmp_path, THREE)
    add_cell(
        cohort, "import sys\nprint('é', flush=True)\nprint('warned', file=sys.stderr, flush=True)\n{'a': 1}"
    )
    add_cell(
        cohort,
        "from IPython.display import *\nprint('gone', flush=True)\nclear_output()\n"
        "display(Markdown('*a*'), JSON([1]))\n7;",
    )
    add_cell(
        cohort,
        "display('first', display_id=True).update('second')\nimport asyncio\nawait asyncio.sleep(0, 5)",
    )
    add_cell(cohort, "import pandas\npandas.DataFrame({n: [n] for n in range(15)})")
    found = []
    for engine in ("fork", "kernel"):
        assert rk.grade(cohort, engine=engine, force=True).problems == []
        found.append(
            (rk.read_tree(cohort / "results"), [outputs(cohort, each) for each in ids(cohort).values()])
        )
    assert found[0] == found[1]
    assert "second" in str(found[0][1])


@pytest.mark.parametrize(
    ("engine", "fault", "named"),
    [
        ("fork", "1 / 0", "ZeroDivisionError"),
        ("fork", "import os; os.kill(os.getpid(), 9)", "DeadKernelError"),
        (
            "fork",
            "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(600)",
            "CellTimeoutError",
        ),
        ("fork", "raise SystemExit(0)", "exited before its last cell"),
        ("kernel", "import os; os._exit(0)", "DeadKernelError"),
    ],
)
def test_a_failed_notebook_is_saved_and_leaves_one_candidate_ungraded(tmp_path, engine, fault, named):
    cohort = new_cohort(tmp_path, THREE)
    unlucky = ids(cohort)["right"]
    add_cell(cohort, f"print('so far', flush=True)\nif candidate == {unlucky!r}:\n    {fault}", at=3)
    assert named in cli("grade", cohort, "--engine", engine, "--timeout", 8, code=1).stderr
    assert {name: row["score"] for name, row in rows(cohort).items()} == {
        "right": None,
        "short-fails": 5,
        "ascii-only": 3,
    }
    assert "so far" in (cohort / f"notebooks/{unlucky}.ipynb").read_text()
    assert named in (cohort / f"reports/{unlucky}.html").read_text()


def test_nothing_passes_between_candidates_or_reaches_the_terminal(tmp_path):
    cohort, token = new_cohort(tmp_path, THREE), secrets.token_hex(8)
    add_cell(
        cohort,
        f"""import json, os, subprocess, sys
assert not (hasattr(json, "seen") or "SEEN" in os.environ or "seen" in globals() or os.getcwd() == "/")
seen = json.seen = os.environ["SEEN"] = "yes"
os.chdir("/")
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)", {token!r}])
os.system("echo below' 'python")""",
    )
    done = cli("grade", cohort, "--jobs", 1)
    assert "below python" not in done.stdout + done.stderr
    assert "below python" in (cohort / f"reports/{ids(cohort)['right']}.html").read_text()
    assert processes_with(token) == []


def test_the_entry_point_names_the_engine():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert pkgutil.resolve_name(project["entry-points"]["papermill.engine"]["reviewkit"]) is ForkEngine
