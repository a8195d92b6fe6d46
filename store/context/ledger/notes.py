"""Sharing a token budget between the sections of the notes."""

from bisect import bisect_right
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from store.context.ledger import sections
from store.context.ledger.fold import REQUEST_LENGTH, REQUEST_START
from store.context.ledger.state import State, load
from store.context.ledger.text import shorten

_LENGTHS = (REQUEST_START, 200, 400, 800, REQUEST_LENGTH)


def allowance(trigger: int) -> int:
    """The token budget for the notes, given the prompt size at which compaction fires."""
    return min(trigger // 4, 2000 + trigger // 12)


def render(ledger: dict[str, Any], budget: int, count: Callable[[str], int], *, progress: bool) -> str:
    """Notes of at most `budget` tokens. With `progress` they also say what was done, and can stand as the summary."""
    state, count = load(ledger), cache(count)
    said = _requests(state, budget, count)
    room = budget - count(said)
    reports = _fit(partial(sections.reports, state), 12, room // 8, count) if progress else ""
    tools = _fit(partial(sections.tools, state), 8, room // 16, count) if progress else ""
    calls = _fit(partial(sections.calls, state), 8, room // 16, count)
    failures = _fit(partial(sections.failures, state), 4, room // 12, count)
    above = sections.joined([said, reports, tools, calls, failures])
    best = [name for name in state.names.values() if name.text not in above]

    def whole(number: int) -> str:
        return sections.joined([above, sections.names(best[:number], state.names)])

    return _fit(whole, len(best), budget, count) or said


def _requests(state: State, budget: int, count: Callable[[str], int]) -> str:
    number = len(state.requests)
    if not number:
        return ""
    return (
        _fit(lambda n: sections.requests(state, number, _LENGTHS[n]), len(_LENGTHS) - 1, budget // 4, count)
        or _fit(lambda n: sections.requests(state, n, REQUEST_START), number, budget * 3 // 5, count)
        or _fit(lambda n: f"User: {shorten(state.requests[0].text, n + 1)}", REQUEST_START, budget, count)
    )


def _fit(write: Callable[[int], str], most: int, budget: int, count: Callable[[str], int]) -> str:
    """The largest of `write(0)` to `write(most)` that is within budget, or nothing."""
    if count(text := write(most)) <= budget:
        return text
    fitting = bisect_right(range(most), budget, key=lambda size: count(write(size)))
    return write(fitting - 1) if fitting else ""
