"""Events that change what earlier events mean: pins, undo and rewind. And replay, which looks back."""

from store import formats
from store.api import cursor
from store.api.journal import Journal
from store.context.size import Sized
from store.db.read import Head
from store.db.write import Guard
from store.errors import InputError
from store.events import Draft, Event
from store.view import steps
from store.view.prompt import Prompt
from store.view.render import render

_UNDOABLE = ("summary", "prune", "trim", "undo")


def fetch(journal: Journal, head: Head, id: int, *, live: bool) -> Event:
    journal.position(head, -1 if id is None else id, "event_id", 1)
    if live and not any(id in ids for ids in cursor.live(journal, head)):
        raise InputError(f"event {id} is not part of the conversation as it stands: a rewind took it back.")
    return journal.reader(head).events(id, id)[0]


def _record(journal: Journal, head: Head, draft: Draft) -> Event:
    return journal.write([draft], Guard(head.id, ("rewind",), head.epoch))[0][0]


def rewind(journal: Journal, to: int, expect: int | None) -> Event:
    head = journal.existing()
    draft = Draft("rewind", {"to": journal.position(head, -1 if to is None else to, "to")})
    return journal.write(
        [draft], Guard(head.id, (), head.epoch) if expect is None else Guard(expect, None, head.epoch)
    )[0][0]


def undo(journal: Journal, id: int) -> Event:
    head = journal.existing()
    event = fetch(journal, head, id, live=True)
    if event.kind not in _UNDOABLE:
        raise InputError(
            f"event {id} is a {event.kind}. Only a summary, prune, trim or undo can be undone; try rewind."
        )
    return _record(journal, head, Draft("undo", {"event": id}))


def pin(journal: Journal, id: int, kind: str) -> Event:
    head = journal.existing()
    event = fetch(journal, head, id, live=True)
    if event.kind != "message":
        raise InputError(f"event {id} is a {event.kind}. Only a message can be pinned.")
    return _record(
        journal, head, Draft(kind, {"event": id} | ({"step": _step_of(journal, head, id)} if kind == "pin" else {}))
    )


def _step_of(journal: Journal, head: Head, id: int) -> list[int]:
    """A pin names its message's whole step, so that the scan can fetch it from behind a summary."""
    found = journal.scanned(head, id).steps[-1:]
    for event in cursor.flatten(cursor.history(journal, id)):
        if not found[0].open or event.kind in ("interrupt", "continue"):
            break
        if event.kind == "message":
            steps.add(found, event)
    return [event.id for event in found[0].events]


def replay(journal: Journal, id: int) -> Prompt:
    head = journal.existing()
    reply = fetch(journal, head, id, live=False)
    if reply.kind != "message" or reply.role != "assistant":
        raise InputError(
            f"event {id} is not a reply, so no prompt produced it. prompt(at={id}) gives the prompt after it."
        )
    # One reply is several events in the Responses format, and the first records the prompt.
    while "prompt" not in reply.data and reply.id > 1 and reply.format == formats.openai_responses.NAME:
        previous = fetch(journal, head, reply.id - 1, live=False)
        if previous.kind != "message" or previous.role != "assistant":
            break
        reply = previous
    recorded = reply.data.get("prompt") or {"at": reply.id - 1, "format": reply.format, "digest": None}
    view, format = journal.scanned(head, recorded["at"]), formats.named(recorded["format"])
    rendering = render(view, format)
    digest, policy = rendering.digest(view), journal.policy_for(head)
    prompt = Prompt(rendering.request(view), view.head, format.NAME, lambda: Sized(view, format, policy).tokens, digest)
    prompt.exact = digest == recorded["digest"]
    return prompt
