"""Which format a file is in, judged by its content."""

import pickle
from collections.abc import Iterator
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from store.errors import InputError
from store.transcripts.fields import Json, at, check_spelling
from store.transcripts.values import Value

PLAIN_FORMATS = ("anthropic", "openai-chat", "openai-responses")
FORMATS = (*PLAIN_FORMATS, "opencode", "claude-code", "codex", "pi", "archive")

_SPOOL_BYTES = 8 * 1024 * 1024
#: How many values may go by with no sign of a conversation before the file is refused.
_PATIENCE = 1000

_CHAT_KEYS = ("tool_calls", "tool_call_id", "function_call", "reasoning_content", "refusal", "name")
_RESPONSES_ITEMS = ("reasoning", "compaction", "item_reference")
_BLOCKS = {
    **dict.fromkeys(("thinking", "redacted_thinking", "image", "document", "compaction", "search_result"), "anthropic"),
    **dict.fromkeys(("image_url", "input_audio", "file"), "openai-chat"),
    **dict.fromkeys(("input_text", "output_text", "input_image", "input_file"), "openai-responses"),
}


class NotATranscriptError(InputError):
    """The file is JSON of some other kind, as opposed to a damaged transcript."""


def detect(values: Iterator[Value], name: str) -> tuple[str, bool, Iterator[Value]]:
    """The format, whether another would fit as well, and the values again from the start."""
    # The first telling message may be the last line of a pipe, so what has been read waits on disk.
    spool = SpooledTemporaryFile(_SPOOL_BYTES)  # noqa: SIM115
    first = next(values)
    roles: set[str] = set()
    try:
        for seen, value in enumerate(chain([first], values)):
            if found := log_format(value.data) or plain_format(value.data):
                return found, False, chain(_replay(spool, seen), [value], values)
            pickle.dump(value, spool)
            roles.update(str(message["role"])[:20] for message in _messages(value.data) if "role" in message)
            if not roles and seen >= _PATIENCE:
                break
        if not roles:
            raise _unrecognised(first, name)
    except BaseException:
        spool.close()
        raise
    return "openai-chat" if roles & {"system", "developer"} else "anthropic", True, _replay(spool, seen + 1)


def is_document(data: Any) -> bool:
    """Whether this is a whole conversation, as opposed to one message."""
    if isinstance(data, dict):
        # A custom tool call has an `input` too.
        return "role" not in data and ("messages" in data or ("input" in data and "type" not in data))
    return isinstance(data, list)


def log_format(data: Any) -> str | None:
    """The agent or archive that alone writes such a record, or such a list of records."""
    if isinstance(data, list):
        return next(filter(None, map(log_format, _objects(data))), None)
    if not isinstance(data, dict) or "role" in data:
        return None
    kind = data.get("type")
    if "convstore" in data:
        return "archive"
    if "info" in data and "messages" in data and not any("role" in message for message in _messages(data)):
        return "opencode"
    if kind is None or "messages" in data:
        return None
    if "payload" in data:
        return "codex"
    if data.keys() & {"parentUuid", "leafUuid", "sessionId"} or (kind in ("user", "assistant") and "message" in data):
        return "claude-code"
    if kind == "session" or (kind == "message" and "message" in data):
        return "pi"
    return None


def plain_format(data: Any) -> str | None:
    """The one provider that would accept this message, list or request, if only one would."""
    found = next(filter(None, map(_message_format, _messages(data))), None)
    if found or not (isinstance(data, dict) and is_document(data)):
        return found
    if "messages" not in data:
        return "openai-responses"
    tools = _objects(data.get("tools"))
    if any("function" in tool for tool in tools):
        return "openai-chat"
    return "anthropic" if data.get("system") or any("input_schema" in tool for tool in tools) else None


def _message_format(message: Json) -> str | None:
    kind, role = message.get("type"), message.get("role")
    if role is None:
        is_item = isinstance(kind, str) and (kind in _RESPONSES_ITEMS or kind.endswith(("_call", "_call_output")))
        return "openai-responses" if is_item else None
    if role in ("tool", "function") or message.get("tool_calls"):
        return "openai-chat"
    for block in _objects(message.get("content")):
        block_type = str(block.get("type"))
        if block_type in _BLOCKS:
            return _BLOCKS[block_type]
        if block_type.endswith(("tool_use", "tool_result")):
            return "anthropic"
    if kind == "message":
        # Anthropic's replies have this type too.
        return "anthropic" if "stop_reason" in message else "openai-responses"
    return "openai-chat" if any(key in message for key in _CHAT_KEYS) else None


def _messages(data: Any) -> list[Json]:
    if isinstance(data, dict):
        return _objects(data.get("messages", data.get("input"))) if is_document(data) else [data]
    return _objects(data)


def _objects(data: Any) -> list[Json]:
    return [item for item in data if isinstance(item, dict)] if isinstance(data, list) else []


def _replay(spool: IO[bytes], count: int) -> Iterator[Value]:
    with spool:
        spool.seek(0)
        for _ in range(count):
            yield pickle.load(spool)


def _unrecognised(first: Value, name: str) -> InputError:
    samples = _messages(first.data)
    if not samples:
        return NotATranscriptError(f"{name} holds no messages.")
    with at(f"{name}, line {first.line}"):
        check_spelling(samples[0], "role", "type", "messages", "input", "payload", "sessionId", "leafUuid", "convstore")
    keys = ", ".join(f"{key!r:.30}" for key in list(samples[0])[:8]) or "none"
    return NotATranscriptError(
        f"{name}, line {first.line}: not a conversation in a known format (its keys: {keys}). "
        f"The formats are {', '.join(FORMATS)}."
    )
