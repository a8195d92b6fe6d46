import asyncio
import json

import anthropic
import pytest

from store import AsyncStore, InputError, Policy, Store
from store.integrations.anthropic import tool_runner
from tests.fake_provider import Failure, FakeProvider, Reply, tool_loop
from tests.integrations import loops
from tests.integrations.loops import POLICY, TASK, WINDOW, assert_replays, assert_stored_once, messages

KEYS = ("messages", "system", "tools", "cache_control")
KINDS = ["sync", "sync-stream", "async", "async-stream"]


def params(text=TASK, ran=None, awaited=False, **more):
    def read(path: str) -> str:
        if ran is not None:
            ran.append(path)
        return loops.contents(path)

    async def read_async(path: str) -> str:
        return read(path)

    tool = anthropic.beta_async_tool(read_async, name="read") if awaited else anthropic.beta_tool(read)
    fixed = {"model": "fake-model", "max_tokens": 1_000, "system": "Be thorough.", "tools": [tool]}
    return fixed | {"messages": [{"role": "user", "content": text}]} | more


def run(url, server, kind="sync", text=TASK, policy=POLICY, **more):
    given = params(text, awaited="async" in kind, stream="stream" in kind, **more)

    async def awaited():
        async with AsyncStore(url) as db, anthropic.AsyncAnthropic(base_url=server, api_key="-") as client:
            return await tool_runner(db.user("alice").conversation("c", policy=policy), client, **given).until_done()

    if "async" in kind:
        return asyncio.run(awaited())
    with Store(url) as db, anthropic.Anthropic(base_url=server, api_key="-") as client:
        return tool_runner(db.user("alice").conversation("c", policy=policy), client, **given).until_done()


@pytest.mark.parametrize(("url", "kind"), [("sqlite", "sync"), ("postgres", "async-stream")], indirect=["url"])
def test_a_long_loop_keeps_its_task_and_a_new_process_continues(url, alice, kind):
    chat, ran = alice.conversation("c"), []
    with FakeProvider(tool_loop(300, thinking=True), window=WINDOW) as provider:
        assert run(url, provider.url, kind, ran=ran).content[-1].text == "Done."
        assert all({"role": "user", "content": TASK} in request["messages"] for request in provider.requests)
        loops.in_a_new_process(run, url, provider.url, kind, "And now?")
    assert provider.refusals == []
    assert len(ran) == 300
    loops.assert_continues_from_the_summary(chat, provider.requests[-1])
    assert_stored_once(chat, 604)
    assert_replays(chat, provider.requests, *KEYS)
    assert [(usage.model, usage.calls) for usage in alice.usage(["model"])] == [("fake-model", 302)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_window_smaller_than_declared_is_recovered_from(sqlite_url, chat, kind):
    with FakeProvider(tool_loop(20, thinking=True, text="Next."), window=8_000) as provider:
        run(sqlite_url, provider.url, kind, policy=Policy(cache=True))
    assert len(provider.refusals) == 1
    assert_stored_once(chat, 42)
    assert_replays(chat, provider.requests, *KEYS)


def test_a_reply_cut_off_by_the_window_is_asked_for_again(sqlite_url, chat):
    def script(request, n):
        return Reply("Cut", stop_reason="model_context_window_exceeded") if n == 15 else tool_loop(16)(request, n)

    with FakeProvider(script) as provider:
        assert run(sqlite_url, provider.url).content[0].text == "Done."
    assert_replays(chat, provider.requests[:15] + provider.requests[16:], *KEYS)


@pytest.mark.parametrize("kind", KINDS)
def test_the_last_results_are_kept_when_the_iterations_run_out(sqlite_url, chat, kind):
    with FakeProvider(tool_loop(9, calls=2)) as provider:
        run(sqlite_url, provider.url, kind, max_iterations=2)
    assert_stored_once(chat, 5)
    assert chat.pending_calls() == []


def test_a_streamed_reply_is_recorded_as_soon_as_it_ends(chat):
    with FakeProvider(tool_loop(9, text="Next.")) as provider:
        runner = tool_runner(chat, provider.anthropic(), **params(stream=True))
        assert "".join(next(runner).text_stream) == "Next."
        runner.close()
    assert [call.name for call in chat.pending_calls()] == ["read"]


def test_tools_run_eagerly_run_once(chat):
    ran = []
    with FakeProvider(tool_loop(2, calls=3)) as provider:
        tool_runner(chat, provider.anthropic(), **params(ran=ran, stream=True, run_tools_eagerly=True)).until_done()
    assert len(ran) == 6
    assert_replays(chat, provider.requests, *KEYS)


def test_messages_that_the_caller_appends_are_stored_once(chat):
    with FakeProvider(tool_loop(1)) as provider:
        runner = tool_runner(chat, provider.anthropic(), **params())
        reply = next(runner)
        runner.append_messages(reply, runner.generate_tool_call_response(), {"role": "user", "content": "Be brief."})
        runner.until_done()
    assert_stored_once(chat, 5)
    assert provider.requests[-1]["messages"][-1]["content"] == "Be brief."


def test_a_secret_redacted_during_a_run_stays_out(url, alice):
    with FakeProvider(tool_loop(3, thinking=True)) as provider:
        runner = tool_runner(alice.conversation("c"), provider.anthropic(), **params(system="Guard vault-7."))
        next(runner)
        alice.redact("vault-7")
        runner.until_done()
        run(url, provider.url, text="Thanks", system="Guard vault-7.")
    assert "vault-7" not in json.dumps(provider.requests[1:]) + "".join(alice.export())


def test_a_failed_run_that_is_tried_again_asks_once(chat):
    with FakeProvider(lambda request, n: Reply("OK") if n else Failure(400, "No.")) as provider:
        with pytest.raises(anthropic.BadRequestError):
            tool_runner(chat, provider.anthropic(), **params()).until_done()
        for _ in range(2):
            tool_runner(chat, provider.anthropic(), **params()).until_done()
    assert [event.role for event in chat.events() if event.message] == ["user", "assistant"] * 2


def test_a_conversation_begun_in_another_format_continues_with_its_system_prompt(chat):
    chat.configure("Be kind.", format="openai-responses")
    chat.append({"role": "user", "content": [{"type": "input_text", "text": "Hi"}]}, format="openai-responses")
    with FakeProvider() as provider:
        tool_runner(chat, provider.anthropic(), model="fake-model", max_tokens=100).until_done()
    assert provider.requests[0]["system"] == "Be kind."
    assert_replays(chat, provider.requests, "messages")


def test_what_would_bypass_the_log_is_refused(chat):
    with FakeProvider(tool_loop(3)) as provider:
        with pytest.raises(InputError, match="async"):
            tool_runner(chat, provider.async_anthropic(), **params(awaited=True))
        runner = tool_runner(chat, provider.anthropic(), **params())
        next(runner)
        with pytest.raises(InputError, match="compact"):
            runner.compact_before_next_turn()
        runner.set_messages_params(lambda old: old | {"messages": [{"role": "user", "content": "Other"}]})
        with pytest.raises(InputError, match="earlier messages"):
            next(runner)
    assert len(messages(chat)) == 2
