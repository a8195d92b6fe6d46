"""Writes the summary for a plan: a summariser's text if there is one, and the ledger always."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from store import jsontext
from store.context import ledger
from store.context.plan import Plan
from store.context.transcript import escaped, lines, tagged
from store.errors import SummaryError
from store.events import Draft, Json
from store.formats.refusals import overflow
from store.summarizers.request import Written, request

Count = Callable[[str], int]

_HALVINGS = 4


@dataclass(frozen=True)
class Writer:
    """A summariser, and what it is asked."""

    call: Callable[[str], Any]
    #: The most tokens that it is given at once, and the most that it may answer with.
    window: int
    longest: int
    instructions: str | None = None


def summarize(
    plan: Plan, state: Json | None, count: Count, trigger: int, writer: Writer | None = None, most: int = 0
) -> Draft:
    """`state` is the last summary's ledger. `trigger` sets the new one's budget, and `most` caps the whole summary."""
    earlier = plan.view.summary
    previous, prose = earlier.message["content"] if earlier else "", _prose(plan)
    pieces = [(piece, count(piece)) for piece in map(tagged, lines(plan.head, plan.view.edits))]
    history, most = count(previous) + sum(size for _, size in pieces), most or trigger
    state = carried(plan, state, trigger)
    # However little there is to fold, the summary comes out smaller.
    room = min(ledger.wanted(state, trigger, count), most, max(history // 2, count(previous), min(history - 1, 200)))
    facts: Json = {}
    if writer:
        # What the ledger alone recorded since the model last wrote is news to the model.
        current = earlier is not None and earlier.data.get("summarizer") != "offline"
        prose, facts = _fold(writer, pieces, (current and prose) or previous, max(most // 3, 100), count)
        shown, written = prose, count(prose)
        if written >= history:
            raise _failure("the summary is no smaller than the history that it would replace.", facts)
        if written > writer.longest:
            raise _failure(f"the summary has {written:,} tokens, which leaves too little of the budget.", facts)
        room = min(room, history - written - 1, max(most - written, most // 4))
    else:
        # The ledger cannot merge what a model wrote earlier, so that is carried along.
        share = min(room, most * 2 // 3)
        shown = prose if count(prose) <= share else prose[: len(prose) * share // count(prose)] + "…"
        room = min(room, most - count(shown))
    extra = max(0, room - ledger.allowance(trigger))
    notes = ledger.render(state, room, count, progress=not writer, extra=extra) if room > 0 else ""
    text = "\n\n".join(escaped(section) for section in (shown, notes) if section) or "Earlier messages were removed."
    return draft(plan, text, facts | {"prose": prose}, state)


def _failure(reason: str, facts: Json) -> SummaryError:
    error = SummaryError(reason)
    error.facts = facts
    return error


def _prose(plan: Plan) -> str:
    return plan.view.summary.data.get("prose", "") if plan.view.summary else ""


def carried(plan: Plan, earlier: Json | None, trigger: int) -> Json:
    """The ledger after this compaction. It reads outputs as they were appended, not as a prune left them."""
    return ledger.update(earlier, list(lines(plan.head, {})), ledger.allowance(trigger), ledger.fullest(trigger))


def draft(plan: Plan, text: str, data: Json, state: Json) -> Draft:
    message = {"role": "assistant", "content": text}
    body = jsontext.dumps(message)
    return Draft("summary", plan.data() | data, "assistant", None, message, body, plan.tail_start_id, ledger=state)


def _fold(writer: Writer, pieces: list[tuple[str, int]], summary: str, words: int, count: Count) -> tuple[str, Json]:
    """Summarises the pieces in as many chunks as the window needs, each merged with the summary so far."""
    todo, window, halvings = pieces[::-1], writer.window, 0
    usage: Counter[str] = Counter()
    facts: Json = {}
    while todo:
        room = max(window - count(request("", summary, writer.instructions, words)), window // 4, 1)
        chunk = _take(todo, room, count)
        try:
            written = writer.call(request("\n".join(piece for piece, _ in chunk), summary, writer.instructions, words))
        except Exception as error:
            if overflow(error) and halvings < _HALVINGS:
                todo += reversed(chunk)
                window, halvings = min(window, sum(size for _, size in chunk)) // 2, halvings + 1
                continue
            # Someone else's error may quote the transcript or a key, so only its type is repeated.
            ours = isinstance(error, SummaryError)
            raise _failure(str(error) if ours else f"the summariser raised {type(error).__name__}.", facts) from error
        written = written if isinstance(written, Written) else Written(written)
        usage.update(written.usage or {})
        facts = {key: value for key, value in (("model", written.model), ("usage", dict(usage))) if value}
        if written.cut_short:
            raise _failure(f"the summariser did not finish: {written.cut_short}.", facts)
        if not isinstance(written.text, str) or not written.text.strip():
            raise _failure("the summariser returned no text.", facts)
        summary = jsontext.sendable(written.text.strip())
    return summary, facts


def _take(todo: list[tuple[str, int]], room: int, count: Count) -> list[tuple[str, int]]:
    """Removes and returns the next pieces that fit. One that cannot fit alone is split, never skipped."""
    while todo[-1][1] > room and len(todo[-1][0]) > 1:
        text, size = todo.pop()
        length = max(1, len(text) * room * 9 // (size * 10))
        todo += [(text[n : n + length], count(text[n : n + length])) for n in reversed(range(0, len(text), length))]
    chunk = [todo.pop()]
    room -= chunk[0][1]
    while todo and (room := room - todo[-1][1] - 1) >= 0:
        chunk.append(todo.pop())
    return chunk
