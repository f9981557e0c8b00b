"""Finding an endpoint, and sending a delivery where that points."""

from msgspec.structs import replace

from perdure.core import limits, routes
from perdure.core.builds.rollout import share_of
from perdure.core.namespace import Namespace
from perdure.core.nexus import addresses
from perdure.core.nexus.state import NEXUS_QUEUE, Delivery, Endpoint
from perdure.core.records import Records


def named(records: Records, name: str) -> Endpoint | None:
    return records.get(Endpoint, Endpoint.key_for("", limits.check_name("endpoint", name)))


def with_id(records: Records, id: str) -> Endpoint | None:
    return next((endpoint for endpoint in records.all(Endpoint) if endpoint.id == id), None)


def missing(name: str) -> str:
    return f"endpoint {name!r} not found; an operator makes one with `perdure endpoint create`"


def aimed(records: Records, delivery: Delivery) -> Delivery:
    """It has no queue if its endpoint is gone. One that is renamed, or made again, still serves."""
    if delivery.endpoint is None:
        return delivery
    name, id = delivery.endpoint
    endpoint = named(records, name)
    if endpoint is None or endpoint.id != id:
        endpoint = with_id(records, id) or endpoint
    if endpoint is None:
        return replace(delivery, queue=None)
    if endpoint.url:
        queue = addresses.queue_of(endpoint.url)
        return replace(delivery, queue=queue, route=routes.ANY_WORKER, url=endpoint.url)
    return at_queue(records, delivery, endpoint.namespace, endpoint.queue)


def at_queue(records: Records, delivery: Delivery, namespace: str, queue: str) -> Delivery:
    found = records.get(Namespace, namespace)
    hold = routes.Hold(share=share_of(found, delivery.id) if found else None)
    route = routes.route("nexus", "", hold.text())
    return replace(delivery, queue=(namespace, queue, NEXUS_QUEUE), route=route, url="")
