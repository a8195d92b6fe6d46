"""The head of a conversation as text, for the ledger and for a model to summarise."""

import html
import re
from collections.abc import Iterator, Sequence

from store.context.ledger import Line
from store.events import Json
from store.view import steps
from store.view.repair import edited
from store.view.steps import Step

_TAGS = "(?:user|assistant|tool_call|tool_result|transcript|previous_summary|earlier_history)"
_OPENING = re.compile(rf"<(?={_TAGS}[\s>])", re.IGNORECASE)
_CLOSING = re.compile(rf"<(?=/\s*{_TAGS})", re.IGNORECASE)


def lines(head: Sequence[Step], edits: dict[int, dict[int, Json]]) -> Iterator[Line]:
    """What was said and done, with `edits` applied. Media is only named, and thinking is left out."""
    for step in head:
        tools: dict[str, str] = {}
        for event in step.events:
            for n, original in enumerate(steps.parts(event)):
                part = edited(original, edits.get(event.id, {}).get(n))
                text = "\n".join([part.text, *(f"[{media.name}]" for media in part.media)])
                if part.kind == "call":
                    tools[part.id] = part.name
                    yield Line(event.id, "call", text, part.name, part.id)
                elif part.kind == "result":
                    yield Line(event.id, "result", text, tools.get(part.id, ""), part.id, part.error)
                elif part.kind == "thinking" or event.kind == "continue" or not (text.strip() or part.kind == "media"):
                    continue
                elif event.role == "assistant" and part.kind == "text":
                    yield Line(event.id, "assistant", text)
                elif event.role == "user" and part.kind == "text" and not event.synthetic:
                    yield Line(event.id, "user", text)
                else:
                    # Attachments, server tools and a harness's own messages are nobody's words.
                    yield Line(event.id, "result", text or f"[{part.name}]", part.name or "context")


def tagged(line: Line) -> str:
    tag = {"call": "tool_call", "result": "tool_result"}.get(line.kind, line.kind)
    tool = f' tool="{html.escape(line.tool)}"' if line.tool else ""
    text = _OPENING.sub(r"<\\", escaped(line.text))
    return f'<{tag} event="{line.event}"{tool}>\n{text}\n</{tag}>'


def escaped(text: str) -> str:
    """Text that cannot close one of our tags, and so cannot pass itself off as another speaker."""
    return _CLOSING.sub(r"<\\", text)
