import json
import time
from pathlib import Path

from .hashing import manifest


def record(kind, payload, fixture_sha, files=()):
    trace, now = Path("trace/toolcalls.jsonl"), manifest("fixture")
    earlier = [json.loads(line) for line in trace.read_bytes().split(b"\n") if line.strip()]
    files = [*files, payload["path"]] if "path" in payload else files
    entry = {
        "seq": earlier[-1]["seq"] + 1 if earlier else 0,
        "t": time.time(),
        "fixture_sha": fixture_sha,
        "files": {name: now[name][:16] if name in now else None for name in files},
        "payload": payload,
        "kind": kind,
    }
    with trace.open("ab") as out:
        out.write(json.dumps(entry, ensure_ascii=False).encode() + b"\r\n")
    print("recorded", kind)
