"""What the default policy's summaries keep of conversations that are very short, or have very many turns."""

import pytest

from store import Policy, Store
from store.counters import NAMED
from tests import shared
from tests.builders import calls, prose, reply, result, text, user


@pytest.fixture
def owner(sqlite_url):
    with Store(sqlite_url) as db:
        yield db.user("alice")


def summary_of(owner, history):
    chat = owner.conversation("c", policy=Policy(tail_turns=1))
    chat.append([*history, user()])
    return chat.compact().message["content"]


def test_a_short_summary_says_that_the_request_was_done(owner):
    said = summary_of(owner, [user("Rename the config file to settings.toml"), reply("Done, I renamed it.")])
    assert "settings.toml" in said and "Done, I renamed it." in said


def test_a_short_summary_keeps_an_unresolved_error(owner):
    said = summary_of(
        owner,
        [
            user("Fix the login bug in auth/session.py for ticket TCK-4821"),
            *calls("a", arguments={"path": "auth/session.py"}),
            result("a", "def refresh_token(): pass"),
            *calls("b", name="bash", arguments={"command": "pytest tests/test_auth.py"}),
            result("b", "ModuleNotFoundError: No module named jwt_helper"),
            reply("I fixed the expiry check."),
        ],
    )
    assert "No module named jwt_helper" in said and "TCK-4821" in said


def test_the_notes_grow_to_keep_hundreds_of_requests_and_no_further(owner):
    chat = owner.conversation("c", policy=Policy(context_window=64_000))
    asked = [f"Request {n}: {prose(15)}" for n in range(900)]
    for start in range(0, len(asked), 100):
        chat.append([m for request in asked[start : start + 100] for m in (user(request), reply(prose(100)))])
        chat.compact()
        if start == 200:
            shown = text(chat.prompt())
            assert all(request in shown for request in asked[:300])
    assert chat.prompt().tokens < 12_500
    assert asked[0] in text(chat.prompt())


@shared.needs_shared
def test_tiktoken_counts_the_whole_template_around_each_message(monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(shared.SHARED / "tiktoken"))
    assert NAMED["tiktoken"].count_tokens([user("Hello")] * 100) == 600
