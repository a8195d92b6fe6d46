"""Finds text in a user's raw history.

The index is a Bloom filter of 4-byte sequences for each block of events. It needs no extension, holds no text, treats
Chinese and identifiers like any other bytes, and is caught up by searches, never by appends.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from store import formats, jsontext
from store.db import chain, names, read
from store.db.database import Database
from store.db.link import Link
from store.db.read import Head, Reader
from store.errors import DatabaseError, InputError
from store.events import Event

_BLOCK = 48_000
#: A filter fits on one Postgres page.
_MOST_BYTES = 6_000
_PROBES = 32
_SNIPPET = 80


@dataclass(frozen=True)
class Hit:
    conversation: str
    event_id: int
    role: str | None
    created_at: datetime
    snippet: str


class Block(NamedTuple):
    log: int
    first: int
    last: int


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


def _grams(text: bytes) -> set[int]:
    grams: set[int] = set()
    for offset in range(4):
        grams.update(memoryview(text)[offset : offset + max(0, len(text) - offset) // 4 * 4].cast("I"))
    return grams


def _positions(grams: set[int]) -> list[int]:
    return [gram * 0x9E3779B1 >> 24 & 0x7FFFFFFF for gram in grams]


def _folded(text: str) -> bytes:
    return text.casefold().encode(errors="surrogatepass")


def _filter(texts: list[bytes]) -> bytes:
    # Logs repeat whole lines a great deal, and a query's lines are probed one by one.
    positions = _positions(_grams(b"\n".join({line for text in texts for line in text.split(b"\n")})))
    size = 8 * min(_MOST_BYTES, 8 + len(positions))
    digits = bytearray(b"0") * size
    for position in positions:
        digits[position % size] = 49
    return int(digits[::-1], 2).to_bytes(size // 8, "little")


def _catch_up(database: Database, reader: Reader, log: int, first: int, last: int) -> None:
    blocks, texts, size = [], [], 0
    for page in read.paged(
        lambda a, b: database.read(read.select, reader.owner, [(log, a, b)], chain.READ), first, last
    ):
        for event in chain.events(page):
            texts.append(_folded(searchable(event)))
            size += len(texts[-1]) + 50
            if size >= _BLOCK or event.id == last:
                blocks.append((first, event.id, _filter(texts)))
                first, texts, size = event.id + 1, [], 0
        if blocks:
            database.write(_save, reader, log, blocks)
            blocks = []


def _save(link: Link, reader: Reader, log: int, blocks: list[tuple[int, int, bytes]]) -> None:
    owner = reader.owner
    link.lock(owner)
    now = read.head(link, owner, reader.name)
    if (
        not now
        or now.epoch != reader.head.epoch
        or Reader(read.within(link), owner, reader.name, now).marks(["redaction"], reader.head.id + 1)
    ):
        raise DatabaseError("the text was erased while it was being indexed.")
    link.run("DELETE FROM {search} WHERE owner = $1 AND log = $2 AND last_id >= $3", owner, log, blocks[0][0])
    # Whatever another searcher did meanwhile, the blocks of a log must cover it without a gap.
    covered = link.value(
        "SELECT last_id FROM {search} WHERE owner = $1 AND log = $2 ORDER BY first_id DESC LIMIT 1", owner, log
    )
    if blocks[0][0] > 1 and covered != blocks[0][0] - 1 and (covered or not _starts(now, log, blocks[0][0])):
        raise DatabaseError("the index changed meanwhile.")
    for block in blocks:
        link.run("INSERT INTO {search} VALUES ($1, $2, $3, $4, $5)", owner, log, *block)


def _starts(head: Head, log: int, id: int) -> bool:
    return any(segment[:2] == (log, id) for segment in head.segments())


def _candidates(link: Link, owner: str, positions: list[int], log: int | None) -> list[Block]:
    condition, parameter = link.has_bits(positions) if positions else ("$2 = 0", 0)
    sql = f"SELECT log, first_id, last_id FROM {{search}} WHERE owner = $1 AND log BETWEEN $3 AND $4 AND {condition}"
    return [Block(*row) for row in link.rows(sql, owner, parameter, log or 0, log or 2**62)]


def _blocks(database: Database, owner: str, heads: dict[str, Head], needle: bytes) -> list[Block]:
    """The blocks that may hold the needle. What could not be indexed, as on a read-only database, is among them."""
    sql = "SELECT log, max(first_id), max(last_id) FROM {search} WHERE owner = $1 GROUP BY log"
    holders = read.holders(heads)
    starts = {log: first for head in heads.values() for log, first, _ in head.segments()}
    indexed = {log: (first, last) for log, first, last in database.read(Link.rows, sql, owner)}
    for log, (name, last) in holders.items():
        first, done = indexed.get(log, (starts[log], 0))
        if done < last:
            try:  # the last block is made again, so that frequent searches leave no trail of small ones
                _catch_up(database, Reader(database.read, owner, name, heads[name]), log, first, last)
            except DatabaseError:
                break
    grams = {gram for line in needle.split(b"\n") for gram in _grams(line)}
    only = next(iter(holders)) if len(holders) == 1 else None
    return [
        b
        for b in database.read(_snapshot, owner, sorted(_positions(grams))[:_PROBES], only, holders, starts)
        if b.log in holders
    ]


def _snapshot(
    link: Link,
    owner: str,
    positions: list[int],
    log: int | None,
    holders: dict[int, tuple[str, int]],
    starts: dict[int, int],
) -> list[Block]:
    """The index may shrink or grow between two statements, so only what it covers both before and after is trusted."""
    sql = "SELECT log, max(last_id) FROM {search} WHERE owner = $1 GROUP BY log"
    before = dict(link.rows(sql, owner))
    found = _candidates(link, owner, positions, log)
    after = dict(link.rows(sql, owner))
    covered = {log: min(before.get(log, 0), after.get(log, 0), last) for log, (_, last) in holders.items()}
    blocks = [Block(log, first, min(last, covered[log])) for log, first, last in found if first <= covered.get(log, 0)]
    for each, (_, last) in holders.items():
        blocks += [
            Block(each, n, min(n + 99, last)) for n in range(max(covered[each] + 1, starts[each]), last + 1, 100)
        ]
    return blocks


def checked_limit(limit: int | None) -> int | None:
    if limit is not None and (type(limit) is not int or not 0 <= limit < 2**62):
        raise InputError(f"limit must be a whole number, not {limit!r:.60}.")
    return limit


def search(
    database: Database,
    owner: str,
    heads: dict[str, Head],
    text: str,
    limit: int | None,
    live: Sequence[range] | None = None,
) -> list[Hit]:
    """Newest first within a conversation; conversations in the order of `heads`. `live` restricts the ids."""
    if not isinstance(text, str) or not text.strip():
        raise InputError("give some text to search for.")
    holders, rank = read.holders(heads), {name: n for n, name in enumerate(heads)}
    blocks = _blocks(database, owner, heads, _folded(text))
    blocks.sort(key=lambda block: (rank[holders[block.log][0]], -block.first))
    needle = text.casefold()

    def hits() -> Iterator[Hit]:
        for block in blocks:
            for event in reversed(chain.events(database.read(read.select, owner, [block], chain.READ))):
                if needle in (words := searchable(event)).casefold() and (
                    live is None or any(event.id in ids for ids in live)
                ):
                    yield Hit(
                        names.name(holders[block.log][0]), event.id, event.role, event.created_at, _snippet(words, text)
                    )

    return list(islice(hits(), checked_limit(limit)))


def _snippet(words: str, text: str) -> str:
    found = re.search(re.escape(text), words, re.IGNORECASE)
    start, end = found.span() if found else (0, 0)
    start, end = max(0, start - _SNIPPET), end + _SNIPPET
    return "…" * (start > 0) + words[start:end] + "…" * (end < len(words))
