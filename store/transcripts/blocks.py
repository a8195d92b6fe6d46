"""Anthropic content blocks, the form given to agents that keep messages in a shape of their own."""

from store.transcripts.fields import Json

#: What opencode and Claude Code show their model in place of a pruned output.
CLEARED = "[Old tool result content cleared]"


def text(words: str) -> Json:
    return {"type": "text", "text": words}


def thinking(words: str, signature: str | None) -> Json:
    """Pass only Anthropic's own signatures. Unsigned thinking stays in the log and out of prompts."""
    return {"type": "thinking", "thinking": words, "signature": signature or ""}


def redacted_thinking(data: str) -> Json:
    return {"type": "redacted_thinking", "data": data}


def tool_use(call_id: str, name: str, arguments: object) -> Json:
    # Anthropic takes only an object, and a call that was cut off may have left a string.
    if not isinstance(arguments, dict):
        arguments = {"input": arguments} if arguments else {}
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def tool_result(call_id: str, output: str | list[Json], *, failed: bool) -> Json:
    return {"type": "tool_result", "tool_use_id": call_id, "content": output} | ({"is_error": True} if failed else {})


def media(mime: str, data: str) -> Json:
    kind = "image" if mime.startswith("image/") else "document"
    return {"type": kind, "source": {"type": "base64", "media_type": mime, "data": data}}


def usage(*, fresh: int, output: int, cache_read: int, cache_write: int) -> Json | None:
    """`None` for all zeros, which an aborted request leaves: it would read as an empty prompt."""
    figures = {
        "input_tokens": fresh,
        "output_tokens": output,
        "cache_read_input_tokens": cache_read,
        "cache_creation_input_tokens": cache_write,
    }
    return figures if any(figures.values()) else None
