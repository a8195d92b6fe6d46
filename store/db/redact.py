"""Rewrites the events that hold a secret, and appends the redactions that vouch for them."""

import functools
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from store import jsontext
from store.db import catalog, chain, names, read, search, write
from store.db.chain import Row
from store.db.link import Link
from store.db.read import Head
from store.events import Draft
from store.redaction import DERIVED, Replace, Secret


@dataclass(frozen=True)
class Redaction:
    conversation: str
    #: The `redaction` event, which `verify` asks to have accepted. `None` in a dry run.
    event_id: int | None
    #: The events whose content changed.
    changed: list[int]


def redact(link: Link, owner: str, secret: Secret, reason: str, dry_run: bool) -> list[Redaction]:
    if not dry_run:
        link.lock(owner)
        link.permit(owner, True)
    heads = read.heads(link, owner, not dry_run)
    work = _Rewrite(link, owner, secret, dry_run)
    work.everywhere(heads)
    done = []
    for name, head in heads.items():
        events, details = work.digests(head), catalog.details(link, owner, name)
        described = details.keys() & {"title", "metadata"}
        cleaned = details | {key: secret.free(details[key], secret.at_cuts) for key in described}
        if events or cleaned != details:
            if not dry_run:
                catalog.set_details(link, owner, name, cleaned)
                work.record(name, head, Draft("redaction", {"reason": secret.fragments(reason), "events": events}))
            done.append(Redaction(names.name(name), None if dry_run else head.id + 1, [id for id, _ in events]))
    if not dry_run:
        link.permit(owner, False)
    return done


class _Rewrite:
    def __init__(self, link: Link, owner: str, secret: Secret, dry_run: bool) -> None:
        self.link, self.owner, self.secret, self.dry_run = link, owner, secret, dry_run
        #: By log: the new digest of each event that changed, and how many characters they gained.
        self.changed: dict[int, dict[int, str]] = defaultdict(dict)
        self.growth: dict[int, int] = defaultdict(int)

    def everywhere(self, heads: dict[str, Head]) -> None:
        secret = self.secret
        holders = {log: (heads[name], last) for log, (name, last) in read.holders(heads).items()}
        starts = catalog.starts(heads)
        for log, (_, last) in holders.items():
            for row in self._rows(log, starts[log], last):
                if any(map(secret.may_be_in, (row.body, row.data, row.ledger))):
                    self._rewrite(log, row, secret.whole)
        # Only after the secret, and on the same branch, can a summary or a snippet hold a piece of it.
        for log, (head, last) in holders.items():
            if held := self.digests(head):
                fragments = functools.partial(secret.fragments, harmless=self._said_anyway(head))
                for row in self._rows(log, max(starts[log], held[0][0]), last):
                    if row.kind in DERIVED:
                        self._rewrite(log, row, fragments)
                    elif "…" in (row.body or ""):
                        self._rewrite(log, row, secret.at_cuts)

    def digests(self, head: Head) -> list[tuple[int, str]]:
        """Of the changed events that a conversation reads."""
        segments = head.segments()
        return sorted((id, new) for log, _, last in segments for id, new in self.changed[log].items() if id <= last)

    def record(self, name: str, head: Head, redaction: Draft) -> None:
        """A redaction is not activity: it must not put off the conversation's expiry."""
        where = "WHERE owner = $1 AND name = $2"
        active = self.link.value(f"SELECT updated_at FROM {{conversations}} {where}", self.owner, name)
        write.extend(self.link, self.owner, name, head, [redaction])
        sql = f"UPDATE {{conversations}} SET updated_at = $3, size = size + $4 {where}"
        self.link.run(sql, self.owner, name, active, self.growth[head.log])

    def _rows(self, log: int, first: int, last: int) -> Iterator[Row]:
        for page in read.paged(lambda a, b: read.select(self.link, self.owner, [(log, a, b)], chain.ALL), first, last):
            yield from map(Row._make, page)

    def _said_anyway(self, head: Head) -> Callable[[str], bool]:
        """Whether the messages still say this once the secret is gone. A summary that does too gives nothing away."""

        @functools.cache
        def said(piece: str) -> bool:
            stored = jsontext.dumps(piece).decode()[1:-1]
            rows = (row for segment in head.segments() for row in self._rows(*segment) if row.kind == "message")
            return any(stored in body and stored in self.secret.at_cuts(body) for row in rows if (body := row.body))

        return said

    def _rewrite(self, log: int, row: Row, replace: Replace) -> None:
        event = chain.events(chain.readable([row]))[0]
        if row.ledger:
            event.data["ledger"] = jsontext.loads(row.ledger)
        message, data = self.secret.event(event, replace)
        if (message, data) == (event.message, event.data):
            return
        ledger = row.ledger and jsontext.dumps(data.pop("ledger")).decode()
        # With the old salt gone, the old digest cannot be used to test guesses at the secret.
        new = row._replace(
            salt=os.urandom(chain.SALT),
            digest=row.digest or chain.content_digest(row),
            ledger=ledger,
            data=row.data and jsontext.dumps(data).decode(),
            body=row.body and jsontext.dumps(message).decode(),
        )
        self.changed[log][row.id] = chain.content_digest(new).hex()
        self.growth[log] += len(new.body or new.data or "") - len(row.body or row.data or "")
        if not self.dry_run:
            sql = """UPDATE {events} SET salt = $4, digest = $5, data = $6, body = $7, ledger = $8
                WHERE owner = $1 AND log = $2 AND id = $3"""
            self.link.run(sql, self.owner, log, row.id, new.salt, new.digest, new.data, new.body, new.ledger)
            search.forget(self.link, self.owner, log, row.id, row.id)
