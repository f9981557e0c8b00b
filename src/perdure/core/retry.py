"""Whether, and when, a failed attempt is followed by another."""

import math
from enum import IntEnum

from temporalio.api.common import v1 as common
from temporalio.api.failure.v1 import Failure

from perdure.core import failures, limits
from perdure.core.errors import InvalidArgument
from perdure.core.record import Value
from perdure.core.time import LONGEST_SPAN, SECOND, Span, duration, read_span

_TIMEOUT_PREFIX = "TemporalTimeout:"


class RetryStop(IntEnum):
    """Why there was no further attempt. The numbers are Temporal's RetryState."""

    NONE = 0
    NON_RETRYABLE = 2
    DEADLINE = 3
    MAX_ATTEMPTS = 4
    NO_POLICY = 5
    CANCEL_REQUESTED = 7


class RetryPolicy(Value, frozen=True):
    initial: Span = SECOND
    backoff: float = 2.0
    max_interval: Span = 100 * SECOND
    max_attempts: int = 0  # unlimited
    non_retryable: tuple[str, ...] = ()

    def delay_after(self, attempt: int) -> Span:
        backoff = max(self.backoff, 1.0)  # a policy of one attempt is not checked
        try:
            return int(min(self.initial * backoff ** (attempt - 1), self.max_interval))
        except OverflowError:
            return self.max_interval

    def refuses(self, failure: Failure, attempt: int) -> RetryStop:
        if not self._is_retryable(failure):
            return RetryStop.NON_RETRYABLE
        if 0 < self.max_attempts <= attempt:
            return RetryStop.MAX_ATTEMPTS
        return RetryStop.NONE

    def _is_retryable(self, failure: Failure) -> bool:
        match failure.WhichOneof("failure_info"):
            case "application_failure_info":
                info = failure.application_failure_info
                return not info.non_retryable and info.type not in self.non_retryable
            case "server_failure_info":
                return not failure.server_failure_info.non_retryable
            case "timeout_failure_info":
                kind = failure.timeout_failure_info.timeout_type
                return (
                    kind in (failures.START_TO_CLOSE, failures.HEARTBEAT)
                    and _TIMEOUT_PREFIX + failures.TIMEOUT_NAMES[kind] not in self.non_retryable
                )
            case "canceled_failure_info" | "terminated_failure_info":
                return False
        return True

    def to_proto(self) -> common.RetryPolicy:
        return common.RetryPolicy(
            initial_interval=duration(self.initial),
            backoff_coefficient=self.backoff,
            maximum_interval=duration(self.max_interval),
            maximum_attempts=self.max_attempts,
            non_retryable_error_types=self.non_retryable,
        )


def read_retry_policy(proto: common.RetryPolicy) -> RetryPolicy:
    initial = read_span(proto.initial_interval, "retry policy: initial interval") or SECOND
    max_interval = read_span(proto.maximum_interval, "retry policy: maximum interval")
    policy = RetryPolicy(
        initial,
        proto.backoff_coefficient or 2.0,
        max_interval or min(100 * initial, LONGEST_SPAN),
        proto.maximum_attempts,
        tuple(proto.non_retryable_error_types),
    )
    limits.check_size("retry policy", proto.ByteSize(), 64 * 1024)
    if not math.isfinite(policy.backoff):
        raise InvalidArgument("retry policy: backoff coefficient must be a finite number")
    if policy.max_attempts != 1:
        _check(policy)
    return policy


def _check(policy: RetryPolicy) -> None:
    if policy.backoff < 1:
        raise InvalidArgument("retry policy: backoff coefficient cannot be less than 1")
    if policy.max_interval < policy.initial:
        raise InvalidArgument("retry policy: maximum interval is less than the initial interval")
    if policy.max_attempts < 0:
        raise InvalidArgument("retry policy: maximum attempts cannot be negative")
    for name in policy.non_retryable:
        kind = name.removeprefix(_TIMEOUT_PREFIX)
        if kind != name and kind not in failures.TIMEOUT_NAMES.values():
            raise InvalidArgument(f"retry policy: {kind!r} is not a type of timeout")
