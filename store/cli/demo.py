"""A first look: one long conversation stored, pruned, compacted, rebuilt and checked."""

import itertools
from typing import TYPE_CHECKING

import click

import store
from store.cli.files import label, transcript
from store.cli.options import Scope, Settings, scoped, with_policy
from store.cli.terminal import counted, say, table
from store.errors import InputError

if TYPE_CHECKING:
    from store import Conversation, Event
    from store.records import Record

_WINDOW, _FILE_WINDOW = 16_000, 32_000
_ROWS = 8
_BAR = 24


@click.command()
@click.argument("file", required=False)
@click.option("--conversation", "id", metavar="ID", default="demo", show_default=True, help="The id to store it under.")
@with_policy
@scoped(db_help="Keep the result in this database. Default: a temporary one.")
def demo(scope: Scope, settings: Settings, file: str | None, id: str) -> None:
    """Watch a long conversation get pruned, compacted and rebuilt.

    It needs no key and no server. The conversation is a scripted one, in a window of 16,000 tokens, or the longest in
    FILE, in one of 32,000.
    """
    import shlex
    import tempfile

    from store.cli import rehearsal

    policy, kept = (
        settings.over(store.Policy(context_window=_FILE_WINDOW if file else _WINDOW)),
        scope.target is not None,
    )
    format, records = _longest(file) if file else ("anthropic", [])
    if not kept:
        scope.target = f"{click.get_current_context().with_resource(tempfile.TemporaryDirectory())}/demo.db"
    chat = scope.user(create=True).conversation(id, format, policy)
    if chat.info():
        raise InputError(f"conversation {id!r} exists already. Choose another id with --conversation.")
    try:
        replies = rehearsal.play(chat, records, format) if file else rehearsal.build(chat)
    except BaseException:
        if chat.info():
            chat.delete()
        raise
    events = list(chat.events())
    _stored(events, label(file) if file else "A scripted coding agent", len(replies))
    _shrunk(chat, events)
    _rebuilt(chat)
    _checked(chat, replies)
    _invite(shlex.quote(id), kept)


def _longest(file: str) -> tuple[str, list["Record"]]:
    from store.records import Message, Start

    found: dict[str, list[Record]] = {}
    with transcript(file) as records:
        for record in records:
            found.setdefault(record.conversation, []).append(record)
    longest = max(found.values(), key=len, default=[])
    if not (any(isinstance(record, Message) for record in longest) and isinstance(longest[0], Start)):
        raise InputError(f"{label(file)} holds no messages.")
    return longest[0].format, longest


def _heading(text: str) -> None:
    say()
    say(text, bold=True)


def _stored(events: list["Event"], source: str, replies: int) -> None:
    from store.counters import ESTIMATE

    messages = [event.message for event in events if event.kind == "message"]
    say("1. Stored in an append-only log", bold=True)
    tokens = ESTIMATE.count_tokens(messages)
    say(f"   {source}: {counted(len(messages), 'message')}, {counted(replies, 'model call')}, {tokens:,} tokens.")


def _shrunk(chat: "Conversation", events: list["Event"]) -> None:
    policy = chat.policy()
    _heading(f"2. Pruned and compacted at {policy.trigger:,} tokens, in a window of {policy.context_window:,}")
    cuts = [event for event in events if event.kind in ("prune", "summary", "trim")]
    rows, most = [], max((event.data["tokens"] for event in cuts[:_ROWS]), default=1)
    for event in cuts[:_ROWS]:
        before, after = event.data["tokens"], chat.prompt(at=event.id).tokens
        stays, was = (min(_BAR, round(_BAR * tokens / most)) for tokens in (after, before))
        bar = "█" * stays + "░" * (was - stays)
        did = (
            f"prune {counted(len(event.data['outputs']), 'output')}"
            if event.kind == "prune"
            else f"{'compact' if event.summary else 'trim'} up to {(event.tail_start_id or 1) - 1}"
        )
        rows.append(("   event", event.id, did, bar, before, "→", after))
    table([""] * 7, rows)
    if len(cuts) > _ROWS:
        say(f"   and {len(cuts) - _ROWS} more")
    if not cuts:
        say("   It never grew that large. Try a smaller --context-window.")


def _rebuilt(chat: "Conversation") -> None:
    from store.cli import describe

    live = chat.filter_compacted()
    _heading(
        f"3. The next prompt, rebuilt from the log: {counted(len(live), 'message')}, {chat.prompt().tokens:,} tokens"
    )
    first = next((n + 1 for n, event in enumerate(live) if event.summary), 1)
    for n, event in enumerate(live):
        start = f"   {event.id:>5}  {describe.speaker(event):9}  "
        if event.summary:
            told = filter(str.strip, event.message["content"].splitlines())
            for text in [*itertools.islice(told, 5), "…"]:
                say(describe.beside(start, text), fg="cyan")
                start = " " * len(start)
        elif n == 0 or n >= len(live) - 2 or n == first:
            say(describe.beside(start, "[output cleared]" if event.cleared else describe.effect(event)))
        elif n == first + 1:
            say(f"{'':21}… {len(live) - first - 3} more", dim=True)


def _checked(chat: "Conversation", replies: list[int]) -> None:
    _heading("4. Nothing is lost")
    exact = sum(bool(chat.replay(id).exact) for id in replies)
    say(f"   replay  {exact:,} of {counted(len(replies), 'prompt')} rebuilt exactly as the model saw them")
    say(f"   verify  the hash chain of all {chat.head():,} events holds: {chat.verify()[:20]}…")


def _invite(id: str, kept: bool) -> None:
    _heading("Next, with the same --db" if kept else "Next, keep it and look inside")
    database = "" if kept else " --db demo.db"
    say(f"   convstore log {id}" if kept else f"   convstore demo{database}")
    say(f"   convstore report {id}{database} -o report.html")
