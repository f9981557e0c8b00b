"""Serves published flows. Each version is compiled and imported when its first task comes."""

import asyncio
import hashlib
import importlib.abc
import importlib.util
import logging
import re
from typing import Any

from perdure.flows import compiler, contracts, reading
from perdure.protocol.flows import GetFlow, StoredFlow
from perdure.sdk.definitions.functions import Workflow
from perdure.sdk.worker.workflows.serving import Server

log = logging.getLogger("perdure.worker")

_TYPE = re.compile(r"(.+)@([1-9][0-9]{0,8})")


class _Source(importlib.abc.SourceLoader):
    def __init__(self, code: str) -> None:
        self._code = code

    def get_filename(self, name: str) -> str:
        """Tracebacks cache lines by this, and two namespaces can use one name."""
        return f"{name}.{hashlib.sha256(self._code.encode()).hexdigest()[:8]}.py"

    def get_data(self, path: str) -> bytes:
        return self._code.encode()


def load(program: compiler.Program, name: str) -> Workflow[..., Any]:
    spec = importlib.util.spec_from_loader(name, loader := _Source(program.code))
    assert spec is not None
    loader.exec_module(module := importlib.util.module_from_spec(spec))
    workflow: Workflow[..., Any] = getattr(module, program.function)
    return workflow


def _build(stored: StoredFlow, name: str) -> Workflow[..., Any]:
    """The server sends a document and no code, and that is checked here once more."""
    flow, bound = reading.read(stored.document), contracts.unpack(stored.contracts)
    return load(compiler.compile_flow(flow, bound, stored.version), name)


class FlowServer(Server):
    def __init__(self, *arguments: Any, names: list[str]) -> None:
        """`names` is the lease's list of what this queue knows."""
        super().__init__(*arguments)
        self._names = names
        self._loading = asyncio.Lock()

    async def _load(self, type: str) -> None:
        async with self._loading:
            if type not in self._workflows and (parts := _TYPE.fullmatch(type)):
                request = GetFlow(self._connection.namespace, parts[1], version=int(parts[2]))
                stored = await self._connection.call(request)
                self._workflows[type] = await asyncio.to_thread(_build, stored, type)
                self._names.append(type)
                log.info("loaded the flow %s", type)
