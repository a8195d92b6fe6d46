"""Events as rows, each chained by hash to the one before. docs/audit.md gives the format."""

import os
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from store import jsontext
from store.errors import IntegrityError
from store.events import Draft, Event

GENESIS = bytes(32)
SALT = 16

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


class Row(NamedTuple):
    id: int
    kind: str
    role: str | None
    format: str | None
    created_at: int
    tail_start_id: int | None
    salt: bytes
    key: bytes | None
    digest: bytes | None
    hash: bytes
    ledger: str | None
    data: str | None
    body: str | None


ALL = ", ".join(Row._fields)
#: The columns that `events` takes.
READ = "id, kind, role, format, created_at, tail_start_id, salt, data, {raw_body}"


def digest(salt: bytes, data: bytes, body: bytes, ledger: bytes) -> bytes:
    return sha256(b"".join((salt, data, b"\n", body, b"\n", ledger))).digest()


def content_digest(row: Row) -> bytes:
    return digest(row.salt, (row.data or "").encode(), (row.body or "").encode(), (row.ledger or "").encode())


def link(previous: bytes, content: bytes, envelope: Sequence[Any], key: bytes | None) -> bytes:
    """`envelope` is a row's first six columns, none of which is personal."""
    return sha256(previous + content + _encode((*envelope, key and key.hex()))).digest()


def follows(previous: bytes, row: Row) -> bool:
    try:
        return link(previous, row.digest or content_digest(row), row[:6], row.key) == row.hash
    except (TypeError, AttributeError):  # SQLite lets a column hold any type
        return False


def key_digest(log: int, key: str) -> bytes:
    return sha256(b"%d\n%b" % (log, key.encode(errors="surrogatepass"))).digest()[:16]


def seal(drafts: Sequence[Draft], id: int, hash: bytes, now: int, key: bytes | None = None) -> list[Any]:
    """Rows for the drafts, after the event with this id and hash. The first carries the batch's key."""
    salts = os.urandom(SALT * len(drafts))
    rows: list[Any] = []
    for draft in drafts:
        id, salt = id + 1, salts[len(rows) * SALT : len(rows) * SALT + SALT]
        data, body = jsontext.dumps(draft.data) if draft.data else b"", draft.body or b""
        micros = now if draft.micros is None else draft.micros
        envelope = (id, draft.kind, draft.role, draft.format, micros, draft.tail_start_id)
        ledger = jsontext.dumps(draft.ledger) if draft.ledger else b""
        hash = link(hash, digest(salt, data, body, ledger), envelope, key)
        texts = (ledger.decode() or None, data.decode() or None, body.decode() or None)
        rows.append((*envelope, salt, key, None, hash, *texts))
        key = None
    return rows


def readable(rows: Sequence[Any]) -> list[Any]:
    """The `READ` columns of whole rows."""
    return [(*row[:7], row[-2], row[-1] and row[-1].encode()) for row in rows]


def events(rows: Sequence[Any], *, sendable: bool = False) -> list[Event]:
    try:
        return _events(rows, _decode)
    except (msgspec.DecodeError, TypeError):
        return [_careful(row, jsontext.loads_sendable if sendable else jsontext.loads) for row in rows]


def _careful(row: Any, loads: Callable[[Any], Any]) -> Event:
    try:
        return _events([row], loads)[0]
    except (ValueError, TypeError):
        raise IntegrityError(f"event {row[0]} is not JSON: the database was changed or damaged.", row[0]) from None


def _events(rows: Sequence[Any], loads: Callable[[Any], Any]) -> list[Event]:
    """Column by column, so that the loop over the rows is in C."""
    if not rows:
        return []
    ids, kinds, roles, formats, times, tails, salts, texts, bodies = zip(*rows, strict=True)
    if not all(bodies):
        bodies = tuple(body or b"null" for body in bodies)
    data: list[Any] = [loads(text) if text else {} for text in texts]
    return list(map(Event, ids, kinds, roles, formats, map(loads, bodies), data, tails, times, salts, map(len, bodies)))
