"""What is particular to SQLite."""

import random
import sqlite3
import threading
import time
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import URL, Engine, NullPool, create_engine

from store.db.link import Link, Trouble, unusable
from store.errors import DatabaseError

if TYPE_CHECKING:
    from store.db.database import Database

Error = sqlite3.Error
PLACEHOLDER = "?"
#: A message's text as UTF-8, which the JSON decoder takes without a detour through `str`.
RAW_BODY = "CAST(body AS BLOB)"
ONE_STATEMENT = False

# SQLite's own wait backs off, so it favours newcomers. It gets a short one, and `Database.run` tries again.
_SETTINGS = {"busy_timeout": 3, "synchronous": 2, "secure_delete": 1}
# What is mapped counts as our memory. The -wal file would otherwise stay as large as the largest import.
_OWN_SETTINGS = {"mmap_size": 64 * 2**20, "journal_size_limit": 64 * 2**20}
_INSERT = f"INSERT INTO {{events}} VALUES ({', '.join('?' * 15)})"
_INSERT_MESSAGE = "INSERT INTO {events} VALUES (?, ?, ?, ?, ?, ?, ?, NULL, ?, NULL, NULL, ?, NULL, NULL, ?)"
_MESSAGE, _OPTIONAL, _NONE = itemgetter(0, 1, 2, 3, 4, 6, 9, 12), itemgetter(5, 7, 8, 10, 11), (None,) * 5

#: Closing a file drops all of the process's locks on it, even those of another thread's connection.
_creating = threading.Lock()


def engine(url: URL, timeout: float, create: bool) -> Engine:
    url = url.set(drivername="sqlite")
    if not _in_memory(url) and "uri" not in url.query:
        path = Path(url.database or "").expanduser().absolute()
        url = url.set(database=str(path))
        with _creating:
            if not path.exists():
                if not create:
                    raise FileNotFoundError("there is no such file. Run `convstore db upgrade` to create it")
                path.parent.mkdir(0o700, parents=True, exist_ok=True)
                path.touch(0o600)
    return create_engine(url, poolclass=NullPool, connect_args={"check_same_thread": False, "isolation_level": None})


def _in_memory(url: URL) -> bool:
    return url.database in (None, "", ":memory:", "file::memory:") or url.query.get("mode") == "memory"


def connections(url: URL) -> int:
    """Each connection to a database in memory would be a database of its own."""
    return 1 if _in_memory(url) else 32


def trouble(error: Exception, connection: Any) -> Trouble:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return "busy" if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL) else "fatal"


def _has_bits(bits: bytes, positions: bytes) -> bool:
    size = len(bits)
    for position in memoryview(positions).cast("I"):  # noqa: SIM110 (a generator takes twice as long)
        if not bits[(position >> 3) % size] >> (position & 7) & 1:
            return False
    return True


class Connected(Link):
    def __init__(self, database: "Database", connection: Any) -> None:
        super().__init__(database, connection, connection.cursor())
        self.cursor.row_factory = None
        self._logging = False
        connection.create_function("convstore_has_bits", 2, _has_bits, deterministic=True)
        if database.owns_engine:
            self._set(_SETTINGS | _OWN_SETTINGS)

    def _set(self, settings: dict[str, int]) -> None:
        for name, value in settings.items():
            self.cursor.execute(f"PRAGMA {name} = {value}")

    def borrow(self) -> None:
        # From Python 3.12, a connection may be set to keep a transaction open at all times.
        self._always_open = getattr(self.connection, "autocommit", None) is False
        if self._always_open:
            self.connection.autocommit = True
        if self.connection.in_transaction:
            raise unusable(self.database.where, "the Engine's one connection is in a transaction of the application's")
        self._found = {name: self.cursor.execute(f"PRAGMA {name}").fetchone()[0] for name in _SETTINGS}
        self._set(_SETTINGS)

    def give_back(self) -> None:
        self._set(self._found)
        if self._always_open:
            self.connection.autocommit = False

    def rollback(self) -> None:
        if self.connection.in_transaction:
            self.cursor.execute("ROLLBACK")

    def begin(self, write: bool) -> None:
        if write and not self._logging:
            self.cursor.execute("PRAGMA journal_mode = WAL").fetchall()
            self._logging = True
        # A plain BEGIN that goes on to write fails at once under contention.
        self.cursor.execute("BEGIN IMMEDIATE" if write else "BEGIN")

    def lock(self, name: str) -> None:
        """A writer has the whole file already."""

    def permit(self, owner: str, allowed: bool) -> None:
        self.run("INSERT INTO {permits} VALUES ($1)" if allowed else "DELETE FROM {permits} WHERE owner = $1", owner)

    def has_table(self, table: str) -> bool:
        return bool(self.rows("SELECT 1 FROM sqlite_master WHERE name = $1", table))

    def insert(self, owner: str, log: int, rows: Sequence[Sequence[Any]]) -> None:
        # The driver takes longer to bind a NULL than a value, and a plain message has five.
        plain = [(owner, log, *_MESSAGE(row)) for row in rows if _OPTIONAL(row) == _NONE]
        if len(plain) == len(rows):
            self.cursor.executemany(self.statements[_INSERT_MESSAGE], plain)
        else:
            self.cursor.executemany(self.statements[_INSERT], [(owner, log, *row) for row in rows])

    def has_bits(self, positions: list[int]) -> tuple[str, Any]:
        import array

        return "convstore_has_bits(bits, $2)", array.array("I", positions).tobytes()

    def scrub(self, rebuild: bool) -> None:
        # Each step is retried on its own: a second rebuild would only add to what the checkpoint has to move.
        deadline = time.monotonic() + self.database.timeout
        try:
            if rebuild:
                # Rebalancing leaves copies of rows in the unused part of pages, where secure_delete does not reach.
                self._insist("VACUUM", deadline)
            self._insist("PRAGMA wal_checkpoint(TRUNCATE)", max(deadline, time.monotonic() + self.database.timeout / 2))
        except sqlite3.Error as error:
            raise DatabaseError(
                f"the change is made, but old text may remain in the files of {self.database.where}: {error}. "
                "Run it again."
            ) from None

    def _insist(self, sql: str, deadline: float) -> None:
        while True:
            try:
                if not any(busy for busy, *_ in self.cursor.execute(sql).fetchall()):
                    return
            except sqlite3.Error as error:
                if trouble(error, self.connection) != "busy":
                    raise
            if time.monotonic() >= deadline:
                raise sqlite3.OperationalError("another connection is still using the database")
            time.sleep(random.uniform(0, 0.002))
