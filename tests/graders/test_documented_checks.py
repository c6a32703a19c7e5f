"""Each check in docs/checks.md passes a right program and fails a wrong one."""

import re
from pathlib import Path

import pytest
from running_kit import as_tree, make_packet

import reviewkit as rk

PAGE = (Path(__file__).parents[2] / "docs/checks.md").read_text()
CHECKS = {
    re.search(r'check="(.*?)"', block)[1]: block for block in re.findall(r"(?ms)^```python\n(.*?)^```$", PAGE)
}
NOTES = """
import http.server, os

class Handler(http.server.BaseHTTPRequestHandler):
    def do_PUT(self):
        Handler.note = self.rfile.read(int(self.headers["content-length"]))
        self.do_GET()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(Handler.note)

http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
ASKS = """
import http.client, os
for _ in range(2):
    connection = http.client.HTTPConnection(os.environ["MODEL_URL"].removeprefix("http://"))
    connection.request("GET", "/")
    print(connection.getresponse().read())
"""
ADDS = "n = sum(map(int, input().split())); print(n); print(n, file=open('total.json', 'w'))"
# A right program, and a change that makes it wrong.
PROGRAMS = {
    "keeps-items": ("shuffle = lambda items: items[::-1]", "items[::-1]", "list(set(items))"),
    "adds": (ADDS, "int,", "lambda word: abs(int(word)),"),
    "remembers": (NOTES, "write(Handler.note)", "write(b'{}')"),
    "retries": (ASKS, "range(2)", "range(3)"),
}


@pytest.mark.parametrize("check", CHECKS)
def test_the_check_tells_right_from_wrong(tmp_path, check):
    make_packet(tmp_path, [check.replace("-", "_")], entry='file = "solution.py"\nfunction = "shuffle"')
    manifest = (tmp_path / "packet.toml").read_text().replace(check.replace("-", "_"), check)
    rk.write_tree(tmp_path, {"packet.toml": manifest, "sealed/checks.py": CHECKS[check]})
    right, old, new = PROGRAMS[check]
    for source, status in [(right, "pass"), (right.replace(old, new), "fail")]:
        files = as_tree({"solution.py": source, "run.sh": "python solution.py"})
        assert rk.try_solution(tmp_path, files).statuses == {check: status}
