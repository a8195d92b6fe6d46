"""Opens a database, and runs work on it with bounded retries and clear errors."""

import functools
import importlib
import logging
import os
import random
import re
import time
from collections.abc import Callable
from typing import Any, TypeVar

from sqlalchemy import URL, Engine, exc, make_url

from store.db.link import Link, unusable
from store.db.pool import Borrowed, Pool
from store.errors import DatabaseError, InputError

log = logging.getLogger("convstore")

T = TypeVar("T")
Target = str | os.PathLike[str] | URL | Engine | None

_DIALECTS = {"sqlite": "sqlite", "postgres": "postgres", "postgresql": "postgres"}
_TABLES = ("conversations", "events", "search", "permits", "version")
#: How long a server that was there is given to come back.
_RESTART = 10.0
# A mistyped URL or a libpq connection string must not become the name of a new file.
_NOT_A_PATH = re.compile(r".*://|[a-z][\w+]+:/|sqlite:|postgres(ql)?:|(host|dbname|user|password)=", re.IGNORECASE)
#: Where a driver's error goes on to quote a row.
_QUOTING = re.compile(r"\nDETAIL|\nCONTEXT| with text ")


def default_path() -> str:
    import platformdirs

    return str(platformdirs.user_data_path("convstore", appauthor=False) / "convstore.db")


def _url(target: str | os.PathLike[str] | URL | None) -> URL:
    if isinstance(target, URL):
        return target
    if not isinstance(target, str | os.PathLike | None) or target == "":
        raise InputError("a database is a URL, a path or a SQLAlchemy Engine.")
    text = os.fspath(target or os.environ.get("CONVSTORE_URL") or default_path())
    if not _NOT_A_PATH.match(text.strip()):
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
        if not isinstance(timeout, int | float) or not 0 < timeout <= 1e6:
            raise InputError(f"timeout must be a number of seconds, above 0 and up to a million; not {timeout!r:.60}.")
        named = isinstance(schema, str) and re.fullmatch(r"[A-Za-z_]\w{0,62}", schema, re.ASCII)
        if schema is not None and (self.kind == "sqlite" or not named):
            raise InputError("a schema is for Postgres only, and is named with letters, digits and underscores.")
        if "@" in f"{url.host}{url.database}{[*url.query]}" and self.kind == "postgres":
            raise InputError("the database URL has more than one @. Write an @ in the password as %40.")
        self.schema, self.timeout = schema, timeout
        self.where = url.database or "in memory" if self.kind == "sqlite" else url.set(query={}).render_as_string()
        self.dialect = importlib.import_module(f"store.db.{self.kind}")
        tables = {name: self.qualified(f"convstore_{name}") for name in _TABLES}
        self.statements = Statements(tables | {"raw_body": self.dialect.RAW_BODY}, self.dialect.PLACEHOLDER)
        try:
            self.engine: Engine = target if isinstance(target, Engine) else self.dialect.engine(url, timeout, create)
        except (OSError, ValueError, exc.SQLAlchemyError) as error:
            raise unusable(self.where, getattr(error, "strerror", None) or error) from None
        self.closed = self._reached = False
        connect = functools.partial(self.dialect.Connected, self)
        self.pool = (Pool if self.owns_engine else Borrowed)(
            self.engine, connect, self.dialect.connections(url), timeout
        )

    def qualified(self, table: str) -> str:
        return f'"{self.schema}".{table}' if self.schema else table

    def close(self) -> None:
        self.closed = True
        self.pool.close()

    def read(self, work: Callable[..., T], *arguments: Any) -> T:
        """Calls `work(link, *arguments)`, each statement on its own."""
        return self.run(work, arguments, False)

    def write(self, work: Callable[..., T], *arguments: Any) -> T:
        """Calls `work(link, *arguments)` in a transaction. It may be called again, even after it has committed."""
        results: list[T] = []

        def attempt(link: Link) -> T:
            link.changed = False
            result = work(link, *arguments)
            # A repeat with nothing left to do means that the earlier attempt did it, and only its answer was lost.
            if link.changed or not results:
                results.append(result)
            return results[-1]

        return self.run(attempt, (), True)

    def run(self, work: Callable[..., T], arguments: tuple[Any, ...], write: bool) -> T:
        started, cut = None, False
        while True:
            if self.closed:
                raise DatabaseError("this store is closed.")
            link, broken = None, False
            try:
                link = self.pool.acquire()
                self._reached = True
                return work(link, *arguments) if link.private and not write else _transact(link, work, arguments, write)
            except (self.dialect.Error, exc.SQLAlchemyError) as error:
                cause = getattr(error, "orig", None) or error
                connection = link.connection if link else None
                trouble = "fatal" if isinstance(error, exc.TimeoutError) else self.dialect.trouble(cause, connection)
                broken, started = trouble == "lost", started or time.monotonic()
                if broken and link and not cut:
                    cut = True
                    log.info("lost a connection to %s; trying again", self.where)
                patience = self.timeout if trouble == "busy" else min(self.timeout, _RESTART) * self._reached
                if trouble == "fatal" or time.monotonic() - started >= patience:
                    reason = _QUOTING.split(str(cause))[0].rstrip(".?\n")
                    doubt = ". A write that was under way may or may not have been stored" if cut else ""
                    raise unusable(self.where, reason + doubt) from None
            except BaseException as error:
                # An interrupt may have come halfway through a statement.
                broken = self.kind == "postgres" and not isinstance(error, Exception)
                raise
            finally:
                if link:
                    self.pool.release(link, broken)
                    if self.closed:
                        self.pool.close()
            # A lock is soon free, and a connection that was merely dropped is soon replaced. A restart takes longer.
            time.sleep(min(0.1, time.monotonic() - started) if broken else random.uniform(0, 0.002))


def _transact(link: Link, work: Callable[..., T], arguments: tuple[Any, ...], write: bool) -> T:
    try:
        link.begin(write)
        result = work(link, *arguments)
        link.commit()
    except BaseException:
        if not getattr(link.connection, "closed", False):
            link.rollback()
        raise
    return result
