"""Takes the steps of one trace on one server, over raw gRPC."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message
from temporalio.api.workflowservice import v1 as api

from interop.traces import steps, timers
from interop.traces.facts import Facts, Normaliser, Reply
from interop.traces.steps import Step

DESCRIBE = "DescribeActivityExecution"
PATIENCE_SECONDS = 30
# Outlasts an instant backoff, and keeps the steps apart on a clock that counts milliseconds.
GAP_SECONDS = 0.005
MADE_UP_TOKENS = {"junk": b"junk", "empty": b""}
MADE_UP_RUNS = {"junk": "junk", "unknown": "00000000-0000-4000-8000-000000000000"}


class Player:
    def __init__(self, channel: grpc.aio.Channel, name: str, short_seconds: float) -> None:
        self._service = api.WorkflowServiceStub(channel)
        self._name = name
        self._short_seconds = short_seconds
        self._normaliser = Normaliser()
        self._tokens: list[bytes] = []
        self._statuses: dict[str, int] = {}
        self._described = api.DescribeActivityExecutionResponse()
        self._described_at = 0.0
        self.info = self._described.info
        self.ready = False
        self.timer: float | None = None

    def blocks(self, step: Step) -> bool:
        """Whether the step has to sit out a timer, an empty long poll or background work."""
        if step.method == steps.POLL:
            return not self.ready
        if step.method == steps.OUTCOME:
            return timers.is_open(self.info)
        return step.method in (steps.WAIT, steps.LIST, steps.COUNT, steps.DELETE)

    async def take(self, step: Step) -> Facts:
        """Gives the facts of the step's reply and of a describe after it."""
        began, timer, blocks = time.time(), self.timer, self.blocks(step)
        self._normaliser.step_times.append(began)
        await asyncio.sleep(GAP_SECONDS)
        reply = await (self._wait() if step.method == steps.WAIT else self._send(step))
        await asyncio.sleep(GAP_SECONDS)
        described = await self._describe()
        if not blocks:
            # A poll sets its timers at pickup, any other step no sooner than it began.
            armed = max(began, timers.seconds(self.info.last_started_time))
            if time.time() >= min(timer or float("inf"), armed + self._short_seconds):
                raise timers.TooSlow(f"a timer may have fired during {step.method}")
        facts = self._normaliser.facts
        return facts("reply", reply or Empty()) | facts("describe", described)

    async def _send(self, step: Step) -> Reply:
        fields = dict(step.fields)
        if step.token:
            fields["task_token"] = look_up(step.token, self._tokens, MADE_UP_TOKENS)
        if step.run:
            fields["run_id"] = look_up(step.run, self._normaliser.runs, MADE_UP_RUNS)
        if step.method in (steps.LIST, steps.COUNT):
            await self._until(self._listing_is_current)
        if step.method in (steps.POLL, steps.OUTCOME) and self.blocks(step):
            # A task poll needs two seconds; the server answers a second before the deadline.
            fields["timeout"] = 1 + self._short_seconds
        reply = await self._call(step.method, **fields)
        if isinstance(reply, api.StartActivityExecutionResponse) and reply.started:
            self._normaliser.runs.append(reply.run_id)
        elif isinstance(reply, api.PollActivityTaskQueueResponse) and reply.task_token:
            self._tokens.append(reply.task_token)
        elif isinstance(reply, api.DeleteActivityExecutionResponse):
            run_id = fields.get("run_id") or self.info.run_id
            self._statuses.pop(run_id, None)
            await self._until(lambda: self._is_gone(run_id))
        return reply

    async def _wait(self) -> None:
        """Lets the short timers fire. One that never does shows up as a difference."""
        while timer := self.timer:
            if self._described_at < timer:
                await asyncio.sleep(timer - time.time())
            elif self._described_at < timer + PATIENCE_SECONDS / 2:
                token = self._described.long_poll_token
                await self._call(DESCRIBE, run_id=self.info.run_id, long_poll_token=token)
            else:
                break
            await self._describe()

    async def _describe(self) -> Reply:
        now = self._described_at = time.time()
        reply = await self._call(
            DESCRIBE,
            include_input=True,
            include_outcome=True,
            include_heartbeat_details=True,
            include_last_failure=True,
        )
        self._described = reply if isinstance(reply, Message) else type(self._described)()
        self.info = self._described.info
        self.ready = timers.is_ready(self.info, now)
        self.timer = timers.next_short_timer(self.info, now)
        if self.info.run_id:
            self._statuses[self.info.run_id] = self.info.status
        return reply

    async def _listing_is_current(self) -> bool:
        reply = await self._call(steps.LIST, query=f"TaskQueue = '{self._name}'")
        runs = getattr(reply, "executions", [])
        return {run.run_id: run.status for run in runs} == self._statuses

    async def _is_gone(self, run_id: str) -> bool:
        return not isinstance(await self._call(DESCRIBE, run_id=run_id), Message)

    async def _until(self, condition: Callable[[], Awaitable[bool]]) -> None:
        """Waits for work that has no long poll. Work never done shows up as a difference."""
        deadline = time.time() + PATIENCE_SECONDS
        while not await condition() and time.time() < deadline:
            await asyncio.sleep(0.1)

    async def _call(self, method: str, timeout: float = PATIENCE_SECONDS, **fields: Any) -> Reply:
        request = getattr(api, f"{method}Request")
        usual = {
            "namespace": "default",
            "activity_id": self._name,
            "task_queue": {"name": self._name},
        }
        usual = {
            key: value for key, value in usual.items() if key in request.DESCRIPTOR.fields_by_name
        }
        try:
            return await getattr(self._service, method)(request(**usual | fields), timeout=timeout)
        except grpc.aio.AioRpcError as error:
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                raise timers.TooSlow(f"{method} missed its deadline") from error
            if method == steps.POLL and error.code() == grpc.StatusCode.FAILED_PRECONDITION:
                raise timers.TooSlow("a poll arrived with too little time left") from error
            return error


def look_up(name: str, seen: list[Any], made_up: dict[Any, Any]) -> Any:
    if name in made_up or not seen:
        return made_up.get(name, made_up["junk"])
    return seen[-1] if name == "current" else seen[-2:][0]
