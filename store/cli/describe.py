"""Events and messages in words."""

from store.cli.terminal import counted, fitted, when, width
from store.events import Event
from store.formats import parts_of
from store.formats.parts import Part

_FIXED = {
    "interrupt": "records the open tool calls as interrupted",
    "drop_thinking": "leaves earlier thinking out of the prompt",
}


def parts(event: Event) -> list[Part]:
    if event.summary:
        return [Part("text", event.message["content"])]
    return parts_of(event.message, event.format) if event.message is not None else []


def speaker(event: Event) -> str:
    """Who spoke, or else the kind of event."""
    return voice(event.role or "", parts(event)) if event.kind == "message" else event.kind


def voice(role: str, found: list[Part]) -> str:
    """Anthropic puts a tool's output in the user's role."""
    return "tool" if found and all(part.kind == "result" for part in found) else role


def words(part: Part) -> str:
    if part.kind == "call":
        return f"{part.name}({part.text})"
    if part.kind == "text":
        return part.text
    if part.kind == "result":
        pieces = ("[error]" * part.error, part.text, *map(words, part.media))
        return " ".join(filter(None, pieces)) or "[no output]"
    return f"[{part.name if part.kind != 'thinking' and part.name else part.kind}] {part.text}".rstrip()


def gist(found: list[Part]) -> str:
    """A message's start, which its thinking would otherwise fill."""
    return " ".join(words(part) for part in [part for part in found if part.kind != "thinking"] or found)


def effect(event: Event) -> str:
    """What an event says or does."""
    data, kind = event.data, event.kind
    if kind in ("summary", "trim"):
        how = ", ".join(data[key] for key in ("trigger", "summarizer", "strategy") if data.get(key))
        return f"{'folds' if event.summary else 'trims'} the history before event {event.tail_start_id} ({how})"
    if kind == "prune":
        clipped = sum("keep" in edit for edit in data["outputs"])
        cleared = len(data["outputs"]) - clipped
        done = [f"{verb} {counted(n, 'tool output')}" for verb, n in (("clears", cleared), ("clips", clipped)) if n]
        return f"{' and '.join(done) or 'clears nothing'} ({data.get('trigger')})"
    if kind == "config":
        return f"sets {'the' if data['system'] else 'no'} system prompt and {counted(len(data['tools'] or ()), 'tool')}"
    if kind == "rewind":
        return f"goes back to event {data['to']}"
    if kind in ("undo", "pin", "unpin"):
        return f"{'lifts' if kind == 'undo' else kind + 's'} event {data['event']}"
    if kind == "redaction":
        return f"changes {counted(len(data['events']), 'event')}" + (f": {data['reason']}" if data["reason"] else "")
    if kind == "usage":
        return f"gives the usage of event {data['event']}"
    if kind == "note":
        return f"keeps the agent's own entry ({data['note'].get('type')})"
    if event.message is not None:
        return "[pinned] " * bool(data.get("pin")) + gist(parts(event))
    return _FIXED.get(kind) or data.get("reason") or ", ".join(f"{key}: {value}" for key, value in data.items())


def heading(event: Event, digits: int) -> str:
    """The start of an event's row. Its columns are fixed, so that a log of any length streams."""
    return f"{event.id:>{digits}}  {when(event.created_at)}  {speaker(event):9}  "


def beside(start: str, text: str) -> str:
    return start + fitted(text, max(30, width() - len(start)))
