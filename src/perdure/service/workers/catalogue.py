"""The activities that native workers have registered, and the flows that can be called."""

import msgspec
from msgspec.structs import replace

from perdure.core import limits
from perdure.core.errors import InvalidArgument
from perdure.core.flow import FlowHead, FlowVersion, RegisteredActivity
from perdure.core.lease import Lease
from perdure.core.time import Instant
from perdure.engine import Batch, Operation, Read, Reader
from perdure.flows import contracts, reading
from perdure.flows.contracts import Contract, Contracts
from perdure.flows.document import QUEUE, Flow, workflow_type
from perdure.protocol import flows, messages
from perdure.service import lookup

_MOST_ACTIVITIES = 10_000
_MOST_PARAMETERS = 255
_decode = msgspec.json.Decoder(Contract).decode


def register_activities(request: flows.RegisterActivities) -> Operation:
    if len(request.activities) > _MOST_ACTIVITIES:
        raise InvalidArgument(f"a worker registers at most {_MOST_ACTIVITIES:,} activities")
    records = [_record(request.namespace, contract) for contract in request.activities]
    queues = {contract.queue for contract in request.activities}

    def step(batch: Batch) -> messages.Done:
        lookup.namespace(batch, request.namespace)
        stored = {old.key: old for old in batch.all(RegisteredActivity, request.namespace)}
        for record in records:
            if stored.pop(record.key, None) != record:
                batch.put(record)
        for old in stored.values():
            if not old.is_superseded and _decode(old.contract).queue in queues:
                batch.put(replace(old, is_superseded=True))
        return messages.Done()

    return Operation(step, size=sum(len(record.contract) for record in records))


def _record(namespace: str, contract: Contract) -> RegisteredActivity:
    name = limits.check_name("an activity's name", contract.name)
    queue = limits.check_queue(contract.queue)
    if len(contract.parameters) > _MOST_PARAMETERS:
        raise InvalidArgument(f"{name} has more than {_MOST_PARAMETERS} parameters")
    encoded = msgspec.json.encode(contract)
    limits.check_size(f"the description of {name}", len(encoded), contracts.MOST_BYTES)
    reading.parse_json(encoded)  # which bounds its depth
    for parameter in contract.parameters:
        reading.parse_json(parameter.default or "null")
    return RegisteredActivity(
        RegisteredActivity.key_for(namespace, f"{name}/{len(name)}/{queue}"), encoded
    )


def get_catalogue(request: flows.GetCatalogue) -> Read:
    return Read(lambda reader, now: read(reader, request.namespace, now))


def read(reader: Reader, namespace: str, now: Instant) -> flows.Catalogue:
    lookup.read_namespace(reader, namespace)
    leases = [x for x in reader.load_all(Lease) if x.namespace == namespace and x.expires_at > now]
    live = {(name, q) for lease in leases for q, names in lease.serves.items() for name in names}
    served, idle, superseded = list[Contract](), list[Contract](), list[Contract]()
    for entry in reader.load_all(RegisteredActivity, namespace):
        contract = _decode(entry.contract)
        is_live = (contract.name, contract.queue) in live
        (served if is_live else superseded if entry.is_superseded else idle).append(contract)
    heads = reader.load_all(FlowHead, namespace)
    return flows.Catalogue(
        served + idle + superseded,
        len(served),
        [_decode(head.contract) for head in heads if head.contract],
        any(QUEUE in lease.workflows for lease in leases),
        len(served) + len(idle),
    )


def bind(reader: Reader, namespace: str, now: Instant, flow: Flow) -> tuple[Contracts, list[str]]:
    """The flow's contracts as of now, and the names of all activities."""
    catalogue = read(reader, namespace, now)
    children = {child.name: child for child in catalogue.flows}
    for name, version in contracts.pinned_children(flow):
        type = workflow_type(name, version)
        if name in children and (
            stored := reader.load(FlowVersion, FlowVersion.key_for(namespace, type))
        ):
            children[type] = contracts.of_flow(reading.read(stored.document), version)
    names = [activity.name for activity in catalogue.activities]
    return contracts.bind(flow, catalogue.activities, children), names
