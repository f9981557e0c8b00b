"""What all stored state has in common.

Records are immutable, and are stored as arrays of their fields: add fields at the end, with a
default. A rule's effects are not listed but derived. The store compares a record's timer, its
place in a queue and its lease before and after, and changes its indexes to match.
"""

from typing import Any, ClassVar, TypeAlias

from msgspec import Struct
from temporalio.api.enums.v1 import TaskQueueType

from perdure.core.time import Instant

ACTIVITY_QUEUE: int = TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY
WORKFLOW_QUEUE: int = TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW
# Namespace, name and one of those types.
QueueKey: TypeAlias = tuple[str, str, int]
# Where a task waits: its queue, then what orders the queue (priority, due time, record key),
# then its route.
Place: TypeAlias = tuple[QueueKey, int, Instant, int, str]


class Value(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """A part of a record."""


class Record(Value, frozen=True):
    key: Any  # unique among records of all kinds

    def wake_at(self) -> Instant:
        """When a timer must look at this record, or 0."""
        return 0

    def place(self) -> Place | None:
        """Where this record waits for a worker, if it does."""
        return None

    def waiting_since(self) -> Instant:
        """For a record that has a place."""
        place = self.place()
        return place[2] if place else 0

    def held_by(self) -> int:
        """The key of the lease that this record is on, or 0."""
        return 0

    def is_hot(self) -> bool:
        """Whether a call for this record is due soon, so that it is worth keeping in memory."""
        return False


class Labelled(Record, frozen=True):
    """A kind of record that shares a table with other kinds. Its key begins with its label."""

    LABEL: ClassVar[str]
    key: tuple[str, Any, str]


class Document(Labelled, frozen=True):
    """Something with a name in a namespace. A new kind needs no change to the store."""

    key: tuple[str, str, str]

    @classmethod
    def key_for(cls, namespace: str, name: str) -> tuple[str, str, str]:
        return cls.LABEL, namespace, name


class Part(Labelled, frozen=True):
    """Something with a name in a workflow's run, kept apart so that the run stays small."""

    key: tuple[str, int, str]

    @classmethod
    def key_for(cls, workflow: int, name: str | int) -> tuple[str, int, str]:
        return cls.LABEL, workflow, str(name)
