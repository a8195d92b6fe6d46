"""JSON text that gives back exactly what went in."""

import json
import math
from collections.abc import Mapping
from typing import Any

import msgspec

from store.errors import InputError

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 200

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


def dumps(value: Any) -> bytes:
    """Compact UTF-8 JSON for a value that is known to be plain."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        # A lone surrogate has no UTF-8 form. Python's escape for it is also JSON's.
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def loads(text: str | bytes) -> Any:
    try:
        return _decode(text)
    except msgspec.DecodeError:
        return json.loads(text)  # msgspec refuses lone surrogates


def loads_sendable(text: str | bytes) -> Any:
    """Like `loads`, with U+FFFD for each lone surrogate, since the providers' SDKs crash on them."""
    try:
        return _decode(text)
    except msgspec.DecodeError:
        return _decode(sendable(json.dumps(json.loads(text), ensure_ascii=False)))


def sendable(text: str) -> str:
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def freeze(value: Any, what: str) -> tuple[bytes, Any]:
    """The JSON text of a caller's value and a private copy of it, or an error that names what JSON cannot hold."""
    try:
        text = _encode(value)
        copy = _decode(text)
        # The encoder turns NaN into null and bytes into base64. Only a round trip shows that nothing was lost.
        exact = copy == value and (len(text) < 2 * MAX_DEPTH or _shallow([copy], MAX_DEPTH + 1))
    except (TypeError, ValueError, OverflowError, RecursionError, msgspec.MsgspecError):
        exact = False
    if not exact:
        text = dumps(plain(value, what))
        copy = loads(text)
    if len(text) > MAX_BYTES:
        raise InputError(f"{what} is {len(text) / 2**20:.1f} MB as JSON, over the limit of {MAX_BYTES >> 20} MB.")
    return text, copy


def _shallow(container: Any, levels: int) -> bool:
    for item in container.values() if type(container) is dict else container:
        if (type(item) is dict or type(item) is list) and (levels == 1 or not _shallow(item, levels - 1)):
            return False
    return True


def plain(value: Any, place: str, depth: int = 0) -> Any:
    """A copy made of dicts, lists and scalars. SDK objects become what the SDK would send for them."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)  # the encoder refuses subclasses
    if isinstance(value, int):
        if value.bit_length() > 14_000:
            raise InputError(f"{place} is an integer of over 4,200 digits, which Python will not read back.")
        return int(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise InputError(f"{place} is {value}, which JSON cannot hold.")
        return float(value)
    if depth == MAX_DEPTH:
        raise InputError(f"{place[:60]}... is nested more than {MAX_DEPTH} levels deep, or contains itself.")
    if isinstance(value, list | tuple):
        return [plain(item, f"{place}[{n}]", depth + 1) for n, item in enumerate(value)]
    if hasattr(value, "model_dump"):
        value = _fields(value)
    if not isinstance(value, Mapping):
        raise InputError(f"{place} is of type {type(value).__name__}, which JSON cannot hold.")
    for key in value:
        if not isinstance(key, str):
            raise InputError(f"{place} has a key of type {type(key).__name__}; JSON keys are strings.")
    return {plain(key, place): plain(item, f"{place}.{key[:40]}", depth + 1) for key, item in value.items()}


def _fields(model: Any) -> dict[str, Any]:
    """The fields that the server set, under their wire names, without those that the SDK added for its caller."""
    local = ("parsed", "parsed_arguments", "parsed_output")
    declared = type(model).model_fields
    return {
        (name in declared and declared[name].alias) or name: item
        for name, item in model
        if name not in local and (name in model.model_fields_set or name not in declared)
    }


def strings(value: Any) -> list[str]:
    """Every scalar inside a value, as text."""
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in strings(item)]
    return [] if value is None else [str(value)]


def parsed(text: str) -> Any:
    """The object or array that a string holds, as tool arguments usually do; `None` if it holds anything else."""
    try:
        value = loads_sendable(text)
    except (ValueError, RecursionError, msgspec.MsgspecError):
        return None
    return value if isinstance(value, dict | list) and _shallow(value, MAX_DEPTH - 5) else None
