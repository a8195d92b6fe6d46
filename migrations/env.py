"""Runs the migrations in one transaction, under a lock, so that any number of processes may start at once."""

import contextlib
from typing import Any

from alembic import context
from alembic.util import CommandError
from sqlalchemy import Connection

from store.db.database import Database
from store.db.migrate import VERSION_TABLE, locked
from store.db.schema import metadata
from store.errors import StoreError


def ours(name: str | None, kind: str, _: Any) -> bool:
    """Without this, autogenerate would propose to drop the host application's tables."""
    return kind != "table" or name in metadata.tables


def run(database: Database, connection: Connection) -> None:
    context.configure(
        connection,
        target_metadata=metadata,
        include_name=ours,
        version_table=VERSION_TABLE,
        version_table_schema=database.schema,
    )
    context.run_migrations()


def script(database: Database) -> None:
    """For `--sql`, which prints the statements for somebody else to run."""
    context.configure(url=database.engine.url, version_table=VERSION_TABLE, transactional_ddl=True)
    with context.begin_transaction():
        if database.schema:
            context.execute(f'SET LOCAL search_path = "{database.schema}"')
        context.run_migrations()


def from_command_line() -> None:
    options = context.get_x_argument(as_dictionary=True)
    url = options.get("url") or context.config.get_main_option("sqlalchemy.url")
    try:
        with contextlib.closing(Database(url, options.get("schema"))) as database:
            script(database) if context.is_offline_mode() else locked(database, run)
    except StoreError as error:
        raise CommandError(str(error)) from None


if given := context.config.attributes.get("database"):
    locked(given, run)
else:
    from_command_line()
