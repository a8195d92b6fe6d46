import json
import os
from pathlib import Path

from tests.builders import prose, reply, text, tool_step, user


def test_the_demo_fits_one_screen_and_touches_no_real_database(bare, tmp_path, monkeypatch):
    monkeypatch.setenv("CONVSTORE_URL", str(tmp_path / "real.db"))
    output = bare("demo")
    assert len(output.splitlines()) <= 36
    assert all(words in output for words in ("prune ", "compact up to", "72 of 72 prompts", "holds"))
    assert list(tmp_path.iterdir()) == []
    assert not Path(os.environ["XDG_DATA_HOME"]).exists()


def test_a_kept_demo_still_knows_its_first_turn(cli, alice):
    cli("demo")
    chat = alice.conversation("demo")
    assert 2 not in [event.id for event in chat.filter_compacted()]
    assert "ord_48213" in text(chat.prompt())
    assert "Never change billing/ledger.py" in text(chat.prompt())
    assert "exists already" in cli.error("demo")


def test_the_demo_plays_a_file(bare):
    turns = [[user(f"Task {n}"), *tool_step(f"t{n}", prose(600)), reply()] for n in range(9)]
    output = bare("demo", "-", "--context-window", 4000, input=json.dumps([m for turn in turns for m in turn]))
    assert all(words in output for words in ("36 messages", "window of 4,000", "→", "18 of 18 prompts"))


def test_a_demo_that_fails_keeps_nothing(cli, alice):
    assert "message 3" in cli.error("demo", "-", input=json.dumps([user(), reply(), {"role": "robot", "content": "?"}]))
    assert alice.conversations() == []
