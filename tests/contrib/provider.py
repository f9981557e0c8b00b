"""A scripted model provider on loopback. It speaks both of OpenAI's HTTP APIs, streamed or not."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-0123456789abcdef"
INPUT_TOKENS, OUTPUT_TOKENS = 30, 12


@dataclass
class Say:
    text: str = ""
    calls: list[tuple[str, dict]] = field(default_factory=list)
    # After its first word the connection is "cut", or "closed" as if all were well, or "held".
    trouble: str | None = None

    def words(self):
        return [word + " " for word in self.text.split(" ")[:-1]] + self.text.split(" ")[-1:]


@dataclass
class Refuse:
    status: int
    message: str = "no"
    headers: dict = field(default_factory=dict)


class Provider(ThreadingHTTPServer):
    """Gives the replies in `script` in order, and then `otherwise`."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.otherwise = [], Refuse(400, "the script has ended")
        self.requests, self.headers = [], []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        pass  # a killed worker hangs up

    def told(self, number=-1):
        return json.dumps(self.requests[number], ensure_ascii=False)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        self.server.headers.append(self.headers)
        reply = self.server.script.pop(0) if self.server.script else self.server.otherwise
        whole, events = _chat if self.path.endswith("completions") else _responses
        if isinstance(reply, Refuse):
            self.send_json({"error": {"message": reply.message}}, reply.status, reply.headers)
        elif request.get("stream"):
            self.send_events(events(reply, len(self.server.requests)), reply)
        else:
            self.send_json(whole(reply, len(self.server.requests)), 200, {})

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def send_json(self, value, status, headers):
        body = json.dumps(value).encode()
        self.begin(
            status, {"content-type": "application/json", "content-length": len(body), **headers}
        )
        self.wfile.write(body)

    def send_events(self, events, reply):
        self.begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for event, is_word in events:
            data = f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            if is_word and reply.trouble:
                break
        if reply.trouble == "held":
            self.server.closing.wait()
        if reply.trouble in (None, "closed"):
            self.wfile.write(b"0\r\n\r\n")
        else:
            self.close_connection = True


def _chat_reply(number, kind, choices, **more):
    return {
        "id": f"c{number}",
        "object": kind,
        "created": 1,
        "model": "mock",
        "choices": choices,
        **more,
    }


def _chat_calls(say, number):
    return [
        {
            "index": n,
            "id": f"call_{number}_{n}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        for n, (name, arguments) in enumerate(say.calls)
    ]


_CHAT_USAGE = {
    "prompt_tokens": INPUT_TOKENS,
    "completion_tokens": OUTPUT_TOKENS,
    "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
}


def _chat_whole(say, number):
    message = {"role": "assistant", "content": say.text or None}
    message["tool_calls"] = _chat_calls(say, number) or None
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    return _chat_reply(number, "chat.completion", [choice], usage=_CHAT_USAGE)


def _chat_events(say, number):
    def chunk(delta, reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return _chat_reply(number, "chat.completion.chunk", [choice])

    for word in filter(None, say.words()):
        yield chunk({"role": "assistant", "content": word}), True
    for call in _chat_calls(say, number):
        yield chunk({"tool_calls": [call]}), False
    yield chunk({}, "tool_calls" if say.calls else "stop"), False
    yield _chat_reply(number, "chat.completion.chunk", [], usage=_CHAT_USAGE), False
    yield "[DONE]", False


def _response(say, number):
    part = {"type": "output_text", "text": say.text, "annotations": []}
    message = {"type": "message", "id": f"m{number}", "role": "assistant", "content": [part]}
    calls = [
        {"type": "function_call", "id": f"f{call['id']}", "call_id": call["id"], **call["function"]}
        for call in _chat_calls(say, number)
    ]
    return {
        "id": f"r{number}",
        "object": "response",
        "created_at": 1,
        "model": "mock",
        "status": "completed",
        "output": [{**one, "status": "completed"} for one in [message] * bool(say.text) + calls],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": INPUT_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }


def _response_events(say, number):
    whole = _response(say, number)
    begun = {**whole, "status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": begun}, False
    for index, item in enumerate(whole["output"]):
        is_text = item["type"] == "message"
        empty = {**item, "content": []} if is_text else item
        yield {"type": "response.output_item.added", "output_index": index, "item": empty}, False
        place = {"item_id": item["id"], "output_index": index, "content_index": 0, "logprobs": []}
        for word in say.words() if is_text else ():
            yield {"type": "response.output_text.delta", "delta": word, **place}, True
        yield {"type": "response.output_item.done", "output_index": index, "item": item}, False
    yield {"type": "response.completed", "response": whole}, False


_chat = _chat_whole, _chat_events
_responses = _response, _response_events
