"""What Anthropic's Messages API refuses, apart from the binding of thinking."""

import itertools
import re
from collections import Counter

from tests.fake_provider.refusals import Refusal, require

THINKING = ("thinking", "redacted_thinking")

_LEGAL_ID = re.compile(r"[a-zA-Z0-9_-]+")
_CITED = {
    "search_result_location": ("search_result", "search_result_index"),
    "web_search_result_location": ("web_search_tool_result", None),
    "char_location": ("document", "document_index"),
    "page_location": ("document", "document_index"),
    "content_block_location": ("document", "document_index"),
}


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def is_boundary(block):
    return block["type"] == "compaction" and bool(block.get("content"))


def visible(request):
    """The request without what the server ignores: everything before its newest compaction block."""
    messages = request["messages"]
    for n in reversed(range(len(messages))):
        blocks = blocks_of(messages[n]["content"])
        if cuts := [i for i, block in enumerate(blocks) if is_boundary(block)]:
            return {**request, "messages": [{**messages[n], "content": blocks[cuts[-1] :]}, *messages[n + 1 :]]}
    return request


def check(request, max_images):
    _check_parameters(request)
    for n, message in enumerate(request["messages"]):
        require(message.keys() == {"role", "content"}, f"messages.{n}: extra inputs are not permitted")
        require(message["role"] in ("user", "assistant", "system"), f"messages.{n}: unexpected role")
        require(message["content"], f"messages.{n}: all messages must have non-empty content")
    turns = [
        (role, [block for message in run for block in blocks_of(message["content"])])
        for role, run in itertools.groupby(request["messages"], key=lambda message: message["role"])
    ]
    require(
        turns and (turns[0][0] == "user" or is_boundary(turns[0][1][0])), "the first message must use the user role"
    )
    _check_turns(turns)
    _check_blocks(request, [block for _, blocks in turns for block in blocks], max_images)


def _check_parameters(request):
    for name in ("temperature", "top_p", "top_k"):
        require(name not in request, f"{name} is not supported for this model")
    for tool in request.get("tools", []):
        custom = tool.get("type") in (None, "custom")
        require("input_schema" in tool if custom else tool["type"] != "function", "tools: not an Anthropic tool")
    if request.get("thread"):
        details = {"error_code": "thread_unsupported_request"}
        raise Refusal("this server keeps no history: pass thread=False", details=details)


def _check_turns(turns):
    ids, due, running, on_server = set(), set(), set(), set()
    for role, blocks in turns:
        results = list(itertools.takewhile(lambda block: block["type"] == "tool_result", blocks))
        require(role == "user" or not results, "tool_result blocks belong in user messages")
        for result in results:
            id = result["tool_use_id"]
            require(id in due or id in running, f"unexpected tool_result for {id}: no such tool_use, or answered twice")
            require(result.get("content") or not result.get("is_error"), "content cannot be empty if is_error is true")
            due.discard(id)
            (running.add if result.get("status") == "running" else running.discard)(id)
        _require_answered(due)
        for block in blocks[len(results) :]:
            kind = block["type"]
            require(kind != "tool_result", "tool_result blocks must come first in their turn")
            if kind.endswith("tool_use"):
                id = block["id"]
                require(role == "assistant", f"{kind} blocks belong in assistant messages")
                require(_LEGAL_ID.fullmatch(id), f"tool_use id {id!r} should match {_LEGAL_ID.pattern}")
                require(id not in ids, f"tool_use ids must be unique: {id}")
                require(isinstance(block["input"], dict), "tool_use input should be an object")
                ids.add(id)
                (due if kind == "tool_use" else on_server).add(id)
            elif kind.endswith("_tool_result"):
                require(block["tool_use_id"] in on_server, f"unexpected {kind}: no such server call")
        require(blocks[-1]["type"] not in THINKING, "the final block in an assistant message cannot be thinking")
    _require_answered(due)


def _require_answered(due):
    if due:
        raise Refusal(f"tool_use ids were found without tool_result blocks immediately after: {sorted(due)}")


def _check_blocks(request, blocks, max_images):
    seen = Counter()
    markers = sum(bool(part.get("cache_control")) for part in [request, *request.get("tools", [])])
    for block in _with_nested([*blocks_of(request.get("system") or []), *blocks]):
        kind = block["type"]
        seen[kind] += 1
        markers += bool(block.get("cache_control"))
        require(kind not in ("image_url", "input_text", "output_text"), f"{kind} is not an Anthropic block")
        if kind == "text":
            require(block["text"].strip(), "text content blocks must contain non-whitespace text")
            for citation in block.get("citations") or []:
                if citation["type"] in _CITED:
                    source, index = _CITED[citation["type"]]
                    require(citation.get(index, 0) < seen[source], f"a citation refers to a missing {source}")
    require(markers <= 4, f"a maximum of 4 blocks with cache_control may be provided, found {markers}")
    require(seen["image"] <= max_images, f"too many images: {seen['image']} > {max_images} maximum")


def _with_nested(blocks):
    for block in blocks:
        yield block
        if block["type"] == "tool_result" and isinstance(block.get("content"), list):
            yield from block["content"]
