"""Lists and counts."""

from collections import Counter
from typing import Any

from temporalio.api.activity.v1 import ActivityExecutionListInfo
from temporalio.api.common.v1 import ActivityType, Payload, SearchAttributes
from temporalio.api.enums.v1 import ActivityExecutionStatus
from temporalio.api.workflowservice import v1 as api

from perdure import query
from perdure.core.time import NEVER, Instant, duration, timestamp
from perdure.engine import Listed, Operation, Read, Reader
from perdure.protocol import messages
from perdure.service import listing, lookup
from perdure.service.diagnosis import Diagnosis
from perdure.service.listing import ACTIVITIES, OPERATIONS, WORKFLOWS, Listing
from perdure.service.nexus import views as nexus_views
from perdure.service.workflows import views as workflow_views


def list_activities(request: api.ListActivityExecutionsRequest) -> Read:
    def run(reader: Reader, _: Instant) -> api.ListActivityExecutionsResponse:
        rows, token = _page(reader, ACTIVITIES, request)
        return api.ListActivityExecutionsResponse(
            executions=map(_list_info, rows), next_page_token=token
        )

    return Read(run)


def list_workflows(request: api.ListWorkflowExecutionsRequest) -> Read:
    def run(reader: Reader, _: Instant) -> api.ListWorkflowExecutionsResponse:
        rows, token = _page(reader, WORKFLOWS, request)
        infos = (workflow_views.info(row.record) for row in rows if row.record)
        return api.ListWorkflowExecutionsResponse(executions=infos, next_page_token=token)

    return Read(run)


def list_operations(request: api.ListNexusOperationExecutionsRequest) -> Read:
    def run(reader: Reader, _: Instant) -> api.ListNexusOperationExecutionsResponse:
        rows, token = _page(reader, OPERATIONS, request)
        infos: Any = [nexus_views.listed(row.record) for row in rows if row.record]
        return api.ListNexusOperationExecutionsResponse(operations=infos, next_page_token=token)

    return Read(run)


def _page(reader: Reader, of: Listing, request: Any) -> tuple[list[Listed], bytes]:
    wanted = [(of, of.filter(reader, request.namespace, request.query))]
    rows, token = listing.page(
        reader, request.namespace, wanted, request.next_page_token, request.page_size
    )
    return [row for _, row in rows], token


def list_open_or_closed(request: Any) -> Read:
    is_open = isinstance(request, api.ListOpenWorkflowExecutionsRequest)

    def test(name: str, operator: Any, *values: Any) -> query.Node:
        return query.Comparison(WORKFLOWS.fields[name], operator, values)

    tests = [test("ExecutionStatus", "=" if is_open else "!=", 1)]
    times, time_field = request.start_time_filter, "StartTime" if is_open else "CloseTime"
    for bound, operator in (("earliest_time", ">="), ("latest_time", "<=")):
        if times.HasField(bound):
            moment = getattr(times, bound)
            instant = min(max(moment.seconds * 1_000_000 + moment.nanos // 1000, 0), NEVER)
            tests.append(test(time_field, operator, instant))
    match request.WhichOneof("filters"):
        case "execution_filter":
            tests.append(test("WorkflowId", "=", request.execution_filter.workflow_id))
        case "type_filter":
            tests.append(test("WorkflowType", "=", request.type_filter.name))
        case "status_filter":
            tests.append(test("ExecutionStatus", "=", request.status_filter.status))
    wanted = [(WORKFLOWS, query.Filter(query.All(tuple(tests))))]

    def run(reader: Reader, _: Instant) -> Any:
        lookup.read_namespace(reader, request.namespace)
        rows, token = listing.page(
            reader, request.namespace, wanted, request.next_page_token, request.maximum_page_size
        )
        reply: Any = getattr(api, type(request).__name__.replace("Request", "Response"))
        infos = (workflow_views.info(row.record) for _, row in rows if row.record)
        return reply(executions=infos, next_page_token=token)

    return Read(run)


def list_executions(request: messages.ListExecutions) -> Read:
    def run(reader: Reader, now: Instant) -> messages.Executions:
        wanted = listing.searches(reader, request.namespace, request.filter, request.kind)
        rows, token = listing.page(
            reader, request.namespace, wanted, request.page_token, request.page_size
        )
        diagnosis = Diagnosis(reader, now)
        entries = [
            messages.Execution(
                of.kind,
                row.id,
                row.run_id,
                row.type,
                row.queue,
                of.statuses[row.status],
                row.created_at,
                row.closed_at % NEVER,
                row.record
                and (diagnosis.of if of is ACTIVITIES else diagnosis.of_workflow)(row.record),
                row.record.owner if row.record and of is ACTIVITIES else None,
            )
            for of, row in rows
        ]
        return messages.Executions(entries, token)

    return Read(run)


def count_executions(request: messages.CountExecutions) -> Read:
    def run(reader: Reader, _: Instant) -> messages.Counts:
        counts: Counter[str] = Counter()
        for of, checked in listing.searches(
            reader, request.namespace, request.filter, request.kind
        ):
            counts.update(of.counts(reader, request.namespace, checked))
        return messages.Counts(dict(counts))

    return Read(run)


def count_activities(request: api.CountActivityExecutionsRequest) -> Read:
    return _count(ACTIVITIES, request, api.CountActivityExecutionsResponse)


def count_workflows(request: api.CountWorkflowExecutionsRequest) -> Read:
    return _count(WORKFLOWS, request, api.CountWorkflowExecutionsResponse)


def count_operations(request: api.CountNexusOperationExecutionsRequest) -> Read:
    return _count(OPERATIONS, request, api.CountNexusOperationExecutionsResponse)


def _count(of: Listing, request: Any, reply_type: Any) -> Read:
    def run(reader: Reader, _: Instant) -> Any:
        checked = of.filter(reader, request.namespace, request.query)
        counts = of.counts(reader, request.namespace, checked)
        reply = reply_type(count=sum(counts.values()))
        for status, count in counts.items() if checked.group_by else ():
            metadata = {"encoding": b"json/plain", "type": b"Keyword"}
            label = Payload(metadata=metadata, data=f'"{status}"'.encode())
            reply.groups.add(group_values=[label], count=count)
        return reply

    return Read(run)


def get_search_attributes(_: api.GetSearchAttributesRequest) -> Operation:
    return Operation(lambda _: api.GetSearchAttributesResponse(keys=listing.SYSTEM_ATTRIBUTES))


def _list_info(row: Listed) -> ActivityExecutionListInfo:
    closed_at = row.closed_at % NEVER
    attributes = row.record.search_attributes if row.record else b""
    return ActivityExecutionListInfo(
        activity_id=row.id,
        run_id=row.run_id,
        activity_type=ActivityType(name=row.type),
        task_queue=row.queue,
        status=ActivityExecutionStatus.ValueType(row.status),
        schedule_time=timestamp(row.created_at),
        execution_time=timestamp(row.begins_at),
        close_time=timestamp(closed_at),
        execution_duration=duration(closed_at - row.created_at) if closed_at else None,
        state_transition_count=row.transitions if closed_at else 0,
        state_size_bytes=row.size,
        search_attributes=SearchAttributes.FromString(attributes) if attributes else None,
    )
