"""Keeps up with another agent's log as it is written: its entries verbatim as `note` events, and what they mean."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from store import formats, records
from store.api.loading import Target
from store.api.user import User
from store.db import catalog, chain, names, read, write
from store.db.link import Link
from store.errors import InputError
from store.events import Draft, Event, Json

T = TypeVar("T")

#: Keeps the notes' keys apart from those that callers give to `append`.
_KEY = "\0note "
_BATCH = 500


class _Replayed(Target):
    """Its records come from the log's own notes, so they are no other file's, and are as redacted as the log is."""

    def _stands(self, n: int, record: records.Entry) -> bool:
        return "unfinished" not in self._event(self.ids[n]).data

    def _forget_from(self, position: int) -> None:
        super()._forget_from(position)
        self.redacted.clear()

    def _message(self, record: records.Message) -> Draft:
        try:
            return super()._message(record)
        except InputError:
            # The entry must be kept all the same, and this record must keep its position.
            return Draft("unreadable", {})


class Notes:
    """Reads a conversation's notes."""

    def __init__(self, run: read.Run, owner: str, name: str, head: read.Head) -> None:
        self._run, self._owner, self._name, self.head = run, owner, name, head

    def find(self, key: str) -> int | None:
        """The id of the note with this key."""
        return self._id("key = $3", self._digest(key))

    def last_note(self) -> Event | None:
        id = self._id("id <= $3 AND kind = 'note' ORDER BY id DESC LIMIT 1", self.head.id)
        return self.pick([id])[0] if id else None

    def notes(self, first: int, last: int | None = None) -> list[Event]:
        rows = self._run(read.select, self._owner, self.head.segments(first, last), chain.READ, " AND kind = 'note'")
        return chain.events(rows)

    def pick(self, ids: Iterable[int]) -> list[Event]:
        return read.Reader(self._run, self._owner, self._name, self.head).pick(sorted(set(ids)))

    def _id(self, condition: str, value: object) -> int | None:
        sql = f"SELECT id FROM {{events}} WHERE owner = $1 AND log = $2 AND {condition}"
        return self._run(Link.value, sql, self._owner, self.head.log, value)  # type: ignore[no-any-return]

    def _digest(self, key: str) -> bytes:
        return chain.key_digest(self.head.log, _KEY + key)


class Mirror(Notes):
    """One conversation, held by a transaction: no other writer comes between what is read and what is written."""

    def __init__(self, link: Link, owner: str, start: records.Start) -> None:
        name = names.key(start.conversation, "conversation id")
        super().__init__(
            read.within(link), owner, name, write.hold(link, owner, name, formats.named(start.format).NAME)
        )
        self._link, self._start = link, start

    def load(self, found: Iterable[records.Entry], resume: int | None) -> Sequence[int]:
        """Stores those of the records that are new or have changed, and returns each one's event id."""
        target = _Replayed(self._link, self._owner, self._start, resume)
        for record in found:
            target.add(record)
        target.flush()
        self.head = target.head or self.head
        return target.ids

    def add_notes(self, notes: Sequence[tuple[str, Json]]) -> None:
        """Each is a key and the event's data."""
        for n in range(0, len(notes), _BATCH):
            batch = write.Written(self.head, self.head, [])
            for key, data in notes[n : n + _BATCH]:
                one = write.sealed(self.head, [Draft("note", data)], None, self._digest(key))
                self.head = batch.after = one.after
                batch.rows += one.rows
                batch.size += one.size
            write.store(self._link, self._owner, self._name, batch)

    def describe(self, title: str | None, metadata: Json) -> None:
        """Sets the title, if one is given, and what the metadata lacks."""
        old = catalog.details(self._link, self._owner, self._name)
        new = old | catalog.described(title, metadata | old.get("metadata", {}))
        if new != old:
            catalog.set_details(self._link, self._owner, self._name, new)


def notes(user: User, conversation: str) -> Notes:
    journal = user.conversation(conversation)._journal
    return Notes(journal.runtime.database.read, journal.owner, journal.name, journal.existing())


def update(user: User, start: records.Start, work: Callable[[Mirror], T]) -> T:
    """Calls `work` in one transaction. It is called again if the connection is lost, even after the commit."""
    return user._runtime.database.write(lambda link: work(Mirror(link, user._owner, start)))
