"""Plans prunes: which outputs to clear or clip, and the words that take their place."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from store.context.ledger import names
from store.context.size import Sized
from store.events import Draft, Event, Json
from store.formats.media import media_tokens
from store.formats.parts import UNTIDY, Part
from store.view import steps
from store.view.repair import edited
from store.view.view import View

#: An output this small costs little more than its placeholder, so only a prune by hand clears it.
_SMALL = 60
#: A clip leaves at least this many tokens of an output.
_LEAST_CLIP = 50


class Output(NamedTuple):
    step: int
    event: Event
    place: int
    #: As it was appended, and as the prompt has it now.
    part: Part
    shown: Part
    tool: str
    tokens: int


class Prune(NamedTuple):
    draft: Draft
    saved: int


def _outputs(size: Sized) -> Iterator[Output]:
    """Results and media that may be touched, newest first."""
    view, pinned = size.view, size.view.pinned()
    for index in reversed(range(size.prunable_from(), len(view.steps))):
        step = view.steps[index]
        if (step.calls or step.flags & UNTIDY) and pinned.isdisjoint(event.id for event in step.events):
            for event, place, part, call in reversed(list(steps.outputs(step))):
                shown = edited(part, view.edits.get(event.id, {}).get(place))
                if event.kind == "message" and shown.kind != "text":
                    tokens = size.counter.count_text_tokens(shown.text) + sum(map(media_tokens, _media(shown)))
                    yield Output(index, event, place, part, shown, call.name if call else "a tool", tokens)


def _media(part: Part) -> tuple[Part, ...]:
    return (part,) if part.kind == "media" else part.media


def placeholder(tool: str, part: Part, event: int, named: Sequence[str] = ()) -> str:
    media = f" and {len(part.media)} attachment(s)" if part.media else ""
    mentions = f" It mentioned: {', '.join(named)}" if named else ""
    return f"[Output of {tool} cleared ({len(part.text):,} characters{media}). Read event {event} to see it.{mentions}]"


def _edit(output: Output, text: str, keep: tuple[int, int] | None = None) -> Json:
    return {"event": output.event.id, "part": output.place, "text": text} | ({"keep": list(keep)} if keep else {})


def _prune(size: Sized, edits: list[Json], saved: int, trigger: str) -> Prune | None:
    data = {"outputs": edits, "trigger": trigger, "tokens": size.tokens, "budget": size.budget}
    return Prune(Draft("prune", data), saved) if edits else None


def clear_old(size: Sized, trigger: str) -> Prune | None:
    """Walks back through the outputs, spares the newest, and clears the rest in one batch.

    An automatic prune stands in for a compaction, whose ledger would have kept the outputs' file names and ids. So its
    placeholders list them, and where that leaves little saved, the compaction happens instead.
    """
    policy, newest = size.policy, len(size.view.steps) - 1
    room, saved, small = policy.prune_protect, 0, 0 if trigger == "manual" else _SMALL
    edits: list[Json] = []
    visible: set[str] = set()
    for output in _outputs(size):
        if output.part.kind != "result" or output.tool in policy.protected_tools:
            continue
        named = [] if trigger == "manual" else [name for name in names.find(output.shown.text) if name not in visible]
        visible.update(named)
        room -= output.tokens
        # The model has not yet seen what the newest step returned.
        if room < 0 and output.step != newest and output.tokens > small and not _is_cleared(output, size):
            text = placeholder(output.tool, output.part, output.event.id, named)
            if (gain := output.tokens - size.counter.count_text_tokens(text)) > 0:
                edits.append(_edit(output, text))
                saved += gain
    return _prune(size, edits[::-1], saved, trigger)


def _is_cleared(output: Output, size: Sized) -> bool:
    return output.shown.edited and "keep" not in size.view.edits[output.event.id][output.place]


def of_calls(view: View, calls: set[str], text: str | None) -> list[Json]:
    """The edits for a prune that another agent made."""
    return [
        {"event": event.id, "part": place, "text": text or placeholder(call.name if call else "a tool", part, event.id)}
        for step in view.steps
        if not calls.isdisjoint(step.calls)
        for event, place, part, call in steps.outputs(step)
        if part.kind == "result" and part.id in calls
    ]


def clear_media(size: Sized, trigger: str, *, count: int, bytes: int) -> Prune | None:
    """Keeps the newest `count` pieces of media that fit in `bytes`, and puts a line of text in place of the others."""
    edits, saved = [], 0
    for output in _outputs(size):
        if media := _media(output.shown):
            count, bytes = count - len(media), bytes - sum(len(item.url) for item in media)
            if count < 0 or bytes < 0:
                what = f"{len(media)} attachments" if len(media) > 1 else media[0].name.capitalize()
                text = f"[{what} removed to save space. The original is in event {output.event.id}.]"
                edits.append(_edit(output, text, (len(output.part.text), 0) if output.part.kind == "result" else None))
                saved += sum(map(media_tokens, media))
    return _prune(size, edits[::-1], saved, trigger)


def clip(size: Sized, trigger: str, excess: int, *, spare_protected: bool) -> Prune | None:
    """Cuts the middle out of the largest outputs, all down to one size, so as to save `excess` tokens."""
    spared = size.policy.protected_tools if spare_protected else ()
    found = [o for o in _outputs(size) if o.part.kind == "result" and o.tool not in spared and not o.shown.media]
    found = [output for output in found if not _is_cleared(output, size)]
    found.sort(key=lambda output: -output.tokens)
    level = total = 0
    for n, output in enumerate(found, 1):
        total += output.tokens
        level = max((total - excess) // n - _SMALL, _LEAST_CLIP)
        if n == len(found) or level >= found[n].tokens:
            break
    clipped = [output for output in found if output.tokens > level + _SMALL]
    edits = [_clipped(size, output, level) for output in sorted(clipped, key=lambda o: (o.event.id, o.place))]
    return _prune(size, edits, sum(output.tokens - level - _SMALL for output in clipped), trigger)


def _clipped(size: Sized, output: Output, level: int) -> Json:
    text = output.part.text
    length = len(output.shown.text) * level // output.tokens
    for _ in range(4):  # the ends may be denser than the whole
        head, tail = length * 2 // 3, length // 3
        tokens = size.counter.count_text_tokens(text[:head] + text[len(text) - tail :])
        if tokens <= level:
            break
        length = length * level * 19 // (tokens * 20)
    cut = len(text) - head - tail
    marker = (
        f"[Output of {output.tool} clipped: {cut:,} characters cut here. Read event {output.event.id} to see them.]"
    )
    return _edit(output, marker, (head, tail))
