"""The handle through which one conversation is written and read."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from store import jsontext
from store.api import cursor, exchange, revise, uncached
from store.api.journal import Journal
from store.api.upkeep import SUPERSEDING, Upkeep
from store.context import plan, prune
from store.context.size import Sized
from store.db import archive, catalog, names, read, search, verify, write
from store.db.catalog import Info
from store.db.link import checkpoint
from store.db.read import Head
from store.db.search import Hit
from store.db.write import Guard, event_id
from store.errors import InputError
from store.events import Draft, Event, Json
from store.formats import config, replies
from store.policy import Policy
from store.view import steps
from store.view.prompt import Prompt
from store.view.render import render
from store.view.view import View

Reply = TypeVar("Reply")


@dataclass(frozen=True)
class Call:
    """A tool call that has no result yet."""

    event_id: int
    id: str
    name: str
    #: Parsed if they are a JSON object, as they nearly always are.
    arguments: Any


class Conversation:
    """Cheap to make, and safe to share between threads. The conversation exists from its first write."""

    __slots__ = ("_journal", "_prepared", "id")

    def __init__(self, id: str, journal: Journal) -> None:
        self.id = id
        self._journal = journal
        self._prepared: Json | None = None

    def __repr__(self) -> str:
        return f"Conversation({self.id!r})"

    def append(
        self,
        messages: Any,
        *,
        format: str | None = None,
        key: str | None = None,
        expect: int | None = None,
        pin: bool = False,
        synthetic: bool = False,
        prompt: Prompt | None = None,
    ) -> list[Event]:
        """Stores a message, an SDK's reply object or a list of them, as one atomic and durable batch.

        A repeated `key` stores nothing and returns the first events. `expect` is the head that the caller saw. A reply
        records the `prompt` that it answers: by default, the one last prepared. A `synthetic` message starts no turn.
        """
        journal, slot = self._journal, self._journal.slot()
        if key is not None and type(key) is not str:
            raise InputError(f"key must be a string, not {type(key).__name__}.")
        if prompt is not None and not isinstance(prompt, Prompt):
            raise InputError(f"prompt must be one that prepare() returned, not a {type(prompt).__name__}.")
        chosen = journal.format_for(None if format or journal.format else slot.head or journal.head(), format)
        try:
            drafts = replies.drafts(messages, chosen)
        except InputError:
            # The cached head may be that of a conversation since deleted, and made again in another format.
            if chosen is (chosen := journal.format_for(journal.head(), format)):
                raise
            drafts = replies.drafts(messages, chosen)
        if not drafts:
            return []
        if pin or synthetic:
            for draft in drafts:
                draft.data |= {name: True for name, wanted in (("pin", pin), ("synthetic", synthetic)) if wanted}
        replying = drafts[0].role == "assistant"
        if replying:
            shared = slot.prepared if slot.prepared and slot.head and slot.prepared["at"] == slot.head.id else None
            if answers := exchange.answered(prompt) if prompt is not None else self._prepared or shared:
                drafts[0].data["prompt"] = dict(answers)
        events = exchange.record(
            journal, drafts, chosen, None if expect is None else Guard(event_id(expect, "expect")), key
        )
        if replying:
            self._prepared = None
        return events

    def configure(self, system: Any = ..., tools: Any = ..., *, format: str | None = None) -> Event | None:
        """Sets the system prompt and the tools. What is left out stays as it is, and no change records nothing."""
        journal = self._journal
        head = journal.head()
        current = journal.viewing(lambda view, _: view.setting("config"), head) if head else {}
        chosen = journal.format_for(head, format).NAME
        data = config.changed(current, system, tools, chosen)
        return None if data is None else journal.write([Draft("config", data, format=chosen)])[0][0]

    def describe(self, *, title: str | None = None, metadata: Json | None = None) -> None:
        """Sets the title or replaces the metadata, which listings show and prompts do not."""
        journal = self._journal
        changes = catalog.described(title, metadata)
        journal.runtime.database.write(
            catalog.describe, journal.owner, journal.name, journal.format_for(None).NAME, changes
        )

    def info(self) -> Info | None:
        """`None` if the conversation does not exist."""
        return self._journal.runtime.database.read(catalog.info, self._journal.owner, self._journal.name)

    def head(self) -> int:
        """The id of the last event; 0 if there is none."""
        head = self._journal.head()
        return head.id if head else 0

    def policy(self) -> Policy:
        """The handle's policy, or else the one that the conversation remembers."""
        return self._journal.policy_for(self._journal.head())

    def events(self, after: int = 0) -> Iterator[Event]:
        """The raw log, lazily."""
        return cursor.flatten(cursor.events(self._journal, event_id(after, "after")))

    def history(self, after: int = 0) -> Iterator[Event]:
        """The log without what rewinds took back. What was compacted or pruned is still here."""
        return cursor.flatten(cursor.history(self._journal, event_id(after, "after")))

    def follow(self, after: int = 0, *, timeout: float | None = None) -> Iterator[Event]:
        """Yields events as any process appends them, until none has come for `timeout` seconds."""
        return cursor.flatten(cursor.follow(self._journal, event_id(after, "after"), timeout))

    def filter_compacted(self, at: int | None = None) -> list[Event]:
        """The live messages in prompt order: system and pinned ones, the summary, the tail."""
        head = self._journal.head()
        return self._journal.scanned(head, at, sendable=False).messages() if head else []

    def prompt(self, format: str | None = None, at: int | None = None) -> Prompt:
        """The prompt as it stands, or as it stood after event `at`. Nothing is written."""
        journal, slot = self._journal, self._journal.slot()

        def from_cache(view: View, head: Head) -> Prompt:
            chosen, policy = journal.format_for(head, format), journal.policy_for(head)
            request, kept = render(view, chosen).request(view), view.snapshot()
            return Prompt(request, view.head, chosen.NAME, lambda: Sized(kept, chosen, policy).tokens)

        if at is None and (slot.view or slot.asked):
            return journal.viewing(from_cache)
        head, slot.asked = journal.existing(), slot.asked or at is None
        return uncached.prompt(journal, head, journal.position(head, at), journal.format_for(head, format))

    def prepare(self, format: str | None = None) -> Prompt:
        """Says that the model is about to be called: prunes and compacts if that is due, and returns the prompt."""
        prompt, _ = exchange.prepare(self._journal, format)
        self._prepared = exchange.answered(prompt)
        return prompt

    def step(self, send: Callable[[Prompt], Reply], *, format: str | None = None) -> Reply:
        """Prepares a prompt, calls `send` with it, recovers from overflow, and records and returns the reply."""
        call, self._prepared = exchange.Exchange(self._journal, format), None
        prompt: Prompt | None = call.begin()
        while prompt is not None:
            try:
                reply = send(prompt)
            except Exception as error:
                if (prompt := call.failed(error)) is None:
                    raise
            else:
                prompt = call.answered(reply)
        return reply

    def prune(self) -> Event | None:
        """Clears all but the newest tool outputs, or returns `None` if that would save too little."""
        upkeep = Upkeep(self._journal, trigger="manual")
        planned = prune.clear_old(upkeep.size, "manual")
        if planned is None or planned.saved < upkeep.policy.prune_minimum:
            return None
        return upkeep.record(planned.draft, SUPERSEDING)

    def compact(self, instructions: str | None = None, tail_start_id: int | None = None) -> Event | None:
        """Folds everything before the tail into a summary, or returns `None` if there is nothing to fold."""
        if not isinstance(instructions, str | None):
            raise InputError(f"instructions must be text, not {type(instructions).__name__}.")
        upkeep = Upkeep(self._journal, trigger="manual")
        if tail_start_id is None:
            planned = plan.plan(upkeep.size, upkeep.policy.tail_turns, upkeep.policy.tail_tokens)
        else:
            if event_id(tail_start_id, "tail_start_id", 1) != upkeep.head.id + 1:  # that one asks for no tail
                self._journal.position(upkeep.head, tail_start_id)
            planned = plan.plan_from(upkeep.size.view, tail_start_id)
        return upkeep.record(upkeep.summarize(planned, instructions), SUPERSEDING) if planned else None

    def pending_calls(self) -> list[Call]:
        """The tool calls that still await their results, so that a restarted worker can resume."""

        def pending(view: View, _: Head) -> list[Call]:
            waiting, found = list(view.steps[-1].waiting) if view.waiting() else [], []
            for event in reversed(view.steps[-1].events if waiting else ()):
                for part in reversed(steps.parts(event)):
                    if part.kind == "call" and part.id in waiting:
                        waiting.remove(part.id)
                        arguments = jsontext.parsed(part.text)
                        found.append(Call(event.id, part.id, part.name, part.text if arguments is None else arguments))
            return found[::-1]

        head = self._journal.head()
        return self._journal.viewing(pending, head) if head else []

    def replay(self, reply_id: int) -> Prompt:
        """The prompt that produced a reply. Its `exact` says whether it matches the digest recorded then."""
        return revise.replay(self._journal, reply_id)

    def fork(self, new_id: str, at: int | None = None) -> "Conversation":
        """A new conversation that shares this one's events up to `at`, without copying them."""
        journal, name = self._journal, names.key(new_id, "conversation id")
        at = None if at is None else event_id(at, "at")
        journal.runtime.database.write(catalog.fork, journal.owner, journal.name, name, at, write.nonce())
        return Conversation(new_id, Journal(journal.runtime, journal.owner, name, journal.format, journal.policy))

    def rewind(self, to: int, *, expect: int | None = None) -> Event:
        """Goes back to how things stood after event `to`. What followed stays in the log."""
        self._prepared = None
        return revise.rewind(self._journal, to, None if expect is None else event_id(expect, "expect"))

    def undo(self, event_id: int) -> Event:
        """Lifts one summary, prune, trim or undo, and keeps all that came after it."""
        return revise.undo(self._journal, event_id)

    def pin(self, event_id: int) -> Event:
        """Keeps a message, with the rest of its step, verbatim in every prompt; even one already compacted."""
        return revise.pin(self._journal, event_id, "pin")

    def unpin(self, event_id: int) -> Event:
        return revise.pin(self._journal, event_id, "unpin")

    def search(self, text: str, *, limit: int | None = 50, before: int | None = None) -> list[Hit]:
        """Finds text in this conversation's `history`, newest first. With `before`, only in events older than that."""
        journal = self._journal
        head = journal.head()
        heads, live = ({journal.name: head}, cursor.live(journal, head)) if head else ({}, [])
        if before is not None:
            live = [range(ids.start, min(ids.stop, before)) for ids in live if ids.start < event_id(before, "before")]
        return search.search(journal.runtime.database, journal.owner, heads, text, limit, live)

    def verify(self, anchor: str | None = None, accept: Collection[int] = ()) -> str:
        """Raises `IntegrityError` naming the first bad event, or returns an anchor to keep somewhere else."""
        journal = self._journal
        return verify.verify(journal.runtime.database.read, journal.owner, journal.name, anchor, accept)

    def export(self) -> Iterator[str]:
        """The lines of an archive that `User.restore` reads."""
        self._journal.existing()
        return archive.export(self._journal.runtime.database.read, [self._journal.owner], self._journal.name)

    def delete(self) -> None:
        """Removes the conversation for good. Its forks keep the events that they share with it."""
        journal = self._journal
        if journal.head() is None:
            raise read.missing(journal.name)
        journal.runtime.database.write(catalog.delete, journal.owner, [journal.name])
        journal.runtime.cache.forget(journal.owner)
        self._prepared = None
        journal.runtime.database.read(checkpoint)
