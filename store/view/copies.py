"""Hands out copies of messages, so that no caller can reach the cached ones."""

from collections.abc import Callable
from operator import call
from typing import Any

from store.events import Json


class Copier:
    """Deep copies of a growing list.

    Strings are shared, and the walk is done once: a copy is then one shallow copy and one assignment for each
    container, several times quicker than any recursive copy or decoder.
    """

    def __init__(self) -> None:
        #: The `copy` method of each container, and which of them are the messages.
        self.makers: list[Callable[[], Any]] = []
        self.roots: list[int] = []
        self.links: list[tuple[int, Any, int]] = []

    def copy(self, messages: list[Json]) -> list[Json]:
        """`messages` must start with those of the previous call."""
        self.roots += map(self._learn, messages[len(self.roots) :])
        copies = list(map(call, self.makers))
        for parent, key, child in self.links:
            copies[parent][key] = copies[child]
        return [copies[root] for root in self.roots]

    def _learn(self, container: Any) -> int:
        index = len(self.makers)
        self.makers.append(container.copy)
        for key, value in container.items() if type(container) is dict else enumerate(container):
            if type(value) is dict or type(value) is list:
                self.links.append((index, key, self._learn(value)))
        return index

    def snapshot(self) -> "Copier":
        other = Copier()
        other.makers, other.roots, other.links = self.makers.copy(), self.roots.copy(), self.links.copy()
        return other
