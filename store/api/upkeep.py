"""Makes a prompt smaller: decides what to do, has it planned, and records it. No lock is held while a model writes."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import wait

from store.api.bridge import resolved
from store.api.journal import Journal
from store.api.runtime import log
from store.context import plan, prune, room, summary, trim
from store.context.size import Sized
from store.db.read import Head
from store.db.write import Guard
from store.errors import ConflictError, SummaryError
from store.events import Draft, Event, Json
from store.formats.parts import Format
from store.summarizers import AnthropicSummarizer
from store.view.view import View

#: Events after which a plan no longer describes the history that it was made from.
SUPERSEDING = ("summary", "trim", "rewind", "undo", "redaction")
#: A prune throws away the cached prefix as a compaction does, so it must get under this share of the trigger.
PRUNE_TO = 0.6
#: A clip leaves room for the next step, and for a provider that counts more tokens than we do.
_CLIP_TO = 0.8
#: Tokens in the words that the view puts around a summary.
_SUMMARY_FRAME = 50


class Upkeep:
    """Works on a snapshot of the view, and takes a new one after each event that it records.

    Functions take a `target` to aim below, and a `limit` to get within whatever it takes.
    """

    def __init__(self, journal: Journal, format: str | Format | None = None, trigger: str = "auto") -> None:
        self.journal, self.trigger = journal, trigger
        view, self.head = journal.snapshot()
        self.policy = journal.policy_for(self.head)
        self.format = journal.format_for(self.head, format) if isinstance(format, str | None) else format
        self.size = Sized(view, self.format, self.policy)
        self.compacted = False

    def record(self, draft: Draft, conflicts: tuple[str, ...] = ()) -> Event:
        """Raises `ConflictError` if an event of one of those kinds has come since the snapshot."""
        try:
            events, head = self.journal.write([draft], Guard(self.head.id, conflicts, self.head.epoch))
        except ConflictError:
            if "usage" in draft.data:  # a summary that came too late was still paid for
                paid: Json = {key: draft.data[key] for key in ("model", "usage") if key in draft.data}
                self._fail("summary", "the history changed while it was being summarised.", paid)
            raise
        self.compacted |= draft.kind == "summary"
        self._refresh(head)
        return events[0]

    def _refresh(self, head: Head | None = None) -> None:
        view, self.head = self.journal.snapshot(head)
        self.size = Sized(view, self.format, self.policy)

    def _fail(self, what: str, reason: str, facts: Json) -> None:
        """Plans made from the snapshot are still good, so it is not replaced."""
        data = {"what": what, "reason": reason, "trigger": self.trigger, "tokens": self.size.tokens} | facts
        with contextlib.suppress(ConflictError):
            self.journal.write([Draft("failure", data)], Guard(self.head.id, (), self.head.epoch))

    @contextlib.contextmanager
    def _yielding(self) -> Iterator[None]:
        """Another worker that rewrites the prompt first is doing the same job, so the rest of ours is dropped."""
        try:
            yield
        except ConflictError:
            self._refresh()

    def relieve(self, *, background: bool = False) -> None:
        """Does what the policy calls for at the prompt's present size."""
        if self.policy.auto and self.size.too_much_media():
            self.clear_media(self.size.most_media // 2, self.size.most_media_bytes * 2 // 3)
        if self.policy.background and not background and due(self.size):
            if self.size.tokens <= self.size.budget:
                schedule(self.journal, self.format)
                return
            if job := self.journal.slot().job:
                wait([job])
                self._refresh()
        if due(self.size):
            self._shrink(self.size.trigger, self.size.budget)

    def squeeze(self, *, gently: bool) -> None:
        """Makes the prompt smaller although it seemed to fit. `gently` trusts the budget to be right by now."""
        size = self.size
        target = min(size.trigger, size.tokens * 3 // 5)
        self._shrink(target, max(target, min(size.budget, size.tokens * 4 // 5)) if gently else target)

    def clear_media(self, count: int, bytes: int) -> bool:
        """Keeps the newest `count` pieces that fit in `bytes`. Returns whether the prompt changed."""
        with self._yielding():
            return self._apply(prune.clear_media(self.size, self.trigger, count=count, bytes=bytes))
        return True

    def _apply(self, planned: prune.Prune | None) -> bool:
        return bool(planned and self.record(planned.draft, (*SUPERSEDING, "prune")))

    def _shrink(self, target: int, limit: int) -> None:
        """Tries remedies from the mildest to the harshest."""
        with self._yielding():
            if (left := room.left(self.size, self.size.budget)) < 0:
                # Of what must stay, only media can go. If that is not enough, no history is given up in vain.
                media = prune.clear_media(self.size, self.trigger, count=0, bytes=0)
                if not media or media.saved < -left:
                    return
                self._apply(media)
                if self.size.tokens < target:
                    return
            remedies: list[Callable[[int], bool]] = [*[self._clip_hard] * 3, lambda _: self.clear_media(0, 0)]
            if not self._trim(limit):
                self._prune_or_compact(target, limit)
                remedies += [self._shorten_summary, self._fold_tail, self._shorten_summary]
            for remedy in remedies:
                if self.size.tokens > limit:
                    remedy(limit)

    def _trim(self, limit: int) -> bool:
        """Returns false if there is no strategy, or it failed."""
        if (strategy := self.policy.strategy) is None:
            return False
        try:
            draft = trim.trim(self.size, strategy, limit, self.trigger)
        except Exception as error:
            self._fail("strategy", f"the strategy {trim.name_of(strategy)} raised {type(error).__name__}.", {})
            return False
        if draft:
            self.record(draft, SUPERSEDING)
        return True

    def _prune_or_compact(self, target: int, limit: int) -> None:
        size, policy = self.size, self.policy
        pruned = prune.clear_old(size, self.trigger) if policy.prune else None
        saved = pruned.saved if pruned and pruned.saved >= policy.prune_minimum else 0
        if saved and size.tokens - saved * size.trusted_scale <= target * PRUNE_TO:
            self._apply(pruned)
            return
        tail = policy.tail_tokens
        if self.trigger == "overflow":
            tail = min(tail, int(target / size.scale) // 4)
        if not self._compact(plan.plan(size, policy.tail_turns, tail), target, limit):
            return
        if self.size.tokens > (target if policy.prune else limit):
            # A smaller tail is better than a clipped output, unless the newest step alone is too large.
            self._compact(plan.plan(self.size, min(1, policy.tail_turns), 1), target, limit)
        if self.size.tokens > target and policy.prune:
            size, clipped = self.size, self._clip(target, spare_protected=True)
            # If the rest of the prompt leaves the outputs little room, a mere aim is not worth their loss.
            if clipped and size.tokens - clipped.saved * size.trusted_scale <= target * (1 + _CLIP_TO) / 2:
                self._apply(clipped)

    def _clip(self, target: int, *, spare_protected: bool) -> prune.Prune | None:
        excess = int((self.size.tokens - target * _CLIP_TO) / self.size.scale)
        return prune.clip(self.size, self.trigger, excess, spare_protected=spare_protected)

    def _clip_hard(self, limit: int) -> bool:
        return self._apply(self._clip(limit, spare_protected=False))

    def _fold_tail(self, limit: int) -> bool:
        """For when the tail itself is too large, as with a call that has enormous arguments."""
        return self._compact(plan.plan(self.size, 0, 0, patient=False), limit, limit)

    def _shorten_summary(self, limit: int) -> bool:
        """The ledger keeps all that it knew, so the next summary may be as full as ever."""
        size = self.size
        spare = room.of_summary(size) - int((size.tokens - limit) / size.scale) - _SUMMARY_FRAME
        if size.view.summary is None or spare < 2:
            return False
        planned = plan.plan_at(size.view, size.view.front)
        return bool(self.record(self._written(planned, "offline", None, spare * 3 // 4), SUPERSEDING))

    def _compact(self, planned: plan.Plan | None, target: int, limit: int) -> bool:
        """Compacts if that is worth it. Returns false if the summariser is failing and the view fits as it is."""
        if planned is None or not room.worthwhile(self.size, planned, target, limit):
            return True
        draft = None
        if not _backing_off(self.size.view):
            with contextlib.suppress(SummaryError):
                draft = self.summarize(planned)
        if draft is None and self.size.tokens <= limit:
            return False
        self.record(draft or self._written(planned, "offline", None, room.for_summary(self.size)), SUPERSEDING)
        return True

    def summarize(self, planned: plan.Plan, instructions: str | None = None) -> Draft:
        """Asks the policy's summariser. Raises `SummaryError`, having recorded it."""
        name, writer = _writer(self.size, instructions)
        try:
            draft = self._written(planned, name, writer, room.for_summary(self.size))
        except SummaryError as error:
            facts = {"summarizer": name, "attempts": min(_failures(self.size.view) + 1, 10)}
            self._fail("summary", str(error), facts | (error.facts or {}))
            raise
        draft.data |= {"instructions": instructions} if instructions else {}
        return draft

    def _written(self, planned: plan.Plan, name: str, writer: summary.Writer | None, most: int) -> Draft:
        size = self.size
        state = self.journal.reader(self.head).ledger(planned.view.summary)
        draft = summary.summarize(planned, state, size.counter.count_text_tokens, size.trigger, writer, most)
        draft.data |= {"trigger": self.trigger, "summarizer": name, "tokens": size.tokens, "budget": size.budget}
        return draft


def _writer(size: Sized, instructions: str | None) -> tuple[str, summary.Writer | None]:
    """The policy's summariser, and the name that events record for it."""
    chosen = size.policy.summarizer
    model = AnthropicSummarizer() if chosen == "anthropic" else chosen
    if isinstance(model, str):
        return "offline", None
    window = getattr(model, "window", None)
    window = window if type(window) is int else size.budget
    name = "anthropic" if isinstance(model, AnthropicSummarizer) else "custom"
    longest = max(room.left(size, size.budget) // 2, room.LEAST)
    return name, summary.Writer(lambda text: resolved(model(text)), window, longest, instructions)


def _failures(view: View) -> int:
    """How many times in a row the summariser has failed."""
    failure, last = view.settings.get("failure"), view.summary
    if failure is None or (last and last.id > failure.id and last.data.get("summarizer") != "offline"):
        return 0
    return int(failure.data.get("attempts", 0))


def _backing_off(view: View) -> bool:
    """Measured in events, so that every worker agrees without a clock."""
    failures = _failures(view)
    return bool(failures) and view.head < view.settings["failure"].id + min(4 * 2**failures, 256)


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
