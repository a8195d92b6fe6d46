"""One conversation's log and its cached view, kept in step."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from store import formats, policy
from store.api.cache import Slot
from store.api.runtime import Notice, Runtime
from store.db import chain, names, read, write
from store.db.link import unusable
from store.db.read import Head, Reader
from store.db.write import Append, Guard
from store.errors import NotFoundError
from store.events import Draft, Event
from store.formats.parts import Format
from store.policy import Policy
from store.view.scan import scan
from store.view.view import View

T = TypeVar("T")

_NOTICED = frozenset({"prune", "summary", "trim", "limit", "failure", "drop_thinking"})


class Journal:
    __slots__ = ("format", "key", "name", "owner", "policy", "runtime")

    def __init__(self, runtime: Runtime, owner: str, name: str, format: Format | None, policy: Policy | None) -> None:
        self.runtime, self.owner, self.name, self.key = runtime, owner, name, (owner, name)
        #: What the caller chose for this handle, if anything.
        self.format, self.policy = format, policy

    def slot(self) -> Slot:
        return self.runtime.cache.slot(self.key)

    def head(self) -> Head | None:
        return self.runtime.database.read(read.head, self.owner, self.name)

    def existing(self) -> Head:
        head = self.head()
        if head is None:
            raise read.missing(self.name)
        return head

    def reader(self, head: Head, *, sendable: bool = False) -> Reader:
        return Reader(self.runtime.database.read, self.owner, self.name, head, sendable=sendable)

    def format_for(self, head: Head | None, asked: str | None = None) -> Format:
        if asked is not None:
            return formats.named(asked)
        return self.format or formats.named(head.format if head else formats.DEFAULT)

    def policy_for(self, head: Head | None) -> Policy:
        return self.policy or policy.recall(head and head.policy)

    def position(self, head: Head, at: int | None, what: str = "at", least: int = 0) -> int:
        if at is not None and write.event_id(at, what, least) > head.id:
            raise NotFoundError(f"conversation {names.name(self.name)!r} has no event {at}; its head is {head.id}.")
        return head.id if at is None else at

    def scanned(self, head: Head, at: int | None = None, *, sendable: bool = True) -> View:
        """A view that is the caller's alone."""
        at = self.position(head, at)
        return View(at, scan(self.reader(head, sendable=sendable), at))

    def viewing(self, work: Callable[[View, Head], T], head: Head | None = None) -> T:
        """Calls `work` with the cached view, brought up to `head` or to the present. It must not keep the view."""
        slot = self.slot()
        with slot.lock:
            try:
                if head is None or not slot.seen or slot.seen.epoch != head.epoch or slot.seen.id > head.id:
                    head = slot.head = self.existing()
                if not (slot.view and slot.seen and self._caught_up(slot.view, slot.seen, head)):
                    slot.view = self.scanned(head)
                slot.seen = head
            except BaseException:
                slot.view = slot.seen = slot.head = slot.prepared = None
                raise
            try:
                return work(slot.view, head)
            except BaseException:
                slot.view.renderings = {}  # one may be half extended
                raise
            finally:
                self.runtime.cache.weigh(self.key, slot)

    def _caught_up(self, view: View, seen: Head, head: Head) -> bool:
        if head.epoch != seen.epoch or head.floor != seen.floor or head.id <= seen.id:
            return head.epoch == seen.epoch and head.hash == seen.hash
        rows = self.reader(head).rows(seen.id + 1, head.id, chain.ALL)
        # A database restored from a backup may have grown again along another line.
        if not chain.follows(seen.hash, chain.Row._make(rows[0])):
            return False
        return all(map(view.add, chain.events(chain.readable(rows), sendable=True)))

    def snapshot(self, head: Head | None = None) -> tuple[View, Head]:
        return self.viewing(lambda view, head: (view.snapshot(), head), head)

    def remember_policy(self, head: Head) -> None:
        if self.policy and self.policy.remembered != head.policy:
            self.runtime.database.write(write.remember, self.owner, self.name, self.policy.remembered)

    def write(
        self, drafts: Sequence[Draft], guard: Guard | None = None, key: str | None = None
    ) -> tuple[list[Event], Head]:
        """Appends one atomic, durable batch. Returns its events and the head just after it."""
        format = self.format.NAME if self.format else drafts[0].format or formats.DEFAULT
        append = Append(
            self.owner, self.name, drafts, format, self.policy.remembered if self.policy else None, key, guard
        )
        slot, database = self.slot(), self.runtime.database
        # Otherwise the threads queued behind a held lock would each wait out the timeout in turn.
        if not slot.lock.acquire(True, database.timeout):
            raise unusable(
                database.where, "timed out behind another thread that is waiting for the conversation's lock"
            )
        try:
            written = append.run(database, slot.head)
            before, after, rows = written.before, written.after, written.rows
            slot.head = after
            if append.repeated:
                return chain.events(chain.readable(rows)), after
            if drafts[0].role == "assistant" and drafts[0].kind == "message":
                slot.prepared = None
            view, slot.view = slot.view, None
            if view and slot.seen:
                if slot.seen.hash != before.hash or slot.seen.epoch != before.epoch:
                    slot.view = view  # it is behind, and will catch up when it is next read
                elif all(map(view.add, chain.events(chain.readable(rows), sendable=True))):
                    slot.view, slot.seen = view, after
                self.runtime.cache.weigh(self.key, slot)
        finally:
            slot.lock.release()
        events = [
            Event(
                row[0],
                d.kind,
                d.role,
                d.format,
                d.message,
                d.data,
                d.tail_start_id,
                row[4],
                row[6],
                len(d.body or b"null"),
            )
            for d, row in zip(drafts, rows, strict=True)
        ]
        if (event := events[0]).kind in _NOTICED:
            about = (event.data.get(key) for key in ("trigger", "tokens", "reason"))
            self.runtime.notify(
                Notice(*names.tenant_and_user(self.owner), names.name(self.name), event.kind, event.id, *about)
            )
        return events, after
