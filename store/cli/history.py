"""A conversation's raw history, with nothing compacted or pruned, as a provider's request or as Markdown."""

import re
from collections.abc import Iterator

from store import Conversation, Info, formats
from store.cli import describe
from store.cli.terminal import one_line, safe
from store.events import Event, Json
from store.view.render import render
from store.view.scan import Live
from store.view.view import View

_CAPTIONS = {"call": "Calls", "result": "Output", "thinking": "Thinking", "media": "Attachment", "other": "Other"}


def request(chat: Conversation, name: str) -> Json:
    """Messages that are all in that format stay exactly as they were appended. Others are converted as for a prompt."""
    format = formats.named(name)
    events = [event for event in chat.history() if event.kind in ("message", "config")]
    messages = [event for event in events if event.kind == "message"]
    verbatim = all(event.format == name for event in messages)
    view = View(0, Live(None, [], [event for event in events if event.kind == "config" or not verbatim], 0))
    view.starts.clear()  # the provider's own compactions hide nothing here either
    made = render(view, format).request(view, copied=False)
    if verbatim:
        made[format.KEY] += [event.message for event in messages]
    return made


def markdown(chat: Conversation, info: Info) -> Iterator[str]:
    """Stored text only ever appears as code, so no viewer follows its links, loads its images or runs its HTML."""
    yield f"# {_inline(info.title or info.id)}\n\n"
    for event in chat.history():
        yield f"## {event.id}. {describe.speaker(event)}, {event.created_at:%Y-%m-%d %H:%M} UTC\n\n"
        yield from _body(event)


def _body(event: Event) -> Iterator[str]:
    if event.message is None or event.summary:
        yield _inline(describe.effect(event)) + "\n\n"
    if event.kind == "config" and (system := event.data["system"]):
        yield _block(system if isinstance(system, str) else "\n\n".join(block["text"] for block in system))
    for part in describe.parts(event):
        if part.kind != "text":
            yield _CAPTIONS[part.kind] + (f" {_inline(part.name)}" if part.name else "") + "\n\n"
        if text := describe.words(part) if part.kind == "result" else part.text:
            yield _block(text)


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _inline(text: str) -> str:
    fence, gap = _fence(text, 1), " " * ("`" in text)
    return f"{fence}{gap}{one_line(text)}{gap}{fence}"


def _block(text: str) -> str:
    fence, lines = _fence(text, 3), text.replace("\r\n", "\n")
    return f"{fence}text\n{safe(lines)}\n{fence}\n\n"
