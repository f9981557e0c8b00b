"""A command's connection."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal, TypeAlias

from perdure import runtime
from perdure.cli.support import logs, output
from perdure.cli.support.options import Common, Kind
from perdure.core.errors import InvalidArgument
from perdure.protocol.messages import Execution, ListExecutions
from perdure.runtime import transfer
from perdure.sdk import SyncClient, SyncHandle, connect_sync
from perdure.sdk.client import background

# What a command does to the database. Only one that changes it may migrate it.
Use: TypeAlias = Literal["read", "wait", "change", "create"]

_RETRY_SECONDS = 10


def is_missing(url: str) -> bool:
    return bool(url) and "://" not in url and not os.path.exists(os.path.expanduser(url))


def check_exists(url: str) -> None:
    """A mistyped path would otherwise become a new database, with nothing in it."""
    if is_missing(url):
        runtime.transport_for(url)  # which has advice for an address that lacks its scheme
        raise InvalidArgument(f"there is no database at {url}; pass --db, or set PERDURE_URL")


def use_codec(name: str | None) -> None:
    """Through the environment, so that activities' own clients and processes have it too."""
    if name is not None:
        os.environ["PERDURE_CODEC"] = name
    if os.environ.get("PERDURE_CODEC"):
        sys.path.insert(0, os.getcwd())


@contextmanager
def connect(common: Common, use: Use = "change") -> Iterator[SyncClient]:
    logging.basicConfig(handlers=[_Notes()], format="%(message)s")
    is_new = is_missing(common.db)
    if use != "create":
        check_exists(common.db)
    use_codec(common.codec)
    with ExitStack() as stack:
        try:
            client = stack.enter_context(_client(common.db, common.namespace, use))
        except transfer.Outdated:
            if use != "read":
                raise
            copy = stack.enter_context(transfer.current_copy(common.db))
            client = stack.enter_context(_client(copy, common.namespace, "change"))
        if is_new:
            output.note(f"Created the database {common.db}.")
        yield client


def _client(url: str, namespace: str, use: Use) -> SyncClient:
    client = connect_sync(url, namespace=namespace, retry_for=_RETRY_SECONDS)
    transport = client._async._connection.transport
    if use in ("read", "wait") and isinstance(transport, runtime.Embedded):
        transport.migrates = "never"
    return client


def call(through: SyncClient | SyncHandle[Any], request: Any) -> Any:
    """For the methods of the API that the SDK has no word for."""
    connection = through._async._connection
    if getattr(request, "namespace", None) == "":
        request.namespace = connection.namespace
    return background.wait_for(connection.call(request))


def entries(client: SyncClient, kind: Kind, filter: str) -> Iterator[Execution]:
    """Unlike the SDK's list, these name the workflow of an activity that has one."""
    request = ListExecutions("", filter, kind=kind)
    while True:
        page = call(client, request)
        yield from page.entries
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def handle(
    client: SyncClient, kind: Kind, id: str, run_id: str | None, workflow: str | None
) -> SyncHandle[Any]:
    """With a workflow's id, the handle of one of its activities."""
    if workflow is None:
        return client.handle(id, run_id=run_id, kind=kind)
    return client.handle(workflow, run_id=run_id, kind="workflow").activity(id)


def identity(client: SyncClient) -> str:
    return client._async._connection.identity


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        output.note(logs.redact(self.format(record)))
