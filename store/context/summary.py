"""Writes the summary for a plan: a summariser's text if there is one, and the ledger always."""

from collections import Counter
from collections.abc import Callable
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
Summarizer = Callable[[str], Any]

_HALVINGS = 4


def summarize(
    plan: Plan, count: Count, trigger: int, summarizer: Summarizer | None, window: int, instructions: str | None = None
) -> Draft:
    """`trigger` sets the ledger's budget, and `window` is the most that the summariser is given at once."""
    earlier = plan.view.summary
    previous = earlier.message["content"] if earlier else ""
    pieces = [tagged(line) for line in lines(plan.head, plan.view.edits)]
    sizes = [count(piece) for piece in pieces]
    history = count(previous) + sum(sizes)
    # However little there is to fold, the summary comes out smaller.
    room = min(ledger.allowance(trigger), max(history // 2, count(previous), min(history - 1, 200)))
    data: Json = {"instructions": instructions} if instructions else {}
    if summarizer:
        prose, facts = _fold(summarizer, pieces, sizes, _prose(plan) or previous, window, instructions, count)
        data |= facts
        if count(prose) >= history:
            raise SummaryError("the summary is no smaller than the history that it would replace.")
        room = min(room, history - count(prose) - 1)
    else:
        # The ledger cannot merge what a model wrote earlier, so that is carried along.
        prose = _prose(plan)
        prose = prose if count(prose) <= room else prose[: len(prose) * room // count(prose)] + "…"
    state = carried(plan, trigger)
    notes = ledger.render(state, room, count, progress=not summarizer) if room > 0 else ""
    text = "\n\n".join(escaped(section) for section in (prose, notes) if section) or "Nothing was said."
    return draft(plan, text, data | {"ledger": state, "prose": prose})


def _prose(plan: Plan) -> str:
    return plan.view.summary.data.get("prose", "") if plan.view.summary else ""


def carried(plan: Plan, trigger: int) -> Json:
    """The ledger after this compaction. It reads outputs as they were appended, not as a prune left them."""
    earlier = plan.view.summary.data.get("ledger") if plan.view.summary else None
    return ledger.update(earlier, list(lines(plan.head, {})), ledger.allowance(trigger))


def draft(plan: Plan, text: str, data: Json) -> Draft:
    message = {"role": "assistant", "content": text}
    return Draft("summary", plan.data() | data, "assistant", None, message, jsontext.dumps(message), plan.tail_start_id)


def _fold(
    summarizer: Summarizer,
    pieces: list[str],
    sizes: list[int],
    summary: str,
    window: int,
    instructions: str | None,
    count: Count,
) -> tuple[str, Json]:
    """Summarises the pieces in as many chunks as the window needs, each merged with the summary so far."""
    todo = list(zip(pieces, sizes, strict=True))[::-1]
    usage: Counter[str] = Counter()
    facts: Json = {}
    halvings = 0
    while todo:
        room = max(window - count(request("", summary, instructions)), window // 4, 1)
        chunk = _take(todo, room, count)
        try:
            written = summarizer(request("\n".join(piece for piece, _ in chunk), summary, instructions))
            if isinstance(written, Written):
                usage.update(written.usage or {})
                facts = {"model": written.model, "usage": dict(usage)} if usage else {}
                written = written.finished()
            if not isinstance(written, str) or not written.strip():
                raise SummaryError("the summariser returned no text.")
        except Exception as error:
            if overflow(error) and halvings < _HALVINGS:
                todo += reversed(chunk)
                window, halvings = min(window, sum(size for _, size in chunk)) // 2, halvings + 1
                continue
            # Someone else's error may quote the transcript or a key, so only its type is repeated.
            failure = SummaryError(
                str(error) if isinstance(error, SummaryError) else f"the summariser raised {type(error).__name__}."
            )
            failure.facts = facts
            raise failure from error
        summary = jsontext.sendable(written.strip())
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
