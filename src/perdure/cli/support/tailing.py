"""Printing an execution's streams and kept logs."""

import dataclasses
from typing import Any

from temporalio.api.common.v1 import Payload, Payloads

from perdure.cli.support import output, session
from perdure.cli.support.options import Common
from perdure.core.stream.state import LOGS
from perdure.protocol.streams import ReadStreams
from perdure.sdk.client import background, streams
from perdure.sdk.client.connection import Connection
from perdure.sdk.converter import values


def follow(common: Common, request: ReadStreams) -> None:
    async def print_all(connection: Connection) -> None:
        async for page in streams.pages(connection, request):
            for entry in page:
                for chunk in streams.unpack(entry, _plain):
                    _print(entry.stream, chunk, common.json)

    with session.connect(common, "wait" if request.waits else "read") as client:
        background.wait_for(print_all(client._async._connection))


def _plain(payload: Payload) -> object:
    return values.peek_json(Payloads(payloads=[payload]))


def _print(stream: str, chunk: streams.Chunk[Any], as_json: bool) -> None:
    if as_json:
        output.print_json({"stream": stream, **dataclasses.asdict(chunk)}, indent=None)
    elif stream == LOGS and isinstance(chunk.value, dict):
        print(
            output.clean(str(streams.LogLine.of(chunk)), keep="\n").replace("\n", "\n  "),
            flush=True,
        )
    else:
        about = output.clean(f"{stream} {chunk.offset} {chunk.source} #{chunk.attempt}:")
        print(about, output.to_json(chunk.value, indent=None), flush=True)
