"""A relay on loopback that holds back what clients send: delay.py PORT TARGET_PORT SECONDS"""

import socket
import sys
import threading
import time
from contextlib import suppress

from benchmarks.processes import HOST


def copy(source: socket.socket, sink: socket.socket, seconds: float) -> None:
    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError):
        while data := source.recv(1 << 22):
            if seconds:
                time.sleep(seconds)
                with suppress(BlockingIOError):  # the rest of the same request
                    data += source.recv(1 << 22, socket.MSG_DONTWAIT)
            sink.sendall(data)
        sink.shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    listener = socket.create_server((HOST, int(sys.argv[1])))
    while True:
        near, far = listener.accept()[0], socket.create_connection((HOST, int(sys.argv[2])))
        for arguments in (near, far, float(sys.argv[3])), (far, near, 0):
            threading.Thread(target=copy, args=arguments, daemon=True).start()
