"""What the readers of agents' logs share: numbering records, holding back unfinished ones, following parent links."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, TypedDict

from store.records import Config, Message, Prune, Record, Rewind, Start, Summary
from store.transcripts.fields import Json, as_object, at

Numbered = Message | Config | Summary | Prune | Rewind

#: Ids are remembered for between one and two times this many entries, so that memory does not grow with the log.
REMEMBERED = 150_000
#: No real step has this many records; the limit only bounds memory.
MAX_HELD = 1000


class Stamp(TypedDict):
    conversation: str
    time: datetime | None
    where: str


class Thread:
    """One conversation's records, which go to `out` once they can no longer change."""

    def __init__(self, start: Start, out: list[Record]) -> None:
        self.start = start
        self.position = 0
        self.held: list[Message] = []
        self._out = out
        out.append(start)

    def stamp(self, time: datetime | None, where: str) -> Stamp:
        return {"conversation": self.start.conversation, "time": time, "where": where}

    def add(self, record: Numbered) -> None:
        self.release()
        self.position += 1
        self._out.append(record)

    def hold(self, message: Message) -> None:
        self.position += 1
        self.held.append(message)
        if len(self.held) >= MAX_HELD:
            self.release()

    def release(self) -> None:
        self._out.extend(self.held)
        self.held.clear()

    def pending(self) -> list[Record]:
        return [replace(message, unfinished=True) for message in self.held]

    def retitle(self, title: str | None) -> None:
        if title and title != self.start.title:
            self.start = replace(self.start, title=title)
            self._out.append(self.start)

    def go_back(self, to: int, stamp: Stamp) -> None:
        if to != self.position:
            self.add(Rewind(to=to, **stamp))


@dataclass(slots=True)
class Span:
    """The positions that a log entry became. It is empty, with `last` before `first`, if the entry became nothing."""

    conversation: str
    first: int
    last: int


class Links:
    """Where recent entries ended up, by their id in the log."""

    def __init__(self, notes: list[str]) -> None:
        self._recent: dict[str, Span] = {}
        self._older: dict[str, Span] = {}
        self._notes = notes
        self._gaps = 0
        self._first_gap = (0, "")

    def get(self, entry_id: str | None) -> Span | None:
        return (self._recent.get(entry_id) or self._older.get(entry_id)) if entry_id else None

    def put(self, entry_id: str | None, span: Span) -> None:
        if len(self._recent) >= REMEMBERED:
            self._older, self._recent = self._recent, {}
        if entry_id:
            self._recent[entry_id] = span

    def report_gap(self, where: str) -> None:
        if not self._gaps:
            self._first_gap = (len(self._notes), where)
            self._notes.append("")
        self._gaps += 1
        index, first = self._first_gap
        others = f" (and those of {self._gaps - 1} more)" if self._gaps > 1 else ""
        self._notes[index] = f"{first}: this record's parent is missing{others}. Everything is kept, in file order."


class LogReader(ABC):
    """Turns a log into records, one parsed entry at a time.

    The conversation's id is `conversation` if given, else the log's own session id, else `fallback`.
    """

    def __init__(
        self,
        conversation: str | None = None,
        *,
        fallback: str = "imported",
        skipped: Counter[str] | None = None,
        notes: list[str] | None = None,
    ) -> None:
        self.skipped = Counter[str]() if skipped is None else skipped
        self.notes = [] if notes is None else notes
        self._conversation = conversation
        self._fallback = fallback
        self._links = Links(self.notes)
        self._out: list[Record] = []
        self._begin()

    def feed(self, entry: Any, where: str = "entry") -> list[Record]:
        """The records that this entry settles. They will not change."""
        with at(where):
            self._read(as_object(entry), where)
        settled = self._out.copy()
        self._out.clear()
        return settled

    def pending(self) -> list[Record]:
        """The records still held back, marked `unfinished`. Feeding may go on, and will return them in final form."""
        return []

    def _name(self, session: str | None) -> str:
        return self._conversation or session or self._fallback

    @abstractmethod
    def _begin(self) -> None:
        """Sets up the reader's own state."""

    @abstractmethod
    def _read(self, entry: Json, where: str) -> None: ...
