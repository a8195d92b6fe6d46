"""Opens a database, and runs work on it with bounded retries and clear errors."""

import importlib
import os
import random
import re
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from sqlalchemy import URL, Engine, exc, make_url

from store.db.link import Link, unusable
from store.errors import DatabaseError, InputError

T = TypeVar("T")
Target = str | os.PathLike[str] | URL | Engine | None

_DIALECTS = {"sqlite": "sqlite", "postgres": "postgres", "postgresql": "postgres"}
_TABLES = ("conversations", "events", "search", "permits", "version")
#: How long a server that was there is given to come back.
_RESTART = 10.0


def default_path() -> str:
    import platformdirs

    return str(platformdirs.user_data_path("convstore", appauthor=False) / "convstore.db")


def _url(target: str | os.PathLike[str] | URL | None) -> URL:
    if isinstance(target, URL):
        return target
    if not isinstance(target, str | os.PathLike | None) or target == "":
        raise InputError("a database is a URL, a path or a SQLAlchemy Engine.")
    text = os.fspath(target or os.environ.get("CONVSTORE_URL") or default_path())
    # A mistyped URL or a libpq connection string must not become the name of a new file.
    if not re.match(r"[a-z][\w+]+:/|sqlite:|postgres(ql)?:|(host|dbname|user|password)=", text.strip(), re.IGNORECASE):
        return URL.create("sqlite", database=text)
    try:
        return make_url(text.strip())
    except (exc.ArgumentError, ValueError):
        raise InputError(
            "the database URL is malformed. It looks like postgresql://user:password@host:5432/name."
        ) from None


class Statements(dict[str, str]):
    """Each statement in the database's own spelling."""

    def __init__(self, tables: dict[str, str], placeholder: str) -> None:
        self.tables, self.placeholder = tables, placeholder

    def __missing__(self, sql: str) -> str:
        self[sql] = sql.replace("$", self.placeholder).format_map(self.tables)
        return self[sql]


class Database:
    def __init__(self, target: Target, schema: str | None = None, timeout: float = 30, create: bool = True) -> None:
        self.owns_engine = not isinstance(target, Engine)
        url = target.url if isinstance(target, Engine) else _url(target)
        self.kind = _DIALECTS.get(url.get_backend_name().lower())
        if self.kind is None or (isinstance(target, Engine) and target.driver not in ("pysqlite", "psycopg")):
            raise InputError(f"convstore runs on SQLite, or Postgres through psycopg 3; not on {url.drivername}.")
        if schema is not None and (self.kind == "sqlite" or not re.fullmatch(r"[A-Za-z_]\w{0,62}", schema)):
            raise InputError("a schema is for Postgres only, and is named with letters, digits and underscores.")
        if "@" in f"{url.host}{url.database}" and self.kind == "postgres":
            raise InputError("the database URL has more than one @. Write an @ in the password as %40.")
        self.schema, self.timeout = schema, timeout
        self.where = url.database or "in memory" if self.kind == "sqlite" else url.set(query={}).render_as_string()
        self.dialect = importlib.import_module(f"store.db.{self.kind}")
        self.statements = Statements(
            {name: self.qualified(f"convstore_{name}") for name in _TABLES}, self.dialect.PLACEHOLDER
        )
        try:
            self.engine: Engine = target if isinstance(target, Engine) else self.dialect.engine(url, timeout, create)
        except (OSError, ValueError, exc.SQLAlchemyError) as error:
            raise unusable(self.where, getattr(error, "strerror", None) or error) from None
        self.closed = self._reached = False
        self._key = object()
        self._gate = threading.Lock()
        _open.add(self)

    def qualified(self, table: str) -> str:
        return f'"{self.schema}".{table}' if self.schema else table

    def close(self) -> None:
        self.closed = True
        if self.owns_engine:
            self.engine.dispose()

    def read(self, work: Callable[..., T], *arguments: Any) -> T:
        """Calls `work(link, *arguments)`, each statement on its own."""
        return self.run(work, arguments, False)

    def write(self, work: Callable[..., T], *arguments: Any) -> T:
        """Calls `work(link, *arguments)` in a transaction. It may be called again, even after it has committed."""
        return self.run(work, arguments, True)

    def run(self, work: Callable[..., T], arguments: tuple[Any, ...], write: bool) -> T:
        started = None
        while True:
            if self.closed:
                raise DatabaseError("this store is closed.")
            pooled = connection = None
            try:
                if self.kind == "sqlite":
                    with self._gate:
                        pooled = self.engine.pool.connect()
                else:
                    pooled = self.engine.pool.connect()
                connection = pooled.dbapi_connection
                link = pooled.info.get(self._key)
                if link is None:
                    link = pooled.info[self._key] = self.dialect.Connected(self, connection)
                    self._reached = True
                if self.owns_engine:
                    return self._transact(link, work, arguments, write)
                state = link.borrow()
                try:
                    return self._transact(link, work, arguments, write)
                finally:
                    if not getattr(connection, "closed", False):
                        link.give_back(state)
            except (self.dialect.Error, exc.SQLAlchemyError) as error:
                cause = getattr(error, "orig", None) or error
                trouble = "fatal" if isinstance(error, exc.TimeoutError) else self.dialect.trouble(cause, connection)
                if pooled and trouble == "lost":
                    pooled.invalidate()
                started = started or time.monotonic()
                patience = self.timeout if trouble == "busy" else min(self.timeout, _RESTART) * self._reached
                if trouble == "fatal" or time.monotonic() - started >= patience:
                    # The driver's error may quote a row, or the URL.
                    raise unusable(self.where, str(cause).split("\nDETAIL")[0].split("\nCONTEXT")[0]) from None
                time.sleep(random.uniform(0, 0.002) if pooled else 0.05)
            except BaseException as error:
                if pooled and self.kind == "postgres" and not isinstance(error, Exception):
                    pooled.invalidate()  # interrupted halfway through a statement
                raise
            finally:
                if pooled:
                    pooled.close()

    def _transact(self, link: Link, work: Callable[..., T], arguments: tuple[Any, ...], write: bool) -> T:
        if link.private and not write:
            return work(link, *arguments)
        try:
            link.begin(write)
            result = work(link, *arguments)
            link.commit()
        except BaseException:
            if not getattr(link.connection, "closed", False):
                link.rollback()
            raise
        return result

    def _before_fork(self) -> None:
        """SQLite's locks break if a connection is open across a fork, so let those in use finish, and close all."""
        self._gate.acquire()
        if self.kind == "sqlite" and self.owns_engine and self.engine.url.database not in (None, "", ":memory:"):
            deadline = time.monotonic() + 5
            while self.engine.pool.checkedout() and time.monotonic() < deadline:  # type: ignore[attr-defined]
                time.sleep(0.001)
            self.engine.pool.dispose()

    def _after_fork(self, child: bool) -> None:
        if child and self.engine.url.database not in (None, "", ":memory:"):
            self.engine.dispose(close=False)
        self._gate.release()


_open: weakref.WeakSet[Database] = weakref.WeakSet()
_forking: list[Database] = []
_fork_lock = threading.Lock()


def _before_fork() -> None:
    _fork_lock.acquire()
    _forking[:] = _open
    for database in _forking:
        database._before_fork()


def _after_fork(child: bool) -> None:
    while _forking:
        _forking.pop()._after_fork(child)
    _fork_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _after_fork(False), after_in_child=lambda: _after_fork(True)
    )
