"""Turns one step, however untidy and in whatever format, into messages that a provider accepts.

Old replies are replayed against digests of what this produces, so its words and rules can never change.
"""

import re
from dataclasses import dataclass, field

from msgspec.structs import replace

from store.events import Event, Json
from store.formats.parts import Format, Part, blank, omitted
from store.view import steps
from store.view.steps import Step

INTERRUPTED = "[Interrupted: no result was recorded. The tool may or may not have run.]"
_ORPHAN = "[Output of tool call {}, which had no open call to answer. It is not from the user.]\n{}"

#: Parts to write, and the event they came from if that is in the target format.
Piece = tuple[Event | None, str, list[Part]]


@dataclass
class Calls:
    """What the steps so far mean for the calls of the next."""

    used: set[str] = field(default_factory=set)
    #: Calls that may get more results, by original id, with the id they were sent under.
    running: dict[str, str] = field(default_factory=dict)
    #: Server-side calls, likewise.
    served: dict[str, str] = field(default_factory=dict)
    #: The types of server-side result sent so far, which text may cite.
    sources: set[str] = field(default_factory=set)

    def copy(self) -> "Calls":
        return Calls(set(self.used), dict(self.running), dict(self.served), set(self.sources))


def repair(
    step: Step, target: Format, edits: dict[int, dict[int, Json]], stale: bool, calls: Calls, *, after_user: bool
) -> list[Json]:
    """The reply, then a result for each of its calls, then anything else that was said."""
    pieces: list[Piece] = []
    for event in step.events:
        native = event.format == target.NAME
        found = [edited(part, edits.get(event.id, {}).get(n)) for n, part in enumerate(steps.parts(event))]
        usable = [p for part in found if (p := _usable(part, event, native, stale))]
        usable = [_served(part, event, step, target, calls) for part in usable]
        pieces.append((event if native else None, event.role or "user", usable))
    reply = [piece for piece in pieces if piece[1] == "assistant"]
    _drop_trailing_thinking(reply)
    answers, rest = _pair(step, reply, pieces[len(reply) :], target, calls, may_answer=bool(reply) or not after_user)
    if answers and rest and answers[-1][0] is not None and answers[-1][0] is rest[0][0] and not target.WHOLE_REPLIES:
        answers[-1][2].extend(rest.pop(0)[2])
    return [
        message
        for event, role, parts in (*_merged(reply, target), *_merged(answers, target), *rest)
        if parts
        for message in target.write(role, parts, event.message if event else None, stale)
    ]


def edited(part: Part, edit: Json | None) -> Part:
    """A part as a prune left it. A clip names lengths and not words, so a redaction has no fragment to chase."""
    if edit is None:
        return part
    if part.kind != "result":
        return Part("text", edit["text"])
    head, tail = edit.get("keep", (0, 0))
    pieces = (part.text[:head], edit["text"], part.text[-tail:] if tail else "")
    return replace(part, text="\n".join(piece for piece in pieces if piece), media=(), edited=True)


def _usable(part: Part, event: Event, native: bool, stale: bool) -> Part | None:
    if part.kind == "thinking":
        return part if native and not stale else None
    if not native:
        if part.kind == "other":
            part = Part("text", part.text)
        elif part.kind == "media" and event.role not in ("user", "tool"):
            part = Part("text", omitted(part))
        else:
            part = _neutral(part)
    return None if part.kind == "text" and blank(part.text) else part


def _neutral(part: Part) -> Part:
    return replace(part, raw=None, running=False, rigid=False, answer=None, media=tuple(map(_neutral, part.media)))


def _served(part: Part, event: Event, step: Step, target: Format, calls: Calls) -> Part:
    """A server-side call under a legal id, or its result under the same. What cannot be paired becomes text."""
    if not part.link:
        unfounded = part.kind == "text" and part.name and part.name not in calls.sources
        return Part("text", part.text) if unfounded else part
    if part.running:
        if event.role != "assistant":
            return Part("text", part.text)
        calls.served[part.id] = _free_id(part, step, target, calls.used)
    elif part.id in calls.served:
        calls.sources.add(part.name)
    else:
        return Part("text", _ORPHAN.format(part.id, part.text))
    return replace(part, id=calls.served[part.id])


def _drop_trailing_thinking(reply: list[Piece]) -> None:
    for _, _, parts in reversed(reply):
        while parts and parts[-1].kind == "thinking":
            parts.pop()
        if parts:
            return


def _pair(
    step: Step, reply: list[Piece], others: list[Piece], target: Format, calls: Calls, *, may_answer: bool
) -> tuple[list[Piece], list[Piece]]:
    """Gives each call a legal id and exactly one result. Returns the results, and what else the others hold."""
    taken = calls.used if target.UNIQUE_IDS else set()
    waiting: dict[str, list[tuple[list[Part], int]]] = {}
    for _, _, parts in reply:
        for n, part in enumerate(parts):
            if part.kind == "call":
                waiting.setdefault(part.id, []).append((parts, n))
                parts[n] = replace(part, id=_free_id(part, step, target, taken))
    answers: list[Piece] = []
    rest: list[Piece] = []
    for event, role, parts in others:
        results, said = [], []
        for part in parts:
            if part.kind != "result":
                said.append(part)
                continue
            if waiting.get(part.id):
                result = _answering(*waiting[part.id].pop(0), part)
            elif event and may_answer and part.id in calls.running:
                result = replace(part, id=calls.running.pop(part.id))
            else:
                said += [Part("text", _ORPHAN.format(part.id, part.text)), *part.media]
                continue
            results.append(result)
            if part.running:
                calls.running[part.id] = result.id
        if results:
            answers.append((event, "tool", results))
        if said:
            rest.append((event, role, said))
    interrupted = Part("result", INTERRUPTED, error=True)
    if missing := [_answering(parts, n, interrupted) for found in waiting.values() for parts, n in found]:
        answers.append((None, "tool", missing))
    return answers, rest


def _free_id(call: Part, step: Step, target: Format, taken: set[str]) -> str:
    """The call's own id if the provider takes it; else one that depends only on the prompt so far."""
    id, n = call.id, 0
    # OpenAI limits the length of ids, but local servers that share its format hand out longer ones.
    legal = target.legal_id(id) or (id and call.raw and not target.UNIQUE_IDS)
    while not legal or id in taken:
        n += 1
        id, legal = f"{re.sub(r'[^a-zA-Z0-9_-]', '_', call.id)[:24] or 'call'}_{step.id}_{n}", True
    taken.add(id)
    return id


def _answering(parts: list[Part], n: int, result: Part) -> Part:
    call = parts[n]
    if call.rigid != result.rigid or (call.rigid and result.edited):
        parts[n], result = _neutral(call), _neutral(result)
    elif call.answer and result.raw is None:
        result = replace(result, raw=call.answer, edited=True)
    return replace(result, id=call.id)


def _merged(pieces: list[Piece], target: Format) -> list[Piece]:
    merged: list[Piece] = []
    for event, role, parts in pieces:
        if merged and (target.WHOLE_REPLIES or (event is None and merged[-1][0] is None)):
            merged[-1][2].extend(parts)
        elif parts:
            merged.append((event, role, list(parts)))
    return merged
