"""A sandbox's own network, as the grader sees and enters it."""

import os
import re
import socket
import struct
import subprocess
import threading
from typing import NamedTuple

from reviewkit.errors import SandboxError
from reviewkit.pins import this_python
from reviewkit.sandbox import tasks
from reviewkit.sandbox.mounts import script

_LISTENING = re.compile(rb": (\w+):(\w+) \w+:0000 0A \w+:(\w+)")
_FREEBIND = 15


class Listener(NamedTuple):
    """A port that the command has opened."""

    family: socket.AddressFamily
    host: str
    backlog: int
    """How many connections wait to be accepted."""


class Network:
    """The network of the process `pid`, which must not have started its command yet."""

    def __init__(self, pid: int) -> None:
        self._pid, self._own_ports = pid, set[int]()
        self._one_at_a_time = threading.Lock()
        namespace = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
        self._channel, theirs = socket.socketpair()
        with theirs, os.fdopen(namespace):
            passed = (namespace, theirs.fileno())
            self._helper = subprocess.Popen(
                [this_python().executable, "-ISc", script("make_sockets.py"), *map(str, passed)],
                env={},
                stdin=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=passed,
                start_new_session=True,
            )
        self._socket(socket.AF_INET).close()  # The helper is ready once it answers.

    def bind(self, port: int) -> socket.socket:
        """A bound socket, for one of the grader's endpoints."""
        listener = self._socket(socket.AF_INET)
        listener.setsockopt(socket.IPPROTO_IP, _FREEBIND, 1)  # Loopback may not be up yet.
        listener.bind(("127.0.0.1", port))
        self._own_ports.add(port)
        return listener

    def listeners(self) -> dict[int, Listener]:
        """By port, what the command listens on. The grader's endpoints are left out."""
        found: dict[int, Listener] = {}
        for family, table, loopback in (
            (socket.AF_INET6, "tcp6", "::1"),
            (socket.AF_INET, "tcp", "127.0.0.1"),
        ):
            # Listeners come first, so one read has them.
            for address, port, backlog in _LISTENING.findall(tasks.read(f"/proc/{self._pid}/net/{table}")):
                words = [int(address[at : at + 8], 16) for at in range(0, len(address), 8)]
                host = socket.inet_ntop(family, struct.pack(f"{len(words)}I", *words))
                waiting = int(backlog, 16) + (same.backlog if (same := found.get(int(port, 16))) else 0)
                found[int(port, 16)] = Listener(family, host if any(words) else loopback, waiting)
        return {port: each for port, each in found.items() if port not in self._own_ports}

    def connect(self, port: int) -> socket.socket | None:
        """A connection to a port of the command's, or None if it takes none just now."""
        if not (listener := self.listeners().get(port)):
            return None
        connection = self._socket(listener.family)
        connection.settimeout(0.25)  # Only a full backlog makes a connection on loopback wait.
        if connection.connect_ex((listener.host, port)):
            connection.close()
            return None
        connection.settimeout(None)
        return connection

    def close(self) -> None:
        self._channel.close()
        with self._helper:
            self._helper.kill()

    def _socket(self, family: socket.AddressFamily) -> socket.socket:
        with self._one_at_a_time:
            try:
                self._channel.send(bytes([family]))
                return socket.socket(fileno=socket.recv_fds(self._channel, 1, 1)[1][0])
            except (OSError, IndexError):
                self._helper.kill()
                said = self._helper.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]
        raise SandboxError(
            f"The sandbox did not work: {said or 'its network was lost'}.", "Run `reviewkit doctor`."
        )
