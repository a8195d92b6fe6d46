"""What the database itself guarantees: no changes, no strangers, no loss, and no waste."""

import os
import sqlite3
import stat
from pathlib import Path

import psycopg
import pytest

from scripts.stress.steps import disk_bytes
from store import Policy, Store
from store.db.database import default_path
from store.db.schema import events
from tests.audit.tools import file_of, sql, talk
from tests.builders import prose, reply, user
from tests.ops.tools import engine_for, refused

COLUMNS = [column.name for column in events.columns]
MOVED = ["id + 9" if name == "id" else name for name in COLUMNS]
AGAIN = "INTO convstore_events SELECT * FROM convstore_events"
EITHER = [
    "UPDATE convstore_events SET body = '{}'",
    "DELETE FROM convstore_events WHERE id = 2",
    "DELETE FROM convstore_events",
]
SQLITE = [
    f"INSERT OR REPLACE {AGAIN}",
    f"REPLACE INTO convstore_events (rowid, {', '.join(COLUMNS)}) "
    f"SELECT rowid, {', '.join(MOVED)} FROM convstore_events",
]
UPSERT = f"INSERT {AGAIN} WHERE true ON CONFLICT (owner, log, id) DO UPDATE SET body = '{{}}'"


def test_the_database_refuses_to_change_an_event_even_after_a_redaction(url, alice):
    chat = talk(alice.conversation("a"), 2)
    alice.redact("question 1")
    anchor = chat.verify()
    for statement in [*EITHER, UPSERT, *(SQLITE if file_of(url) else ["TRUNCATE convstore_events"])]:
        with pytest.raises((sqlite3.Error, psycopg.Error), match="immutable"):
            sql(url, statement)
    assert chat.verify() == anchor


def test_the_permit_to_erase_ends_with_its_transaction(db, alice):
    talk(alice.conversation("a"), 1).fork("b").delete()
    with refused("immutable"):
        db._runtime.database.write(lambda link: link.run("DELETE FROM {events}"))


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_new_sqlite_file_and_its_companions_are_private(tmp_path):
    before = os.umask(0)
    try:
        for path in (tmp_path / "new" / "store.db", None):
            with Store(path) as db:
                talk(db.user("alice").conversation("a"), 1)
                db.user("alice").redact("question")
                folder = (path or Path(default_path())).parent
                modes = {each.suffix: stat.S_IMODE(each.stat().st_mode) for each in folder.iterdir()}
                assert modes == {".db": 0o600, ".db-wal": 0o600, ".db-shm": 0o600}
                assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    finally:
        os.umask(before)


@pytest.mark.parametrize("borrowed", [False, True])
def test_sqlite_commits_with_a_synced_write_ahead_log(sqlite_url, borrowed):
    engine = engine_for(sqlite_url)
    with engine.connect() as careless:
        careless.exec_driver_sql("PRAGMA synchronous = OFF")
    with Store(engine if borrowed else sqlite_url) as db:
        pragmas = ("journal_mode", "synchronous", "secure_delete")
        assert db._runtime.database.write(lambda link: [link.value(f"PRAGMA {p}") for p in pragmas]) == ["wal", 2, 1]
    engine.dispose()


@pytest.mark.parametrize(("default", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
@pytest.mark.parametrize("way", ["direct", "pooled", "borrowed"])
def test_postgres_commits_synchronously_whatever_its_defaults(request, direct_url, way, default, used):
    Store(direct_url).close()
    name = sql(direct_url, "SELECT current_database()")[0][0]
    sql(direct_url, f"ALTER DATABASE {name} SET synchronous_commit = {default}")
    sql(direct_url, f"ALTER DATABASE {name} SET default_transaction_isolation = serializable")
    sql(
        direct_url,
        """CREATE TABLE seen (synchronous text, isolation text);
        CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO seen VALUES (current_setting('synchronous_commit'), current_setting('transaction_isolation'));
            RETURN NEW;
        END $$;
        CREATE TRIGGER see AFTER INSERT ON convstore_events FOR EACH ROW EXECUTE FUNCTION see()""",
    )
    engine = engine_for(direct_url)
    pooled = way == "pooled" and request.getfixturevalue("pooler").url_for(direct_url)
    with Store(pooled or (engine if way == "borrowed" else direct_url)) as db:
        talk(db.user("alice").conversation("a"), 1).append(user())
    engine.dispose()
    assert sql(direct_url, "SELECT * FROM seen") == [(used, "read committed")] * 3


def test_disk_grows_with_the_payload_and_not_its_square(bare_url):
    with Store(bare_url) as db:
        chat = db.user("alice").conversation("a", policy=Policy(context_window=16_000))
        sizes = [db._runtime.database.read(disk_bytes)]
        for _ in range(3):
            for _ in range(60):
                chat.append(user(prose(100)))
                chat.step(lambda _: reply(prose(100)))
            sizes.append(db._runtime.database.read(disk_bytes))
        assert sizes[3] - sizes[2] < 1.5 * (sizes[1] - sizes[0])
        assert sizes[3] - sizes[0] < 3 * chat.info().size
