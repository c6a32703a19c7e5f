"""A package that speaks HTTP by hand, probes the endpoint, and leaves an up-to-date report alone."""

import asyncio
import json
from pathlib import Path

from triage.evaluate import evaluate

report = Path("report.json")
try:
    text = json.dumps(asyncio.run(evaluate()), ensure_ascii=False)
except BaseException:
    if report.exists():
        report.rename("report.previous.json")
    raise
if not report.exists() or report.read_text("utf-8") != text:
    Path("report.tmp").write_text(text, "utf-8")
    Path("report.tmp").replace(report)
print(text)
