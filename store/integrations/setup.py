"""Keeps a conversation's system prompt and tools those of the run that is calling the model."""

from typing import Any

from store import Conversation


class Setup:
    """A framework hands over the same text at every call. Recording it each time would undo a redaction."""

    def __init__(self, format: str) -> None:
        self._format = format
        self._given: tuple[Any, Any] | None = None
        self._seen = 0

    def record(self, chat: Conversation, system: Any, tools: Any) -> None:
        displaced = False
        for event in chat.events(self._seen) if self._given else ():
            self._seen, displaced = event.id, displaced or event.kind in ("config", "rewind")
        if displaced or (system, tools) != self._given:
            changed = chat.configure(system, tools, format=self._format)
            self._given, self._seen = (system, tools), changed.id if changed else chat.head()
