"""The views that a store keeps between calls, bounded in bytes."""

import threading
from collections import OrderedDict
from concurrent.futures import Future

from store.db.read import Head
from store.events import Json
from store.view.view import View

#: Measured costs of the objects around the text: for a slot, and for each step of a view.
_SLOT, _STEP = 1_000, 4_000


class Slot:
    """What one process knows of one conversation. None of it is trusted before the database has been asked."""

    __slots__ = ("asked", "bytes", "head", "job", "lock", "prepared", "seen", "view")

    def __init__(self) -> None:
        self.lock = threading.Lock()
        #: The newest head heard of, and the head that `view` reflects.
        self.head: Head | None = None
        self.seen: Head | None = None
        self.view: View | None = None
        #: Whether a read-only prompt was asked for before. One request is not worth a place in the cache.
        self.asked = False
        #: The position, format and digest of the prompt last prepared, until a reply is recorded.
        self.prepared: Json | None = None
        self.job: Future[None] | None = None
        self.bytes = _SLOT


class Cache:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.clear()

    def clear(self) -> None:
        """Also right in a forked child, where another thread may have left a lock held."""
        self._lock = threading.Lock()
        self._slots: OrderedDict[tuple[str, str], Slot] = OrderedDict()
        self.bytes = 0

    def slot(self, key: tuple[str, str]) -> Slot:
        with self._lock:
            slot = self._slots.get(key)
            if slot is None:
                slot = self._slots[key] = Slot()
                self.bytes += slot.bytes
                self._evict()
            else:
                self._slots.move_to_end(key)
            return slot

    def weigh(self, key: tuple[str, str], slot: Slot) -> None:
        view = slot.view
        size = _SLOT + (2 * view.bytes + _STEP * len(view.steps) if view else 0)
        if size != slot.bytes:
            with self._lock:
                if self._slots.get(key) is slot:
                    self.bytes += size - slot.bytes
                    slot.bytes = size
                    self._evict()

    def forget(self, owner: str) -> None:
        with self._lock:
            for key in [key for key in self._slots if key[0] == owner]:
                self.bytes -= self._slots.pop(key).bytes

    def _evict(self) -> None:
        while self.bytes > self.limit and self._slots:
            self.bytes -= self._slots.popitem(last=False)[1].bytes
