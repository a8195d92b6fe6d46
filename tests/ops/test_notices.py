import dataclasses
import logging

import pytest
from sqlalchemy import make_url

from store import Policy, Store, SummaryError
from tests.builders import prose, tool_step, user


def eventful(db):
    """A prune, a failure and a summary, with the word hunter2 wherever it could leak from."""

    def failing(text):
        raise RuntimeError(text)

    person = db.user("alice", "acme")
    chat = person.conversation("ticket", policy=Policy(context_window=8_000))
    for n in range(6):
        chat.append([user("My hunter2."), *tool_step(f"c{n}", prose(600, "hunter2"))])
    chat.prune()
    with pytest.raises(SummaryError):
        person.conversation("ticket", policy=Policy(context_window=8_000, summarizer=failing)).compact("hunter2")
    chat.compact("hunter2")
    return chat


def test_the_hook_hears_of_each_prune_failure_and_summary_once_it_is_stored(url):
    heard = []

    def hook(notice):
        assert db.user(notice.user, notice.tenant).conversation(notice.conversation).prompt().at == notice.event_id
        heard.append(notice)

    with Store(url, on_event=hook) as db:
        eventful(db)
    assert [(notice.kind, notice.event_id) for notice in heard] == [("prune", 19), ("failure", 20), ("summary", 21)]
    assert all(notice.trigger == "manual" and notice.tokens for notice in heard)
    assert heard[1].reason == "the summariser raised RuntimeError."
    assert "hunter2" not in str([dataclasses.astuple(notice) for notice in heard])


def test_no_logger_at_any_level_sees_content_or_the_password(url, caplog):
    for name in ("", "convstore", "sqlalchemy", "sqlalchemy.engine", "psycopg", "alembic"):
        caplog.set_level(logging.DEBUG, name)
    with Store(url) as db:
        eventful(db)
        db.user("alice", "acme").redact("hunter2")
    ours = [(record.levelname, record.message.split()[0]) for record in caplog.records if record.name == "convstore"]
    assert ours == [("INFO", "prune"), ("WARNING", "failure"), ("INFO", "summary")]
    assert "hunter2" not in caplog.text
    assert (make_url(url).password or "hunter2") not in caplog.text


def test_a_hook_that_raises_stops_nothing(url, caplog):
    def hook(_):
        raise ValueError("hunter2")

    with Store(url, on_event=hook) as db:
        assert eventful(db).head() == 21
    assert caplog.messages.count("the on_event hook raised ValueError") == 3
    assert "hunter2" not in caplog.text
