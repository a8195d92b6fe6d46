"""Walks a log once with the store's own view, and notes how the prompt changes from each step to the next."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from store import formats, jsontext
from store.context.size import Sized
from store.events import BOUNDARIES, Event, Json
from store.formats.parts import SERVER, Format
from store.policy import Policy
from store.report.content import NOTHING, Content
from store.view.scan import Listed, scan
from store.view.view import View

_STRETCH = 256


@dataclass
class Stop:
    """A place in the log at which the page can show the prompt."""

    at: int
    #: The store's figure, its count without help from reported usage, and whether the figure had such help.
    tokens: int
    counted: int
    anchored: bool
    budget: int
    trigger: int
    #: The id of the latest rewriting event.
    rewritten: int
    #: Whether a summary, trim or prune is in force.
    reduced: bool
    #: The id of the system prompt and tools in force, or 0.
    config: int
    #: Turns the previous stop's list of forms into this one's: [start, how many go, runs of those that come].
    splice: tuple[int, int, list[list[int]]]
    #: The event that took messages out of the prompt here, and runs of their ids.
    removed: tuple[int, list[list[int]]] | None


class _Near(Listed):
    """A scan then costs what the view costs, and not what the log does."""

    def stretch(self, upto: int, stop: int | None) -> Sequence[Event]:
        return self.events[max(0, upto - _STRETCH) : upto]


class _Sized(Sized):
    """Counts a step once, however many views it appears in."""

    def __init__(self, view: View, format: Format, policy: Policy, counts: dict[int, int]) -> None:
        self._counts = counts
        super().__init__(view, format, policy)

    def count(self, messages: list[Json]) -> int:
        key = hash(jsontext.dumps(messages))
        if key not in self._counts:
            self._counts[key] = super().count(messages)
        return self._counts[key]


def asked(events: Sequence[Event]) -> dict[int, int]:
    """For each event of a reply, the position of the prompt that it answered."""
    found: dict[int, int] = {}
    paid = False
    for event in events:
        if event.kind == "message" and event.role == "assistant":
            # One reply is several events in the Responses format, and any one of them may carry its usage.
            goes_on = event.format == formats.openai_responses.NAME and event.id - 1 in found
            if "prompt" in event.data or not goes_on or (paid and event.usage):
                found[event.id], paid = event.data.get("prompt", {}).get("at", event.id - 1), False
            else:
                found[event.id] = found[event.id - 1]
            paid = paid or bool(event.usage)
    return found


def reported(events: Sequence[Event], replies: dict[int, int]) -> dict[int, int]:
    """The size that a provider gave for the prompt at each position."""
    # Where tools ran on the provider's side, its figure adds up several requests.
    served = {at for id, at in replies.items() if _flags(events[id - 1]) & SERVER}
    usages = ((at, events[id - 1].usage) for id, at in replies.items() if at not in served)
    return {at: usage["input_tokens"] for at, usage in usages if usage and usage["input_tokens"]}


def _flags(event: Event) -> int:
    return formats.FORMATS[event.format].outline(event.message)[2]


def stops(
    events: Sequence[Event], replies: dict[int, int], format: Format, policy: Policy, content: Content
) -> Iterator[Stop]:
    """One stop after each whole step, on both sides of every other event, and at each prompt that was answered."""
    source, answered = _Near(events), set(replies.values())
    view = View(0, scan(source, 0))
    counts: dict[int, int] = {}
    forms: list[int] = []
    pinned: set[int] = set()
    settled = rewritten = 0
    for event in events:
        if not view.add(event):
            view = View(event.id, scan(source, event.id))
            pinned = view.pinned()
        elif event.id in view.pins:
            pinned.add(event.id)
        unsettled = bool(view.steps) and view.steps[-1].open
        anew = view.rewritten != rewritten
        inside = unsettled or (event.id in replies and replies[event.id] == replies.get(event.id + 1))
        between_messages = event.id < len(events) and {event.kind, events[event.id].kind} <= {"message", "note"}
        if (inside or event.kind == "note") and between_messages and not anew and event.id not in answered:
            continue

        size, start = _Sized(view, format, policy, counts), 0 if anew else settled
        old, new = forms[start:], [_form(size, n, content, pinned) for n in range(start, len(view.steps))]
        forms[start:] = new
        splice = _splice(old, new, start)
        removed = _removed(event, events, view, _ids(old, content) - _ids(new, content)) if anew else None
        settled, rewritten = len(view.steps) - unsettled, view.rewritten
        config = view.settings["config"].id if "config" in view.settings else 0
        reduced = bool(view.boundary or view.edits or size.prunable_from())
        figures = (size.tokens, size.counted, view.anchor is not None, size.budget, size.trigger)
        yield Stop(event.id, *figures, rewritten, reduced, config, splice, removed)


def _form(size: Sized, index: int, content: Content, pinned: set[int]) -> int:
    messages = size.rendering.of_step(index)
    if index < size.prunable_from() and not messages:
        return NOTHING
    return content.form(size.view.steps[index], messages, size.view, size.format, pinned)


def _ids(forms: list[int], content: Content) -> set[int]:
    return {id for form in forms for id, _ in content.forms[form]["marks"]}


def _removed(event: Event, events: Sequence[Event], view: View, ids: set[int]) -> tuple[int, list[list[int]]] | None:
    """A rewind removes nothing of its own: it goes back to what had been removed by then."""
    if not ids or event.kind == "rewind":
        return None
    direct = event.kind == "message" or (event.kind == "undo" and events[event.data["event"] - 1].kind in BOUNDARIES)
    return (event if direct else view.boundary or event).id, _runs(sorted(ids))


def _splice(old: list[int], new: list[int], offset: int) -> tuple[int, int, list[list[int]]]:
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    return offset + start, len(old) - start - end, _runs(new[start : len(new) - end])


def _shared(one: list[int], other: list[int]) -> int:
    return next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _runs(numbers: Iterable[int]) -> list[list[int]]:
    """Consecutive numbers as [first, last]."""
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return [[run[0], run[-1]] for run in runs]
