"""What each kind of key may call, over every method that there is."""

import pytest
from google.protobuf import message_factory
from temporalio.api.operatorservice.v1 import DeleteNamespaceRequest
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import PermissionDenied
from perdure.protocol import keys, messages
from perdure.server.access import READS, Grant
from perdure.server.unary import SERVICES

REQUESTS = [message_factory.GetMessageClass(m.input_type) for s in SERVICES for m in s.methods]
MINE = Grant("mine")


def is_allowed(grant, request):
    try:
        grant.permit(request)
    except PermissionDenied:
        return False
    return True


def test_key_for_a_namespace_can_do_nothing_without_naming_it():
    allowed = {kind.__name__ for kind in REQUESTS if is_allowed(MINE, kind())}
    named = [kind for kind in REQUESTS if "namespace" in kind.DESCRIPTOR.fields_by_name]

    assert allowed == {
        "GetClusterInfoRequest",
        "GetSearchAttributesRequest",
        "GetSystemInfoRequest",
        "ListNamespacesRequest",
    }
    assert not [kind for kind in named if is_allowed(MINE, kind(namespace="theirs"))]


def test_reads_are_methods_that_exist_and_take_no_task():
    assert {kind.__name__ for kind in (*REQUESTS, *messages.Message.__subclasses__())} >= READS
    assert not [name for name in READS if name.startswith("Poll") and "Task" in name]


def test_method_added_later_is_a_write_within_one_namespace():
    class ListSomethingNew(messages.Struct):
        namespace: str

    assert is_allowed(MINE, ListSomethingNew("mine"))
    assert not is_allowed(MINE, ListSomethingNew("theirs"))
    assert not is_allowed(Grant(read_only=True), ListSomethingNew("mine"))


@pytest.mark.parametrize(
    "request_",
    [
        api.RegisterNamespaceRequest(namespace="mine"),
        DeleteNamespaceRequest(namespace="mine"),
        keys.CreateKey("0" * 12, b"", "name", "mine", False),
        keys.RevokeKey("0" * 12),
        keys.ListKeys(),
    ],
    ids=lambda request: type(request).__name__,
)
def test_only_a_full_key_for_all_manages_keys_and_namespaces(request_):
    grants = [Grant(), Grant(read_only=True), MINE]

    assert [is_allowed(grant, request_) for grant in grants] == [True, False, False]


@pytest.mark.parametrize(("namespace", "expected"), [("mine", True), ("", True), ("theirs", False)])
@pytest.mark.parametrize(
    "command",
    [
        "start_child_workflow_execution",
        "signal_external_workflow_execution",
        "request_cancel_external_workflow_execution",
    ],
)
def test_commands_stay_in_the_namespace(command, namespace, expected):
    commands = [{}, {f"{command}_command_attributes": {"namespace": namespace}}]
    request = api.RespondWorkflowTaskCompletedRequest(namespace="mine", commands=commands)

    assert is_allowed(MINE, request) is expected


def test_nested_requests_stay_in_the_namespace():
    def multi(namespace):
        operations = [{"start_workflow": {}}, {"update_workflow": {"namespace": namespace}}]
        return api.ExecuteMultiOperationRequest(namespace="mine", operations=operations)

    def run(namespace):
        return messages.RunWorkflow(api.StartWorkflowExecutionRequest(namespace=namespace))

    assert MINE.permit(multi("mine")).operations[0].start_workflow.namespace == "mine"
    assert not is_allowed(MINE, multi("theirs"))
    assert [is_allowed(MINE, run(name)) for name in ("mine", "", "theirs")] == [True, False, False]


def test_failure_may_tell_of_another_namespace():
    failure = {"child_workflow_execution_failure_info": {"namespace": "theirs"}}

    assert is_allowed(MINE, api.RespondWorkflowTaskFailedRequest(namespace="mine", failure=failure))
