"""OpenAI Responses. Each item is one message of the log."""

from typing import Any

from store import jsontext
from store.events import Json
from store.formats.parts import (
    BOUND,
    BOUNDARY,
    SERVER,
    UNFINISHED,
    UNTIDY,
    WEB,
    Outline,
    Part,
    Tool,
    blank,
    blocks_problem,
    free_text_tool,
    is_pdf,
    joined,
    object_of,
    omitted,
    text_of,
)

NAME = "openai-responses"
KEY = "input"
UNIQUE_IDS = True
WHOLE_REPLIES = False
SEPARATE_SYSTEM = False

_FOREIGN = frozenset(
    {"text", "tool_use", "tool_result", "thinking", "redacted_thinking", "compaction", "image", "document"}
    | {"image_url", "file"}
)
_TEXT_CALLS = ("function_call", "custom_tool_call")
_CALLS = frozenset({*_TEXT_CALLS, "computer_call", "local_shell_call", "shell_call", "apply_patch_call"})
_OUTPUTS = frozenset(f"{call}_output" for call in _CALLS)
#: Items that mean the same without their id.
_SELF_CONTAINED = ("message", "web_search_call", *_TEXT_CALLS)


def legal_id(id: str) -> bool:
    return 0 < len(id) <= 64


def problem(message: Json) -> str | None:
    kind = message.get("type", "message")
    if "tool_calls" in message or "tool_call_id" in message:
        return "it has the tool fields of Chat Completions"
    if kind == "message":
        if message.get("role") not in ("user", "assistant", "system", "developer"):
            return "role must be user, assistant, system or developer"
        return blocks_problem(message.get("content"), _FOREIGN)
    if type(kind) is not str or kind in _FOREIGN - {"compaction"}:
        return "type must name a Responses item"
    if not isinstance(message.get("id"), str | None):
        return "id must be text"
    if (kind in _CALLS or kind in _OUTPUTS) and type(_call_id(message)) is not str:
        return f"a {kind} needs a call_id"
    if kind in _TEXT_CALLS and type(message.get("name")) is not str:
        return f"a {kind} needs a name"
    if kind.removesuffix("_output") in _TEXT_CALLS and type(message.get("output")) is list:
        return blocks_problem(message["output"], _FOREIGN, "output")
    return None


def _call_id(item: Json) -> Any:
    return item.get("call_id", item.get("id"))  # a local shell's output names its call by `id`


def role(message: Json) -> str:
    kind: str = message.get("type", "message")
    if kind == "message":
        return message["role"]  # type: ignore[no-any-return]
    return "tool" if kind.endswith(("_output", "_response")) else "assistant"


def outline(message: Json) -> Outline:
    kind = message.get("type", "message")
    if kind == "function_call" and "call_id" in message and type(message.get("arguments")) is str:
        return (message["call_id"],), (), 0
    if kind == "function_call_output" and "call_id" in message and type(message.get("output")) is str:
        return (), (message["call_id"],), 0
    if kind in _CALLS:
        return (_call_id(message),), (), UNTIDY
    if kind in _OUTPUTS:
        return (), (_call_id(message),), UNTIDY
    if kind == "message":
        content = message["content"]
        flags = UNFINISHED if message["role"] == "assistant" else 0
        if type(content) is str:
            return (), (), flags | UNTIDY if blank(content) else flags
        wanted = _text_type(message["role"])
        for block in content:
            if block["type"] != wanted or blank(block["text"]):
                flags |= UNTIDY
        return (), (), flags if content else flags | UNTIDY
    special = {"reasoning": BOUND, "compaction": BOUNDARY}.get(kind, SERVER)
    return (), (), UNTIDY | special | (UNFINISHED if role(message) == "assistant" else 0)


def _text_type(role: str) -> str:
    return "output_text" if role == "assistant" else "input_text"


def parts(message: Json) -> list[Part]:
    kind = message.get("type", "message")
    if kind == "message":
        return _content(message["content"])
    if kind in _CALLS:
        arguments: Any = next(
            (message[key] for key in ("arguments", "input", "action", "actions", "operation") if key in message), {}
        )
        text = arguments if type(arguments) is str else jsontext.dumps(arguments).decode()
        name = text_of(message.get("name")) or kind.removesuffix("_call")
        answer = {"type": f"{kind}_output"} if kind == "custom_tool_call" else None
        return [Part("call", text, _call_id(message), name, raw=message, rigid=kind not in _TEXT_CALLS, answer=answer)]
    if kind in _OUTPUTS:
        output, rigid = message.get("output"), kind.removesuffix("_output") not in _TEXT_CALLS
        if type(output) is str or (type(output) is list and not rigid):
            inner = _content(output)
        elif url := text_of(object_of(output).get("image_url")):
            inner = [Part("media", name="image", url=url)]
        else:
            inner = [Part("text", "" if output is None else jsontext.dumps(output).decode())]
        text = "\n".join(part.text for part in inner if part.text)
        media = tuple(part for part in inner if part.kind == "media")
        return [Part("result", text, _call_id(message), media=media, raw=message, rigid=rigid)]
    if kind == "reasoning":
        said = [text_of(object_of(b).get("text")) for key in ("summary", "content") for b in _list(message.get(key))]
        return [Part("thinking", "\n".join(said), raw=message)]
    told = jsontext.strings([message.get(key) for key in ("name", "action", "queries", "arguments", "output")])
    text = f"[{kind}: {' '.join(told)}]" if told else ""
    id = text_of(message.get("call_id")) or text_of(message.get("approval_request_id"))
    if kind == "mcp_approval_request":
        id = text_of(message.get("id"))
    running = bool(id) and role(message) == "assistant" and kind != "mcp_call"
    return [Part("other", text, id, kind, running=running, raw=message)]


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _content(content: Any) -> list[Part]:
    return [Part("text", content)] if type(content) is str else [_part(block) for block in content]


def _part(block: Json) -> Part:
    kind = block["type"]
    if kind in ("input_text", "output_text", "refusal"):
        return Part("text", text_of(block.get("text") or block.get("refusal")), raw=block)
    if kind == "input_image":
        return Part("media", name="image", url=text_of(block.get("image_url")), raw=block)
    if kind == "input_file":
        return Part("media", name="file", url=text_of(block.get("file_data") or block.get("file_url")), raw=block)
    return Part("other", name=kind, raw=block)


def write(role: str, parts: list[Part], original: Json | None, stale: bool) -> list[Json]:
    in_message = original is None or original.get("type", "message") == "message"
    items, said = [], []
    for part in parts:
        if part.kind == "result":
            items.append(_output(part))
        elif part.kind != "call" and (in_message or part.raw is not original):
            said.append(part)
        elif part.kind != "call":
            items.append(part.raw)
    if said:
        speaker = "user" if role == "tool" else role
        items.append(
            {**(original if original and in_message else {"role": speaker}), "content": _blocks(said, speaker)}
        )
    items += [_call(part) for part in parts if part.kind == "call"]
    if stale:
        # The server looks up an item's id and then demands the reasoning that came with it.
        items = [_anonymous(item) if item.get("type") in _SELF_CONTAINED else item for item in items]
    return items


def _anonymous(item: Json) -> Json:
    return {key: value for key, value in item.items() if key != "id"}


def _blocks(said: list[Part], role: str) -> Any:
    if all(part.raw is None and part.kind == "text" for part in said):
        return joined(said)
    return [_block(part, role) for part in said]


def _block(part: Part, role: str) -> Any:
    # The server takes only output_text from the assistant, and only input_text from anyone else.
    if part.raw and (part.raw["type"] == _text_type(role) or part.raw["type"] not in ("input_text", "output_text")):
        return part.raw
    if part.kind == "media" and part.url and role != "assistant":
        if part.name == "image":
            return {"type": "input_image", "image_url": part.url, "detail": "auto"}
        if is_pdf(part):
            return {"type": "input_file", "filename": "document.pdf", "file_data": part.url}
        if part.name == "file" and part.url.startswith(WEB):
            return {"type": "input_file", "file_url": part.url}
    text = omitted(part) if part.kind == "media" else part.text
    return {"type": _text_type(role), "text": text}


def _call(part: Part) -> Json:
    item = {**(part.raw or {"type": "function_call", "name": part.name or "tool"}), "call_id": part.id}
    return {**item, "arguments": part.text} if item["type"] == "function_call" else item


def _output(part: Part) -> Json:
    item = dict(part.raw or {"type": "function_call_output"})
    item["id" if item["type"] == "local_shell_call_output" and "call_id" not in item else "call_id"] = part.id
    if item["type"].removesuffix("_output") in _TEXT_CALLS and (
        part.edited or type(item.get("output")) not in (str, list)
    ):
        text = [Part("text", part.text)] if part.text else []
        item["output"] = _blocks([*text, *part.media], "user")
    return item


def read_tool(tool: Json) -> Tool | None:
    if tool.get("type") not in ("function", "custom") or "name" not in tool or "input_schema" in tool:
        return None
    if tool["type"] == "custom":
        return free_text_tool(tool)
    return Tool(tool["name"], tool.get("description"), object_of(tool.get("parameters")), tool.get("strict"))


def write_tool(tool: Tool) -> Json:
    described = {} if tool.description is None else {"description": tool.description}
    schema = tool.schema or {"type": "object", "properties": {}}
    return {"type": "function", "name": tool.name, **described, "parameters": schema, "strict": bool(tool.strict)}


def request(system: Any, tools: list[Json] | None, messages: list[Json], cache: bool) -> Json:
    text = "\n\n".join(block["text"] for block in system) if type(system) is list else system
    return {key: value for key, value in (("instructions", text), ("tools", tools)) if value} | {KEY: messages}
