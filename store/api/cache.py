"""The views that a store keeps between calls, bounded in bytes."""

import gc
import sys
import threading
import weakref
from collections import OrderedDict
from concurrent.futures import Future
from typing import Any

from store.db.read import Head
from store.events import Json
from store.view.view import View

#: Measured costs of our own objects: for a slot, for a view, for each rendering, and for each step in each of them.
_SLOT, _VIEW, _RENDERING, _STEP = 1_500, 4_000, 4_000, 700
#: What a rendering spends on each JSON value, so as to copy it quickly.
_COPYING = 100


def _size(values: list[Any]) -> int:
    """Of JSON values in memory, which is anything from once to thirty times their text. The loops are in C."""
    size = 0
    while values:
        size += sum(map(sys.getsizeof, values)) + _COPYING * len(values)
        values = gc.get_referents(*values)
    return size


def _contents(view: View, after: int) -> list[Any]:
    found: list[Any] = []
    for step in reversed(view.steps):
        for event in reversed(step.events):
            if event.id <= after:
                return found
            found += (event.message, event.data) if event.data else (event.message,)
    return found


class _Scales:
    """Weighs one view as it grows, looking at each event once."""

    __slots__ = ("converted", "events", "upto", "view")

    def __init__(self, view: View) -> None:
        self.view, self.upto = weakref.ref(view), view.head
        others = (*view.settings.values(), *view.prunes)
        self.events = _size([*(event.data for event in others), *_contents(view, 0)])
        #: By format: how many messages were weighed, and their size.
        self.converted: dict[str, tuple[int, int]] = {}

    def read(self, view: View, format: str) -> int:
        if view.head != self.upto:
            settings = [event.data for event in view.settings.values() if event.id > self.upto]
            self.events += _size(_contents(view, self.upto) + settings)
            self.upto = view.head
        size = _VIEW + self.events + _STEP * len(view.steps)
        for name, rendering in view.renderings.items():
            size += _RENDERING + _STEP * len(view.steps)
            if name != format:  # in their own format, the messages are the events'
                count, weighed = self.converted.get(name, (0, 0))
                weighed += _size(rendering.messages[count:])
                self.converted[name] = (len(rendering.messages), weighed)
                size += weighed
        # The walk does not see the keys of objects.
        return size + view.bytes // 2


class Slot:
    """What one process knows of one conversation. None of it is trusted before the database has been asked."""

    __slots__ = ("asked", "bytes", "head", "job", "lock", "prepared", "scales", "seen", "view")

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
        self.scales: _Scales | None = None
        self.bytes = 0


def _bare(key: tuple[str, str]) -> int:
    return _SLOT + 4 * (len(key[0]) + len(key[1]))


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
                slot.bytes = _bare(key)
                self.bytes += slot.bytes
                self._evict()
            else:
                self._slots.move_to_end(key)
            return slot

    def weigh(self, key: tuple[str, str], slot: Slot) -> None:
        view, size = slot.view, _bare(key)
        if view and slot.seen:
            if slot.scales is None or slot.scales.view() is not view:
                slot.scales = _Scales(view)
            size += slot.scales.read(view, slot.seen.format)
        else:
            slot.scales = None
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
