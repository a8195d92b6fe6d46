import contextlib
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from store import InputError, Store
from store.db import bloom, search
from tests.audit.tools import file_of, found, sql, talk
from tests.builders import FORMATS, calls, prose, reply, tool_step, user

WORDS = ["退款", "已批准", "max_size", "src/app.py", "Straße", "İ", "ΟΔΟΣ", "the", "of", "a", "%", "\0", "\n", "\ud83d"]


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(search, "_UNINDEXED", 2)
    monkeypatch.setattr(search, "_BLOCKS_PER_WRITE", 3)
    monkeypatch.setattr(bloom, "_MOST_TEXT", 700)


def blocks(url):
    return sql(url, "SELECT first_id, last_id FROM convstore_search ORDER BY first_id")


def test_a_query_is_text_in_any_script_and_case(alice):
    texts = ["您的退款已批准", "self.max_size", "C:\\src\\app.py", "100% OR *", 'a "b"', "nul\0here", "GROSSE Tür", "z"]
    alice.conversation("a").append([user(each) for each in texts])
    queries = {"退款": [1], "批": [1], "MAX_SIZE": [2], "_": [2], "\\src\\": [3], "%": [4], "OR *": [4], '"': [5]}
    queries |= {"\0": [6], "große tÜr": [7], "Z": [8, 2], "max%size": [], "m_x": [], ".*": [], "' OR 1=1 --": []}
    assert {query: [hit.event_id for hit in alice.search(query)] for query in queries} == queries


@pytest.mark.parametrize("format", FORMATS)
def test_arguments_and_what_was_cleared_or_compacted_are_found(alice, format):
    chat = alice.conversation("a", format)
    chat.append([user(), *calls("c0", format=format, arguments={"path": 'C:\\报告\\"q1".txt'})])
    chat.append([user(), *tool_step("c1", f"{prose(99)} a quiet needle {prose(99)}", format)])
    talk(chat, 4).compact()
    assert ("a", 2) in found(alice.search('C:\\报告\\"q1"'))
    (hit,) = alice.search("Quiet Needle")
    assert (hit.event_id, hit.snippet[0], hit.snippet[81:93], hit.snippet[-1]) == (5, "…", "quiet needle", "…")


def test_a_snippet_finds_its_place_where_folding_changes_lengths(alice):
    alice.conversation("a").append(user("ß" * 300 + "Maße" + "x" * 300))
    assert alice.search("MASSE")[0].snippet == "…" + "ß" * 80 + "Maße" + "x" * 80 + "…"


def test_a_shared_event_is_found_once_and_a_fork_sees_nothing_past_its_start(alice):
    chat = talk(alice.conversation("a"), 3)
    fork = talk(chat.fork("b", at=2), 1)
    assert found(alice.search("question")) == [("b", 3), ("a", 5), ("a", 3), ("a", 1)]
    assert found(fork.search("question")) == [("b", 3), ("b", 1)]
    assert found(alice.search("question", limit=2)) == [("b", 3), ("a", 5)]
    chat.rewind(2)
    assert (found(chat.search("question")), len(alice.search("question"))) == ([("a", 1)], 4)


def test_appends_leave_the_index_alone_and_searches_leave_no_trail_of_small_blocks(url, alice, monkeypatch):
    monkeypatch.setattr(bloom, "_MOST_TEXT", 64_000)
    chat = talk(alice.conversation("a"), 2)
    assert blocks(url) == []
    for _ in range(3):
        talk(chat, 2).search("question")
    assert blocks(url) == [(1, 16)]


def test_the_index_spares_reading_blocks_without_the_text(alice, monkeypatch):
    talk(alice.conversation("a"), 100, prose(30)).append(user("a rare_identifier"))
    alice.search("weather")
    read, searchable = [], search.searchable
    monkeypatch.setattr(search, "searchable", lambda event: read.append(event.id) or searchable(event))
    assert found(alice.search("rare_identifier")) == [("a", 201)]
    assert len(read) < 10


def test_a_read_only_database_is_searched_without_an_index(bare_url):
    with Store(bare_url) as db:
        talk(db.user("alice").conversation("a"), 20)
    if path := file_of(bare_url):
        read_only = f"sqlite:///file:{path}?mode=ro&uri=true"
    else:
        read_only = bare_url
        name = sql(bare_url, "SELECT current_database()")[0][0]
        sql(bare_url, f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    with Store(read_only) as db:
        assert found(db.user("alice").search("question 17")) == [("a", 35)]
    assert blocks(bare_url) == []


def test_what_is_redacted_while_it_is_indexed_is_not_saved(url, alice, monkeypatch):
    talk(alice.conversation("a"), 2, "swordfish")
    build = search._build

    def overtaken(*arguments):
        built = list(build(*arguments))
        alice.redact("swordfish")
        yield from built

    monkeypatch.setattr(search, "_build", overtaken)
    assert (alice.search("swordfish"), blocks(url)) == ([], [])


def test_searches_that_race_appends_and_redactions_miss_nothing(alice):
    chat, written = talk(alice.conversation("a"), 1), []

    def write():
        for n in range(30):
            written.append(chat.append([user(f"needle secret{n}x"), reply(prose(30))])[0].id)
            if n % 5 == 4:
                alice.redact(f"secret{n - 3}x")

    def look():
        while not writer.done():
            known = set(written)
            ids = [hit.event_id for hit in alice.search("needle", limit=None)]
            assert known <= set(ids) and len(ids) == len(set(ids))

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        for job in [pool.submit(look), pool.submit(look), writer]:
            job.result()
    assert len(alice.search("[redacted]")) == 6


def test_a_search_equals_a_plain_scan(alice):
    draw, chats = random.Random(4), [talk(alice.conversation("0"), 1)]

    def words(most):
        return "".join(draw.choice(WORDS) + draw.choice(" _ ") for _ in range(draw.randint(1, most)))

    for n in range(1, 120):
        chat, roll = draw.choice(chats), draw.random()
        if roll < 0.15:
            chats.append(chat.fork(str(n), at=draw.randint(0, chat.head())))
        elif roll < 0.2 and len(chats) > 1:
            chats.pop(chats.index(chat)).delete()
        elif roll < 0.25:
            with contextlib.suppress(InputError):
                alice.redact(words(2))
        else:
            chat.append([user(words(8)) for _ in range(draw.randint(1, 9))])
        if (query := words(3)[draw.randrange(3) : -draw.randint(1, 3)].upper()).strip():
            chat = draw.choice(chats)
            matching = {
                each.id: {e.id: e.salt for e in each.events() if query.casefold() in search.searchable(e).casefold()}
                for each in chats
            }
            assert [hit.event_id for hit in chat.search(query, limit=None)] == sorted(matching[chat.id], reverse=True)
            salts = [matching[name][id] for name, id in found(alice.search(query, limit=None))]
            assert sorted(salts) == sorted({salt for each in matching.values() for salt in each.values()})


@given(st.text("ab _\n退"), st.text("ab _\n退", min_size=1), st.text("ab _\n退"))
def test_a_filter_never_denies_text_that_it_holds(before, needle, after):
    block = bloom.Filter()
    block.add(before + needle + after)
    bits = block.bits()
    assert all(int.from_bytes(bits, "little") >> probe % (8 * len(bits)) & 1 for probe in bloom.probes(needle))


def test_a_blank_query_or_a_bad_limit_is_refused(alice):
    for query, limit in (("", 1), (" ", 1), (None, 1), ("a", -1), ("a", "5")):
        with pytest.raises(InputError):
            alice.search(query, limit=limit)
