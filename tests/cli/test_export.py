import json
import stat

import pytest
from markdown_it import MarkdownIt

from store.cli import history
from store.errors import DatabaseError
from tests.builders import FORMATS, messages, prose, reply, text, user
from tests.shared import needs_shared, problems


def test_an_archive_piped_to_another_database_gives_the_same_events(cli, bare, chat):
    chat.append(user("\ud83d \x00 \u2028 \x9b"))
    chat.compact()
    chat.fork("branch", 6)
    bare("import", "-", input=cli("export"))
    for id in ("c", "branch"):
        assert bare.json("log", id) == cli.json("log", id)
        assert bare.json("verify", id)[0]["anchor"] == cli.json("verify", id)[0]["anchor"]
    assert cli("import", "-", input=bare("export")).count("nothing new") == 2


def test_an_archive_of_everyone_is_restored_only_as_such(cli, bare, db, chat):
    db.user("bob", "acme").conversation("b").append(user())
    archive = cli("export", "--all-users")
    assert "several users" in bare.error("import", "-", input=archive)
    bare("import", "-", "--all-users", input=archive)
    assert bare.json("verify", "--all-users") == cli.json("verify", "--all-users")


def test_an_archive_that_was_cut_short_is_refused(cli, bare, chat):
    assert "ends early" in bare.error("import", "-", input=cli("export", "c")[:-30])
    assert bare.json("ls") == []


def test_the_history_in_its_own_format_is_what_was_appended(cli, chat):
    appended = [event.message for event in chat.events()]
    chat.configure(system="Be brief.")
    chat.compact()
    assert json.loads(cli("export", "c", "--format", "anthropic")) == {"system": "Be brief.", "messages": appended}


@needs_shared
@pytest.mark.parametrize("format", FORMATS[1:])
def test_the_converted_history_has_what_was_compacted_and_not_what_was_rewound(cli, chat, format):
    chat.rewind(13)
    chat.compact()
    request = json.loads(cli("export", "c", "--format", format))
    assert problems(format, request) == []
    assert (len(messages(request)), text(request).count(prose(400))) == (13, 3)


def test_markdown_holds_stored_text_only_as_code(cli, alice):
    hostile = "`` ```\n```\n# Heading\n<script>x</script> ![a](pixel.png) [b](c)"
    chat = alice.conversation("c")
    chat.describe(title=hostile)
    chat.append([user(hostile), reply()])
    tokens = MarkdownIt().parse(cli("export", "c", "--format", "markdown"))
    assert [token.content for token in tokens if token.type == "fence"] == [hostile + "\n", "Done.\n"]
    assert {child.type for token in tokens for child in token.children or ()} == {"text", "code_inline"}


def test_a_file_is_private_and_never_half_written(cli, chat, tmp_path, monkeypatch):
    def failing(*_):
        yield "# Half"
        raise DatabaseError("gone")

    (folder := tmp_path / "out").mkdir()
    cli("export", "c", "-o", folder / "c")
    assert stat.S_IMODE((folder / "c").stat().st_mode) == 0o600
    monkeypatch.setattr(history, "markdown", failing)
    cli.error("export", "c", "--format", "markdown", "-o", folder / "c")
    assert {file.name: file.read_text() for file in folder.iterdir()} == {"c": cli("export", "c")}


def test_a_database_is_never_overwritten(bare, tmp_path):
    bare("append", "c", "--text", "Hi", "--db", tmp_path / "a.db")
    assert "is a database" in bare.error("export", "--db", tmp_path / "a.db", "-o", tmp_path / "a.db")


def test_a_report_is_a_page(cli, chat, tmp_path):
    cli("report", "c", "-o", tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8").lower().startswith("<!doctype html>")
