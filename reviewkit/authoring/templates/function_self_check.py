"""Tries your function on the public cases. Run it with: python self_check.py"""

import json
import os
import sys
from pathlib import Path

from reviewkit.graders.comparing import same_json
from reviewkit.graders.scripts.serve_rows import NotJson, SharedLoop, encode, load

FILE, FUNCTION = "@FILE@", "@FUNCTION@"


def main() -> int:
    os.chdir(Path(__file__).resolve().parent)
    if hasattr(sys, "set_int_max_str_digits"):
        sys.set_int_max_str_digits(0)
    function, loop, passed = load(FILE, FUNCTION), SharedLoop(), 0
    cases = [json.loads(line) for line in Path("self-check-cases.jsonl").read_bytes().splitlines()]
    for case in cases:
        call = f"{FUNCTION}({json.dumps(case['args'])[1:-1]})"
        try:
            got = encode(loop.finish(function(*case["args"])))
        except NotJson as error:
            print(f"{call} gave what the grader cannot take: {error}")
        except Exception as error:
            print(f"{call} raised {error!r}")
        else:
            if same_json(json.loads(got), case["expect"], case.get("tolerance", 0)):
                passed += 1
            else:
                print(f"{call} gave {got}, and should give {json.dumps(case['expect'])}")
    print(f"{passed} of {len(cases)} public cases pass.")
    return passed != len(cases)


if __name__ == "__main__":
    sys.exit(main())
