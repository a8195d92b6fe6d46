"""The workload's messages as each agent would have logged them, for timing the importers."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from scripts.bench import workload

_TIME = "2027-01-01T00:00:00Z"


def _lines(values: Iterable[Any]) -> bytes:
    return "".join(json.dumps(value) + "\n" for value in values).encode()


def _claude_code(count: int) -> Iterator[Any]:
    for n, message in enumerate(workload.messages(count, "anthropic")):
        extra = {"id": f"msg_{n}", "model": "m"} if message["role"] == "assistant" else {}
        links = {"uuid": f"u{n}", "parentUuid": f"u{n - 1}" if n else None, "sessionId": "s", "timestamp": _TIME}
        yield {"type": message["role"], **links, "isSidechain": False, "message": message | extra}


def _codex(count: int) -> Iterator[Any]:
    yield {"timestamp": _TIME, "type": "session_meta", "payload": {"id": "s"}}
    for item in workload.messages(count, "openai-responses"):
        yield {"timestamp": _TIME, "type": "response_item", "payload": {"type": "message"} | item}


def _pi(count: int) -> Iterator[Any]:
    yield {"type": "session", "version": 3, "id": "s", "timestamp": _TIME}
    for n, m in enumerate(workload.messages(count, "openai-chat")):
        message = {"role": m["role"], "content": [{"type": "text", "text": m["content"]}]}
        if m["role"] == "tool":
            message |= {"role": "toolResult", "toolCallId": m["tool_call_id"], "toolName": "search"}
        for call in m.get("tool_calls", ()):
            arguments = json.loads(call["function"]["arguments"])
            message["content"] = [{"type": "toolCall", "id": call["id"], "name": "search", "arguments": arguments}]
        yield {"type": "message", "id": f"e{n}", "parentId": f"e{n - 1}" if n else None, "message": message}


def _opencode(count: int) -> Any:
    messages: list[Any] = []
    for n, m in enumerate(workload.messages(count, "openai-chat")):
        if m["role"] == "tool":
            messages[-1]["parts"][0]["state"] |= {"status": "completed", "output": m["content"]}
            continue
        parts = [{"type": "text", "text": m["content"]}]
        for call in m.get("tool_calls", ()):
            state = {"input": json.loads(call["function"]["arguments"])}
            parts = [{"type": "tool", "callID": call["id"], "tool": "search", "state": state}]
        messages.append(
            {"info": {"id": f"m{n}", "role": m["role"], "time": {"created": n, "completed": n}}, "parts": parts}
        )
    return {"info": {"id": "s"}, "messages": messages}


LOGS: dict[str, Callable[[int], bytes]] = {
    "anthropic": lambda count: json.dumps(workload.messages(count, "anthropic")).encode(),
    "openai-chat": lambda count: _lines(workload.messages(count, "openai-chat")),
    "openai-responses": lambda count: json.dumps(workload.messages(count, "openai-responses")).encode(),
    "claude-code": lambda count: _lines(_claude_code(count)),
    "codex": lambda count: _lines(_codex(count)),
    "pi": lambda count: _lines(_pi(count)),
    "opencode": lambda count: json.dumps(_opencode(count)).encode(),
}
