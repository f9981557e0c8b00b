"""A `postgresql://` URL, and connecting to it. libpq reads all of it but `schema`."""

import os
import re
import ssl
from typing import Any
from urllib.parse import unquote, urlsplit

import psycopg
from psycopg.conninfo import conninfo_to_dict

from perdure.core.errors import BadDatabase, Error, InvalidArgument, Unavailable

_CONNECT_SECONDS = 10
_CONNECT_SECONDS_WITH_STANDBY = 3
_HOST_LISTS = ("host", "hostaddr", "port")
_MALFORMED = "the PostgreSQL URL is malformed; percent-encode any @, /, ?, # or % in its values"
# A failure to connect has no SQLSTATE. These are the ones that waiting would not mend.
_REFUSALS = re.compile(
    "authentication|no password|does not exist|pg_hba|permission denied for|not permitted to log"
    "|invalid |unrecognized|unsupported|could not match|not support SSL|certificate|sslmode"
    "|channel binding|service "
)


class Address:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
        except ValueError:
            raise InvalidArgument(_MALFORMED) from None
        if url.count("@") > ("@" in parts.netloc):  # a password's part could pass for the host
            raise InvalidArgument(_MALFORMED)
        base, _, query = url.partition("?")
        self.schema, others = "perdure", []
        for pair in filter(None, query.split("&")):
            if pair.startswith("schema="):
                self.schema = unquote(pair.removeprefix("schema="))
            else:
                others.append(pair)
        if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", self.schema):
            raise InvalidArgument("a schema's name takes lower-case letters, digits and _")
        self._url = f"{base}?{'&'.join(others)}"
        self._first_host = 0
        host = parts.netloc.rpartition("@")[2]
        self.shown = f"postgresql://{host}{parts.path}?schema={self.schema}"  # no password

    def connect(self) -> psycopg.Connection[Any]:
        """Tries each host in turn, beginning with the one that last answered."""
        hosts = _by_host(self._parameters())
        failures: list[str] = []
        for number in (*range(self._first_host, len(hosts)), *range(self._first_host)):
            try:
                connection = psycopg.connect(**hosts[number], autocommit=True)
            except psycopg.Error as error:
                failures.append(_reason(error))
            else:
                self._first_host = number
                return connection
        raise self._failure(failures)

    def _failure(self, reasons: list[str]) -> Error:
        if all(map(_REFUSALS.search, reasons)):
            return BadDatabase(f"cannot open {self.shown}: {'; '.join(reasons)}")
        return Unavailable(f"cannot reach {self.shown}: {'; '.join(reasons)}")

    def _parameters(self) -> dict[str, Any]:
        try:
            given = conninfo_to_dict(self._url)
        except (psycopg.Error, UnicodeError) as error:  # most of its messages quote the URL
            if unknown := re.search(r'invalid URI query parameter: ("\w+")', str(error)):
                raise InvalidArgument(f"PostgreSQL has no URL parameter {unknown[1]}") from None
            raise InvalidArgument(_MALFORMED) from None
        if str(given.get("client_encoding", "UTF8")).upper() not in ("UTF8", "UTF-8"):
            raise InvalidArgument("Perdure's client_encoding is UTF8; leave it out of the URL")
        # With those of the PG* variables, and libpq's own defaults.
        chosen = {
            option.keyword.decode(): os.fsdecode(option.val)
            for option in psycopg.pq.Conninfo.get_defaults()
            if option.val and option.val != option.compiled
        } | given
        has_standby = "," in f"{chosen.get('host')}{chosen.get('hostaddr')}"
        ours: dict[str, Any] = {
            "fallback_application_name": "Perdure",  # 0.2.0 and earlier say "perdure"
            "connect_timeout": _CONNECT_SECONDS_WITH_STANDBY if has_standby else _CONNECT_SECONDS,
        }
        if has_standby:
            ours["target_session_attrs"] = "read-write"
        if _is_home_unreadable() and "sslcert" not in chosen:
            ours["sslcertmode"] = "disable"  # or libpq fails as it looks for one there
        defaults = {name: value for name, value in ours.items() if name not in chosen}
        return defaults | given | _system_roots(chosen) | {"client_encoding": "UTF8"}


def _by_host(parameters: dict[str, Any]) -> list[dict[str, Any]]:
    lists = {
        name: parameters[name].split(",") for name in _HOST_LISTS if "," in parameters.get(name, "")
    }
    is_uneven = len(set(map(len, lists.values()))) != 1
    # Whatever depends on the whole list is left to the driver.
    if is_uneven or {"load_balance_hosts", "service"} & parameters.keys():
        return [parameters]
    if parameters.get("target_session_attrs") == "prefer-standby":
        return [parameters]
    return [
        parameters | dict(zip(lists, one, strict=True)) for one in zip(*lists.values(), strict=True)
    ]


def _system_roots(chosen: dict[str, Any]) -> dict[str, str]:
    """The OpenSSL in psycopg's wheel does not know where this system keeps its roots."""
    mode = chosen.get("sslmode", "verify-full")
    if chosen.get("sslrootcert") != "system" or mode != "verify-full":
        return {}
    roots = ssl.get_default_verify_paths().cafile
    return {"sslrootcert": roots, "sslmode": "verify-full"} if roots else {}


def _is_home_unreadable() -> bool:
    home = os.path.expanduser("~")
    return not os.access(home, os.X_OK)


def _reason(error: psycopg.Error) -> str:
    first_line = str(error).partition("\n")[0]
    return " ".join(first_line.removeprefix("connection failed:").split())
