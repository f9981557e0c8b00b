"""A quick batch of random traces. `python -m interop.traces` plays more."""

import pytest
from temporalio.api.workflowservice.v1 import (
    RecordActivityTaskHeartbeatRequest,
    StartActivityExecutionRequest,
)

from interop.tamper import Tamper
from interop.traces.lockstep import differing_traces


async def test_perdure_behaves_like_temporal(reference, perdure):
    traces = await differing_traces(reference, perdure, range(40))

    assert not traces, "\n\n".join(map(str, traces))


@pytest.mark.parametrize(
    ("request_type", "field", "path"),
    [
        (RecordActivityTaskHeartbeatRequest, "details", "describe.info.heartbeat_details"),
        (StartActivityExecutionRequest, "request_id", "reply.started"),
    ],
)
async def test_planted_difference_is_reported(reference, perdure, request_type, field, path):
    traces = await differing_traces(reference, perdure, range(8), [Tamper(request_type, field)])

    assert any(f"! {path}" in str(trace) for trace in traces)
