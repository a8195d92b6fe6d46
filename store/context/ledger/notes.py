"""Sharing a token budget between the sections of the notes."""

from bisect import bisect_right
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from store.context.ledger import names, sections
from store.context.ledger.fold import REQUEST_LENGTH, REQUEST_START
from store.context.ledger.state import Name, State, load

_LENGTHS = (REQUEST_START, 200, 400, 800, REQUEST_LENGTH)
_OPENING = 600  # characters of the first request, which usually holds the goal and the rules
_SHORT = 800  # tokens: with more, a fifth is enough for the least of any section
_SEPARATOR = 4  # tokens, at most, between two sections


def allowance(trigger: int) -> int:
    """The token budget for the notes, given the prompt size at which compaction fires."""
    return min(trigger * 2 // 5, 3000 + trigger // 16, 10_000)


def fullest(trigger: int) -> int:
    """What the notes may grow to in a conversation of many turns, so as to keep the user's words."""
    return min(trigger * 2 // 5, 12_000)


def wanted(ledger: dict[str, Any], trigger: int, count: Callable[[str], int]) -> int:
    """The allowance, and more if the start of every request does not fit in its share of that."""
    state, usual = load(ledger), allowance(trigger)
    said = count(sections.requests(state, len(state.requests), REQUEST_START, _OPENING))
    return min(usual + max(0, said - usual * 3 // 5), fullest(trigger))


def render(ledger: dict[str, Any], budget: int, count: Callable[[str], int], *, progress: bool, extra: int = 0) -> str:
    """Notes of at most `budget` tokens, of which `extra` are for the user's words alone.

    With `progress` they also say what was done, and can stand as the summary.
    """
    state, count, shared = load(ledger), cache(count), budget - extra
    said = _requests(state, shared // 4, shared * 3 // 5 + extra, count) or _first_words(state, budget, count)
    room = budget - count(said)

    def listed(number: int) -> str:
        return sections.names(best[:number], state.names)

    # In short notes, each kind of work gets more than its usual part if the names do not need the room.
    for part in (1, 3, 5) if room < _SHORT else (5,):
        work = _work(state, room, room // part, count, progress=progress)
        above = sections.joined([said, work])
        best = _unsaid(state, above)
        if part == 5 or count(sections.joined([above, listed(len(best))])) <= budget:
            break

    # Where there are few names, as in plain chat, the room goes to more of the user's words.
    rest = sections.joined([work, listed(len(best))])
    spare = budget - count(rest) - _SEPARATOR
    if spare > count(said):
        notes = sections.joined([_requests(state, shared // 4, spare, count) or said, rest])
        if count(notes) <= budget:
            return notes
    return _fit(lambda number: sections.joined([above, listed(number)]), len(best), budget, count) or said


def _work(state: State, room: int, each: int, count: Callable[[str], int], *, progress: bool) -> str:
    """What was done and what failed, leaving most of the room for names unless there is little of it."""

    def fitted(write: Callable[[State, int], str], most: int, share: float, least: int, parts: int = 1) -> str:
        return _fit(partial(write, state), most, max(int(room * share), min(least, each * parts)), count)

    return sections.joined(
        [
            fitted(sections.reports, 12, 0.10, 160) if progress else "",
            fitted(sections.tools, 8, 0.02, 30) if progress else "",
            fitted(sections.calls, 8, 0.05, 80),
            fitted(sections.failures, 6, 0.05, 120, parts=2),
        ]
    )


def _unsaid(state: State, above: str) -> list[Name]:
    """The names, best first, without those that the text above or a better name already spells out."""
    said = {part for text in names.find(above) for part in names.parts(text)}
    unsaid = []
    for name in state.names.values():
        if name.text not in said or name.text == name.source:
            unsaid.append(name)
            said.update(names.parts(name.text), names.parts(name.source))
    return unsaid


def _requests(state: State, ample: int, most: int, count: Callable[[str], int]) -> str:
    """Every request at length if `ample` tokens allow; else the start of as many as `most` tokens hold."""
    number, opening = len(state.requests), min(most // 4, _OPENING)
    return _fit(
        lambda size: sections.requests(state, number, _LENGTHS[size], opening),
        len(_LENGTHS) - 1,
        min(ample, most),
        count,
    ) or _fit(lambda shown: sections.requests(state, shown, REQUEST_START, opening), number, most, count)


def _first_words(state: State, budget: int, count: Callable[[str], int]) -> str:
    return (
        _fit(lambda size: sections.first_words(state, size + 1), REQUEST_START, budget, count) if state.requests else ""
    )


def _fit(write: Callable[[int], str], most: int, budget: int, count: Callable[[str], int]) -> str:
    """The largest of `write(0)` to `write(most)` that is within budget, or nothing."""
    if count(text := write(most)) <= budget:
        return text
    fitting = bisect_right(range(most), budget, key=lambda size: count(write(size)))
    return write(fitting - 1) if fitting else ""
