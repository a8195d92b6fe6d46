import json

import pytest

from store import InputError, IntegrityError
from store.db import chain
from store.events import Draft
from tests.audit.tools import drop_triggers, file_of, sql, talk
from tests.builders import reply, user
from tests.conftest import THROUGH

UPDATE = "UPDATE convstore_events SET {} WHERE id = {}"
EDITS = {
    "owner": "default/bob",
    "log": 7,
    "id": 70,
    "kind": "summary",
    "role": "system",
    "format": "openai-chat",
    "created_at": 5,
    "tail_start_id": 1,
    "salt": bytes(16),
    "key": bytes(16),
    "digest": bytes(32),
    "hash": bytes(32),
    "data": '{"pin":true}',
    "ledger": '{"forged":1}',
    "body": '{"role":"user","content":"forged"}',
}


@pytest.fixture
def chat(url, alice):
    chat = talk(alice.conversation("a"), 3)
    drop_triggers(url)
    return chat


def first_bad(verify, *arguments):
    with pytest.raises(IntegrityError) as caught:
        verify(*arguments)
    assert f"event {caught.value.event_id} " in str(caught.value)
    return caught.value.event_id


def row(url, id):
    return chain.Row(*sql(url, f"SELECT {chain.ALL} FROM convstore_events WHERE id = ?", id)[0])


def move_head(url, id):
    sql(url, "UPDATE convstore_conversations SET head = ?, hash = ?", id, row(url, id).hash)


def insert(url, values):
    marks = ", ".join("?" * len(values))
    sql(url, f"INSERT INTO convstore_events SELECT owner, log, {marks} FROM convstore_conversations", *values)


def test_an_edit_of_any_column_is_named(url, db, alice, chat):
    assert set(EDITS) == {"owner", "log", *chain.Row._fields}
    anchor, hash = chat.verify(), row(url, 3).hash
    for column, value in EDITS.items():
        if column == "owner" and THROUGH == "citus":
            continue  # Citus itself refuses to change the column that it shards by
        ((original,),) = sql(url, f"SELECT {column} FROM convstore_events WHERE id = 3")
        sql(url, UPDATE.format(f"{column} = ?", 3), value)
        assert [first_bad(scope.verify) for scope in (chat, alice, db)] == [3, 3, 3], column
        sql(url, f"UPDATE convstore_events SET {column} = ? WHERE id IN (3, 70)", original)
        assert (chat.verify(anchor), row(url, 3).hash) == (anchor, hash)


def test_edits_of_a_values_type_or_bounds_are_named(url, chat):
    chat.append(user("A standing rule"), pin=True)
    pinned = row(url, 7)
    sql(url, UPDATE.format("salt = ?, data = NULL", 7), pinned.salt + pinned.data.encode())
    assert first_bad(chat.verify) == 7
    sql(url, UPDATE.format("data = ''", 6))
    assert first_bad(chat.verify) == 6
    sql(url, UPDATE.format("digest = ?", 5), b"")
    assert first_bad(chat.verify) == 5
    if file_of(url):
        sql(url, UPDATE.format("role = ?", 3), b"\xba\xc7\xab")  # "user" in base64
        assert first_bad(chat.verify) == 3
        sql(url, UPDATE.format("body = CAST(x'ff' AS TEXT)", 2))
        assert first_bad(chat.verify) == 2


@pytest.mark.parametrize("id", [1, 4, 6])
def test_a_removed_event_is_named(url, chat, id):
    sql(url, "DELETE FROM convstore_events WHERE id = ?", id)
    assert first_bad(chat.verify) == id


def test_reordered_events_are_named(url, chat):
    for old, new in ((3, 99), (5, 3), (99, 5)):
        sql(url, UPDATE.format(f"id = {new}", old))
    assert first_bad(chat.verify) == 3


def test_an_event_inserted_in_the_middle_is_named(url, chat):
    for id in (6, 5, 4):
        sql(url, UPDATE.format("id = id + 1", id))
    insert(url, row(url, 1)._replace(id=4))
    move_head(url, 7)
    assert first_bad(chat.verify) == 4


@pytest.mark.parametrize("id", [0, 7, 50])
def test_an_event_inserted_outside_the_chain_is_named(url, chat, id):
    insert(url, row(url, 1)._replace(id=id))
    assert first_bad(chat.verify) == id


@pytest.mark.parametrize(("change", "bad"), [(f"head = {2**60}", 7), ("head = 4", 4), ("lineage = 'x'", 1)])
def test_a_changed_head_is_caught(url, chat, change, bad):
    sql(url, f"UPDATE convstore_conversations SET {change}")
    assert first_bad(chat.verify) == bad


def test_only_an_anchor_catches_a_truncated_log(url, chat):
    anchor = chat.verify()
    sql(url, "DELETE FROM convstore_events WHERE id > 4")
    move_head(url, 4)
    assert chat.verify().startswith("4:")
    assert first_bad(chat.verify, anchor) == 5


def test_only_an_anchor_catches_a_log_that_was_removed_or_written_anew(db, alice, chat):
    anchor, anchors = chat.verify(), db.verify()
    chat.delete()
    assert first_bad(db.verify, anchors) == 1
    talk(chat, 4).verify()
    assert first_bad(chat.verify, anchor) == first_bad(alice.verify, {"a": anchor}) == 6


def test_events_whose_conversation_was_removed_are_caught_and_erased(url, db, alice, chat):
    sql(url, "DELETE FROM convstore_conversations")
    with pytest.raises(IntegrityError, match="belong to no conversation"):
        db.verify()
    assert (alice.erase().events, db.verify()) == (6, {})


def test_a_forged_redaction_fails_against_an_anchor(url, chat):
    anchor, original = chat.verify(), row(url, 3)
    sql(url, UPDATE.format("body = ?, digest = ?", 3), json.dumps(user("forged")), chain.content_digest(original))
    assert first_bad(chat.verify) == 3

    voucher = Draft("redaction", {"reason": "", "events": [[3, chain.content_digest(row(url, 3)).hex()]]})
    insert(url, chain.seal([voucher], 6, row(url, 6).hash, 0)[0])
    move_head(url, 7)
    assert chat.verify().startswith("7:")
    assert first_bad(chat.verify, anchor) == 7


def test_a_redaction_passes_once_accepted_and_covers_no_later_edit(url, alice, chat):
    anchor, original = chat.verify(), row(url, 3)
    (redaction,) = alice.redact("question 1")
    assert first_bad(chat.verify, anchor) == redaction.event_id
    later = chat.verify(anchor, accept=[redaction.event_id])
    assert alice.verify({"a": anchor}, {"a": [redaction.event_id]}) == {"a": chat.verify(later)}

    sql(url, UPDATE.format("body = ?", 3), json.dumps(user("forged")))
    assert first_bad(chat.verify, later) == 3
    sql(url, UPDATE.format("body = ?, salt = ?, digest = NULL", 3), original.body, original.salt)
    assert first_bad(chat.verify, later) == 3


def test_a_fork_checks_the_events_that_it_shares(url, chat):
    before, after = chat.fork("before", at=2), chat.fork("after", at=4)
    sql(url, UPDATE.format("body = ?", 3), json.dumps(reply("forged")))
    assert before.verify().startswith("2:")
    assert first_bad(after.verify) == 3


def test_malformed_arguments_are_refused(alice, chat):
    for call in (lambda: chat.verify("6"), lambda: chat.verify(None, 7), lambda: alice.verify(chat.verify())):
        with pytest.raises(InputError):
            call()
