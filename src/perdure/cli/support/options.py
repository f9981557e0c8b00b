"""The options that several commands have."""

from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Group, Parameter

Database = Annotated[str, Parameter(env_var="PERDURE_URL")]
Namespace = Annotated[str, Parameter(env_var="PERDURE_NAMESPACE")]
Codec = Annotated[
    str | None,
    Parameter(env_var="PERDURE_CODEC", help="The codec of values, as module:attribute."),
]
LogFormat = Annotated[
    Literal["text", "json"],
    Parameter(env_var="PERDURE_LOG_FORMAT", help="Lines for people, or one JSON object a line."),
]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"],
    Parameter(env_var="PERDURE_LOG_LEVEL", help="The least severe messages that are logged."),
]
ConsolePort = Annotated[
    int,
    Parameter(
        name=("--port", "--http-port"),
        env_var="PERDURE_HTTP_PORT",
        help="The console's port, on this machine only. 0 picks a free one.",
    ),
]
Kind = Literal["activity", "workflow"]
Values = Annotated[str, Parameter(help="The arguments. Each is JSON, or else text.")]
Value = Annotated[str | None, Parameter(help="JSON, or else text.")]
InputFiles = Annotated[
    tuple[str, ...],
    Parameter(
        allow_leading_hyphen=True,
        show_default=False,
        help="A JSON file that holds one argument, or - for standard input. Can be repeated.",
    ),
]
InputFile = Annotated[
    str | None,
    Parameter(
        allow_leading_hyphen=True, help="A JSON file with the value, or - for standard input."
    ),
]
Id = Annotated[str, Parameter(help="Its id.")]
Ids = Annotated[str, Parameter(help="Their ids. Or choose them with a filter.")]
RunId = Annotated[str | None, Parameter(help="An earlier run, in place of the id's latest.")]
Reason = Annotated[str, Parameter(help="Why, for the record.", show_default=False)]
Rate = Annotated[float, Parameter(help="With a filter, at most this many a second.")]
Yes = Annotated[bool, Parameter(name=("--yes", "-y"), help="Do not ask first.")]


_CONNECTION = Parameter(name="*", group=Group("Connection and output", sort_key=9))


@_CONNECTION
@dataclass(frozen=True, kw_only=True)
class Place:
    db: Annotated[Database, Parameter(help="The database, or grpc://host:port.")] = "perdure.db"
    json: Annotated[bool, Parameter(env_var="PERDURE_JSON", help="Print JSON, for scripts.")] = (
        False
    )


@_CONNECTION
@dataclass(frozen=True, kw_only=True)
class Common(Place):
    namespace: Annotated[Namespace, Parameter(help="The namespace.")] = "default"
    codec: Codec = None


@Parameter(name="*", group=Group("Filter", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Selection:
    filter: Annotated[
        str | None, Parameter(help="""A condition, such as "StartTime < '2030-01-01T00:00:00Z'".""")
    ] = None
    status: Annotated[
        Literal[
            "running",
            "paused",
            "completed",
            "failed",
            "canceled",
            "terminated",
            "timed-out",
            "continued-as-new",
        ]
        | None,
        Parameter(help="Only those with this status."),
    ] = None
    type: Annotated[str | None, Parameter(help="Only those of this function.")] = None
    queue: Annotated[str | None, Parameter(help="Only those on this queue.")] = None
    error: Annotated[
        str | None, Parameter(help="Only those in this error group, as `errors` prints it.")
    ] = None
    in_workflow: Annotated[
        bool, Parameter(help="Workflows' open activities, in place of standalone ones.")
    ] = False


@Parameter(name="*", group=Group("Options of the call, with durations such as 90s or 1h30m"))
@dataclass(frozen=True, kw_only=True)
class CallOptions:
    priority: Annotated[int | None, Parameter(help="From 1, which goes first, to 5.")] = None
    max_attempts: Annotated[int | None, Parameter(help="0 is no limit.")] = None
    retry_initial: Annotated[str | None, Parameter(help="The wait after the first failure.")] = None
    start_to_close: Annotated[str | None, Parameter(help="For one attempt or run.")] = None
    schedule_to_close: Annotated[str | None, Parameter(help="For all of them.")] = None
    schedule_to_start: Annotated[str | None, Parameter(help="For an activity's wait.")] = None
    heartbeat: Annotated[str | None, Parameter(help="For an activity's silence.")] = None


@Parameter(name="*", group=Group("Labels, each as NAME=VALUE, where a value is JSON or else text"))
@dataclass(frozen=True, kw_only=True)
class Labels:
    search_attribute: Annotated[
        tuple[str, ...], Parameter(show_default=False, help="For filters. Can be repeated.")
    ] = ()
    memo: Annotated[
        tuple[str, ...], Parameter(show_default=False, help="For a workflow. Can be repeated.")
    ] = ()


USUAL, HERE, EVERYTHING, NO_OPTIONS = Common(), Place(), Selection(), CallOptions()
NO_LABELS = Labels()
Cores = Annotated[
    int,
    Parameter(
        env_var="PERDURE_CORES",
        help="Run this many processes. Those after the first use the next HTTP or metrics ports.",
    ),
]
