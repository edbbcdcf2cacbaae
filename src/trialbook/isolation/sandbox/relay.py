"""Runs inside the sandbox: carries a loopback port to the gateway's Unix socket, then becomes the command.

Usage: relay.py STATUS_FD PORT SOCKET COMMAND... It imports little, since every trial waits for its start.
"""

import _thread
import os
import signal
import socket
import sys


def _pump(source: socket.socket, target: socket.socket) -> None:
    ending = socket.SHUT_WR
    try:
        while data := source.recv(1 << 16):
            target.sendall(data)
    except OSError:
        ending = socket.SHUT_RDWR
    try:  # noqa: SIM105
        target.shutdown(ending)
    except OSError:
        pass


def _carry(client: socket.socket, path: str) -> None:
    with client, socket.socket(socket.AF_UNIX) as gateway:
        try:
            gateway.connect(path)
        except OSError as error:
            print(f"the gateway cannot be reached: {error}", file=sys.stderr)
            return
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sending = _thread.allocate_lock()
        sending.acquire()

        def send() -> None:
            _pump(client, gateway)
            sending.release()

        _thread.start_new_thread(send, ())
        _pump(gateway, client)
        sending.acquire()


def _main(status: int, port: int, path: str, command: list[str]) -> None:
    listener = socket.create_server(("127.0.0.1", port), backlog=256)
    # Forked twice, so that a command that waits for all of its children does not wait for this one.
    if child := os.fork():
        os.waitpid(child, 0)
    elif os.fork():
        os._exit(0)
    else:
        for descriptor in (0, 1, status):
            os.close(descriptor)
        while True:
            _thread.start_new_thread(_carry, (listener.accept()[0], path))
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.set_inheritable(status, False)
    os.write(status, b"starting\n")
    try:
        os.execvp(command[0], command)
    except OSError as error:
        os.write(status, b"failed\n")
        sys.exit(f"{command[0]}: {error.strerror}")


if __name__ == "__main__":
    _main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4:])
