"""Commands that write conversations out."""

from collections.abc import Iterator

import click

from store.cli.files import writing
from store.cli.options import PROVIDERS, Scope, Settings, all_users_option, exclusive, scoped, with_policy
from store.cli.terminal import json_line, note, safe
from store.errors import InputError

_FORMATS = ("archive", *PROVIDERS, "markdown")


@click.command()
@click.argument("id", required=False)
@click.option(
    "--format",
    type=click.Choice(_FORMATS),
    default="archive",
    metavar="FORMAT",
    help=f"One of {', '.join(_FORMATS)}. Default: archive.",
)
@click.option("--output", "-o", metavar="FILE", default="-", help="A private file. Default: standard output.")
@all_users_option
@scoped()
def export(scope: Scope, id: str | None, format: str, output: str, all_users: bool) -> None:
    """Write out a conversation, or without ID all of the user's.

    An archive keeps every event with its id, time and hash, and import restores it. The other formats hold the raw
    history: a provider's as one request on each line.
    """
    exclusive(id=id, all_users=all_users)
    if format == "archive":
        lines = (scope.open() if all_users else scope.user() if id is None else scope.chat(id)).export()
    elif all_users:
        raise InputError("only an archive can hold several users' conversations.")
    else:
        lines = _histories(scope, id, format)
    with writing(output) as file:
        file.writelines(map(safe, lines))


def _histories(scope: Scope, id: str | None, format: str) -> Iterator[str]:
    from store.cli import history

    user = scope.user()
    for info in sorted(user.conversations(), key=lambda info: info.created_at) if id is None else [scope.info(id)]:
        chat = user.conversation(info.id)
        yield from history.markdown(chat, info) if format == "markdown" else [json_line(history.request(chat, format))]


@click.command()
@click.argument("id")
@click.option("--output", "-o", metavar="FILE", required=True, help="A private file, or - for standard output.")
@with_policy
@scoped()
def report(scope: Scope, settings: Settings, id: str, output: str) -> None:
    """Write an HTML page of what the model saw at each step."""
    from store.report import write

    chat = scope.chat(id, settings)
    with writing(output) as file:
        write(chat, file)
    if output != "-":
        note(f"Wrote {output}. Open it in a browser.")
