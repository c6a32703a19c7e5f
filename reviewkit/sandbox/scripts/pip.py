"""Stands in for pip, so that a script which installs its requirements first goes on to use them."""

import sys

if __name__ == "__main__":
    if "install" not in sys.argv:
        sys.exit("pip: not found")
    print("Packages are installed beforehand, so pip does nothing.", file=sys.stderr)
