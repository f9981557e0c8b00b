"""Drafts, versions and runs of flows. The server checks and compiles a flow, and never runs it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace
from temporalio.api.workflowservice.v1 import StartWorkflowExecutionRequest

from perdure.core import limits
from perdure.core.errors import InvalidArgument, NotFound, WrongState
from perdure.core.flow import FlowDraft, FlowHead, FlowVersion
from perdure.core.time import Instant
from perdure.engine import Batch, Operation, Read, Reader
from perdure.flows import checks, compiler, contracts, inputs, names, reading
from perdure.flows.document import QUEUE, Flow, workflow_type
from perdure.flows.problems import BadFlow, Problem
from perdure.protocol import flows, messages
from perdure.service import lookup
from perdure.service.workers import catalogue
from perdure.service.workflows.start import Start

_Load = Callable[[Any, Any], Any]  # a batch's `get` or a reader's `load`
_SUMMARY_CHARACTERS = 300


def list_flows(request: flows.ListFlows) -> Read:
    def run(reader: Reader, now: Instant) -> flows.Flows:
        lookup.read_namespace(reader, request.namespace)
        heads = reader.load_all(FlowHead, request.namespace)
        return flows.Flows([_summary(head) for head in heads if not head.is_deleted])

    return Read(run)


def get_flow(request: flows.GetFlow) -> Operation:
    def step(batch: Batch) -> flows.StoredFlow:
        lookup.namespace(batch, request.namespace)
        head = _head(batch.get, request.namespace, request.name, even_deleted=request.version > 0)
        if request.draft and (draft := batch.get(FlowDraft, _draft_key(head))):
            return flows.StoredFlow(_summary(head), 0, draft.document, "[]")
        number = request.version or head.version
        stored = _version(batch.get, head, number)
        return flows.StoredFlow(_summary(head), number, stored.document, stored.contracts.decode())

    return Operation(step)


def check_flow(request: flows.CheckFlow) -> Read:
    def published(reader: Reader, name: str, version: int) -> tuple[Flow, contracts.Contracts]:
        head = _head(reader.load, request.namespace, name, even_deleted=True)
        stored = _version(reader.load, head, version)
        return reading.read(stored.document), contracts.unpack(stored.contracts)

    def run(reader: Reader, now: Instant) -> flows.CheckedFlow:
        try:
            flow = reading.read(request.document)
        except BadFlow as bad:
            return flows.CheckedFlow(bad.problems, "", "", {}, [])
        if request.version:
            head = _head(reader.load, request.namespace, flow.name, even_deleted=True)
            bound = contracts.unpack(_version(reader.load, head, request.version).contracts)
            known = None
        else:
            bound, known = catalogue.bind(reader, request.namespace, now, flow)
        found = checks.check(flow, bound, known=known, focus=request.focus)
        children = {}
        if request.with_children:
            children = contracts.descendants(flow, bound, partial(published, reader))
        program = compiler.preview(found, bound, request.version, children)
        variables = [
            flows.Variable(name, type.kind, list(type.fields or ()))
            for name, type in sorted(found.visible.items())
        ]
        document = reading.write(flow)
        return flows.CheckedFlow(found.problems, document, program.code, program.lines, variables)

    return Read(run)


def save_flow(request: flows.SaveFlow) -> Operation:
    flow = _read(request.document)
    document = reading.write(flow)

    def step(batch: Batch) -> flows.FlowSummary:
        head = _head_or_new(batch, request.namespace, flow.name)
        draft = batch.get(FlowDraft, _draft_key(head))
        if draft is not None and draft.document == document:
            return _summary(head)  # as when the call is sent again
        if request.revision != (head.revision if draft else 0):
            if not request.revision:
                raise WrongState(f"there is already a flow named {flow.name!r}")
            what = "saved by someone else" if draft else "deleted"
            raise WrongState(f"{flow.name!r} has been {what} since this copy was opened")
        return _save(batch, head, flow, document)

    return Operation(step, size=len(document))


def publish_flow(request: flows.PublishFlow) -> Operation:
    flow = _read(request.document)
    document = reading.write(flow)

    def step(batch: Batch) -> flows.FlowSummary:
        head = _head_or_new(batch, request.namespace, flow.name)
        bound, known = catalogue.bind(batch.read(), request.namespace, batch.now, flow)
        if errors := checks.check(flow, bound, known=known).errors:
            raise InvalidArgument(str(BadFlow(errors)))
        packed = contracts.pack(bound)
        limits.check_size("what the flow knows of its activities", len(packed))
        latest = _version(batch.get, head, head.version) if head.version else None
        if latest is None or (latest.document, latest.contracts) != (document, packed):
            head = replace(head, version=head.version + 1)
            batch.put(FlowVersion(_version_key(head, head.version), document, packed))
        head = replace(head, contract=msgspec.json.encode(contracts.of_flow(flow, head.version)))
        draft = batch.get(FlowDraft, _draft_key(head))
        if draft is None or (draft.document != document and not head.is_changed):
            return _save(batch, head, flow, document)
        batch.put(head := replace(head, is_changed=draft.document != document))
        return _summary(head)

    return Operation(step, size=len(document))


def delete_flow(request: flows.DeleteFlow) -> Operation:
    def step(batch: Batch) -> messages.Done:
        lookup.namespace(batch, request.namespace)
        head = _head(batch.get, request.namespace, request.name, even_deleted=True)
        if draft := batch.get(FlowDraft, _draft_key(head)):
            batch.remove(draft)
        batch.put(FlowHead(head.key, head.revision, head.version, is_deleted=True))
        return messages.Done()

    return Operation(step)


def start_flow(request: flows.StartFlow) -> Operation:
    limits.check_size("the flow's input", len(request.inputs))
    limits.check_name("id", request.id)
    limits.check_text("request id", request.request_id)
    given = reading.parse_json(request.inputs)
    if not isinstance(given, dict):
        raise InvalidArgument("a flow's inputs are a JSON object, by name")

    def step(batch: Batch) -> flows.StartedFlow:
        lookup.namespace(batch, request.namespace)
        head = _head(batch.get, request.namespace, request.name)
        number = request.version or head.version
        flow = msgspec.json.decode(_version(batch.get, head, number).document, type=Flow)
        start = StartWorkflowExecutionRequest(
            namespace=request.namespace, workflow_id=request.id, request_id=request.request_id
        )
        start.workflow_type.name, start.task_queue.name = workflow_type(flow.name, number), QUEUE
        for value in inputs.arguments(flow, given):
            data = msgspec.json.encode(value)
            start.input.payloads.add(metadata={"encoding": b"json/plain"}, data=data)
        workflow = Start(start).run(batch)
        return flows.StartedFlow(workflow.id, workflow.run_id, number)

    return Operation(step, size=len(request.inputs))


def _read(document: str) -> Flow:
    flow = reading.read(document)
    if trouble := names.flow_trouble(flow.name):
        raise BadFlow([Problem("", "name", trouble)])
    return flow


def _draft_key(head: FlowHead) -> tuple[str, str, str]:
    return FlowDraft.key_for(*head.key[1:])


def _version_key(head: FlowHead, number: int) -> tuple[str, str, str]:
    return FlowVersion.key_for(head.key[1], workflow_type(head.key[2], number))


def _head(load: _Load, namespace: str, name: str, even_deleted: bool = False) -> FlowHead:
    key = FlowHead.key_for(namespace, limits.check_name("a flow's name", name))
    head: FlowHead | None = load(FlowHead, key)
    if head is None or (head.is_deleted and not even_deleted):
        raise NotFound(f"there is no flow named {name!r}")
    return head


def _head_or_new(batch: Batch, namespace: str, name: str) -> FlowHead:
    lookup.namespace(batch, namespace)
    key = FlowHead.key_for(namespace, name)
    return batch.get(FlowHead, key) or FlowHead(key)


def _version(load: _Load, head: FlowHead, number: int) -> FlowVersion:
    stored: FlowVersion | None = load(FlowVersion, _version_key(head, number))
    if stored is None:
        lack = f"has no version {number}" if number else "has not been published"
        raise NotFound(f"the flow {head.key[2]!r} {lack}")
    return stored


def _save(batch: Batch, head: FlowHead, flow: Flow, document: str) -> flows.FlowSummary:
    latest = batch.get(FlowVersion, _version_key(head, head.version)) if head.contract else None
    head = replace(
        head,
        revision=head.revision + 1,
        is_changed=latest is None or latest.document != document,
        is_deleted=False,
        description=flow.description[:_SUMMARY_CHARACTERS],
        updated_at=batch.now,
    )
    batch.put(head)
    batch.put(FlowDraft(_draft_key(head), document))
    return _summary(head)


def _summary(head: FlowHead) -> flows.FlowSummary:
    about = head.revision, head.version, head.is_changed, head.updated_at
    return flows.FlowSummary(head.key[2], head.description, *about)
