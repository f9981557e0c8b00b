"""Both adapters, with the real libraries, against a provider on loopback."""

import asyncio
import contextlib
import json
import logging
import sys
import time
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

import agents
import pydantic
import pydantic_ai
import pytest
from agents.mcp import MCPServerStdio
from fastmcp.client.transports import StdioTransport
from pydantic_ai.mcp import MCPToolset

import perdure
from perdure.contrib.agents import Decision, approvals, conversation, decide, tokens
from perdure.testing import Environment
from tests.contrib.frameworks import OpenAIAgents, PydanticAI
from tests.contrib.provider import INPUT_TOKENS, KEY, OUTPUT_TOKENS, Refuse, Say

either_api = pytest.mark.parametrize("api", ["chat", "responses"])


@pytest.fixture
def api():
    return "chat"


@pytest.fixture(params=[PydanticAI, OpenAIAgents])
async def framework(request, provider, api):
    made = request.param(provider.url, api)
    async with made.client:
        yield made


@pytest.fixture
async def env():
    async with Environment() as env:
        yield env


def workflow_of(body):
    @perdure.workflow(name="chat")
    async def chat() -> Any:
        return await body()

    return chat


@contextlib.asynccontextmanager
async def running(env, agent, body, **options):
    """Every run is also replayed at its end."""
    chat = workflow_of(body)
    async with env.worker([agent, chat], **options):
        handle = await env.client.start(chat)
        yield handle
    perdure.replay(await handle.history(), [chat])


async def values(handle, stream):
    return [chunk.value async for chunk in handle.stream(stream)]


async def steps_of(handle):
    events = (await handle.history()).events
    named = (one.activity_task_scheduled_event_attributes.activity_type.name for one in events)
    return [name for name in named if name]


async def asked(handle, count=1):
    found = []
    async for chunk in handle.stream(conversation):
        found += [chunk.value] * (chunk.value.kind == "approval")
        if len(found) == count:
            break
    return found


def weather(city: str) -> str:
    return f"sun in {city}"


@either_api
@pytest.mark.parametrize("stream", [True, False])
async def test_each_call_is_a_named_step_and_is_told_once(env, provider, framework, stream):
    provider.script = [Say(calls=[("weather", {"city": "Köln"})]), Say("It is sunny")]
    agent = framework.durable(framework.agent([weather]), stream=stream)

    async with running(env, agent, lambda: framework.run(agent, "Weather?"), cache=0) as handle:
        assert await handle == "It is sunny"

    assert await steps_of(handle) == ["helper.model", "helper.weather", "helper.model"]
    assert len(provider.requests) == 2 and "sun in Köln" in provider.told()
    assert await values(handle, tokens) == (["It ", "is ", "sunny"] if stream else [])
    said = await values(handle, conversation)
    assert [(one.kind, one.text) for one in said] == [
        ("user", "Weather?"),
        ("model", ""),
        ("tool", "sun in Köln"),
        ("model", "It is sunny"),
    ]
    last = said[-1]
    assert (last.name, last.input_tokens, last.output_tokens) == (
        "mock",
        INPUT_TOKENS,
        OUTPUT_TOKENS,
    )
    assert {chunk.source async for chunk in handle.stream(tokens)} <= {last.id}


async def test_outside_a_workflow_it_is_the_plain_agent(provider, framework):
    provider.script = [Say(calls=[("weather", {"city": "Oslo"})]), Say("Sunny")]
    agent = framework.durable(framework.agent([weather]))
    assert await framework.run(agent, "Weather?") == "Sunny"


class Forecast(pydantic.BaseModel):
    city: str
    degrees: int


async def test_structured_output(env, provider, framework):
    provider.script = [Say(**framework.structured({"city": "Oslo", "degrees": 3}))]
    agent = framework.durable(framework.agent(output_type=Forecast))
    async with running(env, agent, lambda: framework.run(agent, "Weather?")) as handle:
        assert await handle == Forecast(city="Oslo", degrees=3)
    assert "degrees" in provider.told()


class Payment(pydantic.BaseModel):
    amount: int

    @pydantic.field_validator("amount")
    @classmethod
    def to_cents(cls, amount):
        return amount * 100


async def test_a_tools_arguments_are_validated_once(env, provider, framework):
    def pay(payment: Payment, note: str) -> str:
        return f"paid {payment.amount} cents"

    provider.script = [Say(calls=[("pay", {"payment": {"amount": 3}, "note": ""})]), Say("Paid")]
    agent = framework.durable(framework.agent([pay]))
    async with running(env, agent, lambda: framework.run(agent, "Pay")) as handle:
        await handle
    assert "paid 300 cents" in provider.told()


@dataclass
class Deps:
    http: object
    api_key: str
    customer: str
    notes: list[str] = field(default_factory=list)
    count: int = 0


async def test_tools_run_in_parallel_with_shared_and_changed_dependencies(env, provider, framework):
    http, both = object(), asyncio.Barrier(2)

    async def note(deps, text: str) -> str:
        await both.wait()
        deps.notes.append(f"{text} for {deps.customer}")
        return str(deps.http is http and deps.api_key == "weather-key")

    async def body():
        deps = Deps(http, "weather-key", "Ada")
        await framework.run(agent, "Note", deps)
        return sorted(deps.notes)

    provider.script = [Say(calls=[("note", {"text": "a"}), ("note", {"text": "b"})]), Say("Done")]
    agent = framework.durable(framework.agent([note]), shared={"http": http, "key": "weather-key"})
    async with running(env, agent, body) as handle:
        assert await handle == ["a for Ada", "b for Ada"]
    assert provider.told().count('"True"') == 2
    assert "weather-key" not in str((await handle.history()).events)


async def test_changes_that_clash_fail_the_run(env, provider, framework):
    async def count(deps) -> str:
        deps.count += 1
        return "counted"

    provider.script = [Say(calls=[("count", {}), ("count", {})]), Say("Done")]
    agent = framework.durable(framework.agent([count]))
    async with running(env, agent, lambda: framework.run(agent, "Go", Deps(0, "", ""))) as handle:
        with pytest.raises(perdure.Failed, match=r"both changed deps\.count"):
            await handle


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ({"deps": Deps(None, "sk-secret", "Ada")}, "'api_key' of the agent's dependencies"),
        ({"deps": Deps(object(), "", "Ada")}, "shared="),
        ({"headers": {"Authorization": "Bearer x"}}, "looks like a credential"),
    ],
)
async def test_what_cannot_be_stored_is_refused_with_advice(env, provider, framework, given, error):
    agent = framework.durable(framework.agent())
    with pytest.raises(perdure.Error, match=error):
        async with running(env, agent, lambda: framework.run(agent, "Hi", **given)) as handle:
            await handle
    assert not provider.requests


async def test_keys_reach_the_provider_and_nothing_else(env, provider, framework, caplog):
    caplog.set_level(logging.INFO)
    proxy_key = "proxy-0123456789"
    provider.script = [Refuse(500, f"{KEY} broke"), Refuse(401, f"bad keys {KEY} and {proxy_key}")]
    agent = framework.durable(framework.agent(headers={"X-Proxy-Key": proxy_key}))

    async with running(env, agent, lambda: framework.run(agent, "Hi")) as handle:
        with pytest.raises(perdure.Failed, match=r"bad keys \*\*\* and \*\*\*") as raised:
            await handle

    assert provider.headers[0]["X-Proxy-Key"] == proxy_key
    seen = f"{(await handle.history()).events} {caplog.text} {raised.value}"
    assert KEY not in seen and proxy_key not in seen


@either_api
@pytest.mark.parametrize("trouble", ["cut", "closed"])
async def test_a_broken_answer_is_retried_and_can_be_dropped(env, provider, framework, trouble):
    provider.script = [Say("Forty one", trouble=trouble), Say("Forty two")]
    agent = framework.durable(framework.agent())
    async with running(env, agent, lambda: framework.run(agent, "Hi")) as handle:
        assert await handle == "Forty two"
    chunks = [(chunk.attempt, chunk.value) async for chunk in handle.stream(tokens)]
    assert chunks == [(1, "Forty "), (2, ""), (2, "Forty "), (2, "two")]


async def test_a_400_is_not_retried(env, provider, framework):
    provider.script = [Refuse(400, "too long")]
    agent = framework.durable(framework.agent())
    async with running(env, agent, lambda: framework.run(agent, "Hi")) as handle:
        with pytest.raises(perdure.Failed, match="too long"):
            await handle
    assert len(provider.requests) == 1


async def test_a_resumed_run_pays_only_for_the_failed_call(env, provider, framework):
    provider.script = [Say(calls=[("weather", {"city": "Oslo"})]), Refuse(400), Say("Sunny")]
    agent = framework.durable(framework.agent([weather]))
    async with running(env, agent, lambda: framework.run(agent, "Hi")) as handle:
        with pytest.raises(perdure.Failed):
            await handle
        await handle.resume()
        assert await handle == "Sunny"
    assert len(provider.requests) == 3


async def test_a_429_holds_the_limit_and_usage_settles_it(env, provider, framework):
    async def later():
        await perdure.sleep(10)
        await framework.run(agent, "Second")
        return perdure.now()

    async def body():
        began = perdure.now()
        _, ended = await asyncio.gather(framework.run(agent, "First"), later())
        return ended - began

    provider.script = [Refuse(429, headers={"Retry-After": "120"})]
    provider.otherwise = Say("Hi")
    limit = perdure.Limit(rate=100_000, per=3600, name="tokens")
    agent = framework.durable(framework.agent(), token_limit=limit)
    async with running(env, agent, body) as handle:
        assert timedelta(seconds=120) <= await handle < timedelta(seconds=130)
        [state] = await env.client.limits()
    assert len(provider.requests) == 3  # the provider's client made no attempt of its own
    assert state.used == 2 * (INPUT_TOKENS + OUTPUT_TOKENS)


async def test_a_token_limit_can_be_for_each_customer(env, provider, framework):
    async def body():
        times = [perdure.now()]
        for customer in ("Ada", "Bo", "Ada"):
            await framework.run(agent, "Hi", Deps(None, "", customer))
            times.append(perdure.now())
        return [(at - times[0]) // timedelta(hours=1) for at in times[1:]]

    provider.otherwise = Say("Hi")
    limit = perdure.Limit(rate=45, per=3600, key=lambda deps: deps.customer)
    agent = framework.durable(framework.agent(), token_limit=limit)
    async with running(env, agent, body) as handle:
        assert await handle == [0, 0, 1]


async def test_tools_wait_days_for_approval_across_a_deploy(env, provider, framework):
    refunds = []

    def refund(order: int) -> str:
        refunds.append(order)
        return "refunded"

    def program(instructions):
        agent = framework.durable(framework.agent([refund], [refund], instructions=instructions))
        return [agent, workflow_of(lambda: framework.run(agent, "Refund both"))]

    provider.script = [Say(calls=[("refund", {"order": 1}), ("refund", {"order": 2})]), Say("One")]
    async with env.worker(old := program("Be kind. " * 2000)):
        handle = await env.client.start(old[1])
        await asked(handle, 2)
    await env.advance(timedelta(days=3))

    async with env.worker(program("Be brief")):
        first, second = await handle.query(approvals)
        assert (first.tool, json.loads(first.arguments), refunds) == ("refund", {"order": 1}, [])
        await handle.update(decide, Decision(first.id, True))
        await handle.update(decide, Decision(first.id, True))  # a second press
        for wrong, why in (
            (Decision(first.id, False), "been approved"),
            (Decision("x", True), "id"),
        ):
            with pytest.raises(perdure.Error, match=why):
                await handle.update(decide, wrong)
        await handle.update(decide, Decision(second.id, False, "too old"))
        assert await handle == "One"

    assert refunds == [1] and len(provider.requests) == 2
    assert "too old" in provider.told() and "Be brief" in provider.told()


async def test_an_approval_that_times_out_is_withdrawn(env, provider, framework):
    async def body():
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(3600):
                await framework.run(agent, "Weather?")

    provider.script = [Say(calls=[("weather", {"city": "Oslo"})])]
    agent = framework.durable(framework.agent([weather], [weather]))
    async with running(env, agent, body) as handle:
        await handle
        assert await handle.query(approvals) == []
    assert [one.kind for one in await values(handle, conversation)][-2:] == [
        "approval",
        "withdrawn",
    ]


async def test_a_sub_agents_calls_are_steps_of_their_own(env, provider, framework):
    async def consult(question: str) -> str:
        return await framework.run(expert, question)

    provider.script = [Say(calls=[("consult", {"question": "Why?"})]), Say("Because"), Say("So")]
    expert = framework.durable(framework.agent(name="expert"))
    agent = framework.durable(framework.agent([consult]), in_workflow=["consult"])
    async with (
        env.worker([expert]),
        running(env, agent, lambda: framework.run(agent, "Hi")) as handle,
    ):
        assert await handle == "So"
    assert await steps_of(handle) == ["helper.model", "expert.model", "helper.model"]


async def test_callbacks_are_still_checked(env, provider, framework):
    def instructions(ctx, agent=None):
        return f"It is {time.time()}"

    agent = framework.durable(framework.agent(instructions=instructions))
    with pytest.raises(perdure.NonDeterministic, match="the clock was read"):
        async with running(env, agent, lambda: framework.run(agent, "Hi")) as handle:
            await handle


async def test_mcp_tools(env, provider, framework):
    command = sys.executable, [str(Path(__file__).with_name("mcp_server.py"))]
    if isinstance(framework, PydanticAI):
        server = MCPToolset(StdioTransport(*command, keep_alive=False), id="loud")
        agent = framework.durable(framework.agent(toolsets=[server]))
    else:
        server = MCPServerStdio({"command": command[0], "args": command[1]})
        agent = framework.durable(framework.agent(mcp_servers=[server]))
    provider.script = [Say(calls=[("shout", {"word": "hello"})]), Say("Done")]

    async with server, running(env, agent, lambda: framework.run(agent, "Shout")) as handle:
        assert await handle == "Done"

    assert "shout" in provider.told(0) and "HELLO" in provider.told(1)
    assert any(name.endswith("call_tool") for name in await steps_of(handle))


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"tools": {"wether": {}}}, "no tool 'wether'; it has weather"),
        ({"in_workflow": ["wether"]}, "no tool 'wether'"),
        ({"tools": {"weather": {"timeout": 1}}}, "no option 'timeout'"),
        ({"model": {"local": True}}, "local cannot be given"),
        ({"token_limit": perdure.Limit(concurrent=1)}, "with a rate"),
        ({"in_workflow": "weather"}, "takes a list"),
        ({"limit": 1}, "no option 'limit'"),
    ],
)
def test_mistaken_options_are_refused(framework, options, error):
    with pytest.raises((TypeError, perdure.InvalidArgument), match=error):
        framework.durable(framework.agent([weather]), **options)


async def test_handoffs_agents_as_tools_and_guardrails(env, provider):
    sdk = OpenAIAgents(provider.url)
    judge, expert = sdk.agent(name="judge"), sdk.agent([weather], [weather], name="expert")

    @agents.input_guardrail(run_in_parallel=False)
    async def check(ctx, agent, input):
        verdict = (await agents.Runner.run(judge, input)).final_output
        return agents.GuardrailFunctionOutput(verdict, verdict != "Fine")

    billing = sdk.agent([expert.as_tool("consult", "Asks")], name="billing")
    triage = sdk.agent(handoffs=[agents.handoff(billing)], input_guardrails=[check])
    agent = sdk.durable(triage, others=[judge])
    provider.script = [
        Say("Fine"),
        Say(calls=[("transfer_to_billing", {})]),
        Say(calls=[("consult", {"input": "Weather?"})]),
        Say(calls=[("weather", {"city": "Oslo"})]),
        *(Say("Sun"), Say("Sunny"), Say("Rude")),
    ]
    async with running(env, agent, lambda: sdk.run(agent, "Hi")) as handle:
        [waiting] = await asked(handle)
        await handle.update(decide, Decision(waiting.id, True))
        assert await handle == "Sunny"
    assert [name.removeprefix("helper.") for name in await steps_of(handle)] == [
        *("judge.model", "model", "billing.model"),
        *("expert.model", "expert.weather", "expert.model", "billing.model"),
    ]
    async with running(env, agent, lambda: sdk.run(agent, "Hi")) as handle:
        with pytest.raises(perdure.Failed, match="tripwire"):
            await handle


async def test_a_mistake_in_a_nested_run_is_not_hidden_from_the_program(env, provider):
    sdk = OpenAIAgents(provider.url)
    stranger = sdk.agent(name="stranger")

    async def consult() -> str:
        return (await agents.Runner.run(stranger, "Why?")).final_output

    provider.script = [Say(calls=[("consult", {})]), Say("So")]
    agent = sdk.durable(sdk.agent([consult]), in_workflow=["consult"])
    async with running(env, agent, lambda: sdk.run(agent, "Hi")) as handle:
        with pytest.raises(perdure.Failed, match="'stranger' has no steps"):
            await handle


async def test_pydantic_ai_keeps_its_errors_its_usage_and_repeatable_messages(env, provider):
    library = PydanticAI(provider.url)
    expert = library.agent(name="expert")

    async def consult(ctx: pydantic_ai.RunContext) -> str:
        return (await expert.run("Why?", usage=ctx.usage)).output

    @perdure.activity
    def save(messages: bytes) -> None: ...

    async def body():
        result = await agent.run("Hi")
        await perdure.run(save, result.all_messages_json())
        try:
            await agent.run("More", message_history=result.all_messages())
        except pydantic_ai.ModelHTTPError as error:
            return result.usage.requests, error.status_code

    provider.script = [Say(calls=[("consult", {})]), Say("Because"), Say("So"), Refuse(400)]
    agent = library.durable(library.agent([consult]))
    async with env.worker([save]), running(env, agent, body) as handle:
        assert await handle == (3, 400)


async def test_code_that_would_ask_about_another_call_does_not_fit(env, provider, framework):
    def coupon(cents: int) -> None: ...

    def refund(cents: int) -> None: ...

    def program(*tools):
        agent = framework.durable(framework.agent(tools, tools))
        return [agent, workflow_of(lambda: framework.run(agent, "Both"))]

    provider.script = [Say(calls=[("coupon", {"cents": 1}), ("refund", {"cents": 999})])]
    async with env.worker(old := program(coupon, refund)):
        handle = await env.client.start(old[1])
        await asked(handle, 2)
    with pytest.raises(perdure.NonDeterministic):
        perdure.replay(await handle.history(), program(refund))


async def test_a_tool_that_was_cut_off_keeps_its_key_after_a_fix_and_a_resume(env, provider):
    library, keys, paying = PydanticAI(provider.url), [], asyncio.Event()

    async def pay() -> None:
        keys.append(perdure.context().info.idempotency_key)
        if not paying.is_set():
            paying.set()
            await asyncio.Event().wait()

    async def check() -> None:
        await paying.wait()
        if not pay.__doc__:
            raise perdure.Fail("broken", retry=False)

    def program():
        agent = library.durable(library.agent([pay, check]))
        return [agent, workflow_of(lambda: library.run(agent, "Pay"))]

    provider.script = [Say(calls=[("check", {}), ("pay", {})]), Say("Paid")]
    async with env.worker(old := program()):
        with pytest.raises(perdure.Failed, match="broken"):
            await (handle := await env.client.start(old[1]))
    pay.__doc__ = "Pays."
    async with env.worker(program()):
        await handle.resume()
        assert await handle == "Paid"
    assert keys == [keys[0]] * 2


class Reading(pydantic.BaseModel):
    degrees: int = pydantic.Field(alias="inCelsius")


async def test_hooks_see_a_tools_result_as_it_was_returned(env, provider):
    def forecast() -> Reading:
        return Reading(inCelsius=3)

    async def body():
        returned = (await agent.run("Hi")).all_messages()[2].parts[0]
        return returned.content.degrees

    provider.script = [Say(calls=[("forecast", {})]), Say("Cold")]
    library = PydanticAI(provider.url)
    agent = library.durable(library.agent([forecast]))
    async with running(env, agent, body) as handle:
        assert await handle == 3
    assert "inCelsius" in provider.requests[1]["messages"][-1]["content"]


async def test_a_hosted_servers_token_and_a_shared_key_stay_on_the_worker(env, provider, caplog):
    def look_up() -> None:
        raise ConnectionError("GET /weather?key=weather%2Fkey")

    library = PydanticAI(provider.url, "responses")
    server = pydantic_ai.MCPServerTool(id="x", url=provider.url, authorization_token="mcp-token")
    plain = library.agent([look_up], capabilities=[pydantic_ai.capabilities.NativeTool(server)])
    once = {"*": {"retry": perdure.Retry(max_attempts=1)}}
    agent = library.durable(plain, shared={"key": "weather/key"}, tools=once)
    provider.script = [Say(calls=[("look_up", {})])]
    async with running(env, agent, lambda: library.run(agent, "Hi")) as handle:
        with pytest.raises(perdure.Failed, match=r"ConnectionError: GET /weather\?key=\*\*\*"):
            await handle
    assert "mcp-token" in provider.told()
    assert "mcp-token" not in str((await handle.history()).events)


async def test_the_agents_sdk_sends_what_it_would_without_perdure(env, provider):
    sdk = OpenAIAgents(provider.url, "responses")

    @agents.function_tool
    def count(ctx: agents.RunContextWrapper) -> int:
        ctx.usage.add(agents.Usage(total_tokens=1000))
        return len(ctx.turn_input)

    async def body():
        first = await agent.run("Hi")
        await agent.run("More", starting_agent=first.last_agent)
        return first.context_wrapper.usage.total_tokens

    triage, billing = agents.Agent("triage"), agents.Agent("billing", "Bills")
    agent = sdk.durable(triage, provider=agents.OpenAIProvider(openai_client=sdk.client))
    triage.handoffs.append(billing)
    billing.tools.append(count)
    script = [
        Say(calls=[("transfer_to_billing", {})]),
        Say(calls=[("count", {})]),
        Say("A"),
        Say("B"),
    ]

    provider.script = list(script)
    used = await body()
    plain, provider.requests, provider.script = provider.requests, [], list(script)
    async with running(env, agent, body) as handle:
        assert await handle == used
    assert [{**one, "stream": 0} for one in provider.requests] == [
        {**one, "stream": 0} for one in plain
    ]


async def test_a_file_is_not_counted_as_text(env, provider):
    async def body():
        began = perdure.now()
        await agent.run("Hi")
        await agent.run([pydantic_ai.BinaryContent(bytes(2**20), media_type="image/png")])
        return perdure.now() - began

    provider.otherwise, library = Say("Hi"), PydanticAI(provider.url)
    agent = library.durable(library.agent(), token_limit=perdure.Limit(rate=5000, per=3600))
    async with running(env, agent, body) as handle:
        assert await handle < timedelta(minutes=5)
