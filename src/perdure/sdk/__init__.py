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
from perdure.sdk.client.resuming import ResumeReport
from perdure.sdk.client.schedule_handle import ScheduleHandle
from perdure.sdk.client.schedule_views import ScheduleDescription, ScheduledRun, ScheduleSummary
from perdure.sdk.client.streams import Chunk, LogLine
from perdure.sdk.client.sync import (
    SyncClient,
    SyncCompletion,
    SyncHandle,
    SyncScheduleHandle,
    connect_sync,
)
from perdure.sdk.client.views import Attempt, Description, DroppedSignals, Status, Summary
from perdure.sdk.converter.values import is_value
from perdure.sdk.definitions.failure import Failure
from perdure.sdk.definitions.functions import (
    Activity,
    Bundle,
    Function,
    Workflow,
    activity,
    remote,
    workflow,
)
from perdure.sdk.definitions.items import Item, call
from perdure.sdk.definitions.limit import Limit, LimitInfo
from perdure.sdk.definitions.options import Retry
from perdure.sdk.definitions.schedule import Schedule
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
from perdure.sdk.worker.middleware import Call
from perdure.sdk.worker.workflows.replay import replay
from perdure.sdk.workflow.guard import unchecked
from perdure.sdk.workflow.handles import External, StepHandle, external
from perdure.sdk.workflow.mapping import map
from perdure.sdk.workflow.messages import Query, Signal, Update
from perdure.sdk.workflow.patches import patched, retire_patch
from perdure.sdk.workflow.properties import set_memo, set_search_attributes
from perdure.sdk.workflow.streams import Stream
from perdure.sdk.workflow.verbs import (
    WorkflowInfo,
    continue_as_new,
    fail_on,
    in_workflow,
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
    "Bundle",
    "Call",
    "Cancelled",
    "Chunk",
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
    "Failure",
    "Function",
    "Handle",
    "History",
    "Info",
    "InvalidArgument",
    "Item",
    "Limit",
    "LimitInfo",
    "LogLine",
    "Metrics",
    "NonDeterministic",
    "NotFound",
    "PermissionDenied",
    "Query",
    "ResumeReport",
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
    "Stream",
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
    "call",
    "connect",
    "connect_sync",
    "context",
    "continue_as_new",
    "external",
    "fail_on",
    "in_workflow",
    "is_value",
    "map",
    "now",
    "patched",
    "random",
    "remote",
    "replay",
    "retire_patch",
    "run",
    "set_memo",
    "set_search_attributes",
    "sleep",
    "start",
    "unchecked",
    "until",
    "uuid",
    "wait",
    "workflow",
    "workflow_info",
]
