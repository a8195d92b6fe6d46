"""Runs the migrations in one transaction, under a lock, so that any number of processes may start at once."""

from alembic import context
from sqlalchemy import Connection

from store.db.database import Database
from store.db.migrate import VERSION_TABLE, locked
from store.db.schema import metadata


def run(connection: Connection, schema: str | None) -> None:
    context.configure(connection, target_metadata=metadata, version_table=VERSION_TABLE, version_table_schema=schema)
    context.run_migrations()


options = context.get_x_argument(as_dictionary=True)
given = context.config.attributes.get("database")
database = given or Database(
    options.get("url") or context.config.get_main_option("sqlalchemy.url"), options.get("schema")
)
try:
    locked(database, lambda connection: run(connection, database.schema))
finally:
    if not given:
        database.close()
