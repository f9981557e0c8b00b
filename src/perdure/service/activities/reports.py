"""What an attempt tells while it runs: chunks for streams, its true cost, and a hold."""

from msgspec.structs import replace

from perdure.core import limit_counters
from perdure.core.activity import attempts
from perdure.core.activity.state import Activity, Reports
from perdure.core.errors import InvalidArgument
from perdure.core.stream import rules
from perdure.core.stream.state import Write
from perdure.core.time import LONGEST_SPAN
from perdure.core.workflow import outside
from perdure.core.workflow.state import Workflow
from perdure.engine import admission
from perdure.engine.batch import Batch
from perdure.engine.limiter import Limiter
from perdure.engine.operations import Operation
from perdure.protocol import messages
from perdure.protocol.streams import ReportAttempt
from perdure.service import lookup


def report_attempt(request: ReportAttempt) -> Operation:
    address = lookup.ByToken(request.namespace, request.token)
    size = sum(map(rules.check, request.writes))
    costs_fit = all(0 <= cost <= limit_counters.MOST_COST for cost in request.spent.values())
    if not (costs_fit and 0 <= request.hold <= LONGEST_SPAN):
        raise InvalidArgument("a cost or a hold is out of range")

    def step(batch: Batch) -> messages.Done:
        if request.spent or request.hold:
            admission.settle(batch)  # so that the counters' counts are true
        activity = address.find(batch)
        attempts.check_current(activity, address.pickup)
        reports = activity.reports or Reports(0, 0)
        if reports.pickup != activity.pickups:
            reports = Reports(activity.pickups, max(activity.attempt, reports.attempt + 1))
        if request.number > reports.count:
            activity = _write(batch, activity, request.writes, reports.attempt)
            if request.spent or request.hold:
                reports = _tell_limits(batch, activity, reports, request)
            batch.put(replace(activity, reports=replace(reports, count=request.number)))
        return messages.Done()

    return Operation(step, address.target, size, ends_work=True)


def _write(batch: Batch, activity: Activity, writes: list[Write], attempt: int) -> Activity:
    if not writes:
        return activity
    workflow = batch.get(Workflow, activity.owner.key) if activity.owner else None
    run, step = workflow or activity, (activity.type, activity.id) if workflow else None
    streams = run.streams
    for write in writes:
        write = Write(write.stream, write.values, attempt, step)
        streams = rules.append(batch, run.key, streams, write, run.type)
    if workflow is None:
        return replace(activity, streams=streams)
    outside.check_open(workflow)
    batch.put(replace(workflow, streams=streams))
    return activity


def _tell_limits(
    batch: Batch, activity: Activity, reports: Reports, request: ReportAttempt
) -> Reports:
    limiter, counted = Limiter(batch), dict(reports.spent or activity.costs)
    for counter, before in counted.items():
        name = limit_counters.limit_and_key(counter)[0]
        counted[counter] = request.spent.get(name, request.spent.get("", before))
        limiter.correct(activity, counter, counted[counter] - before)
    if request.hold:
        limiter.hold(activity, batch.now + request.hold)
    limiter.finish()
    return replace(reports, spent=tuple(counted.items()))
