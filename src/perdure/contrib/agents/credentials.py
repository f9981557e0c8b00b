"""Keeps API keys out of history and logs."""

import re
import traceback
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias
from urllib.parse import quote

import perdure

API_KEY = re.compile(r"(^|_)api_?key$", re.IGNORECASE)
_HEADER = re.compile(r"auth|key$|token$|secret|cookie", re.IGNORECASE)
_NOT_SECRET = re.compile(r"(idempotency|cache)[-_]key$", re.IGNORECASE)
_SHORTEST_KEY = 8

Path: TypeAlias = list[str]


def leave_out(settings: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Settings for a step. The agent's own are only named, since workers have them."""
    sent: dict[str, Any] = {}
    kept: list[Path] = []
    for name, value in settings.items():
        mine = own.get(name)
        if value is not None and value == mine:
            kept.append([name])
        elif name.startswith("extra_") and isinstance(value, Mapping):
            same = [key for key in value if mine and key in mine and mine[key] == value[key]]
            kept += [[name, key] for key in same]
            sent[name] = {key: part for key, part in value.items() if key not in same}
            _refuse_keys(name, sent[name])
        else:
            sent[name] = value
    return {"sent": sent, "kept": kept}


def put_back(settings: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    whole: dict[str, Any] = settings["sent"]
    for name, *inner in settings["kept"]:
        if not inner and name in own:
            whole[name] = own[name]
        elif inner and inner[0] in (own.get(name) or {}):
            whole[name][inner[0]] = own[name][inner[0]]
    return whole


def _refuse_keys(setting: str, values: Mapping[str, Any]) -> None:
    pattern = _HEADER if setting in ("extra_headers", "extra_query") else API_KEY
    for name in values:
        if pattern.search(name) and not _NOT_SECRET.search(name):
            raise perdure.InvalidArgument(
                f"{setting}[{name!r}] looks like a credential, and would be stored in history. "
                "Give it to the model's client, or in the agent's own model_settings."
            )


def masked(text: str, error: BaseException) -> str:
    """A provider, or a proxy before it, may quote the key in its error."""
    for key in _keys_sent(error):
        if isinstance(key, str) and len(key) >= _SHORTEST_KEY:
            text = text.replace(key, "***")
    return text


def without_keys(error: Exception, shared: Iterable[object]) -> perdure.Fail | None:
    """In place of an error that quotes a shared value, as an HTTP client's does with its URL."""
    whole = "".join(traceback.format_exception(error))
    texts = (one for one in shared if isinstance(one, str) and len(one) >= _SHORTEST_KEY)
    keys = [form for key in texts for form in {key, quote(key, safe="")} if form in whole]
    if not keys:
        return None
    message = re.sub("|".join(map(re.escape, keys)), "***", str(error))
    own = error if isinstance(error, perdure.Fail) else perdure.Fail("")
    return perdure.Fail(
        message,
        type=own.type or type(error).__name__,
        retry=own.retry,
        retry_after=own.retry_after,
        hold_limit=own.hold_limit,
    ).with_traceback(error.__traceback__)


def _keys_sent(error: BaseException | None) -> Iterator[object]:
    seen: set[int] = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        headers = getattr(vars(error).get("request"), "headers", {})
        yield from (value.split(" ")[-1] for name, value in headers.items() if _HEADER.search(name))
        # A client takes its own key out of the request. It raised the error, so it is on the stack.
        for frame, _ in traceback.walk_tb(error.__traceback__):
            yield getattr(frame.f_locals.get("self"), "api_key", None)
        error = error.__cause__ or error.__context__
