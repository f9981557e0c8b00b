"""Temporal's integration with LangGraph, unchanged."""

from datetime import timedelta
from typing import TypedDict

from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.worker import UnsandboxedWorkflowRunner, Worker


class State(TypedDict):
    text: str


async def draft(state: State) -> State:
    if activity.info().attempt == 1:
        raise ConnectionError("the model hung up")
    return {"text": state["text"].upper()}


async def review(state: State) -> State:
    from langgraph.types import interrupt

    return {"text": state["text"] + interrupt(state["text"])}


@workflow.defn
class Publish:
    def __init__(self):
        self.question = self.answer = None

    @workflow.run
    async def run(self, text: str) -> str:
        from langgraph.checkpoint.memory import InMemorySaver
        from langgraph.types import Command
        from temporalio.langgraph import graph

        app = graph("publish").compile(checkpointer=InMemorySaver())
        config = {"configurable": {"thread_id": "1"}}
        paused = await app.ainvoke({"text": text}, config)
        self.question = paused["__interrupt__"][0].value
        await workflow.wait_condition(lambda: self.answer)
        return (await app.ainvoke(Command(resume=self.answer), config))["text"]

    @workflow.update
    async def reply(self, answer: str) -> str:
        await workflow.wait_condition(lambda: self.question)
        self.answer = answer
        return self.question


async def test_a_graph_with_a_retry_and_an_interrupt(client):
    # Imported here, since that takes a second and every test process reads this file.
    from langgraph.graph import START, StateGraph
    from temporalio.langgraph import LangGraphPlugin

    retry = RetryPolicy(initial_interval=timedelta(milliseconds=10))
    options = {"execute_in": "activity", "start_to_close_timeout": timedelta(seconds=10)}
    built = StateGraph(State)
    built.add_node("draft", draft, metadata={**options, "retry_policy": retry})
    built.add_node("review", review, metadata=options)
    built.add_edge(START, "draft").add_edge("draft", "review")

    async with Worker(
        client,
        task_queue="langgraph",
        workflows=[Publish],
        plugins=[LangGraphPlugin(graphs={"publish": built})],
        workflow_runner=UnsandboxedWorkflowRunner(),
    ):
        handle = await client.start_workflow(Publish.run, "hi", id="graph", task_queue="langgraph")
        assert await handle.execute_update(Publish.reply, "!") == "HI"
        assert await handle.result() == "HI!"
