"""A stand-in for the service that the FastAPI and Django examples call: `python warehouse.py`."""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Warehouse(ThreadingHTTPServer):
    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.keys: list[str] = []


class Handler(BaseHTTPRequestHandler):
    server: Warehouse

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.keys.append(key := self.headers["Idempotency-Key"])
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"parcel-{self.server.keys.index(key) + 1}".encode())


if __name__ == "__main__":
    Warehouse(int(sys.argv[1]) if sys.argv[1:] else 8001).serve_forever()
