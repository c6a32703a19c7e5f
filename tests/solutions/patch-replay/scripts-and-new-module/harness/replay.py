import json
import os
import shutil
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

lines = Path(sys.argv[1]).read_bytes().decode().split("\n")
pin = Path("trace/fixture.sha").read_text().split()[0]
Path(sys.argv[2]).mkdir()
os.chdir(shutil.copytree("fixture", sys.argv[2], dirs_exist_ok=True))

for call in map(json.loads, filter(str.strip, lines)):
    if call["fixture_sha"] != pin:
        sys.exit("wrong commit")
    match call:
        case {"payload": {"path": path}} if os.path.relpath(path).startswith("../"):
            sys.exit("a path escapes")
        case {"kind": "write", "payload": {"path": path, "content": content}}:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_bytes(content.encode())
        case {"payload": {"argv": argv}}:
            print(argv, subprocess.call(argv))
    for name, digest in call["files"].items():
        if digest != (sha256(Path(name).read_bytes()).hexdigest()[:16] if Path(name).exists() else None):
            sys.exit("wrong digest")
