"""Reads one conversation's events. A fork reads its prefix from the logs of its ancestors."""

import functools
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from store import formats, jsontext
from store.db import chain, names
from store.db.link import Link
from store.errors import IntegrityError, NotFoundError
from store.events import Event, Json

#: Calls a function with a link: `Database.read`, or `within(link)` inside a transaction.
Run = Callable[..., Any]

HEAD = "epoch, log, head, hash, floor, format, lineage, policy"
_SELECT_HEAD = f"SELECT {HEAD} FROM {{conversations}} WHERE owner = $1 AND name = $2"
_PAGE_BYTES = 4 * 2**20
_UNIONS = 50


class Head(NamedTuple):
    """A conversation as it stood at one moment."""

    epoch: int
    log: int
    id: int
    hash: bytes
    floor: int
    format: str
    lineage: str | None
    policy: str | None

    def segments(self, first: int = 1, last: int | None = None) -> list[tuple[int, int, int]]:
        """Where these ids are stored, as (log, first id, last id)."""
        found, start, last = [], 1, self.id if last is None else last
        for log, end in (*_lineage(self.lineage), (self.log, self.id)):
            if max(first, start) <= min(last, end):
                found.append((log, max(first, start), min(last, end)))
            start = end + 1
        return found


@functools.lru_cache(1024)
def _lineage(text: str | None) -> list[list[int]]:
    return jsontext.loads(text) if text else []


def within(link: Link) -> Run:
    return lambda work, *arguments: work(link, *arguments)


def head(link: Link, owner: str, name: str, lock: bool = False) -> Head | None:
    found = link.rows(_SELECT_HEAD + link.FOR_UPDATE if lock else _SELECT_HEAD, owner, name)
    return Head(*found[0]) if found else None


def heads(link: Link, owner: str, lock: bool = False, by_activity: bool = False) -> dict[str, Head]:
    sql = (
        f"SELECT name, {HEAD} FROM {{conversations}} WHERE owner = $1 ORDER BY {'updated_at DESC, ' * by_activity}name"
    )
    return {row[0]: Head(*row[1:]) for row in link.rows(sql + link.FOR_UPDATE if lock else sql, owner)}


def holders(conversations: dict[str, Head]) -> dict[int, tuple[str, int]]:
    """For each log, the conversation that reads furthest into it, and how far. So a shared prefix is counted once."""
    found: dict[int, tuple[str, int]] = {}
    for name, each in conversations.items():
        for log, _, last in each.segments():
            if log == each.log or last > found.get(log, ("", 0))[1]:
                found[log] = (name, max(last, found.get(log, ("", 0))[1]))
    return found


def missing(name: str) -> NotFoundError:
    return NotFoundError(f"there is no conversation {names.name(name)!r} for this user.")


@functools.cache
def _select(columns: str, condition: str, count: int) -> str:
    selects = [
        f"SELECT {columns} FROM {{events}} WHERE owner = $1 AND log = ${n}"
        f" AND id BETWEEN ${n + 1} AND ${n + 2}{condition}"
        for n in range(2, 2 + 3 * count, 3)
    ]
    return " UNION ALL ".join(selects) if count > 1 else f"{selects[0]} ORDER BY id"


def select(
    link: Link, owner: str, segments: Sequence[tuple[int, int, int]], columns: str, condition: str = ""
) -> list[Any]:
    """Rows in order of id, which must be the first column."""
    if len(segments) == 1:
        return link.rows(_select(columns, condition, 1), owner, *segments[0])
    found = []
    for n in range(0, len(segments), _UNIONS):
        some = segments[n : n + _UNIONS]
        found += link.rows(
            _select(columns, condition, len(some)), owner, *(value for segment in some for value in segment)
        )
    return sorted(found, key=itemgetter(0))


def paged(fetch: Callable[[int, int], list[Any]], first: int, last: int) -> Iterator[list[Any]]:
    """Fetches ids in pages of a few megabytes. A row's last two columns are its text."""
    count = 32
    while first <= last:
        rows = fetch(first, min(first + count - 1, last))
        first += count
        size = sum(len(row[-1] or row[-2] or "") for row in rows)
        count = max(1, min(count * 4, 4_000, count * _PAGE_BYTES // (size + 1)))
        yield rows


class Reader:
    """One conversation up to one head. It is the source of the reverse scan."""

    def __init__(self, run: Run, owner: str, name: str, head: Head, *, sendable: bool = False) -> None:
        self.run, self.owner, self.name, self.head, self.sendable = run, owner, name, head, sendable

    def rows(self, first: int, last: int, columns: str = chain.READ) -> list[Any]:
        rows: list[Any] = self.run(select, self.owner, self.head.segments(first, last), columns)
        if len(rows) != last - first + 1:
            self._gone(range(first, last + 1), rows)
        return rows

    def _gone(self, wanted: Sequence[int], rows: list[Any]) -> None:
        now = self.run(head, self.owner, self.name)
        if now is None or now.epoch != self.head.epoch:
            raise missing(self.name)
        id = min(set(wanted) - {row[0] for row in rows})
        raise IntegrityError(f"event {id} of conversation {names.name(self.name)!r} is missing.", id)

    def events(self, first: int, last: int) -> list[Event]:
        return chain.events(self.rows(first, last), sendable=self.sendable)

    def pages(self, first: int, last: int, columns: str = chain.READ) -> Iterator[list[Any]]:
        return paged(lambda start, end: self.rows(start, end, columns), first, last)

    def marks(self, kinds: Sequence[str], first: int = 1, columns: str = chain.READ) -> list[Any]:
        """Rows of these kinds, found through the index of everything that is not a message."""
        condition = f" AND kind <> 'message' AND kind IN ({', '.join(map(repr, kinds))})"
        return self.run(select, self.owner, self.head.segments(first), columns, condition)  # type: ignore[no-any-return]

    def ledger(self, summary: Event | None) -> Json | None:
        text = summary and self.rows(summary.id, summary.id, "id, ledger")[0][1]
        return jsontext.loads(text) if text else None

    def floor(self, upto: int) -> int:
        """Where a scan back from `upto` will probably stop or jump."""
        sql = """SELECT COALESCE(tail_start_id, id) FROM {events} WHERE owner = $1 AND log = $2 AND id <= $3
            AND kind <> 'message' AND kind IN ('summary', 'trim', 'rewind') ORDER BY id DESC LIMIT 1"""
        for log, _, last in reversed(self.head.segments(1, upto)):
            if found := self.run(Link.value, sql, self.owner, log, last):
                return int(found)
        return 1

    def stretch(self, upto: int, stop: int | None) -> list[Event]:
        first = stop or (self.head.floor if upto == self.head.id else 0) or self.floor(upto)
        return self.events(max(1, min(first, upto)), upto)

    def pick(self, ids: list[int]) -> list[Event]:
        runs: list[list[int]] = []
        for id in ids:
            if runs and runs[-1][1] == id - 1:
                runs[-1][1] = id
            else:
                runs.append([id, id])
        rows = self.run(
            select, self.owner, [segment for run in runs for segment in self.head.segments(*run)], chain.READ
        )
        if len(rows) != len(ids):
            self._gone(ids, rows)
        return chain.events(rows, sendable=self.sendable)


class Skimmer(Reader):
    """For a prompt that needs no digest. Fetching a small column costs a fifth as much as fetching a message's text.

    So its events have no time and no salt, and one column, usually NULL, stands for those that seldom vary.
    """

    def events(self, first: int, last: int) -> list[Event]:
        format, loads = formats.named(self.head.format).NAME, jsontext.loads_sendable
        unusual = f"""CASE WHEN kind <> 'message' OR format <> '{format}'
            THEN kind || ' ' || COALESCE(format, '') || ' ' || COALESCE(tail_start_id, 0) END"""
        rows = self.rows(first, last, f"id, {unusual}, role, data, {{raw_body}}")
        try:
            return [
                _unusual(id, envelope, role, body and loads(body), loads(data or "{}"))
                if envelope
                else Event(id, "message", role, format, loads(body), loads(data) if data else {})
                for id, envelope, role, data, body in rows
            ]
        except (ValueError, TypeError):
            return super().events(first, last)  # which names the damaged event


def _unusual(id: int, envelope: str, role: str | None, message: Any, data: Json) -> Event:
    kind, format, tail_start_id = envelope.split(" ")
    return Event(id, kind, role, format or None, message, data, int(tail_start_id) or None)
