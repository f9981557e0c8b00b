"""Run again, and what the console needs to start, complete and download by hand."""

import msgspec
from temporalio.api.workflowservice.v1 import StartActivityExecutionRequest

from perdure.core import declaring, limits, rerun
from perdure.core.activity.state import Activity
from perdure.core.declared_options import DeclaredOptions
from perdure.core.errors import InvalidArgument
from perdure.core.limit_counters import Asked
from perdure.core.time import Instant
from perdure.engine import Batch, Operation, Read, Reader
from perdure.flows import results
from perdure.protocol import by_hand, messages
from perdure.service import lookup
from perdure.service.callers import is_native, value_limit
from perdure.service.executions import plan
from perdure.service.workers import catalogue


def run_again(request: by_hand.RunAgain) -> Operation:
    addressed = lookup.ById if request.kind == "activity" else lookup.RunAddress
    address = addressed(request.namespace, request.id, request.run_id)
    id = limits.check_name("the new id", request.new_id or request.id)
    request_id = limits.check_text("request id", request.request_id)
    size = 0 if request.input is None else request.input.ByteSize()
    limits.check_size("input", size, value_limit())

    def step(batch: Batch) -> by_hand.NewRun:
        base, asked = address.find(batch), (id, request.input, request_id)
        if isinstance(base, Activity):
            return by_hand.NewRun(id, rerun.activity(batch, base, *asked).run_id)
        return by_hand.NewRun(id, rerun.workflow(batch, base, *asked).run_id)

    return Operation(step, address.target, size)


def edit_input(request: by_hand.EditInput) -> Read:
    edited = by_hand.EditedInput(rerun.edited(request.stored, request.typed))
    return Read(lambda reader, now: edited)


def check_result(request: by_hand.CheckResult) -> Read:
    if (count := len(request.result.payloads)) != 1:
        raise InvalidArgument(f"a result is one value, and this is {count}")
    [payload] = request.result.payloads
    is_json = payload.metadata.get("encoding") in (b"json/plain", b"binary/null")
    try:
        value = msgspec.json.decode(payload.data or b"null") if is_json else None
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidArgument(f"the result is not JSON: {error}") from None

    def run(reader: Reader, now: Instant) -> messages.Done:
        known = catalogue.read(reader, request.namespace, now).activities
        if is_json:  # bytes and encrypted values cannot be judged here
            results.check(known, request.type, request.queue, value)
        return messages.Done()

    return Read(run)


def declare_options(request: by_hand.DeclareOptions) -> Operation:
    records = []
    for start in request.starts:
        name = limits.check_name("activity type", start.activity_type.name)
        key = DeclaredOptions.key_for(request.namespace, name)
        encoded = start.SerializeToString(deterministic=True)
        records.append(DeclaredOptions(key, encoded, request.limits.get(name, ())))
    size = sum(len(record.start) for record in records)
    limits.check_size("the declared options", size)

    def step(batch: Batch) -> messages.Done:
        namespace = lookup.namespace(batch, request.namespace)
        batch.preload(DeclaredOptions, [record.key for record in records])
        before: list[Asked] = []
        for record in records:
            if (old := batch.get(DeclaredOptions, record.key)) != record:
                before += old.limits if old else ()
                batch.put(record)
        now = [one for record in records for one in record.limits]
        declaring.declare_for_worker(batch, namespace, before, now)
        return messages.Done()

    return Operation(step, size=size)


def get_declared_options(request: by_hand.GetDeclaredOptions) -> Read:
    def run(reader: Reader, _: Instant) -> by_hand.Declared:
        lookup.read_namespace(reader, request.namespace)
        stored = reader.load_all(DeclaredOptions, request.namespace)
        return by_hand.Declared([StartActivityExecutionRequest.FromString(x.start) for x in stored])

    return Read(run)


def get_whole_history(request: by_hand.GetWholeHistory) -> Operation | Read:
    before = is_native.set(True)
    try:
        return plan(request.page)
    finally:
        is_native.reset(before)
