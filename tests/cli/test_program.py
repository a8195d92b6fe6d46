"""What holds for every command."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from scripts import cli_help
from store import Store, formats, transcripts
from store.cli import options
from tests.builders import calls, prose, reply, result, user

ABOUT_ONE = [
    "log", "stats", "follow", "prompt", "compact", "prune", "export", "export --format markdown", "verify",
    "delete --yes", "fork other", "rewind 1", "undo 1", "pin 1", "unpin 1", "replay 1", "report -o -",
]  # fmt: skip
HOSTILE = "\x1b]0;x\x07\x1b[2J\x9b\r\x00\u202e\u2066\ud83d[bold]退款[/x]"


def process(*arguments, **options):
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options
    )


def test_the_manual_has_the_current_help():
    page = cli_help.PAGE.read_text(encoding="utf-8")
    assert page == cli_help.updated(page), "run: python -m scripts.cli_help"


def test_the_formats_on_offer_are_the_real_ones():
    assert (tuple(formats.FORMATS), transcripts.FORMATS) == (options.PROVIDERS, options.SOURCES)


def test_an_unknown_conversation_is_an_error_and_is_not_created(cli, alice):
    for name, *rest in map(str.split, ABOUT_ONE):
        assert "no conversation 'absent'" in cli.error(name, "absent", *rest), name
    assert "no conversation 'absent'" in cli.error("search", "x", "--conversation", "absent")
    assert alice.conversations() == []


def test_other_users_and_tenants_see_nothing(cli, bare, url, chat):
    for whose in (["--user", "bob"], ["--user", "alice", "--tenant", "acme"], []):
        assert (
            bare("ls", "--json", "--db", url, *whose) == bare("search", "Question", "--json", "--db", url, *whose) == ""
        )
        assert "no conversation" in bare.error("log", "c", "--db", url, *whose)


def test_reading_creates_no_database(bare, tmp_path):
    assert "No conversations" in bare("ls")
    assert "no conversation 'c'" in bare.error("log", "c")
    assert "no such file" in bare.error("ls", "--db", tmp_path / "typo.db")
    assert not Path(os.environ["XDG_DATA_HOME"]).exists()
    assert list(tmp_path.iterdir()) == []


def test_tables_are_made_by_an_upgrade_and_not_by_reading(bare, postgres_url):
    place = ("--db", postgres_url, "--schema", "chats")
    assert "db upgrade" in bare.error("ls", *place)
    bare("db", "upgrade", *place)
    assert "No conversations" in bare("ls", *place)
    assert "db upgrade" in bare.error("ls", "--db", postgres_url)


def test_distributing_needs_citus(bare, url, db):
    assert "citus" in bare.error("db", "distribute", "--db", url).lower()


def test_the_environment_names_the_database(bare, url, chat, monkeypatch):
    monkeypatch.setenv("CONVSTORE_URL", url)
    assert [info["id"] for info in bare.json("ls", "--user", "alice")] == ["c"]


def test_errors_show_no_password(bare, postgres_url):
    wrong = re.sub(r"://[^/]*?([^@/]*)/[^?]*", r"://nobody:hunter2@\1/absent", postgres_url)
    for arguments in (["ls", "--db", wrong], ["ls", wrong], ["import", wrong], ["ls", "--limit", wrong]):
        assert "hunter2" not in bare.error(*arguments)


def test_a_file_that_is_no_database_is_left_alone(bare, tmp_path):
    (file := tmp_path / "notes.txt").write_text(prose(500))
    assert "not a database" in bare.error("append", "c", "--text", "Hi", "--db", file)
    assert file.read_text() == prose(500)


def test_misuse_is_one_line_with_advice(bare):
    assert "goes after the command's name" in bare.error("--db", "x", "ls")
    assert "prompt --help" in bare.error("prompt", "c", "--format", "gemini")
    assert "cannot go together" in bare.error("export", "c", "--all-users")


def test_stored_text_cannot_act_on_the_terminal(cli, alice):
    id = HOSTILE.replace("\0", "")
    chat = alice.conversation(id)
    chat.describe(title=HOSTILE)
    last = reply(HOSTILE) | {"model": HOSTILE, "usage": {"input_tokens": 1}}
    chat.append([user(HOSTILE), *calls("t", name=HOSTILE), result("t", HOSTILE), last])
    for arguments in (
        ["ls"], ["usage"], ["search", "bold"], ["verify"], ["log", id], ["log", id, "--full"], ["log", id, "--json"],
        ["stats", id], ["prompt", id], ["replay", id, 4, "--diff"], ["export"], ["export", "--format", "markdown"],
        ["follow", id, "--timeout", 0], ["delete", id, "--dry-run"], ["log", id + "?"],
    ):  # fmt: skip
        output = cli.run(*arguments).output
        assert "[bold]" in output, arguments
        assert output.replace("\n", "").isprintable(), arguments
    assert cli.json("log", id)[0]["message"] == user(HOSTILE)


@pytest.fixture
def long_log(tmp_path):
    with Store(tmp_path / "long.db") as db:
        db.user("local").conversation("c").append([user("退款 " + prose(100))] * 2000)
    return tmp_path / "long.db"


def test_json_is_utf8_and_tables_survive_in_any_locale(long_log):
    ascii = os.environ | {"PYTHONIOENCODING": "latin-1"}
    command = ("-m", "store", "log", "c", "--limit", 1, "--db", long_log)
    assert (
        json.loads(process(*command, "--json", env=ascii).communicate()[0].decode())["message"]["content"][:2] == "退款"
    )
    assert b"\\u9000\\u6b3e" in process(*command, env=ascii).communicate()[0]


@pytest.mark.parametrize("command", ["log c", "log c --json", "export c"])
def test_a_reader_that_stops_early_causes_no_traceback(long_log, command):
    with process("-m", "store", *command.split(), "--db", long_log) as running:
        running.stdout.readline()
        running.stdout.close()
        assert running.stderr.read() == b""


def test_help_and_prompt_load_only_what_they_need(long_log):
    def loaded(*arguments):
        report = process("-X", "importtime", "-m", "store", *arguments).communicate()[1].decode()
        return set(re.findall(r"\| +(\w+)$", report, re.MULTILINE))

    heavy = {"rich", "alembic", "anthropic", "yaml", "tiktoken", "psycopg"}
    assert loaded("--help") & {*heavy, "click", "sqlalchemy", "msgspec"} == {"click"}
    assert loaded("prompt", "c", "--db", long_log) & {*heavy, "click"} == {"click"}
