"""Commands that remove something for good. Each shows what it would do, and asks."""

import re
import sys
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import click

from store.cli.options import Scope, exclusive, json_option, scoped, yes_option
from store.cli.terminal import confirm, counted, emit, note, say
from store.errors import InputError

if TYPE_CHECKING:
    from store import Info

_UNITS = {"h": "hours", "d": "days", "w": "weeks"}
_COPIES = "Backups, exports and a Postgres server's write-ahead log may still hold the old text."

dry_run_option = click.option("--dry-run", is_flag=True, help="Only show what would be done.")


class _Discreet(click.Command):
    """A command whose arguments may be a secret, which click's own errors would quote."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError:
            raise click.UsageError(
                "Check the options, and quote TEXT. If it starts with -, put -- before it.", ctx
            ) from None


@click.command(cls=_Discreet)
@click.argument("text", required=False)
@click.option("--reason", metavar="TEXT", default="", help="Recorded with the redaction.")
@yes_option
@dry_run_option
@json_option
@scoped()
def redact(scope: Scope, text: str | None, reason: str, yes: bool, dry_run: bool, as_json: bool) -> None:
    """Remove a secret from all of the user's conversations.

    Leave TEXT out to keep it from your shell's history: it is then asked for, or read from standard input (with --yes).
    """
    user = scope.user()
    secret = _secret() if text in (None, "-") else text or ""

    def shown(conversation: str) -> str:
        return repr(conversation.replace(secret, "[redacted]"))

    found = user.redact(secret, reason, dry_run=True)
    for each in found:
        note(f"  {shown(each.conversation)}: {counted(len(each.changed), 'event') if each.changed else 'its details'}")
    if not dry_run:
        if found:
            confirm(f"Redact it from {counted(len(found), 'conversation')} of {scope}, for good?", yes)
        # With nothing left to change, this still finishes an earlier run that could not clear SQLite's -wal file.
        found = user.redact(secret, reason) if found or yes else found
    if as_json:
        emit(asdict(each) | {"conversation": each.conversation.replace(secret, "[redacted]")} for each in found)
    elif not found:
        say(f"The text is in no conversation of {scope}.")
    elif not dry_run:
        for each in found:
            say(f"Redacted {shown(each.conversation)}, as event {each.event_id}.")
        note(_COPIES)


def _secret() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Text to redact", hide_input=True, err=True))
    return sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape").rstrip("\r\n")


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option(
    "--older-than", metavar="AGE", help="Those idle for so long (36h, 90d, 8w), or since a date (2027-01-31)."
)
@yes_option
@dry_run_option
@scoped()
def delete(scope: Scope, ids: tuple[str, ...], older_than: str | None, yes: bool, dry_run: bool) -> None:
    """Delete conversations, by id or by age.

    Their forks keep the events that they share with them.
    """
    exclusive(id=ids, older_than=older_than)
    since = None if older_than is None else _cutoff(older_than)
    if not (ids or since):
        raise click.UsageError("Name the conversations, or give --older-than.", click.get_current_context())
    user = scope.user()
    everything = user.conversations()
    doomed = [i for i in everything if i.updated_at < since] if since else list(map(scope.info, dict.fromkeys(ids)))
    if not doomed:
        return say("No conversation has been idle for that long.")
    _list(doomed)
    names = {info.id for info in doomed}
    for fork in (info for info in everything if info.parent in names and info.id not in names):
        note(
            f"  The fork {fork.id!r} stays, with the first {counted(fork.forked_at or 0, 'event')} of {fork.parent!r}."
        )
    if dry_run:
        return None
    confirm(f"Delete {counted(len(doomed), 'conversation')} of {scope}, for good?", yes)
    if since:
        names = set(user.expire(since))
    else:
        for name in names:
            user.conversation(name).delete()
    return say(f"Deleted {counted(len(names), 'conversation')}.")


def _cutoff(text: str) -> datetime:
    try:
        if age := re.fullmatch(r"(\d+) ?([hdw])", text.strip().lower()):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
        moment = datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InputError(f"--older-than takes an age such as 36h, 90d or 8w, or a date, not {text!r}.") from None
    if moment > datetime.now(UTC):
        raise InputError(f"--older-than {text} is in the future, so it would delete every conversation.")
    return moment


def _list(doomed: list["Info"]) -> None:
    for info in doomed:
        note(f"  {info.id!r}: {counted(info.head, 'event')}, last active {info.updated_at.astimezone():%Y-%m-%d}")


@click.command()
@yes_option
@dry_run_option
@json_option
@scoped()
def erase(scope: Scope, yes: bool, dry_run: bool, as_json: bool) -> None:
    """Remove everything of the user's, and print a receipt."""
    user = scope.user()
    doomed = user.conversations()
    _list(doomed)
    if dry_run:
        return note(f"This would erase {counted(len(doomed), 'conversation')} of {scope}.")
    confirm(f"Erase {scope}, with {counted(len(doomed), 'conversation')}, for good?", yes)
    receipt = user.erase()
    if as_json:
        return emit([asdict(receipt)])
    removed = f"{counted(receipt.conversations, 'conversation')}, {counted(receipt.events, 'event')}"
    say(f"Erased {scope} at {receipt.erased_at:%Y-%m-%d %H:%M:%S} UTC: {removed}.")
    return note(_COPIES)
