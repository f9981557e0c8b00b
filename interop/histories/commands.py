"""Draws a worker's answer to a workflow task: commands, update messages and query results."""

from datetime import timedelta

from google.protobuf.any_pb2 import Any as Packed
from google.protobuf.message import Message
from temporalio.api.enums import v1 as enums
from temporalio.api.update import v1 as update

from interop.histories.player import Task, sticky_queue
from interop.histories.run import Run
from interop.traces.dice import Dice, Fields, payload
from interop.traces.timers import INSTANT, LONG

ACTIVITIES = ["a", "b", "c"]
# Registered on both servers before a trace is played.
KEYWORDS = ["Colour", "Shape"]
CLOSING = ("complete", "fail", "cancel", "continue_as_new")

SPOILERS: dict[str, list[Fields]] = {
    "schedule_activity_task": [
        {"activity_id": ""},
        {"activity_type": None},
        {"task_queue": {"name": ""}},
        {"schedule_to_close_timeout": None, "start_to_close_timeout": None},
        {"heartbeat_timeout": -LONG},
        {"retry_policy": {"backoff_coefficient": 0.5}},
        {"task_queue": {"name": "/_sys/queue"}},
    ],
    "start_timer": [{"timer_id": ""}, {"start_to_fire_timeout": -LONG}],
    "cancel_timer": [{"timer_id": "unknown"}],
    "request_cancel_activity_task": [{"scheduled_event_id": 1}],
    "record_marker": [{"marker_name": ""}],
    "upsert_workflow_search_attributes": [
        {"search_attributes": None},
        {"search_attributes": {"indexed_fields": {"Unregistered": payload(b"1")}}},
    ],
    "modify_workflow_properties": [{"upserted_memo": None}],
    "start_child_workflow_execution": [
        {"workflow_id": ""},
        {"workflow_type": None},
        {"cron_schedule": "never"},
        {"workflow_run_timeout": -LONG},
    ],
    "signal_external_workflow_execution": [{"signal_name": ""}, {"execution": None}],
    "request_cancel_external_workflow_execution": [{"workflow_id": ""}, {"run_id": "junk"}],
    "fail_workflow_execution": [{"failure": None}],
    "continue_as_new_workflow_execution": [{"backoff_start_interval": -LONG}],
}


def command(kind: str, attributes: Fields) -> Fields:
    return {
        "command_type": f"COMMAND_TYPE_{kind.upper()}",
        f"{kind}_command_attributes": attributes,
    }


def activity_queue(workflow: str, activity: str) -> Fields:
    return {"name": f"{workflow}-{activity}"}


class Options(Dice):
    """What starting a workflow and answering its task have in common."""

    def _header(self) -> Fields | None:
        return self._mostly(None, {"fields": {"trace": self._payload()}})

    def _memo(self, *deletions: Fields) -> Fields:
        return {
            "fields": {self._one_of("note", "owner"): self._one_of(self._payload(), *deletions)}
        }

    def _keywords(self, *deletions: Fields) -> Fields:
        value = self._one_of(payload(b'"red"'), payload(b'"round"'), *deletions)
        return {"indexed_fields": {self._one_of(*KEYWORDS): value}}

    def _priority(self) -> Fields | None:
        return self._mostly(None, {"priority_key": 1}, {"fairness_key": "tenant"})

    def _metadata(self) -> Fields:
        return {"user_metadata": self._mostly(None, {"summary": self._payload()})}

    def _retry_policy(self) -> Fields:
        return {
            "initial_interval": self._mostly(INSTANT, LONG),
            "backoff_coefficient": self._one_of(0, 1),
            "maximum_attempts": self._one_of(0, 1, 2, 3),
            "non_retryable_error_types": self._one_of([], ["Listed"]),
        }

    def _failure(self) -> Fields:
        details = {"type": self._mostly("Flaky", "Listed"), "non_retryable": self._chance(0.1)}
        return {"message": "it broke", "application_failure_info": details}

    def _run_options(self) -> Fields:
        return {
            "workflow_type": {"name": self._one_of("order", "refund")},
            "input": self._payloads(),
            "workflow_task_timeout": timedelta(seconds=self._one_of(110, 120, 500)),
            "workflow_run_timeout": self._mostly(None, 5 * LONG, 20 * LONG),
            "retry_policy": self._mostly(None, self._retry_policy(), odds=0.6),
            "header": self._header(),
            "memo": self._mostly(None, self._memo()),
            "search_attributes": self._mostly(None, self._keywords()),
        }

    def _chain_options(self) -> Fields:
        return self._run_options() | {
            "workflow_execution_timeout": self._mostly(None, 10 * LONG),
            "workflow_id_reuse_policy": self._mostly(0, 1, 2, 3),
            "priority": self._priority(),
        }


class Worker(Options):
    def __init__(self, seed: int, workflows: list[str]) -> None:
        super().__init__(seed)
        self._workflows = workflows

    def answer(self, run: Run, task: Task, careful: bool) -> tuple[Fields, bool]:
        """Gives the request, and whether it starts a timer that will fire into the buffer.

        A careful answer is valid, leaves the run open and sets off nothing.
        """
        workflow = run.info.execution.workflow_id
        messages = self._update_messages(run, task)
        drafts = [
            ("protocol_message", {"message_id": message["id"]})
            for message in messages
            if not message["id"].endswith("reject")
        ]
        drafts += self._plain_commands(run, careful)
        ending = "none" if careful else self._weighted({"none": 5, "background": 3, "close": 1.3})
        if ending != "none":
            drafts.append(self._closing() if ending == "close" else self._background(run))
        if drafts and not careful and self._chance(0.1):
            kind, attributes = self._one_of(*drafts)
            attributes |= self._one_of(*SPOILERS.get(kind, [{}]))
        if ending == "close" and self._chance(0.05):
            drafts.append(("record_marker", {"marker_name": "too late"}))
        buffers_timer = (
            ending == "background" and drafts[-1][0] == "start_timer" and self._chance(0.4)
        )
        # A task that starts by itself would race with the work in the background.
        calm = ending == "none"
        sticky = {"worker_task_queue": sticky_queue(workflow), "schedule_to_start_timeout": LONG}
        forced = buffers_timer or (calm and self._chance(0.1))
        fields = {
            "commands": [command(*draft) | self._metadata() for draft in drafts],
            "messages": messages,
            "sticky_attributes": sticky if calm and self._chance(0.4) else None,
            "return_new_workflow_task": forced or (calm and self._chance(0.4)),
            "force_create_new_workflow_task": forced,
            "sdk_metadata": self._mostly(None, {"core_used_flags": [1]}),
            "query_results": self._query_result() if task.queries else None,
        }
        return {name: value for name, value in fields.items() if value}, buffers_timer

    def _plain_commands(self, run: Run, careful: bool) -> list[tuple[str, Fields]]:
        """Commands that are carried out within the call. At most one of each kind."""
        drafts = []
        if self._chance(0.45) and (activity := self._activity(run, careful)):
            drafts.append(("schedule_activity_task", activity))
        if self._chance(0.2) and not (careful and "t" in run.timers()):
            drafts.append(("start_timer", {"timer_id": "t", "start_to_fire_timeout": LONG}))
        if run.timers() and self._chance(0.4):
            drafts.append(("cancel_timer", {"timer_id": self._one_of(*run.timers())}))
        if not careful and (scheduled := run.find("activity_task_scheduled")):
            pending = {activity.activity_id for activity in run.activities}
            event_id = self._one_of(*list(scheduled)[-2:])
            if self._chance(0.35 if scheduled[event_id].activity_id in pending else 0.08):
                drafts.append(("request_cancel_activity_task", {"scheduled_event_id": event_id}))
        if self._chance(0.1):
            marker = {"marker_name": "patch", "details": {"id": {"payloads": [self._payload()]}}}
            extras = {"header": self._header(), "failure": self._mostly(None, self._failure())}
            drafts.append(("record_marker", marker | extras))
        deletion = self._one_of({"metadata": {"encoding": b"binary/null"}}, payload(b"[]"))
        if self._chance(0.1):
            keywords = {"search_attributes": self._keywords(deletion)}
            drafts.append(("upsert_workflow_search_attributes", keywords))
        if self._chance(0.1):
            drafts.append(("modify_workflow_properties", {"upserted_memo": self._memo(deletion)}))
        self._random.shuffle(drafts)
        return drafts

    def _activity(self, run: Run, careful: bool) -> Fields | None:
        taken = {activity.activity_id for activity in run.activities}
        name = self._one_of(*ACTIVITIES)
        if name in taken and (careful or self._chance(0.8)):
            return None
        eager = self._chance(0.3)
        # Multiples of 2.5 hours never tie with a backoff, which lasts whole hours.
        timeouts = self._one_of(
            {"start_to_close_timeout": 2.5 * LONG},
            {"schedule_to_close_timeout": 7.5 * LONG},
            {"schedule_to_close_timeout": LONG / 2, "start_to_close_timeout": 2.5 * LONG},
        )
        optional = self._one_of("heartbeat_timeout", "schedule_to_start_timeout")
        timeouts |= self._mostly({}, {optional: 2.5 * LONG})
        if not eager and self._chance(0.15):
            timeouts[self._one_of("heartbeat_timeout", "start_to_close_timeout")] = INSTANT
        return timeouts | {
            "activity_id": name,
            "activity_type": {"name": "resize"},
            "task_queue": activity_queue(run.info.execution.workflow_id, name),
            "input": self._payloads(),
            "header": self._header(),
            "retry_policy": self._retry_policy(),
            "priority": self._priority(),
            "request_eager_execution": eager,
        }

    def _background(self, run: Run) -> tuple[str, Fields]:
        """A command that the server finishes after it has replied."""
        own = self._workflows.index(run.info.execution.workflow_id)
        juniors = self._workflows[own + 1 :]
        target = self._mostly(self._one_of(*self._workflows), "nobody", odds=0.9)
        external = {"child_workflow_only": self._chance(0.2), "control": self._mostly("", "note")}
        match self._weighted(
            {"child": 4 * bool(juniors), "timer": 2, "late": 1, "signal": 2, "cancel": 1}
        ):
            case "child":
                child = self._one_of(*juniors)
                return "start_child_workflow_execution", self._chain_options() | {
                    "workflow_id": child,
                    "task_queue": {"name": child},
                    "parent_close_policy": self._one_of(0, 1, 2, 3),
                }
            case "timer":
                name = f"after-{len(run.events)}"
                return "start_timer", {"timer_id": name, "start_to_fire_timeout": INSTANT}
            case "late":
                timeout = self._one_of("schedule_to_start_timeout", "schedule_to_close_timeout")
                return "schedule_activity_task", {
                    "activity_id": "late",
                    "task_queue": {"name": "unattended"},
                    "activity_type": {"name": "resize"},
                    "start_to_close_timeout": LONG,
                    timeout: INSTANT,
                }
            case "signal":
                return "signal_external_workflow_execution", external | {
                    "execution": {"workflow_id": target},
                    "signal_name": "nudge",
                    "input": self._payloads(),
                    "header": self._header(),
                }
        return "request_cancel_external_workflow_execution", external | {
            "workflow_id": target,
            "reason": self._one_of("", "obsolete"),
        }

    def _closing(self) -> tuple[str, Fields]:
        verb = self._one_of(*CLOSING, "fail")
        successor = self._run_options() | {"backoff_start_interval": self._mostly(None, LONG)}
        inherited = self._one_of("workflow_type", "workflow_task_timeout", "input")
        return f"{verb}_workflow_execution", {
            "complete": {"result": self._payloads()},
            "fail": {"failure": self._failure()},
            "cancel": {"details": self._payloads()},
            "continue_as_new": successor | {inherited: None},
        }[verb]

    def _update_messages(self, run: Run, task: Task) -> list[Fields]:
        messages = []
        finished = [name for name in run.open_updates() if self._chance(0.5)]
        for message in task.messages:
            name = message.protocol_instance_id
            message.body.Unpack(request := update.Request())
            verdict = self._weighted({"accepted": 6, "rejected": 3, "ignored": 1})
            about = {
                f"{verdict}_request_message_id": message.id,
                f"{verdict}_request_sequencing_event_id": message.event_id,
                f"{verdict}_request": request,
            }
            if verdict == "accepted":
                messages.append(_message(name, "accept", update.Acceptance(**about)))
                finished += self._one_of([], [name])
            elif verdict == "rejected":
                rejection = update.Rejection(**about, failure=self._failure())
                messages.append(_message(name, "reject", rejection))
        for name in finished:
            outcome = self._mostly(
                {"success": {"payloads": [self._payload()]}}, {"failure": self._failure()}
            )
            response = update.Response(meta={"update_id": name}, outcome=outcome)
            messages.append(_message(name, "respond", response))
        return messages

    def _query_result(self) -> Fields:
        return self._mostly(
            {
                "result_type": enums.QueryResultType.QUERY_RESULT_TYPE_ANSWERED,
                "answer": {"payloads": [self._payload()]},
            },
            {
                "result_type": enums.QueryResultType.QUERY_RESULT_TYPE_FAILED,
                "error_message": "no such query",
            },
        )


def _message(update_id: str, verb: str, body: Message) -> Fields:
    (packed := Packed()).Pack(body)
    return {"id": f"{update_id}/{verb}", "protocol_instance_id": update_id, "body": packed}
