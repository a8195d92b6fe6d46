"""Fresh databases for every test, and an environment in which no test can reach real data or a real model."""

import contextlib
import os

import psycopg
import pytest
from hypothesis import HealthCheck, settings
from psycopg import sql

from scripts.postgres import NotInstalledError, PgBouncer, Postgres, create_database, drop_database
from tests.shared import HAS_SHARED, SHARED, unavailable

#: "pgbouncer" or "citus" runs the Postgres half of every test through a pooler, or on distributed tables.
THROUGH = os.environ.get("CONVSTORE_TEST_THROUGH")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_configure():
    if THROUGH not in (None, "pgbouncer", "citus"):
        raise pytest.UsageError("CONVSTORE_TEST_THROUGH is pgbouncer or citus")
    # Not a fixture: imports and fixtures of wider scope read the environment before any test's fixtures run.
    for name in list(os.environ):
        if name == "CONVSTORE_URL" or name.startswith(("ANTHROPIC_", "OPENAI_", "LANGSMITH_", "LANGCHAIN_")):
            del os.environ[name]
    os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")
    # A developer's proxy cannot reach the servers that tests start.
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    os.environ.update(dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(filter(None, ["127.0.0.1,localhost", exempt]))))
    if HAS_SHARED:
        os.environ["TIKTOKEN_CACHE_DIR"] = str(SHARED / "tiktoken")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    # The summary has a line for each place that skipped. With one place, each reason is said once.
    if report.skipped and isinstance(report.longrepr, tuple):
        report.longrepr = ("tests", None, report.longrepr[2])
    return report


@pytest.fixture(scope="session", autouse=True)
def _data_homes(tmp_path_factory):
    """Keeps a `Store()` in a fixture of any scope away from the developer's own database."""
    folder = tmp_path_factory.mktemp("data")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(folder))
        yield folder


@pytest.fixture(autouse=True)
def _data_home(_data_homes, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(_data_homes / os.urandom(8).hex()))


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    """The URL of an empty database, once for each kind."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture(params=["sqlite", "postgres"])
def bare_url(request):
    """As `url`, but never through a pooler and never with tables."""
    return request.getfixturevalue("sqlite_url" if request.param == "sqlite" else "direct_url")


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path.as_posix()}/store.db"


@pytest.fixture
def postgres_url(request):
    if THROUGH == "citus":
        from store import Store

        url = request.getfixturevalue("citus_url")
        with Store(url) as store:
            store.distribute()
        # For the tests that switch the triggers off in order to tamper.
        return f"{url}{'&' if '?' in url else '?'}options=-ccitus.enable_unsafe_triggers%3Don"
    url = request.getfixturevalue("direct_url")
    return request.getfixturevalue("pooler").url_for(url) if THROUGH else url


@pytest.fixture
def direct_url(_worker_database):
    """An empty database on plain Postgres, whatever `postgres_url` goes through."""
    # Emptying one database is several times quicker than creating another.
    with psycopg.connect(_worker_database, autocommit=True) as connection:
        _empty(connection)
    return _worker_database


@pytest.fixture
def citus_url():
    """A coordinator's database that has the extension and its workers. Its convstore tables are dropped."""
    if not (url := os.environ.get("CONVSTORE_TEST_CITUS")):
        pytest.skip("needs a Citus coordinator: set CONVSTORE_TEST_CITUS to the URL of a database for tests")
    with psycopg.connect(url, autocommit=True) as connection:
        if "test" not in connection.info.dbname:
            pytest.fail("the database in CONVSTORE_TEST_CITUS is emptied, so its name must contain 'test'")
        tables = ("conversations", "events", "search", "permits", "version")
        connection.execute(f"DROP TABLE IF EXISTS {', '.join(f'convstore_{table}' for table in tables)}")
        connection.execute("DROP FUNCTION IF EXISTS convstore_refuse")
    return url


@pytest.fixture
def db(url):
    from store import Store  # here, so that tests of pure modules run even when this import fails

    with Store(url) as store:
        yield store


@pytest.fixture
def alice(db):
    return db.user("alice")


@pytest.fixture(scope="session")
def postgres_server_url():
    """A server on which tests may create databases. Its own database may hold someone's data: leave that alone."""
    if given := os.environ.get("CONVSTORE_TEST_POSTGRES"):
        yield given.replace("postgresql+psycopg://", "postgresql://", 1)
        return
    with contextlib.suppress(NotInstalledError), Postgres(fast=True) as server:
        yield server.url
        return
    unavailable("Postgres is not installed: install it, or set CONVSTORE_TEST_POSTGRES to a server's URL")


@pytest.fixture(scope="session")
def pooler(postgres_server_url):
    """PgBouncer in transaction mode, in front of that server."""
    try:
        bouncer = PgBouncer(postgres_server_url)
    except NotInstalledError as error:
        unavailable(str(error))
    with bouncer:
        yield bouncer


@pytest.fixture(scope="session")
def _worker_database(postgres_server_url):
    url = create_database(postgres_server_url)
    yield url
    drop_database(postgres_server_url, url)


def _empty(connection):
    # A connection that an earlier test left open could hold a lock for ever.
    connection.execute(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
        " WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'"
    )
    connection.execute("SET default_transaction_read_only = off")
    connection.execute(sql.SQL("ALTER DATABASE {} RESET ALL").format(sql.Identifier(connection.info.dbname)))
    schemas = connection.execute("SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema$)'")
    for (schema,) in schemas.fetchall():
        connection.execute(sql.SQL("DROP SCHEMA {} CASCADE").format(sql.Identifier(schema)))
    connection.execute("CREATE SCHEMA public; GRANT USAGE ON SCHEMA public TO PUBLIC")
