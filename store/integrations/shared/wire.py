"""How a framework's messages are written in the log.

They are Chat Completions messages, whatever the model. What that format cannot say goes under a key named after
the framework, and only on the messages that need it.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from store import Conversation, Event, Prompt, jsontext
from store.errors import InputError
from store.events import REWRITES, Json
from store.formats.parts import blank

FORMAT = "openai-chat"
LEFT_OUT = "[An attachment was left out: only the framework that stored it can read it.]"
_AUDIO = {"audio/wav": "wav", "audio/mpeg": "mp3"}


def text(words: str) -> Json:
    return {"type": "text", "text": words}


def inline(media_type: str, base64: str, filename: str | None = None) -> Json:
    """A block that the store prices as media, and that other formats can convert."""
    url = f"data:{media_type};base64,{base64}"
    if media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    if media_type in _AUDIO:
        return {"type": "input_audio", "input_audio": {"data": base64, "format": _AUDIO[media_type]}}
    return {"type": "file", "file": {"file_data": url, **({"filename": filename} if filename else {})}}


def call(id: str | None, name: str | None, arguments: Any) -> Json:
    given = arguments if isinstance(arguments, str) else jsontext.dumps(arguments or {}).decode()
    return {"id": id or "", "type": "function", "function": {"name": name or "", "arguments": given}}


def result(id: str, content: Any, failed: bool) -> Json:
    return {"role": "tool", "tool_call_id": id, "content": content} | ({"is_error": True} if failed else {})


def reply(texts: Iterable[str], calls: list[Json]) -> Json:
    said = [words for words in texts if not blank(words)]
    content = [text(words) for words in said] if len(said) > 1 else said[0] if said else None if calls else ""
    return {"role": "assistant", "content": content} | ({"tool_calls": calls} if calls else {})


def completion(message: Json, model: Any, stop: Any, tokens: tuple[int, int, int, int]) -> Json:
    """A reply with what it cost. `tokens` are the whole input, the output, and the cache's reads and writes."""
    sent, received, read, written = tokens
    details = {"cached_tokens": read, "cache_write_tokens": written}
    usage = {"prompt_tokens": sent, "completion_tokens": received, "prompt_tokens_details": details}
    choice = {"message": message, "finish_reason": stop}
    return {"model": model, "usage": usage if sent or received else None, "choices": [choice]}


def tool(name: str, description: str | None, schema: Json) -> Json:
    return {"type": "function", "function": {"name": name, "description": description or "", "parameters": schema}}


def texts(message: Json) -> deque[str]:
    content = message.get("content") or message.get("refusal") or []
    blocks = [text(content)] if isinstance(content, str) else content
    return deque(words for block in blocks if (words := block.get("text") or block.get("refusal")))


def calls(message: Json) -> deque[tuple[str, str, str]]:
    """The id, name and arguments of each call."""
    called = ((each["id"], each.get("function") or each["custom"]) for each in message.get("tool_calls") or ())
    return deque((id, what["name"], what.get("arguments", what.get("input", ""))) for id, what in called)


def system(prompt: Prompt) -> str:
    first = prompt["messages"][:1]
    return "\n\n".join(texts(first[0])) if first and first[0]["role"] == "system" else ""


def messages(chat: Conversation, prompt: Prompt | None, framework: str) -> Iterator[tuple[Json, bool]]:
    """The messages after the system prompt, and whether each predates a rewrite, which voids its thinking."""
    if prompt is None:
        # The framework may yet run these calls, so they are not shown as interrupted.
        ids, prompt = {call.id for call in chat.pending_calls()}, chat.prompt(FORMAT)
        shown = prompt["messages"]
        last = max((n for n, message in enumerate(shown) if message["role"] == "assistant"), default=0)
        shown[last:] = [message for message in shown[last:] if message.get("tool_call_id") not in ids]
    if prompt.format != FORMAT:
        raise InputError(f"this prompt is in the {prompt.format} format. Ask for format={FORMAT!r}.")
    found = prompt["messages"][bool(system(prompt)) :]
    positions = [message.get(framework, {}).get("at", -1) for message in found]
    rewritten = _last_rewrite(chat, prompt.at) if max(positions, default=-1) >= 0 else 0
    return ((message, at < rewritten) for message, at in zip(found, positions, strict=True))


def _last_rewrite(chat: Conversation, at: int) -> int:
    for start in starts(at, 64):
        if ids := [event.id for event in _between(chat, start, at) if event.kind in REWRITES]:
            return ids[-1]
        at = start
    return 0


def _between(chat: Conversation, after: int, last: int) -> Iterator[Event]:
    for event in chat.events(after):
        if event.id > last:
            return
        yield event


def starts(head: int, length: int) -> Iterator[int]:
    """Where ever longer ends of a log start, so that a search backwards costs what it passes over."""
    while length < head:
        yield head - length
        length *= 4
    yield 0
