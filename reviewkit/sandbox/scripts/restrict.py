"""Start a command under Landlock and seccomp, and end its whole process group when it or the grader ends."""

import ctypes
import marshal
import os
import signal
import struct
import sys

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, TRUNCATE = 1, 2, 4, 8, 1 << 14
MAKE_DEVICE = 1 << 6 | 1 << 11
BIND_TCP, CONNECT_TCP = 1, 2
PDEATHSIG, SECCOMP, CHILD_SUBREAPER, NO_NEW_PRIVS = 1, 22, 36, 38

libc = ctypes.CDLL(None, use_errno=True)
with open(sys.argv[1], "rb") as file:  # noqa: PTH123 (pathlib is slow to import)
    settings = marshal.load(file)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def prctl(option: int, value: int, pointer: bytes | None = None) -> None:
    checked(libc.prctl(option, ctypes.c_ulong(value), pointer, None, None))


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
    program = ctypes.create_string_buffer(settings["filter"])
    prctl(SECCOMP, 2, struct.pack("HP", len(settings["filter"]) // 8, ctypes.addressof(program)))


awaited = {signal.SIGTERM, signal.SIGCHLD}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
parent = os.getppid()
prctl(PDEATHSIG, signal.SIGTERM)
prctl(CHILD_SUBREAPER, 1)
if os.getppid() != parent:
    sys.exit(1)

os.set_inheritable(settings["status"], False)
failure, say_failure = os.pipe()
command = os.fork()
if command == 0:
    try:
        os.setpgid(0, 0)
        prctl(PDEATHSIG, signal.SIGKILL)
        os.chdir(settings["cwd"])
        restrict()
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        os.execve(settings["argv"][0], settings["argv"], settings["env"])
    finally:
        os.write(say_failure, b".")  # Reached only if the command was not started.

os.close(say_failure)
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
        os.write(settings["status"], b"exit-code")
    os._exit(code if code >= 0 else 128 - code)
