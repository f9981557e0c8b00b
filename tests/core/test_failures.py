"""Cutting a failure down to what is kept for a retry."""

import pytest
from temporalio.api.failure.v1 import Failure

from perdure.core import failures
from perdure.core.limits import RETRIED_FAILURE_BYTES
from tests.harness import failure, payloads


def chain(length, message=""):
    outermost = link = failure(message)
    for _ in range(length - 1):
        link = link.cause
        link.SetInParent()
        link.message = message
    return outermost


def length_of(error):
    return 1 + length_of(error.cause) if error.HasField("cause") else 1


def test_a_small_failure_is_kept_whole():
    error = failure(details=payloads("x" * 1000))
    assert failures.shortened(error) == error


@pytest.mark.parametrize(
    "error",
    [
        failure("é" * 9000),
        failure("🙂" * 9000, type="T" * 9000),
        failure(details=payloads("x" * 9000)),
        Failure(message="m" * 9000, source="s" * 9000, stack_trace="t" * 9000),
        chain(90, "x" * 100),
    ],
    ids=["message", "type", "details", "everything", "causes"],
)
def test_a_large_one_is_cut_to_the_limit_under_a_retryable_server_failure(error):
    kept = failures.shortened(error)
    assert kept.ByteSize() <= RETRIED_FAILURE_BYTES
    assert kept.HasField("server_failure_info") and not kept.server_failure_info.non_retryable
    assert kept.cause.message and error.message.startswith(kept.cause.message)


def test_a_long_chain_of_causes_is_cut_so_that_a_reply_can_still_hold_it():
    assert length_of(failures.shortened(chain(99))) < 70


@pytest.mark.parametrize(
    "trace", ["Traceback\n" + "frame\n" * 2000 + "culprit", "culprit" + "\nframe" * 2000]
)
def test_the_cut_keeps_the_frame_that_raised(trace):
    assert "culprit" in failures.shortened(Failure(stack_trace=trace)).cause.stack_trace


def test_the_headline_looks_through_the_wrapper():
    error = failure("no route", type="OSError", details=payloads("x" * 9000))
    assert failures.headline(failures.shortened(error)) == "OSError: no route"
