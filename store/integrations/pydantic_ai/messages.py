"""Pydantic AI's messages to the log's, and back."""

import base64
from collections.abc import Iterable
from typing import Any

from pydantic_ai import messages as ai

from store import Conversation, Prompt, formats
from store.events import Json
from store.formats.parts import blank, split_data_url
from store.integrations.shared import wire
from store.integrations.shared.unseen import Item

KEY = "pydantic_ai"
_STORED = ("system-prompt", "user-prompt", "tool-return", "retry-prompt", "retry-feedback")


def is_stored(part: ai.ModelRequestPart) -> bool:
    """The log holds neither the framework's own records, nor what is meant for one request only."""
    return part.part_kind in _STORED and getattr(part, "scope", "conversation") == "conversation"


def items(message: ai.ModelMessage) -> list[Item]:
    if isinstance(message, ai.ModelResponse):
        return [Item(completion(message), _key(message, message.timestamp, "reply"))]
    parts: list[Any] = [part for part in message.parts if is_stored(part)]
    return [
        Item(stored, _key(message, part.timestamp, n), stored["role"] == "user" and part.part_kind != "user-prompt")
        for n, part in enumerate(parts)
        if (stored := _request(part))
    ]


def _key(message: ai.ModelMessage, made: Any, which: object) -> str | None:
    """Messages have no ids, and only those of a run have a time that means anything."""
    return message.run_id and f"pydantic-ai {message.run_id} {made.timestamp()} {which}"


def _request(part: Any) -> Json:
    if part.part_kind == "system-prompt":
        return {"role": "system", "content": part.content}
    if part.part_kind == "user-prompt":
        return {"role": "user", "content": part.content if isinstance(part.content, str) else _blocks(part.content)}
    if part.part_kind == "tool-return":
        content = part.model_response_str(wrap_if_error=False)
        if part.files:
            content = _blocks([content, *part.files])
        result = wire.result(part.tool_call_id, content, part.outcome in ("failed", "retried"))
        return result | ({} if part.outcome in ("success", "failed") else {KEY: {"outcome": part.outcome}})
    if getattr(part, "tool_name", None):
        return wire.result(part.tool_call_id, part.model_response(), True)
    return {"role": "user", "content": part.model_response()}


def _blocks(content: Iterable[Any]) -> list[Json]:
    return [_block(item) for item in content if item != ""]


def _block(item: Any) -> Json:
    if isinstance(item, str | ai.TextContent):
        return wire.text(item if isinstance(item, str) else item.content)
    if isinstance(item, ai.BinaryContent):
        block, names = wire.inline(item.media_type, item.base64), ["vendor_metadata"]
        if item.identifier != ai.BinaryContent(item.data, media_type=item.media_type).identifier:
            names.append("identifier")
    elif isinstance(item, ai.ImageUrl):
        block, names = {"type": "image_url", "image_url": {"url": item.url}}, ["vendor_metadata", "force_download"]
        if item._media_type:  # the property guesses, and raises if the link has no extension
            names.append("media_type")
    else:
        return {"type": KEY, "item": _dump(ai.ModelRequest([ai.UserPromptPart([item])]))["parts"][0]["content"][0]}
    rest = {name: value for name in names if (value := getattr(item, name))}
    return block | ({KEY: rest} if rest else {})


def _dump(message: ai.ModelMessage) -> Json:
    return ai.ModelMessagesTypeAdapter.dump_python([message], mode="json")[0]  # type: ignore[no-any-return]


def _load(message: Json) -> Any:
    return ai.ModelMessagesTypeAdapter.validate_python([message])[0]


def completion(response: ai.ModelResponse, at: int | None = None) -> Json:
    """A reply for the log. `at` is the position of the prompt that it answers."""
    calls = [wire.call(part.tool_call_id, part.tool_name, part.args_as_json_str()) for part in response.tool_calls]
    reply = wire.reply((part.content for part in response.parts if isinstance(part, ai.TextPart)), calls)
    if not all(map(_is_plain, response.parts)):
        dumped = _dump(response)
        about = {key: dumped[key] for key in ("model_name", "provider_name", "provider_details")}
        reply[KEY] = about | {"parts": [_hollow(part) for part in dumped["parts"]]} | ({} if at is None else {"at": at})
    usage = response.usage
    tokens = (usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens)
    return wire.completion(reply, response.model_name, response.finish_reason, tokens)


def _is_plain(part: ai.ModelResponsePart) -> bool:
    special = ("id", "provider_details", "citations", "tool_kind")
    return part.part_kind in ("text", "tool-call") and not any(getattr(part, name, None) for name in special)


def _hollow(part: Json) -> Json:
    """A part without the words or the call that the message itself holds."""
    held = ("args", "tool_name", "tool_call_id") if part["part_kind"] == "tool-call" else ()
    said = ("content",) if part["part_kind"] == "text" and not blank(part["content"]) else ()
    return {k: v for k, v in part.items() if k not in (*held, *said) and (v is not None or k == "content")}


def to_messages(chat: Conversation, prompt: Prompt | None = None) -> list[ai.ModelMessage]:
    """A prompt as the model gets it, without the system prompt. By default, the prompt as it stands."""
    names: dict[str, str] = {}
    found: list[ai.ModelMessage] = []
    for message, stale in wire.messages(chat, prompt, KEY):
        if message["role"] == "assistant":
            names |= {id: name for id, name, _ in wire.calls(message)}
            found.append(_response(message, stale))
        elif found and isinstance(last := found[-1], ai.ModelRequest):
            last.parts = [*last.parts, _part(message, names)]
        else:
            found.append(ai.ModelRequest([_part(message, names)]))
    return found


def _part(message: Json, names: dict[str, str]) -> ai.ModelRequestPart:
    if message["role"] not in ("user", "tool"):
        return ai.SystemPromptPart("\n\n".join(wire.texts(message)))
    content = message["content"]
    content = content if isinstance(content, str) else [_loaded(block) for block in content]
    if message["role"] == "user":
        return ai.UserPromptPart(content)
    id = message["tool_call_id"]
    outcome = message.get(KEY, {}).get("outcome", "failed" if message.get("is_error") else "success")
    return ai.ToolReturnPart(names[id], content, id, outcome=outcome)


def _loaded(block: Json) -> Any:
    if block["type"] == KEY:
        request = _load({"kind": "request", "parts": [{"part_kind": "user-prompt", "content": [block["item"]]}]})
        return request.parts[0].content[0]
    [part] = formats.parts_of({"role": "user", "content": [block]}, wire.FORMAT)
    if part.kind == "text":
        return part.text
    if inline := split_data_url(part.url):
        media_type = inline[0].replace("audio/mp3", "audio/mpeg")
        content = ai.BinaryContent(base64.b64decode(inline[1]), media_type=media_type, **block.get(KEY, {}))
        return ai.BinaryContent.narrow_type(content)
    return ai.ImageUrl(part.url, **block.get(KEY, {})) if part.name == "image" else wire.LEFT_OUT


def _response(message: Json, stale: bool) -> ai.ModelResponse:
    extra, texts, calls = message.get(KEY, {}), wire.texts(message), wire.calls(message)
    parts = []
    for hollow in extra.get("parts", ()):
        part, kind = dict(hollow), hollow["part_kind"]
        if kind == "text" and "content" not in part:
            part["content"] = texts.popleft() if texts else ""
        elif kind == "tool-call":
            part["tool_call_id"], part["tool_name"], part["args"] = calls.popleft()
        if stale and kind in ("text", "tool-call"):
            # OpenAI looks up an item's id and demands its reasoning, and a citation's source may be gone.
            part = {key: value for key, value in part.items() if key not in ("id", "citations")}
        if not (stale and kind == "thinking"):
            parts.append(part)
    about = {key: value for key, value in extra.items() if key != "at"}
    response: ai.ModelResponse = _load(about | {"kind": "response", "parts": parts}) if extra else ai.ModelResponse([])
    rest = [*map(ai.TextPart, texts), *(ai.ToolCallPart(name, arguments, id) for id, name, arguments in calls)]
    response.parts = [*response.parts, *rest]  # type: ignore[list-item]
    return response
