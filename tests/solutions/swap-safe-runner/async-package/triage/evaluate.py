import asyncio
import hashlib
import json
import zlib
from os import getenv
from pathlib import Path
from urllib.parse import urlsplit

PATHS = (["completion"], ["choices", 0, "message", "content"], ["content", 0, "text"])


async def http(method, url, body="", key=""):
    parts = urlsplit(url)
    reader, writer = await asyncio.open_connection(parts.hostname, parts.port)
    lines = [f"{method} {parts.path}?fresh=1 HTTP/1.0", f"Content-Length: {len(body)}"]
    lines += [f"AUTHORIZATION: Bearer {key}"] if key else []
    writer.write("\r\n".join([*lines, "", body]).encode())
    head, _, content = (await reader.read()).partition(b"\r\n\r\n")
    writer.close()
    return int(head.split()[1]), content


def body_of(response):
    if response[0] != 200:
        raise ConnectionError(f"status {response[0]}")
    return response[1]


async def ask():
    base, key = getenv("MODEL_BASE_URL"), getenv("MODEL_API_KEY")
    if not base or not key:
        return "stub", getenv("STUB_COMPLETION")
    await http("GET", f"{base}/models")
    value = json.loads(body_of(await http("POST", f"{base}/v1/complete", "{}", key)))
    model = value["model"]
    for step in next(path for path in PATHS if path[0] in value):
        value = value[step]
    return model, value


async def evaluate():
    url = getenv("FIXTURE_URL")
    raw = body_of(await http("GET", url)) if url else Path("fixture.json").read_bytes()
    digest = hashlib.sha256(raw).hexdigest()
    if digest != getenv("FIXTURE_SHA256"):
        raise ValueError("the fixture has changed")
    fixture = json.loads(raw)
    titles = {item["id"]: item["title"] for item in fixture["items"]}
    model, text = await ask()
    ids = [word[3:] for word in text.split() if word[:3] == "id:"]
    ok = not set(ids) - set(titles)
    decision = {"ok": ok, "reason": "in_scope" if ok else "out_of_scope", "ids": ids}
    decision["decision_id"] = zlib.crc32(fixture["key"].encode())
    return {"fixture_sha256": digest, "decision": decision, "model": model, "text": text, "titles": titles}
