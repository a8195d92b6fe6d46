"""Reads a whole log for the report, however damaged it is."""

from collections.abc import Iterator

from msgspec.structs import replace

from store import formats, jsontext
from store.api.conversation import Conversation
from store.errors import IntegrityError
from store.events import Event, Json


def chain_status(chat: Conversation) -> Json:
    try:
        return {"anchor": chat.verify()}
    except IntegrityError as error:
        return {"problem": str(error), "event": error.event_id or 1}


def read(chat: Conversation, head: int) -> list[Event]:
    """Events 1 to `head` as prompts see them, with a stand-in for each that cannot be read."""
    return [_sendable(event) if _usable(event) else _damaged(event.id) for event in _events(chat, head)]


def _events(chat: Conversation, head: int) -> Iterator[Event]:
    last = 0
    try:
        for last, event in zip(range(1, head + 1), chat.events(), strict=False):  # noqa: B007
            yield event
    except IntegrityError:
        # `events` gives up on a whole page for one bad row, and the rows around that one matter most.
        reader = chat._journal.reader(chat._journal.existing())
        for id in range(last + 1, head + 1):
            try:
                yield reader.events(id, id)[0]
            except IntegrityError:
                yield _damaged(id)


def _usable(event: Event) -> bool:
    if type(event.data) is not dict:
        return False
    if event.kind == "rewind":  # one that led forwards would send the scan round for ever
        return type(to := event.data.get("to")) is int and 0 <= to < event.id
    format = formats.FORMATS.get(event.format)
    return event.kind != "message" or bool(format and type(event.message) is dict and not format.problem(event.message))


def _sendable(event: Event) -> Event:
    message, data = jsontext.loads_sendable(jsontext.dumps([event.message, event.data]))
    return replace(event, message=message, data=data)


def _damaged(id: int) -> Event:
    return Event(id, "damaged", None, None, None, {})
