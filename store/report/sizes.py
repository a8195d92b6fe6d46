"""The figures of the chart: a provider's own where there is one, and estimates in line with those elsewhere."""

from collections.abc import Sequence
from itertools import groupby

from store.events import Event, Json
from store.report.timeline import Stop


def figures(stops: Sequence[Stop], events: Sequence[Event], reported: dict[int, int]) -> list[Json]:
    # As in the store's own count: some local servers report only the tokens that they had not cached.
    known = {stop.at: reported[stop.at] for stop in stops if reported.get(stop.at, -1) * 2 >= stop.counted}
    sizes = [size for _, run in groupby(stops, lambda stop: stop.rewritten) for size in _sizes(list(run), known)]
    columns = zip(stops, sizes, _taken_out(stops, sizes, events), _limits(stops, events), strict=True)
    return [
        {"tokens": size, "reported": stop.at in known, "raw": size + out, "budget": budget, "trigger": trigger}
        for stop, size, out, (budget, trigger) in columns
    ]


def _sizes(run: list[Stop], known: dict[int, int]) -> list[int]:
    """For stops with no rewrite between them.

    Until the first reply the store has only its own count, which misses whatever an imported log leaves out, such as
    the system prompt. A compaction would then seem to save more than it did, so these are worked back from that reply.
    """
    first = next((stop for stop in run if stop.at in known), None)

    def size(stop: Stop) -> int:
        if stop.at in known or first is None or stop.at > first.at or stop.anchored:
            return known.get(stop.at, stop.tokens)
        scaled = known[first.at] * stop.counted // max(first.counted, 1)
        return max(scaled, known[first.at] - (first.counted - stop.counted))

    return [size(stop) for stop in run]


def _taken_out(stops: Sequence[Stop], sizes: list[int], events: Sequence[Event]) -> list[int]:
    """How much smaller each prompt is than it would be with nothing summarised, trimmed or pruned."""
    out, previous = [0], 0
    for stop, size in zip(stops, sizes, strict=True):
        out += [out[-1]] * (stop.at - len(out))
        event = events[stop.at - 1]
        if event.kind == "rewind":
            out.append(out[event.data["to"]])
        else:
            changed = stop.removed or event.kind in ("summary", "trim", "prune", "undo", "pin", "unpin")
            out.append(max(0, out[-1] + (previous - size if changed else 0)) if stop.reduced else 0)
        previous = size
    return [out[stop.at] for stop in stops]


def _limits(stops: Sequence[Stop], events: Sequence[Event]) -> list[tuple[int, int | None]]:
    """A conversation remembers only its latest policy, but each prune and compaction records the budget of its day."""
    limits: list[tuple[int, int | None]] = []
    earlier = None
    for stop in reversed(stops):
        if recorded := events[stop.at - 1].data.get("budget"):
            earlier = None if recorded == stop.budget else recorded
        limits.append((earlier, None) if earlier else (stop.budget, stop.trigger))
    return limits[::-1]
