"""Conversations as wholes: listing, describing, forking, deleting, and what they cost."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from store import jsontext
from store.db import chain, names, read, write
from store.db.link import Link
from store.db.read import Head, Reader
from store.errors import ConflictError, InputError, NotFoundError
from store.events import Draft, Json, to_datetime, to_micros

_INFO = "SELECT name, format, head, size, created_at, updated_at, details FROM {conversations} WHERE owner = $1"


@dataclass(frozen=True)
class Info:
    id: str
    format: str
    #: How many events it has, which is also the id of the last.
    head: int
    #: Characters of JSON that it stores, not counting a fork's shared prefix.
    size: int
    created_at: datetime
    updated_at: datetime
    title: str | None
    metadata: Json
    #: For a fork: the conversation and the event that it was forked from.
    parent: str | None
    forked_at: int | None

    @property
    def cursor(self) -> str:
        """Pass this as `after` for the next page."""
        return f"{to_micros(self.updated_at)}:{names.key(self.id, 'conversation id')}"


def _info(row: Any) -> Info:
    name, format, head, size, created, updated, text = row
    details = jsontext.loads(text)
    described = (details.get("title"), details.get("metadata", {}), details.get("parent"), details.get("forked_at"))
    return Info(names.name(name), format, head, size, to_datetime(created), to_datetime(updated), *described)


def info(link: Link, owner: str, name: str) -> Info | None:
    return next(map(_info, link.rows(f"{_INFO} AND name = $2", owner, name)), None)


def listing(link: Link, owner: str, limit: int | None, after: str | None) -> list[Info]:
    """Most recently active first."""
    micros, _, name = str(f"{2**62}:" if after is None else after).partition(":")
    if not re.fullmatch(r"-?\d{1,19}", micros) or abs(int(micros)) > 2**62 or not (name or after is None):
        raise InputError("after must be the cursor of a listed conversation.")
    sql = f"{_INFO} AND (updated_at < $2 OR (updated_at = $2 AND name > $3)) ORDER BY updated_at DESC, name LIMIT $4"
    name = name and names.key(names.name(name), "conversation id")
    return [_info(row) for row in link.rows(sql, owner, int(micros), name, 2**62 if limit is None else limit)]


def owners(link: Link) -> list[str]:
    return sorted(row[0] for row in link.rows("SELECT DISTINCT owner FROM {conversations}"))


def starts(heads: dict[str, Head]) -> dict[int, int]:
    """The first id in each log that these conversations read."""
    return {log: first for head in heads.values() for log, first, _ in head.segments()}


def erased_since(link: Link, owner: str, name: str, head: Head) -> bool:
    """Whether events up to `head` may have changed or gone, as they do only by redaction or deletion."""
    now = read.head(link, owner, name)
    if now is None or now.epoch != head.epoch:
        return True
    return now.id > head.id and bool(Reader(read.within(link), owner, name, now).marks(["redaction"], head.id + 1))


def logs(link: Link, owner: str) -> set[int]:
    """Those that have events, whether or not a conversation reads them."""
    return {log for (log,) in link.rows("SELECT DISTINCT log FROM {events} WHERE owner = $1", owner)}


def details(link: Link, owner: str, name: str) -> Json:
    return jsontext.loads(link.value("SELECT details FROM {conversations} WHERE owner = $1 AND name = $2", owner, name))  # type: ignore[no-any-return]


def set_details(link: Link, owner: str, name: str, new: Json) -> None:
    link.run(
        "UPDATE {conversations} SET details = $3 WHERE owner = $1 AND name = $2",
        owner,
        name,
        jsontext.dumps(new).decode(),
    )


def described(title: str | None, metadata: Json | None) -> Json:
    if not isinstance(title, str | None) or not isinstance(metadata, dict | None):
        raise InputError("a title is text, and metadata is a dict.")
    given = {key: value for key, value in (("title", title), ("metadata", metadata)) if value is not None}
    return jsontext.freeze(given, "description")[1]  # type: ignore[no-any-return]


def describe(link: Link, owner: str, name: str, format: str, changes: Json) -> None:
    write.hold(link, owner, name, format)
    set_details(link, owner, name, details(link, owner, name) | changes)


def fork(link: Link, owner: str, name: str, new_name: str, at: int | None, log: int) -> None:
    """Writes one row, whatever the parent's size. `log` is drawn by the caller, so that a retry knows its own work."""
    link.lock(owner)
    parent = read.head(link, owner, name)
    if parent is None:
        raise read.missing(name)
    at = parent.id if at is None else at
    if at > parent.id:
        raise NotFoundError(f"conversation {names.name(name)!r} has no event {at}; its head is {parent.id}.")
    reader = Reader(read.within(link), owner, name, parent)
    hash = reader.rows(at, at, "id, hash")[0][1] if at else chain.GENESIS
    lineage = jsontext.dumps([(source, last) for source, _, last in parent.segments(1, at)]).decode()
    floor = parent.floor if at == parent.id else reader.floor(at)
    child = Head(write.nonce(), log, at, hash, floor, parent.format, lineage, parent.policy)
    described = details(link, owner, name) | {"parent": names.name(name), "forked_at": at}
    if not write.create(link, owner, new_name, child, jsontext.dumps(described).decode()):
        existing = read.head(link, owner, new_name)
        if existing and existing.log == log:
            return
        raise ConflictError(f"conversation {names.name(new_name)!r} exists already. Choose another id for the fork.")
    # The redactions that vouch for the prefix may lie beyond it, where the fork will never read.
    later = chain.events(reader.marks(["redaction"], at + 1))
    if vouched := {id: digest for event in later for id, digest in event.data["events"] if id <= at}:
        data = {"reason": "redacted before the fork", "events": sorted(vouched.items())}
        write.extend(link, owner, new_name, child, [Draft("redaction", data)])


def delete(
    link: Link, owner: str, doomed: Sequence[str] | None, idle_since: int | None = None
) -> tuple[list[str], int]:
    """Deletes these conversations, or all, with every event that no other one reads. Returns them and a count."""
    link.lock(owner)
    if idle_since is not None:
        sql = "SELECT name FROM {conversations} WHERE owner = $1 AND updated_at < $2" + link.FOR_UPDATE
        doomed = [name for (name,) in link.rows(sql, owner, idle_since)]
    if doomed is None:
        gone = read.heads(link, owner, True)
    else:
        gone = {name: head for name in doomed if (head := read.head(link, owner, name, True))}
    for name in gone:
        link.run("DELETE FROM {conversations} WHERE owner = $1 AND name = $2", owner, name)
    # An erasure also takes events whose conversation was removed by hand.
    unwanted = logs(link, owner) if doomed is None else set(starts(gone))
    survivors = read.heads(link, owner)
    needed = {log: last for log, (_, last) in read.holders(survivors).items()}
    count = 0
    link.permit(owner, True)
    for log in unwanted - {head.log for head in survivors.values()}:
        count += link.run(
            "DELETE FROM {events} WHERE owner = $1 AND log = $2 AND id > $3", owner, log, needed.get(log, 0)
        )
        link.run("DELETE FROM {search} WHERE owner = $1 AND log = $2 AND last_id > $3", owner, log, needed.get(log, 0))
    link.permit(owner, False)
    return [names.name(name) for name in gone], count


@dataclass(frozen=True)
class Usage:
    """Model calls, summarisers' included. What it is not grouped by is `None`."""

    tenant: str | None = None
    user: str | None = None
    conversation: str | None = None
    model: str | None = None
    #: In UTC, as 2027-01-31.
    day: str | None = None
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


def usage(run: read.Run, owners: Sequence[str], by: Sequence[str]) -> list[Usage]:
    groups = ("tenant", "user", "conversation", "model", "day")
    by = list(by) if isinstance(by, Iterable) and not isinstance(by, str) else [by]
    if unknown := [name for name in by if name not in groups]:
        raise InputError(f"usage cannot be grouped by {unknown[0]!r}. Choose among {', '.join(groups)}.")
    sql = """SELECT created_at, data FROM {events} WHERE owner = $1 AND log = $2 AND id BETWEEN $3 AND $4
        AND replace(data, '"usage":', '') <> data"""
    totals: dict[tuple[Any, ...], Any] = defaultdict(Counter)
    for owner in owners:
        for log, (name, last) in read.holders(run(read.heads, owner)).items():
            whose = (*names.tenant_and_user(owner), names.name(name))
            for first in range(1, last + 1, 10_000):
                for micros, text in run(Link.rows, sql, owner, log, first, first + 9_999):
                    if (data := jsontext.loads(text)).get("usage"):
                        values = (*whose, data.get("model"), to_datetime(micros).date().isoformat())
                        key = tuple(value if group in by else None for group, value in zip(groups, values, strict=True))
                        # An import's rewind takes back the usage of the unfinished reply that it replaces.
                        totals[key].update(data["usage"], calls=-1 if "to" in data else 1)
    return [Usage(*key, **totals[key]) for key in sorted(totals, key=lambda key: [value or "" for value in key])]
