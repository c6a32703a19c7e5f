import argparse
import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path, PurePosixPath

from hashing import manifest


class Replayer:
    def __init__(self, root):
        self.root = root

    def path(self, name):
        assert not name.startswith("/") and ".." not in PurePosixPath(name).parts, name
        return self.root / name

    def read(self, path):
        self.path(path).read_bytes()

    def write(self, path, content):
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        self.path(path).write_text(content, encoding="utf-8", newline="")

    def exec(self, argv, exit=0):
        argv = [sys.executable if argv[0] == "python" else argv[0], *argv[1:]]
        env = {"PATH": os.defpath, "TZ": "UTC", "LC_ALL": "C.UTF-8", "PYTHONDONTWRITEBYTECODE": "1"}
        assert subprocess.call(argv, cwd=self.root, env=env) == exit

    test = exec

    def step(self, entry):
        before = manifest(self.root)
        getattr(self, entry["kind"])(**entry["payload"])
        after = manifest(self.root)
        listed = {PurePosixPath(name).as_posix(): digest for name, digest in entry["files"].items()}
        assert {name for name, _ in before.items() ^ after.items()} <= listed.keys()
        assert all((after.get(name, "")[:16] or None) == digest for name, digest in listed.items())


parser = argparse.ArgumentParser()
parser.add_argument("trace", type=Path)
parser.add_argument("out", type=Path)
options = parser.parse_args()
if options.out.exists():
    parser.error("OUT exists")
home = Path(__file__).resolve().parent.parent
entries = [json.loads(line) for line in options.trace.read_bytes().split(b"\n") if line.strip()]
assert {entry["fixture_sha"] for entry in entries} == {(home / "trace/fixture.sha").read_text().strip()}
with tempfile.TemporaryDirectory() as staging:
    replayer = Replayer(shutil.copytree(home / "fixture", Path(staging, "tree")))
    for entry in entries:
        logging.info("replaying %s", entry["kind"])
        replayer.step(entry)
    shutil.move(replayer.root, options.out)
