"""A quick batch of random workflow traces. `python -m interop.histories` plays more."""

import pytest
from temporalio.api.workflowservice.v1 import StartWorkflowExecutionRequest

from interop.histories.lockstep import differing_traces
from interop.tamper import Tamper

pytestmark = pytest.mark.timeout(600)


async def test_perdure_writes_the_histories_that_temporal_writes(reference, perdure):
    traces = await differing_traces(reference, perdure, range(16))

    assert not traces, "\n\n".join(map(str, traces))


async def test_planted_difference_is_reported(reference, perdure):
    tamper = Tamper(StartWorkflowExecutionRequest, "input")

    [trace] = await differing_traces(reference, perdure, [0], [tamper], length=3)

    assert "history.workflow_execution_started.input.payloads.data" in trace.differing
