"""One function for each API method: it checks the request, and says what the engine must do."""

from perdure.service import (
    activity_controls,
    activity_reads,
    activity_start,
    activity_tasks,
    leases,
    namespaces,
    queues,
    system,
    visibility,
)
from perdure.service.methods import METHODS, plan

__all__ = [
    "METHODS",
    "activity_controls",
    "activity_reads",
    "activity_start",
    "activity_tasks",
    "leases",
    "namespaces",
    "plan",
    "queues",
    "system",
    "visibility",
]
