import asyncio
import json

import openai
import pytest
from agents import Agent, ModelSettings, OpenAIResponsesModel, RunConfig, Runner, RunState, function_tool, handoff
from agents.extensions.handoff_filters import remove_all_tools
from agents.retry import ModelRetrySettings, RetryDecision

from store import AsyncStore, Policy
from store.integrations.openai_agents import StoreSession
from tests.fake_provider import Call, Failure, FakeProvider, Reply, tool_loop
from tests.integrations import loops
from tests.integrations.loops import POLICY, TASK, WINDOW, assert_replays, assert_stored_once, messages

streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
KEYS = ("input", "instructions", "tools")


@function_tool
async def read(path: str) -> str:
    return loops.contents(path)


def auditor(model):
    return Agent("auditor", instructions="Be thorough.", model=model, tools=[read])


def model_of(client):
    return OpenAIResponsesModel("fake-model", client)


def run(url, server, text=TASK, stream=False, agent=auditor, policy=POLICY):
    async def scenario():
        async with AsyncStore(url) as db, openai.AsyncOpenAI(base_url=f"{server}/v1", api_key="-") as client:
            session = StoreSession(db.user("alice").conversation("c", policy=policy))
            options = {"session": session, "run_config": session.run_config(), "max_turns": 400}
            if not stream:
                return (await Runner.run(agent(model_of(client)), text, **options)).final_output
            result = Runner.run_streamed(agent(model_of(client)), text, **options)
            async for _ in result.stream_events():
                pass
            return result.final_output

    return asyncio.run(scenario())


def scripted(*replies):
    return FakeProvider(lambda request, n: replies[n])


@pytest.mark.parametrize(("url", "stream"), [("sqlite", False), ("postgres", True)], indirect=["url"])
def test_a_long_loop_keeps_its_task_and_a_new_process_continues(url, alice, stream):
    chat = alice.conversation("c")
    with FakeProvider(tool_loop(300), window=WINDOW) as provider:
        assert run(url, provider.url, stream=stream) == "Done."
        assert all({"role": "user", "content": TASK} in request["input"] for request in provider.requests)
        loops.in_a_new_process(run, url, provider.url, "And now?", stream)
    assert provider.refusals == []
    loops.assert_continues_from_the_summary(chat, provider.requests[-1])
    assert_stored_once(chat, 604)
    assert_replays(chat, provider.requests, *KEYS)
    assert [(usage.model, usage.calls) for usage in alice.usage(["model"])] == [("fake-model", 302)]


@streamed_or_not
def test_the_same_words_twice_are_two_messages(sqlite_url, chat, stream):
    with scripted(Failure(400, "no"), Reply("Yes.")) as provider:
        with pytest.raises(openai.BadRequestError):
            run(sqlite_url, provider.url, "Hello?", stream)
        run(sqlite_url, provider.url, "Hello?", stream)
    assert [event.role for event in messages(chat)] == ["user", "user", "assistant"]
    assert_replays(chat, provider.requests[1:], *KEYS)


@streamed_or_not
def test_a_window_smaller_than_declared_is_recovered_from(sqlite_url, chat, stream):
    with FakeProvider(tool_loop(25, thinking=True), window=8_000) as provider:
        assert run(sqlite_url, provider.url, stream=stream, policy=Policy()) == "Done."
    assert len(provider.refusals) == 1
    assert_replays(chat, provider.requests, *KEYS)


def test_the_agents_own_retry_policy_still_applies(sqlite_url):
    retry = ModelRetrySettings(max_retries=1, policy=lambda _: RetryDecision(retry=True, delay=0))
    with scripted(*[Failure(400, "no")] * 3) as provider, pytest.raises(openai.BadRequestError):
        run(sqlite_url, provider.url, agent=lambda m: auditor(m).clone(model_settings=ModelSettings(retry=retry)))
    assert len(provider.requests) == 2


@streamed_or_not
def test_an_agent_used_as_a_tool_sees_nothing_of_the_conversation(sqlite_url, chat, stream):
    def manager(model):
        return Agent("manager", model=model, tools=[auditor(model).as_tool("ask", "Asks.")])

    replies = Reply(calls=[Call("ask", {"input": TASK})]), Reply(calls=[Call("read", {"path": "a"})])
    with scripted(*replies, Reply("Inner."), Reply("Outer.")) as provider:
        assert run(sqlite_url, provider.url, stream=stream, agent=manager) == "Outer."
    assert provider.requests[2]["input"][1]["name"] == "read"
    assert_stored_once(chat, 4)
    assert_replays(chat, provider.requests[::3], "input")


@pytest.mark.parametrize("hide", [None, remove_all_tools], ids=["whole", "filtered"])
def test_a_handoff_gets_the_view_unless_it_hides_history(sqlite_url, chat, hide):
    def triage(model):
        return Agent("triage", model=model, handoffs=[handoff(auditor(model), input_filter=hide)])

    replies = Reply(calls=[Call("transfer_to_auditor")]), Reply(calls=[Call("read", {"path": "a"})]), Reply("Done.")
    with scripted(*replies) as provider:
        run(sqlite_url, provider.url, agent=triage)
    assert ("transfer_to" in json.dumps(provider.requests[1:])) == (hide is None)
    assert_replays(chat, provider.requests[2 if hide else 0 :], *KEYS)


def test_a_secret_redacted_during_a_run_stays_out(url, alice):
    def script(request, n):
        if n == 1:
            alice.redact("vault-7")
        return tool_loop(3)(request, n)

    with FakeProvider(script) as provider:
        for text in (TASK, "Thanks"):
            run(url, provider.url, text, agent=lambda model: auditor(model).clone(instructions="Guard vault-7."))
    assert "vault-7" not in json.dumps(provider.requests[2:]) + "".join(alice.export())


def test_concurrent_users_share_an_agent_and_nothing_else(url, db):
    async def scenario(provider):
        async with AsyncStore(url) as store, provider.async_openai() as client:
            agent = auditor(model_of(client))

            async def serve(name):
                session = StoreSession(store.user(name).conversation("c"))
                config = RunConfig(call_model_input_filter=session.call_model_input_filter)
                await Runner.run(agent, name, session=session, run_config=config)

            await asyncio.gather(*map(serve, ("ann", "bob")))

    def script(request, n):
        name = request["input"][0]["content"]
        return Reply(name, calls=[Call("read", {"path": name})] * (len(request["input"]) < 9))

    with FakeProvider(script) as provider:
        asyncio.run(scenario(provider))
    for name in ("ann", "bob"):
        own = [request for request in provider.requests if request["input"][0]["content"] == name]
        assert len(own) == 4
        assert_replays(db.user(name).conversation("c"), own, *KEYS)


@streamed_or_not
def test_a_run_resumed_after_an_approval_gets_the_view(sqlite_url, chat, stream):
    async def start(db, agent, given):
        session = StoreSession(db.user("alice").conversation("c"))
        if not stream:
            return await Runner.run(agent, given, session=session, run_config=session.run_config())
        result = Runner.run_streamed(agent, given, session=session, run_config=session.run_config())
        async for _ in result.stream_events():
            pass
        return result

    async def scenario(provider):
        async with AsyncStore(sqlite_url) as db, provider.async_openai() as client:
            helper = auditor(model_of(client))
            agent = helper.clone(name="manager", tools=[read, helper.as_tool("ask", "Asks.", needs_approval=True)])
            state = await RunState.from_string(agent, (await start(db, agent, TASK)).to_state().to_string())
            state.approve(state.get_interruptions()[0])
            await start(db, agent, state)

    replies = Reply(calls=[Call("ask", {"input": "Help"})]), Reply("Inner."), Reply(calls=[Call("read", {"path": "a"})])
    with scripted(*replies, Reply("Done.")) as provider:
        asyncio.run(scenario(provider))
    assert_stored_once(chat, 6)
    assert provider.requests.pop(1)["input"] == [{"role": "user", "content": "Help"}]
    assert_replays(chat, provider.requests, *KEYS)
    assert "interrupt" not in loops.kinds(chat)


@streamed_or_not
def test_a_conversation_begun_in_another_format_continues(sqlite_url, chat, stream):
    chat.append([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": [{"type": "text", "text": "Ho"}]}])
    with FakeProvider(tool_loop(1)) as provider:
        run(sqlite_url, provider.url, stream=stream)
    assert [item["content"] for item in provider.requests[0]["input"]] == ["Hi", "Ho", TASK]
    assert_replays(chat, provider.requests, *KEYS)
