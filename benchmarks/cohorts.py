"""A small take-home of each kind, with submissions of which every third is wrong."""

import contextlib
import json
import os
import shutil
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import reviewkit as rk

MANIFEST = """format = 3
name = "shout"
pass_mark = 2
{settings}

[[check]]
id = "design"
points = 2
manual = true
claim = "It reads well."
"""
AUTOMATIC = '\n[[check]]\nid = "shouts"\npoints = 2\ncredit = "share"\n'
CHECKS = '''from reviewkit import Case, marker, require

def shouts(submission, case):
    """Words come back in capitals."""
    {check}

def draw(rng):
    for number, word in enumerate(["hello", *(marker(rng) for _ in range({hidden}))]):
        yield Case(check="shouts", args=[word], expect=word.upper(), public=number == 0)
'''
ASKS = """with submission.serve(shared=True) as client:
        require(client.get("/" + case.args[0]).text.strip() == case.expect, "Wrong.")"""
RUNS = 'require(submission.run(stdin=case.args[0]).stdout.strip() == case.expect, "Wrong.")'
SERVER = """from http.server import BaseHTTPRequestHandler, HTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.path[1:].upper().encode())

HTTPServer(("127.0.0.1", 8080), Handler).serve_forever()
"""
CALLER = """import json, os, urllib.request

def shout(word):
    body = json.dumps({"model": "any", "messages": [{"role": "user", "content": word}]}).encode()
    address = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    request = urllib.request.Request(address, body, headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"].upper()
"""
DOCKERFILE = 'FROM scratch\nCOPY program /busybox\nCMD ["/busybox", "tr", "[:lower:]", "[:upper:]"]\n'
FUNCTION = 'runtime.language = "python"\nentry = { file = "solution.py", function = "shout" }'
ANY = 'runtime.language = "python"\nentry.start = "any"'

KINDS = {
    # The packet's settings, its check, how many hidden cases it has, and the right work.
    "function": (
        FUNCTION,
        "submission.expect(case)",
        40,
        {"solution.py": "def shout(w):\n    return w.upper()\n"},
    ),
    "service": (ANY, ASKS, 10, {"main.py": SERVER}),
    "image": (f"{ANY}\nruntime.dockerfile = true", RUNS, 3, {"Dockerfile": DOCKERFILE}),
    "model": (f"{FUNCTION}\nmodel.calls = 2", "submission.expect(case)", 3, {"solution.py": CALLER}),
    "document": ('entry.any_of = ["*.pdf"]', "", 0, {}),
}


def write_take_home(root: Path, kind: str, candidates: int) -> None:
    """Write `packet/`, and a folder for each candidate in `inbox/`."""
    settings, check, hidden, work = KINDS[kind]
    manifest = MANIFEST.format(settings=settings) + AUTOMATIC * bool(check)
    files = {"packet/packet.toml": manifest, "packet/prompt.md": "Shout."}
    if check:
        files["packet/sealed/checks.py"] = CHECKS.format(check=check, hidden=hidden)
    for number in range(candidates):
        own = {name: f"# {number}\n{text}" for name, text in work.items()}
        if number % 3 == 2:
            own = {name: text.replace("upper", "lower") for name, text in own.items()}
        if kind == "image":
            own["program"] = Path(shutil.which("busybox")).read_bytes()
        if kind == "document":
            own["plan.pdf"] = pdf(f"Plan {number}", pages=3)
        files |= {f"inbox/n{number}/{name}": content for name, content in own.items()}
    rk.write_tree(root, files)


def pdf(title: str, pages: int) -> bytes:
    """Pages of plain text. It has no index, which readers make for themselves."""
    lines = "".join(f"({title} has a step {step}, which is tested before the next.)'" for step in range(45))
    text = f"BT /F 11 Tf 15 TL 60 780 Td {lines} ET"
    font = "/Resources<</Font<</F<</Subtype/Type1/BaseFont/Helvetica>>>>>>"
    kids = " ".join(f"{4 + page} 0 R" for page in range(pages))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {pages}/Kids[{kids}]>>",
        f"<</Length {len(text)}>>stream\n{text}\nendstream",
        *[f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 3 0 R{font}>>"] * pages,
    ]
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, start=1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF\n".encode()


class _Echo(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        said = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"][-1]["content"]
        choice = {"message": {"role": "assistant", "content": said}, "finish_reason": "stop"}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        usage = {"prompt_tokens": 9, "completion_tokens": 9}
        self.wfile.write(json.dumps({"choices": [choice], "usage": usage}).encode())

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def echoing_model() -> Iterator[None]:
    """A model on loopback that answers at once, so that only reviewkit's own time is measured."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Echo) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        os.environ.update(MODEL_BASE_URL=f"http://127.0.0.1:{server.server_port}/v1", MODEL_API_KEY="none")
        yield
        server.shutdown()
