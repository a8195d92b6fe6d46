"""Takes recorded messages through a conversation one at a time, as a live agent would."""

from collections.abc import Iterable
from typing import Any

from store import Conversation, Prompt, counters, formats
from store.cli import story
from store.records import Config, Message, Record


def build(chat: Conversation) -> list[int]:
    """Plays the demo's conversation into `chat` under its policy, and returns the ids of the replies."""
    chat.describe(title=story.TITLE)
    return play(chat, story.records(), "anthropic", scripted=True)


def play(chat: Conversation, records: Iterable[Record], format: str, *, scripted: bool = False) -> list[int]:
    """Calls `prepare()` before each reply. The source's own compactions are left out, so that the policy decides."""
    replies: list[int] = []
    role: str | None = None
    previous: Prompt | None = None
    for record in records:
        if isinstance(record, Config):
            chat.configure(record.system, record.tools, format=format)
        elif isinstance(record, Message):
            message, own = record.message, formats.named(record.format or format)
            formats.check(message, own, record.where)
            before, role = role, own.role(message)
            prompt = chat.prepare() if role == "assistant" and before not in (None, role) else None
            if prompt and scripted:
                message, previous = message | _bill(message, prompt, previous), prompt
            events = chat.append(message, format=own.NAME, synthetic=record.synthetic)
            if prompt:
                replies.append(events[0].id)
    return replies


def _bill(reply: dict[str, Any], prompt: Prompt, previous: Prompt | None) -> dict[str, Any]:
    """The usage that a provider with a prefix cache would report, by our own estimate."""
    extends = previous and prompt["messages"][: len(previous["messages"])] == previous["messages"]
    cached = min(previous.tokens, prompt.tokens) if previous and extends else 0
    usage = {"input_tokens": prompt.tokens - cached, "cache_read_input_tokens": cached}
    return {"model": "scripted", "usage": usage | {"output_tokens": counters.ESTIMATE.count_tokens([reply])}}
