"""What holds for both frameworks that keep a message list of their own: LangChain and Pydantic AI."""

import asyncio
import json
import re

import pytest

from store import AsyncStore, ConflictError, InputError, Policy
from store.db import read as log_reads
from tests.fake_provider import Call, Failure, FakeProvider, Reply, tool_loop
from tests.integrations import drivers, loops
from tests.integrations.drivers import SYSTEM, LangChain, PydanticAI, said, scripted
from tests.integrations.loops import TASK, WINDOW, assert_stored_once

remembered_or_not = pytest.mark.parametrize("remember", [False, True], ids=["new-only", "whole-history"])


@pytest.fixture(params=[LangChain, PydanticAI])
def framework(request):
    return request.param


def gist(request):
    """All that a Chat Completions model reads, however a client spells it."""
    messages = [
        (m["role"], m.get("content") or "", m.get("tool_call_id"), call["id"], call["function"]["name"], arguments)
        for m in request["messages"]
        for call in m.get("tool_calls") or [{"id": None, "function": {"name": None, "arguments": "{}"}}]
        for arguments in [json.loads(call["function"]["arguments"])]
    ]
    return messages, [tool["function"]["name"] for tool in request["tools"]]


def assert_replays(chat, requests):
    prompts = [chat.replay(event.id) for event in chat.events() if "prompt" in event.data]
    assert all(prompt.exact for prompt in prompts)
    assert list(map(gist, prompts)) == list(map(gist, requests))


@pytest.mark.parametrize(
    ("framework", "url", "kind"), [(LangChain, "postgres", "sync"), (PydanticAI, "sqlite", "async")], indirect=["url"]
)
def test_a_long_loop_keeps_its_task_and_a_new_process_continues(framework, url, db, alice, kind):
    chat = alice.conversation("c")
    with FakeProvider(tool_loop(300), window=WINDOW) as provider:
        assert framework(db, provider.url).run(TASK, kind) == "Done."
        assert all({"role": "user", "content": TASK} in request["messages"] for request in provider.requests)
        arguments = (framework.__name__, url, provider.url, "openai-chat", "And now?", "async-stream")
        loops.in_a_new_process(drivers.one_turn, *arguments)
    assert provider.refusals == []
    loops.assert_continues_from_the_summary(chat, provider.requests[-1])
    assert len(loops.messages(chat)) == 604
    assert_replays(chat, provider.requests)
    assert [(usage.model, usage.calls) for usage in alice.usage(["model"])] == [("fake-model", 302)]


@pytest.mark.parametrize(
    ("api", "kind"),
    [
        ("anthropic", "sync"),
        ("anthropic", "async-stream"),
        ("openai-responses", "async"),
        ("openai-responses", "sync-stream"),
    ],
)
def test_thinking_goes_back_until_a_rewrite_voids_it(framework, local, chat, api, kind):
    with FakeProvider(tool_loop(12, thinking=True, calls=2), window=8_000) as provider:
        assert framework(local, provider.url, api, policy=Policy(context_window=8_000)).run(TASK, kind) == "Done."
    assert provider.refusals == []
    rewrites = [event.id for event in chat.events() if event.kind in ("prune", "summary")]
    replies = [event.id for event in chat.events() if "prompt" in event.data]
    assert rewrites
    for id, request in zip(replies, provider.requests, strict=True):
        since = max((rewrite for rewrite in rewrites if rewrite < id), default=0)
        expected = [n for n, reply in enumerate(replies) if since < reply < id]
        sent = re.findall(r'(?:Thinking about step |"opaque-)(\d+)', json.dumps(request))
        assert sorted(set(map(int, sent))) == expected
    assert_stored_once(chat, 38)


@pytest.mark.parametrize("kind", ["sync", "sync-stream", "async-stream"])
def test_a_window_smaller_than_declared_is_recovered_from(framework, local, chat, kind):
    with FakeProvider(tool_loop(10), window=4_000) as provider:
        assert framework(local, provider.url).run(TASK, kind) == "Done."
    assert len(provider.refusals) == 1
    assert_stored_once(chat, 22)
    assert_replays(chat, provider.requests)


@remembered_or_not
def test_the_same_words_twice_are_two_messages(framework, db, alice, remember):
    with FakeProvider(lambda request, n: Reply("OK")) as provider:
        agent = framework(db, provider.url, remember=remember)
        for _ in range(3):
            agent.run("yes")
    assert said(alice.conversation("c")) == ["yes", "OK"] * 3
    assert_replays(alice.conversation("c"), provider.requests)


def test_a_message_sent_again_after_a_failure_is_stored_once(framework, local, chat):
    with scripted(Reply("Hi"), Failure(400, "broken"), Reply("Yes")) as provider:
        agent = framework(local, provider.url)
        agent.run("Hello")
        with pytest.raises(Exception, match="broken"):
            agent.run("There?")
        agent.run("There?")
    assert said(chat) == ["Hello", "Hi", "There?", "Yes"]


def test_a_client_may_send_back_only_the_words(framework, local, chat):
    with scripted(Reply(calls=[Call("read", {"path": "a"})]), *[Reply("OK")] * 4) as provider:
        agent = framework(local, provider.url)
        agent.resend("old", "older answer", "go")
        agent.resend("old", "older answer", "go", "OK", "go")
        local.user("alice").redact("old")
        agent.resend("old", "older answer", "go", "OK", "go", "OK", "more")
        agent.resend("more", "OK", "last")
    expected = ["go", "assistant", "tool", "OK", "go", "OK", "more", "OK", "last", "OK"]
    assert said(chat) == ["[redacted]", "[redacted]er answer", *expected]


@remembered_or_not
def test_a_redacted_secret_does_not_come_back(framework, db, alice, remember):
    secret = "sk-live-4417"
    system = {"system_prompt": f"The key is {secret}."}
    with scripted(Reply(calls=[Call("read", {"path": secret})]), Reply(f"Used {secret}"), Reply("OK")) as provider:
        agent = framework(db, provider.url, remember=remember, **system)
        agent.run(f"Use {secret}")
        alice.redact(secret)
        agent.run("Thanks")
    assert secret not in json.dumps(provider.requests[-1]) + "".join(alice.export())
    assert "The key is [redacted]." in json.dumps(provider.requests[-1])
    assert said(alice.conversation("c")) == ["Use [redacted]", "assistant", "tool", "Used [redacted]", "Thanks", "OK"]


def test_what_a_rewind_took_back_stays_out(framework, local, chat):
    with FakeProvider() as provider:
        agent = framework(local, provider.url, remember=True)
        agent.run("one")
        head = chat.head()
        agent.run("two")
        chat.rewind(head)
        agent.run("three")
    assert said(chat) == ["one", "Reply 0.", "three", "Reply 2."]


def test_a_reply_is_refused_if_a_message_arrived_meanwhile(framework, local, chat):
    def script(request, n):
        chat.append({"role": "user", "content": "Stop"})
        return Reply("Late")

    with FakeProvider(script) as provider, pytest.raises(ConflictError, match="not stored"):
        framework(local, provider.url).run("Go")
    assert said(chat) == ["Go", "Stop"]


def test_one_agent_serves_many_owners_at_once(framework, url, db):
    owners = [
        {"tenant": tenant, "user": user, "conversation": name} for tenant in "ab" for user in "cd" for name in "ef"
    ]

    async def scenario(server):
        async with AsyncStore(url) as shared:
            agent = framework(shared, server, "anthropic", remember=True)
            for _ in range(2):
                await asyncio.gather(*(agent.arun("".join(owner.values()), **owner) for owner in owners))

    def echo(request, n):
        content = request["messages"][0]["content"]
        return Reply((content if isinstance(content, str) else content[0]["text"]).upper())

    with FakeProvider(echo) as provider:
        asyncio.run(scenario(provider.url))
    for owner in owners:
        name = "".join(owner.values())
        chat = db.user(owner["user"], owner["tenant"]).conversation(owner["conversation"])
        assert said(chat) == [name, name.upper()] * 2


@pytest.mark.parametrize("owner", [{"user": None}, {"tenant": None}, {"tenant": ""}], ids=str)
def test_a_run_without_an_owner_is_refused(framework, local, owner):
    with FakeProvider() as provider, pytest.raises(InputError, match=f"names no {next(iter(owner))}"):
        framework(local, provider.url).run("Hello", **owner)
    assert (local.users(), provider.requests) == ([], [])


def test_a_function_may_choose_the_conversation(framework, local):
    chosen = local.user("bob").conversation("other")
    with FakeProvider() as provider:
        framework(lambda context: chosen, provider.url, policy=None).run("Hello")
    assert said(chosen) == ["Hello", "Reply 0."]
    assert chosen.prompt()["messages"][0] == {"role": "system", "content": SYSTEM}


@remembered_or_not
def test_a_turn_reads_no_more_of_a_long_log_than_of_a_short_one(framework, local, monkeypatch, remember):
    select, rows = log_reads.select, {}

    def counted(*arguments):
        found = select(*arguments)
        rows[name] += len(found)
        return found

    with FakeProvider() as provider:
        agent = framework(local, provider.url, remember=remember)
        for name, length in (("short", 100), ("long", 5_000)):
            chat = local.user("alice").conversation(name)
            chat.append([{"role": ("user", "assistant")[n % 2], "content": f"m{n}"} for n in range(length)])
            chat.compact()
            agent.run("one", conversation=name)
            rows[name] = 0
            with monkeypatch.context() as patch:
                patch.setattr(log_reads, "select", counted)
                agent.run("two", conversation=name)
    assert 0 < rows["long"] == rows["short"]
