"""The public names, and what they need of the machine."""

import shutil
import subprocess
import sys
import textwrap

from helpers import ids

import reviewkit as rk


def python(code, *args):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, args)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_public_name_loads_and_has_a_docstring_of_its_own():
    def is_documented(thing):
        # A dataclass without a docstring is given its signature as one.
        return thing.__doc__ and not thing.__doc__.startswith(f"{thing.__name__}(")

    assert [name for name in set(rk.__all__) - {"__version__"} if not is_documented(getattr(rk, name))] == []


def test_grading_loads_no_optional_part(graded):
    code = "import sys, reviewkit as rk; rk.grade(sys.argv[1]); print(*sys.modules)"
    optional = (
        "reviewkit.extras.agents",
        "reviewkit.extras.models",
        "reviewkit.extras.kits",
        "reviewkit.serve",
        "sklearn",
    )
    assert [name for name in python(code, graded).split() if name.startswith(optional)] == []


def test_the_command_line_starts_without_the_heavy_libraries():
    loaded = python("import sys, reviewkit.cli; print(*sys.modules)").split()
    assert {"pandas", "pydantic", "papermill", "jinja2", "httpx"}.isdisjoint(loaded)


def test_reviewing_needs_nothing_of_linux(graded):
    candidate = ids(graded)["short-fails"]
    shutil.rmtree(graded / "sealed")
    code = """
        import multiprocessing.pool, os, select, signal, sys
        import IPython, ipywidgets, pandas, filelock, psutil  # These have ways of their own on other systems.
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
