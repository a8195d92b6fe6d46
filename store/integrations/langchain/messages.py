"""LangChain's messages to the log's, and back."""

from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from pydantic_core import to_jsonable_python

from store import Conversation, InputError, Prompt, formats, jsontext
from store.events import Json
from store.formats.parts import blank, split_data_url
from store.integrations.shared import wire

KEY = "langchain"
_ROLES = {"human": "user", "ai": "assistant"}
_THINKING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
#: The blocks that repeat one of a reply's tool calls, and where each has the arguments.
_CALLS = {"tool_use": "input", "function_call": "arguments", "tool_call": "args"}
_PLAIN = {"text": {"type", "text"}, "tool_use": {"type", "id", "name", "input"}}


def stored(message: BaseMessage, at: int | None = None) -> Json:
    """A message for the log. `at` is the position of the prompt that a reply answers."""
    if isinstance(message, AIMessage):
        return _completion(message, at)
    if isinstance(message, ToolMessage):
        return wire.result(message.tool_call_id, _content(message), message.status == "error")
    role = getattr(message, "role", message.type)
    role = "user" if isinstance(message, HumanMessage) else _ROLES.get(role, role)
    if role not in ("user", "assistant", "system", "developer"):
        raise InputError(f"a {type(message).__name__} with the role {role!r} cannot be stored.")
    return {"role": role, "content": _content(message)} | ({"name": message.name} if message.name else {})


def _content(message: BaseMessage) -> Any:
    if isinstance(message.content, str):
        return message.content
    return [_block(wire.text(block) if isinstance(block, str) else block) for block in message.content]


def _block(block: Json) -> Json:
    if block.get("type") == "text" and "text" in block:
        return wire.text(block["text"])
    if block.get("type") == "image_url":
        return block
    # LangChain knows each provider's way of writing media.
    standard: Json = dict(HumanMessage([block]).content_blocks[0])
    if standard["type"] == "image" and "url" in standard:
        found = {"type": "image_url", "image_url": {"url": standard.pop("url")}}
    elif "base64" in standard and "mime_type" in standard:
        found = wire.inline(standard.pop("mime_type"), standard.pop("base64"))
    else:
        return {"type": KEY, "block": block}
    rest = {key: value for key, value in standard.items() if key not in ("type", "id") and value}
    return found | ({KEY: rest} if rest else {})


def _completion(message: AIMessage, at: int | None) -> Json:
    made: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    calls = [wire.call(call["id"], call["name"], _plain(call["args"])) for call in made]
    content = [message.content] if isinstance(message.content, str) else message.content
    blocks = [wire.text(block) if isinstance(block, str) else block for block in content]
    reply = wire.reply((block["text"] for block in blocks if _is_text(block)), calls)
    ids = {call["id"] for call in calls}
    layout = [_hollow(block, ids) for block in blocks]
    more = {k: v for k, v in message.additional_kwargs.items() if v and k not in ("tool_calls", "parsed")}
    about = message.response_metadata
    if more or any(block.keys() - _PLAIN.get(block.get("type", ""), set()) for block in layout):
        extra = {"additional_kwargs": more} | ({} if isinstance(message.content, str) else {"content": layout})
        extra["response_metadata"] = {key: about[key] for key in ("model_provider", "output_version") if key in about}
        reply[KEY] = _plain(extra) | ({} if at is None else {"at": at})
    if message.name:
        reply["name"] = message.name
    usage: Json = dict(message.usage_metadata or {})
    cache = usage.get("input_token_details", {})
    written = cache.get("cache_creation") or sum(n or 0 for key, n in cache.items() if key.startswith("ephemeral_"))
    tokens = (usage.get("input_tokens", 0), usage.get("output_tokens", 0), cache.get("cache_read", 0), written)
    model = about.get("model_name") or about.get("model")
    return wire.completion(reply, model, about.get("stop_reason") or about.get("finish_reason"), tokens)


def _plain(value: Any) -> Any:
    """`value` as JSON holds it. Pydantic's encoder refuses half an emoji, so it gets only what needs it."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value if isinstance(value, str) else to_jsonable_python(value, bytes_mode="base64", fallback=str)


def _is_text(block: Json) -> bool:
    return block.get("type") == "text" and not blank(block.get("text", ""))


def _hollow(block: Json, ids: set[str]) -> Json:
    """A block without the words or arguments that the message itself holds, or what streaming left on it."""
    hollow = {key: value for key, value in block.items() if key != "index" and value is not None}
    if _is_text(block):
        hollow["text"] = None
    elif block.get("type") in _CALLS and block.get("call_id", block.get("id")) in ids:
        hollow[_CALLS[block["type"]]] = None
        hollow.pop("partial_json", None)
    return hollow


def to_messages(chat: Conversation, prompt: Prompt | None = None) -> list[AnyMessage]:
    """A prompt as the model gets it, without the system prompt. By default, the prompt as it stands."""
    names: dict[str, str] = {}
    found: list[AnyMessage] = []
    for message, stale in wire.messages(chat, prompt, KEY):
        if message["role"] == "assistant":
            names |= {id: name for id, name, _ in wire.calls(message)}
            found.append(_reply(message, stale))
            continue
        content = message["content"]
        content = content if isinstance(content, str) else [_loaded(block) for block in content]
        if message["role"] == "tool":
            id, status = message["tool_call_id"], "error" if message.get("is_error") else "success"
            found.append(ToolMessage(content, tool_call_id=id, name=names.get(id), status=status))
        else:
            kind = HumanMessage if message["role"] == "user" else SystemMessage
            found.append(kind(content, name=message.get("name")))
    return found


def _loaded(block: Json) -> Any:
    if block["type"] == KEY:
        return block["block"]
    if block["type"] == "text" or (block["type"] == "image_url" and KEY not in block):
        return block
    [part] = formats.parts_of({"role": "user", "content": [block]}, wire.FORMAT)
    if part.kind != "media":
        return wire.text(wire.LEFT_OUT)
    if inline := split_data_url(part.url):
        media_type = inline[0].replace("audio/mp3", "audio/mpeg")
        kind = "video" if media_type.startswith("video/") else part.name
        named = {"filename": name} if (name := block.get("file", {}).get("filename")) else {}
        return {"type": kind, "base64": inline[1], "mime_type": media_type} | named | block.get(KEY, {})
    return {"type": part.name, "url": part.url} | block.get(KEY, {}) if part.url else block


def _reply(message: Json, stale: bool) -> AIMessage:
    extra, texts, calls = message.get(KEY, {}), wire.texts(message), wire.calls(message)
    arguments = {id: given for id, _, given in calls}
    content: list[Any] = []
    for hollow in extra.get("content", ()):
        block, kind = dict(hollow), hollow.get("type")
        if block.get("text", "") is None:
            block["text"] = texts.popleft() if texts else ""
        elif kind in _CALLS and block.get(_CALLS[kind], "") is None:
            given = arguments.get(block.get("call_id", block.get("id", "")))
            if given is None:  # the store gave the call another id
                continue
            block[_CALLS[kind]] = given if kind == "function_call" else jsontext.parsed(given) or {}
        if stale and kind in ("text", "function_call"):
            # OpenAI looks up an item's id and demands its reasoning, and a citation's source may be gone.
            block = {key: value for key, value in block.items() if key not in ("id", "citations")}
        if not (stale and kind in _THINKING):
            content.append(block)
    valid: list[Json] = []
    invalid: list[Json] = []
    for id, name, given in calls:
        if isinstance(parsed := jsontext.parsed(given or "{}"), dict):
            valid.append({"id": id, "name": name, "args": parsed})
        else:
            invalid.append({"id": id, "name": name, "args": given, "error": None})
    return AIMessage(
        [*content, *map(wire.text, texts)] if content or len(texts) > 1 else "".join(texts),
        name=message.get("name"),
        tool_calls=valid,
        invalid_tool_calls=invalid,
        additional_kwargs=extra.get("additional_kwargs", {}),
        response_metadata=extra.get("response_metadata", {}),
    )
