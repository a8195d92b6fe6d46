"""Shards the tables by owner on Citus, so that all of one user's rows are on one worker."""

from store.db.database import Database
from store.db.link import Link, unusable
from store.db.schema import metadata


def distribute(database: Database) -> list[str]:
    """Returns the tables that were not distributed before."""
    return database.write(_distribute)


def _distribute(link: Link) -> list[str]:
    database = link.database
    if database.kind != "postgres" or not link.rows("SELECT 1 FROM pg_extension WHERE extname = 'citus'"):
        raise unusable(database.where, "only Postgres with Citus can be distributed. Run CREATE EXTENSION citus there")
    link.lock("migrate")
    # Citus asks this of any table with triggers. Ours only refuse, so they are as safe on a shard as anywhere.
    link.run("SET LOCAL citus.enable_unsafe_triggers = on")
    link.run("SET LOCAL citus.multi_shard_modify_mode = 'sequential'")
    done, beside = [], "none"
    for name in metadata.tables:
        table = database.qualified(name)
        if not link.rows(
            "SELECT 1 FROM pg_dist_partition WHERE logicalrelid = $1::regclass AND partmethod = 'h'", table
        ):
            link.rows(
                "SELECT 1 FROM create_distributed_table($1::regclass, 'owner', colocate_with => $2)", table, beside
            )
            # Citus copies the rows and keeps the originals, where no erasure would reach them.
            link.run(f"ALTER TABLE {table} DISABLE TRIGGER USER")
            link.rows("SELECT 1 FROM truncate_local_data_after_distributing_table($1::regclass)", table)
            link.run(f"ALTER TABLE {table} ENABLE TRIGGER USER")
            done.append(name)
        beside = table
    return done
