import re
from datetime import timedelta

import psycopg
import pytest
from sqlalchemy import event

from scripts.stress import crowd
from store import Store
from store.db.schema import metadata
from tests.audit.tools import sql, talk
from tests.builders import user
from tests.ops.tools import engine_for, everyday, everything, locked, needs_fork, refused

SHARD = re.compile(r"\b(convstore_[a-z]+)_(\d+)\b")


def test_only_citus_can_distribute(bare_url):
    with Store(bare_url) as db, refused("only Postgres with Citus"):
        db.distribute()


@pytest.mark.parametrize("schema", [None, "Chats"])
def test_distributing_keeps_the_data_and_the_guards_and_can_be_repeated(citus_url, schema):
    sql(citus_url, 'DROP SCHEMA IF EXISTS "Chats" CASCADE')
    events = f'"{schema or "public"}".convstore_events'
    with Store(citus_url, schema=schema) as db:
        everyday(db.user("alice"))
        anchors = db.verify()
        assert (db.distribute(), db.distribute()) == (list(metadata.tables), [])
        assert db.verify() == anchors
        # No erasure would reach rows left behind on the coordinator.
        assert sql(citus_url, "SELECT pg_relation_size(?::regclass)", events) == [(0,)]
        for statement in (f"UPDATE {events} SET body = '{{}}'", f"DELETE FROM {events}", f"TRUNCATE {events}"):
            with pytest.raises(psycopg.Error, match="immutable"):
                sql(citus_url, statement)
        everything(db.user("bob"))


@pytest.mark.parametrize("borrowed", [False, True])
def test_a_lock_held_on_a_worker_times_out(citus_url, borrowed):
    engine = engine_for(citus_url)
    with Store(engine if borrowed else citus_url, timeout=2) as db:
        chat = talk(db.user("alice").conversation("a"), 1)
        db.distribute()
        with locked(citus_url), refused("lock timeout"):
            chat.append(user())
    engine.dispose()


@needs_fork
def test_no_call_fails_when_the_workers_drop_their_connections(citus_url):
    """This needs `citus.recover_2pc_interval` below the timeout, as the manual says."""
    others = "datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'"
    drop = f"SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE {others}"
    if sql(citus_url, "SELECT current_setting('citus.recover_2pc_interval')::interval > '10 s'")[0][0]:
        pytest.skip("needs citus.recover_2pc_interval of 10 s or less")
    with Store(citus_url) as db:
        db.distribute()
    crowd.run(citus_url, 8, 6, upsets=[lambda: sql(citus_url, "SELECT run_command_on_workers(?)", drop)])


def test_everything_that_one_user_does_touches_one_shard_of_each_table(citus_url):
    engine, touched = engine_for(citus_url), set()

    @event.listens_for(engine, "connect")
    def listen(connection, _):
        connection.add_notice_handler(lambda notice: touched.update(SHARD.findall(notice.message_primary)))
        connection.execute("SET citus.log_remote_commands = on")
        connection.commit()

    with Store(engine) as db:
        db.distribute()
        for name in ("alice", "bob", "carol"):
            touched.clear()
            person = db.user(name)
            everything(person)
            talk(person.conversation("c"), 1).rewind(1)
            person.expire(timedelta(0))
            place = "SELECT get_shard_id_for_distribution_column(?::regclass, ?::text)::text"
            tables = [table for table in metadata.tables if table != "convstore_permits"]
            assert touched == {(table, sql(citus_url, place, table, f"default/{name}")[0][0]) for table in tables}
    engine.dispose()
