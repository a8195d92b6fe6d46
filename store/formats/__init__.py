"""One module for each provider: what is in this message, and how to write one."""

from typing import Any

from store.errors import InputError
from store.events import Json
from store.formats import anthropic, openai_chat, openai_responses
from store.formats.parts import Format, Part

FORMATS: dict[Any, Format] = {
    anthropic.NAME: anthropic,
    openai_chat.NAME: openai_chat,
    openai_responses.NAME: openai_responses,
}
DEFAULT = anthropic.NAME


def named(name: str) -> Format:
    try:
        return FORMATS[name]
    except (KeyError, TypeError):
        raise InputError(f"unknown format {name!r}. Choose one of {', '.join(FORMATS)}.") from None


def fitting(message: Any) -> Format | None:
    """The first format that a message is valid in."""
    return next((f for f in FORMATS.values() if isinstance(message, dict) and not f.problem(message)), None)


def check(message: Any, format: Format, what: str) -> None:
    if type(message) is not dict:
        raise InputError(
            f"{what} must be an object such as {{'role': 'user', 'content': '...'}}, not {type(message).__name__}."
        )
    if problem := format.problem(message):
        other = fitting(message)
        advice = f" It is in the {other.NAME} format: pass that as the format." if other else ""
        raise InputError(f"{what} is not a valid {format.NAME} message: {problem}.{advice}")


def detect(message: Any) -> Format:
    """The format of a message in a plain list. Where several fit, they read it alike."""
    format = fitting(message)
    if format is None:
        raise InputError(f"this is not a message in any of the formats {', '.join(FORMATS)}.")
    return format


def parts_of(message: Json, format: str | None = None) -> list[Part]:
    return (FORMATS[format] if format else detect(message)).parts(message)


def convert_tools(tools: list[Json], source: str, target: Format) -> list[Json]:
    """Tool definitions in the target's form. A provider's built-in tools mean nothing to another, and are left out."""
    converted = []
    for tool in tools:
        reader, read = next(
            ((f, read) for f in FORMATS.values() if (read := f.read_tool(tool))), (FORMATS[source], None)
        )
        if reader is target:
            converted.append(tool)
        elif read:
            converted.append(target.write_tool(read))
    return converted
