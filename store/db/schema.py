"""The tables. The owner leads every key, so that Citus can shard on it; no counter is shared between conversations."""

from sqlalchemy import BigInteger, Column, Index, LargeBinary, MetaData, Table, Text, text

metadata = MetaData()

conversations = Table(
    "convstore_conversations",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    # Drawn anew whenever the row is made, so that no cache mistakes a recreated conversation for the one it knew.
    Column("epoch", BigInteger, nullable=False),
    Column("log", BigInteger, nullable=False),
    Column("head", BigInteger, nullable=False),
    Column("hash", LargeBinary, nullable=False),
    # Where a reverse scan from the head will probably stop. It saves a query, and nothing depends on it.
    Column("floor", BigInteger, nullable=False),
    Column("format", Text, nullable=False),
    # For a fork, the logs that hold its prefix, as JSON: [[log, last id read from it], ...].
    Column("lineage", Text),
    Column("policy", Text),
    Column("size", BigInteger, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    Column("details", Text, nullable=False),
)

events = Table(
    "convstore_events",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("log", BigInteger, primary_key=True),
    Column("id", BigInteger, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("role", Text),
    Column("format", Text),
    Column("created_at", BigInteger, nullable=False),
    Column("tail_start_id", BigInteger),
    Column("salt", LargeBinary, nullable=False),
    Column("key", LargeBinary),
    # Set by redaction alone: the digest that the content had when it was chained.
    Column("digest", LargeBinary),
    Column("hash", LargeBinary, nullable=False),
    # What a summary hands on to the next. It is large and no prompt needs it, so it is not in `data`.
    Column("ledger", Text),
    Column("data", Text),
    Column("body", Text),
)

for _name, _column, _where in (("marks", "id", "kind <> 'message'"), ("keys", "key", "key IS NOT NULL")):
    _columns = (events.c.owner, events.c.log, events.c[_column])
    Index(f"convstore_events_{_name}", *_columns, sqlite_where=text(_where), postgresql_where=text(_where))

search = Table(
    "convstore_search",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("log", BigInteger, primary_key=True),
    Column("first_id", BigInteger, primary_key=True),
    Column("last_id", BigInteger, nullable=False),
    Column("bits", LargeBinary, nullable=False),
)

# On SQLite, which has no transaction-local settings, a row here lets one transaction past the triggers.
permits = Table("convstore_permits", metadata, Column("owner", Text, primary_key=True))
