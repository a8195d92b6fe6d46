"""Folding compacted lines into the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from store.context.ledger import names
from store.context.ledger.calls import Call, aim, complaint, read_call
from store.context.ledger.state import Failure, Name, Quote, State, dump, load
from store.context.ledger.text import sample, shorten
from store.estimate import estimate

REQUEST_START = 128  # characters: enough to recognise a request, and the least that is kept while there is room
REQUEST_LENGTH = 2000

# What one mention says about a name being needed again. The agent's own use says most, and a listing least.
_WEIGHTS = {"call": 1000.0, "user": 1000.0, "assistant": 500.0, "result": 300.0}
_HALF_LIFE = 60  # events
_SCANNED = 48_000  # characters of one line
_TOKENS_PER_NAME = 5  # about what one takes in the notes, so the state holds what they could show at most
_KEPT = 12  # reports, calls, failures and tools
_UNKNOWN_CALL = Call("", "", "")


@dataclass(frozen=True, slots=True)
class Line:
    """One thing said or done in an event. "user" is only ever a real user's words."""

    event: int
    kind: Literal["user", "assistant", "call", "result"]
    text: str
    tool: str = ""
    call: str = ""
    error: bool = False


def update(ledger: dict[str, Any] | None, lines: Sequence[Line], budget: int, fullest: int = 0) -> dict[str, Any]:
    """The ledger with `lines` folded in, holding a little more than notes of `budget` tokens can show.

    The user's words are kept for notes that have grown to `fullest`.
    """
    state = load(ledger)
    _note_requests(state, lines, budget, max(budget, fullest))
    fresh = [line for line in lines if not ledger or line.event > state.through]
    if fresh:
        _advance(state, max(line.event for line in fresh))
    calls: dict[str, Call] = {}
    for line in fresh:
        if line.kind == "call":
            call = calls[line.call] = read_call(line.text)
            _note_call(state, line, call)
        elif line.kind == "result":
            _note_result(state, line, calls.get(line.call, _UNKNOWN_CALL))
        else:
            _note_speech(state, line)
    _forget(state, budget)
    return dump(state)


def _note_requests(state: State, lines: Sequence[Line], budget: int, fullest: int) -> None:
    # Keyed by event, as a request that stayed verbatim may be folded late, or twice.
    parts: dict[int, list[str]] = {}
    for line in lines:
        if line.kind == "user" and line.text.strip():
            parts.setdefault(line.event, []).append(line.text)
    texts = {event: shorten(" ".join(said), REQUEST_LENGTH) for event, said in parts.items()} | dict(state.requests)
    requests = [Quote(*row) for row in sorted(texts.items())]
    # The first request usually states the goal, so it outlives the others. Then the newest.
    kept: list[Quote] = []
    spent = 0
    for event, text in requests[:1] + requests[:0:-1]:
        if len(kept) > 1 and spent > fullest * 3 // 2:
            state.omitted = max(state.omitted, event)
            break
        kept.append(Quote(event, shorten(text, REQUEST_START) if spent > budget // 2 else text))
        spent += estimate(kept[-1].text) + 4
    state.requests = sorted(kept)


def _note_speech(state: State, line: Line) -> None:
    if line.kind == "user":
        state.reports += state.remarks[-1:]
        state.remarks = []
    elif text := shorten(line.text, 400):
        state.remarks.append(Quote(line.event, text))
    _note_names(state, line, line.text, "")


def _note_call(state: State, line: Line, call: Call) -> None:
    tool = shorten(line.tool, 40) or "tool"
    state.tools[tool] = state.tools.get(tool, 0) + 1
    text = f"{tool}: {call.subject}" if call.subject else tool
    state.calls = [quote for quote in state.calls[-_KEPT:] if quote.text != text] + [Quote(line.event, text)]
    _note_names(state, line, call.text, call.file or tool)
    if call.file:
        _mention(state, call.file, _WEIGHTS["call"] * _fading(state.through - line.event), line.event, call.file)


def _note_result(state: State, line: Line, call: Call) -> None:
    tool = shorten(line.tool, 40) or "tool"
    # A later try at the same thing settles an error, or replaces it.
    state.failures = [
        old for old in state.failures[-_KEPT:] if old.tool != tool or aim(old.subject) != aim(call.subject)
    ]
    if (text := complaint(line.text, flagged=line.error)) is not None:
        state.failures.append(Failure(line.event, tool, call.subject, text))
    _note_names(state, line, line.text, call.file or tool)


def _note_names(state: State, line: Line, text: str, source: str) -> None:
    weight = _WEIGHTS[line.kind] * _fading(state.through - line.event)
    for name in names.find(sample(text, _SCANNED)):
        _mention(state, name, weight, line.event, source)


def _mention(state: State, text: str, weight: float, event: int, source: str) -> None:
    if name := state.names.get(text):
        name.weight += weight
        name.last = event
        # A file says more about a name than a tool does, and a file that was worked on heads its own row.
        if name.source != text and (names.is_file(source) or not names.is_file(name.source)):
            name.source = source
    else:
        state.names[text] = Name(text, weight, event, event, source)


def _fading(age: int) -> float:
    return float(0.5 ** (age / _HALF_LIFE))


def _advance(state: State, event: int) -> None:
    fading = _fading(event - state.through)
    for name in state.names.values():
        name.weight *= fading
    state.through = event


def _forget(state: State, budget: int) -> None:
    """Bound every part, and leave the names best first."""
    ranked = sorted(state.names.values(), key=lambda name: (-_worth(name), -name.last))
    state.names = {name.text: name for name in ranked[: budget // _TOKENS_PER_NAME]}
    state.tools = dict(sorted(state.tools.items(), key=lambda row: -row[1])[: 2 * _KEPT])
    state.reports, state.remarks = state.reports[-_KEPT:], state.remarks[-2:]
    state.calls, state.failures = state.calls[-_KEPT:], state.failures[-_KEPT:]


def _worth(name: Name) -> float:
    """How likely the name is to be needed, for each token that it takes."""
    worth = round(name.weight) / (estimate(name.text) + 1)
    if names.is_file(name.source):
        worth *= 4  # an agent goes back to the files it opened, far more than to what a command printed
    if "/" in name.text and name.text != name.source:
        worth /= 2  # most paths that are never opened come from listings
    if names.may_be_prose(name.text):
        worth /= 2
    return worth
