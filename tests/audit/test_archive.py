import json
import subprocess
import sys

import pytest

from store import ConflictError, InputError, IntegrityError, Policy, Store
from store.db import chain
from store.events import Draft
from tests.audit.tools import said, stored, talk
from tests.builders import prose, user

EXPORT = """
import sys
from store import Store
sys.stdout.buffer.writelines(line.encode() for line in Store(sys.argv[1]).export())
"""


def populate(db):
    alice = db.user("alice")
    root = talk(alice.conversation("root", policy=Policy(context_window=9_000)), 6, f"swordfish {prose(30)}")
    root.append(user("nul \0, half an emoji \ud83d, \u2028 and \r\n") | {"z": 10**30, "a": 1.5}, key="k")
    root.describe(title="标题\0", metadata={"b": 1, "a": [None]})
    root.compact()
    child = talk(root.fork("child", at=9), 2)
    talk(child.fork("grandchild", at=11), 1).rewind(4)
    root.fork("empty", at=0)
    alice.redact("swordfish", reason="leaked")
    root.fork("late", at=3)
    child.delete()
    talk(db.user("a/b", tenant="acme").conversation("root", "openai-responses"), 1)


def contents(db):
    users = [db.user(id, tenant) for tenant, id in db.users()]
    chats = [each.conversation(info.id) for each in users for info in each.conversations()]
    return db.verify(), [(c.info(), list(c.events()), dict(c.prompt()), c.policy().context_window) for c in chats]


@pytest.fixture
def other(tmp_path):
    with Store(tmp_path / "other.db") as db:
        yield db


def test_sqlite_to_postgres_and_back_changes_nothing(sqlite_url, postgres_url, other):
    with Store(sqlite_url) as first, Store(postgres_url) as second:
        populate(first)
        second.restore(first.export())
        other.restore(second.export())
        assert contents(first) == contents(second) == contents(other)
        assert list(other.export()) == list(first.export())
        assert set(second.restore(first.export()).values()) == {0}
        root = second.user("alice").conversation("root")
        assert root.append(next(root.events(12)).message, key="k")[0].id == 13
        talk(root, 1).verify()


def test_an_export_survives_a_pipe(url, db, other):
    populate(db)
    with subprocess.Popen([sys.executable, "-c", EXPORT, url], stdout=subprocess.PIPE) as exporter:
        other.restore(exporter.stdout)
    assert contents(other) == contents(db)


def test_a_fork_travels_alone_and_rejoins_its_parent(alice, other):
    source = talk(other.user("bob").conversation("a"), 3)
    fork = talk(source.fork("b", at=2), 1)
    assert alice.restore(fork.export()) == {"b": 4}
    assert alice.restore(source.export()) == {"a": 4}
    assert alice.restore(talk(source, 1).export()) == {"a": 2}
    assert alice.verify() == other.user("bob").verify()


def test_a_copy_under_a_new_id_shares_nothing_with_the_original(alice):
    chat = talk(alice.conversation("a"), 1)
    alice.restore(chat.export(), conversation="copy")
    talk(chat, 1, "original")
    assert said(talk(alice.conversation("copy"), 1, "copy")) == ["question 0", "answer 0", "copy 0", "answer 0"]
    with pytest.raises(ConflictError, match="is here as 'a'"):
        alice.restore([line.replace('"conversation":"a"', '"conversation":"edited"') for line in chat.export()])


def test_a_damaged_archive_stores_nothing(alice, other):
    lines = list(talk(other.user("alice").conversation("a"), 2).export())
    damaged = [
        (InputError, []),
        (InputError, "archive.jsonl"),
        (InputError, lines[:-1]),
        (InputError, [*lines[:-2], lines[-2][:40]]),
        (InputError, ['{"convstore":2}', *lines[1:]]),
        (InputError, [*lines[:3], *lines[2:]]),
        (InputError, [*lines, *lines]),
        (InputError, [line.replace('"details":{}', '"details":{"title":5}') for line in lines]),
        (IntegrityError, [*lines[:-2], lines[-1]]),
        (IntegrityError, [line.replace("answer 1", "forged") for line in lines]),
    ]
    for error, archive in damaged:
        with pytest.raises(error):
            alice.restore(archive)
    assert alice.verify() == {}


def test_a_sound_chain_with_a_rewind_to_itself_is_refused(alice, other):
    other.user("alice").conversation("a").describe(title="empty")
    start, about, end = map(json.loads, other.export())
    row = chain.Row(*chain.seal([Draft("rewind", {"to": 1})], 0, chain.GENESIS, 0)[0])
    event = row._replace(salt=row.salt.hex(), hash=row.hash.hex())._asdict() | {"log": about["log"]}
    with pytest.raises(InputError, match="line 3: a rewind"):
        alice.restore(map(json.dumps, [start, about | {"head": 1, "hash": event["hash"]}, event, end]))


def test_histories_that_grew_apart_are_not_merged(alice, other):
    source = talk(other.user("alice").conversation("a"), 1)
    alice.restore(source.export())
    anchor = talk(alice.conversation("a"), 1, "here").verify()
    with pytest.raises(IntegrityError, match="grown apart"):
        alice.restore(talk(source, 2, "there").export())
    assert alice.verify() == {"a": anchor}


def test_a_deleted_fork_cannot_bring_a_redacted_prefix_back(url, alice):
    fork = talk(alice.conversation("a"), 1, "swordfish").fork("b")
    archive = list(fork.export())
    fork.delete()
    alice.redact("swordfish")
    with pytest.raises(IntegrityError):
        alice.restore(archive)
    assert b"swordfish" not in stored(url)


def test_an_export_skips_what_is_deleted_meanwhile_and_fails_on_a_redaction(alice, other):
    for id in "abc":
        talk(alice.conversation(id), 1)
    lines = alice.export()
    begun = [next(lines), next(lines)]
    alice.conversation("b").delete()
    assert other.user("alice").restore([*begun, *lines]) == {"a": 2, "c": 2}

    lines = alice.export()
    assert "question" in next(lines) + next(lines) + next(lines)
    alice.redact("question")
    with pytest.raises(ConflictError, match="during the export"):
        list(lines)
