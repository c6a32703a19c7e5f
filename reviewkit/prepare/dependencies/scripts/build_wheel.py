"""Calls a project's build backend, in the sandbox: build_wheel.py FOLDER BUILD_SYSTEM STEP

The step `ask` writes what else the backend needs to .built/needs.json, and `build` puts a wheel beside it.
"""

import functools
import importlib
import json
import os
import sys
from pathlib import Path


def main() -> None:
    folder, system, step = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3]
    output = Path(".built").absolute()
    output.mkdir(exist_ok=True)
    os.chdir(folder)
    sys.path[:1] = [str(Path(each).absolute()) for each in system.get("backend-path", [])]
    module, _, inner = system.get("build-backend", "setuptools.build_meta:__legacy__").partition(":")
    backend = functools.reduce(getattr, filter(None, inner.split(".")), importlib.import_module(module))
    if step == "ask":
        needs: list[str] = getattr(backend, "get_requires_for_build_wheel", list)()
        (output / "needs.json").write_text(json.dumps(needs))
    else:
        backend.build_wheel(str(output))


if __name__ == "__main__":
    main()
