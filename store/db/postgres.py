"""What is particular to Postgres."""

import functools
import time
import zlib
from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg.rows import tuple_row
from sqlalchemy import URL, Engine, NullPool, create_engine, event

from store.db.link import SMALL_BATCH, Link, Trouble

if TYPE_CHECKING:
    from store.db.database import Database

Error = psycopg.Error
PLACEHOLDER = "$"
RAW_BODY = "convert_to(body, 'UTF8')"

_TYPES = ("int8", *["text"] * 3, "int8", "int8", *["bytea"] * 4, *["text"] * 3)
#: A small batch goes in with its update as one statement, and so one round trip. A larger one is copied in.
ONE_STATEMENT = True
_DURABLE = "SELECT set_config('synchronous_commit', 'on', {}) WHERE current_setting('synchronous_commit') = 'off'"

#: Citus gives these no code that says what they are.
_WORKER_LOST = (
    "failure on connection marked as essential",
    "failed to COPY to shard",
    "failed to complete COPY",
    "could not commit transaction",
    "terminating connection",
)
# So that the server lets go of the locks of a client that vanished.
_KEEPALIVE = "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"


class _Watched(psycopg.Connection[Any]):
    """Waits as long as a statement takes, but not for a frozen server, whose kernel still answers keepalives."""

    patience = float("inf")
    reconnect: Callable[[], psycopg.Connection[Any]]

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        return psycopg.Connection.wait(self, self._watch(gen), *arguments, **options)

    def _watch(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        ready = deadline = None
        try:
            while True:
                ready = yield steps.send(ready)
                if ready:
                    deadline = None
                elif deadline is None:
                    deadline = time.monotonic() + self.patience
                elif time.monotonic() > deadline:
                    self._probe()
                    deadline = None
        except StopIteration as done:
            return done.value

    def _probe(self) -> None:
        try:
            self.reconnect().close()
        except psycopg.errors.ConnectionTimeout:
            self.close()
            raise psycopg.OperationalError("the server has stopped answering") from None
        except psycopg.Error:
            pass  # a refusal is an answer


def engine(url: URL, timeout: float, create: bool) -> Engine:
    # Without these, a server that vanished would be waited for until the operating system gave up.
    patience = {
        "connect_timeout": min(10, max(2, int(timeout))),
        "keepalives_idle": 30,
        "keepalives_interval": 10,
        "tcp_user_timeout": 60_000,
    }
    made = create_engine(
        url.set(drivername="postgresql+psycopg"),
        poolclass=NullPool,
        use_native_hstore=False,  # looking for it costs each new connection three round trips
        connect_args={"client_encoding": "utf8"} | {k: v for k, v in patience.items() if k not in url.query},
    )

    @event.listens_for(made, "do_connect")
    def connect(dialect: Any, record: Any, arguments: Any, options: Any) -> _Watched:
        reconnect = functools.partial(_Watched.connect, *arguments, **options)
        connection: _Watched = reconnect()
        connection.patience, connection.reconnect = timeout, reconnect
        return connection

    return made


def connections(url: URL) -> int:
    return 16


def trouble(error: Exception, connection: Any) -> Trouble:
    state = getattr(error, "sqlstate", None) or ""
    # A Citus coordinator reports a worker that it lost over a connection that is itself sound.
    worker = state.startswith(("080", "57P")) or str(error).startswith(_WORKER_LOST)
    if connection is None or connection.closed or worker:
        return "lost"
    return "busy" if state in ("40001", "40P01") else "fatal"  # a deadlock's loser


@functools.cache
def _advance(update: str, first: int, count: int) -> str:
    numbers = iter(range(first + 1, first + 1 + count * len(_TYPES)))
    values = ", ".join(f"({', '.join(f'${next(numbers)}::{type}' for type in _TYPES)})" for _ in range(count))
    return (
        f"WITH moved AS ({update} RETURNING owner) "
        f"INSERT INTO {{events}} SELECT $1, ${first}::int8, batch.* FROM moved, (VALUES {values}) batch"
    )


class Connected(Link):
    FOR_UPDATE = " FOR UPDATE"

    def __init__(self, database: "Database", connection: Any) -> None:
        cursor = psycopg.RawCursor(connection, row_factory=tuple_row)
        cursor.format = psycopg.pq.Format.BINARY
        super().__init__(database, connection, cursor)
        self._plain = connection.cursor(row_factory=tuple_row)
        self._timeout = f"lock_timeout = {max(1, int(database.timeout * 1000))}"
        self.private = False
        if database.owns_engine:
            connection.rollback()
            connection.autocommit = True
            # A pooler announces a process id of its own making. Behind one, nothing may outlive a transaction.
            direct = self._execute("SELECT pg_backend_pid()").fetchone()[0] == connection.info.backend_pid
            connection.prepare_threshold = 1 if direct else None
            self.private = direct and not self._citus
            if direct:
                self._execute(
                    f"SET {self._timeout}; SET default_transaction_isolation = 'read committed'; "
                    f"{_KEEPALIVE}; {_DURABLE.format('false')}"
                )

    @functools.cached_property
    def _citus(self) -> bool:
        return bool(self._execute("SELECT current_setting('citus.version', true)").fetchone()[0])

    def _execute(self, sql: str) -> Any:
        return self._plain.execute(sql, prepare=False)

    def borrow(self) -> None:
        self._found = self.connection.autocommit
        self.connection.autocommit = True

    def give_back(self) -> None:
        self.connection.autocommit = self._found

    def begin(self, write: bool) -> None:
        begin, settings = (
            "BEGIN ISOLATION LEVEL READ COMMITTED",
            f"SET LOCAL {self._timeout}; {_DURABLE.format('true')}",
        )
        if self._citus:
            # Locks and triggers are on the workers. Only a transaction's own settings reach them, as the whole string.
            self._execute(f"{begin}; SET LOCAL citus.propagate_set_commands = 'local'")
            self._execute(settings)
        else:
            self._execute(begin if self.private else f"{begin}; {settings}")

    def commit(self) -> None:
        if not self._citus:
            self.connection.commit()
            return
        # Citus merely warns of a commit that a worker did not hear of, although nobody can read it yet.
        severities: list[str] = []
        self.connection.add_notice_handler(note := lambda notice: severities.append(notice.severity_nonlocalized))
        try:
            self.connection.commit()
        finally:
            self.connection.remove_notice_handler(note)
        if "WARNING" in severities:
            raise psycopg.errors.ConnectionFailure("a worker did not confirm the commit")

    def lock(self, name: str) -> None:
        self.rows("SELECT 1 FROM pg_advisory_xact_lock($1::int8)", 0x636F6E76 << 32 | zlib.crc32(name.encode()))

    def permit(self, owner: str, allowed: bool) -> None:
        if allowed:
            self._execute("SET LOCAL convstore.permit = 'on'")

    def has_table(self, table: str) -> bool:
        return self.value("SELECT to_regclass($1)::text", self.database.qualified(table)) is not None

    def insert(self, owner: str, log: int, rows: Sequence[Sequence[Any]]) -> None:
        with self._plain.copy(self.statements["COPY {events} FROM STDIN (FORMAT binary)"]) as copy:
            copy.set_types(("text", "int8", *_TYPES))
            for row in rows:
                copy.write_row((owner, log, *row))

    def advance(self, update: str, parameters: Sequence[Any], log: int, rows: Sequence[Sequence[Any]]) -> bool:
        if len(rows) > SMALL_BATCH:
            return super().advance(update, parameters, log, rows)
        values = [value for row in rows for value in row]
        return bool(self.run(_advance(update, len(parameters) + 1, len(rows)), *parameters, log, *values))

    def has_bits(self, positions: list[int]) -> tuple[str, Any]:
        tests = (f"get_bit(bits, ($2::int8[])[{n + 1}] % (8 * length(bits))) = 1" for n in range(len(positions)))
        return " AND ".join(tests), positions
