"""Namespaces: their settings, and that they share nothing."""

import pytest
from temporalio.api.operatorservice import v1 as operator
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import AlreadyExists, InvalidArgument, NotFound, WrongState
from tests.harness import NAMESPACE, Job, seconds


def register(engine, name, **settings):
    engine.call(api.RegisterNamespaceRequest(namespace=name, **settings))


def update(engine, **info):
    return engine.call(api.UpdateNamespaceRequest(namespace=NAMESPACE, update_info=info))


def test_ids_queues_lists_and_tokens_stay_in_their_namespace(engine):
    register(engine, "other")
    ours = engine.start(input="ours")
    engine.start("job", namespace="other", input="theirs")
    engine.start("extra", namespace="other")

    task = engine.poll()
    assert (task.input, engine.poll(), engine.list()) == ("ours", None, ["job"])
    with pytest.raises(NotFound):
        Job(engine, "other", "job", ours.run_id).describe()
    with pytest.raises(InvalidArgument, match="another namespace"):
        engine.call(
            api.RecordActivityTaskHeartbeatRequest(namespace="other", task_token=task.token)
        )


def test_a_namespace_is_registered_once_and_found_by_name_or_id(engine):
    register(engine, "billing", workflow_execution_retention_period=seconds(86400))
    with pytest.raises(AlreadyExists):
        register(engine, "billing")
    by_name = engine.call(api.DescribeNamespaceRequest(namespace="billing"))
    assert by_name.config.workflow_execution_retention_ttl.seconds == 86400
    assert engine.call(api.DescribeNamespaceRequest(id=by_name.namespace_info.id)) == by_name


def test_namespaces_are_listed_in_pages(engine):
    for name in ("é", "b", "A"):
        register(engine, name)
    first = engine.call(api.ListNamespacesRequest(page_size=2))
    last = engine.call(
        api.ListNamespacesRequest(page_size=2, next_page_token=first.next_page_token)
    )
    names = [entry.namespace_info.name for entry in (*first.namespaces, *last.namespaces)]
    assert (names, last.next_page_token) == (["A", "b", "default", "é"], b"")


def test_updates_merge_their_data_up_to_a_limit(engine):
    update(engine, description="Ours", data={"a": "x" * 40_000})
    with pytest.raises(InvalidArgument, match="size limit"):
        update(engine, data={"b": "x" * 40_000})
    info = update(engine, data={"c": "x"}).namespace_info
    assert (info.description, set(info.data)) == ("Ours", {"a", "c"})


def test_a_search_attribute_keeps_its_type_and_cannot_take_a_built_in_name(engine):
    def add(**types):
        engine.call(
            operator.AddSearchAttributesRequest(namespace=NAMESPACE, search_attributes=types)
        )

    for _ in range(2):
        add(Customer=2)
    with pytest.raises(AlreadyExists):
        add(Region=2, Customer=3)
    with pytest.raises(InvalidArgument, match="reserved"):
        add(TaskQueue=2)
    listed = engine.call(operator.ListSearchAttributesRequest(namespace=NAMESPACE))
    assert dict(listed.custom_attributes) == {"Customer": 2}


def test_a_deleted_namespace_leaves_nothing_for_the_next_of_its_name(engine, clock):
    register = api.RegisterNamespaceRequest(
        namespace="gone", workflow_execution_retention_period=seconds(86400)
    )
    engine.call(register)
    for number in range(120):
        engine.start(f"job{number}", namespace="gone")
    kept = engine.start("job0")

    engine.call(operator.DeleteNamespaceRequest(namespace="gone"))
    with pytest.raises(NotFound):
        engine.start(namespace="gone")
    clock.advance(10)
    engine.call(register)

    assert (engine.list(namespace="gone"), engine.poll(namespace="gone")) == ([], None)
    assert engine.drain() == [kept.id]
    with pytest.raises(WrongState):
        engine.call(operator.DeleteNamespaceRequest(namespace=NAMESPACE))
