"""Each fault is one clear error, loses nothing, and ends when its cause does."""

import base64
import contextlib
import os
import sqlite3
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from scripts.postgres import Postgres
from store import DatabaseError, InputError, Store
from tests.audit.tools import file_of, found, said, sql, stored, talk
from tests.builders import user
from tests.ops.tools import in_children, locked, needs_fork, refused


@contextlib.contextmanager
def files_limited_to(megabytes):
    """Here, and in whatever is started meanwhile."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(megabytes * 2**20), before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def fill(chat, kilobytes, words):
    """Returns how many messages were acknowledged before the disk was full."""
    acknowledged, noise = 0, user(base64.b64encode(os.urandom(kilobytes * 750)).decode())
    with refused(words):
        for _ in range(100):
            acknowledged += len(chat.append([noise, noise]))
    assert chat.head() == acknowledged > 0
    return acknowledged


@needs_fork
def test_a_full_disk_under_sqlite(sqlite_url):
    def work(_):
        with Store(sqlite_url) as db:
            chat = db.user("alice").conversation("a")
            with files_limited_to(1):
                acknowledged = fill(chat, 50, "disk")
            assert chat.append(user())[0].id == acknowledged + 1
            chat.verify()

    in_children(work)


@pytest.mark.usefixtures("installed_postgres")
def test_a_full_disk_under_postgres():
    with Postgres(fast=True) as server, Store(server.url) as db:
        chat = db.user("alice").conversation("a")
        with files_limited_to(17):  # a segment of the write-ahead log must still fit
            server.restart()
        acknowledged = fill(chat, 500, "could not extend file")
        server.restart()
        assert chat.append(user())[0].id == acknowledged + 1
        chat.verify()


@needs_fork
def test_an_erasure_without_room_to_rebuild_the_file_says_so_and_can_be_finished(sqlite_url):
    def work(_):
        with Store(sqlite_url) as db:
            talk(db.user("alice").conversation("a"), 1, "hunter2")
            db.user("bob").conversation("a").append(user("padding " * 100_000))
            sql(sqlite_url, "PRAGMA wal_checkpoint(TRUNCATE)")
            with files_limited_to(0.3), refused("the change is made, but old text may remain"):
                db.user("alice").erase()
            db.user("alice").erase()
            assert b"hunter2" not in stored(sqlite_url)

    in_children(work)


def test_a_long_read_that_holds_erased_text_is_reported(sqlite_url):
    with Store(sqlite_url, timeout=0.1) as db, contextlib.closing(sqlite3.connect(file_of(sqlite_url))) as reader:
        chat = talk(db.user("alice").conversation("a"), 1)
        reader.executescript("BEGIN; SELECT * FROM convstore_events")
        with refused("the change is made, but old text may remain"):
            chat.delete()


def only_reads(url):
    with Store(url) as db:
        alice = db.user("alice")
        with refused("read-?only"):
            alice.conversation("a").append(user())
        assert (len(said(alice.conversation("a"))), found(alice.search("question 42"))) == (120, [("a", 85)])
        db.verify()


@needs_fork
def test_a_read_only_file_can_be_read_and_says_why_not_written():
    def work(_):
        if os.geteuid() == 0:  # whom no permission stops
            os.chown(folder, 65534, 65534)
            os.chown(path, 65534, 65534)
            os.setuid(65534)
        only_reads(path)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "store.db")
        with Store(path) as db:
            talk(db.user("alice").conversation("a"), 60).prompt()
        path.chmod(0o400)
        in_children(work)


def test_a_read_only_server_can_be_read_and_says_why_not_written(direct_url):
    with Store(direct_url) as db:
        talk(db.user("alice").conversation("a"), 60)
    only_reads(f"{direct_url}?options=-cdefault_transaction_read_only%3Don")


@pytest.mark.parametrize("count", [1, 20], ids=["in a statement", "in a transaction"])
def test_a_lock_held_too_long_stops_writes_and_not_reads(url, count):
    with Store(url, timeout=0.1) as db:
        chat = talk(db.user("alice").conversation("a"), 1)
        with locked(url):
            with refused("lock"):
                chat.append([user()] * count)
            assert len(chat.prompt()["messages"]) == 2
        assert chat.append(user())[0].id == 3


def test_threads_behind_a_held_lock_do_not_each_wait_in_turn(url):
    with Store(url, timeout=0.2) as db, ThreadPoolExecutor(8) as threads:
        chat = talk(db.user("alice").conversation("a"), 1)
        with locked(url):
            errors = [job.exception() for job in [threads.submit(chat.append, user()) for _ in range(8)]]
        assert {type(error) for error in errors} == {DatabaseError}
        assert any("behind another thread" in str(error) for error in errors)


def test_a_file_that_is_no_database_is_left_as_it_is(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("Dear diary. " * 100)
    with refused("notes.txt: file is not a database"):
        Store(path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("Dear diary. " * 100, [path])


def test_a_path_that_cannot_be_a_file_is_named(tmp_path):
    (tmp_path / "file").touch()
    for path in (tmp_path, tmp_path / "file" / "store.db"):
        with refused(tmp_path.name):
            Store(path)


def test_an_error_does_not_quote_a_damaged_row(sqlite_url):
    with Store(sqlite_url) as db:
        chat = db.user("alice").conversation("a")
        chat.describe(title="hunter2")
        sql(sqlite_url, "UPDATE convstore_conversations SET details = details || CAST(x'ff' AS TEXT)")
        with refused("UTF-8") as caught:
            chat.info()
        assert "hunter2" not in str(caught.value)


def test_a_closed_store_says_so(db, alice):
    db.close()
    with refused("closed"):
        alice.conversation("a").append(user())


@pytest.mark.parametrize(
    "option", [{"timeout": 0}, {"timeout": None}, {"cache_bytes": "1G"}, {"on_event": 1}, {"schema": 'a"; --'}]
)
def test_a_bad_option_is_refused(url, option):
    with pytest.raises(InputError, match=next(iter(option))):
        Store(url, **option)
