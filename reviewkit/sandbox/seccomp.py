"""The system calls that candidate code is refused, as a classic BPF program."""

import errno
import functools
import platform
import struct

from reviewkit.errors import SandboxError

# fmt: off
# Numbers on x86-64 and on AArch64, which lacks the oldest calls.
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "add_key": (248, 217), "bpf": (321, 280), "chmod": (90, None), "chown": (92, None), "clone": (56, 220),
    "clone3": (435, 435), "fallocate": (285, 47), "fchmod": (91, 52), "fchmodat": (268, 53),
    "fchmodat2": (452, 452), "fchown": (93, 55), "fchownat": (260, 54), "file_setattr": (469, 469),
    "fremovexattr": (199, 16), "fsetxattr": (190, 7), "futimesat": (261, None),
    "io_uring_setup": (425, 425), "ioctl": (16, 29), "ioprio_set": (251, 30), "keyctl": (250, 219),
    "kill": (62, 129), "lchown": (94, None), "listen": (50, 201), "lremovexattr": (198, 15),
    "lsetxattr": (189, 6), "mq_open": (240, 180), "mq_unlink": (241, 181), "msgctl": (71, 187),
    "msgget": (68, 186), "msgrcv": (70, 188), "msgsnd": (69, 189), "perf_event_open": (298, 241),
    "pidfd_send_signal": (424, 424), "prlimit64": (302, 261), "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271), "ptrace": (101, 117), "removexattr": (197, 14),
    "removexattrat": (466, 466), "request_key": (249, 218), "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240), "sched_setaffinity": (203, 122), "sched_setattr": (314, 274),
    "sched_setparam": (142, 118), "sched_setscheduler": (144, 119), "seccomp": (317, 277),
    "semctl": (66, 191), "semget": (64, 190), "semop": (65, 193), "semtimedop": (220, 192),
    "sendmmsg": (307, 269), "sendmsg": (46, 211), "sendto": (44, 206), "setns": (308, 268),
    "setpgid": (109, 154), "setpriority": (141, 140), "setsid": (112, 157), "setxattr": (188, 5),
    "setxattrat": (463, 463), "shmat": (30, 196), "shmctl": (31, 195), "shmget": (29, 194),
    "socket": (41, 198), "socketpair": (53, 199), "syslog": (103, 116), "tgkill": (234, 131),
    "tkill": (200, 130), "truncate": (76, 45), "unshare": (272, 97), "userfaultfd": (323, 282),
    "bind": (49, 200), "connect": (42, 203), "mkdir": (83, None), "mkdirat": (258, 34), "open": (2, None),
    "openat": (257, 56), "utime": (132, None), "utimensat": (280, 88), "utimes": (235, None),
}
# fmt: on
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}

# Ways to act unseen by strace, or to hold memory and disk unseen by the watchdog.
_ALWAYS = (
    "add_key bpf io_uring_setup keyctl mq_open mq_unlink msgctl msgget msgrcv msgsnd perf_event_open "
    "process_vm_readv process_vm_writev ptrace request_key seccomp semctl semget semop semtimedop setns "
    "shmat shmctl shmget syslog unshare userfaultfd"
)
# Landlock does not govern a file's metadata. These calls succeed and do nothing, so that copying still works.
# So do the two that would leave the process group, by which the run is ended, and `bind`, which libraries use
# to probe for IPv6.
_IGNORED = (
    "chmod chown fchmod fchmodat fchmodat2 fchown fchownat file_setattr fremovexattr fsetxattr futimesat "
    "lchown lremovexattr lsetxattr removexattr removexattrat setxattr setxattrat utime utimensat utimes "
    "setpgid setsid bind"
)
# These do nothing in either sandbox. A program could otherwise starve itself, and be given the time back.
_SCHEDULING = "ioprio_set sched_setaffinity sched_setattr sched_setparam sched_setscheduler setpriority"
# Under Landlock the supervisor answers these, where the kernel lets it. See scripts/restrict.py.
_SUPERVISED = "chmod fchmod fchmodat fchmodat2 utimensat listen"
_SIGNALS = "kill pidfd_send_signal rt_sigqueueinfo rt_tgsigqueueinfo tgkill tkill"

_LOAD, _AND, _EQUAL, _AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _NOTIFY, _ERRNO, _KILL = 0x7FFF0000, 0x7FC00000, 0x00050000, 0x80000000
_ALL = 0xFFFFFFFF


def _op(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, value)


def _refuse(error: int) -> bytes:
    return _op(_RETURN, _ERRNO | error)


def _require(argument: int, bits: int, *allowed: int) -> bytes:
    """Refuse the call unless these bits of an argument have one of the allowed values."""
    tests = [_op(_EQUAL, value, if_true=len(allowed) - index) for index, value in enumerate(allowed)]
    return b"".join([_op(_LOAD, 16 + 8 * argument), _op(_AND, bits), *tests, _refuse(errno.EPERM)])


def _without_namespaces(abi: int, network: bool) -> dict[str, bytes]:
    """What namespaces would have kept out of reach, and this version of Landlock does not."""
    new_namespaces, fast_open, file_flags = 0x7E020000, 0x20000000, (0x40086602, 0x401C5820)
    stream, packets = 1, 5
    families = (2, 10) if network else (1, 2, 10)  # IPv4 and IPv6, and Unix while `connect` is refused.
    streams_only = _require(0, _ALL, *families) + _require(1, 0xF, stream) + _require(2, _ALL, 0, 6)
    refused = f"listen {_SIGNALS if abi < 6 else ''} {'truncate' if abi < 3 else ''}"
    return {
        **dict.fromkeys(_IGNORED.split(), _refuse(0)),
        **dict.fromkeys(refused.split(), _refuse(errno.EPERM)),
        "socket": streams_only,
        **({} if network else {"connect": _refuse(errno.ECONNREFUSED)}),
        "socketpair": _require(1, 0xF, stream, packets),  # A datagram pair can send to any named socket.
        "sendto": _require(3, fast_open, 0),  # TCP Fast Open connects without connect().
        "sendmsg": _require(2, fast_open, 0),
        "sendmmsg": _require(3, fast_open, 0),
        "prlimit64": _require(0, _ALL, 0),
        "clone": _require(0, new_namespaces, 0),
        "clone3": _refuse(errno.ENOSYS),  # Its flags cannot be read here, and libc falls back to clone.
        "ioctl": _op(_LOAD, 24)
        + b"".join(_op(_EQUAL, request, if_false=1) + _refuse(errno.EPERM) for request in file_flags),
    }


def _supervised(abi: int, watched: bool) -> dict[str, bytes]:
    notify, creates = _op(_RETURN, _NOTIFY), 0o100

    def if_creating(argument: int) -> bytes:
        return _op(_LOAD, 16 + 8 * argument) + _op(_AND, creates) + _op(_EQUAL, creates, if_false=1) + notify

    # strace does not see a call that goes to the supervisor, and it must see these.
    creating = {"open": if_creating(1), "openat": if_creating(2), "mkdir": notify, "mkdirat": notify}
    if_group = _op(_LOAD, 16) + _op(_AT_LEAST, 1 << 31, if_false=1) + notify  # Its id is passed negated.
    always = dict.fromkeys(_SUPERVISED.split(), notify) | {"kill": notify if abi < 6 else if_group}
    return always if watched else always | creating


def _machine() -> tuple[int, int]:
    if platform.machine() not in _MACHINES:
        raise SandboxError(f"There is no sandbox for {platform.machine()}.", "Grade on x86-64 or AArch64.")
    return _MACHINES[platform.machine()]


@functools.cache
def call_numbers() -> dict[str, int]:
    column = _machine()[0]
    return {name: number for name, numbers in _NUMBERS.items() if (number := numbers[column]) is not None}


@functools.cache
def build_filter(
    landlock_abi: int | None = None, network: bool = False, supervised: bool = False, watched: bool = False
) -> bytes:
    """The filter for bubblewrap, or the stricter one for a Landlock of the given version."""
    architecture = _machine()[1]
    rules = dict.fromkeys(_ALWAYS.split(), _refuse(errno.ENOSYS)) | {"fallocate": _refuse(errno.EOPNOTSUPP)}
    rules |= dict.fromkeys(_SCHEDULING.split(), _refuse(0))
    if landlock_abi is not None:
        rules |= _without_namespaces(landlock_abi, network) | (
            _supervised(landlock_abi, watched) if supervised else {}
        )
    program = [
        *(_op(_LOAD, 4), _op(_EQUAL, architecture, if_true=1), _op(_RETURN, _KILL)),
        *(_op(_LOAD, 0), _op(_AT_LEAST, 0x40000000, if_false=1), _refuse(errno.ENOSYS)),  # The x32 calls.
    ]
    for name, rule in rules.items():
        if (number := call_numbers().get(name)) is not None:
            program += [_op(_EQUAL, number, if_false=len(rule) // 8 + 1), rule, _op(_RETURN, _ALLOW)]
    return b"".join([*program, _op(_RETURN, _ALLOW)])
