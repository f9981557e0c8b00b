"""Namespaces and their custom search attributes."""

import uuid
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace
from temporalio.api.enums.v1 import IndexedValueType, NamespaceState
from temporalio.api.errordetails.v1 import NamespaceAlreadyExistsFailure
from temporalio.api.namespace.v1 import NamespaceConfig, NamespaceInfo
from temporalio.api.operatorservice import v1 as operator
from temporalio.api.replication.v1 import ClusterReplicationConfig, NamespaceReplicationConfig
from temporalio.api.workflowservice import v1 as api

from perdure.core import limits, search_attributes
from perdure.core.errors import AlreadyExists, InvalidArgument, NotFound, Unimplemented, WrongState
from perdure.core.namespace import Namespace
from perdure.core.time import duration, read_span
from perdure.engine import Batch, Operation, retention
from perdure.service import listing, lookup
from perdure.service.namespaces import system

_MOST_ATTRIBUTES = 1000
_NAME_BYTES = 255  # it shares a row of PostgreSQL's indexes with two other names
_SETTINGS_BYTES = 64 * 1024


def ensure(name: str) -> Operation:
    def step(batch: Batch) -> bool:
        if batch.get(Namespace, name) is None:
            batch.put(Namespace(name, _new_id(batch)))
        return True

    return Operation(step)


def register_namespace(request: api.RegisterNamespaceRequest) -> Operation:
    name = limits.check_name("namespace", request.namespace)
    limits.check_size("a namespace's name", len(name.encode()), _NAME_BYTES)
    limits.check_size("a namespace's settings", request.ByteSize(), _SETTINGS_BYTES)
    kept_for = read_span(request.workflow_execution_retention_period, "retention")
    if request.is_global_namespace:
        raise InvalidArgument("global namespaces are not supported")

    def step(batch: Batch) -> api.RegisterNamespaceResponse:
        if (taken := batch.get(Namespace, name)) is not None:
            if taken.is_deleted:
                raise WrongState(f"the namespace {name} is still being deleted; try again soon")
            raise AlreadyExists(
                f"Namespace {name} already exists.", NamespaceAlreadyExistsFailure()
            )
        about = request.description, request.owner_email, dict(request.data)
        batch.put(namespace := Namespace(name, _new_id(batch), kept_for, *about))
        retention.apply(batch, namespace)
        return api.RegisterNamespaceResponse()

    return Operation(step)


def find(batch: Batch, name: str, id: str) -> Namespace:
    """By either, even if it is being deleted."""
    if name:
        found = batch.get(Namespace, limits.check_name("namespace", name))
    else:
        found = next((one for one in batch.all(Namespace) if one.id == id), None)
    return found or lookup.namespace(batch, name or id)


def shown_name(namespace: Namespace) -> str:
    return namespace.key + f"-deleted-{namespace.id[:5]}" * namespace.is_deleted


def describe_namespace(request: api.DescribeNamespaceRequest) -> Operation:
    def step(batch: Batch) -> api.DescribeNamespaceResponse:
        if request.namespace:
            return api.DescribeNamespaceResponse(
                **_view(lookup.namespace(batch, request.namespace))
            )
        return api.DescribeNamespaceResponse(**_view(find(batch, "", request.id)))

    return Operation(step)


def list_namespaces(request: api.ListNamespacesRequest) -> Operation:
    size = listing.page_size(request.page_size)

    def step(batch: Batch) -> api.ListNamespacesResponse:
        with_deleted = request.namespace_filter.include_deleted
        everything = [one for one in batch.all(Namespace) if with_deleted or not one.is_deleted]
        rest = [n for n in everything if n.key.encode() > request.next_page_token]
        return api.ListNamespacesResponse(
            namespaces=[api.DescribeNamespaceResponse(**_view(n)) for n in rest[:size]],
            next_page_token=rest[size - 1].key.encode() if len(rest) > size else b"",
        )

    return Operation(step)


def update_namespace(request: api.UpdateNamespaceRequest) -> Operation:
    limits.check_size("a namespace's settings", request.ByteSize(), _SETTINGS_BYTES)
    info, changes = request.update_info, dict[str, Any]()
    if request.promote_namespace:
        raise Unimplemented("Perdure does not implement promoting a namespace")
    if info.state == NamespaceState.NAMESPACE_STATE_DELETED:
        raise InvalidArgument("a namespace is deleted with DeleteNamespace")
    if info.state:
        changes["is_deprecated"] = info.state == NamespaceState.NAMESPACE_STATE_DEPRECATED
    if request.config.HasField("workflow_execution_retention_ttl"):
        kept_for = request.config.workflow_execution_retention_ttl
        changes["retention"] = read_span(kept_for, "retention")

    def edit(old: Namespace) -> Namespace:
        data = {**old.data, **info.data}
        size = NamespaceInfo(data=data).ByteSize()
        limits.check_size("a namespace's data", size, _SETTINGS_BYTES)
        return replace(
            old,
            description=info.description or old.description,
            owner_email=info.owner_email or old.owner_email,
            data=data,
            **changes,
        )

    return _edit(request.namespace, edit, lambda new: api.UpdateNamespaceResponse(**_view(new)))


def deprecate_namespace(request: api.DeprecateNamespaceRequest) -> Operation:
    reply = api.DeprecateNamespaceResponse()
    return _edit(request.namespace, lambda old: replace(old, is_deprecated=True), lambda _: reply)


def add_search_attributes(request: operator.AddSearchAttributesRequest) -> Operation:
    for name, kind in request.search_attributes.items():
        if limits.check_name("a search attribute's name", name) in listing.SYSTEM_ATTRIBUTES:
            raise InvalidArgument(f"search attribute {name} is reserved")
        if kind not in search_attributes.TYPE_NAMES:
            raise InvalidArgument(f"search attribute {name} needs a type")

    def edit(old: Namespace) -> Namespace:
        merged = {**request.search_attributes, **old.search_attributes}
        for name, kind in request.search_attributes.items():
            if merged[name] != kind:
                raise AlreadyExists(f"search attribute {name} already exists, with another type")
        if len(merged) > _MOST_ATTRIBUTES:
            raise InvalidArgument(f"a namespace has at most {_MOST_ATTRIBUTES} search attributes")
        return replace(old, search_attributes=merged)

    return _edit(request.namespace, edit, lambda _: operator.AddSearchAttributesResponse())


def remove_search_attributes(request: operator.RemoveSearchAttributesRequest) -> Operation:
    def edit(old: Namespace) -> Namespace:
        kept = dict(old.search_attributes)
        for name in request.search_attributes:
            if kept.pop(name, None) is None:
                raise NotFound(f"search attribute {name[:1000]} does not exist")
        return replace(old, search_attributes=kept)

    return _edit(request.namespace, edit, lambda _: operator.RemoveSearchAttributesResponse())


def list_search_attributes(request: operator.ListSearchAttributesRequest) -> Operation:
    def step(batch: Batch) -> operator.ListSearchAttributesResponse:
        custom = lookup.namespace(batch, request.namespace).search_attributes
        return operator.ListSearchAttributesResponse(
            custom_attributes={name: IndexedValueType.ValueType(n) for name, n in custom.items()},
            system_attributes=listing.SYSTEM_ATTRIBUTES,
        )

    return Operation(step)


def _edit(
    name: str, edit: Callable[[Namespace], Namespace], reply: Callable[[Namespace], Any]
) -> Operation:
    def step(batch: Batch) -> Any:
        old = lookup.namespace(batch, name)
        batch.put(edited := edit(old))
        if edited.retention != old.retention:
            retention.apply(batch, edited)
        return reply(edited)

    return Operation(step)


def _new_id(batch: Batch) -> str:
    return str(uuid.UUID(int=batch.chance.getrandbits(128), version=4))


def _view(namespace: Namespace) -> dict[str, Any]:
    state = (
        "DELETED"
        if namespace.is_deleted
        else "DEPRECATED"
        if namespace.is_deprecated
        else "REGISTERED"
    )
    return {
        "namespace_info": NamespaceInfo(
            name=shown_name(namespace),
            id=namespace.id,
            state=NamespaceState.Value(f"NAMESPACE_STATE_{state}"),
            description=namespace.description,
            owner_email=namespace.owner_email,
            data=namespace.data,
            # No size limit is advertised: with one, SDKs retry an oversized result for ever.
            capabilities=system.NAMESPACE_CAPABILITIES,
        ),
        "config": NamespaceConfig(workflow_execution_retention_ttl=duration(namespace.retention)),
        "replication_config": NamespaceReplicationConfig(
            active_cluster_name=system.CLUSTER_NAME,
            clusters=[ClusterReplicationConfig(cluster_name=system.CLUSTER_NAME)],
        ),
    }
