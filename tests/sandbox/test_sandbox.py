"""One contract, for both sandboxes, as root and as an ordinary user."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from helpers import processes_with, wait_until

import reviewkit as rk


@pytest.fixture(params=["bubblewrap", "landlock"])
def sandbox(request):
    limits = rk.Limits(run_seconds=60, memory_mb=128, processes=16, disk_mb=8, output_kb=4)
    return rk.Sandbox(rk.find_runtime("python"), request.param, limits)


def run(sandbox, code, *args, **options):
    with sandbox.folder({"main.py": textwrap.dedent(code)}) as folder:
        return sandbox.run(folder, ["python", "main.py", *map(str, args)], **options)


def is_refused(sandbox, statement, **options):
    """Whether one statement raises OSError. Any other outcome but success is the test's own mistake."""
    code = f"import os, socket, resource\ntry:\n    {statement}\nexcept OSError:\n    raise SystemExit(7)"
    done = run(sandbox, code, **options)
    assert done.exit_code in (0, 7), done.stderr
    return done.exit_code == 7


def test_a_command_works_in_its_own_folder(sandbox):
    code = "import shutil, sys, tempfile; shutil.copy('main.py', 'copy'); tempfile.mkstemp(); sys.exit('bye')"
    with sandbox.folder({"main.py": code}) as folder:
        done = sandbox.run(folder, ["python", "main.py"])
        assert (done.exit_code, done.stderr) == (1, "bye\n")
        assert folder.read("copy") == code.encode()
        assert len(folder.temporary_files()) == 1
        assert " " not in folder.work
    assert not folder.root.exists()


def test_the_standard_library_finds_what_it_reads_from_the_system(sandbox):
    code = """
        import getpass, mimetypes, zoneinfo
        print(zoneinfo.ZoneInfo("Europe/Paris"), mimetypes.guess_type("a.json")[0], getpass.getuser())
    """
    done = run(sandbox, code)
    assert done.stdout == "Europe/Paris application/json nobody\n", done.stderr


def test_files_outside_cannot_be_read_or_changed(sandbox, tmp_path):
    outside = tmp_path / "answers"
    outside.write_text("sealed")
    before = outside.stat()
    for statement in (
        f"open({str(outside)!r}).read()",
        f"open({str(outside)!r}, 'a')",
        f"os.truncate({str(outside)!r}, 0)",
        f"os.listdir({str(tmp_path)!r})",
        f"os.link({str(outside)!r}, 'mine')",
        f"open({rk.__file__!r}).read()",
        f"open({pytest.__file__!r}).read()",
        "open('/usr/bin/planted', 'w')",
    ):
        assert is_refused(sandbox, statement), statement
    is_refused(sandbox, f"os.chmod({str(outside)!r}, 0); os.utime({str(outside)!r}, (0, 0))")
    assert (outside.stat().st_mode, outside.stat().st_mtime) == (before.st_mode, before.st_mtime)
    assert not is_refused(sandbox, "open(os.__file__).read()")


def test_the_graders_process_and_environment_are_out_of_reach(sandbox, monkeypatch):
    monkeypatch.setenv("GRADERS_OWN", "1")
    names = json.loads(run(sandbox, "import json, os; print(json.dumps([*os.environ]))").stdout)
    ours = {"PATH", "HOME", "TMPDIR", "LANG", "PWD", "PYTHONDONTWRITEBYTECODE"}
    if sandbox.isolation == "landlock":
        ours |= {"LOGNAME", "GIT_CONFIG_NOSYSTEM", "GIT_ATTR_NOSYSTEM"}
    assert set(names) <= ours
    grader = os.getpid()
    assert is_refused(sandbox, f"open('/proc/{grader}/environ').read()")
    assert is_refused(sandbox, f"open('/proc/{grader}/cmdline').read()")
    assert is_refused(sandbox, f"os.kill({grader}, 0)")
    assert is_refused(sandbox, f"resource.prlimit({grader}, resource.RLIMIT_CORE)")
    assert is_refused(sandbox, "os.setuid(1)")


def test_only_the_given_endpoint_is_reachable(sandbox, tmp_path):
    endpoint = rk.Endpoint(rk.Reply({"ok": True}))
    with (
        socket.create_server(("127.0.0.1", 0)) as other,
        socket.socket(socket.AF_UNIX) as named,
        socket.socket(socket.AF_UNIX) as abstract,
        socket.socket(type=socket.SOCK_DGRAM) as datagrams,
    ):
        datagrams.bind(("127.0.0.1", 0))
        for listener, address in ((named, str(tmp_path / "s")), (abstract, "\0" + secrets.token_hex(8))):
            listener.bind(address)
            listener.listen()
            connect = f"socket.socket(socket.AF_UNIX).connect({address!r})"
            assert is_refused(sandbox, connect, services=[endpoint])
        for services in ([], [endpoint]):
            assert is_refused(sandbox, f"socket.create_connection({other.getsockname()})", services=services)
        send = f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {datagrams.getsockname()})"
        is_refused(sandbox, send, services=[endpoint])
        with pytest.raises(BlockingIOError):
            datagrams.recv(1, socket.MSG_DONTWAIT)
    fetch = "import sys, urllib.request as u; print(u.urlopen(sys.argv[1], b'hi').read().decode())"
    assert run(sandbox, fetch, f"{endpoint.url}/a", services=[endpoint]).stdout == '{"ok": true}\n'
    assert [(each.method, each.path, each.body) for each in endpoint.requests] == [("POST", "/a", b"hi")]
    closed = rk.Endpoint(None)
    assert "refused" in run(sandbox, fetch, closed.url, services=[closed]).stderr


@pytest.mark.parametrize(
    ("code", "breach"),
    [
        ("held = []\nwhile True: held.append(b'x' * 10**7)", "memory"),
        (
            "import mmap, time\nshared = mmap.mmap(-1, 200 << 20)\n"
            "for _ in range(200): shared.write(b'x' * 2**20)\ntime.sleep(60)",
            "memory",
        ),
        ("import os, time\nfor _ in range(3): os.fork()\nheld = b'x' * (30 << 20)\ntime.sleep(60)", "memory"),
        ("import os, time\nfor _ in range(6): os.fork()\ntime.sleep(60)", "processes"),
        ("import time\nfor n in range(40): open(str(n), 'wb').write(b'x' * 2**20)\ntime.sleep(60)", "disk"),
        ("open('big', 'wb').write(b'x' * (40 << 20))", "disk"),
    ],
)
def test_a_limit_stops_the_run_and_is_named(sandbox, code, breach):
    done = run(sandbox, code)
    assert (done.breach, done.exit_code, done.refused) == (breach, None, False)


def test_a_hang_is_stopped(sandbox):
    assert run(sandbox.limited(run_seconds=0.5), "while True: pass").breach == "time"


def test_a_flood_of_output_is_dropped_and_fails_nothing(sandbox):
    done = run(sandbox, "import sys\nprint('x' * 5_000_000)\nprint('y' * 5_000_000, file=sys.stderr)")
    assert (done.exit_code, done.stdout, done.stderr) == (0, "x" * 4096, "y" * 4096)


DAEMON = "import os, time\nif not os.fork():\n    os.setsid()\n    os.fork()\n    time.sleep(600)\n"


@pytest.mark.parametrize("watch", [False, True])
@pytest.mark.parametrize("ending", ["", "time.sleep(600)"])
def test_no_process_is_left_behind(sandbox, watch, ending):
    token = secrets.token_hex(8)
    run(sandbox.limited(run_seconds=1 if ending else 60), DAEMON + ending, token, watch=watch)
    assert processes_with(token) == []


@pytest.mark.parametrize("watch", [False, True])
def test_no_process_outlives_a_killed_grader(sandbox, watch, tmp_path):
    token = secrets.token_hex(8)
    grader = f"""
        import os, reviewkit as rk
        sandbox = rk.Sandbox(rk.find_runtime("python"), {sandbox.isolation!r})
        with sandbox.folder({{"main.py": {DAEMON + "open('up', 'w'); time.sleep(600)"!r}}}) as folder:
            sandbox.run(folder, ["python", "main.py", os.environ["TOKEN"]], watch={watch})
    """
    env = os.environ | {"TOKEN": token, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(grader)], env=env) as process:
        wait_until(lambda: list(tmp_path.glob("*/*/work/up")))
        assert processes_with(token)
        process.send_signal(signal.SIGKILL)
    wait_until(lambda: not processes_with(token))


def test_calls_are_seen_from_outside_and_in_order(sandbox):
    code = """
        import os, subprocess
        os.path.exists("only/stätted")
        open("main.py").close()
        subprocess.run(["/bin/true"])
    """
    started = time.time()
    calls = run(sandbox, code, watch=True).calls
    seen = [(call.kind, call.target) for call in calls]
    assert seen.index(("file", "only/stätted")) < seen.index(("open", "main.py"))
    assert [target for kind, target in seen if kind == "program"] == ["/bin/true"]
    assert started <= calls[0].time <= calls[-1].time <= time.time()
    assert run(sandbox, code).calls is None


def test_a_watched_command_can_reach_an_endpoint(sandbox):
    endpoint = rk.Endpoint(rk.Reply("hi"))
    fetch = "import sys, urllib.request as u; u.urlopen(sys.argv[1])"
    calls = run(sandbox, fetch, endpoint.url, services=[endpoint], watch=True).calls
    (connect,) = [call for call in calls if call.kind == "connect" and call.target in endpoint.url]
    assert connect.time < endpoint.requests[0].time


def test_a_sandbox_that_fails_to_start_is_not_the_commands_failure(sandbox):
    with sandbox.folder({}) as folder:
        assert sandbox.run(folder, ["no-such-program"]).exit_code == 127
        assert sandbox.run(folder, ["sh", "-c", "kill -9 $$"]).exit_code == 137
        # A folder that the watchdog cannot measure counts as over the limit.
        for spoil, breaches in (("chmod 0 .", (None, "disk")), ("cd ..; rmdir gone", (None,))):
            done = sandbox.run(folder, ["sh", "-c", spoil], cwd="gone")
            assert done.breach in breaches
            assert done.breach or done.exit_code is not None
            assert sandbox.run(folder, ["true"], cwd="gone").succeeded
        with pytest.raises(rk.SandboxError, match="did not work"):
            sandbox.run(folder, ["true"], env={"A=B": "no name may hold that sign"})


def test_answers_inside_the_runtimes_prefix_are_masked(sandbox, tmp_path):
    places = [
        "lib/python3.99/site-packages/reviewkit/a",
        "lib/ours/packet.toml",
        "lib/all/autumn/cohort.toml",
        "share/a",
    ]
    rk.write_tree(
        tmp_path, dict.fromkeys([*places, "lib/plain"], "x") | {"bin/python": '#!/bin/sh\nexec cat "$@"'}
    )
    inside = rk.Sandbox(rk.Runtime("python", "3.99.0", tmp_path / "bin/python"), sandbox.isolation)
    with inside.folder({}) as folder:
        readable = [
            each
            for each in [*places, "lib/plain"]
            if inside.run(folder, ["python", str(tmp_path / each)]).succeeded
        ]
    assert readable == ["lib/plain"]


def test_node_runs(sandbox):
    node = rk.Sandbox(rk.find_runtime("node"), sandbox.isolation)
    with node.folder({}) as folder:
        assert node.run(folder, ["node", "-p", "require('crypto').randomUUID().length"]).stdout == "36\n"


def test_what_a_command_left_is_read_and_removed_without_following_it(sandbox, tmp_path):
    (tmp_path / "answers").write_text("sealed")
    code = f"""
        import os
        os.symlink({str(tmp_path)!r}, "out")
        os.symlink({str(tmp_path / "answers")!r}, "report.json")
        os.mkfifo("pipe")
        os.mkdir("locked", 0)
        for _ in range(1500):
            os.mkdir("deep"); os.chdir("deep")
    """
    with sandbox.folder({"main.py": textwrap.dedent(code)}) as folder:
        sandbox.run(folder, ["python", "main.py"])
        assert [folder.read(name) for name in ("out/answers", "report.json", "pipe")] == [None] * 3
        assert "out" in folder.tree()
        assert b"sealed" not in folder.tree().values()
        folder.write({"out/answers": "changed", "report.json": "changed"})
    assert (tmp_path / "answers").read_text() == "sealed"
    assert not folder.root.exists()


if os.geteuid() == 0:

    def test_the_contract_holds_for_an_ordinary_user():
        project = Path(__file__).resolve().parents[2]
        needed = [*project.iterdir(), Path(sys.prefix), Path(sys.base_prefix)]
        # The checkout may lie in a folder that only root can enter, so those are replaced by open ones.
        closed = {each for path in needed for each in path.parents if not each.stat().st_mode & 1}
        bwrap = next(
            each for each in (Path("/usr/bin/bwrap"), Path(sys.prefix, "bin/bwrap")) if each.exists()
        )
        argv = [bwrap, "--dev-bind", "/", "/", "--cap-add", "ALL"]
        argv += [word for each in sorted(closed) for word in ("--tmpfs", each)]
        for path in (path for path in needed if closed & set(path.parents)):
            argv += ["--dir", path.parent, "--ro-bind", path, path]
        argv += ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--inh-caps=-all"]
        argv += [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
        env = {"PATH": os.environ["PATH"], "HOME": "/nonexistent", "PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(argv, cwd=project, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert " passed" in done.stdout
