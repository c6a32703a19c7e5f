"""Start a command under Landlock and seccomp, and end its whole process group when it or the grader ends.

This process stays outside as the command's supervisor. It changes modes and times for the command, inside the
command's own folders only, and reports what was refused that bubblewrap would have allowed.
"""

import _socket
import _thread
import ctypes
import errno
import marshal
import os
import select
import signal
import struct
import sys
from resource import RUSAGE_CHILDREN, getrusage

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, TRUNCATE = 1, 2, 4, 8, 1 << 14
MAKE_DEVICE = 1 << 6 | 1 << 11
BIND_TCP, CONNECT_TCP = 1, 2
PDEATHSIG, CHILD_SUBREAPER, NO_NEW_PRIVS = 1, 36, 38
NEW_LISTENER, RECEIVE, RESPOND, CONTINUE = 8, 0xC0502100, 0xC0182101, 1
WORKING_FOLDER, NO_FOLLOW = -100, 0x100

libc = ctypes.CDLL(None, use_errno=True)
with open(sys.argv[1], "rb") as file:  # noqa: PTH123 (pathlib is slow to import)
    settings = marshal.load(file)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def prctl(option: int, value: int) -> None:
    checked(libc.prctl(option, ctypes.c_ulong(value), None, None, None))


def restrict() -> None:
    abi = settings["abi"]
    everything = (1 << {1: 13, 2: 14, 3: 15, 4: 15}.get(abi, 16)) - 1
    handled = struct.pack("QQQ", everything, BIND_TCP | CONNECT_TCP if abi >= 4 else 0, 3 if abi >= 6 else 0)
    ruleset = checked(libc.syscall(444, handled, ctypes.c_size_t(len(handled)), 0))
    rights = {"list": READ_DIR, "read": EXECUTE | READ_FILE | READ_DIR, "write": everything & ~MAKE_DEVICE}
    for kind, access in rights.items():
        for path in settings[kind]:
            try:
                handle = os.open(path, os.O_PATH)
            except OSError:
                continue
            is_folder = os.fstat(handle).st_mode & 0o170000 == 0o040000
            if allowed := access if is_folder else access & (EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE):
                checked(libc.syscall(445, ruleset, 1, struct.pack("=Qi", allowed, handle), 0))
            os.close(handle)
    for port in settings["ports"]:
        checked(libc.syscall(445, ruleset, 2, struct.pack("QQ", CONNECT_TCP, port), 0))
    # With no new privileges and no capabilities, not even root regains any by starting a program.
    prctl(NO_NEW_PRIVS, 1)
    checked(libc.capset(ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0)), bytes(24)))
    checked(libc.syscall(446, ruleset, 0))
    if (listener := install("supervised_filter", NEW_LISTENER)) >= 0:
        theirs.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))])
    else:  # A container may already have the one supervisor that the kernel allows.
        checked(install("filter", 0))


def install(name: str, flags: int) -> int:
    code = ctypes.create_string_buffer(settings[name])
    program = struct.pack("HP", len(settings[name]) // 8, ctypes.addressof(code))
    return int(libc.syscall(settings["numbers"]["seccomp"], 1, flags, program))


def memory(pid: int, address: int, size: int) -> bytes:
    handle = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
    try:
        return os.pread(handle, size, address)
    finally:
        os.close(handle)


def path_at(pid: int, folder: int, address: int) -> bytes:
    """A path that the command passed, spelt so that it means the same here."""
    path = memory(pid, address, 4096).partition(b"\0")[0] if address else b""
    if path.startswith(b"/"):
        return path.replace(b"/proc/self/", b"/proc/%d/" % pid, 1)
    folder = ctypes.c_int(folder).value
    start = b"/proc/%d/cwd" % pid if folder == WORKING_FOLDER else b"/proc/%d/fd/%d" % (pid, folder)
    return start + b"/" + path if path else start


def change(path: bytes, flags: int, mode: int | None, times: bytes | None = None) -> None:
    """Set a file's mode or times, if it is the command's own. It is held open, so it cannot be swapped."""
    handle = os.open(path, os.O_PATH | (os.O_NOFOLLOW if flags & NO_FOLLOW else 0))
    try:
        held = b"/proc/self/fd/%d" % handle
        if not (os.fsdecode(os.readlink(held)) + "/").startswith(settings["own"]):  # noqa: PTH115
            return
        if mode is None:
            checked(libc.utimensat(WORKING_FOLDER, held, times, 0))
        else:
            checked(libc.chmod(held, mode & 0o777))
    finally:
        os.close(handle)


def report(refusal: bytes) -> None:
    if refusal not in reported:
        reported.add(refusal)
        os.write(settings["status"], refusal + b"\n")


def answer(name: str, pid: int, arguments: list[int]) -> tuple[int, int]:
    """The error number and the flags with which a call returns."""
    if name == "listen":
        report(b"listen")
        return errno.EPERM, 0
    if name == "kill":
        report(b"kill")
        # Before version 6, Landlock would let a signal out of the sandbox.
        return (errno.EPERM, 0) if settings["abi"] < 6 else (0, CONTINUE)
    # From here on the arguments are those of the `at` calls: a folder, a path, and the rest.
    if name in ("open", "mkdir", "chmod"):
        arguments = [WORKING_FOLDER, *arguments]
    elif name == "fchmod":
        arguments = [arguments[0], 0, arguments[1]]
    try:
        path = path_at(pid, arguments[0], arguments[1])
    except (OSError, OverflowError):
        path = b""
    if name.startswith(("open", "mkdir")):
        folder, _, leaf = path.rstrip(b"/").rpartition(b"/")
        # `mkdir -p` tries each folder above the command's own. Java does as well without its statistics.
        harmless = settings["own"][0].startswith(os.fsdecode(path) + "/") or leaf.startswith(b"hsperfdata_")
        if folder in (b"/tmp", b"/dev/shm") and not harmless:
            report(folder)
        return 0, CONTINUE  # Landlock decides.
    try:
        if not path:
            report(b"metadata")
        elif name == "utimensat":
            times = memory(pid, arguments[2], 32).ljust(32) if arguments[2] else None
            change(path, arguments[3], None, times)
        else:
            change(path, arguments[3] if name == "fchmodat2" else 0, arguments[2])
    except (OSError, OverflowError) as error:
        return getattr(error, "errno", errno.EFAULT), 0
    return 0, 0


def supervise() -> None:
    if not (passed := ours.recvmsg(1, _socket.CMSG_SPACE(4))[1]):
        return
    (listener,) = struct.unpack("i", passed[0][2])
    names = {number: name for name, number in settings["numbers"].items()}
    poller = select.poll()
    poller.register(listener, select.POLLIN)
    while not poller.poll()[0][1] & select.POLLHUP:
        request = ctypes.create_string_buffer(80)
        if libc.ioctl(listener, ctypes.c_ulong(RECEIVE), request) == 0:
            call, pid, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", request.raw)
            error, flags = answer(names[number], pid, arguments)
            libc.ioctl(listener, ctypes.c_ulong(RESPOND), struct.pack("QqiI", call, 0, -error, flags))


reported: set[bytes] = set()
ours, theirs = _socket.socketpair()
awaited = {signal.SIGTERM, signal.SIGCHLD}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
parent = os.getppid()
prctl(PDEATHSIG, signal.SIGTERM)
prctl(CHILD_SUBREAPER, 1)
if os.getppid() != parent:
    sys.exit(1)

os.set_inheritable(settings["status"], False)
os.set_inheritable(settings["gate"], False)
failure, say_failure = os.pipe()
command = os.fork()
if command == 0:
    try:
        os.setpgid(0, 0)
        prctl(PDEATHSIG, signal.SIGKILL)
        os.write(settings["status"], b'"child-pid": %d,\n' % os.getpid())
        if not os.read(settings["gate"], 1):
            sys.exit()
        os.chdir(settings["cwd"])
        restrict()
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        os.environ.clear()
        os.environ.update(settings["env"])
        argv = list(map(os.fsencode, settings["argv"]))
        libc.execvp(argv[0], (ctypes.c_char_p * (len(argv) + 1))(*argv))
        os.write(2, b"%s: %s\n" % (argv[0], os.strerror(ctypes.get_errno()).encode()))
        os._exit(127 if ctypes.get_errno() == errno.ENOENT else 126)
    finally:
        os.write(say_failure, b".")  # Reached only if the sandbox could not be set up.

os.close(say_failure)
theirs.close()
_thread.start_new_thread(supervise, ())
# The command is not reaped before its group is killed, so the group's id cannot pass to a stranger.
while signal.sigwait(awaited) == signal.SIGCHLD:
    while (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) and ended.si_pid != command:
        os.waitpid(ended.si_pid, 0)
    if ended:
        break
os.kill(command, signal.SIGKILL)
if os.getpgid(command) == command:
    os.killpg(command, signal.SIGKILL)
code = os.waitstatus_to_exitcode(os.waitpid(command, 0)[1])
try:
    while True:
        os.wait()
except ChildProcessError:
    if not os.read(failure, 1):
        os.write(settings["status"], b'exit-code "peak-kb": %d,' % getrusage(RUSAGE_CHILDREN).ru_maxrss)
    os._exit(code if code >= 0 else 128 - code)
