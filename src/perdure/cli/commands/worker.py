from typing import Annotated

from cyclopts import Parameter

from perdure.cli.commands.options import Codec, Database, LogFormat, LogLevel, Namespace


def worker(
    *modules: Annotated[str, Parameter(env_var="PERDURE_MODULES")],
    flows: Annotated[bool, Parameter(env_var="PERDURE_FLOWS")] = False,
    db: Database = "perdure.db",
    namespace: Namespace = "default",
    codec: Codec = None,
    concurrency: Annotated[int | None, Parameter(env_var="PERDURE_CONCURRENCY")] = None,
    threads: Annotated[int | None, Parameter(env_var="PERDURE_THREADS")] = None,
    grace: Annotated[float, Parameter(env_var="PERDURE_GRACE")] = 30,
    processes: Annotated[int | None, Parameter(env_var="PERDURE_PROCESSES")] = None,
    metrics_port: Annotated[int | None, Parameter(env_var="PERDURE_METRICS_PORT")] = None,
    metrics_host: Annotated[str, Parameter(env_var="PERDURE_METRICS_HOST")] = "127.0.0.1",
    reload: Annotated[bool, Parameter(env_var="PERDURE_RELOAD")] = False,
    log_format: LogFormat = "text",
    log_level: LogLevel = "info",
) -> None:
    """Run the activities and workflows of some modules.

    Parameters
    ----------
    modules
        Modules, such as `app.jobs`, or files, such as `jobs.py`. `app.jobs:setup` names a
        context manager that yields a list of functions, modules or objects.
    flows
        Also run the flows that are published, now or later.
    db
        The database, or a server: `grpc://host:port`, or `grpcs://host:port` for TLS.
    namespace
        The namespace to work in.
    concurrency
        How many activities of each queue run at once. By default 100.
    threads
        How many of those may be plain `def` ones. By default 20, or --concurrency if it is given.
    grace
        Seconds that running activities get to finish, on SIGTERM or Ctrl-C.
    processes
        How many activities with executor="process" run at once. By default, one for each core.
    metrics_port
        Serve Prometheus metrics at /metrics, and probes at /health and /live, on this port.
    metrics_host
        The address that metrics are served on, to anyone who can reach it.
    reload
        For development: start again whenever a Python file changes.
    """
    from perdure.cli import logs

    logs.configure(log_format, log_level)
    if reload:
        from perdure.cli import reloading

        if not reloading.is_child():
            reloading.supervise(modules)
            return
    from perdure.cli import session
    from perdure.cli.working import work

    session.use_codec(codec)
    work(
        modules,
        db,
        namespace,
        concurrency,
        grace,
        processes,
        metrics_port,
        metrics_host,
        flows,
        threads,
    )
