from datetime import UTC, datetime, timedelta

import pytest

from store.records import Message, Start
from tests.builders import user

SECRET = "sk-live-12345"


@pytest.fixture
def leaky(chat):
    chat.append(user(f"My key is {SECRET}"))
    return chat


def names(alice):
    return {info.id for info in alice.conversations()}


def test_an_anchor_catches_a_rewritten_log(cli, chat):
    anchor = chat.verify()
    assert anchor in cli("verify", "c", "--anchor", anchor)
    chat.delete()
    assert "is gone" in cli.error("verify", "c", "--anchor", anchor)
    chat.append([user()] * 16)
    assert "event 16" in cli.error("verify", "c", "--anchor", anchor)


@pytest.mark.parametrize(("scope", "accept"), [(["c"], "18"), ([], "c:18"), (["--all-users"], "c:18")])
def test_its_own_output_anchors_the_next_verify(cli, alice, leaky, scope, accept):
    anchors = cli("verify", *scope, "--json")
    alice.redact(SECRET)
    assert "--accept" in cli.error("verify", *scope, "--anchors", "-", input=anchors)
    assert "1 conversation verified" in cli("verify", *scope, "--anchors", "-", "--accept", accept, input=anchors)


def test_anchors_that_would_check_nothing_are_refused(cli, chat):
    anchors = cli("verify", "--json").replace("alice", "bob")
    assert "no anchor for user 'alice'" in cli.error("verify", "--anchors", "-", input=anchors)
    assert "not the output" in cli.error("verify", "--anchors", "-", input=cli("ls", "--json"))


@pytest.mark.parametrize("command", [["redact", SECRET], ["delete", "c"], ["erase"]], ids=lambda command: command[0])
def test_destruction_is_shown_and_needs_consent(cli, leaky, command):
    before = cli("export")
    for answer in ("n\n", "\n", ""):
        result = cli.run(*command, input=answer)
        assert (result.exit_code, "'c': " in result.stderr) == (1, True)
    cli(*command, "--dry-run", "--yes")
    assert cli("export") == before
    cli(*command, input="y\n")
    assert SECRET not in cli("export")


def test_redact_reads_standard_input_and_never_prints_the_secret(cli, alice, leaky):
    leaky.fork(f"about {SECRET}")
    for misuse in (["my", SECRET], [f"--{SECRET}"]):
        assert SECRET not in cli.error("redact", *misuse)
    result = cli.run("redact", "--yes", "--reason", "leak", input=SECRET + "\r\n")
    assert "Redacted 'c', as event 18." in result.stdout
    assert SECRET not in result.output
    assert alice.search(SECRET) == []
    assert "in no conversation" in cli("redact", SECRET)


def test_delete_checks_every_id_first_and_names_the_forks_that_stay(cli, alice, chat):
    chat.fork("branch", 4)
    cli.error("delete", "c", "typo", "--yes")
    assert names(alice) == {"c", "branch"}
    assert "fork 'branch' stays" in cli.run("delete", "c", "--yes").stderr
    assert names(alice) == {"branch"}


def test_delete_by_age_spares_the_recent(cli, alice, chat):
    long_ago = datetime.now(UTC) - timedelta(days=40)
    alice.load([Start("old", "anthropic"), Message(conversation="old", message=user(), time=long_ago)])
    for age in ("30", "1m", "2999-01-01", "9" * 20 + "d"):
        assert "--older-than" in cli.error("delete", "--older-than", age, "--yes")
    cli.error("delete", "--yes")
    assert "No conversation" in cli("delete", "--older-than", "6w", "--yes")
    assert cli("delete", "--older-than", "30d", "--yes") == "Deleted 1 conversation.\n"
    assert names(alice) == {"c"}


def test_erase_gives_a_receipt_and_spares_other_users(cli, db, chat):
    db.user("bob").conversation("c").append(user())
    (receipt,) = cli.json("erase", "--yes")
    assert (receipt["user"], receipt["conversations"], receipt["events"]) == ("alice", 1, 16)
    assert db.users() == [("default", "bob")]
