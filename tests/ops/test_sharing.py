"""One store in many threads and forked processes, and many stores on one database."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from scripts.stress.batches import POLICY, batch, check_prompt, stored
from scripts.stress.processes import Children, children, counters
from store import NotFoundError, Store, records
from tests.audit.tools import said, talk
from tests.builders import messages, user
from tests.ops.tools import engine_for, in_children, needs_fork, refused


@pytest.fixture(params=["own connections", "an Engine"])
def shared(request, url):
    engine = engine_for(url)
    with Store(url if request.param == "own connections" else engine) as db:
        yield db.user("alice").conversation("a", policy=POLICY)
        db.verify()
    engine.dispose()


def write(chat, writer, batches=8):
    for number in range(batches):
        chat.append(batch(writer, number))
        check_prompt(chat)


def test_threads_share_a_store_and_a_handle(shared):
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda n: write(shared, n, 5), range(8)))
    assert stored(shared.events()) == dict.fromkeys(range(8), 5)


def test_more_threads_than_connections_take_turns(alice):
    with ThreadPoolExecutor(40) as threads:
        assert list(threads.map(lambda n: talk(alice.conversation(str(n)), 5).head(), range(40))) == [10] * 40


@pytest.mark.parametrize("where", [":memory:", "sqlite://", "sqlite:///file::memory:?uri=true"])
def test_threads_see_one_database_in_memory(where):
    with Store(where) as db, ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: talk(db.user("alice").conversation(str(n)), 20), range(8)))
        assert len(db.user("alice").conversations()) == 8


@needs_fork
def test_children_use_the_store_that_a_busy_parent_opened(shared):
    write(shared, 9, 1)
    parent = threading.Thread(target=write, args=(shared, 8, 12))
    parent.start()
    in_children(lambda n: write(shared, n, 4), 3)
    parent.join()
    assert stored(shared.events()) == {0: 4, 1: 4, 2: 4, 8: 12, 9: 1}


@needs_fork
def test_a_child_that_closes_the_store_leaves_the_parents_connection_alone(direct_url, caplog):
    with Store(direct_url) as db, caplog.at_level("INFO", "convstore"):
        chat = talk(db.user("alice").conversation("a"), 1)
        in_children(lambda _: db.close())
        assert (chat.head(), caplog.messages) == (2, [])


@needs_fork
def test_what_a_child_stores_outlives_its_parents_last_connection(sqlite_url):
    """Were a connection open across the fork, the parent would now remove the -wal file under the child."""
    engine = engine_for(sqlite_url)
    db = Store(engine)
    chat = talk(db.user("alice").conversation("a"), 1)
    step = counters(1)

    def child():
        chat.append(user("before"))
        step[0] = 1
        Children().until(lambda: step[0] == 2)
        chat.append(user("after"))

    with children() as running:
        running.start(child)
        running.until(lambda: step[0])
        chat.head()
        engine.dispose()
        step[0] = 2
        running.join()
    assert said(chat)[2:] == ["before", "after"]


@needs_fork
def test_a_child_forked_in_the_middle_of_a_call_refuses_that_sqlite_file(sqlite_url):
    def child(_):
        with refused("forked during a call"):
            Store(sqlite_url)

    def source():
        yield records.Start("a", "anthropic")
        in_children(child)
        yield records.Message(conversation="a", message=user("hello"))

    with Store(sqlite_url, timeout=0.1) as db:
        db.user("alice").load(source())
        assert said(db.user("alice").conversation("a")) == ["hello"]


@needs_fork
def test_ten_processes_that_open_one_database_never_find_it_locked(url):
    def work(n):
        with Store(url) as db:
            for number in range(8):
                db.user("alice").conversation("a").append(batch(n, number))

    in_children(work, 10)
    with Store(url) as db:
        assert stored(db.user("alice").conversation("a").events()) == dict.fromkeys(range(10), 8)


@pytest.mark.parametrize("turns", [1, 2, 3], ids=["shorter", "as long", "longer"])
@pytest.mark.parametrize("appending", [False, True])
def test_a_warm_cache_never_serves_what_was_erased_and_made_again(url, alice, turns, appending):
    chat = talk(alice.conversation("a"), 2, "old")
    chat.prompt(), chat.prompt()
    with Store(url) as other:
        other.user("alice").erase()
        talk(other.user("alice").conversation("a"), turns, "new")
    if appending:
        assert chat.append(user("more"))[0].id == 2 * turns + 1
    assert [message["content"] for message in messages(chat.prompt())] == said(chat)
    assert said(chat)[0] == "new 0"


def test_a_warm_cache_never_serves_what_was_erased(url, alice):
    chat = talk(alice.conversation("a"), 2)
    chat.prepare()
    with Store(url) as other:
        other.user("alice").erase()
    for call in (chat.prompt, chat.prepare):
        with pytest.raises(NotFoundError):
            call()
