"""One call to the model: the prompt, recovery from refusals, and the reply. The caller does the sending."""

from collections.abc import Coroutine
from typing import Any

from store import jsontext
from store.api.journal import Journal
from store.api.upkeep import Upkeep, due, schedule
from store.context.size import Sized
from store.db import names
from store.db.read import Head
from store.db.write import Guard
from store.errors import ConflictError, ContextOverflowError, InputError
from store.events import Draft, Event, Json
from store.formats import anthropic, refusals, replies
from store.formats.parts import Format
from store.view import steps
from store.view.prompt import Prompt
from store.view.view import View

_ROUNDS = 10
_RETRIES = 3
_LIMITS = ("window", "guessed", "scale", "media", "media_bytes")
_NOT_AUTO = "The policy has auto=False: call compact() or prune()."
_GO_ON = (
    "[Automatic message, not from the user] Continue with the task if any of it is left. If none is, say so briefly."
)


def prepare(journal: Journal, format: str | None = None) -> tuple[Prompt, Head]:
    def if_ready(view: View, head: Head) -> tuple[Prompt | None, Head]:
        size = Sized(view, journal.format_for(head, format), journal.policy_for(head))
        ready = size.fits() and not due(size) and not _unsettled(size, False)
        return _prompt(size) if ready else None, head

    prompt, head = journal.viewing(if_ready)
    journal.remember_policy(head)
    if prompt is None:
        prompt, head = _settle(Upkeep(journal, format))
    journal.slot().prepared = answered(prompt)
    return prompt, head


def answered(prompt: Prompt) -> Json:
    """What a reply records of its prompt."""
    return {"at": prompt.at, "format": prompt.format, "digest": prompt.digest}


def _prompt(size: Sized) -> Prompt:
    view, rendering = size.view, size.rendering
    if len(rendering.messages) == len(rendering.hoisted):
        raise InputError("there is nothing to send: the conversation has no messages but system ones and blanks.")
    return Prompt(rendering.request(view), view.head, size.format.NAME, size.tokens, rendering.digest(view))


def _interrupt(view: View) -> Draft:
    return Draft("interrupt", {"calls": len(view.steps[-1].waiting)})


def _unsettled(size: Sized, compacted: bool) -> Draft | None:
    """What must be recorded before this prompt is sent, so that later ones extend it."""
    view, policy = size.view, size.policy
    if view.waiting():
        return _interrupt(view)
    if size.format is anthropic and policy.cache != bool(view.setting("cache").get("on")):
        return Draft("cache", {"on": policy.cache})
    # Anthropic refuses a final assistant message, except to resume a paused turn. OpenAI just answers again.
    unasked = (compacted or size.format is anthropic) and size.rendering.ends_on_assistant()
    # A summary with no tail has the user's role, but asks for nothing.
    if policy.autocontinue and (unasked or (compacted and any(step.events[0].summary for step in view.steps[-1:]))):
        last = view.steps[-1].events[-1]
        paused = last.data.get("stop_reason") == "pause_turn" or any(part.running for part in steps.parts(last)[-1:])
        if not (paused and last.format == size.format.NAME):
            message = {"role": "user", "content": _GO_ON}
            return Draft("continue", {"after": view.last}, "user", size.format.NAME, message, jsontext.dumps(message))
    return None


def _settle(upkeep: Upkeep) -> tuple[Prompt, Head]:
    """A round is repeated only if the prompt changed, by our doing or another worker's, and is still not ready."""
    for _ in range(_ROUNDS):
        before = upkeep.size.view
        if before.waiting():
            upkeep.record(_interrupt(before))
        upkeep.relieve()
        for _ in range(_ROUNDS):
            if not upkeep.size.fits() or not (draft := _unsettled(upkeep.size, upkeep.compacted)):
                break
            upkeep.record(draft)
        size = upkeep.size
        if size.fits() and not _unsettled(size, upkeep.compacted):
            return _prompt(size), upkeep.head
        if (size.view.rewritten, size.view.last) == (before.rewritten, before.last):
            break
    if not upkeep.size.fits():
        raise _too_large(upkeep.size)
    name = names.name(upkeep.journal.name)
    raise ConflictError(f"conversation {name!r} keeps changing under this prompt. Try again.")


def _too_large(size: Sized) -> ContextOverflowError:
    view, pinned = size.view, size.view.pinned()
    shares = {"the system prompt and tools": size.fixed}
    for n, step in enumerate(view.steps):
        if steps.is_system(step):
            name = "the system prompt and tools"
        elif any(event.id in pinned for event in step.events):
            name = "pinned messages"
        elif step.events[0].summary:
            name = "the summary"
        else:
            name = f"event {step.id}" if size.between(n, n + 1) * 4 > size.counted else "other messages"
        shares[name] = shares.get(name, 0) + size.between(n, n + 1)
    listed = ", ".join(
        f"{name} {round(tokens * size.scale):,}"
        for name, tokens in sorted(shares.items(), key=lambda s: -s[1])
        if tokens
    )
    what = (
        "more media than a request may hold"
        if size.too_much_media()
        else f"{size.tokens:,} tokens and the budget is {size.budget:,}"
    )
    advice = "Shorten these or raise context_window." if size.policy.auto else _NOT_AUTO
    return ContextOverflowError(f"the prompt has {what}: {listed}. {advice}")


def record(
    journal: Journal, drafts: list[Draft], format: Format, guard: Guard | None = None, key: str | None = None
) -> list[Event]:
    """Appends messages, and after a reply starts any compaction that the policy wants done in the background."""
    events, head = journal.write(drafts, guard, key)
    if drafts[0].role == "assistant":
        policy = journal.policy_for(head)
        if policy.background and journal.viewing(lambda view, _: due(Sized(view, format, policy)), head):
            schedule(journal, format)
    return events


class Exchange:
    """`Conversation.step` and its async twin differ only in how they call `send`."""

    def __init__(self, journal: Journal, format: str | None) -> None:
        self.journal, self.asked = journal, format
        self.overflows, self.thinking_dropped = 0, False

    def begin(self) -> Prompt:
        prompt, self.head = prepare(self.journal, self.asked)
        self.format = self.journal.format_for(self.head, prompt.format)
        self.sent, self.tokens = answered(prompt), prompt.tokens
        return prompt

    def failed(self, error: Exception) -> Prompt | None:
        """The next prompt to try, or `None` if the error is not ours to cure."""
        if refusals.stale_thinking(error) and not self.thinking_dropped:
            self.thinking_dropped = True
            self.journal.write(
                [Draft("drop_thinking", {"trigger": "refusal"})], Guard(self.head.id, (), self.head.epoch)
            )
            return self.begin()
        overflow = refusals.overflow(error)
        if overflow is None:
            return None
        if not self._make_room(overflow, {}):
            advice = "Making it smaller did not help." if self.journal.policy_for(self.head).auto else _NOT_AUTO
            raise ContextOverflowError(
                f"the provider refused a prompt of about {self.tokens:,} tokens as too large. {advice}"
            ) from error
        return self.begin()

    def answered(self, reply: Any) -> Prompt | None:
        """Records the reply, or returns the next prompt to try if the window cut it off."""
        if isinstance(reply, Coroutine):
            reply.close()
            raise InputError("an async send needs AsyncStore.")
        drafts = replies.drafts(reply, self.format)
        if not drafts or drafts[0].role != "assistant":
            raise InputError("send must return the model's reply: the SDK's object, or an assistant message.")
        facts = drafts[0].data
        if facts.get("stop_reason") == "model_context_window_exceeded":
            usage = facts.get("usage", {})
            limit = usage.get("input_tokens", 0) + usage.get("output_tokens", 0)
            if self._make_room(refusals.Overflow(limit or None, usage.get("input_tokens")), facts):
                return self.begin()
        facts["prompt"] = self.sent
        try:
            record(self.journal, drafts, self.format, Guard(self.head.id, ("message", "rewind"), self.head.epoch))
        except ConflictError as error:
            raise ConflictError(f"the reply was not stored: {error}", reply) from None
        return None

    def _make_room(self, overflow: refusals.Overflow, facts: Json) -> bool:
        """Records what the refusal teaches, and returns whether there is now a smaller prompt to send."""
        self.overflows += 1
        if self.overflows > _RETRIES or not self.journal.policy_for(self.head).auto:
            return False
        upkeep, first = Upkeep(self.journal, self.format, "overflow"), self.overflows == 1
        upkeep.record(Draft("limit", _learned(upkeep.size, overflow) | facts))
        facts.pop("usage", None)  # it is counted once, even if the reply is stored after all
        # Each attempt is harsher: the provider's figures, then ours; half of the media, then all.
        media = upkeep.size.rendering.media if first else []
        if not overflow.media and first:
            upkeep.squeeze(gently=overflow.limit is not None)
        elif not (upkeep.clear_media(len(media) // 2, sum(media) // 2) and overflow.media):
            upkeep.squeeze(gently=False)
        return upkeep.size.view.rewritten > self.head.id


def _learned(size: Sized, overflow: refusals.Overflow) -> Json:
    """The provider's limits as far as they are known, and how many of its tokens there are to one of ours."""
    learned = {key: value for key, value in size.learned.items() if key in _LIMITS}
    media = size.rendering.media
    if not overflow.media:
        known = overflow.limit or (learned.get("guessed") is False and learned["window"])
        sent = overflow.sent or max(size.tokens, overflow.limit or 0)
        learned |= {
            "window": known or max(size.tokens * 9 // 10, size.policy.context_window // 16),
            "guessed": not known,
            "scale": round(min(2.0, max(1.0, sent / max(size.counted, 1))), 2),
        }
    elif overflow.limit:
        learned["media"] = overflow.limit
    elif overflow.bytes and len(media) > 1 and sum(media) > size.counted * 4:  # the media, not the text, is the bulk
        learned["media_bytes"] = sum(media) * 3 // 4
    return learned | {"declared": size.policy.context_window, "trigger": "overflow", "tokens": size.tokens}
