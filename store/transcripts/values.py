"""Bytes to JSON values, a chunk at a time, however they are spread over lines."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

from store.errors import InputError

MAX_BYTES = 64 * 1024 * 1024
MAX_DEPTH = 200
CHUNK = 256 * 1024

_SPACE = re.compile(r"[ \t\r\n]*")
# What is left where the parser gave up, if the text merely stops: part of a literal, a number or an escape.
_STUB = re.compile(r"[\w\\.+-]{0,12}\s*\Z")
# Not msgspec: it refuses lone surrogates, and cannot say where a value ends.
_decode = json.JSONDecoder().raw_decode


class Value(NamedTuple):
    line: int
    data: Any
    #: For the file's first value, the line of each of its messages.
    lines: Sequence[int] = ()


class _Torn(InputError):
    """The file stops inside a value."""


def values(file: BinaryIO, name: str, notes: list[str]) -> Iterator[Value]:
    """The top-level values. A last one that was cut short becomes a note, unless it is the only one."""
    scanner = _Scanner(file, name)
    if not scanner.peek():
        raise InputError(f"{name} is empty.")
    value = scanner.document()
    yield value
    while True:
        one_per_line = scanner.line == value.line
        if scanner.peek() not in ("{", "["):
            break
        line = scanner.line
        try:
            value = Value(line, scanner.value())
        except _Torn:
            # A line torn just after a colon or bracket swallows the good lines below it.
            if one_per_line and "\n" in scanner.rest().rstrip():
                raise scanner.error("this record is cut short") from None
            notes.append(f"{name}, line {line}: the last record is cut short, and was left out.")
            return
        yield value
    if scanner.peek():
        raise scanner.error(f"expected a JSON object, found {scanner.rest()[:20].splitlines()[0]!r}")


def whole_values(file: BinaryIO, name: str) -> list[Any]:
    """The values of a file that must be complete. A list stands for its items."""
    notes: list[str] = []
    found = [value.data for value in values(file, name, notes)]
    if notes:
        raise InputError(f"{name} ends in the middle of a value.")
    return [item for data in found for item in (data if isinstance(data, list) else [data])]


class _Scanner:
    def __init__(self, file: BinaryIO, name: str) -> None:
        self.line = 1
        self._file = file
        self._name = name
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")()
        self._text = ""
        self._at = 0

    def error(self, problem: str) -> InputError:
        return InputError(f"{self._name}, line {self.line}: {problem}.")

    def rest(self) -> str:
        return self._text[self._at :]

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._advance(space.end())
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def document(self) -> Value:
        """Like `value`, but message by message: a whole conversation may be larger than one record."""
        line = self.line
        lines: list[int] = []
        if self.peek() == "[":
            return Value(line, self._array(lines), lines)
        if self.peek() != "{":
            raise self.error(f"expected a JSON object or list, found {self.rest()[:20]!r}")
        members = {}
        for _ in self._elements("}"):
            if self.peek() != '"':
                raise self._unexpected("a key in double quotes", line)
            key = self.value()
            if self.peek() != ":":
                raise self._unexpected("':'", line)
            self._at += 1
            is_history = self.peek() == "[" and key in ("messages", "input")
            members[key] = self._array(lines) if is_history else self.value()
        return Value(line, members, lines)

    def value(self) -> Any:
        while True:
            try:
                data, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if not (error.msg.startswith("Unterminated") or _STUB.match(self._text, error.pos)):
                    raise self._invalid(error) from None
                self._check_size(len(self._text))
                if not self._read_more():
                    raise _Torn(f"{self._name}, line {self.line}: the file ends in the middle of a value.") from None
            except RecursionError:
                raise self._too_deep() from None
            except ValueError:
                raise self.error("a number has more digits than Python will read") from None
            else:
                # A number near the end of the chunk may go on in the next.
                if end + 2 < len(self._text) or not self._read_more():
                    break
        self._check_size(end)
        brackets = self._text.count("{", self._at, end) + self._text.count("[", self._at, end)
        if brackets > MAX_DEPTH and _is_too_deep(data):
            raise self._too_deep()
        self._advance(end)
        return data

    def _array(self, lines: list[int]) -> list[Any]:
        items = []
        for _ in self._elements("]"):
            lines.append(self.line)
            items.append(self.value())
        return items

    def _elements(self, closer: str) -> Iterator[None]:
        """Stops at the start of each element of the list or object that opens here."""
        opened = self.line
        self._at += 1
        if self.peek() != closer:
            yield
            while self.peek() == ",":
                self._at += 1
                if self.peek() == closer:
                    raise self.error(f"not valid JSON: a trailing comma before '{closer}'")
                yield
        if self.peek() != closer:
            raise self._unexpected(f"',' or '{closer}'", opened)
        self._at += 1

    def _advance(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        # Doubling keeps the repeated attempts at one long value linear in its length.
        unread = len(self._text) - self._at
        chunk = self._file.read(max(CHUNK, min(unread, MAX_BYTES + CHUNK - unread)))
        if not chunk:
            return False
        try:
            self._text = self.rest() + self._decoder.decode(chunk)
        except UnicodeDecodeError as error:
            self.line += self.rest().count("\n") + error.object.count(b"\n", 0, error.start)
            raise self.error("not UTF-8 text. If it is UTF-16 or another encoding, save it as UTF-8") from None
        self._at = 0
        return True

    def _check_size(self, end: int) -> None:
        length = end - self._at
        # A character takes at most four bytes, so short records need no encoding.
        if length * 4 > MAX_BYTES and (length > MAX_BYTES or len(self._text[self._at : end].encode()) > MAX_BYTES):
            raise self.error(f"this record is larger than the limit of {MAX_BYTES >> 20} MB")

    def _too_deep(self) -> InputError:
        return self.error(f"this record is nested deeper than the limit of {MAX_DEPTH} levels")

    def _invalid(self, error: json.JSONDecodeError) -> InputError:
        line = self.line + self._text.count("\n", self._at, error.pos)
        place = "" if line == self.line else f" on line {line}"
        found = self._text[error.pos : error.pos + 20]
        return self.error(f"not valid JSON: {error.msg.removesuffix(' at').lower()} at {found!r}{place}")

    def _unexpected(self, wanted: str, opened: int) -> InputError:
        found = repr(self.rest()[:20]) if self.peek() else "the end of the file"
        start = "" if opened == self.line else f", in the value that starts on line {opened}"
        return self.error(f"not valid JSON: expected {wanted}, found {found}{start}")


def _is_too_deep(data: Any) -> bool:
    level = [data] if isinstance(data, dict | list) else []
    for _ in range(MAX_DEPTH):
        if not level:
            break
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    return bool(level)
