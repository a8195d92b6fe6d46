"""Keeps a conversation's system prompt and tools those of the run that is calling the model."""

from typing import Any

from store import Conversation, Event
from store.integrations.shared.redacted import stands_for


def configure(chat: Conversation, system: Any, tools: Any, format: str) -> Event | None:
    """`chat.configure`, except that what was redacted stays so: the application still has the words."""
    journal = chat._journal
    if head := journal.head():
        stored = journal.viewing(lambda view, _: view.setting("config"), head)
        kept_system, kept_tools = _kept([stored.get("system")], system), tools
        if isinstance(tools, list) and tools != stored.get("tools"):
            kept_tools = [_kept(stored.get("tools") or [], tool) for tool in tools]
        if (kept_system, kept_tools) != (system, tools) and journal.reader(head).marks(["redaction"]):
            system, tools = kept_system, kept_tools
    return chat.configure(system, tools, format=format)


def _kept(stored: list[Any], given: Any) -> Any:
    return next((each for each in stored if stands_for(each, given)), given)


class Setup:
    """A framework hands over the same text at every call. Only a change, on either side, is recorded."""

    def __init__(self, format: str) -> None:
        self._format = format
        self._given: tuple[Any, Any] | None = None
        self._seen = 0

    def record(self, chat: Conversation, system: Any, tools: Any) -> None:
        displaced = False
        for event in chat.events(self._seen) if self._given else ():
            self._seen, displaced = event.id, displaced or event.kind in ("config", "rewind")
        if displaced or (system, tools) != self._given:
            changed = configure(chat, system, tools, self._format)
            self._given, self._seen = (system, tools), changed.id if changed else chat.head()
