"""The options that several commands have."""

from typing import Annotated, Literal

from cyclopts import Parameter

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
