"""Commands for whoever looks after the database."""

import click

from store.cli.options import Scope, scoped
from store.cli.terminal import say


@click.group()
def db() -> None:
    """Upgrade or shard the database."""


@db.command()
@scoped(owner=False)
def upgrade(scope: Scope) -> None:
    """Create the tables, or bring them up to date."""
    scope.open(create=True)
    say("The database is up to date.")


@db.command()
@scoped(owner=False)
def distribute(scope: Scope) -> None:
    """Shard the tables by user, on Citus."""
    tables = scope.open().distribute()
    say(f"Distributed {', '.join(tables)}." if tables else "The tables are distributed already.")
