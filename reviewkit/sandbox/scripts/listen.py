"""Inside the sandbox's network: listen on loopback, pass the sockets out, and become the command."""

import os
import socket
import sys

channel, ports, *argv = sys.argv[1:]
listeners = [socket.create_server(("127.0.0.1", int(port)), backlog=1024) for port in ports.split(",")]
with socket.socket(fileno=int(channel)) as grader:
    socket.send_fds(grader, [b"."], [listener.fileno() for listener in listeners])
os.execv(argv[0], argv)
