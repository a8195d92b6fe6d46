"""The view: the live messages of a log in prompt order, with what else the prompt depends on."""

import copy
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from store.events import REWRITES, Event, Json
from store.formats import DEFAULT
from store.formats.parts import BOUND, BOUNDARY, SERVER, SYSTEM_ROLES, UNTIDY, Format
from store.view import steps
from store.view.scan import Listed, Live, scan
from store.view.steps import Step

# Old replies are replayed against digests of these words, so they can never change.
_SUMMARY = (
    "<earlier_history>\nThis is a record of the earlier part of this conversation, not a new request.\n\n"
    "{}\n</earlier_history>"
)
#: Of these kinds only the newest event counts.
_SETTINGS = ("config", "cache", "limit", "failure")


class View:
    """Built from a scan, then extended by `add` for as long as no event rewrites it."""

    def __init__(self, head: int, live: Live) -> None:
        self.head = head
        self.boundary = live.boundary
        self.tail_start = (live.boundary and live.boundary.tail_start_id) or 1
        self.rewritten = live.rewritten
        self.steps: list[Step] = []
        self.summary: Event | None = None
        self.settings: dict[str, Event] = {}
        #: For each message that was ever pinned, the event that last pinned or unpinned it.
        self.pins: dict[int, Event] = {}
        self.prunes: list[Event] = []
        #: What prunes put in place of parts, by event id and index of the part.
        self.edits: dict[int, dict[int, Json]] = {}
        #: For each format with a provider-side compaction, the index of the step where its prompt starts.
        self.starts: dict[str | None, int] = {}
        #: The index of the newest step whose reported usage still describes this prompt.
        self.anchor: int | None = None
        #: The id of the newest event that added to the prompt.
        self.last = 0
        self.bytes = 0
        #: Work done on this view by the layers above. It is dropped when a message rewrites the prompt.
        self.renderings: dict[str, Any] = {}
        self._misplaced = False
        self._hoisted = 0
        for event in filter(attrgetter("data"), (*live.kept, *live.tail)):
            self._note(event)
        for id in self.pinned():
            self.edits.pop(id, None)
        if live.boundary:
            self._place_front(live.boundary, live.kept)
        #: How many of the steps precede the tail.
        self.front = len(self.steps)
        self._place(live.tail)

    def add(self, event: Event) -> bool:
        """Takes the next event of the log, or returns false if the log must be scanned again."""
        if event.kind in REWRITES:
            return False
        self.head = event.id
        if event.data:
            self._note(event)
        self._place((event,))
        return True

    def snapshot(self) -> "View":
        """A copy that later events do not reach."""
        other = copy.copy(self)
        other.steps = self.steps[:-1] + [replace(step, events=list(step.events)) for step in self.steps[-1:]]
        other.settings, other.pins, other.starts = dict(self.settings), dict(self.pins), dict(self.starts)
        other.renderings = {name: rendering.snapshot() for name, rendering in self.renderings.items()}
        return other

    def setting(self, kind: str) -> Json:
        return self.settings[kind].data if kind in self.settings else {}

    def rewritten_in(self, format: Format) -> int:
        """The id of the latest event that changed the start of this format's prompt."""
        return max(self.rewritten, self._hoisted) if format.SEPARATE_SYSTEM else self.rewritten

    def pinned(self) -> set[int]:
        return {
            id
            for target, event in self.pins.items()
            if event.kind != "unpin"
            for id in event.data.get("step", [target])
        }

    def waiting(self) -> bool:
        """Whether the last step has calls that may still be answered."""
        return bool(self.steps and self.steps[-1].open and self.steps[-1].waiting)

    def messages(self) -> list[Event]:
        events = [event for step in self.steps for event in step.events]
        shown = [self.summary if event.summary and self.summary else event for event in events]
        return [replace(event, cleared=True) if event.id in self.edits else event for event in shown]

    def _note(self, event: Event) -> None:
        if event.kind == "message":
            if event.data.get("pin"):
                self.pins[event.id] = event
        elif event.kind in _SETTINGS:
            self.settings[event.kind] = event
            if event.kind == "cache":
                self.renderings = {}
        elif event.kind in ("pin", "unpin"):
            self.pins[event.data["event"]] = event
        elif event.kind == "prune":
            self.prunes.append(event)
            for edit in event.data["outputs"]:
                self.edits.setdefault(edit["event"], {})[edit["part"]] = edit

    def _place_front(self, boundary: Event, kept: list[Event]) -> None:
        """System and pinned messages, then what the boundary puts before its tail."""
        by_id = {event.id: event for event in kept if event.message is not None}
        order = [boundary.id, *boundary.data["request"]] if boundary.summary else boundary.data["order"]
        pinned = self.pinned()
        placed = {item for item in order if type(item) is int and not (boundary.summary and item in pinned)}
        others = [event for id, event in by_id.items() if id not in placed]
        front = [event for event in others if event.role in SYSTEM_ROLES]
        for step in steps.grouped([event for event in others if event.role not in SYSTEM_ROLES]):
            if any(event.id in pinned for event in step.events):
                front += step.events
        by_id[boundary.id] = boundary
        for item in order:
            if not isinstance(item, int):
                front.append(replace(boundary, data={}, tail_start_id=None, size=0, **item))
            elif item in placed:
                front.append(by_id[item])
        for event in front:
            if event.summary:
                steps.close(self.steps)
                self.summary = event
                told = {"role": "user", "content": _SUMMARY.format(event.message["content"])}
                event = replace(event, role="user", format=DEFAULT, message=told)
            self._place((event,))
        steps.close(self.steps)
        self.last = 0

    def _place(self, events: Sequence[Event]) -> None:
        found, edits, add, size = self.steps, self.edits, steps.add, 0
        for event in events:
            if event.kind != "message" and not self._speaks(event):
                continue
            flags = add(found, event)
            if edits and event.id in edits:
                found[-1].flags |= UNTIDY
            if flags > UNTIDY or event.data or event.role in SYSTEM_ROLES:
                self._consider(event, flags)
            self.last = event.id
            size += event.size
        self.bytes += size

    def _speaks(self, event: Event) -> bool:
        if event.kind in ("interrupt", "continue"):
            steps.close(self.steps)
            # Nobody needs asking to go on if a message slipped in first.
            asked = bool(self.steps) and self.steps[-1].role == "user"
            if event.kind == "interrupt" or (asked and self.last > event.data["after"]):
                self.last = event.id
                return False
        return event.message is not None

    def _consider(self, event: Event, flags: int) -> None:
        """What a message means for the thinking and usage recorded so far."""
        index, step = len(self.steps) - 1, self.steps[-1]
        if "prompt" in event.data:
            self._misplaced = event.data["prompt"]["at"] < max(self.rewritten, self.last)
        misplaced = self._misplaced and "prompt" in step.events[0].data
        if flags & BOUNDARY:
            first = event.id - event.data.get("lead", 0)
            while index and self.steps[index].id > first:
                index -= 1
            self.starts[event.format] = index
            self._rewrite(event)
        elif event.role in SYSTEM_ROLES:
            # Anthropic's prompt takes another format's system message into `system`, ahead of everything.
            # The other formats leave it where it is, so their prompts merely grow.
            if event.format != DEFAULT:
                self._hoisted = max(self._hoisted, event.id)
                self.renderings.pop(DEFAULT, None)
                if self.anchor is not None and self.steps[self.anchor].events[0].format == DEFAULT:
                    self.anchor = None
        elif flags & BOUND and misplaced:
            # This thinking was written for another prefix, and none may be left out unless all before it is.
            self._rewrite(event)
        elif step.flags & SERVER:
            self.anchor = None if self.anchor == index else self.anchor
        elif "usage" in event.data and event.id > self.rewritten and not misplaced:
            self.anchor = index

    def _rewrite(self, event: Event) -> None:
        self.rewritten, self.anchor, self.renderings = max(self.rewritten, event.id), None, {}


def filter_compacted(events: Sequence[Event]) -> list[Event]:
    """The live messages of a whole log, in prompt order."""
    return View(len(events), scan(Listed(events), len(events))).messages()
