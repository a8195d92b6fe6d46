"""Runs a strategy on a view, and turns what it returns into an event, so that replay needs no strategy."""

from collections import defaultdict, deque

from store import formats, jsontext
from store.context.plan import request_in, still_needed
from store.context.size import Sized
from store.events import Draft, Event, Json
from store.formats.parts import SYSTEM_ROLES
from store.strategies import Strategy
from store.view import steps
from store.view.lists import Marked, as_events

#: A trim lists every step before its tail. Where those are many, it frees this share of the budget as well, or the
#: list would be written again at each turn and soon outweigh the messages.
_MANY_STEPS, _SLACK = 16, 0.2


def trim(size: Sized, strategy: Strategy, budget: int, trigger: str) -> Draft | None:
    view, pinned = size.view, size.view.pinned()
    given: list[Json] = []
    #: For each message given: its step, and its text before the strategy could change it.
    origins: dict[int, tuple[int, bytes]] = {}
    for index, step in enumerate(view.steps):
        pin = any(event.id in pinned for event in step.events)
        synthetic = not any(map(steps.is_request, step.events))
        for text in map(jsontext.dumps, size.rendering.of_step(index)):
            given.append(Marked(jsontext.loads(text), pinned=pin, synthetic=synthetic))
            origins[id(given[-1])] = (index, text)
    if view.front > _MANY_STEPS:
        budget -= int(budget * _SLACK)
    returned = strategy.compress(list(given), max(0, int(budget / size.scale) - size.fixed), size.counter)
    layout = _layout(returned, origins, size)

    # Whatever the strategy did, these stay.
    request = request_in(view.steps)
    for index, step in enumerate(view.steps):
        needed = any(e is request or e.id in pinned or _is_system(e) for e in step.events)
        if (needed or step.open) and index not in layout:
            place = max((n + 1 for n, item in enumerate(layout) if type(item) is int and item < index), default=0)
            layout.insert(len(layout) if index == len(view.steps) - 1 else place, index)
    if [item for item in layout if type(item) is not int or size.rendering.of_step(item)] == sorted(
        {i for i, _ in origins.values()}
    ):
        return None

    cut = len(view.steps)
    while cut > view.front and (layout[-1:] == [cut - 1] or not size.rendering.of_step(cut - 1)):
        cut -= 1
        if layout[-1:] == [cut]:
            layout.pop()
    order: list[int | Json] = []
    for item in layout:
        if isinstance(item, int):
            order += [_literal(e.message, e.format) if e.kind == "trim" else e.id for e in view.steps[item].events]
        else:
            order.append(_literal(item, size.format.NAME))
    tail_start_id = view.steps[cut].id if cut < len(view.steps) else view.head + 1
    kept = {item for item in order if isinstance(item, int)}
    data = {"keep": sorted(kept.union(still_needed(view, kept, tail_start_id))), "order": order, "trigger": trigger}
    facts = {"strategy": name_of(strategy), "tokens": size.tokens, "budget": size.budget}
    return Draft("trim", data | facts, tail_start_id=tail_start_id)


def _is_system(event: Event) -> bool:
    """What a strategy wrote earlier is its own to drop, or such messages would pile up."""
    return event.role in SYSTEM_ROLES and event.kind != "trim"


def name_of(strategy: Strategy) -> str:
    return str(getattr(strategy, "name", type(strategy).__name__))


def _literal(message: Json, format: str | None) -> Json:
    return {"role": formats.FORMATS[format].role(message), "format": format, "message": message}


def _layout(returned: list[Json], origins: dict[int, tuple[int, bytes]], size: Sized) -> list[int | Json]:
    """The result as indexes of the steps it kept, and the messages that it made or changed."""
    by_text: dict[bytes, deque[int]] = defaultdict(deque)
    # A new message that merely equals one that came back itself is no copy of it.
    itself = set(map(id, returned))
    for key, (index, text) in origins.items():
        if key not in itself:
            by_text[text].append(index)
    messages, sources = [], []
    for given in reversed(returned):
        text, message = jsontext.freeze(given, "a message from the strategy")
        formats.check(message, size.format, "a message from the strategy")
        # A strategy may return copies. Those of equal messages are taken to be of the newest.
        known, original = origins.get(id(given), (None, None))
        sources.append(known if original == text else by_text[text].pop() if by_text[text] else None)
        messages.append(message)
    layout: list[int | Json] = []
    seen: set[int | None] = set()
    for step in steps.grouped(as_events(messages[::-1])):
        found = [sources[-event.id] for event in step.events]
        if None in found:
            layout += [event.message for event in step.events]
        else:
            # Any message of a step brings the whole step with it.
            layout += [index for index in dict.fromkeys(found) if index is not None and index not in seen]
            seen.update(found)
    return layout
