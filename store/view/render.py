"""A view in one provider's format. Each step is rendered, counted and hashed once."""

import copy
import hashlib
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from store import jsontext
from store.events import Event, Json
from store.formats import convert_tools
from store.formats.parts import BOUND, SYSTEM_ROLES, UNTIDY, Format, blank
from store.view import steps
from store.view.copies import Copier
from store.view.repair import Calls, repair
from store.view.steps import Step
from store.view.view import View


class Rendering:
    def __init__(self, format: Format) -> None:
        self.format = format
        self.messages: list[Json] = []
        #: For each step of the view, where its messages end.
        self.ends: list[int] = []
        #: Indexes of the messages that go into the request's system parameter.
        self.hoisted: list[int] = []
        #: The length of each piece of media.
        self.media: list[int] = []
        self._calls = Calls()
        self._copier = Copier()
        self._preamble: tuple[int, bytes] | None = None
        self._totals: tuple[object, list[int]] = (None, [])
        self._hashed = 0
        self._content, self._salts = hashlib.sha256(), hashlib.sha256()

    def snapshot(self) -> "Rendering":
        other = copy.copy(self)
        for name in ("messages", "ends", "hoisted", "media", "_content", "_salts"):
            setattr(other, name, getattr(self, name).copy())
        other._calls = self._calls.copy()
        other._copier = self._copier.snapshot()
        other._totals = (self._totals[0], list(self._totals[1]))
        return other

    def of_step(self, index: int) -> list[Json]:
        return self.messages[self.ends[index - 1] if index else 0 : self.ends[index]]

    def extend(self, view: View, upto: int) -> None:
        format, messages, ends, used = self.format, self.messages, self.ends, self._calls.used
        name, legal, unique = format.NAME, format.legal_id, format.UNIQUE_IDS
        start, rewritten = view.starts.get(name, 0), view.rewritten_in(format)
        # The provider's own compaction stands for everything before it but system and pinned messages.
        pinned = view.pinned() if len(ends) < start else set()
        for step in view.steps[len(ends) : min(start, upto)]:
            if steps.is_system(step) or not pinned.isdisjoint(event.id for event in step.events):
                self._repair(step, view)
            ends.append(len(messages))
        for step in view.steps[len(ends) : upto]:
            first, calls, flags = step.events[0], step.calls, step.flags
            tidy = first.format == name and first.kind != "summary" and first.role not in SYSTEM_ROLES
            if flags and (flags & UNTIDY or (flags & BOUND and first.id <= rewritten)):
                tidy = False
            for id in calls:
                if not legal(id) or (unique and id in used):
                    tidy = False
            if tidy and not step.waiting and (len(calls) < 2 or len(set(calls)) == len(calls)):
                used.update(calls)
                for event in step.events:
                    messages.append(event.message)
            else:
                self._repair(step, view)
            ends.append(len(messages))

    def _repair(self, step: Step, view: View) -> None:
        first = step.events[0]
        native = first.data.get("native") if first.summary else None
        if native and native["format"] == self.format.NAME:
            for inner in steps.grouped([self._as_event(first, message) for message in native["messages"]]):
                self._repair(inner, view)
            return
        stale = bool(step.flags & BOUND) and first.id <= view.rewritten_in(self.format) and first.kind != "native"
        after_user = bool(self.messages) and self.messages[-1].get("role") == "user"
        foreign_system = any(e.role in SYSTEM_ROLES and e.format != self.format.NAME for e in step.events)
        for message in repair(step, self.format, view.edits, stale, self._calls, after_user=after_user):
            leading = len(self.hoisted) == len(self.messages)
            if self.format.SEPARATE_SYSTEM and message["role"] == "system" and (leading or foreign_system):
                self.hoisted.append(len(self.messages))
            self.messages.append(message)
            if step.flags & UNTIDY:
                found = self.format.parts(message)
                self.media += [len(m.url) for part in found for m in (part, *part.media) if m.kind == "media"]

    def _as_event(self, summary: Event, message: Json) -> Event:
        role, name = self.format.role(message), self.format.NAME
        return replace(summary, kind="native", role=role, format=name, message=message, data={})

    def preamble(self, view: View) -> bytes:
        """The system prompt and the tools, as JSON."""
        if self._preamble is None or self._preamble[0] != len(self.hoisted):
            config = view.setting("config")
            given = [config.get("system") or "", *(self.messages[n]["content"] for n in self.hoisted)]
            system: Any
            if all(type(item) is str for item in given):
                system = "\n\n".join(text for text in given if not blank(text))
            else:
                blocks: list[Any] = [
                    b for item in given for b in ([{"type": "text", "text": item}] if type(item) is str else item)
                ]
                system = [block for block in blocks if block["type"] == "text" and not blank(block["text"])]
            tools = convert_tools(config["tools"], config["format"], self.format) if config.get("tools") else None
            self._preamble = (len(self.hoisted), jsontext.dumps([system, tools]))
        return self._preamble[1]

    def request(self, view: View, *, copied: bool = True) -> Json:
        """The parameters of the SDK call. Unless `copied`, they share the view's messages, so the view is spent."""
        messages = self._copier.copy(self.messages) if copied else list(self.messages)
        for index in reversed(self.hoisted):
            del messages[index]
        system, tools = jsontext.loads(self.preamble(view))
        return self.format.request(system, tools, messages, bool(view.setting("cache").get("on")))

    def ends_on_assistant(self) -> bool:
        last = next((m for m in reversed(self.messages) if self.format.role(m) not in SYSTEM_ROLES), None)
        return last is not None and self.format.role(last) == "assistant"

    def totals(self, counter: object, count: Callable[[list[Json]], int]) -> list[int]:
        """The tokens before each step, and after the last."""
        if self._totals[0] is not counter:
            self._totals = (counter, [0])
        totals = self._totals[1]
        for index in range(len(totals) - 1, len(self.ends)):
            messages = self.of_step(index)
            totals.append(totals[-1] + (count(messages) if messages else 0))
        return totals

    def digest(self, view: View) -> str:
        """Keyed by the salts of the events shown. A redaction replaces a salt, so no guess can be tested."""
        for index in range(self._hashed, len(self.ends)):
            for message in self.of_step(index):
                self._content.update(jsontext.dumps(message))
            for event in view.steps[index].events:
                self._salts.update(event.salt)
        self._hashed = len(self.ends)
        salt = view.settings["config"].salt if "config" in view.settings else b""
        cache = b"cache" if view.setting("cache").get("on") else b""
        return hashlib.sha256(
            self._salts.digest() + self._content.digest() + salt + self.preamble(view) + cache
        ).hexdigest()


def render(view: View, format: Format) -> Rendering:
    rendering: Rendering | None = view.renderings.get(format.NAME)
    if rendering is None:
        rendering = view.renderings[format.NAME] = Rendering(format)
    unsettled = bool(view.steps) and view.steps[-1].open
    rendering.extend(view, len(view.steps) - unsettled)
    if unsettled:
        # The last step may yet grow, so what it looks like now is not kept.
        rendering = rendering.snapshot()
        rendering.extend(view, len(view.steps))
    return rendering
