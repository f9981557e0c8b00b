"""Advice to workers on Temporal's SDKs, which can choose how many polls to keep open."""

from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from perdure.core.time import MILLISECOND, Instant

_LONG_WAIT = 200 * MILLISECOND


def advise(reply: Any, due: Timestamp, now: Instant) -> None:
    """A task that had to wait asks for one more poll. SDKs drop a poll that ends with no task."""
    if due.seconds and now - due.ToMicroseconds() > _LONG_WAIT:
        reply.poller_scaling_decision.poll_request_delta_suggestion = 1
