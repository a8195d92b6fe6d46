"""Checks a conversation's chain, a page at a time."""

import re
from collections.abc import Collection
from typing import Any

from store import jsontext
from store.db import catalog, chain, names, read
from store.db.chain import Row
from store.db.link import Link
from store.db.read import Reader, Run
from store.errors import DatabaseError, InputError, IntegrityError


def verify(run: Run, owner: str, name: str, anchor: str | None = None, accept: Collection[int] = ()) -> str:
    """Returns the head, as an anchor for next time."""
    if anchor is not None and not (isinstance(anchor, str) and re.fullmatch(r"\d{1,18}:[0-9a-f]{64}", anchor)):
        raise InputError("an anchor is the string that an earlier verify returned, such as 42:9f86d0...")
    if isinstance(accept, str) or not isinstance(accept, Collection):
        raise InputError("accept is a list of the ids of redaction events.")
    while True:
        head = run(read.head, owner, name)
        if head is None:
            if anchor:
                raise IntegrityError(
                    f"conversation {names.name(name)!r} had an anchor and is gone, from event 1 on.", 1
                )
            raise read.missing(name)
        try:
            return _verify(Reader(run, owner, name, head), anchor, accept)
        except IntegrityError:
            # A redaction that landed meanwhile has changed rows that only its own event, past our head, vouches for.
            if not run(catalog.erased_since, owner, name, head):
                raise


def _verify(reader: Reader, anchor: str | None, accept: Collection[int]) -> str:
    head = reader.head

    def bad(id: int, problem: str) -> IntegrityError:
        return IntegrityError(f"event {id} of conversation {names.name(reader.name)!r} {problem}.", id)

    def fetch(first: int, last: int) -> list[Any]:
        try:
            return list(reader.run(read.select, reader.owner, head.segments(first, last), chain.ALL))
        except DatabaseError as error:
            # SQLite lets a text column hold any bytes, and its driver then refuses the whole page.
            if "decode to UTF-8" not in str(error):
                raise
            if first == last:
                raise bad(first, "is not text: it was changed or damaged") from None
        return [row for id in range(first, last + 1) for row in fetch(id, id)]

    anchored, anchored_hash = (int(anchor.split(":")[0]), anchor.split(":")[1]) if anchor else (None, None)
    try:
        head.segments()
    except (ValueError, TypeError):
        raise bad(1, "cannot be found: the record of where it is stored was changed") from None
    vouched, redactions = _vouchers(reader)
    previous, expected = chain.GENESIS, 1
    for page in read.paged(fetch, 1, head.id):
        if not page:
            break
        for row in map(Row._make, page):
            if row.id != expected:
                raise bad(expected, "is missing")
            if not (_well_formed(row) and chain.follows(previous, row)):
                raise bad(row.id, "does not match its hash: it was changed, inserted or moved")
            if (row.digest or row.id in vouched) and vouched.get(row.id) != chain.content_digest(row).hex():
                raise bad(row.id, "differs from what any redaction vouches for")
            if row.id == anchored and row.hash.hex() != anchored_hash:
                raise bad(row.id, "does not match the anchor: the log was rewritten at or before it")
            previous, expected = row.hash, expected + 1
    if expected <= max(head.id, anchored or 0):
        raise bad(expected, "is missing: the log was cut short")
    if previous != head.hash:
        raise bad(head.id, "is not the head that the conversation records")
    if (stray := reader.run(_stray, reader)) is not None:
        raise bad(stray, "lies outside the conversation's chain: it was inserted, or the head was moved back")
    for id in redactions:
        if anchored is not None and id > anchored and id not in accept:
            raise bad(id, f"is a redaction made since the anchor. If it is yours, pass accept=[{id}]")
    return f"{head.id}:{head.hash.hex()}"


def _well_formed(row: Row) -> bool:
    """The hash cannot tell text moved into the salt, an empty value from none, or a blob from its base64."""
    _, kind, role, format, _, _, salt, _, digest, _, ledger, data, body = row
    return (
        type(salt) is bytes
        and len(salt) == chain.SALT
        and bytes not in map(type, (kind, role, format, ledger, data, body))
        and "" not in (ledger, data, body)
        and (digest is None or (type(digest) is bytes and len(digest) == len(chain.GENESIS)))
    )


def _vouchers(reader: Reader) -> tuple[dict[int, str], list[int]]:
    """The digest that the newest redaction gives for each redacted event, and the redactions' own ids."""
    vouched: dict[int, str] = {}
    rows = reader.marks(["redaction"], columns="id, data")
    for redaction, text in rows:
        try:
            vouched |= {id: digest for id, digest in jsontext.loads(text)["events"] if id < redaction}
        except (ValueError, TypeError, KeyError):
            continue  # the chain will name it
    return vouched, [id for id, _ in rows]


def _stray(link: Link, reader: Reader) -> int | None:
    """One statement sees the events and the head at the same moment, so an append under way is not taken for one."""
    own = reader.head.segments()[-1:]
    first = own[0][1] if own and own[0][0] == reader.head.log else reader.head.id + 1
    sql = """SELECT min(e.id) FROM {events} e JOIN {conversations} c ON c.owner = e.owner AND c.log = e.log
        WHERE e.owner = $1 AND e.log = $2 AND c.name = $3 AND """
    place = (reader.owner, reader.head.log, reader.name)
    before: int | None = link.value(sql + "e.id < $4", *place, first)
    return link.value(sql + "e.id > $4 AND e.id > c.head", *place, reader.head.id) if before is None else before


def orphans(link: Link, owner: str) -> None:
    """Events that no conversation reads mean that a conversation's row was removed behind our back."""
    logs = catalog.logs(link, owner) - set(read.holders(read.heads(link, owner)))
    # Looking again rules out a conversation that was deleted between the two reads.
    if logs and logs & catalog.logs(link, owner):
        raise IntegrityError(f"user {names.tenant_and_user(owner)[1]!r} has events that belong to no conversation.")


def event_owners(link: Link) -> set[str]:
    return {owner for (owner,) in link.rows("SELECT DISTINCT owner FROM {events}")}
