"""Hands out copies of messages, so that no caller can reach the cached ones."""

from typing import Any

from store.events import Json


class Copier:
    """Deep copies of a growing list.

    Strings are shared, and the walk is done once: a copy is then one shallow copy and one assignment for each
    container, several times quicker than any recursive copy or decoder.
    """

    def __init__(self) -> None:
        self.containers: list[Any] = [[]]
        self.links: list[tuple[int, Any, int]] = []

    def copy(self, messages: list[Json]) -> list[Json]:
        """`messages` must start with those of the previous call."""
        root = self.containers[0]
        for n in range(len(root), len(messages)):
            root.append(None)
            self._learn(0, n, messages[n])
        copies = [container.copy() for container in self.containers]
        for parent, key, child in self.links:
            copies[parent][key] = copies[child]
        return copies[0]  # type: ignore[no-any-return]

    def _learn(self, parent: int, key: Any, container: Any) -> None:
        index = len(self.containers)
        self.containers.append(container)
        self.links.append((parent, key, index))
        for inner, value in container.items() if type(container) is dict else enumerate(container):
            if type(value) is dict or type(value) is list:
                self._learn(index, inner, value)

    def snapshot(self) -> "Copier":
        other = Copier()
        other.containers, other.links = [list(self.containers[0]), *self.containers[1:]], list(self.links)
        return other
