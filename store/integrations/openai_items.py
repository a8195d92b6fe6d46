"""A conversation as a list of Responses items, each as it was added: no prompt's repairs are made to them."""

from collections.abc import Iterator

from store import ConflictError, Conversation, Event, NotFoundError, jsontext
from store.api.journal import Journal
from store.api.upkeep import Upkeep
from store.context.size import Sized
from store.db.read import Head
from store.events import Json
from store.formats import openai_responses, parts_of
from store.formats.parts import Part, omitted
from store.view.copies import Copier
from store.view.render import render
from store.view.view import View

FORMAT = openai_responses.NAME


class _Items:
    """The items of a view's finished steps. It is cached beside the view's renderings, and dropped with them."""

    def __init__(self) -> None:
        self.steps = 0
        self.messages: list[Json] = []
        self.copier = Copier()

    def snapshot(self) -> "_Items":
        return _Items()


def live(chat: Conversation) -> list[Json]:
    """The summary and what follows it. The conversation is compacted first only if no model would take it whole."""
    journal = chat._journal

    def listed(view: View, head: Head) -> list[Json]:
        known: _Items = view.renderings.get(__name__) or view.renderings.setdefault(__name__, _Items())
        finished = max(known.steps, len(view.steps) - 1)
        for index in range(known.steps, finished):
            known.messages += _of_step(journal, head, view, index)
            known.steps += 1
        last = _of_step(journal, head, view, finished) if view.steps else []
        return known.copier.copy(known.messages) + Copier().copy(last)

    def if_it_fits(view: View, head: Head) -> list[Json] | None:
        size = Sized(view, openai_responses, journal.policy_for(head))
        return listed(view, head) if size.tokens <= size.budget or view.waiting() else None

    try:
        if (items := journal.viewing(if_it_fits)) is None:
            Upkeep(journal, FORMAT).relieve()
            items = journal.viewing(listed)
    except NotFoundError:
        return []
    return items


def _of_step(journal: Journal, head: Head, view: View, index: int) -> list[Json]:
    events = view.steps[index].events
    if events[0].kind == "continue":
        return []
    if any(event.kind != "message" or event.format != FORMAT or event.id in view.edits for event in events):
        return render(view, openai_responses).of_step(index)
    # The cached view has U+FFFD in place of each lone surrogate.
    if "\ufffd".encode() in jsontext.dumps([event.message for event in events]):
        events = journal.reader(head).pick([event.id for event in events])
    return [event.message for event in events]


def latest(chat: Conversation, count: int) -> list[Json]:
    """The newest items of the history, compacted and pruned ones included."""
    items: list[Json] = []
    for _, found in _backwards(chat, chat.head(), count) if count > 0 else ():
        items += reversed(found)
        if len(items) >= count:
            break
    return items[:count][::-1]


def pop(chat: Conversation) -> Json | None:
    while newest := next(_backwards(chat, head := chat.head(), 1), None):
        event, items = newest
        try:
            chat.rewind(event.id - 1, expect=head)
        except ConflictError:
            continue
        # One message of another format may be several items.
        chat.append(items[:-1], format=FORMAT)
        return items[-1]
    return None


def _backwards(chat: Conversation, head: int, count: int) -> Iterator[tuple[Event, list[Json]]]:
    """The history's messages with their items, newest first. It reads back about as far as it is asked to go."""
    while head > 0:
        after = max(0, head - count - 8)
        for event in reversed([event for event in chat.history(after) if event.id <= head]):
            if event.kind == "message" and (items := _of_event(event)):
                yield event, items
        head, count = after, count * 4


def _of_event(event: Event) -> list[Json]:
    if event.format == FORMAT:
        return [event.message]
    parts = [
        Part(part.kind, part.text, part.id, part.name, edited=True)
        if part.kind in ("call", "result")
        else Part("text", omitted(part) if part.kind == "media" else part.text)
        for part in parts_of(event.message, event.format)
        if part.kind != "thinking"
    ]
    return openai_responses.write(event.role or "user", parts, None, False)
