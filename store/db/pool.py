"""Where links come from: connections of our own, or those of a caller's Engine."""

import contextlib
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

from sqlalchemy import Engine, exc

from store.db.link import Link

Connect = Callable[[Any], Link]


class Pool:
    """Our own connections. Taking one from SQLAlchemy's pool would cost as much as hashing and checking a message."""

    def __init__(self, engine: Engine, connect: Connect, size: int, timeout: float) -> None:
        self.engine, self.connect, self.size, self.timeout = engine, connect, size, timeout
        self._idle: list[Link] = []
        self._held = 0
        self._refill()
        _pools.add(self)

    def _refill(self) -> None:
        self._tickets: queue.SimpleQueue[None] = queue.SimpleQueue()
        for _ in range(self.size):
            self._tickets.put(None)

    def acquire(self) -> Link:
        try:
            self._tickets.get(timeout=self.timeout)
        except queue.Empty:
            raise exc.TimeoutError("every connection is in use") from None
        try:
            return self._idle.pop()
        except IndexError:
            pass
        try:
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
            pooled.close()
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
        if self.engine.name == "sqlite" and self.size > 1:
            deadline = time.monotonic() + 5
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
            self._refill()
        else:
            for _ in range(self._held):
                self._tickets.put(None)
        self._held = 0


class Borrowed(Pool):
    """A caller's connections, each given back as it was found."""

    def acquire(self) -> Link:
        pooled = self.engine.raw_connection()
        try:
            link: Link = pooled.info.get(self) or pooled.info.setdefault(self, self.connect(pooled.dbapi_connection))
            link.borrow()
        except BaseException:
            pooled.invalidate()
            raise
        link.pooled = pooled
        return link

    def release(self, link: Link, broken: bool) -> None:
        pooled, link.pooled = link.pooled, None
        if broken:
            pooled.invalidate()
        else:
            link.give_back()
            pooled.close()

    def before_fork(self) -> None:
        """They are not ours to close."""

    def after_fork(self, child: bool) -> None:
        if child and self.engine.url.database not in (None, "", ":memory:"):
            self.engine.dispose(close=False)


_pools: weakref.WeakSet[Pool] = weakref.WeakSet()
_forking: list[Pool] = []
_fork_lock = threading.Lock()
#: The parent's connections, which a child must neither use nor close.
_inherited: list[Link] = []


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
