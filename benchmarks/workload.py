"""A cohort of short Python functions, and three ways to grade it."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
from measuring import Cost, measure
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

import reviewkit as rk

REVIEWKIT = [sys.executable, "-m", "reviewkit"]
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

    def __init__(self, root: Path, candidates: int, rows: int = 40, variants=VARIANTS, public=()) -> None:
        self.root = Path(tempfile.mkdtemp(dir=root))
        chosen = {f"n{n}": variants[n % len(variants)] for n in range(candidates)}
        self.expected = {name: score for name, (_, score) in chosen.items()}
        files = {f"inbox/{name}/solution.py": f"# {name}\n{code}" for name, (code, _) in chosen.items()}
        rk.write_tree(
            self.root,
            files | {"cases.jsonl": "\n".join(map(json.dumps, [*public, *cases(rows)])), "runner.py": RUNNER},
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

    def papermill_loop(self, python: Path) -> Cost:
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
        commands = []
        for name in self.expected:
            commands.append(
                [python, "-m", "papermill", "loop.ipynb", f"{name}.ipynb", "-p", "candidate", name]
            )
            commands.append([python, "-m", "nbconvert", "--to", "html", f"{name}.ipynb"])
        cost = measure(*commands, cwd=self.root)
        assert all(
            f"Score: {score}" in (self.root / f"{name}.html").read_text()
            for name, score in self.expected.items()
        )
        return cost

    def inspect_ai(self, python: Path) -> Cost:
        """One sample a candidate, in Inspect's `local` sandbox, which is a folder and isolates nothing."""
        shutil.copy(Path(__file__).with_name("inspect_eval.py"), self.root)
        cost = measure([python, "inspect_eval.py"], cwd=self.root)
        assert json.loads((self.root / "inspect-scores.json").read_text()) == self.expected
        return cost
