"""Carries the framework's own records, such as which deferred tools are loaded, from a run's history to the prompt."""

from collections.abc import Sequence
from typing import Any

from pydantic_ai import messages as ai

from store.integrations.pydantic_ai.messages import is_stored


def carry(history: Sequence[ai.ModelMessage], prompt: list[ai.ModelMessage]) -> None:
    """Each record goes as many replies from the end as it was, or to the start if that reply is compacted."""
    records: dict[int, list[Any]] = {}
    typed: dict[str, ai.ToolReturnPart] = {}
    replies = 0
    for message in reversed(history):
        if isinstance(message, ai.ModelResponse):
            replies += 1
            continue
        if found := [part for part in message.parts if not is_stored(part)]:
            records[replies] = found + records.get(replies, [])
        typed |= {p.tool_call_id: p for p in message.parts if isinstance(p, ai.ToolReturnPart) and p.tool_kind}
    if not records and not typed:
        return
    replies = 0
    for message in reversed(prompt):
        if isinstance(message, ai.ModelResponse):
            replies += 1
        else:
            message.parts = [*(_typed(part, typed) for part in message.parts), *records.pop(replies, ())]
    if earlier := [part for distance in sorted(records, reverse=True) for part in records[distance]]:
        prompt.insert(0, ai.ModelRequest(earlier))


def _typed(part: Any, typed: dict[str, ai.ToolReturnPart]) -> Any:
    """The framework reads the results of its own tools as data, unless a prune or a redaction has changed them."""
    original = typed.get(part.tool_call_id) if isinstance(part, ai.ToolReturnPart) else None
    return original if original and original.model_response_str(wrap_if_error=False) == part.content else part
