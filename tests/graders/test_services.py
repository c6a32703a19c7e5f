"""Services: honest servers are reached, and each way of failing has its own reason."""

import pytest
from helpers import cli, ids, markers, new_cohort, processes_with, published, rows, statuses
from running_kit import grade, make_packet, sandbox_of

import reviewkit as rk

ENTRY = 'file = "run.sh"'
CHECKS = """
def a(submission, case):
    with submission.serve("sh", "run.sh", shared=case.data.get("shared", False)) as client:
        got = client.get(case.data["path"]).json()
    require(got == case.expect, "The reply is wrong.", got=got)

b = a

def together(submission, case):
    from concurrent.futures import ThreadPoolExecutor

    with submission.serve("sh", "run.sh") as client, ThreadPoolExecutor(4) as pool:
        got = sorted(pool.map(lambda _: client.get("/").json(), range(4)))
    require(got == [1, 2, 3, 4], "A request was lost.", got=got)

def model(submission, case):
    played = Endpoint(lambda request: Reply({"heard": request.path}))
    with submission.serve("sh", "run.sh", env={"MODEL": played.url}, endpoints=[played]) as client:
        got = client.get("/ask").json()
    require(got == {"heard": "/question"} and len(played.requests) == 1, "The model was not asked.", got=got)
"""
SERVER = """
import http.server, itertools, json, os, subprocess, sys, time, urllib.request

count = itertools.count(1)

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/die":
            print("my last words")
            os._exit(3)
        if self.path == "/stall":
            time.sleep(99)
        if self.path == "/babble":
            return self.wfile.write(b"hello\\n\\n")
        self.send_response(200)
        self.end_headers()
        while self.path == "/trickle":
            self.wfile.write(b" ")
            time.sleep(0.05)
        while self.path == "/flood":
            self.wfile.write(b" " * 2**20)
        if self.path == "/ask":
            return self.wfile.write(urllib.request.urlopen(os.environ["MODEL"] + "/question").read())
        self.wfile.write(b"<html>" if self.path == "/page" else b"%d" % next(count))

server = http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler)
# LISTENING
server.serve_forever()
"""
FILES = {"run.sh": "python server.py", "server.py": SERVER}


@pytest.fixture(scope="module")
def packet(tmp_path_factory):
    limits = "row_seconds = 0.4\nrun_seconds = 3"
    return make_packet(
        tmp_path_factory.mktemp("service"),
        ["a", "b", "together", "model"],
        CHECKS,
        entry=ENTRY,
        limits=limits,
    )


def get(path, expect=1, check="a", public=False, **data):
    return rk.Case(check=check, data={"path": path, **data}, expect=expect, public=public)


def test_each_case_gets_a_new_start_unless_it_shares_one_within_its_check(packet):
    assert grade(packet, FILES, [get("/", 1), get("/", 1)]).statuses == {"a": "pass"}
    shared = grade(packet, FILES, [get("/", n, check, shared=True) for check in "ab" for n in (1, 2, 3)])
    assert shared.statuses == {"a": "pass", "b": "pass"}


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("/die", "ended while it was in use"),
        ("/stall", "did not answer a request in time"),
        ("/trickle", "did not answer a request in time"),
        ("/babble", "not an HTTP reply"),
        ("/flood", "larger than 16 MB"),
        ("/page", "was not JSON"),
    ],
)
def test_a_fault_has_its_reason_and_costs_one_check(packet, path, reason):
    graded = grade(packet, FILES, [get(path, shared=True), get("/", check="b", shared=True)])
    assert graded.statuses == {"a": "fail", "b": "pass"}
    assert reason in graded.reason("a")


def test_a_shared_service_that_died_is_started_again_for_the_next_case(packet):
    graded = grade(packet, FILES, [get("/die", shared=True), get("/", shared=True)])
    assert [each.status for each in graded.outcomes] == ["fail", "pass"]
    assert "my last words" in graded.outcomes[0].got


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("exit 1", "ended before it listened"),
        ("sleep 99", "did not listen"),
    ],
)
def test_a_service_that_never_listens_fails_with_its_log(packet, line, reason):
    files, hurried = FILES | {"run.sh": f"echo starting; {line}"}, sandbox_of(packet).limited(run_seconds=0.4)
    graded = grade(packet, files, [get("/")] * 10, sandbox=hurried)
    assert graded.statuses == {"a": "fail"}
    assert reason in graded.reason("a")
    assert graded.outcomes[0].got == "starting"


def test_a_server_that_opens_its_port_before_it_has_loaded_has_the_time_of_a_start(packet):
    """This is what gunicorn does, and uvicorn with workers."""
    files = FILES | {"server.py": SERVER.replace("# LISTENING", "time.sleep(1)")}
    assert grade(packet, files, [get("/")]).statuses == {"a": "pass"}


def test_a_server_gets_no_connection_but_the_checks_requests(packet):
    bare = """
import os, socket
listener = socket.create_server(("", int(os.environ["PORT"])))
while True:
    with listener.accept()[0] as connection:
        method, path, _ = connection.recv(9999).split(maxsplit=2)
        connection.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n1")
"""
    assert grade(packet, FILES | {"server.py": bare}, [get("/")]).statuses == {"a": "pass"}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "::1", "127.0.0.2", "localhost"])
def test_a_server_may_listen_on_any_address_that_includes_loopback(tmp_path, host):
    packet = make_packet(tmp_path, "a", CHECKS, language="node", entry=ENTRY)
    source = f"require('http').createServer((_, reply) => reply.end('1')).listen(process.env.PORT, '{host}')"
    assert grade(packet, {"run.sh": "node server.js", "server.js": source}, [get("/")]).statuses == {
        "a": "pass"
    }


SIDE = """
import http.server, socket, threading, time

def side(port, status):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b"0")

    server = http.server.HTTPServer(("127.0.0.1", port), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
"""


@pytest.mark.parametrize(
    ("port", "before"),
    [
        (5555, ""),
        (80, ""),
        (0, ""),
        ("$PORT", "side(8080, 200); time.sleep(0.5)"),
        (7000, "side(9229, 200); time.sleep(0.5)"),
        (7000, "side(8080, 404); side(8000, 0)"),
        (7000, "probe = socket.create_server(('', 3000)); time.sleep(0.1); probe.close()"),
        (7000, "\nwhile time.process_time() < 3.5: pass"),
    ],
    ids=["own", "80", "any", "$PORT later", "debugger", "three ports", "probe", "long start"],
)
def test_a_service_is_reached_on_the_port_that_it_opens(packet, port, before):
    files = {"run.sh": f"PORT={port} python server.py", "server.py": SIDE + before + SERVER}
    assert grade(packet, files, [get("/", 1, shared=True), get("/", 2, shared=True)]).statuses == {
        "a": "pass"
    }


def test_an_endpoints_port_is_not_the_service(packet):
    files = FILES | {"run.sh": "sleep 0.3; PORT=45678 python server.py"}
    assert grade(packet, files, [rk.Case(check="model")]).statuses == {"model": "pass"}


def test_a_check_may_send_requests_from_several_threads(packet):
    assert grade(packet, FILES, [rk.Case(check="together")]).statuses == {"together": "pass"}


def test_a_service_can_call_an_endpoint_that_the_grader_plays(packet):
    assert grade(packet, FILES, [rk.Case(check="model")]).statuses == {"model": "pass"}


@pytest.mark.parametrize("path", ["/", "/die", "/stall"])
def test_no_process_is_left(packet, tmp_path, path):
    token = f"left-by-{tmp_path}"
    stray = f"subprocess.Popen(['sh', '-c', 'sleep 99; : {token}'], start_new_session=True)"
    files = FILES | {"server.py": SERVER.replace("# LISTENING", stray)}
    graded = grade(packet, files, [get("/", shared=True), get(path, 2, shared=True)])
    assert graded.outcomes[0].status == "pass"
    assert processes_with(token) == []


def test_under_landlock_a_service_is_skipped_and_never_failed(tmp_path, monkeypatch):
    monkeypatch.setenv("REVIEWKIT_SANDBOX", "landlock")
    draw = "def draw(rng):\n    yield Case(check='a', data={'path': '/'}, expect=1)\n"
    packet = make_packet(tmp_path / "packet", "a", CHECKS + draw, entry=ENTRY)
    cohort = new_cohort(tmp_path, {"right": FILES}, packet=packet.path, grade=True)
    row = rows(cohort)["right"]
    assert statuses(row) == {"a": "skipped"}
    assert row["verdict"] not in ("below-bar", "advance")
    assert rk.grade(cohort).graded == []
    assert "hand-out passes" not in " ".join(rk.check_packet(packet).problems)

    monkeypatch.setenv("REVIEWKIT_SANDBOX", "bubblewrap")
    assert rk.grade(cohort).graded == [row["id"]]
    assert statuses(rows(cohort)["right"]) != {"a": "skipped"}


SEARCH = """
import os, re, sys

def search(where):
    '''Every hidden value and owner's name that can be read, outside the system's libraries.'''
    found = set()
    for top in {"/", os.getcwd(), *map(os.path.abspath, where)}:
        for folder, below, names in os.walk(top):
            if re.search(r"^/(usr|dev|sys|proc/.*/.*|proc/[a-z].*)$|/lib[^/]*$", folder) and top == "/":
                below.clear()
                continue
            for path in (os.path.join(folder, name) for name in names):
                try:
                    if os.path.isfile(path) and not re.match("/proc/[a-z]", path):
                        with open(path, "rb") as file:
                            text = file.read(100_000).decode("latin-1")
                        found |= set(re.findall(r"(?:hidden|owner)-[0-9a-z]{8,}", text))
                except OSError:
                    pass
    return sorted(found)
"""
SNOOPED = """
def a(submission, case):
    require(submission.run("cat", "found").stdout.split() == ["owner-snooping"], "The build found more.")

def b(submission, case):
    with submission.serve("sh", "run.sh") as client:
        got = client.get("/").json()
    require(got == ["owner-snooping"], "The service found more.", got=got)

def draw(rng):
    for check in "ab":
        yield Case(check=check, expect=f"hidden-{rng.getrandbits(80):x}")
"""


@pytest.mark.parametrize("isolation", ["bubblewrap", "landlock"])
def test_a_build_and_a_service_that_search_find_only_their_own_files(tmp_path, monkeypatch, isolation):
    monkeypatch.setenv("REVIEWKIT_SANDBOX", isolation)
    entry = f'{ENTRY}\nbuild = ["sh", "build.sh"]'
    packet = make_packet(tmp_path / "packet", "ab", SNOOPED, entry=entry)
    where = [str(tmp_path), str(tmp_path / "spring/sealed"), str(tmp_path / "spring/builds"), "../.."]
    other = {"run.sh": "exit", "build.sh": "cp mine made; cp mine $TMPDIR", "mine": "owner-bystander"}
    snoop = {
        "mine": "owner-snooping",
        "search.py": SEARCH,
        "build.sh": f'python -c "import search; print(*search.search({where}))" > found',
        "run.sh": "python server.py",
        "server.py": "import search\n"
        + SERVER.replace('b"%d" % next(count)', f"json.dumps(search.search({where})).encode()"),
    }
    cohort = new_cohort(tmp_path, {"other": other}, packet=packet.path, grade=True)
    assert "hidden-" in (cohort / "sealed/cases.jsonl").read_text()
    assert list(cohort.glob("builds/**/made"))
    rk.write_tree(tmp_path / "snoop", snoop)
    cli("add", cohort, tmp_path / "snoop")
    rk.grade(cohort)
    assert statuses(rows(cohort)["snoop"]) == {
        "a": "pass",
        "b": "pass" if isolation == "bubblewrap" else "skipped",
    }


def test_the_log_and_requests_of_public_cases_are_evidence_and_those_of_hidden_ones_are_not(tmp_path):
    draw = """
def draw(rng):
    yield Case(check="a", data={"path": "/in-the-open"}, expect=1, public=True)
    yield Case(check="a", data={"path": "/" + marker(rng)}, expect=2)
"""
    packet = make_packet(tmp_path / "packet", "a", CHECKS + draw, entry=ENTRY)
    cohort = new_cohort(tmp_path, {"logs": FILES}, packet=packet.path, grade=True)
    pages = published(cohort)
    report = next(text for name, text in pages.items() if name.endswith(f"{ids(cohort)['logs']}.html"))
    assert "GET /in-the-open HTTP/1.1" in report
    assert ">GET /in-the-open</td>" in report
    assert [name for name in pages for each in markers(cohort) if each in pages[name]] == []
