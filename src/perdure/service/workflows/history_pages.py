"""A place in a run's history, which is what a page token holds."""

import re
from typing import NamedTuple, Self

from temporalio.api.history.v1 import History

from perdure.core import ids
from perdure.core.errors import InvalidArgument
from perdure.core.workflow import history
from perdure.core.workflow.state import Workflow
from perdure.engine import Batch

_TOKEN = re.compile(rb"([0-9a-f-]{36})\.([1-9][0-9]{0,8})\.([0-9]{1,9})")


class Cursor(NamedTuple):
    run_id: str
    next_id: int
    until_id: int = 0  # a task's history ends with its own start

    @classmethod
    def read(cls, token: bytes) -> Self:
        match = _TOKEN.fullmatch(token)
        if match is None:
            raise InvalidArgument("malformed page token")
        return cls(ids.check_run_id(match[1].decode()), int(match[2]), int(match[3]))

    def token(self) -> bytes:
        return "{}.{}.{}".format(*self).encode()

    def fill(
        self,
        batch: Batch,
        workflow: Workflow,
        page: History,
        most: int,
        follow: bool = False,
        whole: bool = False,
    ) -> bytes:
        """Gives the next page's token, if there is one. To `follow` is to expect more."""
        page.SetInParent()
        end = min(self.until_id or workflow.next_event_id, workflow.next_event_id)
        whole = whole or self.until_id > 0  # a worker needs the large values, in any language
        next_id = history.read(batch, workflow, page, self.next_id, end, most, whole)
        if next_id < end or (follow and not workflow.closed_at):
            return self._replace(next_id=next_id).token()
        task = workflow.task
        if task is not None and task.unstored and not 0 < self.until_id <= task.scheduled_id:
            page.MergeFromString(task.unstored)
        return b""
