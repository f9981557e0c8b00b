"""A support chat that streams to a browser, asks before a refund, and survives `kill -9`.

pip install ".[pydantic-ai]" "pydantic-ai-slim[openai]" fastapi
OPENAI_API_KEY=... uvicorn --app-dir examples/chat app:app
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, FastAPI, Header
from fastapi.responses import FileResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic_ai import Agent, AgentRunError, ModelMessage

import perdure
from perdure.contrib.agents import Decision, Entry, conversation, decide, tokens
from perdure.contrib.pydantic_ai import durable

agent = Agent("openai:gpt-5-mini", name="support", instructions="You help a shop's customers.")


@agent.tool_plain(requires_approval=True)
def refund(order: int) -> str:
    """Give back what was paid for an order."""
    return f"order {order} has been refunded"


support = durable(agent, token_limit=perdure.Limit(rate=50_000, per=60))
said = perdure.Signal[str]("said")


@perdure.workflow
async def chat() -> None:
    messages: list[ModelMessage] = []
    async for text in said:
        try:
            messages = (await support.run(text, message_history=messages)).all_messages()
        except AgentRunError:
            conversation.write(Entry("model", "support", "Sorry, I could not answer that."))


client = perdure.connect()


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with client, perdure.Worker(client, [chat, support]):
        yield


app = FastAPI(lifespan=lifespan)
app.get("/")(lambda: FileResponse(Path(__file__).with_name("index.html")))


@app.post("/chats/{id}")
async def say(id: str, text: Annotated[str, Body()]) -> None:
    await client.start(chat.options(id=id).with_signal(said, text))


@app.post("/chats/{id}/decisions")
async def answer(id: str, decision: Decision) -> None:
    await client.handle(id).update(decide, decision)


@app.get("/chats/{id}/{name}", response_class=EventSourceResponse)
async def follow(
    id: str, name: str, last_event_id: Annotated[int, Header()] = 0
) -> AsyncIterator[ServerSentEvent]:
    stream: perdure.Stream[Any] = tokens if name == "tokens" else conversation
    async for chunk in client.handle(id).stream(stream, after=last_event_id):
        yield ServerSentEvent(data=chunk, id=str(chunk.offset))
