"""Turns a batch of Claude Code's entries into messages, as an import of the whole log would.

A reader's state is not stored. It is rebuilt by reading again from a *restart*: the entry that opened the current step.
So a batch costs its own entries and one step's. Only an entry that points further back, as a branch does, reads more.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from store.api.mirror import Mirror
from store.errors import InputError
from store.events import Json
from store.formats import parts_of
from store.formats.anthropic import problem
from store.formats.parts import object_of
from store.records import Entry, Message, Start, Summary
from store.transcripts import ClaudeCodeReader

#: The types of entry that may become a record.
_SPOKEN = ("user", "assistant", "system", "attachment")


class Restart(NamedTuple):
    """The ids of an entry's note and of its message; zeros for the start of the log."""

    note: int = 0
    message: int = 0


def convert(mirror: Mirror, entries: list[Json], restart: Restart, *, subagent: bool) -> list[Restart]:
    """Stores what new entries say. Returns each one's restart, given that their notes are the next events."""
    opened: dict[int, int] = {}
    if any(entry.get("type") in _SPOKEN for entry in entries):
        resume, earlier = _window(mirror, entries, restart)
        records, positions = _read(earlier + entries, subagent)
        ids = mirror.load(records, resume.message or None)
        opened = {n - len(earlier): ids[position - 1] for n, position in positions.items()}
    restarts = []
    for n in range(len(entries)):
        restart = Restart(mirror.head.id + 1 + n, opened[n]) if n in opened else restart
        restarts.append(restart)
    return restarts


def _window(mirror: Mirror, entries: list[Json], restart: Restart) -> tuple[Restart, list[Json]]:
    """The latest restart after which no entry points to one before it, and the stored entries from there on."""
    earlier: list[Json] = []
    unchecked, last, seen = entries, None, {str(entry.get("uuid")) for entry in entries}
    while True:
        more = [note.data["note"] for note in mirror.notes(restart.note, last)]
        earlier = more + earlier
        seen.update(str(entry.get("uuid")) for entry in more)
        # What a restart itself follows makes no difference to what follows it.
        outside = {uuid for entry in (*unchecked, *more[1:]) for uuid in _references(entry)} - seen
        ids = [id for uuid in outside if (id := mirror.find(uuid))] if restart.note else []
        if not ids or min(ids) >= restart.note:
            return restart, earlier
        unchecked, last = more[:1], restart.note - 1
        restart = Restart(*mirror.pick([min(ids)])[0].data["restart"])


def _references(entry: Json) -> Iterator[str]:
    kept = object_of(object_of(entry.get("compactMetadata")).get("preservedSegment"))
    for uuid in (entry.get("parentUuid"), entry.get("logicalParentUuid"), kept.get("headUuid")):
        if type(uuid) is str:
            yield uuid


def _read(entries: list[Json], subagent: bool) -> tuple[list[Entry], dict[int, int]]:
    """The records; and for each entry that a reader could start from, by index, its message's position."""
    reader, settled, positions = ClaudeCodeReader("mirror"), list[Entry](), {}
    count, compacting = 0, False
    for n, entry in enumerate(entries):
        if entry.get("isSidechain") is True and not subagent:
            continue
        new = _fed(reader, entry | {"isSidechain": False})
        settled += new
        held: list[Any] = reader.pending()
        compacting &= not any(isinstance(record, Summary) for record in new)
        compacting |= entry.get("subtype") == "compact_boundary"
        if len(settled) + len(held) > count and not compacting and _opens_step((held or settled)[-1], len(held)):
            positions[n] = len(settled) + len(held)
        count = len(settled) + len(held)
    return settled + _numbered(reader.pending()), positions


def _fed(reader: ClaudeCodeReader, entry: Json) -> list[Entry]:
    try:
        return _numbered(reader.feed(entry))
    except InputError:
        # The format is the SDK's own and may change. The note is kept, and its children still find their place.
        links = {key: entry.get(key) if type(entry.get(key)) is str else None for key in ("uuid", "parentUuid")}
        return _numbered(reader.feed({"type": "unreadable"} | links))


def _numbered(records: list[Any]) -> list[Entry]:
    return [record for record in records if not isinstance(record, Start)]


def _opens_step(record: Entry, held: int) -> bool:
    if not isinstance(record, Message) or problem(record.message):
        return False
    if record.message["role"] == "assistant":
        return True
    return not held and all(part.kind != "result" for part in parts_of(record.message, "anthropic"))
