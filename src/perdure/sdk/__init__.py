"""The native SDK. Its public names are those of the `perdure` package.

From the top: a `worker` runs functions, a `client` starts and follows them, and `workflow` is what
workflow code calls and runs in. All three read `definitions`, which the decorators make, and turn
values into payloads with `converter`. A package imports only those beneath it.
"""

from perdure.core.errors import (
    AlreadyExists,
    BadDatabase,
    Error,
    Exhausted,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    Unanswered,
    Unauthenticated,
    Unavailable,
    WrongState,
)
from perdure.runtime import Tls
from perdure.sdk.activity_context import Context, Info, context
from perdure.sdk.client.builds import BuildInfo, WorkerInfo
from perdure.sdk.client.client import Client, connect
from perdure.sdk.client.codec import Codec
from perdure.sdk.client.completion import Completion
from perdure.sdk.client.handle import Handle
from perdure.sdk.client.history import History
from perdure.sdk.client.schedule import Schedule
from perdure.sdk.client.schedule_handle import ScheduleHandle
from perdure.sdk.client.schedule_views import ScheduleDescription, ScheduledRun, ScheduleSummary
from perdure.sdk.client.sync import (
    SyncClient,
    SyncCompletion,
    SyncHandle,
    SyncScheduleHandle,
    connect_sync,
)
from perdure.sdk.client.views import Attempt, Description, DroppedSignals, Status, Summary
from perdure.sdk.definitions.functions import (
    Activity,
    Function,
    Workflow,
    activity,
    remote,
    workflow,
)
from perdure.sdk.definitions.limit import Limit, LimitInfo
from perdure.sdk.definitions.options import Retry
from perdure.sdk.errors import (
    BadValue,
    Cancelled,
    ExecutionError,
    Fail,
    Failed,
    NonDeterministic,
    Stopped,
    Stuck,
    Terminated,
    TimedOut,
    Unreadable,
)
from perdure.sdk.telemetry.metrics import Metrics
from perdure.sdk.worker import Worker
from perdure.sdk.worker.workflows.replay import replay
from perdure.sdk.workflow.guard import unchecked
from perdure.sdk.workflow.handles import External, StepHandle, external
from perdure.sdk.workflow.messages import Query, Signal, Update
from perdure.sdk.workflow.patches import patched, retire_patch
from perdure.sdk.workflow.verbs import (
    WorkflowInfo,
    continue_as_new,
    now,
    random,
    run,
    start,
    uuid,
    workflow_info,
)
from perdure.sdk.workflow.waiting import as_completed, sleep, until, wait

__all__ = [
    "Activity",
    "AlreadyExists",
    "Attempt",
    "BadDatabase",
    "BadValue",
    "BuildInfo",
    "Cancelled",
    "Client",
    "Codec",
    "Completion",
    "Context",
    "Description",
    "DroppedSignals",
    "Error",
    "ExecutionError",
    "Exhausted",
    "External",
    "Fail",
    "Failed",
    "Function",
    "Handle",
    "History",
    "Info",
    "InvalidArgument",
    "Limit",
    "LimitInfo",
    "Metrics",
    "NonDeterministic",
    "NotFound",
    "PermissionDenied",
    "Query",
    "Retry",
    "Schedule",
    "ScheduleDescription",
    "ScheduleHandle",
    "ScheduleSummary",
    "ScheduledRun",
    "Signal",
    "Status",
    "StepHandle",
    "Stopped",
    "Stuck",
    "Summary",
    "SyncClient",
    "SyncCompletion",
    "SyncHandle",
    "SyncScheduleHandle",
    "Terminated",
    "TimedOut",
    "Tls",
    "Unanswered",
    "Unauthenticated",
    "Unavailable",
    "Unreadable",
    "Update",
    "Worker",
    "WorkerInfo",
    "Workflow",
    "WorkflowInfo",
    "WrongState",
    "activity",
    "as_completed",
    "connect",
    "connect_sync",
    "context",
    "continue_as_new",
    "external",
    "now",
    "patched",
    "random",
    "remote",
    "replay",
    "retire_patch",
    "run",
    "sleep",
    "start",
    "unchecked",
    "until",
    "uuid",
    "wait",
    "workflow",
    "workflow_info",
]
