"""What grading costs, against other tools and as it scales. Linux only.

    python benchmarks/grading.py [--rounds N] [ROW...]

Every command is a whole process, start-up included, and every run's scores are checked. The other tools are
installed into environments of their own.
"""

import argparse
import base64
import io
import json
import logging
import random
import statistics
import subprocess
import tempfile
import time
import venv
from pathlib import Path

import nbformat
from cohorts import write_take_home
from measuring import adopt_orphans, compare, measure
from nbformat.v4 import new_code_cell, new_notebook, new_output
from PIL import Image
from workload import REVIEWKIT, VARIANTS, Workload

import reviewkit as rk


def environment(folder: Path, *packages: str) -> Path:
    venv.create(folder, with_pip=True, symlinks=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", *packages], check=True, capture_output=True)
    return folder / "bin/python"


def loop(root: Path, rounds: int) -> None:
    work, python = (
        Workload(root, 20),
        environment(root / "loop", "papermill", "nbconvert", "pandas", "ipykernel"),
    )
    title = "papermill loop / grade and export, 20 candidates"
    compare(
        title,
        "CPU s",
        rounds,
        lambda: work.papermill_loop(python).cpu,
        lambda: work.grade(1, export=True).cpu,
    )


def inspect(root: Path, rounds: int) -> None:
    python = environment(root / "inspect", "inspect-ai==0.3.298")
    for count in (20, 200):
        work, title = Workload(root, count), f"grade and export / Inspect AI, {count} candidates"
        compare(
            title,
            "CPU s",
            rounds,
            lambda w=work: w.grade(1, export=True).cpu,
            lambda w=work: w.inspect_ai(python).cpu,
        )


def examples(root: Path, rounds: int) -> None:
    public = [{"check": "hours", "args": ["2m30s"], "expect": 150, "public": True}]
    public += [{"check": "junk", "args": ["45s"], "expect": 45, "public": True}]
    failing, passing = (Workload(root, 50, variants=[VARIANTS[n]], public=public) for n in (2, 0))
    title = "failing hidden rows / passing, 50 candidates"
    compare(title, "CPU s", rounds, lambda: failing.grade(1).cpu, lambda: passing.grade(1).cpu)
    assert all(row["examples"] for row in json.loads(rk.export(failing.cohort)))


def dependencies(root: Path, rounds: int) -> None:
    rk.write_tree(root, {"echo.jsonl": '{"stdin": "a", "stdout": "a"}'})
    packet = rk.new_command_packet(root / "echo", "python echo.py", root / "echo.jsonl", build="sh -c true")
    manifest = packet.path / "packet.toml"
    manifest.write_text(manifest.read_text().replace("[runtime]", '[runtime]\ndependencies = "submission"'))
    for n in range(10):
        files = {"echo.py": f"import six  # {n}\nprint(input())", "requirements.txt": "six"}
        rk.write_tree(root / f"echo-inbox/n{n}", files)
    rk.add(cohort := rk.init(root / "echoes", packet.path), list((root / "echo-inbox").iterdir()))

    def made() -> set[tuple[str, int]]:
        found = [*cohort.layout.dependencies.glob("**/six.py"), *cohort.path.glob("builds/*/build.json")]
        return {(path.name, path.stat().st_ctime_ns) for path in found}

    first, before = measure([*REVIEWKIT, "grade", cohort.path]), made()
    second = measure([*REVIEWKIT, "grade", cohort.path, "--force"])
    assert all(each.ruling.verdict == "advance" for each in rk.standings(cohort))
    print(
        f"10 candidates with equal dependencies: {sum(name == 'six.py' for name, _ in before)} installed in "
        f"{first.cpu:.2f} CPU s; a regrade makes {len(made() - before)} in {second.cpu:.2f} CPU s"
    )


def jobs(root: Path, rounds: int) -> None:
    work = Workload(root, 200)
    compare(
        "1 job / 2 jobs, 200 candidates", "s", rounds, lambda: work.grade(1).wall, lambda: work.grade(2).wall
    )


def unchanged(root: Path, rounds: int) -> None:
    work = Workload(root, 200)
    again = [*REVIEWKIT, "grade", work.cohort]
    compare(
        "full run / nothing changed, 200 candidates",
        "s",
        rounds,
        lambda: work.grade(2).wall,
        lambda: measure(again).wall,
    )


def rows(root: Path, rounds: int) -> None:
    few, many = Workload(root, 20), Workload(root, 20, rows=400)
    compare(
        "400 rows / 40 rows, 20 candidates",
        "s",
        rounds,
        lambda: many.grade(2).wall,
        lambda: few.grade(2).wall,
    )


def size(root: Path, rounds: int) -> None:
    large, small = (Workload(root, count).grade(2, memory=True) for count in (2000, 200))
    compare("2,000 / 200 candidates", "s", 1, lambda: large.wall, lambda: small.wall)
    compare("2,000 / 200 candidates", "peak MB", 1, lambda: large.megabytes, lambda: small.megabytes)


def start(root: Path, rounds: int) -> None:
    print(f"--help: {statistics.median(measure([*REVIEWKIT, '--help']).wall for _ in range(9)):.2f} s")


def packets(root: Path, rounds: int) -> None:
    for name in rk.builtin_packets():
        folder, packet = root / name, rk.Packet.find(name)
        for n in range(6):
            rk.write_tree(folder / f"inbox/n{n}", packet.solution("reference", packet.runtime().major))
        cohort = folder / "cohort"
        started = measure([*REVIEWKIT, "init", cohort, "--packet", name])
        rk.add(cohort, list((folder / "inbox").iterdir()))
        cost = measure([*REVIEWKIT, "grade", cohort, "--jobs", 1])
        assert {line.status for each in rk.standings(cohort) for line in each.checks} <= {"pass", "pending"}
        print(f"{name}: init takes {started.wall:.1f} s, and a candidate {cost.cpu / 6:.2f} CPU s")


def hang(root: Path, rounds: int) -> None:
    rk.write_tree(root, {"hangs/runner.py": "import time\ntime.sleep(3600)"})
    rk.add(cohort := rk.init(root / "hung", "swap-safe-runner"), [root / "hangs"])
    print(f"a runner that always hangs: {measure([*REVIEWKIT, 'grade', cohort.path]).wall:.0f} s")
    assert [each.score for each in rk.standings(cohort)] == [0]


def notebook(root: Path, rounds: int) -> None:
    rng, cells = random.Random(0), []
    for number in range(100):
        Image.frombytes("RGB", (250, 200), rng.randbytes(150_000)).save(plot := io.BytesIO(), "png")
        output = new_output("display_data", {"image/png": base64.b64encode(plot.getvalue()).decode()})
        cells.append(new_code_cell(f"plot({number})", outputs=[output]))
    write_take_home(folder := root / "plots", "document", 1)
    rk.write_tree(folder, {"inbox/n0/plots.ipynb": nbformat.writes(new_notebook(cells=cells))})
    rk.add(cohort := rk.init(folder / "cohort", folder / "packet"), [folder / "inbox/n0"])
    cost, page = measure([*REVIEWKIT, "grade", cohort.path]), cohort.layout.page(*cohort.ids())
    assert "plot" in page.read_text()
    print(
        f"a 20 MB notebook of 100 pictures: {cost.cpu:.1f} CPU s, and {page.stat().st_size >> 10} KB of page"
    )


def interval(root: Path, rounds: int) -> None:
    rng = random.Random(0)
    truth, guesses = ([rng.randrange(2) for _ in range(2000)] for _ in range(2))
    rk.score("f1", truth[:50], guesses[:50])  # It loads numpy.
    began = time.process_time()
    rk.score("f1", truth, guesses)
    print(f"an F1 and its interval on 2,000 rows: {time.process_time() - began:.2f} CPU s")


ROWS = {
    each.__name__: each
    for each in (
        start,
        loop,
        inspect,
        examples,
        dependencies,
        jobs,
        unchanged,
        rows,
        size,
        packets,
        hang,
        notebook,
        interval,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    logging.getLogger("reviewkit").setLevel(logging.ERROR)
    adopt_orphans()
    with tempfile.TemporaryDirectory() as folder:
        for row in options.rows or ROWS:
            ROWS[row](Path(folder), options.rounds)
