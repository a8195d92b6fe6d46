"""Anthropic Messages."""

import re
from typing import Any

from store import jsontext
from store.events import Json
from store.formats.parts import (
    BOUND,
    BOUNDARY,
    PDF,
    PLAIN,
    SERVER,
    UNFINISHED,
    UNTIDY,
    WEB,
    Outline,
    Part,
    Tool,
    blank,
    blocks_problem,
    object_of,
    omitted,
    split_data_url,
    text_of,
)

NAME = "anthropic"
KEY = "messages"
UNIQUE_IDS = True
WHOLE_REPLIES = False
SEPARATE_SYSTEM = True
legal_id = re.compile(r"[a-zA-Z0-9_-]+").fullmatch

_FOREIGN = frozenset(
    {"image_url", "file", "input_audio", "refusal", "input_text", "input_image", "input_file", "output_text"}
)
_THINKING = ("thinking", "redacted_thinking")
_WEB_RESULT = "web_search_tool_result"
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_OPENING = {"role": "user", "content": "[The conversation begins with the assistant's message.]"}


def problem(message: Json) -> str | None:
    speaker, content = message.get("role"), message.get("content")
    if speaker not in ("user", "assistant", "system"):
        return "role must be user, assistant or system"
    if message.get("tool_calls") or "tool_call_id" in message:
        return "it has OpenAI's tool fields"
    if (found := blocks_problem(content, _FOREIGN)) or not isinstance(content, list):
        return found
    for n, block in enumerate(content):
        if block["type"] == "tool_use":
            if speaker != "assistant" or type(block.get("id")) is not str or type(block.get("name")) is not str:
                return f"content[{n}] is a tool_use, which needs an id, a name and the assistant role"
        elif block["type"] == "tool_result":
            if speaker != "user" or type(block.get("tool_use_id")) is not str:
                return f"content[{n}] is a tool_result, which needs a tool_use_id and the user role"
            if (inner := block.get("content")) is not None and (found := blocks_problem(inner, _FOREIGN)):
                return f"content[{n}].{found}"
        elif block["type"] == "text" and (cited := block.get("citations")) and not _typed(cited):
            return f"content[{n}].citations must be a list of objects, each with a type"
    return None


def _typed(items: Any) -> bool:
    return type(items) is list and not blocks_problem(items, _FOREIGN)


def role(message: Json) -> str:
    return message["role"]  # type: ignore[no-any-return]


def outline(message: Json) -> Outline:
    content = message["content"]
    flags = 0 if content and len(message) == 2 else UNTIDY
    if type(content) is str:
        return ((), (), UNTIDY) if flags or content.isspace() else PLAIN
    calls: tuple[str, ...] = ()
    results: tuple[str, ...] = ()
    kind = None
    for block in content:
        previous, kind = kind, block["type"]
        if kind == "tool_use":
            calls += (block["id"],)
            tidy = type(block.get("input")) is dict and block["name"] != ""
        elif kind == "tool_result":
            results += (block["tool_use_id"],)
            output = block.get("content")
            tidy = (previous is None or previous == kind) and "status" not in block and bool(output)
            tidy = tidy and (not output.isspace() if type(output) is str else _all_text(output))
        elif kind == "text":
            tidy = not results and not blank(block["text"])
            if block.get("citations"):
                flags |= BOUND | UNTIDY
        elif kind in _THINKING:
            tidy = _signed(block) and message["role"] == "assistant"
            flags |= BOUND
        else:
            tidy = False
            if _compacts(block):
                flags |= BOUNDARY
            elif kind.endswith("_tool_use"):
                flags |= SERVER
        if not tidy or "cache_control" in block:
            flags |= UNTIDY
    return calls, results, flags | UNTIDY | UNFINISHED if kind in _THINKING else flags


def _all_text(blocks: list[Json]) -> bool:
    return all(len(block) == 2 and block["type"] == "text" and not blank(block["text"]) for block in blocks)


def _signed(block: Json) -> bool:
    return bool(text_of(block.get("signature" if block["type"] == "thinking" else "data")))


def _compacts(block: Any) -> bool:
    """A compaction block without content is one that failed."""
    return type(block) is dict and block["type"] == "compaction" and bool(block.get("content"))


def parts(message: Json) -> list[Part]:
    return _parts(message["content"])


def _parts(content: Any) -> list[Part]:
    return [Part("text", content)] if type(content) is str else [_part(block) for block in content]


def _part(block: Json) -> Part:
    kind = block["type"]
    if kind == "text":
        cited = block.get("citations")
        web = type(cited) is list and any(object_of(c).get("type") == "web_search_result_location" for c in cited)
        return Part("text", block["text"], name=_WEB_RESULT if web else "", raw=block)
    if kind == "tool_use" and "id" in block and "name" in block:
        arguments = block.get("input")
        text = arguments if type(arguments) is str else jsontext.dumps(arguments or {}).decode()
        return Part("call", text, str(block["id"]), str(block["name"]), raw=block)
    if kind == "tool_result":
        inner = [_inner_part(b) for b in content] if type(content := block.get("content")) is list else []
        return Part(
            "result",
            text_of(content) or "\n".join(part.text for part in inner if part.text),
            block["tool_use_id"],
            error=bool(block.get("is_error")) or block.get("status") == "failed",
            running=block.get("status") == "running",
            media=tuple(part for part in inner if part.kind == "media"),
            raw=block,
        )
    if kind in _THINKING:
        return Part("thinking", text_of(block.get("thinking")), raw=block)
    source = object_of(block.get("source"))
    if kind in ("image", "document") and source.get("type") not in ("text", "content"):
        inline = f"data:{source.get('media_type')};base64,{source['data']}" if "data" in source else ""
        return Part(
            "media", name="image" if kind == "image" else "file", url=inline or text_of(source.get("url")), raw=block
        )
    if kind.endswith("_tool_use"):
        text = f"[{block.get('name')} ran on the server: {jsontext.dumps(block.get('input')).decode()}]"
        return Part("other", text, text_of(block.get("id")), kind, running=True, link="id", raw=block)
    # A compaction block tells other providers nothing that the history does not.
    text = "" if kind == "compaction" else "\n".join(_readable(block))
    link = "tool_use_id" if kind.endswith("_tool_result") else ""
    return Part("other", text, text_of(block.get("tool_use_id")), kind, link=link, raw=block)


def _inner_part(block: Json) -> Part:
    return Part("other", raw=block) if block["type"] == "tool_result" else _part(block)


def _readable(value: Any) -> list[str]:
    if isinstance(value, list):
        return [text for item in value for text in _readable(item)]
    if not isinstance(value, dict):
        return [value] if isinstance(value, str) else []
    keys = ("title", "url", "source", "text", "content", "stdout", "stderr")
    return _readable([value.get(key) for key in ((*keys, "data") if value.get("type") == "text" else keys)])


def write(role: str, parts: list[Part], original: Json | None, stale: bool) -> list[Json]:
    # A citation points into a search result or document, which a rewrite may have cut away.
    uncite = stale and not any(part.kind == "other" and part.name == _WEB_RESULT for part in parts)
    blocks = [_block(p, uncite) for p in parts if p.kind != "thinking" or (role == "assistant" and _signed(p.raw))]
    if not blocks:
        return []
    bare = len(parts) == 1 and parts[0].kind == "text" and parts[0].raw is None
    speaker = {"tool": "user", "developer": "system"}.get(role, role)
    return [{"role": speaker, "content": parts[0].text if bare else blocks}]


def _without(block: Json, *keys: str) -> Json:
    return {key: value for key, value in block.items() if key not in keys}


def _block(part: Part, uncite: bool = False) -> Json:
    raw = _without(part.raw, "cache_control") if part.raw else {}
    if part.kind == "call":
        arguments = raw.get("input")
        if type(arguments) is not dict:
            arguments = jsontext.parsed(part.text or "{}")
        # OpenAI's arguments need not be an object, or even JSON.
        arguments = arguments if type(arguments) is dict else {"input": part.text}
        return {**(raw or {"type": "tool_use"}), "id": part.id, "name": part.name or "tool", "input": arguments}
    if part.kind == "result":
        return _result(part, raw)
    if part.link:
        return {**raw, part.link: part.id} | ({"input": object_of(raw.get("input"))} if part.running else {})
    if raw:
        return _without(raw, "citations") if uncite and part.kind == "text" else raw
    return _media(part) if part.kind == "media" else {"type": "text", "text": part.text}


def _result(part: Part, raw: Json) -> Json:
    block = {**(raw or {"type": "tool_result"}), "tool_use_id": part.id}
    if not raw or part.edited:
        media = [_block(item) for item in part.media]
        block["content"] = [{"type": "text", "text": part.text}, *media] if media else part.text
        if part.error and not raw:
            block["is_error"] = True
    content = block.get("content")
    if type(content) is list:
        block["content"] = [
            _without(b, "cache_control") for b in content if b["type"] != "text" or not blank(b["text"])
        ]
    elif content is None:
        block.pop("content", None)
    elif content.isspace():
        block["content"] = ""
    if part.error and not block.get("content"):
        block["content"] = "[The tool failed and gave no message.]"
    return block


def _media(part: Part) -> Json:
    kind = "image" if part.name == "image" else "document"
    inline = split_data_url(part.url)
    if inline and inline[0] in (_IMAGE_TYPES if kind == "image" else (PDF,)):
        return {"type": kind, "source": {"type": "base64", "media_type": inline[0], "data": inline[1]}}
    if part.url.startswith(WEB):
        return {"type": kind, "source": {"type": "url", "url": part.url}}
    return {"type": "text", "text": omitted(part)}


def read_tool(tool: Json) -> Tool | None:
    if "input_schema" not in tool or "name" not in tool:
        return None
    return Tool(tool["name"], tool.get("description"), object_of(tool["input_schema"]), tool.get("strict"))


def write_tool(tool: Tool) -> Json:
    described = {} if tool.description is None else {"description": tool.description}
    return {"name": tool.name, **described, "input_schema": {"type": "object", **tool.schema}}


def request(system: Any, tools: list[Json] | None, messages: list[Json], cache: bool) -> Json:
    if messages and messages[0]["role"] != "user" and not _compacts(messages[0]["content"][0]):
        messages = [dict(_OPENING), *messages]
    # Four cache markers are allowed, and the top-level parameter takes one.
    marked = [b for b in (*(tools or ()), *(system if type(system) is list else ())) if "cache_control" in b]
    for block in marked[: -3 if cache else -4]:
        del block["cache_control"]
    optional = {"system": system, "tools": tools, "cache_control": cache and {"type": "ephemeral"}}
    return {key: value for key, value in optional.items() if value} | {KEY: messages}
