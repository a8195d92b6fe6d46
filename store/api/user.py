"""Everything of one user's, and nothing of another's."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from store import formats
from store.api import loading
from store.api.conversation import Conversation
from store.api.journal import Journal
from store.api.loading import Loaded
from store.api.runtime import Runtime
from store.db import archive, catalog, names, read, redact, search, verify
from store.db.catalog import Info, Usage
from store.db.link import Link, scrub
from store.db.redact import Redaction
from store.db.search import Hit
from store.errors import DatabaseError, InputError, NotFoundError
from store.events import to_micros
from store.policy import Policy
from store.records import Record
from store.redaction import Secret

T = TypeVar("T")


@dataclass(frozen=True)
class Receipt:
    """What an erasure removed. It holds no content."""

    tenant: str
    user: str
    conversations: int
    events: int
    erased_at: datetime


class User:
    __slots__ = ("_owner", "_runtime", "id", "tenant")

    def __init__(self, runtime: Runtime, id: str, tenant: str) -> None:
        self._runtime, self._owner = runtime, names.owner(tenant, id)
        self.id, self.tenant = id, tenant

    def __repr__(self) -> str:
        return f"User({self.id!r}, tenant={self.tenant!r})"

    def conversation(self, id: str, format: str | None = None, policy: Policy | None = None) -> Conversation:
        """A handle, made without asking the database. What is left out is what the conversation remembers."""
        if not isinstance(policy, Policy | None):
            raise InputError(f"policy must be a Policy, not {type(policy).__name__}.")
        chosen = None if format is None else formats.named(format)
        return Conversation(id, Journal(self._runtime, self._owner, names.key(id, "conversation id"), chosen, policy))

    def conversations(self, *, limit: int | None = None, after: str | None = None) -> list[Info]:
        """Most recently active first. For the next page, pass the last one's `cursor` as `after`."""
        return self._runtime.database.read(catalog.listing, self._owner, search.checked_limit(limit), after)

    def search(self, text: str, *, limit: int | None = 50) -> list[Hit]:
        """Finds text, in any case, in the raw history: compacted, cleared and rewound parts included."""
        database = self._runtime.database
        return search.search(database, self._owner, database.read(read.heads, self._owner, False, True), text, limit)

    def usage(self, by: Sequence[str] = ("conversation", "model", "day")) -> list[Usage]:
        return catalog.usage(self._runtime.database.read, [self._owner], by)

    def verify(
        self, anchors: Mapping[str, str] | None = None, accept: Mapping[str, Collection[int]] | None = None
    ) -> dict[str, str]:
        """Verifies every conversation, and returns their anchors by id. The arguments are by id too."""
        if not all(isinstance(given, Mapping | None) for given in (anchors, accept or None)):
            raise InputError("anchors and accept are dicts by conversation id, like the one that verify returns.")
        anchors, accept, found = anchors or {}, accept or {}, {}
        for id in sorted({*anchors, *(info.id for info in self.conversations())}):
            try:
                found[id] = self.conversation(id).verify(anchors.get(id), accept.get(id, ()))
            except NotFoundError:  # deleted meanwhile
                continue
        self._runtime.database.read(verify.orphans, self._owner)
        return found

    def redact(self, text: str, reason: str = "", *, dry_run: bool = False) -> list[Redaction]:
        """Removes a string from everything of this user's, and says so in each log that held it."""
        if not isinstance(reason, str):
            raise InputError(f"reason must be text, not {type(reason).__name__}.")
        arguments = (self._owner, Secret(text), reason, dry_run)
        return (
            self._runtime.database.read(redact.redact, *arguments)
            if dry_run
            else self._destroy(redact.redact, *arguments)
        )

    def expire(self, older_than: timedelta | datetime, *, dry_run: bool = False) -> list[str]:
        """Deletes the conversations that have been idle for so long, or since that time, and returns their ids."""
        since = _cutoff(older_than)
        idle = [info.id for info in self.conversations() if to_micros(info.updated_at) < since]
        return idle if dry_run or not idle else self._destroy(catalog.delete, self._owner, None, since)[0]

    def erase(self) -> Receipt:
        """Removes all of this user's conversations for good."""
        conversations, events = self._destroy(catalog.delete, self._owner, None)
        return Receipt(self.tenant, self.id, len(conversations), events, datetime.now(UTC))

    def _destroy(self, work: Callable[..., T], *arguments: Any) -> T:
        result = self._runtime.database.write(work, *arguments)
        self._runtime.cache.forget(self._owner)
        self._runtime.database.read(scrub)
        return result

    def load(self, records: Iterable[Record]) -> list[Loaded]:
        """Stores history from elsewhere, such as `store.transcripts.read` gives, in one transaction."""
        return self._runtime.database.write(once(loading.load), self._owner, records)

    def export(self) -> Iterator[str]:
        """The lines of an archive of all this user's conversations."""
        return archive.export(self._runtime.database.read, [self._owner])

    def restore(self, lines: Iterable[Any], *, conversation: str | None = None) -> dict[str, int]:
        """Stores one user's archive as this user's, and returns how many events each conversation gained."""
        return self._runtime.database.write(once(archive.restore), archive.parse(lines), self._owner, conversation)


def _cutoff(older_than: timedelta | datetime) -> int:
    if isinstance(older_than, datetime):
        return to_micros(older_than)
    # A slip of the sign would delete everything.
    if not isinstance(older_than, timedelta) or older_than < timedelta(0):
        raise InputError("older_than must be a datetime, or a timedelta that is not negative.")
    return to_micros(datetime.now(UTC)) - older_than // timedelta(microseconds=1)


def once(work: Callable[..., T]) -> Callable[..., T]:
    """For work that consumes a stream, and so cannot be tried again from inside."""
    done: list[T] = []
    started = False

    def guarded(link: Link, *arguments: Any) -> T:
        nonlocal started
        if started:
            state = "may or may not have been stored" if done else "stored nothing"
            raise DatabaseError(
                f"the database connection was lost, and the import {state}. It is safe to run it again."
            )
        started = True
        done.append(work(link, *arguments))
        return done[0]

    return guarded
