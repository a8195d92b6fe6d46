"""Plans a compaction: where the tail starts, what is folded into the summary, and what stays verbatim."""

from dataclasses import dataclass

from store.context.size import Sized
from store.events import Event, Json
from store.formats.parts import SYSTEM_ROLES, blank
from store.view import steps
from store.view.steps import Step
from store.view.view import View


@dataclass(frozen=True)
class Plan:
    view: View
    #: Index of the tail's first step.
    cut: int
    #: The request of the turn that the tail starts inside, if it does.
    request: list[int]
    #: The messages before the tail that stay in the prompt.
    verbatim: set[int]

    @property
    def tail_start_id(self) -> int:
        return self.view.steps[self.cut].id if self.cut < len(self.view.steps) else self.view.head + 1

    @property
    def head(self) -> list[Step]:
        """The steps to summarise. Those that stay verbatim are among them, since they may not stay for ever."""
        return [
            step for step in self.view.steps[: self.cut] if not steps.is_system(step) and not step.events[0].summary
        ]

    def data(self) -> Json:
        return {"keep": still_needed(self.view, self.verbatim, self.tail_start_id), "request": self.request}


def still_needed(view: View, messages: set[int], tail_start_id: int) -> list[int]:
    """The events before a new tail that the scan must fetch: `messages`, what bears on them, and the settings."""
    ids = messages | {event.id for event in view.settings.values()}
    ids |= {event.id for target, event in view.pins.items() if target in messages}
    ids |= {prune.id for prune in view.prunes if any(edit["event"] in messages for edit in prune.data["outputs"])}
    return sorted(id for id in ids if id < tail_start_id)


def request_in(found: list[Step]) -> Event | None:
    return next((e for step in reversed(found) for e in reversed(step.events) if steps.is_request(e)), None)


def _unanswered(found: list[Step]) -> bool:
    """Whether the model has yet to speak after these steps. A blank reply, as an abort leaves, is no answer."""
    for step in reversed(found):
        if step.role != "assistant" or step.calls:
            return True
        if any(part.kind == "text" and not blank(part.text) for event in step.events for part in steps.parts(event)):
            return False
    return False


def plan_at(view: View, cut: int, *, request_without_tail: bool = True) -> Plan:
    before, pinned = view.steps[:cut], view.pinned()
    if cut < len(view.steps):
        inside_turn = not steps.is_request(view.steps[cut].events[0])
    else:
        inside_turn = request_without_tail and _unanswered(before)
    request = request_in(before) if inside_turn else None
    verbatim = {request.id} if request else set()
    for step in before:
        whole = any(event.id in pinned for event in step.events)
        verbatim |= {e.id for e in step.events if (whole or e.role in SYSTEM_ROLES) and e.kind != "trim"}
    return Plan(view, cut, [request.id] if request else [], verbatim)


def _useful(view: View, cut: int) -> Plan | None:
    plan = plan_at(view, cut)
    return plan if any(e.id not in plan.verbatim for step in plan.head for e in step.events) else None


def cut_at(view: View, tail_start_id: int, *, patient: bool = True) -> int:
    """The cut for a tail that someone else chose, moved back to the start of its step if it falls inside one."""
    tail = range(view.front, len(view.steps))
    wanted = next((n for n in tail if view.steps[n].events[-1].id >= tail_start_id), len(view.steps))
    return max(view.front, *(cut for cut in steps.safe_cuts(view.steps, patient=patient) if cut <= wanted))


def plan_from(view: View, tail_start_id: int) -> Plan | None:
    return _useful(view, cut_at(view, tail_start_id))


def plan(size: Sized, turns: int, tokens: int, *, patient: bool = True) -> Plan | None:
    """The longest tail within both limits. It starts at a turn if it can, and else inside the newest one."""
    view, end = size.view, len(size.view.steps)
    cuts = [cut for cut in steps.safe_cuts(view.steps, patient=patient) if cut >= view.front]
    if not cuts:
        return None
    starts = [n for n in range(view.front, end) if steps.is_request(view.steps[n].events[0])]
    earliest = end if not turns else starts[-turns] if len(starts) >= turns else view.front
    fitting = [cut for cut in cuts if cut >= earliest and size.between(cut) <= tokens] or cuts[-1:]
    cut = min({view.front, *starts}.intersection(fitting) or fitting)
    if cut == end and turns and tokens and len(cuts) > 1 and _unanswered(view.steps):
        cut = cuts[-2]  # the model has yet to see the newest step, however large it is
    return _useful(view, cut)
