"""Stands in for pip and venv, so that a script which sets up its requirements first goes on to use them."""

import os
import sys
from pathlib import Path

if __name__ == "__main__" and Path(__file__).stem == "venv":
    for path in (Path(word) for word in sys.argv[1:] if not word.startswith("-")):
        if not os.path.lexists(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(os.path.relpath(Path(sys.prefix).resolve(), path.parent.resolve()))
elif __name__ == "__main__":
    if "install" not in sys.argv:
        sys.exit("pip: not found")
    print("Packages are installed beforehand, so pip does nothing.", file=sys.stderr)
