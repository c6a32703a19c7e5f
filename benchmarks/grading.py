"""What grading costs, against a papermill loop and as it scales. Linux only.

    python benchmarks/grading.py [--rounds N] [ROW...]

Every command is a whole process, start-up included, and every run's scores are checked. CPU time counts all
descendants, also those that a sandbox orphans. Memory is the peak proportional set size of the process tree.
"""

import argparse
import contextlib
import ctypes
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

import reviewkit as rk

REVIEWKIT = [sys.executable, "-m", "reviewkit"]
PR_SET_CHILD_SUBREAPER = 36
SOLUTION = """import re

UNITS = {"h": 3600, "m": 60, "s": 1}


def seconds(text):
    if not isinstance(text, str) or not re.fullmatch(r"(\\d+[hms])+", text):
        return None
    total = 0
    for count, unit in re.findall(r"(\\d+)([hms])", text):
        total += int(count) * UNITS[unit]
    return total
"""
VARIANTS = [
    (SOLUTION, 4),
    (SOLUTION.replace("3600", "360"), 3),
    (SOLUTION.replace("return None", "return 0"), 3),
]
RUNNER = """import json, sys
space = {}
exec(open(sys.argv[1]).read(), space)
print(json.dumps([space["seconds"](*args) for args in json.load(sys.stdin)]))
"""


@dataclass
class Cost:
    wall: float = 0
    cpu: float = 0
    megabytes: float = 0


def cpu_so_far() -> float:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def megabytes_of(pid: int) -> float:
    try:
        own = Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]
        children = " ".join(each.read_text() for each in Path(f"/proc/{pid}/task").glob("*/children")).split()
    except (OSError, IndexError):
        return 0
    return int(own) / 1024 + sum(megabytes_of(int(child)) for child in children)


def measure(*commands: list[object], cwd: Path | None = None, memory: bool = False) -> Cost:
    cost, started, cpu_before = Cost(), time.perf_counter(), cpu_so_far()
    for command in commands:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([str(word) for word in command], cwd=cwd, **quiet) as process:
            while memory and process.poll() is None:
                cost.megabytes = max(cost.megabytes, megabytes_of(process.pid))
                time.sleep(0.25)
        assert process.returncode == 0, command
    cost.wall, cost.cpu = time.perf_counter() - started, cpu_so_far() - cpu_before
    return cost


def cases(count: int) -> list[dict[str, object]]:
    kinds = [
        ("hours", "{}h", 3600),
        ("minutes", "{}m", 60),
        ("seconds", "{}s", 1),
        ("junk", "about {} fortnights", None),
    ]
    return [
        {"check": check, "args": [shape.format(n)], "expect": scale and n * scale}
        for n in range(1, count // 4 + 1)
        for check, shape, scale in kinds
    ]


class Workload:
    """Candidates who parse durations: a third are right, and the rest fail one of four checks."""

    def __init__(self, root: Path, candidates: int, rows: int = 40) -> None:
        self.root = Path(tempfile.mkdtemp(dir=root))
        self.expected = {f"n{n}": VARIANTS[n % 3][1] for n in range(candidates)}
        files = {f"inbox/n{n}/solution.py": f"# {n}\n{VARIANTS[n % 3][0]}" for n in range(candidates)}
        rk.write_tree(
            self.root, files | {"cases.jsonl": "\n".join(map(json.dumps, cases(rows))), "runner.py": RUNNER}
        )
        packet = rk.new_packet(self.root / "packet", "solution.py:seconds", self.root / "cases.jsonl")
        rk.write_tree(packet.path, {"sealed/solutions/reference/solution.py": SOLUTION})
        rk.add(rk.init(self.root / "fresh", packet.path), list((self.root / "inbox").iterdir()))
        self.cohort = self.root / "cohort"

    def grade(self, jobs: int, export: bool = False, memory: bool = False) -> Cost:
        shutil.rmtree(self.cohort, ignore_errors=True)
        shutil.copytree(self.root / "fresh", self.cohort)
        commands = [[*REVIEWKIT, "grade", self.cohort, "--jobs", jobs], [*REVIEWKIT, "export", self.cohort]]
        cost = measure(*commands[: 1 + export], memory=memory)
        scores = {row["name"]: row["score"] for row in json.loads(rk.export(self.cohort, names=True))}
        assert scores == self.expected
        return cost

    def papermill_loop(self) -> Cost:
        """The usual way: a kernel and an HTML export for each candidate, with no sandbox and no audit."""
        cells = [
            new_markdown_cell("# Review"),
            new_code_cell("candidate = None", metadata={"tags": ["parameters"]}),
            new_code_cell("import json, subprocess, sys\nimport pandas"),
            new_code_cell("rows = [json.loads(line) for line in open('cases.jsonl')]"),
            new_code_cell(
                "argv = [sys.executable, 'runner.py', f'inbox/{candidate}/solution.py']\n"
                "inputs = json.dumps([row['args'] for row in rows])\n"
                "got = json.loads(subprocess.check_output(argv, input=inputs, text=True))\n"
                "passed = [each == row['expect'] for each, row in zip(got, rows)]\n"
                "table = pandas.DataFrame(rows).assign(passed=passed)\ntable"
            ),
            new_code_cell("print('Score:', table.groupby('check').passed.all().sum())"),
        ]
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
        nbformat.write(new_notebook(cells=cells, metadata=kernel), self.root / "loop.ipynb")
        # reviewkit skips this slow, optional import, which comes with JupyterLab. So the loop may too.
        rk.write_tree(self.root, {"rfc3987_syntax.py": "raise ImportError"})
        commands = []
        for name in self.expected:
            commands.append(
                [sys.executable, "-m", "papermill", "loop.ipynb", f"{name}.ipynb", "-p", "candidate", name]
            )
            commands.append([sys.executable, "-m", "nbconvert", "--to", "html", f"{name}.ipynb"])
        cost = measure(*commands, cwd=self.root)
        assert all(
            f"Score: {score}" in (self.root / f"{name}.html").read_text()
            for name, score in self.expected.items()
        )
        return cost


def compare(title: str, unit: str, rounds: int, first, second) -> None:
    """Take turns, so that a busy moment falls on both, and print the medians."""
    pairs = [(first(), second()) for _ in range(rounds)]
    one, other = (statistics.median(side) for side in zip(*pairs, strict=True))
    print(f"{title}: {one:.2f} / {other:.2f} {unit} = {one / other:.3g}", flush=True)


def loop(root: Path, rounds: int) -> None:
    work = Workload(root, 20)
    title = "papermill loop / grade and export, 20 candidates"
    compare(title, "CPU s", rounds, lambda: work.papermill_loop().cpu, lambda: work.grade(1, export=True).cpu)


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
        packet, cohort = rk.Packet.find(name), rk.init(root / name, name)
        for n in range(6):
            rk.write_tree(
                root / f"{name}-inbox/n{n}", packet.solution("reference", cohort.settings.runtime_major)
            )
        rk.add(cohort, list((root / f"{name}-inbox").iterdir()))
        cost = measure([*REVIEWKIT, "grade", cohort.path, "--jobs", 1])
        assert all(
            line.status in ("pass", "pending") for each in rk.standings(cohort.path) for line in each.checks
        )
        print(f"{name}, 6 references, 1 job: {cost.cpu / 6:.2f} CPU s and {cost.wall / 6:.2f} s each")


ROWS = {each.__name__: each for each in (start, loop, jobs, unchanged, rows, size, packets)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    # Become the parent of orphans, so that their CPU time is counted.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with tempfile.TemporaryDirectory() as folder:
        for row in options.rows or ROWS:
            ROWS[row](Path(folder), options.rounds)
