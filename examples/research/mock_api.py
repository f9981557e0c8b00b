"""A local stand-in for an LLM service and some web pages, with the usual troubles."""

import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SOURCES = ["almanac", "atlas", "charts", "gauges", "journal", "survey"]
STALLS_AT = 4


class MockApi(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.calls: Counter[str] = Counter()


class Handler(BaseHTTPRequestHandler):
    server: MockApi

    def do_GET(self) -> None:
        source, call = self.count()
        if source == SOURCES[STALLS_AT] and call == 1:
            threading.Event().wait()
        self.answer(200, f"what the {source} says")

    def do_POST(self) -> None:
        prompt = self.rfile.read(int(self.headers["Content-Length"])).decode()
        match self.count():
            case "planner", 1:
                self.answer(429)
            case ("planner", 2) | ("large", _):
                self.answer(503)
            case "planner", _:
                self.answer(200, " ".join(SOURCES))
            case "small", _:
                self.answer(200, f"A report, as asked. {prompt}")
            case _:
                self.answer(400)

    def count(self) -> tuple[str, int]:
        name = self.path.rpartition("/")[2]
        self.server.calls[name] += 1
        return name, self.server.calls[name]

    def answer(self, status: int, text: str = "") -> None:
        self.send_response(status)
        if status == 429:
            self.send_header("Retry-After", "0.2")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass
