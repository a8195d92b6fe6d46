"""Checks a database's schema version, and loads Alembic only if it is behind."""

import threading
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import Connection, StaticPool, create_engine

from store.db.database import Database
from store.db.link import Link
from store.errors import DatabaseError

VERSION_TABLE = "convstore_version"
#: Every revision in migrations/versions, oldest first.
REVISIONS = ("0001",)

_alembic = threading.Lock()  # it keeps its state in globals


def _version(link: Link) -> str | None:
    return link.value("SELECT version_num FROM {version}") if link.has_table(VERSION_TABLE) else None


def ensure(database: Database, migrate: bool) -> None:
    found = database.read(_version)
    if found == REVISIONS[-1]:
        return
    if found is not None and found not in REVISIONS:
        raise DatabaseError(
            f"the database {database.where} has schema {found}, newer than this convstore knows. Upgrade convstore."
        )
    if not migrate:
        state = f"the older schema {found}" if found else "no convstore tables"
        raise DatabaseError(f"the database {database.where} has {state}. Run `convstore db upgrade`.")

    from alembic import command, config

    settings = config.Config(attributes={"database": database})
    settings.set_main_option("script_location", str(scripts()).replace("%", "%%"))
    with _alembic:
        command.upgrade(settings, "head")


def scripts() -> Path:
    """Inside the package when installed from a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "migrations" if (package / "migrations").is_dir() else package.parent / "migrations"


def locked(database: Database, work: Callable[[Database, Connection], None]) -> None:
    """Gives `work` a SQLAlchemy connection inside a transaction that no other migration can enter."""

    def run(link: Link) -> None:
        # SQLAlchemy rolls back as it gets to know a connection, so the transaction starts afresh.
        engine = create_engine(
            database.engine.url, poolclass=StaticPool, pool_reset_on_return=None, creator=lambda: link.connection
        )
        connection = engine.connect()
        link.rollback()
        link.begin(True)
        link.lock("migrate")
        if database.schema:
            if not link.rows("SELECT 1 FROM pg_namespace WHERE nspname = $1", database.schema):
                link.run(f'CREATE SCHEMA "{database.schema}"')
            link.run(f'SET LOCAL search_path = "{database.schema}"')
        connection.begin()  # tells Alembic that committing is not its job
        work(database, connection)

    database.write(run)
