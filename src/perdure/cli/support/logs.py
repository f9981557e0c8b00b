"""Logs on standard error, as text or JSON, with anything that looks like a secret masked."""

import json
import logging
import re
from datetime import UTC, datetime

_SECRETS = re.compile(
    r"""(\b[a-z][a-z0-9+]{0,30}://[^\s:/@]{0,200}:)[^\s/]{1,1000}(?=@)  # a URL's password
    | (\bpassword=)(?:'[^']{0,1000}'|[^\s&]+)
    | (\bpdk_[0-9a-f]{12}_)[0-9a-f]+  # an API key, after its id
    """,
    re.VERBOSE,
)
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]")
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}


def configure(format: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(FORMATTERS[format])
    logging.basicConfig(level=level.upper(), handlers=[handler])
    logging.captureWarnings(True)


def redact(text: str) -> str:
    return _SECRETS.sub(r"\1\2\3***", text)


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        whose = "[{perdure_name} {perdure_id} #{perdure_attempt}] " * hasattr(record, "perdure_id")
        start = f"{self.formatTime(record)} {record.levelname} {whose.format_map(vars(record))}"
        return start + record.message

    def format(self, record: logging.LogRecord) -> str:
        # An id or an error's text must not pass for a record of its own, or steer a terminal.
        text = _CONTROLS.sub(lambda found: repr(found[0])[1:-1], redact(super().format(record)))
        return text.replace("\n", "\n  ")


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": redact(record.getMessage()),
        }
        for name, value in vars(record).items():
            if name not in _STANDARD_FIELDS:
                is_plain = value is None or isinstance(value, int | float)
                entry.setdefault(name, value if is_plain else redact(str(value)))
        if record.exc_info:
            entry["exception"] = redact(self.formatException(record.exc_info))
        return json.dumps(entry)


FORMATTERS = {"text": _Text(), "json": _Json()}
