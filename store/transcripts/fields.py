"""Checked access to parsed JSON, so that a record of the wrong shape is an `InputError` and never a crash."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, TypeVar

from store.errors import InputError

Json = dict[str, Any]
T = TypeVar("T")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAMES = {
    dict: "an object",
    list: "a list",
    str: "text",
    int: "a whole number",
    float: "a decimal number",
    bool: "true or false",
    type(None): "null",
}


@contextmanager
def at(where: str) -> Iterator[None]:
    """Puts the place in front of the errors raised by this module."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def as_object(value: Any, what: str = "a record") -> Json:
    if not isinstance(value, dict):
        raise InputError(f"{what} must be an object, not {_name(value)}.")
    return value


def optional(source: Json, key: str, kind: type[T]) -> T | None:
    value = source.get(key)
    if value is None:
        check_spelling(source, key)
    elif type(value) is not kind:
        raise InputError(f"{key!r} must be {_NAMES[kind]}, not {_name(value)}.")
    return value


def required(source: Json, key: str, kind: type[T]) -> T:
    value = optional(source, key, kind)
    if value is None:
        raise InputError(f"{key!r} is missing.")
    return value


def child(source: Json, *path: str) -> Json:
    """The object at that path, or an empty one."""
    for key in path:
        source = optional(source, key, dict) or {}
    return source


def objects(source: Json, key: str) -> list[Json]:
    return [as_object(item, f"each item of {key!r}") for item in optional(source, key, list) or []]


def content(source: Json, key: str = "content") -> list[Json]:
    """Content as blocks, whether it was written as text or as a list."""
    text = source.get(key)
    return [{"type": "text", "text": text}] if isinstance(text, str) else objects(source, key)


def count(source: Json, key: str) -> int:
    value = source.get(key)
    # Tools such as pandas write 12 back as 12.0.
    return int(value) if isinstance(value, float) and value.is_integer() else optional(source, key, int) or 0


def moment(source: Json, key: str) -> datetime | None:
    """A time in ISO 8601, or in milliseconds or seconds since 1970."""
    value = source.get(key)
    if value is None:
        check_spelling(source, key)
        return None
    try:
        if not isinstance(value, str):
            # As milliseconds, a number of ten digits would fall in the first months of 1970.
            return _EPOCH + timedelta(milliseconds=value * 1000 if 10**9 <= value < 10**10 else value)
        time = datetime.fromisoformat(value)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{key!r} must be an ISO 8601 time or milliseconds since 1970, not {value!r:.40}.") from None


def check_spelling(source: Json, *keys: str) -> None:
    """Refuses `parent_uuid` for `parentUuid`: taking the key as absent would misread the record without a word."""
    for key in keys:
        if key not in source and (other := _respelled(tuple(source), key)):
            raise InputError(f"found the key {other!r} where {key!r} belongs. Keys must keep their original spelling.")


@lru_cache(maxsize=1024)
def _respelled(keys: tuple[str, ...], wanted: str) -> str | None:
    return next((key for key in keys if _fold(key) == _fold(wanted)), None)


def _fold(key: str) -> str:
    # A leading underscore makes another key, such as a database's `_id`.
    return key[:1].lower() + key[1:].lower().replace("_", "").replace("-", "").replace(" ", "")


def _name(value: Any) -> str:
    return _NAMES.get(type(value), type(value).__name__)
