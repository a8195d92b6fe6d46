"""Where links come from: connections of our own, or those of a caller's Engine."""

import contextlib
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

from sqlalchemy import Engine, QueuePool, exc

from store.db.link import Link, unusable
from store.errors import DatabaseError

Connect = Callable[[Any], Link]

_FORK_WAIT = 10.0


class Pool:
    """Our own connections. Taking one from SQLAlchemy's pool would cost as much as hashing and checking a message."""

    def __init__(self, engine: Engine, connect: Connect, size: int, timeout: float) -> None:
        self.engine, self.connect, self.size, self.timeout = engine, connect, size, timeout
        #: The SQLite file, if that is what this is.
        self.file = os.path.realpath(engine.url.database or "") if engine.name == "sqlite" and size > 1 else None
        self._idle: list[Link] = []
        self._held = 0
        self._refill()
        with _fork_lock:
            _pools.add(self)

    def _refill(self) -> None:
        self._tickets: queue.SimpleQueue[None] = queue.SimpleQueue()
        for _ in range(self.size):
            self._tickets.put(None)

    def acquire(self) -> Link:
        try:
            self._tickets.get(True, self.timeout)
        except queue.Empty:
            raise exc.TimeoutError("every connection is in use") from None
        try:
            return self._idle.pop()
        except IndexError:
            pass
        try:
            if self.file in _unsafe:
                raise unusable(self.file, "this process was forked during a call on it, which breaks SQLite's locks")
            return self._open()
        except BaseException:
            self._tickets.put(None)
            raise

    def _open(self) -> Link:
        pooled = self.engine.raw_connection()
        pooled.detach()
        try:
            link = self.connect(pooled.dbapi_connection)
        except BaseException:
            pooled.invalidate()
            raise
        link.pooled = pooled
        return link

    def release(self, link: Link, broken: bool) -> None:
        if broken:
            link.connection.close()
            self.close()  # whatever ended this one has probably ended the others
        else:
            self._idle.append(link)
        self._tickets.put(None)

    def close(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().connection.close()

    def before_fork(self) -> None:
        """SQLite's locks break if a connection is open across a fork, so let those in use finish, and close all."""
        if self.file:
            deadline = time.monotonic() + min(self.timeout, _FORK_WAIT)
            with contextlib.suppress(queue.Empty):
                while self._held < self.size:
                    self._tickets.get(timeout=max(0, deadline - time.monotonic()))
                    self._held += 1
            self.close()

    def after_fork(self, child: bool) -> None:
        if child:
            if self.engine.name != "sqlite":
                _inherited.extend(self._idle)
                self._idle = []
            elif self.file and self._held < self.size:
                _unsafe.add(self.file)
            self._refill()
        else:
            for _ in range(self._held):
                self._tickets.put(None)
        self._held = 0


class Borrowed(Pool):
    """A caller's connections, each given back as it was found."""

    def _open(self) -> Link:
        pooled = self.engine.raw_connection()
        try:
            # Under one key, so that stores which come and go leave nothing to pile up.
            pool, link = pooled.info.get("convstore", (None, None))
            if pool is not self:
                pool, link = pooled.info["convstore"] = self, self.connect(pooled.dbapi_connection)
            link.borrow()
        except DatabaseError:  # it was not touched
            pooled.close()
            raise
        except BaseException:
            pooled.invalidate()
            raise
        link.pooled = pooled
        return link  # type: ignore[no-any-return]

    def release(self, link: Link, broken: bool) -> None:
        pooled, link.pooled = link.pooled, None
        restored = False
        try:
            # The work is done by now, so a connection that fails here is dropped and the call still succeeds.
            with contextlib.suppress(link.database.dialect.Error):
                if not broken:
                    link.give_back()
                    restored = True
        finally:
            pooled.close() if restored else pooled.invalidate()
            self._tickets.put(None)

    def before_fork(self) -> None:
        super().before_fork()
        # The Engine's idle connections break the child's locks just as ours would. It opens others as it needs them.
        if self.file and isinstance(self.engine.pool, QueuePool):
            self.engine.dispose()

    def after_fork(self, child: bool) -> None:
        super().after_fork(child)
        if child and self.size > 1:
            self.engine.dispose(close=False)


_pools: weakref.WeakSet[Pool] = weakref.WeakSet()
_forking: list[Pool] = []
_fork_lock = threading.Lock()
#: The parent's connections, which a child must neither use nor close.
_inherited: list[Link] = []
#: SQLite files on which this process believes that it holds its parent's locks. A write to one could be lost.
_unsafe: set[str] = set()


def _before_fork() -> None:
    _fork_lock.acquire()
    _forking[:] = _pools
    for pool in _forking:
        pool.before_fork()


def _after_fork(child: bool) -> None:
    while _forking:
        _forking.pop().after_fork(child)
    _fork_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _after_fork(False), after_in_child=lambda: _after_fork(True)
    )
