"""What the tests of operations share."""

import contextlib
import os
import sqlite3

import psycopg
import pytest
from sqlalchemy import create_engine

from scripts.stress.processes import children
from store import DatabaseError
from tests.audit.tools import file_of, found, talk
from tests.builders import reply, user

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs os.fork")


def engine_for(url, **options):
    """An application's Engine. It prepares no statements, as one behind an older PgBouncer must not."""
    arguments = {} if file_of(url) else {"prepare_threshold": None}
    return create_engine(url.replace("postgresql:", "postgresql+psycopg:"), connect_args=arguments, **options)


def in_children(work, count=1):
    """Calls `work(n)` in each of so many forked processes at once, and fails if any of them does."""
    with children() as running:
        for n in range(count):
            running.start(work, n)
        running.join()


@contextlib.contextmanager
def refused(words):
    """Expects a `DatabaseError` of one line, with no other error in its traceback."""
    with pytest.raises(DatabaseError, match=words) as caught:
        yield caught
    assert "\n" not in str(caught.value)
    assert caught.value.__cause__ is None
    assert caught.value.__suppress_context__ or caught.value.__context__ is None


@contextlib.contextmanager
def locked(url):
    """Another connection holds every conversation's lock."""
    path = file_of(url)
    with contextlib.closing(sqlite3.connect(path) if path else psycopg.connect(url)) as other:
        other.execute("UPDATE convstore_conversations SET size = size")
        yield
        other.rollback()


def everyday(person):
    """Every kind of statement but those that erase."""
    chat = talk(person.conversation("a"), 60)
    chat.append(user(), key="once")
    chat.step(lambda _: reply())
    chat.describe(title="A")
    chat.fork("b").compact()
    assert ("a", 85) in found(person.search("question 42"))
    assert sorted(person.verify()) == ["a", "b"]
    assert person.usage() == []
    assert person.restore(list(person.export())) == {"a": 0, "b": 0}
    return chat


def everything(person):
    chat = everyday(person)
    assert len(person.redact("question 42")) == 2
    chat.delete()
    assert person.erase().conversations == 1
