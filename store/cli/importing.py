"""Commands that bring messages in."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from store.cli.files import label, reading
from store.cli.options import (
    EVENT,
    PROVIDERS,
    SOURCES,
    Scope,
    Settings,
    exclusive,
    json_option,
    scoped,
    with_policy,
)
from store.cli.terminal import complain, counted, emit, fitted, note, progress, say
from store.errors import ConflictError, InputError, IntegrityError

if TYPE_CHECKING:
    from store.cli.folders import Input
    from store.records import Record

Json = dict[str, Any]
_LISTED = 5


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--conversation", "id", metavar="ID", help="The id to store one file under.")
@click.option("--format", type=click.Choice(SOURCES), metavar="FORMAT", help=f"One of {', '.join(SOURCES)}.")
@click.option("--all-users", is_flag=True, help="Restore an archive under the users that it names.")
@json_option
@scoped()
def import_(
    scope: Scope, files: tuple[str, ...], id: str | None, format: str | None, all_users: bool, as_json: bool
) -> None:
    """Import agents' logs, message lists or archives.

    FILE may be a folder, or - for standard input. Its format is recognised from the content. Each file is stored whole
    or not at all, and importing it again adds only what is new.
    """
    from store.cli.folders import inputs
    from store.transcripts import NotATranscriptError

    exclusive(conversation=id, all_users=all_users)
    chosen = inputs(files)
    if id == "" or (id and len(chosen) > 1):
        raise InputError("--conversation takes an id, and one file at a time.")
    formats = functools.cache(lambda: {info.id: info.format for info in scope.user(create=True).conversations()})
    imported = added = failed = 0
    for each in chosen:
        try:
            result = _import(scope, each, id, format, all_users, formats)
        except (InputError, ConflictError, IntegrityError, OSError) as error:
            if len(chosen) == 1:
                raise
            if each.found and isinstance(error, NotATranscriptError):
                note(f"{each.path}: passed over, since it is no transcript.")
            else:
                complain(str(error) if each.path in str(error) else f"{each.path}: {error}")
                failed += 1
            continue
        imported, added = imported + 1, added + sum(sum(c["added"].values()) for c in result["conversations"])
        emit([result]) if as_json else _tell(result)
    if len(chosen) > 1 and not as_json:
        failures = f" {counted(failed, 'file')} failed, and added nothing." if failed else ""
        say(f"{counted(imported, 'file')} imported, {counted(added, 'event')} added.{failures}", bold=True)
    if failed or not imported:
        raise click.exceptions.Exit(1)


class _Metered:
    """A file that reports how much of it has been read."""

    def __init__(self, file: BinaryIO, advance: Callable[[int], None]) -> None:
        self._file, self._advance = file, advance

    def read(self, size: int) -> bytes:
        data = self._file.read(size)
        self._advance(len(data))
        return data


def _import(
    scope: Scope, each: "Input", id: str | None, format: str | None, all_users: bool, formats: Callable[[], Json]
) -> Json:
    from store.transcripts import read

    name = label(each.path)
    with ExitStack() as stack:
        file: Any = stack.enter_context(reading(each.path))
        if each.size is None or each.size > 2**20:
            bars = stack.enter_context(progress())
            file = _Metered(
                file, functools.partial(bars.advance, bars.add_task(fitted(name[-40:], 40), total=each.size))
            )
        source = read(file, name, format=format, conversation=id, stem=each.stem)
        if source.format == "archive":
            values = ((f"{name}, line {line}", value) for line, value in source.values)
            user = None if all_users else scope.user(create=True)
            gained = user.restore(values, conversation=id) if user else scope.open(create=True).restore(values)
            loaded = [{"conversation": c, "added": {"event": n} if n else {}, "known": None} for c, n in gained.items()]
        elif all_users:
            raise InputError(f"{name} is not an archive, so it names no users. Leave out --all-users.")
        else:
            records = _preferring(formats(), source.records) if source.ambiguous else source.records
            loaded = [vars(result) for result in scope.user(create=True).load(records)]
    skipped = dict(source.skipped.most_common())
    return {"file": name, "format": source.format, "conversations": loaded, "skipped": skipped, "notes": source.notes}


def _preferring(formats: Mapping[str, str], records: Iterator["Record"]) -> Iterator["Record"]:
    """Plain text fits any format, so a conversation that exists keeps its own."""
    from dataclasses import replace

    from store.records import Start

    for record in records:
        if isinstance(record, Start):
            record = replace(record, format=formats.get(record.conversation, record.format))
        yield record


def _tell(result: Json) -> None:
    say(f"{result['file']} ({result['format']})", bold=True)
    loaded = result["conversations"]
    shown = loaded if len(loaded) <= _LISTED + 1 else loaded[:_LISTED]
    for each in shown:
        say(f"  {each['conversation']}: {_gain([each])}")
    if rest := loaded[len(shown) :]:
        say(f"  {len(rest):,} more conversations: {_gain(rest)}")
    if result["skipped"]:
        say("  skipped: " + ", ".join(f"{kind} ({n:,})" for kind, n in result["skipped"].items()), dim=True)
    for text in result["notes"]:
        say(f"  {text}", fg="yellow")


def _gain(loaded: list[Json]) -> str:
    added: Counter[str] = Counter()
    for each in loaded:
        added.update(each["added"])
    known = sum(each["known"] or 0 for each in loaded)
    new = "added " + ", ".join(counted(n, kind) for kind, n in added.most_common()) if added else "nothing new"
    return new + (f"; {known:,} there already" if known else "")


@click.command()
@click.argument("id")
@click.argument("file", required=False)
@click.option("--text", metavar="TEXT", help="Append this text, and read no file.")
@click.option("--role", type=click.Choice(["user", "assistant", "system"]), help="Whose --text it is. Default: user.")
@click.option("--format", type=click.Choice(PROVIDERS), help="Default: the conversation's; for a new one, anthropic.")
@click.option("--key", metavar="TEXT", help="Makes a retry safe: a repeated key stores nothing.")
@click.option("--expect", metavar="N", type=EVENT, help="Fail unless the last event is N.")
@click.option("--pin", is_flag=True, help="Keep these messages verbatim in every prompt.")
@json_option
@with_policy
@scoped()
def append(
    scope: Scope,
    settings: Settings,
    id: str,
    file: str | None,
    text: str | None,
    role: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Append messages as one atomic batch.

    FILE, or else standard input, holds JSON: a message, a provider's reply, a list, or one of these on each line. The
    conversation is created if it is new.
    """
    from store.transcripts import whole_values

    exclusive(file=file, text=text)
    if text is not None:
        messages = [{"role": role or "user", "content": text}]
    elif role:
        raise InputError("--role goes with --text. A message in JSON names its own.")
    else:
        with reading(file or "-") as source:
            messages = whole_values(source, label(file or "-"))
    if not messages:
        raise InputError(f"{label(file or '-')} holds no messages.")
    if any(isinstance(message, dict) and "messages" in message and "role" not in message for message in messages):
        raise InputError("this is a whole request, not a message. `convstore import` reads those.")
    events = scope.chat(id, settings, create=True).append(messages[0] if len(messages) == 1 else messages, **options)
    if as_json:
        emit(event.to_dict() for event in events)
    else:
        first, last = events[0].id, events[-1].id
        say(f"Stored as event {first} of {id!r}." if first == last else f"Stored as events {first}-{last} of {id!r}.")
