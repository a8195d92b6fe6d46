"""Groups messages into steps, which are never split: a reply with all its results, or any other message alone."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from store.events import Event
from store.formats import FORMATS
from store.formats.parts import SYSTEM_ROLES, UNFINISHED, UNTIDY, Part


class Step(Struct, gc=False):
    #: In log order. Messages that arrived while calls were unanswered are here too, and are sent after the results.
    events: list[Event]
    calls: tuple[str, ...]
    waiting: tuple[str, ...]
    flags: int
    #: The next event may still belong to this step.
    open: bool

    @property
    def id(self) -> int:
        return self.events[0].id

    @property
    def role(self) -> str | None:
        return self.events[0].role


def add(steps: list[Step], event: Event) -> int:
    """Puts a message into the last step or a new one, and returns the message's flags."""
    calls, results, flags = FORMATS[event.format].outline(event.message)
    if steps and (step := steps[-1]).open:
        previous = step.events[-1]
        if event.role != "assistant":
            if step.waiting:
                if results == step.waiting and event.format == previous.format:
                    step.waiting = ()
                else:
                    _answer(step, event, results)
                step.events.append(event)
                step.flags |= flags
                step.open = bool(step.waiting)
                return flags
        elif previous.role == "assistant" and "prompt" not in event.data:
            if event.format != previous.format or FORMATS[event.format].WHOLE_REPLIES:
                step.flags |= UNTIDY
            step.events.append(event)
            step.calls += calls
            step.waiting += calls
            step.flags |= flags
            step.open = bool(step.waiting or flags & UNFINISHED)
            return flags
        step.open = False
    steps.append(Step([event], calls, calls, flags | UNTIDY if results else flags, bool(calls or flags & UNFINISHED)))
    return flags


def _answer(step: Step, event: Event, results: tuple[str, ...]) -> None:
    waiting = list(step.waiting)
    for id in results:
        if id in waiting:
            waiting.remove(id)
    if not results or len(step.waiting) - len(waiting) < len(results) or event.format != step.events[0].format:
        step.flags |= UNTIDY
    step.waiting = tuple(waiting)


def close(steps: list[Step]) -> None:
    """From now on, a result for one of the last step's calls comes too late."""
    if steps:
        steps[-1].open = False


def grouped(events: Sequence[Event]) -> list[Step]:
    steps: list[Step] = []
    for event in events:
        add(steps, event)
    close(steps)
    return steps


def parts(event: Event) -> list[Part]:
    return FORMATS[event.format].parts(event.message)


def is_system(step: Step) -> bool:
    return step.role in SYSTEM_ROLES


def is_request(event: Event) -> bool:
    """Whether a turn starts here: at a real user message, never at a tool result or a synthetic one."""
    if event.role != "user" or event.kind != "message" or event.synthetic:
        return False
    found = parts(event)
    return all(part.kind != "result" for part in found) and any(p.kind != "text" or p.text.strip() for p in found)


def outputs(step: Step) -> Iterator[tuple[Event, int, Part, Part | None]]:
    """Each result and each piece of media in a step, as (event, index in the event, part, the call it answers)."""
    calls: list[Part] = []
    for event in step.events:
        for index, part in enumerate(parts(event)):
            if part.kind == "call":
                calls.append(part)
            elif part.kind in ("result", "media"):
                found = next((n for n, call in enumerate(calls) if part.kind == "result" and call.id == part.id), None)
                yield event, index, part, None if found is None else calls.pop(found)


def safe_cuts(steps: Sequence[Step], *, patient: bool = True) -> list[int]:
    """Indexes of the steps at which a tail may start, and `len(steps)` if it may be empty.

    Server-side and still-running calls get their results in later steps, and providers refuse a result whose call was
    cut away. Unless `patient`, such a call is not waited for if its result is not there yet.
    """
    started: dict[str, tuple[int, Part]] = {}
    blocked: set[int] = set()
    for index, step in enumerate(steps):
        if step.flags & UNTIDY or started:
            for part in (part for event in step.events for part in parts(event) if part.id and part.kind != "call"):
                blocked.update(range(started.pop(part.id, (index,))[0] + 1, index + 1))
                if part.running:
                    started[part.id] = index, part
    last = len(steps)
    if patient and started:
        # The server finishes its own calls in its next reply, so one that two turns have passed by was abandoned.
        recent = [0, 0, *(n for n, step in enumerate(steps) if is_request(step.events[0]))][-2]
        last = min((n for n, part in started.values() if part.kind == "result" or n >= recent), default=last)
    if steps and steps[-1].open and steps[-1].waiting:
        last = min(last, len(steps) - 1)
    return [index for index in range(last + 1) if index not in blocked]
