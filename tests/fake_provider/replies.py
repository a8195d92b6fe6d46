"""A reply on the wire, in each format: whole, and as the events of a stream."""

import json
from dataclasses import dataclass

_TRUNCATED = ("max_tokens", "model_context_window_exceeded")


@dataclass(frozen=True)
class Usage:
    prompt: int
    cached: int
    output: int

    @property
    def written(self):
        # Like the real server, leave a few tokens after the last cache point.
        return max(0, self.prompt - self.cached - 3)


def anthropic_blocks(reply, n):
    text = [{"type": "text", "text": reply.text}] if reply.text else []
    return text + [
        {"type": "tool_use", "id": call.id or f"toolu_{n}_{i}", "name": call.name, "input": call.arguments}
        for i, call in enumerate(reply.calls)
    ]


def anthropic_message(reply, n, model, usage, content):
    return {
        "id": f"msg_{n}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": reply.stop,
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.prompt - usage.cached - usage.written,
            "cache_creation_input_tokens": usage.written,
            "cache_read_input_tokens": usage.cached,
            "output_tokens": usage.output,
        },
    }


def anthropic_events(message, cut_off):
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | opening}
    for index, block in enumerate(message["content"]):
        empty, deltas = _anthropic_deltas(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    if not cut_off:
        delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": message["usage"]["output_tokens"]}}
        yield {"type": "message_stop"}


def _anthropic_deltas(block):
    match block["type"]:
        case "text":
            return {"text": ""}, [{"type": "text_delta", "text": half} for half in _halves(block["text"])]
        case "thinking":
            deltas = [{"type": "thinking_delta", "thinking": half} for half in _halves(block["thinking"])]
            signature = {"type": "signature_delta", "signature": block["signature"]}
            return {"thinking": "", "signature": ""}, [*deltas, signature]
        case "tool_use":
            halves = _halves(json.dumps(block["input"]))
            return {"input": {}}, [{"type": "input_json_delta", "partial_json": half} for half in halves]
    return {}, []


def chat_completion(reply, n, model, usage):
    message = {"role": "assistant", "content": reply.text or (None if reply.calls else ""), "refusal": None}
    if reply.thinking is not None:
        message["reasoning_content"] = reply.thinking
    if reply.calls:
        message["tool_calls"] = [
            {
                "id": call.id or f"call_{n}_{i}",
                "type": "function",
                "function": {"name": call.name, "arguments": call.json},
            }
            for i, call in enumerate(reply.calls)
        ]
    reasons = {"tool_use": "tool_calls", "refusal": "content_filter", **dict.fromkeys(_TRUNCATED, "length")}
    return {
        "id": f"chatcmpl-{n}",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": reasons.get(reply.stop, "stop")}],
        "usage": {
            "prompt_tokens": usage.prompt,
            "completion_tokens": usage.output,
            "total_tokens": usage.prompt + usage.output,
            "prompt_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.written},
        },
    }


def chat_chunks(completion, cut_off, include_usage):
    [choice] = completion["choices"]
    message = choice["message"]
    deltas = [{"role": "assistant"}]
    for key in ("reasoning_content", "content"):
        deltas += [{key: half} for half in _halves(message.get(key) or "")]
    for index, call in enumerate(message.get("tool_calls", [])):
        pieces = [call | {"function": call["function"] | {"arguments": ""}}]
        pieces += [{"function": {"arguments": half}} for half in _halves(call["function"]["arguments"])]
        deltas += [{"tool_calls": [{"index": index, **piece}]} for piece in pieces]
    chunk = completion | {"object": "chat.completion.chunk", "usage": None}
    yield from (chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas)
    if not cut_off:
        yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
        if include_usage:
            yield chunk | {"choices": [], "usage": completion["usage"]}
        yield "[DONE]"


def response(reply, n, model, usage):
    output = list(reply.blocks)
    if reply.thinking is not None:
        summary = [{"type": "summary_text", "text": reply.thinking}] if reply.thinking else []
        output.append({"type": "reasoning", "id": f"rs_{n}", "summary": summary, "encrypted_content": f"opaque-{n}"})
    if reply.text:
        text = [{"type": "output_text", "text": reply.text, "annotations": []}]
        output.append(
            {"type": "message", "id": f"msg_{n}", "role": "assistant", "status": "completed", "content": text}
        )
    for i, call in enumerate(reply.calls):
        ids = {"id": f"fc_{n}_{i}", "call_id": call.id or f"call_{n}_{i}"}
        output.append(
            {"type": "function_call", **ids, "name": call.name, "arguments": call.json, "status": "completed"}
        )
    reason = {"refusal": "content_filter", **dict.fromkeys(_TRUNCATED, "max_output_tokens")}.get(reply.stop)
    return {
        "id": f"resp_{n}",
        "object": "response",
        "created_at": 0,
        "model": model,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": usage.prompt,
            "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.written},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.prompt + usage.output,
        },
    }


def response_events(whole, cut_off):
    events = [("created", {"response": whole | {"status": "in_progress", "output": [], "usage": None}})]
    for index, item in enumerate(whole["output"]):
        empty, deltas = _item_deltas(item)
        events.append(("output_item.added", {"output_index": index, "item": item | empty}))
        events += [(kind, {"output_index": index, "item_id": item["id"], **fields}) for kind, fields in deltas]
        events.append(("output_item.done", {"output_index": index, "item": item}))
    if not cut_off:
        events.append((whole["status"], {"response": whole}))
    return [{"type": f"response.{kind}", "sequence_number": n, **fields} for n, (kind, fields) in enumerate(events)]


def _item_deltas(item):
    if item["type"] == "function_call":
        deltas = [("function_call_arguments.delta", {"delta": half}) for half in _halves(item["arguments"])]
        done = ("function_call_arguments.done", {"arguments": item["arguments"]})
        return {"arguments": "", "status": "in_progress"}, [*deltas, done]
    if item["type"] != "message":
        return {}, []
    deltas = []
    for index, part in enumerate(item["content"]):
        at = {"content_index": index}
        deltas.append(("content_part.added", at | {"part": part | {"text": ""}}))
        deltas += [("output_text.delta", at | {"delta": half, "logprobs": []}) for half in _halves(part["text"])]
        deltas.append(("output_text.done", at | {"text": part["text"], "logprobs": []}))
        deltas.append(("content_part.done", at | {"part": part}))
    return {"content": [], "status": "in_progress"}, deltas


def _halves(text):
    """Two pieces, so that a client which keeps only one delta is caught."""
    middle = len(text) // 2
    return [half for half in (text[:middle], text[middle:]) if half]
