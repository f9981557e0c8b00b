"""Log records name the attempt or the workflow that made them, and a replay's are silent.

The factory of records is wrapped only while such code runs.
"""

import logging
import threading
from collections.abc import Callable
from typing import Any

from perdure.sdk import activity_context
from perdure.sdk.event_loop.loop import running

_lock = threading.Lock()
_users = 0


class _Factory:
    def __init__(self, inner: Callable[..., logging.LogRecord]) -> None:
        self.inner = inner

    def __call__(self, *args: Any, **kwargs: Any) -> logging.LogRecord:
        record = self.inner(*args, **kwargs)
        if (loop := running()) is not None:
            run: Any = loop.run
            attempt = run.first_event.workflow_execution_started_event_attributes.attempt
            _name(record, run.id, run.workflow.name, attempt, run.id)
            if run.is_replaying:
                record.levelno = logging.NOTSET - 1  # below the level of any handler
        elif (context := activity_context.current.get()) is not None:
            task = context._task
            _name(record, task.id, task.type, task.attempt, task.workflow and task.workflow.id)
        return record


def _name(record: logging.LogRecord, id: str, name: str, attempt: int, workflow_id: object) -> None:
    vars(record).update(perdure_id=id, perdure_name=name, perdure_attempt=attempt)
    if workflow_id:
        vars(record)["perdure_workflow_id"] = workflow_id


def engage() -> None:
    global _users
    with _lock:
        _users += 1
        if type(now := logging.getLogRecordFactory()) is not _Factory:
            logging.setLogRecordFactory(_Factory(now))


def release() -> None:
    global _users
    with _lock:
        _users -= 1
        if not _users and isinstance(now := logging.getLogRecordFactory(), _Factory):
            logging.setLogRecordFactory(now.inner)
