"""Small logs in each agent's shape, and ways to look at what they become."""

import io
import json
from dataclasses import replace

from store.records import Message, Prune, Rewind, Start, Summary
from store.transcripts import read

TIME = "2026-01-02T03:04:05.678Z"


class Pipe(io.RawIOBase):
    """Cannot seek, and hands over at most `step` bytes at a time."""

    def __init__(self, data, step=1 << 16):
        self.data, self.step = io.BytesIO(data), step

    def read(self, size):
        return self.data.read(min(size, self.step))


def jsonl(entries):
    return "".join(json.dumps(entry) + "\n" for entry in entries).encode()


def load(data, name="log.json", **options):
    """The source, with its records read into a list. A list is written as JSON Lines, an object as JSON."""
    if not isinstance(data, bytes):
        data = jsonl(data if isinstance(data, list) else [data])
    source = read(Pipe(data), name, **options)
    source.records = list(source.records)
    return source


def numbered(source, conversation=None):
    return [r for r in source.records if not isinstance(r, Start) and conversation in (None, r.conversation)]


def starts(source):
    return {r.conversation: r for r in source.records if isinstance(r, Start)}


def placeless(records):
    return [r if isinstance(r, Start) else replace(r, where="") for r in records]


def outline(source, conversation=None):
    """One short string for each numbered record."""
    return [_describe(record) for record in numbered(source, conversation)]


def _describe(record):
    match record:
        case Summary():
            return f"summary tail={record.tail}"
        case Prune():
            return f"prune {' '.join(record.calls)}"
        case Rewind():
            return f"rewind {record.to}"
        case Message(message={"content": str(text)}):
            return text
        case Message(message={"content": list(blocks)}):
            return " ".join(map(_describe_block, blocks))
        case Message():
            return record.message["type"]
    return "config"


def _describe_block(block):
    if block["type"] == "tool_use":
        return f"call:{block['id']}"
    if block["type"] == "tool_result":
        return f"result:{block['tool_use_id']}"
    return block.get("text", block["type"])


def assert_extends(before, after):
    """Whatever was not marked unfinished comes again, unchanged and at its position."""
    for conversation in starts(before):
        old, new = placeless(numbered(before, conversation)), placeless(numbered(after, conversation))
        settled = [record for record in old if not record.unfinished]
        assert old[: len(settled)] == settled == new[: len(settled)]


def text(words):
    return {"type": "text", "text": words}


# Claude Code


def entry(kind, uuid, parent, **fields):
    return {"type": kind, "uuid": uuid, "parentUuid": parent, "sessionId": "s", "timestamp": TIME} | fields


def says(uuid, parent, content=None, **fields):
    return entry("user", uuid, parent, message={"role": "user", "content": content or uuid}, **fields)


def replies(uuid, parent, block=None, *, reply=None, model="claude-x", tokens=1, **fields):
    message = {"id": reply or uuid, "role": "assistant", "model": model, "content": [block or text(uuid)]}
    return entry("assistant", uuid, parent, message=message | {"usage": {"output_tokens": tokens}}, **fields)


def calls(call, parent, **fields):
    return replies(call, parent, {"type": "tool_use", "id": call, "name": "read", "input": {}}, **fields)


def returns(uuid, call, **fields):
    return says(uuid, call, [{"type": "tool_result", "tool_use_id": call, "content": "ok"}], **fields)


def compacts(uuid, after, **metadata):
    boundary = entry("system", f"b{uuid}", None, subtype="compact_boundary", logicalParentUuid=after)
    return [boundary | {"compactMetadata": metadata}, says(uuid, f"b{uuid}", "So far", isCompactSummary=True)]


def microcompacts(uuid, parent, *ids):
    metadata = {"compactedToolIds": list(ids)}
    return entry("system", uuid, parent, subtype="microcompact_boundary", microcompactMetadata=metadata)


# Codex


def rollout(kind, **payload):
    return {"timestamp": TIME, "type": kind, "payload": payload}


def item(role, words):
    part = {"type": "output_text" if role == "assistant" else "input_text", "text": words}
    return rollout("response_item", type="message", role=role, content=[part])


def token_count(last, total):
    usage = {"input_tokens": last, "cached_input_tokens": 3, "output_tokens": 2, "total_tokens": last + 2}
    info = {"last_token_usage": usage, "total_token_usage": {"total_tokens": total}}
    return rollout("event_msg", type="token_count", info=info)


CODEX_HEADER = rollout("session_meta", id="s", base_instructions={"text": "Be brief."})
CODEX_CALL = rollout("response_item", type="function_call", call_id="c", name="run", arguments="{}")
CODEX_OUTPUT = rollout("response_item", type="function_call_output", call_id="c", output="ok")

# pi

PI_HEADER = {"type": "session", "version": 3, "id": "s"}


def node(kind, id, parent, **fields):
    return {"type": kind, "id": id, "parentId": parent, "timestamp": TIME} | fields


def pi_message(id, parent, role="user", **fields):
    return node("message", id, parent, message={"role": role, "content": [text(id)]} | fields)


# opencode


def export(*messages, **info):
    return {"info": {"id": "s", "title": "A title"} | info, "messages": list(messages)}


def asks(at, *parts):
    info = {"id": f"m{at}", "role": "user", "time": {"created": at}, "summary": {"diffs": []}}
    return {"info": info, "parts": list(parts) or [text(f"m{at}")]}


def answers(at, *parts, **info):
    base = {"id": f"m{at}", "role": "assistant", "modelID": "kimi", "time": {"created": at, "completed": at + 1}}
    return {"info": base | info, "parts": list(parts) or [text(f"m{at}")]}


def tool(call, status="completed", **times):
    state = {"status": status, "input": {"path": "a"}, "output": "ok", "error": "no", "time": times}
    return {"type": "tool", "tool": "read", "callID": call, "state": state}


def summarises(at, **request):
    return [asks(at, {"type": "compaction"} | request), answers(at + 1, text("So far"), summary=True, finish="stop")]


#: One log of each kind that uses most of what its reader knows.
SAMPLES = {
    "claude-code": [
        {"type": "summary", "summary": "A title", "leafUuid": "x"},
        says("u1", None),
        calls("c1", "u1", reply="r"),
        returns("t1", "c1"),
        calls("c2", "t1", reply="r"),
        says("s1", None, isSidechain=True),
        replies("s2", "s1", isSidechain=True),
        returns("t2", "c2"),
        microcompacts("p", "t2", "c1"),
        entry("attachment", "q", "p", attachment={"type": "queued_command", "prompt": "also"}),
        replies("a", "q"),
        *compacts("z", "a", trigger="manual", preservedSegment={"headUuid": "q", "tailUuid": "a"}),
        says("u2", "z"),
        says("u3", "z"),
    ],
    "codex": [
        CODEX_HEADER,
        rollout("turn_context", model="gpt"),
        item("user", "one"),
        CODEX_CALL,
        CODEX_OUTPUT,
        token_count(10, 12),
        rollout("compacted", message="", replacement_history=[item("user", "one")["payload"]]),
        item("user", "two"),
        item("assistant", "done"),
        rollout("event_msg", type="thread_rolled_back", num_turns=1),
    ],
    "pi": [
        PI_HEADER,
        pi_message("u1", None),
        pi_message(
            "a1",
            "u1",
            "assistant",
            content=[{"type": "thinking", "thinking": "hm"}, {"type": "toolCall", "id": "c", "name": "read"}],
            usage={"input": 1, "cacheRead": 2},
        ),
        pi_message("t1", "a1", "toolResult", toolCallId="c", isError=True),
        pi_message("b", "t1", "bashExecution", command="ls", output="a", exitCode=1),
        node("compaction", "z", "b", summary="So far", firstKeptEntryId="a1"),
        node("branch_summary", "y", "t1", summary="Tried it"),
    ],
    "opencode": [
        export(
            asks(10, text("look"), {"type": "file", "mime": "image/png", "url": "data:image/png;base64,AAAA"}),
            answers(20, {"type": "reasoning", "text": "hm"}, tool("c", compacted=25), tokens={"input": 1}),
            asks(30),
            *summarises(40, tail_start_id="m30"),
        )
    ],
    "anthropic": [{"system": "Be brief.", "tools": [], "messages": [{"role": "user", "content": [text("hi")]}]}],
    "openai-chat": [{"role": "user", "content": "hi"}, {"role": "tool", "tool_call_id": "c", "content": "ok"}],
    "openai-responses": [{"instructions": "Be brief.", "input": [CODEX_CALL["payload"], CODEX_OUTPUT["payload"]]}],
}
