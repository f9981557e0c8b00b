"""The native SDK. Its public names are those of the `perdure` package."""

from perdure.core.errors import (
    AlreadyExists,
    BadDatabase,
    Error,
    Exhausted,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    Unauthenticated,
    Unavailable,
    WrongState,
)
from perdure.runtime import Tls
from perdure.sdk.activity_context import Context, Info, context
from perdure.sdk.client import Client, connect
from perdure.sdk.completion import Completion
from perdure.sdk.errors import (
    BadValue,
    Cancelled,
    ExecutionError,
    Fail,
    Failed,
    Stopped,
    Terminated,
    TimedOut,
)
from perdure.sdk.functions import Activity, Function, activity, remote
from perdure.sdk.handle import Handle
from perdure.sdk.metrics import Metrics
from perdure.sdk.options import Retry
from perdure.sdk.sync import SyncClient, SyncCompletion, SyncHandle, connect_sync
from perdure.sdk.views import Attempt, Description, Status, Summary
from perdure.sdk.worker import Worker

__all__ = [
    "Activity",
    "AlreadyExists",
    "Attempt",
    "BadDatabase",
    "BadValue",
    "Cancelled",
    "Client",
    "Completion",
    "Context",
    "Description",
    "Error",
    "ExecutionError",
    "Exhausted",
    "Fail",
    "Failed",
    "Function",
    "Handle",
    "Info",
    "InvalidArgument",
    "Metrics",
    "NotFound",
    "PermissionDenied",
    "Retry",
    "Status",
    "Stopped",
    "Summary",
    "SyncClient",
    "SyncCompletion",
    "SyncHandle",
    "Terminated",
    "TimedOut",
    "Tls",
    "Unauthenticated",
    "Unavailable",
    "Worker",
    "WrongState",
    "activity",
    "connect",
    "connect_sync",
    "context",
    "remote",
]
