"""Looks at a database behind the store's back."""

import contextlib
import json
import sqlite3
import subprocess
import sys
from pathlib import Path

import psycopg

from tests.builders import reply, user


def file_of(url):
    return Path(url.removeprefix("sqlite:///")) if url.startswith("sqlite") else None


def sql(url, statement, *parameters):
    path = file_of(url)
    connection = sqlite3.connect(path, isolation_level=None) if path else psycopg.connect(url, autocommit=True)
    with contextlib.closing(connection):
        cursor = connection.execute(statement if path else statement.replace("?", "%s"), parameters)
        return cursor.fetchall() if cursor.description else []


def drop_triggers(url):
    if file_of(url):
        for (name,) in sql(url, "SELECT name FROM sqlite_master WHERE type = 'trigger'"):
            sql(url, f"DROP TRIGGER {name}")
    else:
        sql(url, "ALTER TABLE convstore_events DISABLE TRIGGER USER")


def stored(url):
    """The bytes of all SQLite's files, or of every value in every Postgres table."""
    if path := file_of(url):
        # Closing the database's file in this process would release SQLite's locks on it.
        return subprocess.run(["cat", *path.parent.glob(f"{path.name}*")], capture_output=True, check=True).stdout
    tables = sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    values = (value for (table,) in tables for row in sql(url, f"SELECT * FROM {table}") for value in row)
    return b"\n".join(value if isinstance(value, bytes) else str(value).encode() for value in values)


def in_a_new_process(program, *arguments):
    """What a program prints, as JSON."""
    run = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def talk(chat, turns, topic="question"):
    chat.append([message for n in range(turns) for message in (user(f"{topic} {n}"), reply(f"answer {n}"))])
    return chat


def said(chat):
    return [event.message["content"] for event in chat.events() if event.kind == "message"]


def found(hits):
    return [(hit.conversation, hit.event_id) for hit in hits]
