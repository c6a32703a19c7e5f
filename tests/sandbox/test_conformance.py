"""The contract that every backend keeps, as root and as an ordinary user."""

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

import psutil
import pytest
from helpers import processes_with, wait_until
from sandboxing import run, started

import reviewkit as rk
from reviewkit.sandbox.sandbox import BACKENDS


@pytest.fixture(params=BACKENDS)
def sandbox(request):
    limits = rk.Limits(run_seconds=60, memory_mb=128, processes=16, disk_mb=8, output_kb=4)
    return rk.Sandbox(rk.find_runtime("python"), request.param, limits)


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
    ours = {"PATH", "HOME", "TMPDIR", "LANG", "PWD", "PYTHONDONTWRITEBYTECODE", "PIP_NO_INDEX"}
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


def test_a_large_machine_shows_only_some_of_its_cores(monkeypatch):
    monkeypatch.setattr("reviewkit.sandbox.bubblewrap.MOST_CORES_SHOWN", 1)
    sandbox = rk.Sandbox(rk.find_runtime("any"), "bubblewrap")
    line = "python -c 'import os; print(os.cpu_count())'; node -p 'os.cpus().length'"
    with sandbox.folder({}) as folder:
        assert sandbox.run(folder, ["sh", "-c", line]).stdout == "1\n1\n"


def test_a_hang_is_stopped(sandbox):
    assert run(sandbox.limited(run_seconds=0.5), "while True: pass").breach == "time"


def test_an_answer_is_never_cut_and_a_log_keeps_its_two_ends(sandbox):
    code = "import sys\nprint('x' * 5_000_000, end='!')\nprint('y' * 5_000_000, end='!', file=sys.stderr)"
    done = run(sandbox, code)
    assert (done.exit_code, len(done.stdout), len(done.stderr)) == (0, 5_000_001, 5_000_001)
    logged = run(sandbox, code, channel=True)
    assert (logged.exit_code, logged.stdout) == (0, f"{'x' * 4096}\n[...]\n{'x' * 4095}!")
    assert run(sandbox, "while True: print('x' * 10**6)").breach == "output"


@pytest.mark.parametrize("ending", ["os._exit(0)", "del held; time.sleep(60)"])
def test_a_peak_between_two_looks_is_not_missed(sandbox, monkeypatch, ending):
    monkeypatch.setattr("reviewkit.sandbox.watchdog.INTERVAL", 2)
    assert run(sandbox, f"import os, time; held = b'x' * (170 << 20); {ending}").breach == "memory"


@pytest.mark.parametrize(
    "code",
    [
        "import mmap; reserved = mmap.mmap(-1, 64 << 30, mmap.MAP_PRIVATE | 0x4000); reserved[0] = 1",
        "import os, time; shared = b'x' * (60 << 20); os.fork(); os.fork(); time.sleep(0.2)",
    ],
    ids=["reserved", "shared by forks"],
)
def test_only_memory_in_use_counts_and_once(sandbox, code):
    done = run(sandbox, code)
    assert done.succeeded, done.stderr


@pytest.mark.parametrize("hard", ["-1", "4 << 30"])
def test_no_limit_is_inherited_or_else_the_machine_is_blamed(sandbox, hard):
    grader = f"""
        import os, resource as r, reviewkit as rk
        sandbox = rk.Sandbox(rk.find_runtime("python"), {sandbox.isolation!r})
        r.setrlimit(r.RLIMIT_DATA, (4 << 30, {hard}))
        r.setrlimit(r.RLIMIT_NOFILE, (100, 4096))
        r.setrlimit(r.RLIMIT_STACK, (1 << 20, -1))
        os.umask(0o077)
        with sandbox.folder({{}}) as folder:
            run = sandbox.run(folder, ["sh", "-c", "ulimit -n; ulimit -s; umask; ulimit -d; exit 1"])
        print(*run.stdout.split(), run.disturbed and run.disturbed.certain)
    """
    said = subprocess.check_output([sys.executable, "-c", textwrap.dedent(grader)], text=True).split()
    assert said[:3] == ["4096", "8192", "0022"]
    assert said[3:] == ["unlimited", "None"] or (hard != "-1" and said[3:] == ["4194304", "True"])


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
    began = time.time()
    calls = run(sandbox, code, watch=True).calls
    seen = [(call.kind, call.target) for call in calls]
    assert seen.index(("file", "only/stätted")) < seen.index(("open", "main.py"))
    assert [target for kind, target in seen if kind == "program"] == ["/bin/true"]
    assert began <= calls[0].time <= calls[-1].time <= time.time()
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
        assert sandbox.run(folder, ["sh", "-c", "cd ..; rmdir gone"], cwd="gone").succeeded
        assert sandbox.run(folder, ["true"], cwd="gone").succeeded
        # A folder that the watchdog cannot measure counts as over the limit. Root can measure any.
        locked = sandbox.run(folder, ["chmod", "0", "."], cwd="gone")
        assert (locked.breach, locked.exit_code) == ((None, 0) if os.geteuid() == 0 else ("disk", None))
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


def test_standard_input_arrives_whole_and_may_go_unread(sandbox):
    text = "é\n" * 500_000
    assert run(sandbox, "print(len(open('/dev/stdin').read()))", stdin=text).stdout == "1000000\n"
    assert run(sandbox, "pass", stdin=text).succeeded
    assert run(sandbox, "import sys; print(repr(sys.stdin.read()))").stdout == "''\n"


def test_a_channel_has_a_deadline_for_each_line(sandbox):
    code = """
        import os, sys, time
        for line in open(int(sys.argv[1])):
            time.sleep(float(line))
            os.write(int(sys.argv[2]), line.encode())
    """
    with started(sandbox, code, channel=True) as process:
        process.send(b"0")
        assert process.receive() == b"0"
        process.send(b"60")
        assert process.receive(process.seconds + 0.2) is None
        done = process.stop()
    assert (done.breach, done.shares["time"]) == ("time", 1)
    assert done.seconds < 30


def test_a_run_says_how_much_of_each_limit_it_used(sandbox):
    code = "import time; held = b'x' * (64 << 20); open('f', 'wb').write(held[: 2 << 20]); time.sleep(0.3)"
    seen = []
    done = run(sandbox.observed(seen.append).limited(run_seconds=100), code)
    assert seen == [done]
    assert 0.5 < done.shares["memory"] < 0.7
    assert done.shares["disk"] == pytest.approx(0.25, abs=0.01)
    assert 0 < done.shares["time"] < 0.1
    assert (done.disturbed, done.refused_by_sandbox) == (None, None)


def test_hash_seeds_differ_between_runs_and_repeat_with_the_seed(sandbox):
    def hashes(seed):
        seeded = sandbox.seeded(seed)
        return [run(each, "print(hash('a'))").stdout for each in (seeded, seeded.limited(run_seconds=50))]

    first = hashes(b"one")
    assert hashes(b"one") == first
    assert len({*first, *hashes(b"two")}) == 4


def test_later_folders_start_from_what_a_build_left(sandbox, tmp_path):
    (tmp_path / "answers").write_text("sealed")
    build = (
        f"cat /bin/echo > say; chmod +x say; touch -d @1000 say; ln -s {tmp_path}/answers link; mkfifo pipe"
    )
    with sandbox.folder({"old": "", "kept": "1"}) as folder:
        assert sandbox.run(folder, ["sh", "-ec", build]).succeeded
        assert folder.keep(tmp_path / "built")
    with sandbox.folder({"old": None, "link": "mine"}, base=tmp_path / "built") as folder:
        done = sandbox.run(folder, ["sh", "-c", "./say *; stat -c %Y say; echo 2 > kept"])
        assert folder.tree(skip={"say"}) == {"kept": b"2\n", "link": b"mine"}
    assert done.stdout == "kept link say\n1000\n"
    assert [(tmp_path / name).read_text() for name in ("built/kept", "answers")] == ["1", "sealed"]


def test_a_build_of_sparse_files_is_too_large_to_keep(sandbox, tmp_path):
    with sandbox.folder({}) as folder:
        assert sandbox.run(folder, ["truncate", "-s", "7M", "a", "b", "c"]).succeeded
        assert not folder.keep(tmp_path / "built")


def test_a_link_does_not_let_a_command_change_a_mode_outside(sandbox, tmp_path):
    outside = tmp_path / "answers"
    outside.write_text("sealed")
    before = outside.stat()
    with sandbox.folder({}) as folder:
        tool = folder.add_tool("harness", "")
        spoil = f"ln -s {outside} link; chmod 0 link {tool} ..; touch -c -d @0 link"
        sandbox.run(folder, ["sh", "-c", spoil])
        assert all(path.stat().st_mode & 0o400 for path in (folder.root, folder.root / "tools/harness"))
    assert (outside.stat().st_mode, outside.stat().st_mtime) == (before.st_mode, before.st_mtime)


def test_packages_work_as_in_a_virtual_environment(sandbox, tmp_path):
    packets = {
        "both.py": "WHOSE = 'packet'",
        "json.py": "raise ImportError('the standard library comes first')",
        "more.pth": "more\n",
        "more/deep.py": "",
        "bin/greet": "#!/usr/bin/env python3\nimport both, deep, json; print(both.WHOSE)",
    }
    rk.write_tree(tmp_path / "packet's", packets)
    rk.write_tree(tmp_path / "own", {"both.py": "WHOSE = 'own'"})
    sandbox = sandbox.configured(sandbox.limits, [], tmp_path / "packet's")
    for each, whose in ((sandbox, "packet"), (sandbox.with_dependencies(tmp_path / "own"), "own")):
        with each.folder({}) as folder:
            done = each.run(folder, ["greet"], env={"PYTHONPATH": "src"})
            assert done.stdout == f"{whose}\n", done.stderr
            assert not each.run(folder, ["python", "-c", "import pydantic"]).succeeded


def test_any_language_has_both_interpreters_and_both_folders_of_modules(sandbox, tmp_path):
    for whose, names in (("packet", ["both", "@a/one"]), ("own", ["both", "@a/two"])):
        modules = {f"node_modules/{name}/index.js": f"module.exports = '{whose}'" for name in names}
        rk.write_tree(tmp_path / whose, modules)
    both = rk.Sandbox(rk.find_runtime("any"), sandbox.isolation, packages=tmp_path / "packet")
    both = both.with_dependencies(tmp_path / "own")
    line = """node -p "['both', '@a/one', '@a/two'].map(require).join()"; python3 -c 'print(1)'"""
    with both.folder({}) as folder:
        assert both.run(folder, ["sh", "-c", line]).stdout == "own,packet,own\n1\n"


SERVER = """
    import os, socket, sys, time, urllib.request
    server = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))
    while True:
        caller = server.accept()[0]
        print("x" * 200_000, flush=True)
        caller.recv(10)
        caller.sendall(urllib.request.urlopen(sys.argv[1]).read())
"""


def test_a_command_that_listens_is_reached_by_the_grader_alone(sandbox):
    endpoint, token = rk.Endpoint(rk.Reply("hi")), secrets.token_hex(8)
    serving = started(sandbox, SERVER, endpoint.url, token, services=[endpoint], listens=True)
    if not sandbox.can_listen:
        with pytest.raises(rk.SandboxError, match="cannot listen"), serving:
            pass
        return
    with serving as process:
        wait_until(process.network.listeners)
        (port,) = process.network.listeners()
        for _ in range(3):
            with process.network.connect(port) as connection:
                connection.send(b"ask")
                assert connection.recv(10) == b"hi"
        listening = [each.laddr.port for each in psutil.net_connections("tcp") if each.status == "LISTEN"]
        assert port not in listening
        before = process.seconds
        time.sleep(1)
        assert process.seconds - before < 0.5, "time that nobody waits for it is not a server's"
        assert process.running
        assert process.peek().stdout.startswith("xxx")
        process.time_out()
        assert process.stop().breach == "time"
    assert processes_with(token) == []


@pytest.mark.parametrize(
    ("code", "exit_code", "breach"),
    [
        ("raise SystemExit(3)", 3, None),
        ("import time; time.sleep(600)", None, None),
        ("import time; held = b'x' * (200 << 20); time.sleep(600)", None, "memory"),
    ],
)
@pytest.mark.parametrize("isolation", [name for name, backend in BACKENDS.items() if backend.can_listen])
def test_a_wait_for_a_server_ends_with_it_or_at_the_deadline(isolation, code, exit_code, breach):
    sandbox = rk.Sandbox(rk.find_runtime("python"), isolation, rk.Limits(memory_mb=128))
    with started(sandbox, code, listens=True) as process:
        for _ in process.waiting(30 if exit_code or breach else 0.3):
            time.sleep(0.01)
        done = process.stop()
    assert (done.exit_code, done.breach) == (exit_code, breach)


if os.geteuid() == 0:

    @pytest.mark.slow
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
