"""Checks a system prompt and tool definitions."""

from typing import Any

from store import jsontext
from store.errors import InputError
from store.events import Json
from store.formats import FORMATS
from store.formats.parts import object_of


def checked(system: Any, tools: Any, format: str) -> Json:
    """The data of a `config` event."""
    _, data = jsontext.freeze({"system": system or None, "tools": tools or None}, "configure")
    system, tools = data["system"], data["tools"]
    blocks = type(system) is list and all(
        object_of(b).get("type") == "text" and type(b.get("text")) is str for b in system
    )
    if not (system is None or type(system) is str or blocks):
        raise InputError("system must be text or a list of text blocks.")
    if not isinstance(tools, list | None):
        raise InputError("tools must be a list of tool definitions.")
    for n, tool in enumerate(tools or ()):
        if type(tool) is not dict or not ("type" in tool or any(each.read_tool(tool) for each in FORMATS.values())):
            raise InputError(f"tools[{n}] is not a tool definition: it needs a name and an input_schema, or a type.")
    return data | {"format": format}  # type: ignore[no-any-return]


def changed(current: Json, system: Any, tools: Any, format: str) -> Json | None:
    """The data of the `config` event that these arguments call for, if any. `...` keeps what is there."""
    before = [current.get("system"), current.get("tools")]
    after = [before[0] if system is ... else system or None, before[1] if tools is ... else tools or None]
    if after == before:
        return None
    data = checked(after[0], after[1], current.get("format", format) if tools is ... else format)
    return None if jsontext.loads_sendable(jsontext.dumps([data["system"], data["tools"]])) == before else data
