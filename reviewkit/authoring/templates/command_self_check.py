"""Tries your program on the public cases. Run it with: python self_check.py"""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from reviewkit.graders.comparing import same_output

BUILD, COMMAND = "@BUILD@", "@COMMAND@"
SECONDS = 30


def words(command: str) -> list[str]:
    return [sys.executable if word == "python" else word for word in shlex.split(command)]


def fault(stdin: str, expected: str, tolerance: float) -> str:
    try:
        run = subprocess.run(words(COMMAND), input=stdin.encode(), capture_output=True, timeout=SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"could not be run to the end: {error}"
    if run.returncode:
        return f"ended with code {run.returncode}: {run.stderr.decode('utf-8', 'replace').strip()}"
    got = run.stdout.decode("utf-8", "replace")
    return "" if same_output(got, expected, tolerance) else f"gave {got!r}, and should give {expected!r}"


def main() -> int:
    os.chdir(Path(__file__).resolve().parent)
    if BUILD and subprocess.run(words(BUILD)).returncode:
        print("The build failed.")
        return 1
    cases = [json.loads(line) for line in Path("self-check-cases.jsonl").read_bytes().splitlines()]
    passed = 0
    for case in cases:
        if found := fault(case["stdin"], case["stdout"], case.get("tolerance", 0)):
            print(f"The input {case['stdin']!r} {found}")
        else:
            passed += 1
    print(f"{passed} of {len(cases)} public cases pass.")
    return passed != len(cases)


if __name__ == "__main__":
    sys.exit(main())
