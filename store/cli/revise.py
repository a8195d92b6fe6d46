"""Commands that branch a conversation, or add an event that changes what earlier ones mean."""

from typing import TYPE_CHECKING

import click

from store.cli.options import EVENT, Scope, json_option, scoped
from store.cli.terminal import emit, say

if TYPE_CHECKING:
    from store import Event


def announce(event: "Event", as_json: bool, more: str = "") -> None:
    from store.cli.describe import effect

    if as_json:
        emit([event.to_dict()])
    else:
        say(f"Event {event.id} {effect(event)}.{more}")


@click.command()
@click.argument("id")
@click.argument("new_id")
@click.option("--at", metavar="N", type=EVENT, help="The last event to share. Default: the head.")
@scoped()
def fork(scope: Scope, id: str, new_id: str, at: int | None) -> None:
    """Branch a conversation without copying it."""
    child = scope.chat(id).fork(new_id, at)
    say(f"Forked {id!r} at event {child.head()} as {new_id!r}.")


@click.command()
@click.argument("id")
@click.argument("n", type=EVENT)
@json_option
@scoped()
def rewind(scope: Scope, id: str, n: int, as_json: bool) -> None:
    """Go back to how things stood after event N.

    What followed stays in the log, so rewinding to a later event brings it back.
    """
    announce(scope.chat(id).rewind(n), as_json)


def _about_event(name: str, help: str) -> click.Command:
    """A command that calls the conversation's method of the same name."""

    @click.command(name, help=help)
    @click.argument("id")
    @click.argument("n", type=EVENT)
    @json_option
    @scoped()
    def command(scope: Scope, id: str, n: int, as_json: bool) -> None:
        announce(getattr(scope.chat(id), name)(n), as_json)

    return command


undo = _about_event("undo", "Lift the summary, prune or undo N, and keep all that followed.")
pin = _about_event("pin", "Keep message N verbatim in every prompt.")
unpin = _about_event("unpin", "Let message N be pruned and compacted again.")
