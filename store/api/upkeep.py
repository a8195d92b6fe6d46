"""Makes a prompt smaller: decides what to do, has it planned, and records it. No lock is held while a model writes."""

import contextlib
from concurrent.futures import wait

from store.api.bridge import resolved
from store.api.journal import Journal
from store.api.runtime import log
from store.context import plan, prune, summary, trim
from store.context.ledger import allowance
from store.context.size import MOST_MEDIA, MOST_MEDIA_BYTES, Sized
from store.db.read import Head
from store.db.write import Guard
from store.errors import ConflictError, SummaryError
from store.events import Draft, Event, Json
from store.formats.parts import Format
from store.strategies import Strategy
from store.summarizers import AnthropicSummarizer

#: Events after which a plan no longer describes the history that it was made from.
SUPERSEDING = ("summary", "trim", "rewind", "undo", "redaction")
#: A prune throws away the cached prefix as a compaction does, so it must get under this share of the trigger.
PRUNE_TO = 0.6
#: A clip leaves room for the next step, and for a provider that counts more tokens than we do.
_CLIP_TO = 0.8

_CLAUDE = AnthropicSummarizer()


class Upkeep:
    """Works on a snapshot of the view, and takes a new one after each event that it records."""

    def __init__(self, journal: Journal, format: str | Format | None = None, trigger: str = "auto") -> None:
        self.journal, self.trigger = journal, trigger
        view, self.head = journal.snapshot()
        self.policy = journal.policy_for(self.head)
        self.format = journal.format_for(self.head, format) if isinstance(format, str | None) else format
        self.size = Sized(view, self.format, self.policy)
        #: Whether a write lost to another worker's.
        self.raced = False
        self.compacted = False

    def record(self, draft: Draft, conflicts: tuple[str, ...] | None = ()) -> Event:
        events, head = self.journal.write([draft], Guard(self.head.id, conflicts, self.head.epoch))
        self.refresh(head)
        return events[0]

    def refresh(self, head: Head | None = None) -> None:
        view, self.head = self.journal.snapshot(head)
        self.size = Sized(view, self.format, self.policy)

    def attempt(self, draft: Draft | None, conflicts: tuple[str, ...] | None = ()) -> bool:
        try:
            return bool(draft and self.record(draft, conflicts))
        except ConflictError:
            self.raced = True
            self.refresh()
            return False

    def apply(self, planned: prune.Prune | None) -> bool:
        return self.attempt(planned and planned.draft, (*SUPERSEDING, "prune"))

    def relieve(self, *, background: bool = False) -> None:
        """Does what the policy calls for at the prompt's present size."""
        policy = self.policy
        if not policy.auto:
            return None
        if self.size.too_much_media():
            self.apply(
                prune.clear_media(self.size, self.trigger, count=MOST_MEDIA // 2, bytes=MOST_MEDIA_BYTES * 2 // 3)
            )
        if policy.background and not background and due(self.size):
            if self.size.tokens <= self.size.budget:
                return schedule(self.journal, self.format)
            if job := self.journal.slot().job:
                wait([job])
                self.refresh()
        if due(self.size):
            self.shrink(self.size.trigger, self.size.budget)
        return None

    def shrink(self, target: int, limit: int) -> None:
        """Aims below `target`, and does whatever it takes to get within `limit`."""
        strategy = self.policy.strategy
        if not (strategy and self._trim(strategy, limit)):
            self._prune_or_compact(target, limit)
        for _ in range(3):
            if self.size.tokens <= limit or self.raced or not self._clip(limit, spare_protected=False):
                break
        if self.size.tokens > limit and not self.raced:
            self.apply(prune.clear_media(self.size, self.trigger, count=0, bytes=0))
        if self.size.tokens > limit and not self.raced and not strategy:
            # What is left is the tail itself, such as a call with enormous arguments.
            self._compact(plan.plan(self.size, 0, 0, patient=False), limit, limit)

    def _trim(self, strategy: Strategy, limit: int) -> bool:
        try:
            draft = trim.trim(self.size, strategy, limit, self.trigger)
        except Exception as error:
            reason = f"the strategy {trim.name_of(strategy)} raised {type(error).__name__}."
            self.attempt(Draft("failure", {"what": "strategy", "reason": reason, "trigger": self.trigger}))
            return False
        self.attempt(draft, SUPERSEDING)
        return True

    def _prune_or_compact(self, target: int, limit: int) -> None:
        size, policy = self.size, self.policy
        pruned = prune.clear_old(size, self.trigger) if policy.prune else None
        if (
            pruned
            and pruned.saved >= policy.prune_minimum
            and size.tokens - pruned.saved * size.scale <= target * PRUNE_TO
        ):
            self.apply(pruned)
            return
        tail = (
            min(policy.tail_tokens, int(target / size.scale) // 4) if self.trigger == "overflow" else policy.tail_tokens
        )
        if not self._compact(plan.plan(size, policy.tail_turns, tail), target, limit) or self.raced:
            return
        if self.size.tokens > (target if policy.prune else limit):
            # A smaller tail is better than a clipped output, unless the newest step alone is too large.
            self._compact(plan.plan(self.size, min(1, policy.tail_turns), 1), target, limit)
        if self.size.tokens > target and policy.prune:
            self._clip(target, spare_protected=True)

    def _compact(self, planned: plan.Plan | None, target: int, limit: int) -> bool:
        """Compacts if that is worth it. Returns false if the summariser failed and the view fits as it is."""
        size = self.size
        if planned is None:
            return True
        staying = sum(
            size.between(n, n + 1) for n, s in enumerate(size.view.steps[: planned.cut]) if s.id in planned.verbatim
        )
        folded = size.between(0, planned.cut) - staying
        earlier = sum(
            size.between(n, n + 1) for n, s in enumerate(size.view.steps[: size.view.front]) if s.events[0].summary
        )
        gain = (folded - min(allowance(size.trigger), max(folded // 2, earlier))) * size.scale
        # When what must stay is itself near the target, compacting at every step would gain nothing.
        worthwhile = gain >= target / 4 or (gain >= target / 20 and size.tokens - gain <= target)
        if not (worthwhile or (gain > 0 and size.tokens > limit and folded > 100)):
            return True
        draft = None
        if not self._backing_off():
            with contextlib.suppress(SummaryError):
                draft = self.summarize(planned)
        if draft is None and size.tokens <= limit:
            return False
        self.compacted |= self.attempt(draft or self.summarize(planned, offline=True), SUPERSEDING)
        return True

    def _clip(self, target: int, *, spare_protected: bool) -> bool:
        size = self.size
        planned = prune.clip(
            size, self.trigger, int((size.tokens - target * _CLIP_TO) / size.scale), spare_protected=spare_protected
        )
        # If the rest of the prompt leaves the outputs little room, a mere aim is not worth their loss.
        left = size.tokens - planned.saved * size.scale if planned else target
        return (not spare_protected or left <= target * (1 + _CLIP_TO) / 2) and self.apply(planned)

    def _failures(self) -> int:
        """How many times in a row the summariser has failed."""
        view = self.size.view
        failure, last = view.settings.get("failure"), view.summary
        if failure is None or (last and last.id > failure.id and last.data.get("summarizer") != "offline"):
            return 0
        return int(failure.data.get("attempts", 0))

    def _backing_off(self) -> bool:
        failures, view = self._failures(), self.size.view
        return bool(failures) and view.head < view.settings["failure"].id + min(4 * 2**failures, 256)

    def summarize(self, planned: plan.Plan, instructions: str | None = None, *, offline: bool = False) -> Draft:
        """Raises `SummaryError`, having recorded it."""
        size, chosen = self.size, "offline" if offline else self.policy.summarizer
        model = _CLAUDE if chosen == "anthropic" else None if isinstance(chosen, str) else chosen
        name = "offline" if model is None else "anthropic" if isinstance(model, AnthropicSummarizer) else "custom"
        facts: Json = {"trigger": self.trigger, "summarizer": name, "tokens": size.tokens, "budget": size.budget}
        call = (lambda text: resolved(model(text))) if model else None
        try:
            window = getattr(model, "window", size.budget)
            draft = summary.summarize(planned, size.counter.count_text_tokens, size.trigger, call, window, instructions)
        except SummaryError as error:
            failure = {"what": "summary", "reason": str(error), "attempts": min(self._failures() + 1, 10)}
            # The plan is still good, so the snapshot is not replaced.
            with contextlib.suppress(ConflictError):
                self.journal.write(
                    [Draft("failure", facts | failure | (error.facts or {}))], Guard(self.head.id, (), self.head.epoch)
                )
            raise
        draft.data |= facts
        return draft


def due(size: Sized) -> bool:
    policy = size.policy
    return policy.auto and (size.tokens > size.budget if policy.strategy else size.tokens >= size.trigger)


def schedule(journal: Journal, format: Format) -> None:
    """Starts upkeep off the caller's path, unless it is running already."""

    def work() -> None:
        try:
            Upkeep(journal, format).relieve(background=True)
        except Exception as error:
            log.warning("background compaction of %r stopped: %s", journal.name, type(error).__name__)

    slot = journal.slot()
    with slot.lock:
        if slot.job is None or slot.job.done():
            slot.job = journal.runtime.later(work)
