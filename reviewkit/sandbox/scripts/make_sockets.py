"""Join a sandbox's network from outside, and make sockets there for the grader.

A socket stays in the network where it was made, so these are the grader's only ways in.
"""

import _socket
import ctypes
import os
import sys

GET_OWNER = 0xB701

network, channel = map(int, sys.argv[1:])
libc = ctypes.CDLL(None, use_errno=True)
if libc.setns(libc.ioctl(network, GET_OWNER), 0) or libc.setns(network, 0):
    sys.exit(f"Its network cannot be joined: {os.strerror(ctypes.get_errno())}")
settings = "/proc/sys/net/ipv4/ip_unprivileged_port_start"
if os.access(settings, os.W_OK):
    os.write(os.open(settings, os.O_WRONLY), b"0")  # As in a container, a service may take port 80.
grader = _socket.socket(fileno=channel)
while family := grader.recv(1):
    fresh = _socket.socket(family[0])
    passed = fresh.fileno().to_bytes(4, sys.byteorder)
    grader.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, passed)])
    fresh.close()
