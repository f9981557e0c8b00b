"""The top of a generated module: one durable function for each step that calls something."""

from perdure.flows import document as d
from perdure.flows.contracts import Contract
from perdure.flows.layout import Code, call, literal
from perdure.flows.types import Type

_DEFAULT_QUEUE = "default"


def activity(step: d.Call, contract: Contract | None, parameters: list[str], result: Type) -> Code:
    returns = result.annotation()
    typed = [] if returns in ("Any", "None") else [f"returns={returns}"]
    remote = call(
        "perdure.remote", literal(step.activity), *typed, *_keywords(parameters=parameters)
    )
    options = _activity_options(step, contract or Contract(step.activity, _DEFAULT_QUEUE))
    return _with_options(step, remote, options)


def child(step: d.Child, type: str, parameters: list[str]) -> Code:
    about = _keywords(kind="workflow", parameters=parameters)
    remote = call("perdure.remote", literal(type), *about)
    return _with_options(step, remote, _keywords(queue=d.QUEUE))


def _with_options(step: d.Step, remote: Code, options: list[Code]) -> Code:
    """Its summary is the step's id, which ties a run's history to the flow's nodes."""
    return [remote, call(".options", *_keywords(summary=step.id), *options)]


def _activity_options(step: d.Call, contract: Contract) -> list[Code]:
    queue = step.queue or contract.queue
    options = _keywords(
        queue=queue != _DEFAULT_QUEUE and queue,
        local=step.local,
        start_to_close=step.start_to_close or contract.start_to_close,
        schedule_to_start=step.schedule_to_start,
        schedule_to_close=step.retry and step.retry.timeout,
        heartbeat=step.heartbeat or contract.heartbeat,
    )
    if (retry := step.retry) is None:
        return [*options, "retry=perdure.Retry(max_attempts=1)"]
    policy = [
        *_keywords(
            initial=retry.first_interval, backoff=retry.backoff, max_interval=retry.max_interval
        ),
        f"max_attempts={retry.max_attempts}",
        *_keywords(non_retryable=retry.non_retryable),
    ]
    return [*options, ["retry=", call("perdure.Retry", *policy)]]


def _keywords(**given: object) -> list[Code]:
    return [
        [f"{name}=", literal(int(v) if isinstance(v, float) and v.is_integer() else v)]
        for name, v in given.items()
        if v
    ]
