"""A TCP relay on loopback, whose connections a test can cut."""

import socket
import threading
from contextlib import suppress

from benchmarks.processes import HOST


class Relay:
    def __init__(self, target_port):
        self._target = (HOST, target_port)
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        self.is_down = False
        self._sockets = set()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _shut(self._listener)
        self._listener.close()
        self.cut()

    def cut(self):
        """What is on its way is lost. New connections fail too while `is_down`."""
        for one in list(self._sockets):
            _shut(one)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[near], daemon=True).start()

    def _serve(self, near):
        with near, suppress(OSError), socket.create_connection(self._target) as far:
            for one in (near, far):
                one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets.add(near)
            if not self.is_down:
                back = threading.Thread(target=_copy, args=[far, near], daemon=True)
                back.start()
                _copy(near, far)
                back.join()
        self._sockets.discard(near)


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    _shut(source)
    _shut(sink)


def _shut(one):
    with suppress(OSError):
        one.shutdown(socket.SHUT_RDWR)
