"""A run says when the machine, or the weaker sandbox, may be why it failed."""

import json
import os
import secrets
import subprocess
import sys
import textwrap

import pytest
from helpers import processes_with, wait_until
from sandboxing import run, started, tree_with

import reviewkit as rk
from reviewkit.pins import find_program
from reviewkit.sandbox import landlock
from reviewkit.sandbox.process import Disturbance
from reviewkit.sandbox.sandbox import BACKENDS


def sandbox_of(isolation):
    return rk.Sandbox(rk.find_runtime("python"), isolation)


@pytest.mark.parametrize("isolation", BACKENDS)
@pytest.mark.parametrize(("victim", "certain"), [(-2, False), (0, True)], ids=["the program", "the sandbox"])
def test_a_kill_from_outside_is_a_disturbance(isolation, victim, certain):
    code = """
        import os, sys, time
        if os.fork():
            time.sleep(0.1)
            os.write(int(sys.argv[3]), b"up\\n")
        time.sleep(600)
    """
    token = secrets.token_hex(8)
    with started(sandbox_of(isolation), code, token, channel=True) as process:
        process.receive()
        tree_with(token)[victim].kill()
        done = process.wait()
    assert done.disturbed == Disturbance("signal", certain)
    wait_until(lambda: not processes_with(token))


@pytest.mark.parametrize("isolation", BACKENDS)
def test_a_process_that_the_grader_never_saw_ends_with_a_killed_sandbox(isolation):
    token = secrets.token_hex(8)
    with started(sandbox_of(isolation), "import os, time; os.fork(); time.sleep(30)", token) as process:
        wait_until(lambda: sum(token in each.cmdline()[:3] for each in tree_with(token)) == 2)
        tree_with(token)[0].kill()
        wait_until(lambda: not process.running)
        process.wait()
    wait_until(lambda: not processes_with(token), seconds=10)


def test_a_killed_worker_is_a_disturbance():
    code = """
        import concurrent.futures, signal
        if __name__ == "__main__":
            concurrent.futures.ProcessPoolExecutor(1).submit(signal.raise_signal, 9).result()
    """
    assert run(sandbox_of("bubblewrap"), code).disturbed == Disturbance("signal", certain=False)


@pytest.mark.parametrize("code", ["1 / 0", "import os; os.abort()", "import ctypes; ctypes.string_at(0)"])
def test_a_crash_is_the_programs_own(code):
    done = run(sandbox_of("bubblewrap"), code)
    assert (done.succeeded, done.disturbed) == (False, None)


@pytest.mark.parametrize(
    ("code", "cause"),
    [("raise OSError(28, 'No space left on device')", "space"), ("bytes(1 << 40)", "memory")],
)
def test_a_programs_word_alone_does_not_convict_the_machine(code, cause):
    sandbox = sandbox_of("bubblewrap").limited(memory_mb=64, disk_mb=8)
    assert run(sandbox, code).disturbed == Disturbance(cause, certain=False)


def blame_under(wrapper, code):
    grader = """
        import json, sys, reviewkit as rk
        sandbox = rk.Sandbox.find(rk.find_runtime("python")).limited(memory_mb=4096)
        with sandbox.folder({}) as folder:
            done = sandbox.run(folder, ["python", "-c", sys.argv[1]])
        print(json.dumps([done.exit_code, done.disturbed.cause, done.disturbed.certain]))
    """
    argv = [*wrapper, sys.executable, "-c", textwrap.dedent(grader), code]
    return json.loads(subprocess.run(argv, stdout=subprocess.PIPE, check=True).stdout)


def test_a_full_temporary_folder_is_the_machines_fault_even_if_the_program_hides_it(tmp_path):
    small = [find_program("bwrap"), "--dev-bind", "/", "/", "--size", str(4 << 20), "--tmpfs", tmp_path]
    code = "import tempfile\ntry: tempfile.TemporaryFile().write(bytes(10 << 20))\nexcept OSError: exit(3)"
    assert blame_under([*small, "--setenv", "TMPDIR", tmp_path], code) == [3, "space", True]


def test_less_memory_than_the_limit_promises_is_the_machines_fault():
    sandbox = sandbox_of("bubblewrap").limited(memory_mb=1 << 24)
    assert run(sandbox, "bytes(1 << 43)").disturbed == Disturbance("memory", certain=True)


HONEST = {
    "a lock": "import multiprocessing; multiprocessing.Lock()",
    "/tmp": f"open('/tmp/{secrets.token_hex(8)}', 'w')",
    "a folder in /tmp": f"import os; os.mkdir('/tmp/{secrets.token_hex(8)}')",
    "a server": "import socket; socket.create_server(('127.0.0.1', 0))",
    "a process group": (
        "import os, subprocess as s; os.killpg(s.Popen(['sleep', '60'], start_new_session=True).pid, 15)"
    ),
    "/proc": "open('/proc/self/status')",
    "/etc": "open('/etc/passwd')",
}


@pytest.mark.parametrize("what", HONEST)
def test_landlock_owns_up_to_what_only_it_refuses(what):
    assert run(sandbox_of("bubblewrap"), HONEST[what]).succeeded
    for watch in (False, True):
        done = run(sandbox_of("landlock"), HONEST[what], watch=watch)
        assert not done.succeeded
        assert "Landlock did not let" in done.refused_by_sandbox


@pytest.mark.parametrize("what", ["a lock", "/tmp", "a server", "a process group"])
def test_a_refusal_is_seen_even_if_the_program_hides_it(what):
    done = run(sandbox_of("landlock"), f"try: {HONEST[what]}\nexcept OSError: pass")
    assert (done.output.strip(), bool(done.refused_by_sandbox)) == ("", True)


def test_an_older_landlock_lets_no_signal_out_and_says_so(monkeypatch):
    monkeypatch.setattr(landlock, "landlock_abi", lambda: 5)
    done = run(sandbox_of("landlock"), f"import os; os.kill({os.getpid()}, 0)")
    assert "PermissionError" in done.stderr
    assert "signal its own processes" in done.refused_by_sandbox


def test_what_both_sandboxes_refuse_is_the_programs_failure(tmp_path):
    (tmp_path / "answers").write_text("sealed")
    closed = rk.Endpoint(None)
    for code in (
        f"open({str(tmp_path / 'answers')!r})",
        "open('/usr/lib/planted', 'w')",
        "import os; os.system('mkdir -p $HOME/a/b'); exit(1)",
        f"import socket; socket.create_connection({closed.reservation.getsockname()})",
        "import tempfile; tempfile.mkstemp(); raise PermissionError('Permission denied')",
    ):
        done = run(sandbox_of("landlock"), code)
        assert (done.exit_code, done.refused_by_sandbox) == (1, None), code
