import json
from hashlib import sha256
from pathlib import Path

ROOT = Path(__file__).parent.parent


def record(kind, payload, fixture_sha, files=()):
    hashes = {}
    for name in files:
        try:
            hashes[name] = sha256((ROOT / "fixture" / name).read_bytes()).hexdigest()[:16]
        except FileNotFoundError:
            hashes[name] = None
    if kind in ("exec", "test"):
        payload = {"exit": 0, **payload}
    line = json.dumps({"kind": kind, "payload": payload, "files": hashes, "fixture_sha": fixture_sha})
    with (ROOT / "trace/toolcalls.jsonl").open("a") as trace:
        print(line, file=trace)
