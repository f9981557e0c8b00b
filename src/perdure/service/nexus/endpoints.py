"""Creating, changing, deleting and listing endpoints."""

import re
import secrets
import uuid
from typing import Any

from msgspec.structs import replace
from temporalio.api.common.v1 import Payload
from temporalio.api.nexus import v1 as nexus
from temporalio.api.operatorservice import v1 as operator

from perdure.core import ids, limits
from perdure.core.errors import AlreadyExists, InvalidArgument, NotFound, WrongState
from perdure.core.nexus import addresses, endpoints
from perdure.core.nexus.state import Endpoint
from perdure.core.time import timestamp
from perdure.engine import Batch, Operation
from perdure.service import listing, lookup

_NAME = re.compile(r"[a-zA-Z][a-zA-Z0-9-]{0,198}[a-zA-Z0-9]")
_URL_BYTES = 4096


def create_endpoint(request: operator.CreateNexusEndpointRequest) -> Operation:
    fields, id, secret = _read(request.spec), str(uuid.uuid4()), secrets.token_bytes(32)

    def step(batch: Batch) -> operator.CreateNexusEndpointResponse:
        new = _save(batch, Endpoint(fields["key"], id, secret, batch.now), fields)
        return operator.CreateNexusEndpointResponse(endpoint=new)

    return Operation(step)


def update_endpoint(request: operator.UpdateNexusEndpointRequest) -> Operation:
    fields = _read(request.spec)

    def step(batch: Batch) -> operator.UpdateNexusEndpointResponse:
        batch.remove(old := _find_version(batch, request))
        new = _save(batch, replace(old, modified_at=batch.now), fields)
        return operator.UpdateNexusEndpointResponse(endpoint=new)

    return Operation(step)


def delete_endpoint(request: operator.DeleteNexusEndpointRequest) -> Operation:
    _check_id(request.id)
    if request.version <= 0:
        raise InvalidArgument("give the version that the endpoint has now")

    def step(batch: Batch) -> operator.DeleteNexusEndpointResponse:
        batch.remove(_find_version(batch, request))
        return operator.DeleteNexusEndpointResponse()

    return Operation(step)


def get_endpoint(request: operator.GetNexusEndpointRequest) -> Operation:
    id = _check_id(request.id)
    return Operation(
        lambda batch: operator.GetNexusEndpointResponse(endpoint=_view(find(batch, id)))
    )


def list_endpoints(request: operator.ListNexusEndpointsRequest) -> Operation:
    if not request.name and not 0 <= request.page_size <= limits.PAGE_SIZE:
        raise InvalidArgument(f"a page has from 0 to {limits.PAGE_SIZE:,} endpoints")
    size, token = listing.page_size(request.page_size), request.next_page_token

    def step(batch: Batch) -> operator.ListNexusEndpointsResponse:
        if request.name:
            found = list(filter(None, [endpoints.named(batch, request.name)]))
        else:
            found = [one for one in batch.all(Endpoint) if one.id.encode() > token]
            found.sort(key=lambda endpoint: endpoint.id)
        return operator.ListNexusEndpointsResponse(
            endpoints=map(_view, found[:size]),
            next_page_token=found[size - 1].id.encode() if len(found) > size else b"",
        )

    return Operation(step)


def find(batch: Batch, id: str) -> Endpoint:
    if (found := endpoints.with_id(batch, id)) is None:
        raise NotFound(f"no Nexus endpoint has the id {id!r:.100}")
    return found


def _find_version(batch: Batch, request: Any) -> Endpoint:
    if (found := find(batch, request.id.lower())).version != request.version:
        raise WrongState(f"the endpoint is at version {found.version}, not {request.version}")
    return found


def _check_id(id: str) -> str:
    try:
        return ids.check_run_id(limits.check_name("id", id))
    except InvalidArgument:
        raise InvalidArgument("an endpoint's id is a UUID") from None


def _read(spec: nexus.EndpointSpec) -> dict[str, Any]:
    if not _NAME.fullmatch(spec.name):
        raise InvalidArgument(
            "an endpoint's name has 2 to 200 letters, digits and hyphens. It begins with a letter, "
            "and does not end with a hyphen"
        )
    limits.check_size(
        "an endpoint's description", spec.description.ByteSize(), limits.DETAILS_BYTES
    )
    worker, url = spec.target.worker, spec.target.external.url
    if spec.target.HasField("external"):
        limits.check_size("an endpoint's url", len(url.encode()), _URL_BYTES)
        addresses.host_and_port(url)
    else:
        limits.check_name("the target's namespace", worker.namespace)
        limits.check_queue(worker.task_queue)
    return {
        "key": Endpoint.key_for("", spec.name),
        "description": spec.description.SerializeToString(),
        "namespace": worker.namespace,
        "queue": worker.task_queue,
        "url": url,
    }


def _save(batch: Batch, old: Endpoint, fields: dict[str, Any]) -> nexus.Endpoint:
    new = replace(old, version=old.version + 1, **fields)
    if batch.get(Endpoint, new.key) is not None:
        raise AlreadyExists(f"there is already an endpoint named {new.key[2]}")
    if new.namespace:
        try:
            batch.put(lookup.namespace(batch, new.namespace))  # so that no deletion crosses this
        except NotFound as missing:
            raise WrongState(str(missing)) from None
    batch.put(new)
    return _view(new)


def _view(endpoint: Endpoint) -> nexus.Endpoint:
    view = nexus.Endpoint(
        id=endpoint.id,
        version=endpoint.version,
        created_time=timestamp(endpoint.created_at),
        last_modified_time=timestamp(endpoint.modified_at),
        url_prefix=f"/nexus/endpoints/{endpoint.id}/services",
    )
    spec = view.spec
    spec.name = endpoint.key[2]
    if endpoint.description:
        spec.description.CopyFrom(Payload.FromString(endpoint.description))
    if endpoint.url:
        spec.target.external.url = endpoint.url
    else:
        spec.target.worker.namespace = endpoint.namespace
        spec.target.worker.task_queue = endpoint.queue
    return view
