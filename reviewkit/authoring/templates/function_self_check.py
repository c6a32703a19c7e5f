"""Tries your function on the public cases. Run it with: python self_check.py"""

import asyncio
import dataclasses
import importlib
import inspect
import json
import os
import sys
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

FILE, FUNCTION = "@FILE@", "@FUNCTION@"


def plain(value: Any) -> Any:
    """The JSON form of a value that has an obvious one."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, Iterator | range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is not JSON")


def same(got: Any, expected: Any, tolerance: float) -> bool:
    if isinstance(got, bool) or isinstance(expected, bool):
        return got is expected
    if isinstance(got, int | float) and isinstance(expected, int | float):
        return got == expected or (tolerance > 0 and abs(got - expected) <= tolerance * (1 + 1e-9))
    if isinstance(got, list) and isinstance(expected, list):
        return len(got) == len(expected) and all(map(same, got, expected, [tolerance] * len(got)))
    if isinstance(got, dict) and isinstance(expected, dict):
        return got.keys() == expected.keys() and all(same(got[key], expected[key], tolerance) for key in got)
    return bool(got == expected)


def main() -> int:
    os.chdir(Path(__file__).resolve().parent)
    sys.path.append(str(Path(FILE).resolve().parent))
    function = getattr(importlib.import_module(FILE.removesuffix(".py").replace("/", ".")), FUNCTION)
    cases = [json.loads(line) for line in Path("self-check-cases.jsonl").read_bytes().splitlines()]
    passed, loop = 0, asyncio.new_event_loop()
    for case in cases:
        call = f"{FUNCTION}({json.dumps(case['args'])[1:-1]})"
        try:
            answer = function(*case["args"])
            got = json.dumps(
                loop.run_until_complete(answer) if inspect.isawaitable(answer) else answer, default=plain
            )
        except Exception as error:
            print(f"{call} raised {error!r}")
            continue
        if same(json.loads(got), case["expect"], case.get("tolerance", 0)):
            passed += 1
        else:
            print(f"{call} gave {got}, and should give {json.dumps(case['expect'])}")
    print(f"{passed} of {len(cases)} public cases pass.")
    return passed != len(cases)


if __name__ == "__main__":
    sys.exit(main())
