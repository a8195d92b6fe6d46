"""Stores those of a framework's messages that the log does not have yet.

A framework may hand over the whole history, only what is new, or a copy that a client sent back without ids. Each
reply that we store is stamped with the prompt it answered, so nearly always only what follows the newest stamp is
looked at. Without a stamp, the newest reply that both sides have is found by its words.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from store import ConflictError, Conversation, Event, Prompt, formats, jsontext
from store.events import Json
from store.formats.parts import Part, object_of
from store.integrations.shared import wire
from store.integrations.shared.redacted import MARK, fits

T = TypeVar("T")

#: The key of the stamp in a reply's metadata.
STAMP = "convstore"


@dataclass(frozen=True)
class Item:
    """A message of the framework's, ready to append."""

    #: A message, or a completion that holds one.
    value: Json
    #: The same whenever the framework hands over this very message, and never for the same words said again.
    key: str | None
    synthetic: bool = False


@dataclass
class _Gist:
    """What tells a message from others, whatever format it is in. A result is known by its call."""

    role: str
    words: str
    synthetic: bool = False
    arguments: str = ""
    #: Its first event, if it is from the log.
    id: int = 0


def stamp(prompt: Prompt) -> Json:
    return {"at": prompt.at, "digest": prompt.digest}


def record(
    chat: Conversation,
    given: Sequence[T],
    stamp_of: Callable[[T], Any],
    items_of: Callable[[T], list[Item]],
    *,
    asking: bool,
) -> None:
    """`asking` says that the model is about to answer the last of `given`."""
    start = next((n for n in reversed(range(len(given))) if stamp_of(given[n])), None)
    events = [] if start is None else _from_stamp(chat, object_of(stamp_of(given[start])))
    items = [item for message in given[start if events else 0 :] for item in items_of(message)]
    gists = [_given(item) for item in items]
    head = events[-1].id if events else chat.head()
    if events:
        stored = _stored(events)
        original = stored[0]
        if any(event.kind == "rewind" for event in events):
            stored = _stored(chat.history(original.id - 1))
        same = (original.words, original.arguments) == (gists[0].words, gists[0].arguments)
        if not same and stored == [original] and "redacted" not in original.words + original.arguments:
            chat.rewind(original.id - 1, expect=head)  # a hook or a reviewer has edited the reply
            skip, stored = 0, []
        else:
            skip, stored = 1, stored[bool(stored) and stored[0].id == original.id :]
            if not same and stored and stored[0].role == "assistant" and fits(stored[0].words, gists[0].words):
                del stored[0]
    else:
        skip, stored = _from_words(chat, head, gists)
    last = _store(chat, items[skip:], gists[skip:], stored, head)
    if asking and 0 < last <= head:
        _reopen(chat, last)


def _from_stamp(chat: Conversation, stamp: Json) -> list[Event]:
    """The log from the stamped reply on; nothing if that reply belongs to another conversation, or a deleted one."""
    at, found = stamp.get("at"), list[Event]()
    for event in chat.events(at) if type(at) is int and 0 <= at < 2**62 else ():
        if not found and event.kind != "message":
            continue
        if not found and event.data.get("prompt", {}).get("digest", "") != stamp.get("digest"):
            break
        found.append(event)
    return found


def _from_words(chat: Conversation, head: int, given: list[_Gist]) -> tuple[int, list[_Gist]]:
    """How many of `given` lead up to the newest reply that the log has too, and what the log has after that."""
    known = {exchange: n for n, exchange in _exchanges(given)}
    for start in wire.starts(head, 2 * len(given) + 16):
        stored = _stored(chat.history(start))
        for position, (request, words) in reversed(_exchanges(stored)):
            # A client that sends only its last few messages may have cut the request off.
            found = [known[each] for each in ((request, words), ("", words)) if each in known]
            if not found and MARK in request + words:
                found = [n for each, n in known.items() if fits(words, each[1]) and fits(request, each[0] or request)]
            if found:
                return max(found) + 1, stored[position + 1 :]
        if not known:
            break
    return 0, stored


def _exchanges(gists: list[_Gist]) -> list[tuple[int, tuple[str, str]]]:
    """Each reply's position, with the request that it serves: "OK" alone could be any of many."""
    request, found = "", []
    for n, gist in enumerate(gists):
        if gist.role == "assistant":
            found.append((n, (request, gist.words)))
        elif gist.role == "user" and not gist.synthetic:
            request = gist.words
    return found


def _store(chat: Conversation, items: list[Item], given: list[_Gist], stored: list[_Gist], head: int) -> int:
    """Appends the items that are not among `stored`, and returns the newest event that any item has."""
    answered, answered_here = _last_reply(stored), _last_reply(given)
    position = step = last = 0
    for n, (item, gist) in enumerate(zip(items, given, strict=True)):
        if gist.role == "tool":
            first = step  # results come in any order
        elif gist.role == "assistant" or n < answered_here:
            first = position
        else:
            # The same words after an answer are a new message. Before one, they are a retry.
            first = max(position, answered + 1)
        match = next((k for k in range(first, len(stored)) if _same(stored[k], gist)), None)
        if match is not None:
            position, last = max(position, match + 1), max(last, stored[match].id)
            step = position if gist.role == "assistant" else step
            continue
        if gist.role == "assistant" and 0 < position == answered == len(stored) - 1:
            chat.rewind(stored[-1].id - 1, expect=head)  # the framework has put another reply in its place
        id = _append(chat, item)
        last = max(last, id)
        if id > head and gist.role != "tool":
            position = step = len(stored)
    return last


def _same(stored: _Gist, given: _Gist) -> bool:
    return stored.role == given.role and fits(stored.words, given.words)


def _last_reply(gists: list[_Gist]) -> int:
    return max((n for n, gist in enumerate(gists) if gist.role == "assistant"), default=-1)


def _append(chat: Conversation, item: Item) -> int:
    try:
        return chat.append(item.value, format=wire.FORMAT, key=item.key, synthetic=item.synthetic)[0].id
    except ConflictError:  # the framework kept a message's id and changed its words
        return chat.append(item.value, format=wire.FORMAT, synthetic=item.synthetic)[0].id


def _reopen(chat: Conversation, last: int) -> None:
    """The framework asks again about a message that is stored. Any answer that it never got, or refused, goes."""
    events = chat.history(last - 1)
    if (first := next(events, None)) is None or first.id != last:
        chat.rewind(last)
    elif reply := next((e for e in events if e.kind == "message" and e.role == "assistant"), None):
        chat.rewind(reply.id - 1)


def _given(item: Item) -> _Gist:
    message = item.value["choices"][0]["message"] if "choices" in item.value else item.value
    return _gists(message["role"], formats.parts_of(message, wire.FORMAT), item.synthetic, 0)[0]


def _stored(events: Iterable[Event]) -> list[_Gist]:
    found: list[_Gist] = []
    for event in events:
        if event.kind != "message":
            continue
        gists = _gists(event.role or "", formats.parts_of(event.message, event.format), event.synthetic, event.id)
        # One reply is several events in the Responses format.
        continued = event.format != wire.FORMAT and event.role == "assistant" and "prompt" not in event.data
        if continued and found and found[-1].role == "assistant":
            found[-1].words += gists[0].words
        else:
            found += gists
    return found


def _gists(role: str, parts: list[Part], synthetic: bool, id: int) -> list[_Gist]:
    results = [_Gist("tool", part.id, id=id) for part in parts if part.kind == "result"]
    calls = [part for part in parts if part.kind == "call"]
    words = "".join(part.text.strip() for part in parts if part.kind == "text")
    words += "".join(f"\0{part.id}" for part in calls)
    # A redaction leaves no mark that `fits` knows in a link.
    words += "".join(f"\0{p.url if p.url.startswith('data:') else ''}" for p in parts if p.kind == "media")
    arguments = jsontext.dumps([[part.name, part.text] for part in calls]).decode()
    return results + [_Gist(role, words, synthetic, arguments, id)] * bool(words or not results)
