"""Stores another agent's history: all of it or none, and only the part that is not here yet."""

from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from store import counters, formats, jsontext, policy, records
from store.context import plan, prune, summary
from store.db import catalog, names, read, write
from store.db.link import Link
from store.db.read import Head, Reader
from store.errors import ConflictError, InputError
from store.events import Draft, Event, Json, to_micros
from store.formats import config, replies
from store.view.scan import scan
from store.view.view import View

_BATCH_BYTES = 4 * 2**20
_REDACTED, _UNFINISHED = 1, 2


@dataclass
class Loaded:
    """What a load did to one conversation."""

    conversation: str
    #: New events, by kind.
    added: Counter[str] = field(default_factory=Counter)
    #: Records that were there already.
    known: int = 0


class Target:
    """One conversation under load. Each event notes its record's position, which is how a later load knows it.

    The records are given from the first, or from the one that event `resume` holds, and count from there.
    """

    def __init__(self, link: Link, owner: str, start: records.Start, resume: int | None = None) -> None:
        self.link, self.owner, self.name = link, owner, names.key(start.conversation, "conversation id")
        self.format = formats.named(start.format)
        self.result = Loaded(start.conversation)
        self.details: Json = {}
        self.head: Head | None = read.head(link, owner, self.name, True)
        self.pending: list[Draft] = []
        self.position = 0
        # By position, compactly: a log may have millions of records.
        self.ids, self.prints, self.flags = array("q"), array("q"), bytearray()
        #: Redacted events that a rewind took back, by position. They are copied, so that the original stays out.
        self.redacted: dict[int, int] = {}
        #: Unfinished events whose usage the source may yet report.
        self.unpaid: set[int] = set()
        #: How many records precede those given.
        self.base = self._event(resume).data["source"] - 1 if resume else 0
        if self.head:
            self._recall(self._reader(), resume or 1)

    def _reader(self) -> Reader:
        assert self.head
        return Reader(read.within(self.link), self.owner, self.name, self.head)

    def _event(self, id: int) -> Event:
        return self._reader().events(id, id)[0]

    def _recall(self, reader: Reader, first: int) -> None:
        for page in reader.pages(first, reader.head.id, "id, kind, digest, data, body"):
            for id, kind, digest, text, body in page:
                data = jsontext.loads(text) if text else {}
                if kind == "usage":
                    self.unpaid.discard(data["event"])
                elif "source" in data:
                    if "unfinished" in data and "usage" not in data:
                        self.unpaid.add(id)
                    self._forget_from(data["source"] - self.base)
                    self.ids.append(id)
                    self.prints.append(_print(kind, body and body.encode(), data))
                    self.flags.append(
                        _REDACTED * bool(digest or "redacted" in data) | _UNFINISHED * ("unfinished" in data)
                    )

    def _forget_from(self, position: int) -> None:
        self.redacted |= {n + 1: self.ids[n] for n in range(position - 1, len(self.ids)) if self.flags[n] & _REDACTED}
        del self.ids[position - 1 :], self.prints[position - 1 :], self.flags[position - 1 :]

    def add(self, record: records.Entry) -> int:
        """Returns how many bytes it now holds back."""
        self.position += 1
        kind, n = type(record).__name__.lower(), self.position - 1
        message = self._message(record) if isinstance(record, records.Message) else None
        early = self._mark(record) if isinstance(record, records.Config) else message
        fingerprint = _print(early.kind, early.body, early.data) if early else _print(kind, None, {})
        if n < len(self.ids):
            if self.prints[n] == fingerprint or self._stands(n, record):
                self.result.known += 1
                if message and "usage" in message.data and self.ids[n] in self.unpaid and not record.unfinished:
                    self._append(Draft("usage", {"event": self.ids[n]} | message.data), record)
                return 0
            self._append(Draft("rewind", {"to": self.ids[n] - 1} | self._refund(self.ids[n])), record)
            self._forget_from(self.position)
        if self.position in self.redacted and message:
            stored = self._event(self.redacted[self.position])
            if stored.kind == "message":
                message = Draft(
                    "message",
                    stored.data | {"redacted": True},
                    stored.role,
                    stored.format,
                    None,
                    jsontext.dumps(stored.message),
                )
        draft = message or early or self._mark(record)
        draft.data |= {"source": self.base + self.position} | ({"unfinished": True} if record.unfinished else {})
        self.ids.append(self._append(draft, record))
        self.prints.append(fingerprint)
        self.flags.append(0)
        return len(draft.body or b"") + 500

    def _stands(self, n: int, record: records.Entry) -> bool:
        """Whether a stored event stays although its record now reads otherwise."""
        if record.unfinished and _begins(record, self._event(self.ids[n])):
            return True
        if not self.flags[n]:
            raise ConflictError(
                f"{record.where or 'a record'} differs from event {self.ids[n]} of {self.result.conversation!r}, "
                "which came from another file. Import this one under another id."
            )
        return bool(self.flags[n] & _REDACTED)

    def _refund(self, id: int) -> Json:
        """Cancels the usage of an unfinished reply, since the reply that replaces it reports the same call."""
        event = self._event(id)
        if not event.usage:
            return {}
        return replies.facts(event.model, None) | {"usage": {name: -count for name, count in event.usage.items()}}

    def _append(self, draft: Draft, record: records.Entry) -> int:
        draft.micros, draft.message = to_micros(record.time) if record.time else None, None
        self.head = self.head or write.hold(self.link, self.owner, self.name, self.format.NAME, draft.micros)
        self.pending.append(draft)
        self.result.added[draft.kind] += 1
        return self.head.id + len(self.pending)

    def flush(self) -> None:
        if self.pending and self.head:
            self.head, self.pending = write.extend(self.link, self.owner, self.name, self.head, self.pending), []

    def finish(self) -> Loaded:
        self.flush()
        if self.head and self.details:
            # What is there already was set by someone, or redacted.
            catalog.set_details(
                self.link, self.owner, self.name, self.details | catalog.details(self.link, self.owner, self.name)
            )
        return self.result

    def _message(self, record: records.Message) -> Draft:
        format = formats.named(record.format) if record.format else self.format
        body, message = jsontext.freeze(record.message, "the message")
        formats.check(message, format, "the message")
        data = replies.facts(record.model, record.usage) | ({"synthetic": True} if record.synthetic else {})
        return Draft("message", data, format.role(message), format.NAME, message, body)

    def _id(self, position: int) -> int:
        if not 0 <= position < self.position:
            raise InputError(f"it refers to record {position}, which does not come before it.")
        return self.ids[position - 1] if position else 0

    def _view(self) -> View:
        self.head = self.head or write.hold(self.link, self.owner, self.name, self.format.NAME)
        self.flush()
        reader = self._reader()
        reader.sendable = True
        return View(reader.head.id, scan(reader, reader.head.id))

    def _mark(self, record: records.Entry) -> Draft:
        if isinstance(record, records.Config):
            return Draft(
                "config", config.checked(record.system, record.tools, self.format.NAME), format=self.format.NAME
            )
        if isinstance(record, records.Rewind):
            return Draft("rewind", {"to": self._id(record.to)})
        if isinstance(record, records.Prune):
            return Draft(
                "prune", {"outputs": prune.of_calls(self._view(), set(record.calls), record.text), "trigger": "auto"}
            )
        assert isinstance(record, records.Summary)
        return self._summary(record, self._view())

    def _summary(self, record: records.Summary, view: View) -> Draft:
        tail = view.head + 1 if record.tail in (None, self.position) else max(1, self._id(record.tail or 0))
        planned = plan.plan_at(view, plan.cut_at(view, tail, patient=False), request_without_tail=False)
        settings, state = policy.recall(self.head and self.head.policy), self._reader().ledger(view.summary)
        if record.text and record.text.strip():
            data = {"prose": record.text, "summarizer": "source"}
            draft = summary.draft(planned, record.text, data, summary.carried(planned, state, settings.trigger))
        else:
            draft = summary.summarize(planned, state, counters.ESTIMATE.count_text_tokens, settings.trigger, None, 0)
            draft.data["summarizer"] = "offline"
        if tail < view.tail_start:  # the source's tail reaches back past its previous summary's
            draft.tail_start_id = tail
            draft.data |= {"keep": [id for id in draft.data["keep"] if id < tail], "request": []}
        if record.native:
            _, native = jsontext.freeze(
                {"format": self.format.NAME, "messages": record.native}, "the replacement history"
            )
            for message in native["messages"]:
                formats.check(message, self.format, "an item of the replacement history")
            draft.data["native"] = native
        draft.data |= {"trigger": record.trigger} | replies.facts(record.model, record.usage)
        return draft


def _begins(record: records.Entry, stored: Event) -> bool:
    """Whether a record is the first blocks of a stored message, as in an older copy of a log."""
    if not isinstance(record, records.Message) or stored.kind != "message":
        return False
    blocks, whole = record.message.get("content"), stored.message.get("content")
    return isinstance(blocks, list) and isinstance(whole, list) and whole[: len(blocks)] == blocks


def _print(kind: str, body: bytes | None, data: Json) -> int:
    if kind == "config":
        return hash(jsontext.dumps([data["system"], data["tools"]]))
    return hash(body if kind == "message" else kind)


def load(link: Link, owner: str, source: Iterable[records.Record]) -> list[Loaded]:
    link.lock(owner)
    targets: dict[str, Target] = {}
    held = 0
    for record in source:
        if isinstance(record, records.Start):
            if record.conversation not in targets:
                targets[record.conversation] = Target(link, owner, record)
            targets[record.conversation].details |= catalog.described(record.title, record.metadata or None)
            continue
        try:
            if record.conversation not in targets:
                raise InputError("its conversation has no Start record before it.")
            held += targets[record.conversation].add(record)
        except InputError as error:
            raise InputError(f"{record.where or 'a record'}: {error}") from None
        if held > _BATCH_BYTES:
            held = 0
            for target in targets.values():
                target.flush()
    return [target.finish() for target in targets.values()]
