"""Rewrites the events that hold a secret, and appends the redactions that vouch for them."""

import os
from collections import defaultdict
from dataclasses import dataclass

from store import jsontext
from store.db import catalog, chain, names, read, write
from store.db.chain import Row
from store.db.link import Link
from store.events import Draft
from store.redaction import DERIVED, Secret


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
    lasts = {log: last for log, (_, last) in read.holders(heads).items()}
    changed: dict[int, dict[int, str]] = defaultdict(dict)

    def touched(head: read.Head) -> list[tuple[int, str]]:
        return sorted((id, new) for log, _, last in head.segments() for id, new in changed[log].items() if id <= last)

    for log, last in lasts.items():
        changed[log] |= _rewrite(link, owner, log, last, secret, derived=False, dry_run=dry_run)
    # Only where the secret was can a summary or a snippet hold a piece of it.
    for log in {log for head in heads.values() if touched(head) for log, _, _ in head.segments()}:
        changed[log] |= _rewrite(link, owner, log, lasts[log], secret, derived=True, dry_run=dry_run)

    done = []
    for name, head in heads.items():
        events, details = touched(head), catalog.details(link, owner, name)
        cleaned = details | {key: secret.free(details[key]) for key in ("title", "metadata") if key in details}
        if events or cleaned != details:
            if not dry_run:
                catalog.set_details(link, owner, name, cleaned)
                data = {"reason": secret.fragments(reason, "[redacted]"), "events": events}
                write.extend(link, owner, name, head, [Draft("redaction", data)])
            done.append(Redaction(names.name(name), None if dry_run else head.id + 1, [id for id, _ in events]))
    if not dry_run:
        for log in (log for log, ids in changed.items() if ids):
            link.run(
                "DELETE FROM {search} WHERE owner = $1 AND log = $2 AND last_id >= $3", owner, log, min(changed[log])
            )
        link.permit(owner, False)
    return done


def _rewrite(
    link: Link, owner: str, log: int, last: int, secret: Secret, *, derived: bool, dry_run: bool
) -> dict[int, str]:
    """Returns the new digest of each event that changed."""
    changed = {}
    for page in read.paged(lambda first, end: read.select(link, owner, [(log, first, end)], chain.ALL), 1, last):
        for row in map(Row._make, page):
            if derived:
                suspect = row.kind in DERIVED or "…" in (row.body or "")
            else:
                suspect = secret.may_be_in(row.body) or secret.may_be_in(row.data)
            if not suspect:
                continue
            event = chain.events(chain.readable([row]))[0]
            message, data = secret.event(event, derived=derived)
            if (message, data) == (event.message, event.data):
                continue
            # With the old salt gone, the old digest cannot be used to test guesses at the secret.
            new = row._replace(
                salt=os.urandom(chain.SALT),
                digest=row.digest or chain.content_digest(row),
                data=row.data and jsontext.dumps(data).decode(),
                body=row.body and jsontext.dumps(message).decode(),
            )
            changed[row.id] = chain.content_digest(new).hex()
            if not dry_run:
                sql = """UPDATE {events} SET salt = $4, digest = $5, data = $6, body = $7
                    WHERE owner = $1 AND log = $2 AND id = $3"""
                link.run(sql, owner, log, row.id, new.salt, new.digest, new.data, new.body)
    return changed
