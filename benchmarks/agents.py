"""What durability adds to a model call: python -m benchmarks.agents FRAMEWORK SYSTEM

The model answers at once, in the same process. One workflow runs an agent many times in turn, and
the same runs outside any workflow are subtracted. Imports are late, because Temporal's adapter for
the OpenAI Agents SDK needs an older release of it, and so an environment of its own.
"""

import asyncio
import statistics
import sys
import tempfile
import time
import uuid
from contextlib import asynccontextmanager, contextmanager
from datetime import timedelta
from pathlib import Path

import uvloop

from benchmarks.processes import HOST, free_port, serving
from benchmarks.temporal_server import temporal_server

CALLS, ROUNDS, WARM_UP_ROUNDS = 20, 15, 12
QUESTION, ANSWER = "What is the status of my order? " * 8, "It is on its way. " * 16


def pydantic_agent(**options):
    from pydantic_ai import Agent, ModelResponse, TextPart
    from pydantic_ai.models.function import FunctionModel

    async def answer(*_):
        return ModelResponse([TextPart(ANSWER)])

    return Agent(FunctionModel(answer), name="agent", **options)


def openai_provider():
    import agents
    from openai.types.responses import ResponseOutputMessage, ResponseOutputText

    class Instant(agents.Model, agents.ModelProvider):
        async def get_response(self, *_, **__):
            text = ResponseOutputText(type="output_text", text=ANSWER, annotations=[])
            message = ResponseOutputMessage(
                id="m", type="message", role="assistant", status="completed", content=[text]
            )
            return agents.ModelResponse([message], agents.Usage(requests=1), None)

        def stream_response(self, *_, **__):
            raise NotImplementedError

        def get_model(self, _):
            return self

    agents.set_tracing_disabled(True)
    agents.set_trace_processors(
        []
    )  # an adapter may turn tracing on again, and it would be uploaded
    return Instant()


def plain(framework):
    if framework == "pydantic-ai":
        return pydantic_agent().run
    from agents import Agent, Runner

    agent = Agent("agent", model=openai_provider())
    return lambda prompt: Runner.run(agent, prompt)


async def converse(run):
    for _ in range(CALLS):
        result = await run(QUESTION)
        assert (getattr(result, "output", None) or result.final_output) == ANSWER


@contextmanager
def perdure_url(system, directory):
    if system == "perdure-embedded":
        yield directory / "perdure.db"
        return
    port = free_port()
    command = ["perdure", "serve", "--db", directory / "perdure.db", "--port", port]
    with serving([*command, "--http-port", free_port()], port):
        yield f"grpc://{HOST}:{port}"


@asynccontextmanager
async def on_perdure(framework, system, directory):
    import perdure

    if framework == "pydantic-ai":
        from perdure.contrib.pydantic_ai import durable

        agent = durable(pydantic_agent(), stream=False)
    else:
        from agents import Agent

        from perdure.contrib.openai_agents import durable

        agent = durable(Agent("agent"), provider=openai_provider(), stream=False)

    @perdure.workflow
    async def conversation() -> None:
        await converse(agent.run)

    with perdure_url(system, directory) as url:
        async with perdure.connect(url) as client, perdure.Worker(client, [agent, conversation]):
            yield lambda: client.run(conversation)


@asynccontextmanager
async def on_temporal(framework, _system, directory):
    from temporalio import workflow
    from temporalio.client import Client
    from temporalio.worker import UnsandboxedWorkflowRunner, Worker

    if framework == "pydantic-ai":
        from pydantic_ai.durable_exec import temporal

        agent = pydantic_agent(capabilities=[temporal.TemporalDurability()])
        run, plugin, more = agent.run, temporal.PydanticAIPlugin(), [temporal.AgentPlugin(agent)]
    else:
        from agents import Agent, Runner
        from temporalio.openai_agents import ModelActivityParameters, OpenAIAgentsPlugin

        limits = ModelActivityParameters(start_to_close_timeout=timedelta(minutes=1))
        plugin = OpenAIAgentsPlugin(model_params=limits, model_provider=openai_provider())
        run, more = (lambda prompt: Runner.run(Agent("agent"), prompt)), []

    async def body(self) -> None:
        await converse(run)

    body.__qualname__ = "Conversation.body"  # Temporal refuses what looks like a local class
    conversation = workflow.defn(type("Conversation", (), {"body": workflow.run(body)}))
    with temporal_server(directory / "temporal.db") as address:
        client = await Client.connect(address, plugins=[plugin])
        runner = UnsandboxedWorkflowRunner()
        options = {"workflows": [conversation], "plugins": more, "workflow_runner": runner}
        async with Worker(client, task_queue="agents", **options):
            yield lambda: client.execute_workflow(
                "Conversation", id=uuid.uuid4().hex, task_queue="agents"
            )


async def milliseconds(conversation) -> float:
    times = []
    for _ in range(WARM_UP_ROUNDS + ROUNDS):
        began = time.perf_counter()
        await conversation()
        times.append((time.perf_counter() - began) * 1000 / CALLS)
    return statistics.median(times[WARM_UP_ROUNDS:])


async def main(framework: str, system: str) -> None:
    run = plain(framework)
    alone = await milliseconds(lambda: asyncio.create_task(converse(run)))
    start = on_temporal if system == "temporal" else on_perdure
    with tempfile.TemporaryDirectory() as directory:
        async with start(framework, system, Path(directory)) as conversation:
            added = await milliseconds(conversation) - alone
    print(
        f"{framework} on {system}: a call takes {alone:.2f} ms, and {added:.2f} ms more if durable"
    )


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
