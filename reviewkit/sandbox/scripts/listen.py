"""Inside the sandbox's network: pass sockets out to the grader, and become the command.

A socket stays in the network where it was made, so these are the grader's only ways in.
"""

import os
import socket
import sys

channel, ports, listens, *argv = sys.argv[1:]
listeners = [socket.create_server(("127.0.0.1", int(port)), backlog=1024) for port in ports.split()]
with socket.socket(fileno=int(channel)) as grader:
    socket.send_fds(grader, [b"."], [listener.fileno() for listener in listeners])
    for listener in listeners:
        listener.close()
    if listens:
        # Two forks, so that the command does not find a child that it never started.
        if os.fork() == 0:
            os.setsid()
            if os.fork() == 0:
                while grader.recv(1):
                    with socket.socket() as fresh:
                        socket.send_fds(grader, [b"."], [fresh.fileno()])
            os._exit(0)
        os.wait()
os.execv(argv[0], argv)
