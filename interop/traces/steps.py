"""Draws the steps of a trace. They depend only on the seed and on the reference's state."""

from dataclasses import dataclass, field
from datetime import timedelta

from temporalio.api.activity.v1 import ActivityExecutionInfo

from interop.traces.dice import Dice, Fields
from interop.traces.timers import INSTANT, LONG, is_open, is_scheduled

START = "StartActivityExecution"
POLL = "PollActivityTaskQueue"
HEARTBEAT = "RecordActivityTaskHeartbeat"
COMPLETE = "RespondActivityTaskCompleted"
FAIL = "RespondActivityTaskFailed"
CONFIRM_CANCEL = "RespondActivityTaskCanceled"
CANCEL = "RequestCancelActivityExecution"
TERMINATE = "TerminateActivityExecution"
DELETE = "DeleteActivityExecution"
OUTCOME = "PollActivityExecution"
LIST = "ListActivityExecutions"
COUNT = "CountActivityExecutions"
WAIT = "wait"
BY_ID = "ById"

# How likely each event is when the activity is absent or closed, ready, backing off, or started.
WEIGHTS = {
    START: (40, 3, 2, 2),
    POLL: (1, 60, 1, 1),
    HEARTBEAT: (2, 2, 2, 16),
    COMPLETE: (2, 2, 2, 5),
    FAIL: (2, 2, 2, 22),
    CONFIRM_CANCEL: (2, 1, 1, 7),
    CANCEL: (2, 2, 4, 8),
    TERMINATE: (2, 1, 3, 2),
    DELETE: (1, 1, 1, 1),
    OUTCOME: (3, 1, 1, 1),
    LIST: (2, 1, 1, 1),
    COUNT: (2, 1, 1, 1),
}
# Few, so that they repeat. The server makes one up in place of an empty one.
REQUEST_IDS = ["", "a", "b", "c", "d", "e"]
TIMEOUTS = [
    "schedule_to_close_timeout",
    "schedule_to_start_timeout",
    "start_to_close_timeout",
    "heartbeat_timeout",
]
INVALID_STARTS: list[Fields] = [
    {"activity_id": ""},
    {"activity_id": "x" * 1001},
    {"activity_type": {"name": ""}},
    {"task_queue": {"name": ""}},
    {"task_queue": {"name": "/_sys/queue"}},
    {"namespace": "missing"},
    {"request_id": "x" * 1001},
    {"schedule_to_close_timeout": None, "start_to_close_timeout": None},
    *({timeout: -LONG} for timeout in TIMEOUTS),
    {"retry_policy": {"backoff_coefficient": 0.5}},
    {"retry_policy": {"maximum_attempts": -1}},
    {"retry_policy": {"initial_interval": 2 * LONG, "maximum_interval": LONG}},
    {"retry_policy": {"non_retryable_error_types": ["TemporalTimeout:Never"]}},
    {"priority": {"priority_key": -1}},
    {"priority": {"fairness_weight": -1}},
    {"priority": {"fairness_key": "x" * 65}},
]
OTHER_FAILURES: list[Fields | None] = [
    None,
    {"message": "bare"},
    {"message": "server", "server_failure_info": {"non_retryable": True}},
    {"message": "canceled", "canceled_failure_info": {}},
]
FILTERS = [
    "",
    " AND ExecutionStatus = 'Running'",
    " AND ExecutionStatus != 'Completed'",
    " AND ExecutionStatus IN ('Failed', 'TimedOut', 'Canceled')",
    " AND (ActivityType = 'resize' OR ExecutionStatus = 'Terminated')",
    " AND ActivityType STARTS_WITH 're'",
    " AND CloseTime IS NULL",
    " AND StartTime BETWEEN '2000-01-01T00:00:00Z' AND '2200-01-01T00:00:00Z'",
    " AND Unregistered = 1",
    " AND",
]


@dataclass(frozen=True)
class Step:
    method: str
    fields: Fields = field(default_factory=dict)
    # Tokens and run ids differ between servers, so a step names them and each player looks them up.
    token: str | None = None
    run: str | None = None

    def __str__(self) -> str:
        named = {"token": self.token, "run": self.run} | self.fields
        return f"{self.method}{_show(named)}"


def _show(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_show, value))}]"
    if not isinstance(value, dict):
        return " ".join(f"{value!s:.150}".split())
    if "data" in value:
        return repr(value["data"])
    shown = (
        f"{key.removesuffix('_command_attributes')}={_show(item)}"
        for key, item in value.items()
        if item is not None and key != "command_type"
    )
    return f"({', '.join(shown)})"


class Author(Dice):
    """Makes up one trace, a step at a time."""

    def __init__(self, seed: int, name: str, short: timedelta) -> None:
        super().__init__(seed)
        self._name = name
        self._short = short
        self._timer = self._one_of(*TIMEOUTS, "backoff", None, None)

    def draw(self, info: ActivityExecutionInfo, ready: bool, timer_pending: bool) -> Step:
        if timer_pending and self._chance(0.25):
            return Step(WAIT)
        column = 0 if not is_open(info) else 1 if ready else 2 if is_scheduled(info) else 3
        [method] = self._random.choices(list(WEIGHTS), [row[column] for row in WEIGHTS.values()])
        if method == START:
            return Step(START, self._start())
        if method == POLL:
            return Step(POLL, self._identity())
        if method in (LIST, COUNT):
            return Step(method, {"query": self._query(method)})
        if method in (DELETE, OUTCOME):
            return Step(method, run=self._run())
        if method in (CANCEL, TERMINATE):
            fields = {"reason": self._one_of("", "obsolete"), "request_id": self._request_id()}
            return Step(method, fields | self._identity(), run=self._run())
        fields = self._report(method, info) | self._identity()
        if self._chance(0.25):
            return Step(method + BY_ID, fields, run=self._run())
        return Step(
            method, fields, token=self._mostly("current", "stale", "stale", "junk", "empty")
        )

    def _start(self) -> Fields:
        fields = {
            "activity_type": {"name": self._one_of("resize", "report", "email")},
            "input": self._payloads(),
            "request_id": self._request_id(),
            "id_reuse_policy": self._mostly(0, 1, 2, 2, 3),
            "id_conflict_policy": self._one_of(0, 1, 2),
            "retry_policy": self._retry_policy(),
            "priority": self._mostly(
                None, {"priority_key": 1}, {"priority_key": 5, "fairness_key": "tenant"}
            ),
        }
        fields |= self._identity() | self._timeouts()
        return fields | self._mostly({}, *INVALID_STARTS, odds=0.85)

    def _timeouts(self) -> Fields:
        # Multiples of 2.5 hours never tie with a backoff, which lasts whole hours.
        spans = {name: self._one_of(None, None, 2.5 * LONG, 7.5 * LONG) for name in TIMEOUTS}
        if not spans["schedule_to_close_timeout"]:
            spans["start_to_close_timeout"] = self._one_of(2.5 * LONG, 7.5 * LONG)
        return spans | ({self._timer: self._short} if self._timer in TIMEOUTS else {})

    def _retry_policy(self) -> Fields | None:
        if self._timer is None and self._chance(0.4):
            return self._one_of(None, {"maximum_attempts": 2})
        first = self._short if self._timer == "backoff" else self._mostly(INSTANT, LONG, 9 * LONG)
        return {
            "initial_interval": first,
            "backoff_coefficient": self._one_of(0, 1, 3),
            "maximum_interval": first * self._one_of(1, 2),
            "maximum_attempts": self._one_of(0, 0, 1, 2, 3),
            "non_retryable_error_types": self._mostly(
                ["Listed"], [], ["TemporalTimeout:StartToClose", "TemporalTimeout:Heartbeat"]
            ),
        }

    def _report(self, method: str, info: ActivityExecutionInfo) -> Fields:
        if method == FAIL:
            details = self._mostly(None, self._payloads())
            return {"failure": self._failure(info), "last_heartbeat_details": details}
        return {"result" if method == COMPLETE else "details": self._payloads()}

    def _failure(self, info: ActivityExecutionInfo) -> Fields | None:
        delays = [INSTANT, INSTANT, LONG, 9 * LONG]
        # The default backoff cannot be stretched for a slow machine, so it is always overridden.
        if info.retry_policy.initial_interval.ToTimedelta() == timedelta(seconds=1):
            delay = self._one_of(*delays)
        elif self._chance(0.1):
            return self._one_of(*OTHER_FAILURES)
        else:
            delay = self._mostly(None, *delays)
        return {
            "message": f"failure {self._random.randrange(100)}",
            "application_failure_info": {
                "type": self._mostly("Flaky", "Listed"),
                "non_retryable": self._chance(0.1),
                "next_retry_delay": delay,
            },
        }

    def _query(self, method: str) -> str:
        grouping = self._one_of("", " GROUP BY ExecutionStatus") if method == COUNT else ""
        return f"TaskQueue = '{self._name}'{self._one_of(*FILTERS)}{grouping}"

    def _run(self) -> str | None:
        return self._mostly(self._one_of(None, "current"), "stale", "stale", "unknown", "junk")

    def _request_id(self) -> str:
        return self._one_of(*REQUEST_IDS)
