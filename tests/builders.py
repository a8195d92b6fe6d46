"""Tiny builders of messages. Those that take no format are valid in all three."""

import json

FORMATS = ("anthropic", "openai-chat", "openai-responses")


def user(text="Please go on."):
    return {"role": "user", "content": text}


def reply(text="Done."):
    return {"role": "assistant", "content": text}


def system(text="Be brief."):
    return {"role": "system", "content": text}


def calls(*ids, format="anthropic", name="read", arguments=None):
    """The messages of one reply that calls a tool once for each id."""
    arguments = {"path": "notes"} if arguments is None else arguments
    if format == "anthropic":
        blocks = [{"type": "tool_use", "id": id, "name": name, "input": arguments} for id in ids]
        return [{"role": "assistant", "content": blocks}]
    function = {"name": name, "arguments": json.dumps(arguments)}
    if format == "openai-chat":
        made = [{"id": id, "type": "function", "function": dict(function)} for id in ids]
        return [{"role": "assistant", "content": None, "tool_calls": made}]
    return [{"type": "function_call", "call_id": id, **function} for id in ids]


def result(id, text="ok", format="anthropic"):
    if format == "anthropic":
        return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": text}]}
    if format == "openai-chat":
        return {"role": "tool", "tool_call_id": id, "content": text}
    return {"type": "function_call_output", "call_id": id, "output": text}


def tool_step(id, output="ok", format="anthropic", **call):
    """A call and its result."""
    return [*calls(id, format=format, **call), result(id, output, format)]


def prose(words, topic="weather"):
    """Plain words with no names in them, so that no ledger or placeholder keeps any."""
    filler = ("the", topic, "was", "mild", "and", "nothing", "much", "happened", "that", "day")
    return " ".join(filler[n % len(filler)] for n in range(words))


def messages(prompt):
    return prompt["input" if "input" in prompt else "messages"]


def text(value):
    """A prompt or message as one string, to look for words in."""
    return json.dumps(value, ensure_ascii=False)


def ids(events):
    return [event.id for event in events]


def kinds(chat):
    return [event.kind for event in chat.events()]
