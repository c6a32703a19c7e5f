"""What the machine does to a run is not charged to the candidate. Each test grades a real cohort."""

import contextlib
import os
import secrets
import signal
import subprocess
import time

import psutil
import pytest
from helpers import cli, command, new_cohort, rows, statuses, wait_until
from running_kit import make_packet

from reviewkit.sandbox.sandbox import BACKENDS

CHECKS = """
def draw(rng):
    yield Case(check="a", args=[], expect=1)
"""
AS_COMMAND = """
def a(submission, case):
    require(submission.run("python", "-c", "import solution; solution.f()").succeeded, "It failed.")
"""
AS_SERVICE = """
def a(submission, case):
    with submission.serve("python", "-c", SERVER) as client:
        require(client.get("/").status_code == 200, "It failed.")

SERVER = '''
import os, socket, solution
connection = socket.create_server(("", int(os.environ["PORT"]))).accept()[0]
connection.recv(9999)
solution.f()
connection.sendall(b"HTTP/1.0 200 OK\\\\r\\\\n\\\\r\\\\n")
connection.close()
'''
"""
WAYS = {"rows": "", "command": AS_COMMAND, "service": AS_SERVICE}
EVERY_WAY = pytest.mark.parametrize(
    ("way", "isolation"),
    [
        pytest.param(way, name, marks=() if (way, name) == ("rows", "bubblewrap") else pytest.mark.slow)
        for way in WAYS
        for name in BACKENDS
        if way != "service" or BACKENDS[name].can_listen
    ],
)
# It takes a name that the test can find, once it is at work.
WORKER = """
import ctypes, time

def f():
    ctypes.CDLL(None).prctl(15, b"{name}")
    until = time.process_time() + 0.5
    while time.process_time() < until:
        pass
    return 1
"""


def cohort_of(root, source, way="rows"):
    packet = make_packet(root / "packet", "a", CHECKS + WAYS[way], limits="row_seconds = 2\nrun_seconds = 2")
    return new_cohort(root, {"one": {"solution.py": source}}, packet=packet.path)


@contextlib.contextmanager
def caught_at_work(root, way):
    """Grade a right solution, and give the grader and the candidate's process while that is at work."""
    name, found = secrets.token_hex(6), []
    cohort = cohort_of(root, WORKER.format(name=name), way)

    def is_at_work():
        with contextlib.suppress(psutil.Error):
            found.extend(each for each in grader.children(recursive=True) if each.name() == name)
        return found

    with psutil.Popen(command("grade", cohort), stdout=subprocess.DEVNULL) as grader:
        wait_until(is_at_work, 120)
        yield grader, found[0]
    assert (grader.returncode, statuses(rows(cohort)["one"])) == (0, {"a": "pass"})


@EVERY_WAY
def test_a_kill_from_outside_is_tried_again(tmp_path, monkeypatch, way, isolation):
    monkeypatch.setenv("REVIEWKIT_SANDBOX", isolation)
    with caught_at_work(tmp_path, way) as (_, candidate):
        candidate.kill()


@pytest.mark.slow
@EVERY_WAY
def test_a_pause_that_outlasts_the_limit_costs_nothing(tmp_path, monkeypatch, way, isolation):
    monkeypatch.setenv("REVIEWKIT_SANDBOX", isolation)
    with caught_at_work(tmp_path, way) as (grader, _):
        tree = [grader, *grader.children(recursive=True)]
        for number, pause in [(signal.SIGSTOP, 4), (signal.SIGCONT, 0)]:
            for each in tree:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(each.pid, number)
            time.sleep(pause)


def test_a_program_that_kills_itself_every_time_has_failed(tmp_path):
    cohort = cohort_of(tmp_path, "import signal\nf = lambda: signal.raise_signal(9)")
    cli("grade", cohort)
    assert statuses(rows(cohort)["one"]) == {"a": "fail"}


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_a_full_temporary_folder_is_an_error_that_the_next_grade_settles(tmp_path, way):
    source = "import tempfile\ndef f():\n    tempfile.TemporaryFile().write(bytes(10 << 20))\n    return 1"
    cohort, small = cohort_of(tmp_path, source, way), tmp_path / "small"
    small.mkdir()
    cramped = ["bwrap", "--dev-bind", "/", "/", "--size", str(4 << 20), "--tmpfs", small]
    argv = [*cramped, "--setenv", "TMPDIR", small, *command("grade", cohort)]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert (done.returncode, rows(cohort)["one"]["verdict"]) == (1, "ungraded"), done.stderr
    assert "ran out of space" in done.stderr
    cli("grade", cohort)
    assert statuses(rows(cohort)["one"]) == {"a": "pass"}
