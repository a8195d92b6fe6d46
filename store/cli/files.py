"""The files that commands read and write, where `-` is the standard stream."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO, TextIO

import click

from store.cli.terminal import note
from store.errors import InputError

if TYPE_CHECKING:
    from store.records import Record


def label(path: str) -> str:
    return "stdin" if path == "-" else path


@contextmanager
def reading(path: str) -> Iterator[BinaryIO]:
    if path != "-":
        with open(path, "rb") as file:
            yield file
    elif sys.stdin.isatty():
        raise click.UsageError("Name a file, or pipe one to standard input.", click.get_current_context())
    else:
        yield sys.stdin.buffer


@contextmanager
def transcript(path: str, format: str | None = None) -> Iterator[Iterator["Record"]]:
    """A file's records, for the commands that run it again and store none of it."""
    from store.transcripts import read

    with reading(path) as file:
        source = read(file, label(path), format=format)
        if source.format == "archive":
            raise InputError(f"{label(path)} is an archive. Export the conversation with --format anthropic instead.")
        yield source.records
        for text in source.notes:
            note(text)


@contextmanager
def writing(path: str) -> Iterator[TextIO]:
    """UTF-8 text. A file is private to its owner, and appears only once it is whole."""
    if path == "-":
        stream = io.TextIOWrapper(sys.stdout.buffer, "utf-8", "backslashreplace", newline="\n")
        try:
            yield stream
        finally:
            stream.detach()
    elif os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe, which must not be replaced
        with _text(path) as file:
            yield file
    else:
        yield from _replacing(os.path.realpath(path))


def _text(target: str | int) -> TextIO:
    return open(target, "w", encoding="utf-8", errors="backslashreplace", newline="\n")


def _replacing(target: str) -> Iterator[TextIO]:
    import tempfile

    if os.path.exists(target):
        with open(target, "rb") as old:
            if old.read(16) == b"SQLite format 3\0":
                raise InputError(f"{target} is a database, and will not be overwritten. Name the database with --db.")
    try:
        descriptor, temporary = tempfile.mkstemp(dir=os.path.dirname(target), prefix=".convstore-")
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}.") from None
    try:
        with _text(descriptor) as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, target)
    except BaseException:
        os.unlink(temporary)
        raise
