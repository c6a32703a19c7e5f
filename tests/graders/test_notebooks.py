"""A notebook that Jupyter runs is run, and one that it stops at is not."""

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from running_kit import grade, make_packet

import reviewkit as rk

CHECK = """
def a(submission, case):
    require(run_notebook(submission).written.get("out") == b"1", "Nothing was written.")
"""
WRITES = "open('out', 'w').write('1')"


@pytest.fixture(scope="module")
def packet(tmp_path_factory):
    return make_packet(tmp_path_factory.mktemp("p"), "a", CHECK, entry='any_of = ["*.ipynb"]')


def notebook(*cells):
    return nbformat.writes(new_notebook(cells=[new_code_cell(c) if isinstance(c, str) else c for c in cells]))


def run(packet, *cells, files=None):
    return grade(packet, {"a.ipynb": notebook(*cells), **(files or {})}, [rk.Case(check="a", public=True)])


def test_what_ipython_understands_runs(packet):
    graded = run(
        packet,
        *("pip install numpy", "ls", "pwd", "%conda install -y numpy", "!apt-get install x", "len?"),
        "%load_ext autoreload\n%autoreload 2\n%autosave 0\n%matplotlib widget",
        "%config InlineBackend.figure_format = 'retina'",
        "out = 'models'\n!mkdir -p {out}/$out/{{a,b}}\nopen('models/models/b/m', 'w').close()",
        "took = %timeit -o -n1 -r1 sum(range(9))\nassert took.loops == 1",
        "%%capture said\nprint('a')",
        "%%bash --out shown\necho b",
        "found = !echo c\n%store found\nassert (said.stdout, shown, found.s) == ('a\\n', 'b\\n', 'c')",
        "6 * 7",
        "assert _ == 42",
        "%run lib/other.ipynb\n%run -i script.py\nassert (other, script) == (1, 2)",
        "import asyncio, ipywidgets\ndisplay(ipywidgets.IntProgress())",
        "task = asyncio.create_task(asyncio.sleep(0))",
        "await task",
        "import multiprocessing\ndef f(n): return n",
        "with multiprocessing.get_context('fork').Pool(1) as p: p.map(f, [1])",
        new_code_cell("1 / 0", metadata={"tags": ["raises-exception"]}),
        new_code_cell("1 / 0", metadata={"tags": ["skip-execution"]}),
        WRITES,
        files={
            "lib/other.ipynb": notebook("other = 1"),
            "script.py": "script = other + 1",
            "code.py": "1 / 0",
        },
    )
    assert graded.statuses == {"a": "pass"}, graded.outcomes[0].got


@pytest.mark.parametrize(
    ("cell", "said"),
    [("1 / 0", 'File "cell 2", line 1'), ("def (", "SyntaxError")],
)
def test_an_error_stops_the_notebook(packet, cell, said):
    graded = run(packet, "1", cell, WRITES)
    assert graded.statuses == {"a": "fail"} and said in graded.outcomes[0].got
    assert True in graded.run.submission.journal.starts


@pytest.mark.parametrize("cell", ["%tensorflow_version 2.x", "%load_ext absent"])
def test_a_magic_from_elsewhere_waits_for_a_person(packet, cell):
    graded = run(packet, "1", cell, WRITES)
    assert graded.statuses == {"a": "error"} and "a magic or an extension" in graded.reason("a")


def test_a_notebook_whose_first_cell_fails_has_not_started(packet):
    assert run(packet, "1 / 0", WRITES).run.submission.journal.starts == {False}


def test_a_notebook_is_given_ipython_and_not_the_rest_of_what_is_installed(packet):
    absent = "import importlib.util\nassert not any(map(importlib.util.find_spec, ['reviewkit', 'pandas']))"
    assert run(packet, absent, WRITES).statuses == {"a": "pass"}
