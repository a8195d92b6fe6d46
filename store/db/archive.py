"""The archive: JSON Lines that keep ids, times, forks and hashes. docs/archive.md gives the format."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from store import formats, jsontext
from store.db import catalog, chain, names, read, write
from store.db.chain import Row
from store.db.link import Link
from store.db.read import Head, Reader, Run
from store.db.verify import verify
from store.errors import ConflictError, InputError, IntegrityError
from store.events import Json

VERSION = 1
_BATCH_BYTES = 4 * 2**20
_BINARY = ("salt", "key", "digest", "hash")
Number = Annotated[int, Meta(ge=0, lt=2**62)]
Micros = Annotated[int, Meta(gt=-(2**55), lt=2**57)]
Word = Annotated[str, Meta(pattern=r"^[\w-]{1,40}$")]


class _Conversation(Struct):
    conversation: Any
    tenant: Any
    user: Any
    format: Word
    log: Number
    lineage: list[tuple[Number, Number]]
    head: Number
    hash: str
    policy: str | None
    created_at: Micros
    updated_at: Micros
    details: dict[str, Any]


class _Event(Struct):
    log: Number
    id: Number
    kind: Word
    created_at: Micros
    salt: str
    hash: str
    role: Word | None = None
    format: Word | None = None
    tail_start_id: Number | None = None
    key: str | None = None
    digest: str | None = None
    ledger: str | None = None
    data: str | None = None
    body: str | None = None


def _line(value: Json) -> str:
    return jsontext.dumps(value).decode() + "\n"


def export(run: Run, owners: Iterable[str], only: str | None = None) -> Iterator[str]:
    """Each conversation, then those of its events that no earlier one shares."""
    yield _line({"convstore": VERSION})
    count = 0
    for owner in owners:
        written: dict[int, int] = {}
        for name, head, about in run(_conversations, owner, only):
            if not only and run(read.head, owner, name) is None:  # deleted meanwhile
                continue
            yield _line(msgspec.structs.asdict(about))
            yield from _events(Reader(run, owner, name, head), written)
            if run(catalog.erased_since, owner, name, head):
                raise ConflictError(
                    f"conversation {names.name(name)!r} was redacted or deleted during the export. Export again."
                )
            count += 1
    yield _line({"end": count})


def _conversations(link: Link, owner: str, only: str | None) -> list[tuple[str, Head, _Conversation]]:
    """All of one moment, so that forks agree about the events that they share."""
    sql = f"SELECT name, created_at, updated_at, details, {read.HEAD} FROM {{conversations}} WHERE owner = $1"
    rows = (
        link.rows(f"{sql} AND name = $2", owner, only) if only else link.rows(f"{sql} ORDER BY created_at, name", owner)
    )
    found, (tenant, user) = [], names.tenant_and_user(owner)
    for name, created, updated, details, *columns in rows:
        head = Head(*columns)
        place = (head.format, head.log, jsontext.loads(head.lineage or "[]"), head.id, head.hash.hex(), head.policy)
        about = _Conversation(names.name(name), tenant, user, *place, created, updated, jsontext.loads(details))
        found.append((name, head, about))
    return found


def _events(reader: Reader, written: dict[int, int]) -> Iterator[str]:
    for log, first, last in reader.head.segments():
        for page in reader.pages(max(first, written.get(log, 0) + 1), last, chain.ALL):
            for row in page:
                fields = zip(Row._fields, row, strict=True)
                yield _line({"log": log} | {k: v.hex() if k in _BINARY else v for k, v in fields if v is not None})
        written[log] = max(last, written.get(log, 0))


def _check(row: Row) -> None:
    """Anyone can compute a chain, so a sound one does not show that its events can be read."""
    data = jsontext.loads(row.data or "{}")
    if row.kind == "message":
        formats.check(jsontext.loads(row.body or "null"), formats.named(row.format or ""), "the message")
    if not isinstance(data, dict) or (row.tail_start_id or 0) > row.id:
        raise InputError("this event is malformed.")
    if row.kind == "rewind" and not (type(data.get("to")) is int and 0 <= data["to"] < row.id):
        raise InputError("a rewind must lead to an earlier event.")


class _Restoring:
    """One conversation of an archive, merged into what the store has of it."""

    def __init__(self, link: Link, about: _Conversation, owner: str | None, rename: str | None) -> None:
        self.link, self.about, self.rename = link, about, rename
        self.owner = owner or names.owner(about.tenant, about.user)
        self.name = names.key(about.conversation if rename is None else rename, "conversation id")
        link.lock(self.owner)
        lineage = (
            jsontext.dumps([(self._log(log), last) for log, last in about.lineage]).decode() if about.lineage else None
        )
        format = formats.named(about.format).NAME
        self.head = Head(
            write.nonce(), self._log(about.log), about.head, bytes.fromhex(about.hash), 0, format, lineage, about.policy
        )
        self.existing = read.head(link, self.owner, self.name, True)
        if self.existing and self.existing.log != self.head.log:
            raise ConflictError(
                f"another conversation is called {names.name(self.name)!r}. Delete it, or import under a new id."
            )
        if not self.existing and self._last(self.head.log):
            sql = "SELECT name FROM {conversations} WHERE owner = $1 AND log = $2"
            if other := link.value(sql, self.owner, self.head.log):
                raise ConflictError(f"this conversation is here as {names.name(other)!r}. Import it under a new id.")
        catalog.described(about.details.get("title"), about.details.get("metadata"))
        self.segments = {log: range(first, last + 1) for log, first, last in self.head.segments()}
        self.stored: dict[int, int] = {}
        self.pending: list[tuple[int, Row]] = []
        self.bytes = self.added = 0

    def _log(self, log: int) -> int:
        """A copy under another id must not share its events with the original."""
        if self.rename in (None, self.about.conversation):
            return log
        return 2**52 + int(sha256(jsontext.dumps([self.rename, log])).hexdigest()[:13], 16)

    def _last(self, log: int) -> int:
        return self.link.value("SELECT max(id) FROM {events} WHERE owner = $1 AND log = $2", self.owner, log) or 0

    def add(self, event: _Event) -> None:
        values = msgspec.structs.asdict(event)
        log = self._log(values.pop("log"))
        values |= {key: bytes.fromhex(values[key]) for key in _BINARY if values[key] is not None}
        row = Row(**values)
        if row.id not in self.segments.get(log, ()) or "\0" in f"{row.ledger}{row.data}{row.body}":
            raise InputError("this event is not part of the conversation above it.")
        if log not in self.stored:
            self.stored[log] = self._last(log)
        # What the store has stays as it is, so that an old archive cannot undo a redaction.
        if row.id > self.stored[log]:
            _check(row)
            self.pending.append((log, row))
            self.bytes += len(row.body or row.data or "") + len(row.ledger or "") + 200
            if self.bytes > _BATCH_BYTES:
                self._flush()

    def _flush(self) -> None:
        for log in dict.fromkeys(log for log, _ in self.pending):
            rows = [row for each, row in self.pending if each == log]
            if [row.id for row in rows] != list(range(rows[0].id, rows[0].id + len(rows))):
                raise InputError("the archive's events are repeated or out of order.")
            self.link.insert(self.owner, log, rows)
            self.stored[log] = rows[-1].id
        self.added += len(self.pending)
        self.pending, self.bytes = [], 0

    def finish(self) -> tuple[str, int]:
        self._flush()
        link, head, about = self.link, self.head, self.about
        if not self.existing:
            write.create(link, self.owner, self.name, head, jsontext.dumps(about.details).decode(), about.created_at)
        if not self.existing or self.existing.id < head.id:
            sql = """UPDATE {conversations} SET head = $3, hash = $4, floor = $5, updated_at = $6, size = (
                SELECT COALESCE(sum(length(COALESCE(body, data))), 0) FROM {events} WHERE owner = $1 AND log = $7
            ) WHERE owner = $1 AND name = $2"""
            floor = Reader(read.within(link), self.owner, self.name, head).floor(head.id)
            link.run(sql, self.owner, self.name, head.id, head.hash, floor, about.updated_at, head.log)
        try:
            verify(read.within(link), self.owner, self.name, f"{head.id}:{about.hash}", range(2**62))
        except IntegrityError as error:
            raise IntegrityError(
                f"the archive is damaged, or it and the store have grown apart: {error}", error.event_id
            ) from None
        return names.name(self.name), self.added


def parse(lines: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    """Takes lines of text, such as an open file's, or pairs of a place and a value that is parsed already."""
    if isinstance(lines, str | bytes) or not isinstance(lines, Iterable):
        raise InputError("give the archive's lines, such as an open file.")
    for number, line in enumerate(lines, 1):
        if isinstance(line, tuple):
            yield line
        elif not isinstance(line, str | bytes):
            raise InputError(f"line {number} of the archive is not text.")
        elif line.strip():
            try:
                yield f"line {number}", jsontext.loads(line.removeprefix("\ufeff") if isinstance(line, str) else line)
            except (ValueError, RecursionError):
                raise InputError(f"line {number} of the archive is not JSON.") from None


def restore(link: Link, values: Iterable[tuple[str, Any]], owner: str | None, rename: str | None) -> dict[str, int]:
    """Takes each line's place and value. With an `owner`, the archive must be one user's, and becomes the owner's."""
    added: dict[str, int] = {}
    current, count, ended, where = None, 0, False, "the archive"
    for n, (where, value) in enumerate(values):
        try:
            if not isinstance(value, dict) or ended:
                raise InputError("this is not a line of the archive.")
            if n == 0:
                if value.get("convstore") != VERSION:
                    raise InputError(
                        f"this is not an archive of version {VERSION}. A newer one needs a newer convstore."
                    )
            elif "conversation" not in value and "end" not in value and current:
                current.add(msgspec.convert(value, _Event))
            else:
                if current:
                    name, new = current.finish()
                    added[name if owner else f"{current.owner}/{name}"] = new
                if ended := "end" in value:
                    if value["end"] != count:
                        raise InputError(f"the archive should hold {value['end']} conversations, and holds {count}.")
                    continue
                about, count = msgspec.convert(value, _Conversation), count + 1
                if current and owner and (about.tenant, about.user) != (current.about.tenant, current.about.user):
                    raise InputError("the archive holds several users' conversations. Restore it for all users.")
                if current and rename:
                    raise InputError("the archive holds several conversations, so they cannot take one new id.")
                current = _Restoring(link, about, owner, rename)
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            raise InputError(f"{where}: {error}") from None
    if not ended:
        raise InputError(f"{where}: the archive ends early. Nothing was imported.")
    return added
