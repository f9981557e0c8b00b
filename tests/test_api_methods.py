"""Keeps docs/api-methods.md true. `python -m tests.test_api_methods` writes it."""

from pathlib import Path

from google.protobuf.message_factory import GetMessageClass

from perdure.server.unary import SERVICES
from perdure.service import METHODS

PAGE = Path(__file__).parents[1] / "docs" / "api-methods.md"
HEAD = """\
# Temporal's API methods

Perdure serves {served} of the {all} methods of Temporal's `WorkflowService` and `OperatorService`.
The others answer `UNIMPLEMENTED`, as does a request for something in the last column.
[Temporal's SDKs](temporal-sdks.md) sums this up by feature.

`python -m tests.test_api_methods` writes this page from the server's table of methods.

| Service | Method | Served | Except for |
|---|---|---|---|
"""
_STARTS = "A one-time versioning override; time skipping"
_SCHEDULES = "`timezone_data`; time skipping"
EXCEPTIONS = {
    "CreateSchedule": _SCHEDULES,
    "CreateWorkerDeploymentVersion": "Compute settings",
    "ExecuteMultiOperation": _STARTS,
    "SignalWithStartWorkflowExecution": _STARTS,
    "StartWorkflowExecution": _STARTS,
    "UpdateNamespace": "Promoting it",
    "UpdateSchedule": _SCHEDULES,
    "UpdateTaskQueueConfig": "Fairness and concurrency, on queues other than activities'",
    "UpdateWorkflowExecutionOptions": _STARTS,
}


def methods():
    return [method for service in SERVICES for method in service.methods]


def served():
    return {method.name for method in methods() if GetMessageClass(method.input_type) in METHODS}


def page():
    names = served()
    rows = [
        f"| {method.containing_service.name.removesuffix('Service')} | `{method.name}` "
        f"| {'Yes' if method.name in names else 'No'} | {EXCEPTIONS.get(method.name, '')} |\n"
        for method in sorted(methods(), key=lambda each: (each.name not in names, each.name))
    ]
    return HEAD.format(served=len(names), all=len(rows)) + "".join(rows).replace("|  |", "| |")


def test_the_page_is_what_the_server_serves():
    assert PAGE.read_text("utf-8") == page(), "run: python -m tests.test_api_methods"


def test_only_served_methods_have_exceptions():
    assert EXCEPTIONS.keys() <= served()


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
