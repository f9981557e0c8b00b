"""From a verb, a path, a query and a body to a request message."""

import codecs
import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec
from google.api import annotations_pb2
from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import FieldDescriptor

from perdure.core.errors import InvalidArgument, NotFound, Unimplemented
from perdure.protocol import messages
from perdure.server.http import own_json, proto_json
from perdure.server.unary import SERVICES

_PREFIXES = ("/api/", "/cluster", "/namespaces/", "/system-info")

_MOST_SEGMENTS = 20  # more than any route has
_FLAGS = {"": True, "true": True, "1": True, "false": False, "0": False}


class Route(NamedTuple):
    verb: str
    pattern: list[str]  # segments, where "{a.b}" stands for a field
    request_type: Any


class Match(NamedTuple):
    request_type: Any
    fields: list[tuple[str, str]]  # from the path

    def request(self, query: Iterable[tuple[str, str]], body: bytes) -> Any:
        try:
            return self._read(query, body)
        except RecursionError:
            raise InvalidArgument("the request is nested too deeply") from None
        except UnicodeError:
            raise InvalidArgument("the request is not UTF-8 text; save it as UTF-8") from None
        except (ValueError, TypeError, OverflowError, json_format.Error) as error:
            raise InvalidArgument(f"malformed request: {str(error)[:2000]}") from None

    def _read(self, query: Iterable[tuple[str, str]], body: bytes) -> Any:
        text = body.removeprefix(codecs.BOM_UTF8).decode().strip() or "{}"
        raw = msgspec.json.decode(text, type=msgspec.Raw)
        request = own_json.from_json(self.request_type, raw, proto_json.Parser())
        if not isinstance(request, messages.Message):
            for path, value in (*query, *self.fields):
                _set(request, path, value)
        return request


def find(verb: str, raw_path: str) -> Match:
    """The path is still percent-encoded, so that an id can hold a slash."""
    try:
        segments = [unquote(part, errors="strict") for part in raw_path.split("/")]
    except UnicodeError:
        raise InvalidArgument("the path is not percent-encoded UTF-8") from None
    # Only the fixed words matter, so most paths of one method share an entry in the cache.
    words = _words()
    fitting = _fitting(tuple(part if part in words else "*" for part in segments[:_MOST_SEGMENTS]))
    for route in fitting:
        if route.verb == verb:
            pairs = zip(route.pattern, segments, strict=True)
            fields = [(part[1:-1], value) for part, value in pairs if part.startswith("{")]
            return Match(route.request_type, fields)
    if fitting:
        verbs = " or ".join(sorted({route.verb for route in fitting}))
        raise Unimplemented(f"Method Not Allowed: this path takes {verbs}")
    raise NotFound("Not Found: no method has this path")


@functools.lru_cache(maxsize=1024)
def _fitting(segments: tuple[str, ...]) -> list[Route]:
    return [route for route in _routes().get(len(segments), ()) if _fits(route, segments)]


@functools.cache
def _words() -> set[str]:
    return {part for routes in _routes().values() for route in routes for part in route.pattern}


def _fits(route: Route, segments: tuple[str, ...]) -> bool:
    return all(
        part == segment or (segment and part.startswith("{"))
        for part, segment in zip(route.pattern, segments, strict=True)
    )


@functools.cache
def _routes() -> dict[int, list[Route]]:
    """By number of segments, and with fixed words ahead of fields."""
    routes = [Route(verb, path.split("/"), kind) for verb, path, kind in _bindings()]
    by_length: dict[int, list[Route]] = {}
    for route in sorted(routes, key=lambda route: [p.startswith("{") for p in route.pattern]):
        by_length.setdefault(len(route.pattern), []).append(route)
    return by_length


def _bindings() -> Iterator[tuple[str, str, Any]]:
    for service in SERVICES:
        for method in service.methods:
            kind = message_factory.GetMessageClass(method.input_type)
            yield "POST", f"/api/v1/temporal/{method.name}", kind
            rule = method.GetOptions().Extensions[annotations_pb2.http]
            for binding in (rule, *rule.additional_bindings):
                verb = binding.WhichOneof("pattern")
                if verb and (path := getattr(binding, verb)).startswith(_PREFIXES):
                    yield verb.upper(), path, kind
    for own in messages.Message.__subclasses__():
        yield "POST", f"/api/v1/perdure/{own.__name__}", own


def is_api(path: str, accept: str) -> bool:
    """Other paths are the console's. It shares /namespaces/, where a browser gets its pages."""
    is_page = path.startswith("/namespaces/") and "text/html" in accept
    return path.startswith(_PREFIXES) and not is_page


def _set(message: Any, path: str, text: str) -> None:
    """As in Temporal's gateway, a parameter that names no field is ignored."""
    name, _, rest = path.partition(".")
    kind = message.DESCRIPTOR
    field = kind.fields_by_name.get(name) or kind.fields_by_camelcase_name.get(name)
    if field is None:
        return
    if rest:
        if field.message_type is None or field.is_repeated:
            raise InvalidArgument(f"{name} has no fields that a parameter can set")
        _set(getattr(message, field.name), rest, text)
        return
    value: Any = _FLAGS.get(text.lower(), text) if field.type == FieldDescriptor.TYPE_BOOL else text
    parsed = json_format.ParseDict({name: [value] if field.is_repeated else value}, type(message)())
    if not field.is_repeated:
        message.ClearField(field.name)
    message.MergeFrom(parsed)
