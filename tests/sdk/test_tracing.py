"""OpenTelemetry traces, from the client through workflows to activities."""

import pytest
import temporalio.client
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio
from temporalio.contrib.opentelemetry import TracingInterceptor

import perdure
from tests.sdk.support import AT_ONCE, eventually, run


class Recording:
    def __init__(self, monkeypatch, share=1.0):
        self._exporter = InMemorySpanExporter()
        provider = TracerProvider(ParentBasedTraceIdRatio(share))
        provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)  # it is set for good

    @property
    def spans(self):
        return self._exporter.get_finished_spans()

    def paths(self):
        """Each span's name, after those of its ancestors."""
        by_id = {(span.context.trace_id, span.context.span_id): span for span in self.spans}

        def path(span):
            above = span.parent and by_id[span.context.trace_id, span.parent.span_id]
            return f"{path(above)} > {span.name}" if above else span.name

        return sorted(map(path, self.spans))


@pytest.fixture
def recording(monkeypatch):
    return Recording(monkeypatch)


@perdure.activity(retry=AT_ONCE)
def flaky() -> None:
    if perdure.context().info.attempt == 1:
        raise ConnectionError("private")
    trace.get_tracer("app").start_span("query").end()


@perdure.activity
async def step() -> None:
    pass


@perdure.activity
async def refuse() -> None:
    raise perdure.Fail("private", type="Declined", retry=False)


@perdure.workflow
async def inner(is_last: bool = False) -> None:
    await perdure.run(step.options(local=True))
    if not is_last:
        perdure.continue_as_new(inner, True)


@perdure.workflow
async def outer() -> None:
    await perdure.run(flaky)
    await perdure.run(inner)
    await perdure.run(refuse)


@perdure.workflow
async def single() -> None:
    await perdure.run(step)


async def test_one_trace_with_each_span_once_though_every_task_replays(embedded, recording):
    async with perdure.Worker(embedded, [flaky, step, refuse, inner, outer], cache=0):
        with trace.get_tracer("app").start_as_current_span("request"):
            handle = await embedded.start(outer)
        with pytest.raises(perdure.Failed):
            await handle
    perdure.replay(await handle.history(), [outer])

    top = "request > StartWorkflow:outer > RunWorkflow:outer"
    below = ["RunActivity:flaky", "RunWorkflow:inner", "RunWorkflow:inner > RunActivity:step"] * 2
    below += ["RunActivity:flaky > query", "RunActivity:refuse"]
    above = ["request", "request > StartWorkflow:outer", top]
    assert recording.paths() == sorted([*above, *(f"{top} > {path}" for path in below)])
    assert {s.name: s.attributes["error.type"] for s in recording.spans if not s.status.is_ok} == {
        "RunActivity:flaky": "ConnectionError",
        "RunActivity:refuse": "Declined",
        "RunWorkflow:outer": "Declined",
    }
    assert not any("private" in span.to_json() for span in recording.spans)


async def test_an_activity_on_its_own(served, recording):
    await run(served, step)
    assert recording.paths() == ["StartActivity:step", "StartActivity:step > RunActivity:step"]


async def test_scheduled_runs_have_traces_of_their_own_sampled_whole(embedded, monkeypatch):
    async def all_are_done():
        return await embedded.count("ExecutionStatus = 'Completed'") == 30

    recording = Recording(monkeypatch, share=0.5)
    for number in range(30):
        await (await embedded.schedule(perdure.Schedule(f"s{number}", every=1e6), single)).trigger()
    async with perdure.Worker(embedded, [single, step]):
        await eventually(all_are_done)

    kept = len({span.context.trace_id for span in recording.spans})
    assert 0 < kept < 30
    whole = ["RunWorkflow:single", "RunWorkflow:single > RunActivity:step"]
    assert recording.paths() == sorted(whole * kept)


async def test_the_official_client_leads_the_trace(served, shared_server, recording):
    official = await temporalio.client.Client.connect(
        shared_server.address,
        namespace=served.namespace,
        interceptors=[TracingInterceptor(trace.get_tracer("app"))],
    )
    async with perdure.Worker(served, [single, step]):
        await official.execute_workflow("single", id="job", task_queue="default")
    assert recording.paths()[-1] == "StartWorkflow:single > RunWorkflow:single > RunActivity:step"


async def test_without_a_provider_nothing_is_added(embedded):
    async with perdure.Worker(embedded, [single, step]):
        await (handle := await embedded.start(single))
    assert "_tracer-data" not in (await handle.history()).to_json()
