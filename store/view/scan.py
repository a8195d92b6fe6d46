"""The reverse scan: which events of a log still count."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from store.events import BOUNDARIES, REWRITES, Event


class Source(Protocol):
    def stretch(self, upto: int, stop: int | None) -> Sequence[Event]:
        """Consecutive events ending at `upto`, oldest first. None before `stop` is wanted, once that is known."""

    def pick(self, ids: list[int]) -> Sequence[Event]: ...


class Live(NamedTuple):
    #: The newest summary or trim that has been neither undone nor rewound.
    boundary: Event | None
    #: Events from before the boundary's tail that it, or a later pin, names.
    kept: list[Event]
    #: The live events from the tail's start to the head, without the boundaries among them.
    tail: list[Event]
    #: Id of the latest rewriting event.
    rewritten: int


def scan(source: Source, head: int) -> Live:
    """Reads backwards to the newest live boundary, goes on to its `tail_start_id`, and stops."""
    boundary, tail, rewritten = None, [], 0
    undone: set[int] = set()
    wanted: set[int] = set()
    upto, stop = head, 1
    while upto >= stop:
        for event in reversed(source.stretch(upto, stop if boundary else None)):
            if not stop <= (id := event.id) <= upto:
                continue
            upto = id - 1
            kind = event.kind
            if kind == "message":
                tail.append(event)
                continue
            if event.id in undone:
                continue
            if kind in REWRITES:
                rewritten = rewritten or event.id
            if kind == "rewind":
                upto = event.data["to"]
            elif kind == "undo":
                undone.add(event.data["event"])
            elif kind not in BOUNDARIES:
                tail.append(event)
                if kind == "pin":
                    wanted.update(event.data["step"])
            elif boundary is None:
                boundary, stop = event, event.tail_start_id or 1
    tail.reverse()
    wanted = {pinned for pinned in wanted if pinned < stop}.union(boundary.data["keep"] if boundary else ())
    kept = source.pick(sorted(wanted)) if wanted else ()
    return Live(boundary, [event for event in kept if event.kind != "prune" or event.id not in undone], tail, rewritten)


def live_ranges(rewinds: Iterable[Event], head: int) -> list[range]:
    """The ids that no rewind has taken back, oldest first."""
    ranges, upto = [], head
    for rewind in sorted(rewinds, key=lambda event: -event.id):
        if rewind.id <= upto:
            ranges.append(range(rewind.id + 1, upto + 1))
            upto = rewind.data["to"]
    return [found for found in reversed([*ranges, range(1, upto + 1)]) if found]


class Listed:
    """A log held in a list."""

    def __init__(self, events: Sequence[Event]) -> None:
        self.events = events

    def stretch(self, upto: int, stop: int | None) -> Sequence[Event]:
        return self.events[:upto]

    def pick(self, ids: list[int]) -> Sequence[Event]:
        return [self.events[id - 1] for id in ids]
