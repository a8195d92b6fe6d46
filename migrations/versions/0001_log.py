"""The log, its conversations and its search index."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from alembic.util import CommandError

revision = "0001"
down_revision = None

REFUSAL = "convstore events are immutable; use redact, delete or erase"


def key(name: str, type: Any) -> sa.Column[Any]:
    return sa.Column(name, type, primary_key=True, autoincrement=False)


def required(name: str, type: Any) -> sa.Column[Any]:
    return sa.Column(name, type, nullable=False)


def upgrade() -> None:
    op.create_table(
        "convstore_conversations",
        key("owner", sa.Text),
        key("name", sa.Text),
        required("epoch", sa.BigInteger),
        required("log", sa.BigInteger),
        required("head", sa.BigInteger),
        required("hash", sa.LargeBinary),
        required("floor", sa.BigInteger),
        required("format", sa.Text),
        sa.Column("lineage", sa.Text),
        sa.Column("policy", sa.Text),
        required("size", sa.BigInteger),
        required("created_at", sa.BigInteger),
        required("updated_at", sa.BigInteger),
        required("details", sa.Text),
    )
    op.create_table(
        "convstore_events",
        key("owner", sa.Text),
        key("log", sa.BigInteger),
        key("id", sa.BigInteger),
        required("kind", sa.Text),
        sa.Column("role", sa.Text),
        sa.Column("format", sa.Text),
        required("created_at", sa.BigInteger),
        sa.Column("tail_start_id", sa.BigInteger),
        required("salt", sa.LargeBinary),
        sa.Column("key", sa.LargeBinary),
        sa.Column("digest", sa.LargeBinary),
        required("hash", sa.LargeBinary),
        sa.Column("ledger", sa.Text),
        sa.Column("data", sa.Text),
        sa.Column("body", sa.Text),
    )
    for name, column, condition in (("marks", "id", "kind <> 'message'"), ("keys", "key", "key IS NOT NULL")):
        where = sa.text(condition)
        op.create_index(
            f"convstore_events_{name}",
            "convstore_events",
            ["owner", "log", column],
            sqlite_where=where,
            postgresql_where=where,
        )
    op.create_table(
        "convstore_search",
        key("owner", sa.Text),
        key("log", sa.BigInteger),
        key("first_id", sa.BigInteger),
        required("last_id", sa.BigInteger),
        required("bits", sa.LargeBinary),
    )
    op.create_table("convstore_permits", key("owner", sa.Text))
    if op.get_bind().dialect.name == "sqlite":
        guard_sqlite()
    else:
        guard_postgres()


def downgrade() -> None:
    raise CommandError("going back from the first schema would destroy every conversation. Drop the tables by hand.")


def guard_sqlite() -> None:
    unpermitted = "NOT EXISTS (SELECT 1 FROM convstore_permits WHERE owner = OLD.owner)"
    # INSERT OR REPLACE removes a row without firing the delete trigger.
    replacing = """EXISTS (SELECT 1 FROM convstore_events WHERE owner = NEW.owner AND log = NEW.log AND id = NEW.id)
        OR (NEW.rowid > 0 AND EXISTS (SELECT 1 FROM convstore_events WHERE rowid = NEW.rowid))"""
    for action, condition in (("update", unpermitted), ("delete", unpermitted), ("insert", replacing)):
        op.execute(
            f"""CREATE TRIGGER convstore_events_{action} BEFORE {action} ON convstore_events WHEN {condition}
            BEGIN SELECT RAISE(ABORT, '{REFUSAL}'); END"""
        )


def guard_postgres() -> None:
    op.execute(
        f"""CREATE FUNCTION convstore_refuse() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            IF TG_LEVEL = 'ROW' AND current_setting('convstore.permit', true) = 'on' THEN
                RETURN CASE TG_OP WHEN 'DELETE' THEN OLD ELSE NEW END;
            END IF;
            RAISE EXCEPTION '{REFUSAL}';
        END $$"""
    )
    for name, actions, level in (("change", "UPDATE OR DELETE", "ROW"), ("truncate", "TRUNCATE", "STATEMENT")):
        op.execute(
            f"""CREATE TRIGGER convstore_events_{name} BEFORE {actions} ON convstore_events
            FOR EACH {level} EXECUTE FUNCTION convstore_refuse()"""
        )
    # Room on the page keeps the update that every append makes away from the index.
    op.execute("ALTER TABLE convstore_conversations SET (fillfactor = 70)")
    # Where the server has it, lz4 makes reading a prompt a fifth quicker than pglz, for a tenth more disk.
    op.execute(
        """DO $$ BEGIN
            ALTER TABLE convstore_events ALTER body SET COMPRESSION lz4, ALTER ledger SET COMPRESSION lz4;
        EXCEPTION WHEN feature_not_supported THEN NULL;
        END $$"""
    )
    op.execute("ALTER TABLE convstore_search ALTER bits SET STORAGE PLAIN")
