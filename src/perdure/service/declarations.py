"""What a worker's code declares, which is taken up when its lease is made."""

from perdure.core.lease import Lease
from perdure.core.workflow import on_failure
from perdure.engine.batch import Batch
from perdure.engine.operations import Operation
from perdure.protocol import messages
from perdure.service.schedules import declared
from perdure.service.workers import leases


def renew_lease(request: messages.RenewLease) -> Operation:
    def take(batch: Batch, lease: Lease) -> None:
        name_for = on_failure.DeclaredHandler.name_for
        served = {
            name_for(kind, queue, name)
            for kind, queues in (("activity", lease.serves), ("workflow", lease.workflows))
            for queue, names in queues.items()
            for name in names
        }
        handlers = {name_for(*one[:3]): one[3] for one in request.handlers}
        on_failure.declare(batch, lease.namespace, served, handlers)
        if request.notices < 0:  # the worker is starting, and not coming back from a stall
            declared.refuse_taken_ids(batch, lease, request.schedules)
        declared.declare(batch, lease, request.schedules)

    return leases.renew_lease(request, take)
