"""Commands that only look."""

import itertools
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from store.cli.options import EVENT, Scope, Settings, all_users_option, json_option, scoped, with_policy
from store.cli.terminal import counted, emit, note, say, table, when

if TYPE_CHECKING:
    from store import Conversation, Event

_GROUPS = ("tenant", "user", "conversation", "model", "day")
_TOTALS = ("calls", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_LIMIT = click.IntRange(1, 2**62)


@click.command()
@click.option("--limit", metavar="N", type=_LIMIT, help="At most this many.")
@click.option("--after", metavar="CURSOR", help="Go on from a conversation's cursor.")
@json_option
@scoped()
def ls(scope: Scope, limit: int | None, after: str | None, as_json: bool) -> None:
    """List conversations, most recently active first."""
    import shlex

    found = scope.user().conversations(limit=limit, after=after)
    if as_json:
        emit(asdict(info) | {"cursor": info.cursor} for info in found)
    elif not found:
        say(f"No {'more ' * bool(after)}conversations for {scope}.")
    else:
        rows = [(i.id, i.format, i.head, f"{-(-i.size // 1000):>6,} kB", i.updated_at, i.title) for i in found]
        table(("Id", "Format", "Events", "     Size", "Last active", "Title"), rows, prose=True)
        if len(found) == limit:
            note(f"For the next page, add --after {shlex.quote(found[-1].cursor)}")


@click.command()
@click.argument("id")
@click.option("--after", metavar="N", type=EVENT, default=0, help="Start after event N.")
@click.option("--limit", metavar="N", type=_LIMIT, help="At most this many.")
@click.option("--full", is_flag=True, help="Print whole messages, and not one line of each.")
@json_option
@scoped()
def log(scope: Scope, id: str, after: int, limit: int | None, full: bool, as_json: bool) -> None:
    """Print every event, compacted, pruned and rewound ones too."""
    chat = scope.chat(id)
    _print(itertools.islice(chat.events(after), limit), len(str(chat.head())), as_json, full)


@click.command()
@click.argument("id")
@click.option("--after", metavar="N", type=EVENT, default=0, help="Start after event N. Default: from the first.")
@click.option("--timeout", metavar="SECONDS", type=click.FloatRange(0), help="Stop when it has been quiet this long.")
@json_option
@scoped()
def follow(scope: Scope, id: str, after: int, timeout: float | None, as_json: bool) -> None:
    """Print the log, then each event as any process appends it."""
    for event in scope.chat(id).follow(after, timeout=timeout):
        _print([event], 5, as_json, full=False)


def _print(events: Iterable["Event"], digits: int, as_json: bool, full: bool) -> None:
    from store.cli import describe

    if as_json:
        return emit(event.to_dict() for event in events)
    for event in events:
        if full and event.message is not None:
            say(describe.heading(event, digits).rstrip(), bold=True)
            for text in "\n".join(map(describe.words, describe.parts(event))).split("\n"):
                say(("    " + text.expandtabs(4)).rstrip())
        else:
            start = describe.heading(event, digits)
            say(describe.beside(start, describe.effect(event)), **({} if event.kind == "message" else {"fg": "cyan"}))
    return None


@click.command()
@click.argument("id")
@json_option
@with_policy
@scoped()
def stats(scope: Scope, settings: Settings, id: str, as_json: bool) -> None:
    """Show a conversation's size, its prompt's, and what it has cost."""
    info = scope.info(id)
    found = _figures(scope.chat(id, settings))
    if as_json:
        return emit([asdict(info) | found])
    used = found["usage"]
    rows = [
        ("Conversation", id),
        ("Title", info.title),
        ("Forked from", info.parent and f"{info.parent}, at event {info.forked_at}"),
        ("Format", info.format),
        ("Active", f"{when(info.created_at)} to {when(info.updated_at)}"),
        ("Events", f"{info.head:,}: " + ", ".join(counted(n, kind) for kind, n in found["kinds"].items())),
        ("History", f"about {found['history_tokens']:,} tokens, {counted(found['tool_calls'], 'tool call')}"),
        ("Prompt", f"{found['prompt_tokens']:,} tokens, {counted(found['live_messages'], 'message')}, "
                   f"{found['cleared_messages']:,} of them pruned"),
        ("Policy", f"a window of {found['context_window']:,}, a budget of {found['budget']:,}, "
                   f"makes room at {found['trigger']:,}"),
        ("Usage", used["calls"] and f"{counted(used['calls'], 'call')}, {used['input_tokens']:,} tokens in "
                  f"({used['cache_read_tokens']:,} cached), {used['output_tokens']:,} out"),
    ]  # fmt: skip
    return table(("", ""), [row for row in rows if row[1]])


def _figures(chat: "Conversation") -> dict[str, Any]:
    from store.cli.describe import parts
    from store.counters import ESTIMATE

    kinds: Counter[str] = Counter()
    used = Counter(dict.fromkeys(_TOTALS, 0))
    tokens = calls = 0
    for event in chat.events():
        kinds[event.kind] += 1
        if event.usage:
            used.update(event.usage, calls=1)
        if event.kind == "message":
            tokens += ESTIMATE.count_tokens([event.message])
            calls += sum(part.kind == "call" for part in parts(event))
    live, policy = chat.filter_compacted(), chat.policy()
    return {
        "kinds": dict(kinds.most_common()),
        "tool_calls": calls,
        "history_tokens": tokens,
        "prompt_tokens": chat.prompt().tokens,
        "live_messages": len(live),
        "cleared_messages": sum(event.cleared for event in live),
        "context_window": policy.context_window,
        "budget": policy.budget,
        "trigger": policy.trigger,
        "usage": dict(used),
    }


@click.command()
@click.option("--by", metavar="GROUP,...", multiple=True, help=f"Any of {', '.join(_GROUPS)}.")
@all_users_option
@json_option
@scoped()
def usage(scope: Scope, by: tuple[str, ...], all_users: bool, as_json: bool) -> None:
    """Add up model calls and tokens, summarisers' included.

    The default is by conversation, model and day (in UTC), or with --all-users by tenant and user.
    """
    groups = ",".join(by).replace(",", " ").split() or (_GROUPS[:2] if all_users else _GROUPS[2:])
    found = (scope.open() if all_users else scope.user()).usage(groups)
    names = [*(name for name in _GROUPS if name in groups), *_TOTALS]
    rows = [[getattr(row, name) for name in names] for row in found]
    if as_json:
        emit(dict(zip(names, row, strict=True)) for row in rows)
    elif not rows:
        say("No usage is recorded.")
    else:
        total = [
            "Total",
            *[""] * (len(names) - len(_TOTALS) - 1),
            *(sum(getattr(r, n) for r in found) for n in _TOTALS),
        ]
        header = [name.removesuffix("_tokens").replace("_", " ").capitalize() for name in names]
        table(header, [*rows, total] if len(rows) > 1 else rows)


@click.command()
@click.argument("text")
@click.option("--conversation", "id", metavar="ID", help="Only this one, without what was rewound.")
@click.option("--limit", metavar="N", type=_LIMIT, default=50, help="At most this many. Default: 50.")
@json_option
@scoped()
def search(scope: Scope, text: str, id: str | None, limit: int, as_json: bool) -> None:
    """Find text in the raw history, compacted and pruned parts included.

    TEXT is matched as written, in any case. It has no syntax.
    """
    hits = (scope.user() if id is None else scope.chat(id)).search(text, limit=limit + 1)
    if as_json:
        emit(map(asdict, hits[:limit]))
    elif not hits:
        say("Nothing was found.")
    else:
        rows = [(hit.conversation, hit.event_id, hit.role, _near(hit.snippet, text)) for hit in hits[:limit]]
        table(("Conversation", "Event", "Role", "Text"), rows, prose=True)
    if len(hits) > limit:
        note(f"These are the first {limit:,}. For more, raise --limit.")


def _near(snippet: str, text: str) -> str:
    """Starts close enough to the match for a narrow terminal to show it."""
    start = snippet.lower().find(text.lower()) - 15
    return "…" + snippet[start:] if start > 1 else snippet
