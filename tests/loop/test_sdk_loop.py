"""The real SDKs against the strict fake server."""

import asyncio

import pytest

from store import AsyncStore, ConflictError, InputError, Policy
from store.strategies import SlidingWindow
from tests.builders import FORMATS, kinds, messages, prose, reply, result, text, user
from tests.fake_provider import Call, Reply, tool_loop
from tests.loop.agent import REWRITES, SMALL, TASK, crowded, of_kind, sender, serving, work


def assert_finished(provider, steps):
    assert provider.refusals == []
    assert len(provider.requests) == steps + 1
    assert all(user(TASK) in messages(request) for request in provider.requests)


def test_a_thousand_step_tool_loop_is_never_refused(owner):
    chat = owner.conversation("c", policy=SMALL)
    chat.append(user(TASK))
    with serving(tool_loop(1_000, thinking=True), window=4_000) as provider:
        work(chat, sender(provider))
    assert_finished(provider, 1_000)
    assert 20 < len(of_kind(chat, *REWRITES)) < 400


def test_a_thousand_step_async_tool_loop_is_never_refused(sqlite_url):
    async def main(provider):
        async with AsyncStore(sqlite_url) as db, provider.async_openai() as client:
            chat = db.user("alice").conversation("c", "openai-chat", SMALL)
            await chat.append(user(TASK))
            send = sender(provider, "openai-chat", client)
            while made := (await chat.step(send)).choices[0].message.tool_calls:
                await chat.append(result(made[0].id, prose(100), "openai-chat"))

    with serving(tool_loop(1_000), window=4_000) as provider:
        asyncio.run(main(provider))
    assert_finished(provider, 1_000)


@pytest.mark.parametrize("format", FORMATS)
def test_every_reply_of_a_loop_replays_exactly(alice, format):
    chat = alice.conversation("c", format, SMALL)
    chat.configure(system="Be careful.")
    chat.append(user(TASK))
    with serving(tool_loop(20, calls=2, thinking=True), window=4_000) as provider:
        work(chat, sender(provider, format), format=format)
    assert_finished(provider, 20)
    assert of_kind(chat, *REWRITES)
    replies = [event for event in chat.events() if "prompt" in event.data]
    for event, request in zip(replies, provider.requests, strict=True):
        replayed = chat.replay(event.id)
        assert replayed.exact and messages(replayed) == messages(request)
        assert event.model == "m" and event.usage["input_tokens"] > 0


def test_thinking_from_another_prefix_is_dropped_and_the_step_sent_again(alice):
    chat = alice.conversation("c")
    chat.append(user(TASK))
    with serving(lambda request, n: Reply("Yes.", thinking="Hm.")) as provider:
        send = sender(provider)
        chat.step(lambda prompt: send(prompt | {"system": "Sent behind the store's back."}))
        for _ in range(2):
            chat.append(user())
            chat.step(send)
    assert len(provider.refusals) == 1 and kinds(chat).count("drop_thinking") == 1
    assert [text(request).count("signature") for request in provider.requests] == [0, 0, 1]


def test_a_thinking_refusal_is_retried_only_once(alice):
    chat, sent = crowded(alice, count=1), []

    def send(prompt):
        sent.append(prompt)
        raise ValueError("this thinking block is bound to a different conversation")

    with pytest.raises(ValueError, match="bound to"):
        chat.step(send)
    assert len(sent) == 2


@pytest.mark.parametrize("format", FORMATS)
def test_the_final_message_of_a_stream_is_recorded_and_can_be_sent_back(owner, format):
    chat = owner.conversation("c", format)
    chat.append(user(TASK))

    def send(prompt):
        if format == "anthropic":
            with provider.anthropic().messages.stream(**prompt, model="m", max_tokens=99) as stream:
                return stream.get_final_message()
        if format == "openai-responses":
            with provider.openai().responses.stream(**prompt, model="m") as stream:
                return stream.get_final_response()
        usage = {"include_usage": True}
        with provider.openai().chat.completions.stream(**prompt, model="m", stream_options=usage) as stream:
            return stream.get_final_completion()

    with serving(tool_loop(1, text="Looking.", thinking=True)) as provider:
        work(chat, send, format=format)
    assert_finished(provider, 1)
    assert "parsed" not in text(provider.requests[1]) and '"index"' not in text(provider.requests[1]), (
        provider.requests[1]
    )
    replies = [event for event in chat.events() if event.usage]
    assert len(replies) == 2 and all(chat.replay(event.id).exact for event in replies)


def test_a_stream_that_was_not_read_is_refused_clearly(owner):
    chat = crowded(owner, count=1)
    with serving() as provider, pytest.raises(InputError, match="final message"):
        chat.step(lambda prompt: sender(provider)(prompt | {"stream": True}))
    assert chat.head() == 3


def test_a_paused_turn_is_resumed_without_a_new_message(owner):
    chat = crowded(owner, count=0)
    with serving(lambda request, n: Reply("Searching.", stop_reason=None if n else "pause_turn")) as provider:
        for _ in range(2):
            chat.step(sender(provider))
    assert provider.refusals == [] and "continue" not in kinds(chat)


def test_a_message_that_arrives_during_send_is_a_conflict(alice):
    chat = crowded(alice, count=1)

    def send(prompt):
        alice.conversation("c").append(user("Wait!"))
        return reply("Too late.")

    with pytest.raises(ConflictError) as caught:
        chat.step(send)
    assert caught.value.reply == reply("Too late.")
    assert list(chat.events())[-1].message == user("Wait!")


@pytest.mark.parametrize("rewrite", ["compact", "prune"])
def test_a_summary_or_prune_during_send_is_no_conflict(alice, rewrite):
    chat = alice.conversation("c", policy=Policy(prune_protect=0, prune_minimum=1, tail_tokens=1))
    chat.append(user(TASK))

    def script(request, n):
        if n == 3:
            assert getattr(chat, rewrite)()
        return Reply(thinking="Hm.", calls=[Call()] if n < 6 else [], text="On it.")

    with serving(script) as provider:
        work(chat, sender(provider))
    assert_finished(provider, 6)
    assert all(chat.replay(event.id).exact for event in chat.events() if event.usage)


@pytest.mark.parametrize("count", [4, 5])
def test_a_sliding_window_over_a_chat_is_never_refused(owner, count):
    chat = owner.conversation("c", policy=SMALL.replace(strategy=SlidingWindow(count)))
    with serving(lambda request, n: Reply("Yes.", thinking="Hm."), window=4_000) as provider:
        for _ in range(15):
            chat.append(user(prose(300)))
            chat.step(sender(provider))
    assert provider.refusals == [] and of_kind(chat, "trim")
