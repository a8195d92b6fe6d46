"""What the handles of one store share: its database, its cache, its background threads and its hook."""

import contextvars
import logging
import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from store.api.cache import Cache
from store.db import migrate
from store.db.database import Database, Target, log
from store.errors import DatabaseError, InputError

__all__ = ["Notice", "Runtime", "log"]


@dataclass(frozen=True)
class Notice:
    """Tells the application of a prune, summary, trim, limit or failure. It holds no message content."""

    tenant: str
    user: str
    conversation: str
    kind: str
    event_id: int
    trigger: str | None
    #: The prompt's size before.
    tokens: int | None
    #: For a failure.
    reason: str | None


class Runtime:
    def __init__(
        self,
        target: Target,
        schema: str | None,
        migrate: bool,
        timeout: float,
        cache_bytes: int,
        on_event: Callable[[Notice], object] | None,
    ) -> None:
        if not isinstance(cache_bytes, int) or cache_bytes < 0:
            raise InputError(f"cache_bytes must be a whole number, not {cache_bytes!r:.60}.")
        if on_event is not None and not callable(on_event):
            raise InputError(f"on_event must be a function, not {type(on_event).__name__}.")
        self._opening = (target, schema, timeout, migrate)
        self._database: Database | None = None
        self._closed = False
        self.cache = Cache(cache_bytes)
        self.on_event = on_event
        self._reset()
        _all.add(self)

    def _reset(self) -> None:
        """A forked child has none of its parent's threads, and perhaps some of their locks."""
        self._lock = threading.Lock()
        self._background = ThreadPoolExecutor(4, "convstore-background")
        # An async summariser holds its thread while it waits, so there must be plenty.
        self.workers = ThreadPoolExecutor(64, "convstore")
        self.cache.clear()

    @property
    def database(self) -> Database:
        return self._database or self.open()

    def open(self) -> Database:
        with self._lock:
            if self._closed:
                raise DatabaseError("this store is closed.")
            if self._database is None:
                database = Database(*self._opening)
                try:
                    migrate.ensure(database, self._opening[3])
                except BaseException:
                    database.close()
                    raise
                self._database = database
            return self._database

    def later(self, work: Callable[[], None]) -> Future[None] | None:
        try:
            return self._background.submit(contextvars.copy_context().run, work)
        except RuntimeError:  # closing
            return None

    def notify(self, notice: Notice) -> None:
        level = logging.WARNING if notice.kind == "failure" else logging.INFO
        detail: Any = notice.reason or notice.trigger
        log.log(
            level, "%s in conversation %r at event %d: %s", notice.kind, notice.conversation, notice.event_id, detail
        )
        try:
            if self.on_event:
                self.on_event(notice)
        except Exception as error:
            log.error("the on_event hook raised %s", type(error).__name__)

    def close(self) -> None:
        self._background.shutdown()
        with self._lock:  # another thread may be opening it
            self._closed = True
            if self._database:
                self._database.close()
        self.cache.clear()


_all: weakref.WeakSet[Runtime] = weakref.WeakSet()


def _in_child() -> None:
    for runtime in _all:
        runtime._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
