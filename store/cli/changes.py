"""How a prompt differs from the one before it."""

import itertools
from difflib import SequenceMatcher

from store import Conversation, Prompt, formats, jsontext
from store.cli import describe
from store.cli.terminal import counted, say
from store.events import REWRITES, Json

_PAGE = 100


def show(chat: Conversation, prompt: Prompt) -> None:
    previous = _previous_reply(chat, prompt.at)
    if previous is None:
        say(f"It is the first reply's prompt, of {prompt.tokens:,} tokens.")
        before = Prompt({}, 0, prompt.format, 0)
    else:
        before = chat.replay(previous)
        say(f"Since reply {previous}, the prompt went from {before.tokens:,} to {prompt.tokens:,} tokens.")
        between = itertools.islice(chat.events(before.at), max(0, prompt.at - before.at))
        for event in (event for event in between if event.kind in REWRITES):
            say(describe.beside(f"Why: {event.kind} {event.id} ", describe.effect(event)), fg="cyan")
        if before.format != prompt.format:
            say(f"Why: the format went from {before.format} to {prompt.format}", fg="cyan")
    say()
    keys = {formats.named(each.format).KEY for each in (before, prompt)}
    for key in sorted({*before, *prompt} - keys):
        if before.get(key) != prompt.get(key):
            say(f"~ {key} changed" if key in before else f"+ {key}", fg="yellow")
    _messages(before, prompt)


def _previous_reply(chat: Conversation, upto: int) -> int | None:
    for last in range(upto, 0, -_PAGE):
        page = itertools.islice(chat.events(max(0, last - _PAGE)), min(last, _PAGE))
        if replies := [event.id for event in page if event.kind == "message" and event.role == "assistant"]:
            return replies[-1]
    return None


def _messages(before: Prompt, after: Prompt) -> None:
    old, new = (prompt.get(formats.named(prompt.format).KEY, []) for prompt in (before, after))
    matcher = SequenceMatcher(None, list(map(jsontext.dumps, old)), list(map(jsontext.dumps, new)))
    for action, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if action == "equal":
            say(f"  {counted(old_end - old_start, 'message')} unchanged", dim=True)
            continue
        for message in old[old_start:old_end]:
            say(_line("-", message, before.format), fg="red")
        for message in new[new_start:new_end]:
            say(_line("+", message, after.format), fg="green")


def _line(sign: str, message: Json, name: str) -> str:
    format = formats.named(name)
    parts = format.parts(message)
    return describe.beside(f"{sign} {describe.voice(format.role(message), parts):9}  ", describe.gist(parts))
