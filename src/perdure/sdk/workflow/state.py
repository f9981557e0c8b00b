"""What a run knows, which its steps, handlers and generators share. `run` drives it."""

import asyncio
import random
from collections import deque
from collections.abc import Callable, Container
from contextvars import Context
from typing import Any

from temporalio.api.command.v1 import Command
from temporalio.api.common.v1 import Header
from temporalio.api.history.v1 import HistoryEvent

from perdure.core.stream.state import Write
from perdure.core.time import SECOND, Instant
from perdure.core.workflow.compact import Event
from perdure.sdk.definitions import carrying
from perdure.sdk.definitions.functions import Workflow
from perdure.sdk.durations import to_span
from perdure.sdk.event_loop import sites
from perdure.sdk.event_loop.callbacks import Callback
from perdure.sdk.event_loop.loop import Loop
from perdure.sdk.event_loop.rules import BATCHED_HERE, Rules
from perdure.sdk.workflow.calls import Call
from perdure.sdk.workflow.markers import LocalCall
from perdure.sdk.workflow.outbox import Outbox
from perdure.sdk.workflow.progress import Progress
from perdure.sdk.workflow.steps import Step, Timer

_DEFAULT_TASK_SECONDS = 10


class RunState:
    first_event: HistoryEvent
    seed: str
    last_id = 0  # of the events that it has been given
    # Of the latest workflow task: the event that started it, and what that tells the code.
    task_id = 0
    task_time: Instant = 0
    is_told_to_continue = False
    has_asked = False  # for either of those
    engine_time: Instant = 0  # as of its last reply
    value_bytes = 0  # of all that it has been given, and may still hold
    trace_header: Any = None
    is_replaying = False
    is_on_trial = False  # other code wrote its history, so its answers are compared too
    has_old_tasks = False
    is_read_only = False
    cancel_requested = False
    is_cancel_due = False
    is_ending = False  # its function has returned or raised
    recorded_patches: Container[int] = ()  # by the task that is being replayed
    closing: Step | None = None
    fails_on: tuple[type[Exception], ...] = ()  # beside those of its options
    reads_inputs = False  # its replay is given activities' large inputs, and not only their digests
    carry = carrying.NOTHING
    carried: Header | None = None  # as its caller set them
    variables: Context  # that its function and its handlers begin with
    maps = 0  # that it has told of
    mapped = 0  # steps within maps
    written_bytes = 0  # to streams, in this task
    _random: random.Random | None = None
    _last_id = 0

    def __init__(
        self, workflow: Workflow[..., Any], namespace: str, id: str, run_id: str, old_rules: Rules
    ) -> None:
        self.rules = self.old_rules = old_rules
        self.workflow = workflow
        self.namespace = namespace
        self.id = id
        self.run_id = run_id
        self.loop = Loop(self)  # type: ignore[abstract]
        self.outbox = Outbox()
        self.news: list[Event] = []  # which its next task is to see
        self.new_flags: list[int] = []
        self.calls: dict[Call, None] = {}  # those not over, in order
        self.local_calls: dict[str, LocalCall] = {}
        self.local_news: deque[LocalCall] = deque()  # to begin or to cancel
        self.conditions: dict[asyncio.Future[None], Callable[[], object]] = {}
        self.patches: dict[str, bool] = {}
        self.writes: list[Write] = []
        self.changed_maps: dict[Progress, None] = {}
        self.labels: dict[str, Any] = {}  # its memo and search attributes, once it has set any
        # Patches, acceptances and labels, which replay reads from history and does not compare.
        self.notes: list[Command] = []

    def task_timeout(self) -> float:
        started = self.first_event.workflow_execution_started_event_attributes
        return started.workflow_task_timeout.ToTimedelta().total_seconds() or _DEFAULT_TASK_SECONDS

    def add_carried(self, header: Header) -> None:
        """Those that the worker does not restore are passed on all the same."""
        if self.carried is not None:
            header.MergeFrom(self.carried)
        self.carry.add_to(header)

    def reseed(self, seed: str) -> None:
        self.seed = seed
        if self._random is not None:
            self._random.seed(seed)

    def random(self) -> random.Random:
        self.check_writable()
        self._random = self._random or random.Random(self.seed)
        return self._random

    def now(self) -> Instant:
        self.has_asked = True
        return self.task_time

    def should_continue_as_new(self) -> bool:
        self.has_asked = True
        return self.is_told_to_continue

    def elapsed(self) -> float:
        (seconds, micros), began = divmod(self.now(), SECOND), self.first_event.event_time
        return seconds - began.seconds + (micros * 1000 - began.nanos) / 1e9

    def may_be_of_another_python(self) -> bool:
        """Whether a replay that has failed is worth another, by the other old rules."""
        return self.has_old_tasks and self.old_rules is BATCHED_HERE

    def is_closed(self) -> bool:
        return self.closing is not None and self.closing.is_sent

    def check_writable(self) -> None:
        if self.is_read_only:
            raise RuntimeError("a query or a validator can only read the workflow's state")

    def next_id(self) -> str:
        self.check_writable()
        self._last_id += 1
        return str(self._last_id)

    def start_timer(self, seconds: float, callback: Callback) -> Timer:
        timer = Timer(self, to_span(seconds, "the delay") or 1, callback)
        if self.is_replaying:
            timer.site = sites.caller()
        self.outbox.add(timer)
        return timer
