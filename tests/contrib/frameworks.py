"""Builds the same agent in either framework, so that each test runs on both."""

import functools
import inspect
import json

import agents
import openai
import pydantic_ai
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from perdure.contrib import openai_agents as on_openai
from perdure.contrib import pydantic_ai as on_pydantic
from tests.contrib.provider import KEY

agents.set_tracing_disabled(True)


class Framework:
    def __init__(self, url, api="chat"):
        self.client = openai.AsyncOpenAI(base_url=url, api_key=KEY)
        self.api = api

    def tool(self, function):
        """A parameter named `deps` is given the dependencies."""
        first, *rest = inspect.signature(function).parameters.values() or [None]
        if first is None or first.name != "deps":
            return function

        @functools.wraps(function)
        async def tool(ctx, *args, **kwargs):
            return await function(self.deps_of(ctx), *args, **kwargs)

        context = first.replace(name="ctx", annotation=self.context)
        tool.__signature__ = inspect.Signature([context, *rest])
        tool.__annotations__ = {"ctx": self.context} | {p.name: p.annotation for p in rest}
        del tool.__wrapped__
        return tool


class PydanticAI(Framework):
    durable = staticmethod(on_pydantic.durable)
    context = pydantic_ai.RunContext[object]

    def deps_of(self, ctx):
        return ctx.deps

    def model(self):
        kind = OpenAIChatModel if self.api == "chat" else OpenAIResponsesModel
        return kind("mock", provider=OpenAIProvider(openai_client=self.client))

    def agent(self, tools=(), guarded=(), name="helper", headers=None, **options):
        made = [pydantic_ai.Tool(self.tool(f), requires_approval=f in guarded) for f in tools]
        settings = headers and {"extra_headers": headers}
        return pydantic_ai.Agent(
            self.model(), name=name, tools=made, model_settings=settings, **options
        )

    async def run(self, agent, prompt, deps=None, headers=None):
        settings = headers and {"extra_headers": headers}
        return (await agent.run(prompt, deps=deps, model_settings=settings)).output

    def structured(self, value):
        return {"calls": [("final_result", value)]}


class OpenAIAgents(Framework):
    durable = staticmethod(on_openai.durable)
    context = agents.RunContextWrapper[object]

    def deps_of(self, ctx):
        return ctx.context

    def model(self):
        is_chat = self.api == "chat"
        kind = agents.OpenAIChatCompletionsModel if is_chat else agents.OpenAIResponsesModel
        return kind("mock", self.client)

    def agent(self, tools=(), guarded=(), name="helper", headers=None, **options):
        made = [
            f
            if isinstance(f, agents.FunctionTool)
            else agents.function_tool(self.tool(f), needs_approval=f in guarded)
            for f in tools
        ]
        settings = agents.ModelSettings(extra_headers=headers)
        return agents.Agent(
            name, model=self.model(), tools=made, model_settings=settings, **options
        )

    async def run(self, agent, prompt, deps=None, headers=None):
        config = agents.RunConfig(model_settings=agents.ModelSettings(extra_headers=headers))
        return (await agent.run(prompt, context=deps, run_config=config)).final_output

    def structured(self, value):
        return {"text": json.dumps(value)}
