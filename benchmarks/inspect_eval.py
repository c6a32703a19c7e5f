"""The workload as an Inspect AI evaluation. It is run in the workload's folder."""

import json
import sys
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.util import sandbox

rows = [json.loads(line) for line in Path("cases.jsonl").read_text().splitlines()]
scores = {}


@scorer(metrics=[mean()])
def checks_passed():
    async def score(state, target):
        inputs = json.dumps([row["args"] for row in rows])
        ran = await sandbox().exec([sys.executable, "runner.py", "solution.py"], input=inputs, timeout=30)
        pairs = zip(rows, json.loads(ran.stdout), strict=True)
        failed = {row["check"] for row, got in pairs if got != row["expect"]}
        scores[state.sample_id] = len({row["check"] for row in rows} - failed)
        return Score(value=scores[state.sample_id])

    return score


samples = [
    Sample(id=path.parent.name, input="Grade.", files={"solution.py": str(path), "runner.py": "runner.py"})
    for path in Path.cwd().glob("inbox/*/solution.py")
]
task = inspect_ai.Task(samples, solver=[], scorer=checks_passed(), sandbox="local")
inspect_ai.eval(task, model="mockllm/model", display="none", max_samples=1)
Path("inspect-scores.json").write_text(json.dumps(scores))
