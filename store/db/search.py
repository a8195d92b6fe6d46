"""Finds text in a user's raw history.

The index is a Bloom filter for each block of events. A block only ever rules its own events out, and events in no
block are read, so the result is a plain scan's whatever state the index is in. Searches catch it up, never appends.
"""

import contextlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, islice
from typing import NamedTuple

from store import formats, jsontext
from store.db import catalog, chain, names, read
from store.db.database import Database
from store.db.link import Link
from store.db.read import Head
from store.errors import DatabaseError, InputError
from store.events import Event

#: Reading this many events is quicker than a write to the index.
_UNINDEXED = 100
_BLOCKS_PER_WRITE = 200
_SNIPPET = 80


@dataclass(frozen=True)
class Hit:
    conversation: str
    event_id: int
    role: str | None
    created_at: datetime
    snippet: str


class Span(NamedTuple):
    log: int
    first: int
    last: int


def search(
    database: Database,
    owner: str,
    heads: dict[str, Head],
    text: str,
    limit: int | None,
    live: Sequence[range] | None = None,
) -> list[Hit]:
    """Newest first within a conversation; conversations in the order of `heads`. `live` restricts the ids."""
    from store.db import bloom  # here, since it imports NumPy

    if not isinstance(text, str) or not text.strip():
        raise InputError("give some text to search for.")
    limit, needle = checked_limit(limit), text.casefold()
    holders, rank = read.holders(heads), {name: n for n, name in enumerate(heads)}
    spans = _suspects(database, owner, heads, holders, bloom.probes(needle))
    spans.sort(key=lambda span: (rank[holders[span.log][0]], -span.first))

    def is_live(first: int, last: int) -> bool:
        return live is None or any(max(first, ids.start) < min(last + 1, ids.stop) for ids in live)

    def hits() -> Iterator[Hit]:
        for log, first, last in spans:
            for event in reversed(list(_events(database, owner, log, first, last)) if is_live(first, last) else []):
                if needle in (words := searchable(event)).casefold() and is_live(event.id, event.id):
                    name = names.name(holders[log][0])
                    yield Hit(name, event.id, event.role, event.created_at, _snippet(words, needle))

    return list(islice(hits(), limit))


def checked_limit(limit: int | None) -> int | None:
    if limit is not None and (type(limit) is not int or not 0 <= limit < 2**62):
        raise InputError(f"limit must be a whole number, not {limit!r:.60}.")
    return limit


def searchable(event: Event) -> str:
    """An event's words. A tool's arguments are unescaped, so a path or a quote is found as it was meant."""
    if event.summary:
        return str(event.message["content"])
    if event.kind != "message":
        return ""
    texts = []
    for part in formats.parts_of(event.message, event.format):
        if part.kind == "call":
            arguments = jsontext.parsed(part.text) if "\\" in part.text else None
            texts += [f"{part.name} {part.text}", *jsontext.strings(arguments)]
        else:
            texts.append(part.text)
    return "\n".join(texts)


def _snippet(words: str, needle: str) -> str:
    folded = words.casefold()
    start = folded.index(needle)
    end = start + len(needle)
    if len(folded) != len(words):  # as when ß became ss
        offsets = list(accumulate(map(len, map(str.casefold, words[:end])), initial=0))
        start, end = bisect_left(offsets, start), bisect_left(offsets, end)
    start, end = max(0, start - _SNIPPET), end + _SNIPPET
    return "…" * (start > 0) + words[start:end] + "…" * (end < len(words))


def _events(database: Database, owner: str, log: int, first: int, last: int) -> Iterator[Event]:
    for page in read.paged(lambda a, b: database.read(read.select, owner, [(log, a, b)], chain.READ), first, last):
        yield from chain.events(page)


def _suspects(
    database: Database, owner: str, heads: dict[str, Head], holders: dict[int, tuple[str, int]], probes: list[int]
) -> list[Span]:
    """The spans that the index cannot rule out."""
    whole = [Span(log, first, holders[log][1]) for log, first in catalog.starts(heads).items()]
    matches, gaps, stale = _consult(database, owner, whole, probes)
    if sum(last - first + 1 for _, first, last in gaps) > _UNINDEXED:
        # A database that is read-only or full can still be searched.
        with contextlib.suppress(DatabaseError):
            built = _build(database, owner, stale)
            while blocks := list(islice(built, _BLOCKS_PER_WRITE)):
                seen = {(name := holders[span.log][0]): heads[name] for span, _ in blocks}
                database.write(_save, owner, seen, blocks)
        matches, gaps, _ = _consult(database, owner, whole, probes)
    step = _UNINDEXED
    return matches + [
        Span(log, n, min(n + step - 1, last)) for log, first, last in gaps for n in range(first, last + 1, step)
    ]


def _consult(
    database: Database, owner: str, whole: list[Span], probes: list[int]
) -> tuple[list[Span], list[Span], list[Span]]:
    """The blocks that may match; the gaps in the index; and each gap with the block before it.

    That block is made again with the gap, so that frequent searches leave no trail of small ones.
    """
    blocks = defaultdict(list)
    # Several logs of one conversation are few, and a user's may be thousands.
    for only in [span.log for span in whole] if len(whole) < 10 else [None]:
        for row in database.read(_blocks, owner, only, probes):
            blocks[row[0]].append(row)
    matches, gaps, stale = [], [], []
    for log, start, end in whole:
        previous = start
        for _, first, last, matching in (*sorted(blocks[log]), (log, end + 1, end + 1, False)):
            if start < first:
                gaps.append(Span(log, start, min(first - 1, end)))
                stale.append(gaps[-1]._replace(first=previous))
            if first > end:
                break
            if matching:
                matches.append(Span(log, first, min(last, end)))
            if last >= end:
                break
            previous, start = first, last + 1
    return matches, gaps, stale


def _blocks(link: Link, owner: str, log: int | None, probes: list[int]) -> list[tuple[int, int, int, bool]]:
    """One statement, so that which blocks there are and which match are of the same moment."""
    matching, parameter = link.has_bits(probes)
    sql = f"SELECT log, first_id, last_id, {matching} FROM {{search}} WHERE owner = $1"
    return link.rows(sql, owner, parameter) if log is None else link.rows(f"{sql} AND log = $3", owner, parameter, log)


def _build(database: Database, owner: str, spans: list[Span]) -> Iterator[tuple[Span, bytes]]:
    from store.db import bloom

    for log, first, last in spans:
        block = bloom.Filter()
        for event in _events(database, owner, log, first, last):
            block.add(searchable(event).casefold())
            if block.full or event.id == last:
                yield Span(log, first, event.id), block.bits()
                first, block = event.id + 1, bloom.Filter()


def _save(link: Link, owner: str, seen: dict[str, Head], blocks: list[tuple[Span, bytes]]) -> None:
    """`seen` has the conversations that the blocks were read from. What was erased since must leave no trace."""
    link.lock(owner)
    if any(catalog.erased_since(link, owner, name, head) for name, head in seen.items()):
        return
    runs: list[Span] = []
    for span, _ in blocks:
        joined = runs and (runs[-1].log, runs[-1].last + 1) == span[:2]
        runs.append(runs.pop()._replace(last=span.last) if joined else span)
    for run in runs:
        forget(link, owner, *run)
    for span, bits in blocks:
        link.run("INSERT INTO {search} VALUES ($1, $2, $3, $4, $5)", owner, *span, bits)


def forget(link: Link, owner: str, log: int, first: int, last: int) -> None:
    """Drops the blocks that cover any of these events."""
    sql = "DELETE FROM {search} WHERE owner = $1 AND log = $2 AND last_id >= $3 AND first_id <= $4"
    link.run(sql, owner, log, first, last)
