"""OpenAI Chat Completions, which local servers also speak."""

from typing import Any

from store import jsontext
from store.events import Json
from store.formats.parts import (
    PLAIN,
    UNTIDY,
    Outline,
    Part,
    Tool,
    blocks_problem,
    free_text_tool,
    is_pdf,
    joined,
    object_of,
    omitted,
    text_of,
)

NAME = "openai-chat"
KEY = "messages"
UNIQUE_IDS = False
WHOLE_REPLIES = True
SEPARATE_SYSTEM = False

_ROLES = ("user", "assistant", "tool", "system", "developer")
_FOREIGN = frozenset(
    {"tool_use", "tool_result", "server_tool_use", "thinking", "redacted_thinking", "compaction", "image", "document"}
    | {"input_text", "input_image", "input_file", "output_text"}
)


def legal_id(id: str) -> bool:
    return 0 < len(id) <= 40


def problem(message: Json) -> str | None:
    speaker, content = message.get("role"), message.get("content")
    if speaker not in _ROLES:
        return "role must be user, assistant, tool, system or developer"
    if speaker == "tool" and type(message.get("tool_call_id")) is not str:
        return "a tool message needs a tool_call_id"
    if (calls := message.get("tool_calls")) is not None and calls != []:
        if speaker != "assistant" or type(calls) is not list:
            return "tool_calls must be a list, on an assistant message"
        for n, call in enumerate(calls):
            if type(call) is not dict or type(_called(call).get("name")) is not str:
                return f"tool_calls[{n}] needs a function with a name"
    return None if content is None and speaker in ("assistant", "tool") else blocks_problem(content, _FOREIGN)


def _called(call: Json) -> Json:
    return object_of(call.get("function") or call.get("custom"))


def role(message: Json) -> str:
    return message["role"]  # type: ignore[no-any-return]


def outline(message: Json) -> Outline:
    content = message.get("content")
    flags = 0 if type(content) is str else UNTIDY
    if message["role"] == "tool":
        return (), (message["tool_call_id"],), UNTIDY if "tool_calls" in message else flags
    if calls := message.get("tool_calls"):
        flags = 0 if content is None else flags or (UNTIDY if content.isspace() else 0)
        ids: tuple[str, ...] = ()
        for call in calls:
            ids += (text_of(call.get("id")),)
            if type(object_of(call.get("function")).get("arguments")) is not str or "type" not in call:
                flags = UNTIDY
        return ids, (), flags
    return ((), (), UNTIDY) if flags or calls is not None or not content or content.isspace() else PLAIN


def parts(message: Json) -> list[Part]:
    content = message.get("content")
    found = [Part("text", content)] if type(content) is str else [_part(block) for block in content or ()]
    if message["role"] == "tool":
        text = "\n".join(part.text for part in found if part.text)
        media = tuple(part for part in found if part.kind == "media")
        failed = bool(message.get("is_error"))  # not OpenAI's own field, but frameworks record it
        return [Part("result", text, message["tool_call_id"], error=failed, media=media, raw=message)]
    if not found and (refusal := text_of(message.get("refusal"))):
        found.append(Part("text", refusal))
    for call in message.get("tool_calls") or ():
        called = _called(call)
        arguments = called.get("arguments", called.get("input"))
        text = arguments if type(arguments) is str else jsontext.dumps(arguments or {}).decode()
        found.append(Part("call", text, text_of(call.get("id")), called["name"], raw=call))
    return found


def _part(block: Json) -> Part:
    kind = block["type"]
    value = block.get(kind)
    inner = object_of(value)
    if kind in ("text", "refusal"):
        return Part("text", text_of(value), raw=block)
    if kind == "image_url":
        return Part("media", name="image", url=text_of(value) or text_of(inner.get("url")), raw=block)
    if kind == "file":
        return Part("media", name="file", url=text_of(inner.get("file_data")), raw=block)
    if kind == "input_audio":
        return Part(
            "media", name="audio", url=f"data:audio/{inner.get('format')};base64,{inner.get('data')}", raw=block
        )
    return Part("other", name=kind, raw=block)


def write(role: str, parts: list[Part], original: Json | None, stale: bool) -> list[Json]:
    results = [part for part in parts if part.kind == "result"]
    calls = [_call(part) for part in parts if part.kind == "call"]
    said = [part for part in parts if part.kind not in ("call", "result")]
    messages = [_result(part) for part in results]
    # A tool message holds only text, so its media follows in a user message.
    said = [item for part in results for item in part.media] + said
    if said or calls:
        speaker = {"tool": "user", "developer": "system"}.get(role, role)  # local servers know no developer role
        message: Json = dict(original) if original and role != "tool" else {"role": speaker}
        if said or message.get("content") not in (None, "") or not original:
            message["content"] = _content(said, speaker)
        if calls:
            message["tool_calls"] = calls
        elif message.get("tool_calls") is not None:
            del message["tool_calls"]
        messages.append(message)
    return messages


def _content(said: list[Part], role: str) -> Any:
    if all(part.raw is None and part.kind == "text" for part in said):
        return joined(said) or None
    return [_block(part, role) for part in said]


def _block(part: Part, role: str) -> Json:
    if part.raw:
        return {key: value for key, value in part.raw.items() if key != "cache_control"}
    if part.kind != "media":
        return {"type": "text", "text": part.text}
    if role == "user" and part.name == "image" and part.url:
        return {"type": "image_url", "image_url": {"url": part.url}}
    if role == "user" and is_pdf(part):
        return {"type": "file", "file": {"filename": "document.pdf", "file_data": part.url}}
    return {"type": "text", "text": omitted(part)}


def _call(part: Part) -> Json:
    call = {**(part.raw or {"id": "", "type": "function", "function": {"name": part.name or "tool"}}), "id": part.id}
    if not call.get("function"):
        return {key: value for key, value in call.items() if key != "function"} | {"type": "custom"}
    call.setdefault("type", "function")
    return call | {"function": {**call["function"], "arguments": part.text}}


def _result(part: Part) -> Json:
    message = {**(part.raw or {"role": "tool"}), "tool_call_id": part.id}
    message.pop("tool_calls", None)
    if part.edited or part.media or not message.get("content"):
        message["content"] = part.text or ("[The output is in the next message.]" if part.media else "")
    return message


def read_tool(tool: Json) -> Tool | None:
    function = object_of(tool.get("function"))
    if "name" not in function:
        return free_text_tool(tool["custom"]) if "name" in object_of(tool.get("custom")) else None
    return Tool(
        function["name"], function.get("description"), object_of(function.get("parameters")), function.get("strict")
    )


def write_tool(tool: Tool) -> Json:
    function = {
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.schema or None,
        "strict": tool.strict,
    }
    return {"type": "function", "function": {key: value for key, value in function.items() if value is not None}}


def request(system: Any, tools: list[Json] | None, messages: list[Json], cache: bool) -> Json:
    if system:
        text = system if type(system) is str else "\n\n".join(block["text"] for block in system)
        messages = [{"role": "system", "content": text}, *messages]
    return {KEY: messages, "tools": tools} if tools else {KEY: messages}
