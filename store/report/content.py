"""What events and the steps of prompts say, in the form that the page reads. Each text is held once."""

import json
from collections import defaultdict, deque
from collections.abc import Iterable

from store import formats, jsontext
from store.events import Event, Json
from store.formats.parts import Format, Part, split_data_url
from store.view import steps
from store.view.repair import INTERRUPTED, edited
from store.view.steps import Step
from store.view.view import View

#: The form of a step that the provider's own compaction stands for.
NOTHING = 0
#: SVG is left out, since it is a document and not just pixels.
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_FACTS = ("model", "usage", "trigger", "summarizer", "strategy", "reason", "to", "event", "window", "on")


class Content:
    def __init__(self) -> None:
        #: Each distinct text, with its index.
        self.texts: dict[str, int] = {}
        #: Each way in which a step has appeared in a prompt.
        self.forms: list[Json] = [{"marks": [], "messages": []}]
        self._known: dict[tuple[object, ...], int] = {}
        self._tools: dict[str, str] = {}

    def event(self, event: Event) -> Json:
        """Events must come in order, so that a result is named after its call."""
        shown: Json = {"kind": event.kind, "time": event.micros // 1000, "parts": self._parts(_said(event))}
        shown |= {name: event.data[name] for name in _FACTS if name in event.data}
        if event.role:
            shown["role"] = event.role
        if event.synthetic:
            shown["synthetic"] = True
        if event.kind == "prune":
            shown["outputs"] = [[edit["event"], _mark_of([edit])] for edit in event.data["outputs"]]
        if event.kind == "redaction":
            shown["redacted"] = [id for id, _ in event.data["events"]]
        if "native" in event.data:
            shown["native"] = True
        return shown

    def form(self, step: Step, messages: list[Json], view: View, format: Format, pinned: set[int]) -> int:
        """The index of a step as a prompt has it, where `messages` is its rendering."""
        pin = any(event.id in pinned for event in step.events)
        marks = {event.id: _mark(event, view, pin) for event in step.events}
        key = (*marks.items(), hash(jsontext.dumps(messages)))
        if key not in self._known:
            self._known[key] = len(self.forms)
            self.forms.append(self._form(step, [(format.role(m), format.parts(m)) for m in messages], view, marks))
        return self._known[key]

    def _form(self, step: Step, sent: list[tuple[str, list[Part]]], view: View, marks: dict[int, str]) -> Json:
        """Repair moves and merges parts, so each message is traced back to its event by what it says."""
        thinks = any(part.kind == "thinking" for _, parts in sent for part in parts)
        sources: dict[tuple[bool, str], deque[int]] = defaultdict(deque)
        for event in step.events:
            found = steps.parts(event)
            if not sent or not (thinks or any(part.kind != "thinking" for part in found)):
                marks[event.id] = "omitted"
                continue
            for n, part in enumerate(found):
                sources[_trace(edited(part, view.edits.get(event.id, {}).get(n)))].append(event.id)
        messages = []
        for role, parts in sent:
            ids = [sources[_trace(part)].popleft() for part in parts if sources[_trace(part)]]
            id = ids[0] if ids else step.id
            added = not ids and any(part.text == INTERRUPTED for part in parts)
            mark = "added" if added else next((marks[i] for i in ids if marks[i] != "kept"), marks[id])
            messages.append({"id": id, "role": role, "mark": mark, "parts": self._parts(parts)})
        return {"marks": list(marks.items()), "messages": messages}

    def _parts(self, parts: Iterable[Part | tuple[str, str]]) -> list[list[str | int]]:
        """Each as [kind, name, index of its text]."""
        shown: list[tuple[str, str, str]] = []
        for part in parts:
            if isinstance(part, tuple):
                shown.append((part[0], "", part[1]))
            else:
                shown += map(self._part, (part, *part.media))
        return [[kind, name, self.texts.setdefault(text, len(self.texts))] for kind, name, text in shown]

    def _part(self, part: Part) -> tuple[str, str, str]:
        if part.kind == "media":
            if inline := split_data_url(part.url):
                picture = inline[0] in _PICTURES
                return ("picture", part.name, part.url) if picture else ("media", part.name, inline[0])
            return "media", part.name, part.url
        if part.kind == "call":
            self._tools[part.id] = part.name
            return "call", part.name, readable(part.text)
        if part.kind == "result":
            return "error" if part.error else "result", self._tools.get(part.id, ""), part.text
        return part.kind, part.name, part.text


def readable(arguments: str) -> str:
    """A line for each argument. JSON's escapes would hide code and Chinese from the eye and from search."""
    parsed = jsontext.parsed(arguments)
    if not isinstance(parsed, dict):
        return arguments
    values = (value if isinstance(value, str) else jsontext.dumps(value).decode() for value in parsed.values())
    return "\n".join(f"{name}: {value}" for name, value in zip(parsed, values, strict=True))


def _said(event: Event) -> list[Part | tuple[str, str]]:
    if event.kind == "config":
        system, tools = event.data.get("system") or "", event.data.get("tools")
        system = system if isinstance(system, str) else "\n\n".join(block["text"] for block in system)
        texts = {"system": system, "tools": json.dumps(tools, indent=2, ensure_ascii=False) if tools else ""}
        return [(kind, text) for kind, text in texts.items() if text]
    return [] if event.message is None else list(formats.parts_of(event.message, event.format or formats.DEFAULT))


def _trace(part: Part) -> tuple[bool, str]:
    return part.kind == "result", part.text


def _mark(event: Event, view: View, pinned: bool) -> str:
    if event.kind in ("summary", "trim"):
        return "summary" if event.summary else "added"
    if event.id in view.edits:
        return _mark_of(view.edits[event.id].values())
    return "pinned" if pinned else "kept"


def _mark_of(edits: Iterable[Json]) -> str:
    return "clipped" if all("keep" in edit for edit in edits) else "cleared"
