"""What a compaction would leave and save, judged before anyone is paid to write its summary."""

from store.context.ledger import allowance, fullest
from store.context.plan import Plan, plan_at
from store.context.size import Sized

#: A summary is given this many tokens while anything else can still be cut.
LEAST = 200


def _staying(size: Sized, planned: Plan) -> int:
    """What a plan keeps verbatim before its tail."""
    before = size.view.steps[: planned.cut]
    return sum(size.between(n, n + 1) for n, step in enumerate(before) if step.id in planned.verbatim)


def of_summary(size: Sized) -> int:
    """What the present summary takes."""
    front = size.view.steps[: size.view.front]
    return sum(size.between(n, n + 1) for n, step in enumerate(front) if step.events[0].summary)


def left(size: Sized, tokens: int) -> int:
    """What remains of `tokens` beside the system prompt, the tools, pinned messages and the open request."""
    planned = plan_at(size.view, len(size.view.steps))
    return int(tokens / size.rate) - size.fixed - _staying(size, planned)


def for_summary(size: Sized) -> int:
    """The most that a new summary may take. It leaves room to work in: under the trigger, if there is any there."""
    under_trigger = left(size, size.trigger)
    roomy = under_trigger * size.rate >= size.trigger / 3
    return max(under_trigger // 2 if roomy else left(size, size.budget) // 3, LEAST)


def worthwhile(size: Sized, planned: Plan, target: int, limit: int) -> bool:
    """When what must stay is itself near the target, compacting at every step would gain nothing."""
    view = size.view
    folded, earlier = size.between(0, planned.cut) - _staying(size, planned), of_summary(size)
    notes = max(allowance(size.trigger), min(earlier, fullest(size.trigger)))
    expected = min(notes, for_summary(size), max(folded // 2, earlier))
    if by_model := bool(view.summary and view.summary.data.get("prose")):
        expected = max(expected, earlier)  # a model writes as much as it likes
    # The first compaction is worth a try even if the provider counts much that the log does not hold.
    gain = (folded - expected) * (size.trusted_scale if view.summary else size.scale)
    if size.tokens > limit and gain > 0 and folded > 100:
        return True
    return gain >= target / 4 or (not by_model and gain >= target / 20 and size.tokens - gain <= target)
