"""The one write path: move a conversation's head, if it is still where it was, and insert the events."""

import secrets
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct, field

from store.db import chain, names, read
from store.db.database import Database
from store.db.link import SMALL_BATCH, Link
from store.db.read import Head, Reader
from store.errors import ConflictError, InputError
from store.events import BOUNDARIES, Draft

_ADVANCE = """UPDATE {conversations} SET head = $5, hash = $6, floor = $7, policy = COALESCE($8, policy),
    size = size + $9, updated_at = $10 WHERE owner = $1 AND name = $2 AND epoch = $3 AND hash = $4"""


def now() -> int:
    return time.time_ns() // 1000


def nonce() -> int:
    """Small enough for any JSON reader, and always too large for a 32-bit column, so that plans are shared."""
    return 2**52 + secrets.randbits(52)


def blank(format: str) -> Head:
    return Head(nonce(), nonce(), 0, chain.GENESIS, 1, format, None, None)


def create(link: Link, owner: str, name: str, head: Head, details: str = "{}", micros: int | None = None) -> bool:
    sql = f"""INSERT INTO {{conversations}} (owner, name, {read.HEAD}, size, created_at, updated_at, details)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, 0, $11, $11, $12) ON CONFLICT DO NOTHING"""
    return bool(link.run(sql, owner, name, *head, now() if micros is None else micros, details))


def hold(link: Link, owner: str, name: str, format: str, micros: int | None = None) -> Head:
    """Locks a conversation until the transaction ends, creating it if need be."""
    while (head := read.head(link, owner, name, True)) is None:
        create(link, owner, name, blank(format), micros=micros)
    return head


class Written(Struct, gc=False):
    before: Head
    after: Head
    rows: list[Any]
    size: int = 0


def sealed(head: Head, drafts: Sequence[Draft], policy: str | None = None, key: bytes | None = None) -> Written:
    rows, floor = chain.seal(drafts, head.id, head.hash, now(), key), head.floor
    size = 0
    for row in rows:
        size += len(row[-1] or row[-2] or "")
        if (kind := row[1]) != "message":
            floor = row[5] if kind in BOUNDARIES else row[0] if kind == "rewind" else 0 if kind == "undo" else floor
    after = Head(
        head.epoch, head.log, rows[-1][0], rows[-1][9], floor, head.format, head.lineage, policy or head.policy
    )
    return Written(head, after, rows, size)


def store(link: Link, owner: str, name: str, written: Written, policy: str | None = None) -> bool:
    before, after, rows, size = written.before, written.after, written.rows, written.size
    moved = (owner, name, before.epoch, before.hash, after.id, after.hash, after.floor, policy, size, rows[-1][4])
    return link.advance(_ADVANCE, moved, before.log, rows)


def extend(link: Link, owner: str, name: str, head: Head, drafts: Sequence[Draft]) -> Head:
    """Appends to a conversation that this transaction holds."""
    written = sealed(head, drafts)
    store(link, owner, name, written)
    return written.after


def remember(link: Link, owner: str, name: str, policy: str) -> None:
    link.run("UPDATE {conversations} SET policy = $3 WHERE owner = $1 AND name = $2", owner, name, policy)


class Guard(NamedTuple):
    """What must not have happened since the writer looked."""

    at: int
    #: The kinds of event that conflict; all of them if `None`.
    kinds: tuple[str, ...] | None = None
    epoch: int | None = None


class Append(Struct):
    owner: str
    name: str
    drafts: Sequence[Draft]
    format: str
    policy: str | None = None
    key: str | None = None
    guard: Guard | None = None
    #: Set when `key` had been used, in which case the rows are those stored then.
    repeated: bool = False
    #: Attempts that may have committed without our hearing of it.
    sent: list[Written] = field(default_factory=list)

    def run(self, database: Database, known: Head | None) -> Written:
        """A small batch is first tried against the head that this process last saw."""
        guard = self.guard
        stale = known and guard and (guard.at != known.id or guard.epoch not in (None, known.epoch))
        if stale or len(self.drafts) > SMALL_BATCH:
            known = None
        if known and database.dialect.ONE_STATEMENT:
            if written := database.read(self._hopeful, known):
                return written
            known = None
        return database.run(self._locked, (known,), True)  # not `write`: the log itself says which attempt was stored

    def _hopeful(self, link: Link, known: Head) -> Written | None:
        """Does nothing if another writer got there first."""
        if self.sent or (self.key is not None and self._used(link, known)):
            return None
        written = self._send(link, known)
        if written is None:
            self.sent.clear()
        return written

    def _locked(self, link: Link, known: Head | None) -> Written:
        """Queues for the conversation's row, so that no writer starves."""
        if known and (written := self._hopeful(link, known)):
            return written
        head = hold(link, self.owner, self.name, self.format)
        for earlier in self.sent:
            sql = "SELECT hash FROM {events} WHERE owner = $1 AND log = $2 AND id = $3"
            if link.value(sql, self.owner, earlier.after.log, earlier.after.id) == earlier.after.hash:
                return earlier
        if self.key is not None and (first := self._used(link, head)):
            return self._repeat(Reader(read.within(link), self.owner, self.name, head), first)
        if self.guard:
            self._check(link, head, self.guard)
        written = self._send(link, head)
        assert written, "the row is locked"
        return written

    def _send(self, link: Link, head: Head) -> Written | None:
        key = None if self.key is None else chain.key_digest(head.log, self.key)
        if key:
            self.drafts[0].data["batch"] = len(self.drafts)
        written = sealed(head, self.drafts, self.policy, key)
        self.sent.append(written)
        return written if store(link, self.owner, self.name, written, self.policy) else None

    def _used(self, link: Link, head: Head) -> int | None:
        sql = "SELECT id FROM {events} WHERE owner = $1 AND log = $2 AND key = $3"
        return link.value(sql, self.owner, head.log, chain.key_digest(head.log, self.key or ""))  # type: ignore[no-any-return]

    def _repeat(self, reader: Reader, first: int) -> Written:
        count = reader.events(first, first)[0].data["batch"]
        rows = reader.rows(first, first + count - 1, chain.ALL)
        stored = zip(self.drafts, rows, chain.events(chain.readable(rows)), strict=False)
        # A redacted message no longer equals the original, and the original must not come back.
        if count != len(self.drafts) or any(not row[8] and e.message != draft.message for draft, row, e in stored):
            raise ConflictError(f"this key was used for other messages, at event {first}. Give each batch its own key.")
        self.repeated = True
        return Written(reader.head, reader.head, rows)

    def _check(self, link: Link, head: Head, guard: Guard) -> None:
        name = names.name(self.name)
        if guard.epoch not in (None, head.epoch):
            raise ConflictError(f"conversation {name!r} was deleted meanwhile.")
        if head.id == guard.at:
            return
        if guard.kinds is not None and head.id > guard.at:
            since = read.select(link, self.owner, head.segments(guard.at + 1), "id, kind")
            if not any(kind in guard.kinds for _, kind in since):
                return
        raise ConflictError(
            f"conversation {name!r} is at event {head.id}, not {guard.at}. Read the new events and try again."
        )


def event_id(value: object, what: str, least: int = 0) -> int:
    if type(value) is not int or not least <= value < 2**62:
        raise InputError(f"{what} must be an event id, not {value!r:.60}.")
    return value
