import shutil
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import inspect

from store import Store
from store.db import migrate
from store.db.schema import metadata
from tests.audit.tools import file_of, in_a_new_process, said, sql, talk
from tests.cli.conftest import Command
from tests.ops.tools import engine_for, everything, in_children, needs_fork, refused

ROOT = Path(__file__).parents[2]
SECOND = """
from alembic import op
revision, down_revision = "0002", "0001"
def upgrade():
    op.execute("CREATE TABLE convstore_later (n int)")
    op.execute("INSERT INTO convstore_later VALUES ({})")
"""


def alembic(*arguments):
    done = subprocess.run([sys.executable, "-m", "alembic", *arguments], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def next_release(tmp_path, monkeypatch):
    """Makes the package one revision newer than the database."""

    def install(value="1"):
        folder = shutil.copytree(migrate.scripts(), tmp_path / "migrations")
        (folder / "versions" / "0002_later.py").write_text(SECOND.format(value))
        monkeypatch.setattr(migrate, "scripts", lambda: folder)
        monkeypatch.setattr(migrate, "REVISIONS", (*migrate.REVISIONS, "0002"))

    return install


def test_the_known_revisions_are_those_on_disk():
    assert tuple(sorted(path.name[:4] for path in migrate.scripts().glob("versions/*.py"))) == migrate.REVISIONS


def test_the_migrations_build_the_declared_schema(bare_url):
    def described():
        seen = inspect(engine)
        return {
            table: (
                [(column["name"], str(column["type"]), column["nullable"]) for column in seen.get_columns(table)],
                seen.get_pk_constraint(table)["constrained_columns"],
                [
                    (
                        index["name"],
                        index["column_names"],
                        index["unique"],
                        [*map(str, index["dialect_options"].values())],
                    )
                    for index in seen.get_indexes(table)
                ],
            )
            for table in metadata.tables
        }

    engine = engine_for(bare_url)
    metadata.create_all(engine)
    declared = described()
    metadata.drop_all(engine)
    Store(engine).close()
    assert described() == declared
    assert {*inspect(engine).get_table_names()} == {*metadata.tables, migrate.VERSION_TABLE}
    engine.dispose()


@needs_fork
def test_eight_processes_start_on_an_empty_database(bare_url):
    in_children(lambda n: talk(Store(bare_url).user("alice").conversation("a"), 1), 8)
    assert sql(bare_url, "SELECT * FROM convstore_version") == [(migrate.REVISIONS[-1],)]
    assert sql(bare_url, "SELECT head FROM convstore_conversations") == [(16,)]


@needs_fork
def test_an_older_database_is_migrated_once_and_keeps_its_data(bare_url, next_release):
    with Store(bare_url) as db:
        talk(db.user("alice").conversation("a"), 1)
    next_release()
    with refused("older schema 0001. Run `convstore db upgrade`"):
        Store(bare_url, migrate=False)
    in_children(lambda _: Store(bare_url).close(), 8)
    assert sql(bare_url, "SELECT * FROM convstore_later") == [(1,)]
    with Store(bare_url, migrate=False) as db:
        assert said(db.user("alice").conversation("a")) == ["question 0", "answer 0"]


def test_a_migration_that_fails_changes_nothing(bare_url, next_release):
    Store(bare_url).close()
    next_release("nonsense")
    with refused("nonsense"):
        Store(bare_url)
    assert sql(bare_url, "SELECT * FROM convstore_version") == [("0001",)]
    sql(bare_url, "CREATE TABLE convstore_later (n int)")


def test_a_newer_schema_is_refused(bare_url):
    Store(bare_url).close()
    sql(bare_url, "UPDATE convstore_version SET version_num = '9999'")
    with refused("schema 9999, newer than this convstore knows. Upgrade convstore"):
        Store(bare_url)


def test_without_migration_nothing_is_created_until_the_command_is_run(bare_url):
    with refused("Run `convstore db upgrade`"):
        Store(bare_url, migrate=False)
    assert not (file_of(bare_url) and file_of(bare_url).exists())
    Command()("db", "upgrade", "--db", bare_url)
    with Store(bare_url, migrate=False) as db:
        everything(db.user("alice"))


def test_plain_alembic_upgrades_and_leaves_the_hosts_tables_alone(bare_url):
    sql(bare_url, "CREATE TABLE orders (id int)")
    alembic("-x", f"url={bare_url}", "upgrade", "head")
    assert "No new upgrade operations" in alembic("-x", f"url={bare_url}", "check")
    Store(bare_url, migrate=False).close()


def test_alembic_prints_a_script_for_somebody_else_to_run(direct_url):
    script = alembic("-x", f"url={direct_url}", "-x", "schema=chats", "upgrade", "head", "--sql")
    with psycopg.connect(direct_url, autocommit=True) as connection:
        connection.execute("CREATE SCHEMA chats")
        connection.execute(script)
    with Store(direct_url, schema="chats", migrate=False) as db:
        everything(db.user("alice"))


def test_opening_a_current_database_does_not_load_alembic(url):
    Store(url).close()
    program = "import sys, store; store.Store(sys.argv[1]); print(int('alembic' in sys.modules))"
    assert in_a_new_process(program, url) == 0
