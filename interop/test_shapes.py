"""Each benchmark shape leaves the history on the native SDK that it leaves on Temporal."""

from collections import Counter

import pytest
from temporalio.client import Client

from benchmarks.measure import SHAPES, STEPS
from benchmarks.systems.perdure import FUNCTIONS, child, go, guarded_step, remote_step
from benchmarks.systems.temporal import temporal_sdk
from perdure import Worker, connect
from perdure.core.workflow.events import name_of
from perdure.protocol.workflows import Advance
from perdure.sdk.client.connection import Connection

# How these group their events into tasks depends on timing.
RACING = ("fanout", "children", "signalled")
RUN_AHEAD = ("pipeline", "fanout", "guarded")


@pytest.mark.parametrize("shape", [shape for shape in SHAPES if shape != "traced"])
async def test_the_history_is_temporals(reference, perdure, shape, monkeypatch):
    number, ahead, send = list(SHAPES).index(shape), [], Connection.send

    def spy(self, request, *options):
        ahead.extend(request.results if isinstance(request, Advance) else ())
        return send(self, request, *options)

    monkeypatch.setattr(Connection, "send", spy)
    async with temporal_sdk(shape, reference, 0) as temporal:
        result = await temporal.call(number)
    theirs = (
        await (await Client.connect(reference)).get_workflow_handle(str(number)).fetch_history()
    )
    functions = [*set(FUNCTIONS.values()), guarded_step, child]
    async with (
        connect(f"grpc://{perdure}") as client,
        Worker(client, functions),
        Worker(client, [remote_step]),
    ):
        handle = await client.start(FUNCTIONS[shape], number)
        for turn in range(STEPS if shape == "signalled" else 0):
            await handle.signal(go, turn)
        assert await handle == result
        ours = await handle.history()

    outlines = [[name_of(event) for event in one.events] for one in (ours, theirs)]
    if shape in RACING:
        outlines = [Counter(n for n in one if "workflow_task" not in n) for one in outlines]
    assert outlines[0] == outlines[1]
    if shape in RUN_AHEAD:
        assert len(ahead) == STEPS
