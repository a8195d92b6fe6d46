"""Postgres connections that are cut, dropped, refused or ignored."""

import socket
import threading
import time
import traceback

import pytest

from store import InputError, Store, StoreError, records
from tests.audit.tools import said, sql, talk
from tests.builders import ids, kinds, reply, user
from tests.ops.tools import locked, refused


@pytest.fixture(params=["after", "before"])
def cutting(request, proxy):
    """Alice, and a way to make a call whose connection is cut at its commit."""

    def cut(call, *arguments, **options):
        proxy.cut, before = request.param, proxy.cuts
        result = call(*arguments, **options)
        assert proxy.cuts == before + 1
        return result

    with Store(proxy.url) as db:
        yield db.user("alice"), cut
        db.verify()


def test_a_short_append_whose_acknowledgement_is_lost_is_stored_once(proxy):
    with Store(proxy.url) as db:
        chat = talk(db.user("alice").conversation("a"), 1)
        for n, options in enumerate([{}, {"key": "k"}, {"expect": 4}], 3):
            proxy.cut = "after"
            assert ids(chat.append(user("again"), **options)) == [n]
        assert (proxy.cuts, said(chat)[2:]) == (3, ["again"] * 3)
        assert len(chat.prompt()["messages"]) > 2


def test_a_first_append_and_a_long_one_are_stored_once(cutting):
    alice, cut = cutting
    chat = alice.conversation("a")
    assert ids(cut(chat.append, user())) == [1]
    assert ids(cut(chat.append, [reply(), user()] * 10, expect=1)) == list(range(2, 22))
    assert chat.head() == 21


def test_a_compaction_and_a_reply_are_stored_once(proxy):
    with Store(proxy.url) as db:
        chat = talk(db.user("alice").conversation("a"), 10)
        proxy.cut = "after"
        assert chat.compact().id == 21
        chat.append(user())
        chat.step(lambda _: setattr(proxy, "cut", "after") or reply("Only once."))
        assert (proxy.cuts, kinds(chat).count("summary"), said(chat).count("Only once.")) == (2, 1, 1)


def test_a_fork_and_a_deletion_succeed(cutting):
    alice, cut = cutting
    chat = talk(alice.conversation("a"), 2)
    assert cut(chat.fork, "b").head() == 4
    cut(chat.delete)
    assert [info.id for info in alice.conversations()] == ["b"]


def test_a_redaction_and_an_erasure_still_say_what_they_did(cutting):
    alice, cut = cutting
    chat = talk(alice.conversation("a"), 2)
    assert [(done.event_id, done.changed) for done in cut(alice.redact, "question 1")] == [(5, [3])]
    assert kinds(chat).count("redaction") == 1
    receipt = cut(alice.erase)
    assert (receipt.conversations, receipt.events) == (1, 5)


def test_an_import_asks_to_be_run_again_and_is_then_there_once(cutting):
    alice, cut = cutting
    source = [records.Start("a", "anthropic"), records.Message(conversation="a", message=user("hello"))]
    with pytest.raises(StoreError, match="safe to run it again"):
        cut(alice.load, iter(source))
    alice.load(source)
    assert said(alice.conversation("a")) == ["hello"]


def test_when_the_server_stays_away_the_error_says_that_the_write_is_in_doubt(proxy):
    with Store(proxy.url, timeout=0.3) as db:
        proxy.cut, proxy.then_refuse = "after", True
        chat = db.user("alice").conversation("a")
        with refused("may or may not have been stored"):
            chat.append(user("hello"), key="k")
        proxy.then_refuse = False
        chat.append(user("hello"), key="k")
        assert said(chat) == ["hello"]


def test_a_connection_that_dies_during_a_model_call_costs_nothing(direct_url):
    def send(_):
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        assert sql(direct_url, f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}")
        return reply("Here.")

    with Store(direct_url) as db:
        chat = db.user("alice").conversation("a")
        chat.append(user("Where?"))
        chat.step(send)
        assert said(chat) == ["Where?", "Here."]


def test_a_server_that_freezes_is_given_up_on_and_used_again_when_it_thaws(proxy):
    with Store(proxy.url, timeout=0.2) as db:
        chat = talk(db.user("alice").conversation("a"), 1)
        proxy.frozen = True
        with refused("timeout expired"):
            chat.head()
        proxy.frozen = False
        assert chat.head() == 2


def test_a_statement_that_is_merely_slow_is_waited_for(direct_url):
    with Store(direct_url, timeout=0.1) as db:
        assert db._runtime.database.read(lambda link: link.value("SELECT 1 FROM pg_sleep(0.5)")) == 1


def test_a_lock_that_is_let_go_in_time_is_waited_for(url):
    with Store(url) as db:
        chat = talk(db.user("alice").conversation("a"), 1)
        with locked(url):
            waiting = threading.Thread(target=chat.append, args=[user()])
            waiting.start()
            time.sleep(0.1)
            assert waiting.is_alive()
        waiting.join()
        assert chat.head() == 3


@pytest.fixture
def port():
    """A socket of ours on loopback, which refuses connections until it listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved


@pytest.mark.parametrize("listening", [False, True], ids=["closed port", "never answers"])
def test_an_unreachable_server_is_one_error_without_the_password(port, listening):
    if listening:
        port.listen()
    url = f"postgresql://app:hunter2@127.0.0.1:{port.getsockname()[1]}/chats?sslpassword=hunter2"
    with refused(r"app:\*\*\*@127.0.0.1.*(refused|timeout)") as caught:
        Store(url, timeout=1)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_a_wrong_password_is_not_repeated(direct_url):
    with refused("authentication failed|does not exist") as caught:
        Store(f"postgresql://nobody:hunter2@{direct_url.rpartition('@')[2]}")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "mistake",
    [
        "postgresql://127.0.0.1:{}hunter2",
        "postgresql:/app:hunter2@127.0.0.1:{}/chats",
        "postgresql://app:a@127.0.0.1:{}/hunter2@chats",
        "jdbc:postgresql://app:hunter2@127.0.0.1:{}/chats",
        "'postgresql://app:hunter2@127.0.0.1:{}/chats'",
        "mysql://app:hunter2@127.0.0.1:{}/chats",
        "host=127.0.0.1 port={} password=hunter2",
    ],
)
def test_a_mistyped_url_shows_no_password_and_makes_no_file(mistake, port, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError) as caught:
        Store(mistake.format(port.getsockname()[1]))
    assert "hunter2" not in str(caught.value)
    assert not list(tmp_path.iterdir())
