"""That what was redacted, deleted or erased is gone, and stays gone."""

import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from store import InputError, NotFoundError, Store, records
from tests.audit.tools import found, said, sql, stored, talk
from tests.builders import kinds, user

KEY = "sk-live-Zq81xWv7Kp3Rm9Tb"
WORKER = """
import sys
from store import NotFoundError, Store
chat = Store(sys.argv[1]).user("alice").conversation("a")
for _ in sys.stdin:
    try:
        print(dict(chat.prepare()), dict(chat.prompt()), flush=True)
    except NotFoundError:
        print("gone", flush=True)
"""


def history(id, day, *words):
    time = datetime(2020, 1, day, tzinfo=UTC)
    entries = [records.Message(conversation=id, message=user(each), time=time) for each in words]
    return [records.Start(id, "anthropic", title=words[0]), *entries]


def test_a_process_with_a_warm_cache_stops_returning_the_secret(url, alice):
    chat = alice.conversation("a")
    chat.append(user(f"one {KEY} two"))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", WORKER, url], **pipes) as worker:

        def prompt():
            print(file=worker.stdin, flush=True)
            return worker.stdout.readline()

        assert KEY in prompt()
        alice.redact(KEY)
        assert prompt().count("one [redacted] two") == 2
        assert KEY.encode() not in stored(url)
        alice.erase()
        chat.append(user("afresh"))
        assert "one" not in prompt()
        alice.erase()
        assert prompt() == "gone\n"


def test_no_stale_copy_stays_in_the_pages_of_sqlite(sqlite_url):
    draw, live = random.Random(1), {}
    with Store(sqlite_url) as db:
        for _ in range(60):
            for _ in range(10):
                place = (f"user {draw.randrange(4)}", f"chat {draw.randrange(3)}")
                secrets = [f"SECRET{draw.getrandbits(48):012x}" for _ in range(draw.randint(1, 6))]
                sizes = draw.choices([0, 20, 100, 300, 900, 6_000], [9, 9, 9, 9, 9, 1], k=len(secrets))
                messages = [user("x" * size + secret) for size, secret in zip(sizes, secrets, strict=True)]
                db.user(place[0]).conversation(place[1]).append(messages)
                live |= dict.fromkeys(secrets, place)
            secret, (who, chat) = draw.choice(list(live.items()))
            owner, action = db.user(who), draw.choice(["redact", "delete", "erase"])
            if action == "erase":
                gone = [each for each in live if live[each][0] == who]
                owner.erase()
            elif action == "delete":
                gone = [each for each in live if live[each] == (who, chat)]
                owner.conversation(chat).delete()
                owner.redact("anything")  # a deletion alone does not rebuild the file
            else:
                gone = [secret]
                owner.redact(secret)
            files = stored(sqlite_url)
            assert [each for each in gone if live.pop(each) and each.encode() in files] == []


def test_a_dry_run_says_what_the_redaction_then_does(alice):
    chat = talk(alice.conversation("a"), 6, KEY)
    chat.compact()
    chat.fork("b", at=2)
    alice.conversation("c").describe(title=KEY)
    talk(alice.conversation("d"), 1)
    heads, planned = alice.verify(), alice.redact(KEY, dry_run=True)
    assert alice.verify() == heads
    done = alice.redact(KEY, reason="leaked")
    assert [(r.conversation, r.changed) for r in planned] == [(r.conversation, r.changed) for r in done]
    assert [(r.conversation, r.event_id) for r in done] == [("a", 14), ("b", 3), ("c", 1)]
    assert list(chat.events())[-1].data["reason"] == "leaked"
    assert alice.redact(KEY) == []


def test_a_retry_an_import_and_an_archive_do_not_bring_a_secret_back(url, alice):
    chat = alice.conversation("a")
    chat.append(user(KEY), key="request-1")
    alice.load(history("b", 1, KEY, "more"))
    archive = list(alice.export())
    alice.redact(KEY)

    assert chat.append(user(KEY), key="request-1")[0].message == user("[redacted]")
    alice.load(history("b", 1, KEY, "more", "still more"))
    assert alice.restore(archive) == {"a": 0, "b": 0}
    assert said(alice.conversation("b")) == ["[redacted]", "more", "still more"]
    assert KEY.encode() not in stored(url)


def test_a_secret_that_only_forks_still_read_is_redacted(url, alice):
    chat = talk(alice.conversation("a"), 2, KEY)
    grandchild = talk(chat.fork("b", at=3), 1).fork("c")
    chat.delete()
    alice.conversation("b").delete()
    assert [(r.conversation, r.changed) for r in alice.redact(KEY)] == [("c", [1, 3])]
    assert KEY.encode() not in stored(url)
    assert grandchild.verify().startswith("6:")


def test_deleting_keeps_only_what_forks_read(url, alice):
    chat = talk(alice.conversation("a"), 1, "shared")
    fork = chat.fork("b")
    talk(chat, 60, KEY)
    assert alice.search(KEY)
    chat.delete()
    assert KEY.encode() not in stored(url)
    assert (said(fork), found(alice.search("shared"))) == (["shared 0", "answer 0"], [("b", 1)])
    assert list(alice.verify()) == ["b"]
    with pytest.raises(NotFoundError):
        chat.delete()
    fork.delete()
    assert sql(url, "SELECT count(*) FROM convstore_events") == [(0,)]


def test_erasing_leaves_nothing_of_the_user_and_gives_a_receipt(url, db):
    leaver, bob = db.user("the-leaver"), talk(db.user("bob").conversation("a"), 1)
    talk(talk(leaver.conversation("the-chat"), 60, KEY).fork("b"), 1).describe(title=KEY)
    assert leaver.search(KEY)
    receipt = leaver.erase()
    assert (receipt.tenant, receipt.user, receipt.conversations, receipt.events) == ("default", "the-leaver", 2, 122)
    assert [word for word in (KEY, "the-leaver", "the-chat") if word.encode() in stored(url)] == []
    assert (db.users(), kinds(bob)) == ([("default", "bob")], ["message"] * 2)
    assert leaver.erase().events == 0


def test_expiry_goes_by_the_last_activity_which_a_redaction_is_not(alice):
    alice.load([*history("old", 1, KEY), *history("newer", 20, "hello"), *history("revived", 1, "hello")])
    alice.conversation("revived").append(user())
    alice.redact(KEY)
    assert alice.expire(timedelta(days=30), dry_run=True) == ["newer", "old"]
    assert alice.expire(timedelta.max) == []
    assert alice.expire(datetime(2020, 1, 10, tzinfo=UTC)) == ["old"]
    for age in (30, timedelta(days=-30)):
        with pytest.raises(InputError):
            alice.expire(age)
    assert [info.id for info in alice.conversations()] == ["revived", "newer"]
