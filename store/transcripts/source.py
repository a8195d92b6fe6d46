"""A file, opened as a stream of records."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, BinaryIO

from store.errors import InputError
from store.records import Message, Record
from store.transcripts.claude_code import ClaudeCodeReader
from store.transcripts.codex import CodexReader
from store.transcripts.detect import FORMATS, detect
from store.transcripts.logs import LogReader
from store.transcripts.opencode import read_opencode
from store.transcripts.pi import PiReader
from store.transcripts.plain import read_plain
from store.transcripts.values import Value, values

_READERS: dict[str, type[LogReader]] = {"claude-code": ClaudeCodeReader, "codex": CodexReader, "pi": PiReader}


@dataclass(slots=True)
class Source:
    """What a file holds. `skipped` and `notes` fill up as `records` or `values` is consumed."""

    format: str
    #: The messages are plain text, which other providers' formats would fit too.
    ambiguous: bool = False
    #: Empty for an archive.
    records: Iterator[Record] = field(default_factory=lambda: iter(()))
    #: For an archive only: each JSON value after its line number, header included.
    values: Iterator[tuple[int, Any]] = field(default_factory=lambda: iter(()))
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)


def read(
    file: BinaryIO, name: str, *, format: str | None = None, conversation: str | None = None, stem: str | None = None
) -> Source:
    """Recognises the file and reads it lazily. It need not be seekable, and must stay open until it has been read.

    `name` appears in errors. `stem`, by default the name's, is the conversation's id where the file has none.
    """
    if format is not None and format not in FORMATS:
        raise InputError(f"unknown format {format!r}. The formats are {', '.join(FORMATS)}.")
    notes: list[str] = []
    stream = values(file, name, notes)
    found, ambiguous, stream = (format, False, stream) if format else detect(stream, name)
    source = Source(found, ambiguous, notes=notes)
    path = PurePath(name)
    stem = stem or path.stem
    if found == "archive":
        source.values = _entries(stream)
    elif found == "opencode":
        source.records = _exports(stream, name, conversation, stem, source)
    elif found in _READERS:
        reader = _READERS[found](conversation, fallback=stem, skipped=source.skipped, notes=notes)
        source.records = _log(reader, stream, name)
    else:
        # A JSON Lines file of one conversation may gain a second, and the first must keep its id.
        numbered = not conversation and path.suffix.lower() in (".jsonl", ".ndjson")
        base = conversation or stem
        source.records = read_plain(
            stream, name, base, found, forced=bool(format), numbered=numbered, skipped=source.skipped
        )
    return source


def _entries(stream: Iterator[Value]) -> Iterator[tuple[int, Any]]:
    """A log's entries, also when `jq --slurp` has made one list of them."""
    for value in stream:
        if value.lines and isinstance(value.data, list):
            yield from zip(value.lines, value.data, strict=True)
        else:
            yield value.line, value.data


def _log(reader: LogReader, stream: Iterator[Value], name: str) -> Iterator[Record]:
    spoken = False
    for line, entry in _entries(stream):
        for record in reader.feed(entry, f"{name}, line {line}"):
            spoken = spoken or isinstance(record, Message)
            yield record
    pending = reader.pending()
    if not (spoken or pending):
        reader.notes.append(f"{name} holds no messages in this format.")
    yield from pending


def _exports(
    stream: Iterator[Value], name: str, conversation: str | None, stem: str, source: Source
) -> Iterator[Record]:
    for number, value in enumerate(stream, 1):
        suffix = f"-{number}" if number > 1 else ""
        chosen = conversation and conversation + suffix
        yield from read_opencode(value, name, chosen, stem + suffix, source.skipped, source.notes)
