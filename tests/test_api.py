"""The public names, and what they need of the machine."""

import json
import shutil
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

from helpers import ids, rows

import reviewkit as rk

FROZEN = Path(__file__).parent / "frozen"


def python(code, *args):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, args)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_public_name_loads_and_none_that_was_released_is_gone():
    assert set((FROZEN / "names.txt").read_text().split()) <= set(rk.__all__)
    assert [name for name in rk.__all__ if not getattr(rk, name).__doc__] == []


def test_the_command_line_starts_without_the_heavy_libraries():
    loaded = python("import sys, reviewkit.cli; print(*sys.modules)").split()
    assert {"pandas", "pydantic", "papermill", "jinja2", "httpx"}.isdisjoint(loaded)


def test_reviewing_needs_nothing_of_linux(graded):
    candidate = ids(graded)["short-fails"]
    shutil.rmtree(graded / "sealed")
    code = """
        import os, select, signal, sys
        import IPython, ipywidgets, pandas, filelock  # These have ways of their own on other systems.
        for module in ("fcntl", "resource", "pwd", "grp", "termios", "pty", "ctypes"):
            sys.modules[module] = None
        posix = "fork getuid geteuid mkfifo killpg setsid sched_getaffinity"
        for owner, names in ((os, posix), (select, "poll"), (signal, "SIGKILL")):
            for name in names.split():
                delattr(owner, name)
        sys.platform = "win32"

        import reviewkit as rk
        cohort, candidate = sys.argv[1:]
        assert all(getattr(rk, name) for name in rk.__all__)
        rk.mark(cohort, candidate, "style", 3, by="Reviewer A")
        rk.decide(cohort, candidate, "advance", by="Panel", reason="Good")
        rk.Workbench(cohort, "Reviewer A"), rk.Panel(cohort), rk.feedback(cohort, candidate)
        print(rk.load_scores(cohort).set_index("id").loc[candidate, "score"])
        print(rk.Grading(cohort, candidate).run_public())
    """
    said = python(code, graded, candidate)
    assert said.startswith("8")
    assert "stored outcomes" in said


def test_a_cohort_of_format_1_opens_whole(tmp_path):
    with zipfile.ZipFile(FROZEN / "format-1.zip") as archive:
        archive.extractall(tmp_path)
    cohort = tmp_path / "spring"

    def holds(found, expected):
        """Later releases may add keys."""
        if isinstance(expected, dict):
            return all(holds(found[key], value) for key, value in expected.items())
        if isinstance(expected, list):
            return len(found) == len(expected) and all(map(holds, found, expected))
        return found == expected

    assert rk.verify(cohort).problems == []
    assert holds(rows(cohort), json.loads((FROZEN / "format-1.json").read_text()))
    assert rk.report(cohort, force=True).problems == []
    assert "What changed since attempt 1" in (cohort / f"reports/{ids(cohort)['right']}.html").read_text()
    assert len(rk.explain(cohort, ids(cohort)["ascii-only"])) == 1
    assert (
        rk.try_solution(rk.Cohort(cohort).packet, {"solution.py": b"shout = str.upper"}).having("fail")
        == set()
    )
