"""Listing, usage and following."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import islice

import pytest

from store import InputError, NotFoundError, Policy, Store, Usage, records
from store.summarizers.request import Written
from tests.audit.tools import talk
from tests.builders import ids, prose, reply, user

USAGE = {"input_tokens": 10, "output_tokens": 2, "cache_read_input_tokens": 90}


def paid(chat, model="large"):
    chat.append([user(), reply() | {"model": model, "usage": USAGE}])
    return chat


def test_a_listing_has_the_newest_activity_first(alice):
    first, _ = (talk(alice.conversation(id), 1) for id in "ab")
    size = first.info().size
    first.describe(title="Refund", metadata={"ticket": 42})
    first.append(user("x" * 1_000))
    info, other = alice.conversations()
    assert (info.id, info.title, info.metadata, info.head, other.id) == ("a", "Refund", {"ticket": 42}, 3, "b")
    assert info.created_at < info.updated_at and 1_000 < info.size - size < 1_100


def test_pages_of_conversations_with_equal_times_miss_and_repeat_none(alice):
    names, time = ["a", "B", "a/b", "a:b", "50%", "退款", "\0"], datetime(1960, 1, 1, tzinfo=UTC)
    for id in names:
        alice.load([records.Start(id, "anthropic"), records.Message(conversation=id, message=user(), time=time)])
    listed = alice.conversations(limit=1)
    while page := alice.conversations(limit=1, after=listed[-1].cursor):
        listed += page
    assert sorted(info.id for info in listed) == sorted(names)
    for after in ("a", "7", 7, "9" * 30 + ":a", listed[0]):
        with pytest.raises(InputError):
            alice.conversations(after=after)


def test_usage_counts_a_shared_prefix_once_even_when_the_parent_is_gone(alice):
    chat = paid(paid(alice.conversation("a")))
    paid(chat.fork("b", at=2), "small").rewind(0)
    assert [(u.conversation, u.model, u.calls) for u in alice.usage()] == [("a", "large", 2), ("b", "small", 1)]
    chat.delete()
    assert alice.usage(by=()) == [Usage(calls=2, input_tokens=200, output_tokens=4, cache_read_tokens=180)]


def test_usage_counts_the_summariser(alice):
    written = Written("All is well.", model="scribe", usage={"input_tokens": 700, "output_tokens": 5})
    talk(alice.conversation("a", policy=Policy(summarizer=lambda _: written)), 6, prose(40)).compact()
    assert alice.usage(by="model") == [Usage(model="scribe", calls=1, input_tokens=700, output_tokens=5)]


def test_an_unfinished_reply_that_an_import_replaces_counts_once(alice):
    for words, unfinished in (("Half", True), ("Half and half", False)):
        record = records.Message(conversation="a", message=reply(words), usage=USAGE, unfinished=unfinished)
        alice.load([records.Start("a", "anthropic"), record])
    assert [(u.calls, u.input_tokens) for u in alice.usage()] == [(1, 100)]


def test_usage_is_grouped_by_user_and_by_day(db, alice):
    times = [datetime(2020, 1, day, hour, tzinfo=UTC) for day, hour in ((1, 0), (1, 23), (2, 0))]
    replies = [records.Message(conversation="a", message=reply(), usage=USAGE, time=time) for time in times]
    alice.load([records.Start("a", "anthropic"), *replies])
    paid(db.user("bob").conversation("a"))
    assert [(u.day, u.calls) for u in alice.usage(by=["day"])] == [("2020-01-01", 2), ("2020-01-02", 1)]
    assert [(u.user, u.calls) for u in db.usage()] == [("alice", 3), ("bob", 1)]
    for by in (["week"], None):
        with pytest.raises(InputError):
            alice.usage(by=by)


def test_a_follower_gets_every_event_of_other_writers_once(url, alice):
    def write(_):
        with Store(url) as db:
            for _ in range(20):
                talk(db.user("alice").conversation("a"), 1)

    chat = alice.conversation("a")
    with ThreadPoolExecutor() as pool:
        writers = pool.map(write, range(3))
        seen = ids(islice(chat.follow(timeout=30), 50))
        seen += ids(islice(chat.follow(after=seen[-1], timeout=30), 70))
        list(writers)
    assert seen == list(range(1, 121))
    assert list(chat.follow(after=120, timeout=0)) == []


def test_a_follower_hears_of_a_deletion_even_if_the_id_is_used_again(alice):
    chat = talk(alice.conversation("a"), 1)
    follower = chat.follow(timeout=30)
    assert ids(islice(follower, 2)) == [1, 2]
    chat.delete()
    talk(chat, 3)
    with pytest.raises(NotFoundError):
        next(follower)
    with pytest.raises(InputError):
        chat.follow(timeout="soon")
