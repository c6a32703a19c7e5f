"""Refuses unknown fields, keeps random ids in a ledger, retries, logs, and reports its failures."""

import hashlib
import http.client
import json
import logging
import os
import re
import sqlite3
import uuid
from pathlib import Path
from urllib.parse import urlsplit

log = logging.getLogger("triage")


class Runner:
    def __init__(self, env):
        self.env = {name: value for name, value in env.items() if value}

    def request(self, method, url, body=b"", headers=()):
        parts = urlsplit(url)
        kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        for attempt in range(3):
            connection = kind(parts.netloc, timeout=5)
            try:
                # An iterator has no length, so the body goes in chunks.
                connection.request(method, parts.path, iter([body]) if body else None, dict(headers))
                response = connection.getresponse()
                if response.status == 200:
                    return response.read()
                log.warning("attempt %d: status %d", attempt, response.status)
            except OSError as error:
                log.warning("attempt %d: %s", attempt, error)
        raise RuntimeError("gave up")

    def completion(self):
        if not {"MODEL_BASE_URL", "MODEL_API_KEY"} <= self.env.keys():
            return self.env["STUB_COMPLETION"]
        headers = {"authorization": "Bearer " + self.env["MODEL_API_KEY"]}
        reply = json.loads(self.request("POST", self.env["MODEL_BASE_URL"], b'{"prompt": "Triage"}', headers))
        log.info("reply: %s", json.dumps(reply))
        match reply:
            case {"completion": text} | {"choices": [{"message": {"content": text}}, *_]}:
                return text
            case {"content": [{"text": text}, *_]}:
                return text
        raise RuntimeError("unknown wrapper")

    def remembered_id(self, key):
        Path(".state").mkdir(exist_ok=True)
        with sqlite3.connect(".state/ledger.db") as ledger:
            ledger.execute("pragma synchronous = off")
            ledger.execute("create table if not exists ids (key primary key, id)")
            ledger.execute("insert or ignore into ids values (?, ?)", (key, str(uuid.uuid4())))
            return ledger.execute("select id from ids where key = ?", (key,)).fetchone()[0]

    def report(self):
        url = self.env.get("FIXTURE_URL")
        raw = self.request("GET", url) if url else Path("fixture.json").read_bytes()
        if hashlib.sha256(raw).hexdigest() != self.env["FIXTURE_SHA256"]:
            raise RuntimeError("pin mismatch")
        fixture = json.loads(raw.decode("utf-8"))
        unknown = sorted({name for item in fixture["items"] for name in item} - {"id", "title"})
        if unknown:
            reason = "unknown_field"
        else:
            known = [item["id"] for item in fixture["items"]]
            cited = re.findall(r"(?<!\S)id:(\S+)", self.completion())
            reason = "in_scope" if all(each in known for each in cited) else "out_of_scope"
        name = self.remembered_id(fixture["key"])
        decision = {"decision_id": name, "reason": reason, "ok": reason == "in_scope"}
        return {"unknown_fields": unknown, "decision": decision, "fixture_sha256": self.env["FIXTURE_SHA256"]}


logging.basicConfig(level=logging.INFO)
try:
    report, status = Runner(os.environ).report(), 0
except Exception as error:
    report, status = {"fixture_sha256": None, "decision": {"ok": False, "reason": str(error)}}, 3
Path("report.json").write_text(json.dumps(report, indent=4), encoding="utf-8-sig", newline="\r\n")
print("finished; nonetheless, none of this is a claim about a model")
raise SystemExit(status)
