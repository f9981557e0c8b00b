"""A quick batch of random traces. `python -m interop.traces` plays more."""

import grpc
import pytest
from temporalio.api.workflowservice.v1 import (
    RecordActivityTaskHeartbeatRequest,
    StartActivityExecutionRequest,
)

from interop.traces.lockstep import differing_traces


class Tamper(grpc.aio.UnaryUnaryClientInterceptor):
    """Makes a server seem to ignore one field of one request."""

    def __init__(self, request_type, field):
        self._request_type, self._field = request_type, field

    async def intercept_unary_unary(self, continuation, client_call_details, request):
        if isinstance(request, self._request_type):
            request.ClearField(self._field)
        return await continuation(client_call_details, request)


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
