"""Steps and turns in a plain list of messages, for strategies and counters that have no log."""

from dataclasses import dataclass
from itertools import pairwise

from store import formats
from store.events import Event, Json
from store.formats.parts import SYSTEM_ROLES, Format
from store.view import steps
from store.view.scan import Live
from store.view.view import View


class Marked(Json):
    """A message with what the log knows about it and its format cannot say."""

    def __init__(self, message: Json, *, pinned: bool = False, synthetic: bool = False) -> None:
        super().__init__(message)
        self.pinned, self.synthetic = pinned, synthetic


@dataclass(frozen=True)
class Group:
    """Messages that must be kept or dropped together."""

    messages: list[Json]
    #: Its turn, counted from 1; 0 before the first user message.
    turn: int
    #: How many tools it calls.
    calls: int = 0
    system: bool = False
    #: It must stay: it is a system message, pinned, the current request or the newest step.
    keep: bool = False


def as_events(messages: list[Json]) -> list[Event]:
    """Events whose ids are the messages' positions, from 1."""
    whole = next(
        (f for f in formats.FORMATS.values() if all(isinstance(m, dict) and not f.problem(m) for m in messages)), None
    )
    events = []
    for id, message in enumerate(messages, 1):
        format: Format = whole or formats.detect(message)
        data = {"synthetic": True} if getattr(message, "synthetic", False) else {}
        events.append(Event(id, "message", format.role(message), format.NAME, message, data))
    return events


def as_view(messages: list[Json]) -> View:
    return View(len(messages), Live(None, [], as_events(messages), 0))


def groups(messages: list[Json]) -> list[Group]:
    """Splits a list wherever it may be cut. In a plain list, a message with `"pinned": True` is pinned."""
    events = as_events(messages)
    found = steps.grouped(events)
    requests = {event.id for event in events if steps.is_request(event)}
    current, turn, result = max(requests, default=0), 0, []
    for start, end in pairwise(steps.safe_cuts(found, patient=False)):
        inside = [event for step in found[start:end] for event in step.events]
        turn += any(event.id in requests for event in inside)
        pinned = any(getattr(event.message, "pinned", event.message.get("pinned")) for event in inside)
        keep = pinned or end == len(found) or any(e.id == current or e.role in SYSTEM_ROLES for e in inside)
        calls = sum(len(step.calls) for step in found[start:end])
        result.append(Group([event.message for event in inside], turn, calls, steps.is_system(found[start]), keep))
    return result
