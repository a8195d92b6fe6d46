"""Message lists and request bodies, already in a provider's format. Their messages pass through untouched."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from store.errors import InputError
from store.records import Config, Message, Record, Start
from store.transcripts.detect import is_document, plain_format
from store.transcripts.fields import Json, as_object, at, check_spelling, objects, required
from store.transcripts.values import Value

_REQUEST_KEYS = ("messages", "input", "system", "instructions", "tools")


def read_plain(
    values: Iterator[Value], name: str, base: str, format: str, *, forced: bool, numbered: bool, skipped: Counter[str]
) -> Iterator[Record]:
    """One conversation from a run of messages, or one from each list or request."""
    head = list(islice(values, 2))
    numbered = numbered or len(head) > 1
    values = chain(head, values)
    if not is_document(head[0].data):
        yield Start(base, format)
        for value in values:
            yield _message(base, value.data, f"{name}, line {value.line}")
        return
    for number, value in enumerate(values, 1):
        conversation = f"{base}-{number}" if numbered else base
        own_format = None if forced else plain_format(value.data)
        yield Start(conversation, own_format or format)
        yield from _document(conversation, value, name, skipped)


def _document(conversation: str, value: Value, name: str, skipped: Counter[str]) -> Iterator[Record]:
    where = f"{name}, line {value.line}"
    with at(where):
        request = {"messages": value.data} if isinstance(value.data, list) else as_object(value.data)
        check_spelling(request, *_REQUEST_KEYS)
        messages = _history(request)
        tools = objects(request, "tools") or None
    skipped.update(f"request field {key}" for key in request if key not in _REQUEST_KEYS)
    system = request.get("system") or request.get("instructions") or None
    if system or tools:
        yield Config(conversation=conversation, system=system, tools=tools, where=where)
    lines = value.lines if len(value.lines) == len(messages) else [value.line] * len(messages)
    for number, (line, message) in enumerate(zip(lines, messages, strict=True), 1):
        yield _message(conversation, message, f"{name}, line {line}, message {number}")


def _history(request: Json) -> list[Any]:
    if "messages" in request or "input" not in request:
        return required(request, "messages", list)
    if "output" in request:
        # The shape of instruction data sets, whose answers would be lost.
        raise InputError("an object with 'input' and 'output' is not a request. Write both as 'messages'.")
    if isinstance(request["input"], str):
        return [{"role": "user", "content": request["input"]}]
    return required(request, "input", list)


def _message(conversation: str, data: Any, where: str) -> Message:
    with at(where):
        message = as_object(data, "a message")
        check_spelling(message, "role", "content", "tool_calls", "tool_call_id", "call_id")
    return Message(conversation=conversation, message=message, where=where)
