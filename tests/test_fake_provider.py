import asyncio

import anthropic
import openai
import pytest

from tests import shared
from tests.fake_provider import Call, Failure, FakeProvider, Reply, tool_loop

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
MARKED = {"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}
CITED = {"type": "text", "text": "x", "citations": [{"type": "search_result_location", "search_result_index": 0}]}
CHAT_CALL = {"id": "a", "type": "function", "function": {"name": "read", "arguments": "{"}}
EVERYTHING = Reply("Looking.", "Hmm.", [Call("read", {"path": "a"})])


@pytest.fixture(autouse=True)
def own_rules_only(monkeypatch):
    """The rules must hold in a clone that lacks the independent check."""
    monkeypatch.setattr(shared, "HAS_SHARED", False)


def message(role, content):
    blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]
    return {"role": role, "content": blocks}


def user(*content):
    return message("user", content)


def assistant(*content):
    return message("assistant", content)


def call(id):
    return {"type": "tool_use", "id": id, "name": "read", "input": {}}


def result(id, **fields):
    return {"type": "tool_result", "tool_use_id": id, "content": "ok", **fields}


def ask(client, messages, **options):
    return client.messages.create(model="m", max_tokens=100, messages=messages, **options)


def converse(client, messages, turns=1):
    for _ in range(turns):
        messages = [*messages, assistant(*ask(client, messages).to_dict()["content"]), user("Go on.")]
    return messages


def without_thinking(messages, *places):
    return [assistant(*old["content"][1:]) if n in places else old for n, old in enumerate(messages)]


@pytest.fixture
def thinker():
    with FakeProvider(lambda request, n: Reply(f"Reply {n}.", "Hmm.")) as provider:
        yield provider.anthropic()


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        ([assistant("x"), user("x")], "first message"),
        ([user("x"), assistant("x")], "must end with a user"),
        ([user(" ")], "non-whitespace"),
        ([user()], "non-empty"),
        ([user("x") | {"name": "alice"}], "extra inputs"),
        ([user("x"), assistant(call("a")), user("x")], "without tool_result"),
        ([user("x"), assistant(call("a")), user(result("a"), "x", result("a"))], "must come first"),
        ([user(result("a"))], "no such tool_use"),
        ([user("x"), assistant(call("a")), user(result("a"), result("a"))], "answered twice"),
        ([user("x"), assistant(call("a:0")), user(result("a:0"))], "should match"),
        ([user("x"), *[assistant(call("a")), user(result("a"))] * 2], "unique"),
        ([user("x"), assistant(call("a")), user(result("a", is_error=True, content=""))], "is_error"),
        ([user("x"), assistant({"type": "thinking", "thinking": "", "signature": "s"}), user("x")], "final block"),
        ([user("x"), assistant({"type": "thinking", "thinking": ""}, "x"), user("x")], "no signature"),
        ([user("x"), assistant(CITED), user("x")], "citation"),
        ([user(*[MARKED] * 5)], "cache_control"),
        ([user(IMAGE), assistant(call("a")), user(result("a", content=[IMAGE] * 100))], "too many images"),
        ([user({"text": "no type"})], "malformed"),
    ],
)
def test_anthropic_refuses(messages, reason):
    with FakeProvider() as provider, pytest.raises(anthropic.BadRequestError, match=reason):
        ask(provider.anthropic(), messages)
    assert (len(provider.requests), len(provider.refusals)) == (0, 1)


@pytest.mark.parametrize(
    "messages",
    [
        [user("x"), assistant(call("a")), assistant(call("b")), user(result("b")), user(result("a"), "x")],
        [user("x"), assistant(call("a")), user(result("a", status="running")), assistant("x"), user(result("a"))],
        [user(result("ignored")), assistant({"type": "compaction", "content": "So far."}), user("x")],
        [user({"type": "not_invented_yet"})],
    ],
)
def test_anthropic_accepts(messages):
    with FakeProvider() as provider:
        assert ask(provider.anthropic(), messages).content[0].text == "Reply 0."
    assert provider.requests[0]["messages"] == messages


def test_a_paused_turn_may_be_continued():
    with FakeProvider(lambda request, n: Reply("Searching.", stop_reason=None if n else "pause_turn")) as provider:
        client = provider.anthropic()
        assert ask(client, converse(client, [user("x")])[:-1]).stop_reason == "end_turn"


def test_thinking_is_bound_to_the_messages_and_the_system_prompt(thinker):
    messages = converse(thinker, [user("x")], 2)
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        ask(thinker, [user("edited"), *messages[1:]])
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        ask(thinker, messages, system="New.")


@pytest.mark.parametrize("places", [(), (1,), (1, 3), (1, 3, 5)])
def test_the_oldest_thinking_may_be_left_out(thinker, places):
    messages = without_thinking(converse(thinker, [user("x")], 3), *places)
    assert len(converse(thinker, messages, 2)) == 11


@pytest.mark.parametrize("place", [3, 5])
def test_a_gap_in_thinking_is_refused(thinker, place):
    with pytest.raises(anthropic.BadRequestError, match="gap"):
        ask(thinker, without_thinking(converse(thinker, [user("x")], 3), place))


def test_restored_thinking_is_refused(thinker):
    whole = converse(thinker, [user("x")])
    later = converse(thinker, without_thinking(whole, 1))
    with pytest.raises(anthropic.BadRequestError, match="restored"):
        ask(thinker, whole + later[3:])


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        ([{"role": "assistant", "tool_calls": [CHAT_CALL]}, user("x")], "must be followed"),
        ([{"role": "tool", "tool_call_id": "a", "content": "x"}], "preceding call"),
        ([{"role": "assistant", "content": "x", "tool_calls": []}], "empty array"),
        ([user(IMAGE)], "invalid content type"),
    ],
)
def test_chat_completions_refuses(messages, reason):
    with FakeProvider() as provider, pytest.raises(openai.BadRequestError, match=reason):
        provider.openai().chat.completions.create(model="m", messages=messages)


@pytest.mark.parametrize(
    ("items", "reason"),
    [
        ([{"type": "function_call", "call_id": "a", "name": "read", "arguments": ""}], "no tool output"),
        ([{"type": "function_call_output", "call_id": "a", "output": "x"}], "no tool call"),
        ([{"type": "reasoning", "id": "r", "summary": []}, {"role": "user", "content": "x"}], "following item"),
    ],
)
def test_responses_refuses(items, reason):
    with FakeProvider() as provider, pytest.raises(openai.BadRequestError, match=reason):
        provider.openai().responses.create(model="m", input=items)


def test_an_anthropic_stream_adds_up_to_a_reply_that_can_be_sent_back():
    with FakeProvider(lambda request, n: EVERYTHING) as provider:
        client = provider.anthropic(_strict_response_validation=True)
        with client.messages.stream(model="m", max_tokens=100, messages=[user("x")]) as stream:
            reply = stream.get_final_message()
        thinking, text, used = reply.content
        assert (thinking.thinking, text.text, used.input) == ("Hmm.", "Looking.", {"path": "a"})
        assert ask(client, [user("x"), reply.to_param(), user(result(used.id))]).stop_reason == "tool_use"


def test_a_stream_that_is_cut_off_has_no_stop_reason():
    with FakeProvider(lambda request, n: Reply("Half", cut_off=True)) as provider:
        events = ask(provider.anthropic(), [user("x")], stream=True)
        assert [event.type for event in events][-1] == "content_block_stop"


def test_a_chat_stream_adds_up_to_a_reply_that_can_be_sent_back():
    with FakeProvider(lambda request, n: EVERYTHING) as provider:
        completions = provider.openai(_strict_response_validation=True).chat.completions
        with completions.stream(model="m", messages=[user("x")], stream_options={"include_usage": True}) as stream:
            reply = stream.get_final_completion()
        said = reply.choices[0].message
        [used] = said.tool_calls
        assert (said.reasoning_content, said.content, used.function.arguments) == ("Hmm.", "Looking.", '{"path": "a"}')
        messages = [user("x"), said, {"role": "tool", "tool_call_id": used.id, "content": "ok"}]
        usage = completions.create(model="m", messages=messages).usage
        assert usage.prompt_tokens > usage.prompt_tokens_details.cached_tokens == reply.usage.prompt_tokens


def test_a_responses_stream_adds_up_to_output_that_must_stay_together():
    with FakeProvider(lambda request, n: EVERYTHING) as provider:
        responses = provider.openai(_strict_response_validation=True).responses
        with responses.stream(model="m", input="x") as stream:
            deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
            reasoning, text, used = stream.get_final_response().output
        output = {"type": "function_call_output", "call_id": used.call_id, "output": "ok"}
        assert "".join(deltas) == responses.create(model="m", input=[reasoning, text, used, output]).output_text
        with pytest.raises(openai.BadRequestError, match="following item"):
            responses.create(model="m", input=[reasoning, used, output])


def test_the_async_clients_work():
    async def talk(provider):
        async with provider.async_anthropic() as claude, provider.async_openai() as gpt:
            first = await ask(claude, [user("x")])
            return first.content[0].text, (await gpt.responses.create(model="m", input="x")).output_text

    with FakeProvider() as provider:
        assert asyncio.run(talk(provider)) == ("Reply 0.", "Reply 1.")


@pytest.mark.parametrize("stream", [False, True])
def test_the_tool_runner_finishes_a_loop(stream):
    @anthropic.beta_tool
    def read(path: str) -> str:
        """Read a file."""
        return f"contents of {path}"

    with FakeProvider(tool_loop(3, calls=2, thinking=True)) as provider:
        runner = provider.anthropic().beta.messages.tool_runner(
            model="m", max_tokens=100, messages=[user("x")], tools=[read], thread=False, stream=stream
        )
        assert runner.until_done().content[-1].text == "Done."
    assert (len(provider.requests), provider.refusals) == (4, [])


def test_usage_is_half_again_the_count_and_the_unchanged_prefix_is_cached():
    def usage(*texts):
        used = ask(client, [user(text) for text in texts]).usage
        return used.cache_read_input_tokens, used.cache_creation_input_tokens + used.input_tokens

    with FakeProvider(count=lambda request: 100 * len(request["messages"])) as provider:
        client = provider.anthropic()
        assert usage("a", "b") == (0, 300)
        assert usage("a", "b", "c") == (300, 150)
        assert usage("a", "edited", "c") == (150, 300)
        assert client.messages.count_tokens(model="m", messages=[user("a")]).input_tokens == 150


@pytest.mark.parametrize(
    ("style", "sign"),
    [
        ("anthropic", "prompt is too long: 150 tokens > 149 maximum"),
        (None, "context_length_exceeded"),
        ("vllm", "maximum context length is 149"),
        ("llama.cpp", "exceed_context_size_error"),
    ],
)
def test_overflow_is_reported_in_the_chosen_style(style, sign):
    provider = FakeProvider(count=lambda request: 100, window=149, overflow=style)
    with provider, pytest.raises(openai.BadRequestError) as raised:
        provider.openai().chat.completions.create(model="m", messages=[user("x")])
    assert sign in str(raised.value.body)


def test_too_many_bytes_is_a_413():
    with FakeProvider(max_bytes=1_000) as provider, pytest.raises(anthropic.ContentTooLargeError):
        ask(provider.anthropic(), [user("x" * 1_000)])


def test_models_state_the_declared_window():
    with FakeProvider(window=4_000, declared_window=8_000, overflow="vllm") as provider:
        assert provider.anthropic(_strict_response_validation=True).models.retrieve("m").max_input_tokens == 8_000
        assert [model.max_model_len for model in provider.openai().models.list()] == [8_000]


def test_a_scripted_failure_is_not_a_refusal():
    with (
        FakeProvider(lambda request, n: Failure(429, "Slow down")) as provider,
        pytest.raises(anthropic.RateLimitError),
    ):
        ask(provider.anthropic(), [user("x")])
    assert provider.refusals == []


def test_a_broken_script_fails_the_test():
    provider = FakeProvider(lambda request, n: 1 / 0)
    with pytest.raises(ZeroDivisionError), provider, pytest.raises(anthropic.InternalServerError):
        ask(provider.anthropic(), [user("x")])


@shared.needs_shared
def test_the_independent_check_applies_too(monkeypatch):
    monkeypatch.setattr(shared, "HAS_SHARED", True)
    thought = {"type": "thinking", "thinking": "", "signature": shared.signature({"messages": [user("x")]})}
    with FakeProvider() as provider:
        ask(provider.anthropic(), [user("x"), assistant(thought, "x"), user("x")])
        with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
            ask(provider.anthropic(), [user("edited"), assistant(thought, "x"), user("x")])
