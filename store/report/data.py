"""Everything that the page knows, as one JSON value."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from store import formats
from store.api.conversation import Conversation
from store.errors import NotFoundError
from store.events import Event, Json
from store.formats.parts import Format
from store.policy import Policy
from store.report import log, sizes, timeline
from store.report.content import Content


def gather(chat: Conversation) -> Json:
    info = chat.info()
    if info is None:
        raise NotFoundError(f"there is no conversation {chat.id!r} for this user.")
    # The other counters may reach the network.
    policy, format = chat.policy().replace(counter="estimate"), formats.named(info.format)
    events, chain = log.read(chat, info.head), log.chain_status(chat)
    try:
        story = _story(events, format, policy)
    except (LookupError, TypeError, ValueError, AttributeError):
        if "problem" not in chain:
            raise
        # What was tampered with may hold anything. What precedes it is vouched for.
        story, chain["cut"] = _story(events[: chain["event"] - 1], format, policy), True
    about = {"id": info.id, "title": info.title, "format": info.format, "source": info.metadata.get("source")}
    imported = any("source" in event.data for event in events)
    acts = policy.auto and not policy.strategy and not imported
    fork = {"parent": info.parent, "at": info.forked_at} if info.parent else None
    return about | {"imported": imported, "acts": acts, "fork": fork, "chain": chain} | story


def _story(events: Sequence[Event], format: Format, policy: Policy) -> Json:
    content, replies = Content(), timeline.asked(events)
    shown = [content.event(event) | ({"asked": replies[event.id]} if event.id in replies else {}) for event in events]
    stops = list(timeline.stops(events, replies, format, policy, content))
    figures = sizes.figures(stops, events, timeline.reported(events, replies))
    return {
        "events": shown,
        "stops": [
            {"at": stop.at, "config": stop.config, "splice": stop.splice, "removed": stop.removed} | found
            for stop, found in zip(stops, figures, strict=True)
        ],
        "forms": content.forms,
        "texts": list(content.texts),
        "usage": _usage(events),
    }


def _usage(events: Sequence[Event]) -> list[Json]:
    """What was rewound was paid for too. The usage on a rewind cancels that of a reply imported unfinished."""
    totals: dict[tuple[str, bool], Counter[str]] = defaultdict(Counter)
    for event in events:
        if event.usage:
            summaries = event.kind in ("summary", "failure")
            totals[event.model or "", summaries].update(event.usage, calls=-1 if event.kind == "rewind" else 1)
    return [{"model": model, "summaries": summaries, **total} for (model, summaries), total in sorted(totals.items())]
