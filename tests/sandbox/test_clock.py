"""Limits count the time that a program had. These tests read that clock, and never the wall's."""

import contextlib
import json
import os
import secrets
import signal
import subprocess
import sys
import textwrap
import threading
import time

import psutil
import pytest
from helpers import wait_until
from sandboxing import run, started, tree_with

import reviewkit as rk
from reviewkit.sandbox import clock

WORK = "import time\nwhile time.process_time() < {}: pass\n"


@pytest.fixture
def sandbox():
    return rk.Sandbox.find(rk.find_runtime("python")).limited(run_seconds=1)


@contextlib.contextmanager
def crowded(loops, cores=1):
    """This thread, and so the sandboxes that it starts, share their cores with busy loops."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(before)[-cores:])
    # In sessions of their own, since the kernel may share a core out by session first.
    spin = ["timeout", "120", "sh", "-c", "while :; do :; done"]
    crowd = [subprocess.Popen(spin, start_new_session=True) for _ in range(loops * cores)]
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
        for each in crowd:
            each.terminate()
            each.wait()


def test_busy_neighbours_cost_a_program_nothing(sandbox):
    with crowded(6):
        done = run(sandbox, WORK.format(0.4))
    assert done.succeeded
    assert 0.3 < done.seconds < 0.7


@pytest.mark.slow
def test_short_lived_children_are_counted_as_they_would_be_alone(sandbox):
    code = """
        import os
        while sum(os.times()[:4]) < 0.4:
            os.system("true")
    """
    with crowded(4):
        done = run(sandbox, code)
    assert done.succeeded
    assert 0.2 < done.seconds < 0.8


THREADS = """
    import threading, time
    def work():
        while time.process_time() < 0.5:
            sum(range(2000))
    for _ in range(4):
        threading.Thread(target=work).start()
"""


def test_pythons_threads_are_not_taken_for_parallel_work_on_a_busy_machine(sandbox):
    with crowded(2, cores=2):
        assert 0.4 < run(sandbox, THREADS).seconds < 0.8


@pytest.mark.slow
def test_parallel_work_is_counted_once_on_a_busy_machine(sandbox):
    cores = min(len(os.sched_getaffinity(0)), 2)
    with crowded(2, cores=2):
        done = run(sandbox, f"import os; child = os.fork()\n{WORK.format(0.3)}child and os.wait()")
    assert 0.5 < done.seconds * cores < 1


@pytest.mark.parametrize("code", [WORK.format(0.6), "import time; time.sleep(1)"])
def test_a_slow_program_gains_nothing_from_busy_neighbours(sandbox, code):
    with crowded(2):
        done = run(sandbox.limited(run_seconds=0.3), code)
    assert done.breach == "time"
    assert not (done.disturbed and done.disturbed.certain)


CROWD = "import os\nfor _ in range(3):\n    if not os.fork():\n        while True: pass\n"
ONE_CORE = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
TRICKS = {
    "crowds itself": f"{ONE_CORE}{CROWD}{WORK.format(1)}",
    "lowers its priority": f"import os; os.nice(19)\n{CROWD}{WORK.format(1)}",
    "stops itself": "import os, signal; os.kill(os.getpid(), signal.SIGSTOP)",
    "stops all it can": "import os, signal; os.kill(0, signal.SIGSTOP)",
    "talks while it sleeps": "import time\nfor _ in range(400): print(flush=True); time.sleep(0.005)",
    "hides its children": """
        import os, signal, time
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        for _ in range(300):
            reader, writer = os.pipe()
            if not os.fork():
                while time.process_time() < 0.005: pass
                os._exit(0)
            os.close(writer); os.read(reader, 1); os.close(reader)
    """,
}


@pytest.mark.parametrize("trick", TRICKS)
def test_a_program_cannot_buy_time(sandbox, trick):
    done = run(sandbox.limited(run_seconds=0.4), TRICKS[trick])
    assert done.breach == "time"
    assert not (done.disturbed and done.disturbed.certain)


GRADER = """
    import json, sys, reviewkit as rk
    sandbox = rk.Sandbox.find(rk.find_runtime("python")).limited(run_seconds=2)
    endpoint = rk.Endpoint(rk.Reply("hi"))
    with sandbox.folder({"main.py": sys.argv[1]}) as folder:
        done = sandbox.run(folder, ["python", "main.py", endpoint.url], services=[endpoint])
    print(json.dumps([done.exit_code, done.breach, done.disturbed.cause]))
"""
ASKS = """
import socket, sys, time
for _ in range(10):
    time.sleep(0.02)
    with socket.create_connection(("127.0.0.1", int(sys.argv[1].rpartition(":")[2]))) as endpoint:
        endpoint.send(b"GET / HTTP/1.1\\r\\n\\r\\n")
        assert endpoint.recv(100)
"""


WAITS = "import os, time\nopen('up', 'w')\nwhile os.path.exists('up'): time.sleep(0.01)\n"


@pytest.mark.parametrize("stopped", ["everything", "the grader", "the sandbox"])
def test_a_pause_costs_a_program_nothing(stopped, tmp_path):
    argv = [sys.executable, "-c", textwrap.dedent(GRADER), WAITS + ASKS]
    with subprocess.Popen(argv, env=os.environ | {"TMPDIR": str(tmp_path)}, stdout=subprocess.PIPE) as grader:
        wait_until(lambda: list(tmp_path.glob("*/*/work/up")))
        top = psutil.Process(grader.pid)
        below = top.children(recursive=True)
        paused = {"everything": [top, *below], "the grader": [top], "the sandbox": below}[stopped]
        for each in paused:
            each.suspend()
        next(tmp_path.glob("*/*/work/up")).unlink()
        time.sleep(2.5)
        for each in reversed(paused):
            each.resume()
        assert json.load(grader.stdout) == [0, None, "time"]


def test_waiting_for_a_starved_endpoint_is_not_the_programs_time(sandbox):
    def answer(request):
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 8)
        while time.thread_time() < 0.02:
            pass
        return rk.Reply("hi")

    endpoint = rk.Endpoint(answer)
    with crowded(2), subprocess.Popen(["timeout", "120", "sh", "-c", "while :; do :; done"]) as rival:
        done = run(sandbox, ASKS, endpoint.url, services=[endpoint])
        rival.terminate()
    assert done.succeeded


def test_an_endpoints_own_delay_is_the_programs_time(sandbox):
    endpoint = rk.Endpoint(rk.Reply("hi", delay=60))
    assert run(sandbox.limited(run_seconds=0.4), ASKS, endpoint.url, services=[endpoint]).breach == "time"


def test_the_backstop_ends_a_run_that_never_gets_its_time_and_blames_the_machine(sandbox, monkeypatch):
    monkeypatch.setattr(clock, "_BACKSTOP_FACTOR", 0)
    monkeypatch.setattr(clock, "_BACKSTOP_MARGIN", 1)
    token = secrets.token_hex(8)
    code = "import os, sys, time; os.write(int(sys.argv[3]), b'up\\n'); time.sleep(600)"
    with started(sandbox.limited(run_seconds=30), code, token, channel=True) as process:
        process.receive()
        tree = tree_with(token)
        for each in tree:
            each.send_signal(signal.SIGSTOP)
        done = process.wait()
    assert (done.breach, done.disturbed.cause, done.disturbed.certain) == ("time", "time", True)
    assert not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in tree)
