"""In a database that is somebody else's."""

import re
import secrets
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import StaticPool, create_engine, make_url

from store import ConflictError, InputError, Store
from tests.audit.tools import file_of, found, said, sql, talk
from tests.builders import user
from tests.ops.tools import engine_for, everyday, everything, refused


def state(engine):
    with engine.connect() as connection:
        driver = connection.connection.dbapi_connection
        if engine.name == "sqlite":
            names = ("busy_timeout", "synchronous", "secure_delete", "mmap_size")
            settings = [driver.execute(f"PRAGMA {name}").fetchone() for name in names]
            return id(driver), driver.isolation_level, driver.in_transaction, settings
        before = (id(driver), driver.autocommit, driver.info.transaction_status)
        return before, driver.execute("SELECT name, setting FROM pg_settings WHERE name !~ '[.]'").fetchall()


def test_an_engine_with_one_connection_is_enough_and_gets_it_back_unchanged(bare_url):
    engine = engine_for(bare_url, pool_size=1, max_overflow=0, pool_timeout=1)
    before = state(engine)
    with Store(engine) as db:
        everything(db.user("alice"))
        with pytest.raises(ConflictError):
            db.user("alice").conversation("a").append(user(), expect=7)
    assert (state(engine), engine.pool.checkedout()) == (before, 0)
    engine.dispose()


def test_an_engine_with_no_connection_to_spare_is_an_error(bare_url):
    engine = engine_for(bare_url, pool_size=1, max_overflow=0, pool_timeout=0.05)
    with Store(engine) as db:
        with engine.connect(), refused("timed out"):
            db.users()
        assert db.users() == []
    engine.dispose()


def test_a_write_is_no_part_of_the_applications_transaction(direct_url):
    engine = engine_for(direct_url)
    with Store(engine) as db, engine.connect() as connection:
        connection.exec_driver_sql("CREATE TABLE orders (id int)")
        chat = talk(db.user("alice").conversation("a"), 1)
        connection.rollback()
        assert (chat.head(), sql(direct_url, "SELECT to_regclass('orders')")) == (2, [(None,)])
    engine.dispose()


def test_an_engine_whose_connections_died_is_used_again(direct_url):
    engine = engine_for(direct_url)
    with Store(engine) as db:
        chat = talk(db.user("alice").conversation("a"), 1)
        with engine.connect() as connection:
            pid = connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()
        sql(direct_url, "SELECT pg_terminate_backend(?, 5000)", pid)
        assert chat.append(user())[0].id == 3
    engine.dispose()


@pytest.mark.parametrize("options", [{}, {"poolclass": StaticPool}])
def test_an_engine_in_memory_keeps_its_data_when_the_application_is_in_a_transaction(options):
    engine = create_engine("sqlite://", **options)
    with Store(engine) as db:
        chat = everyday(db.user("alice"))
        with engine.begin() as connection:
            connection.exec_driver_sql("CREATE TABLE orders (id int)")
            connection.exec_driver_sql("INSERT INTO orders VALUES (1)")
            with refused("in a transaction"):
                chat.append(user())
        assert len(said(chat)) == 122
    engine.dispose()


def test_schemas_keep_stores_apart_and_out_of_public(direct_url):
    engine = engine_for(direct_url, pool_size=1, max_overflow=0)
    with Store(engine, schema="Chats") as first, Store(engine, schema="other") as second:
        talk(second.user("alice").conversation("a"), 1)
        everything(first.user("alice"))
        assert (first.users(), len(second.users())) == ([], 1)
    engine.dispose()
    for catalog, column in (("pg_class", "relnamespace"), ("pg_proc", "pronamespace")):
        assert sql(direct_url, f"SELECT * FROM {catalog} WHERE {column} = 'public'::regnamespace") == []


def test_sqlite_has_no_schemas(sqlite_url):
    with pytest.raises(InputError, match="Postgres only"):
        Store(sqlite_url, schema="chats")
    assert not file_of(sqlite_url).exists()


def test_it_works_behind_a_transaction_pooler_and_leaves_nothing_on_its_connections(direct_url, pooler):
    url = pooler.url_for(direct_url)
    with Store(url, schema="chats") as db:
        everything(db.user("alice"))
    left = "SELECT name FROM pg_prepared_statements UNION SELECT name FROM pg_settings WHERE source = 'session'"
    for _ in range(5):  # the pooler hands out its connections in turn
        assert {*sql(url, left)} <= {("client_encoding",), ("application_name",), ("DateStyle",), ("TimeZone",)}


@pytest.fixture
def roles(direct_url):
    """Runs the numbered block of SQL in the manual, and opens the store as a role that it names."""
    blocks = re.findall(r"```sql\n(GRANT.*?)```", (Path(__file__).parents[2] / "docs/operations.md").read_text(), re.S)
    suffix = secrets.token_hex(6)  # roles belong to the whole server
    Store(direct_url, schema="chats").close()

    def run(statements):
        with psycopg.connect(direct_url) as connection:
            connection.execute(re.sub(r"\b(app|auditor)\b", rf"\1_{suffix}", statements))

    def url(role):
        return make_url(direct_url).set(username=f"{role}_{suffix}", password=suffix).render_as_string(False)

    run(f"CREATE ROLE app LOGIN PASSWORD '{suffix}'; CREATE ROLE auditor LOGIN PASSWORD '{suffix}'")
    yield lambda n: run(blocks[n]), url
    run("DROP OWNED BY app, auditor; DROP ROLE app, auditor")


def test_the_application_role_can_erase_only_if_that_is_granted_too(roles):
    grant, url = roles
    with refused("permission denied"):
        Store(url("app"), schema="chats", migrate=False)
    grant(0)
    with Store(url("app"), schema="chats", migrate=False) as db:
        chat = everyday(db.user("alice"))
        assert sql(url("app"), "SELECT count(*) > 0 FROM chats.convstore_search") == [(True,)]
        for call in (chat.delete, db.user("alice").erase, lambda: db.user("alice").redact("question")):
            with refused("permission denied"):
                call()
        grant(1)
        everything(db.user("bob"))
    for statement in ("TRUNCATE chats.convstore_events", "ALTER TABLE chats.convstore_events DISABLE TRIGGER USER"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            sql(url("app"), statement)


def test_the_auditor_reads_everything_and_writes_nothing(direct_url, roles):
    grant, url = roles
    grant(0)
    with Store(direct_url, schema="chats") as db, Store(url("auditor"), schema="chats", migrate=False) as audit:
        chat = talk(db.user("alice").conversation("a"), 60)
        chat.step(lambda _: {"role": "assistant", "content": "Bye."})
        alice = audit.user("alice")
        assert (audit.verify(), list(audit.export())) == (db.verify(), list(db.export()))
        assert found(alice.search("question 42")) == [("a", 85)]
        assert alice.conversation("a").replay(chat.head()).exact
        assert alice.redact("question 42", dry_run=True)
        for call in (alice.erase, lambda: alice.conversation("a").append(user())):
            with refused("permission denied"):
                call()
