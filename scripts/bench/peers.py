"""Each contender behind the same four calls, used as its own docs advise and in the way that suits it best.

All commit durably: WAL with `synchronous=FULL`, SQLite's default, or `synchronous_commit=on`, Postgres's.
"""

import json
import sqlite3
import uuid
from typing import Any

import msgspec
import psycopg
from sqlalchemy import make_url

from scripts.bench.harness import ROOMY
from scripts.bench.workload import Message
from store import AsyncStore, Store

WINDOW = 200


def _is_file(url: str) -> bool:
    return "://" not in url


class Contender:
    """A method may be async. One that a peer lacks is `None`."""

    append: Any = None
    #: The newest 200 messages, with nothing cached in the process.
    recent: Any = None
    history: Any = None

    def __init__(self, url: str, format: str) -> None:
        self.url, self.format = url, format

    def step(self, batch: list[Message]) -> Any:
        self.append(batch)
        return self.recent()


class Ours(Contender):
    """A step or a read makes new handles, as a web worker does."""

    def __init__(self, url: str, format: str) -> None:
        super().__init__(url, format)
        self.db, self.uncached = Store(url), Store(url, cache_bytes=0)
        # A process that only appends, and like the peers keeps its handle.
        self.append = self.chat(Store(url)).append

    def chat(self, db: Any) -> Any:
        return db.user("alice").conversation("c", self.format, ROOMY)

    def recent(self) -> Any:
        return self.chat(self.uncached).prompt()

    def history(self) -> Any:
        return [event.message for event in self.chat(self.uncached).events()]

    def step(self, batch: list[Message]) -> Any:
        chat = self.chat(self.db)
        chat.append(batch)
        return chat.prepare()


class OursAsync(Ours):
    def __init__(self, url: str, format: str) -> None:
        super().__init__(url, format)
        self.aio = AsyncStore(url)
        self.db = self.aio.sync

    async def step(self, batch: list[Message]) -> Any:
        chat = self.chat(self.aio)
        await chat.append(batch)
        return await chat.prepare()


class OursSession(OursAsync):
    """The OpenAI Agents adapter. It takes Responses items only."""

    async def step(self, batch: list[Any]) -> Any:
        from store.integrations.openai_agents import StoreSession

        session = StoreSession(self.chat(self.aio))
        await session.add_items(batch)
        return await session.get_items()


class Floor(Contender):
    """A bare table on the raw driver, with the quickest JSON library: no hash, no owner, no checks."""

    def __init__(self, url: str, format: str) -> None:
        super().__init__(url, format)
        self.count = 0
        if _is_file(url):
            self.connection: Any = sqlite3.connect(url)
            self.connection.execute("PRAGMA journal_mode = WAL")
        else:
            self.connection = psycopg.connect(url, autocommit=True)
        self.connection.execute("CREATE TABLE log (id integer PRIMARY KEY, body text)")

    def append(self, batch: list[Message]) -> None:
        rows = [(self.count + n, msgspec.json.encode(message).decode()) for n, message in enumerate(batch)]
        self.count += len(rows)
        if _is_file(self.url):
            with self.connection:
                self.connection.executemany("INSERT INTO log VALUES (?, ?)", rows)
        elif len(rows) <= 2:
            values = [value for row in rows for value in row]
            self.connection.execute(f"INSERT INTO log VALUES {', '.join(['(%s, %s)'] * len(rows))}", values)
        else:
            with self.connection.cursor().copy("COPY log FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)

    def _since(self, first: int) -> list[Any]:
        sql = f"SELECT body FROM log WHERE id >= {'?' if _is_file(self.url) else '%s'} ORDER BY id"
        return [msgspec.json.decode(body) for (body,) in self.connection.execute(sql, (first,)).fetchall()]

    def recent(self) -> list[Any]:
        return self._since(self.count - WINDOW)

    def history(self) -> list[Any]:
        return self._since(0)


class OpenAI(Contender):
    """The session is kept between steps: making a SQLiteSession for each would cost it far more."""

    def __init__(self, url: str, format: str) -> None:
        from agents import SQLiteSession
        from agents.extensions.memory.sqlalchemy_session import SQLAlchemySession

        super().__init__(url, format)
        if _is_file(url):
            self.session: Any = SQLiteSession("c", url)
        else:
            asyncpg = url.replace("postgresql://", "postgresql+asyncpg://")
            self.session = SQLAlchemySession.from_url("c", url=asyncpg, create_tables=True)
        self.append, self.history = self.session.add_items, self.session.get_items

    def recent(self) -> Any:
        return self.session.get_items(WINDOW)

    async def step(self, batch: list[Message]) -> Any:
        await self.append(batch)
        return await self.recent()


def _langchain(batch: list[Message]) -> list[Any]:
    from langchain_core.messages import ChatMessage

    return [ChatMessage(role="user", content=[message]) for message in batch]


class LangChainPostgres(Contender):
    """It has no way to read only the newest messages."""

    def __init__(self, url: str, format: str) -> None:
        from langchain_postgres import PostgresChatMessageHistory

        super().__init__(url, format)
        connection = psycopg.connect(url)
        PostgresChatMessageHistory.create_tables(connection, "log")
        self.log = PostgresChatMessageHistory("log", str(uuid.uuid4()), sync_connection=connection)
        self.history = self.recent = self.log.get_messages

    def append(self, batch: list[Message]) -> None:
        self.log.add_messages(_langchain(batch))


class LangGraph(Contender):
    """A saver writes the whole state each time, so its state is only the newest 200 messages. It keeps no history."""

    def __init__(self, url: str, format: str) -> None:
        from langgraph.checkpoint.postgres import PostgresSaver
        from langgraph.checkpoint.sqlite import SqliteSaver

        super().__init__(url, format)
        if _is_file(url):
            self.saver: Any = SqliteSaver(sqlite3.connect(url))
        else:
            connection: Any = psycopg.connect(url, autocommit=True, row_factory=psycopg.rows.dict_row)
            self.saver = PostgresSaver(connection)
        self.saver.setup()
        self.state: list[Any] = []
        self.version: str | None = None
        self.config = {"configurable": {"thread_id": "c", "checkpoint_ns": ""}}

    def append(self, batch: list[Message]) -> None:
        from langgraph.checkpoint.base import empty_checkpoint

        self.state = (self.state + _langchain(batch))[-WINDOW:]
        self.version = self.saver.get_next_version(self.version, None)
        versions = {"messages": self.version}
        checkpoint = {**empty_checkpoint(), "channel_values": {"messages": self.state}, "channel_versions": versions}
        self.saver.put(self.config, checkpoint, {}, versions)

    def recent(self) -> Any:
        return self.saver.get_tuple(self.config).checkpoint["channel_values"]["messages"]


class EventSourcing(Contender):
    """Its recorders, beneath its slower application layer, with the standard library's JSON as it uses by default."""

    def __init__(self, url: str, format: str) -> None:
        from eventsourcing import postgres, sqlite

        super().__init__(url, format)
        if _is_file(url):
            self.recorder: Any = sqlite.SQLiteAggregateRecorder(sqlite.SQLiteDatastore(url))
        else:
            u = make_url(url)
            server = postgres.PostgresDatastore(
                u.database or "", u.host or "", u.port or 0, u.username or "", u.password or ""
            )
            self.recorder = postgres.PostgresAggregateRecorder(server)
        self.recorder.create_table()
        self.id, self.count = uuid.uuid4(), 0

    def append(self, batch: list[Message]) -> None:
        from eventsourcing.persistence import StoredEvent

        numbered = enumerate(batch, self.count + 1)
        self.recorder.insert_events([StoredEvent(self.id, n, "message", json.dumps(m).encode()) for n, m in numbered])
        self.count += len(batch)

    def recent(self) -> list[Any]:
        return [json.loads(event.state) for event in self.recorder.select_events(self.id, gt=self.count - WINDOW)]

    def history(self) -> list[Any]:
        return [json.loads(event.state) for event in self.recorder.select_events(self.id)]


def peers(kind: str) -> dict[str, type[Contender]]:
    found = {"OpenAI Agents": OpenAI, "eventsourcing": EventSourcing, "LangGraph": LangGraph}
    return found | ({"langchain-postgres": LangChainPostgres} if kind == "postgres" else {})
