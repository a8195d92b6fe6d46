"""Random messages of every shape that real logs hold, and random things to do to a conversation."""

import contextlib

from store import ContextOverflowError, InputError, Policy
from store.strategies import RoundWindow, SlidingWindow, TokenBudget
from tests.builders import FORMATS, calls, prose, reply, result, system, user

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
IMAGES = {
    "anthropic": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
    "openai-chat": {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}},
    "openai-responses": {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}", "detail": "auto"},
}
THINKING = {"type": "thinking", "thinking": "Let me see.", "signature": "c2lnbmVk"}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2VhbGVk"}
SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "tides"}}
FOUND = {
    "type": "web_search_tool_result",
    "tool_use_id": "srvtoolu_1",
    "content": [{"type": "web_search_result", "title": "Tide tables", "url": "https://example.com/tides"}],
}
CITED = {"type": "text", "text": "High tide is at six.", "citations": [{"type": "web_search_result_location"}]}
SECRET = "hunter2-token"

_IDS = ("c1", "c2", "c3", "", "list_dir:0", "x" * 70)


def said(words, format="anthropic", role="user"):
    kind = "text" if format != "openai-responses" else "output_text" if role == "assistant" else "input_text"
    return {"type": kind, "text": words}


def running(id, words="Started."):
    message = result(id, words)
    message["content"][0]["status"] = "running"
    return message


def _words(rng):
    return rng.choice(["", " \n", "half \ud83d", "a\0b", f"use {SECRET}", *(prose(n) for n in (3, 5, 9, 40, 200))])


def _anthropic(rng, id):
    words, [call], [answer] = said(_words(rng)), calls(id)[0]["content"], result(id, _words(rng))["content"]
    return [
        [reply([THINKING, words])],
        [reply([THINKING, words, call]), user([answer])],
        [reply([words, THINKING])],
        [reply([{**THINKING, "signature": ""}, {"type": "redacted_thinking", "data": "aGlkZGVu"}, words])],
        [reply([call]), user([words, answer])],
        [reply([{**call, "input": "not an object", "name": ""}]), user([{**answer, "is_error": True}])],
        [reply([call]), result(id, [words, IMAGES["anthropic"]])],
        [{**user([{**words, "cache_control": {"type": "ephemeral"}}]), "name": "extra"}],
        [reply([SEARCH, FOUND, CITED])],
        [reply([SEARCH])],
        [reply([FOUND, words])],
        [reply([call]), running(id)],
        [user([THINKING, words])],
    ]


def _openai_chat(rng, id):
    [call], answer = calls(id, format="openai-chat"), result(id, _words(rng), "openai-chat")
    broken = {"id": id, "function": {"name": "read", "arguments": rng.choice(['{"path": ', "[1]", {"a": 1}, None])}}
    custom = {"id": id, "type": "custom", "custom": {"name": "patch", "input": "*** Begin"}}
    return [
        [{**call, "content": _words(rng), "reasoning_content": "Hmm."}, answer],
        [{"role": "assistant", "tool_calls": [rng.choice([broken, custom, *call["tool_calls"]])]}, answer],
        [{**reply(_words(rng)), "tool_calls": rng.choice([[], None])}],
        [{**reply(None), "refusal": "I cannot."}],
        [call, {**answer, "content": rng.choice([None, [said("seen"), IMAGES["openai-chat"]]])}],
        [{"role": "developer", "content": _words(rng)}],
    ]


def _openai_responses(rng, id):
    format = "openai-responses"
    words = {"type": "message", "id": "msg_1", **reply([said(_words(rng), format, rng.choice(["assistant", "user"]))])}
    screenshot = {"type": "computer_screenshot", "image_url": IMAGES[format]["image_url"]}
    outputs = [
        result(id, _words(rng), format),
        result(id, [IMAGES[format]], format),
        {"type": "custom_tool_call_output", "call_id": id, "output": _words(rng)},
        {"type": "computer_call_output", "call_id": id, "output": screenshot},
    ]
    return [
        [REASONING, words],
        [REASONING],
        [REASONING, words, *calls(id, format=format), rng.choice(outputs)],
        [{"type": "custom_tool_call", "call_id": id, "name": "patch", "input": "*** Begin"}, rng.choice(outputs)],
        [{"type": "computer_call", "call_id": id, "action": {"type": "screenshot"}}, rng.choice(outputs)],
        [REASONING, {"type": "web_search_call", "id": "ws_1", "action": {"query": "tides"}}, words],
    ]


SHAPES = dict(zip(FORMATS, (_anthropic, _openai_chat, _openai_responses), strict=True))


def batch(rng, format):
    """A few messages that tend to come together."""
    id = rng.choice(_IDS) if rng.random() < 0.5 else f"call_{rng.randrange(10**6)}"
    if rng.random() < 0.4:
        return rng.choice(SHAPES[format](rng, id))
    other = rng.choice(_IDS)
    return rng.choice(
        [
            *[[user(_words(rng))]] * 4,
            *[[reply(_words(rng))]] * 2,
            *[[*calls(id, format=format), result(id, prose(300), format)]] * 4,
            [*calls(id, other, format=format), result(other, _words(rng), format), result(id, _words(rng), format)],
            [*calls(id, other, format=format), result(id, _words(rng), format)],
            calls(other, format=format),
            [result(other, _words(rng), format)],
            [user([said(_words(rng), format), IMAGES[format]])],
            [rng.choice([user, reply])([])],
            [system(_words(rng))],
        ]
    )


def policy(rng):
    strategy = rng.choice([None, None, None, SlidingWindow(5), RoundWindow(1), TokenBudget()])
    return Policy(
        context_window=2_500, tail_turns=rng.randrange(3), prune_protect=0, prune_minimum=0, strategy=strategy
    )


def act(rng, owner, chat, formats):
    """Does one thing at random. Returns the conversation to go on with, and the prompt if it prepared one."""
    format, head, roll = rng.choice(formats), chat.head(), rng.random()
    if roll < 0.5 or not head:
        chat.append(batch(rng, format), format=format, pin=rng.random() < 0.05, synthetic=rng.random() < 0.05)
    elif roll < 0.75:
        with contextlib.suppress(ContextOverflowError, InputError):  # too much is pinned, or nothing was said yet
            return chat, chat.prepare(format)
    elif roll < 0.77:
        return chat.fork(f"{chat.id}+", rng.randint(max(1, head - 3), head)), None
    else:
        _revise(rng, owner, chat, head)
    return chat, None


def _revise(rng, owner, chat, head):
    live = list(chat.history())
    messages = [event.id for event in live if event.kind == "message"]
    marks = [event.id for event in live if event.kind in ("summary", "prune", "trim", "undo")]
    pins = [event.data.get("event", event.id) for event in live if event.kind == "pin" or "pin" in event.data]
    tool = {"name": "read", "input_schema": {"type": "object"}}
    actions = [
        *[chat.prune, chat.compact, lambda: chat.compact(tail_start_id=rng.randint(1, head + 1))] * 2,
        lambda: chat.rewind(rng.randint(max(0, head - 8), head)),
        lambda: chat.configure(rng.choice([None, "Be brief.", f"Use {SECRET}."]), rng.choice([None, [tool]])),
        lambda: messages and chat.pin(rng.choice(messages)),
        lambda: pins and chat.unpin(rng.choice(pins)),
        *[lambda: marks and chat.undo(rng.choice(marks[-3:]))] * 2,
        lambda: rng.random() < 0.3 and owner.redact(SECRET),
    ]
    rng.choice(actions)()
