import pytest

from store import ConflictError
from store.records import Config, Message, Start

START = Start("c", "anthropic")


def test_a_source_with_another_system_prompt_is_another_file(alice):
    alice.load([START, Config(conversation="c", system="A")])
    assert alice.load([START, Config(conversation="c", system="A")])[0].known == 1
    with pytest.raises(ConflictError, match="another file"):
        alice.load([START, Config(conversation="c", system="B")])


def test_a_reply_that_was_loaded_unfinished_is_paid_for_once(alice):
    for text, unfinished in (("Half", True), ("Half and more", False)):
        message, usage = {"role": "assistant", "content": text}, {"input_tokens": 50, "output_tokens": len(text)}
        alice.load([START, Message(conversation="c", message=message, model="m", usage=usage, unfinished=unfinished)])
    assert [(u.calls, u.input_tokens, u.output_tokens) for u in alice.usage(["model"])] == [(1, 50, 13)]


def test_an_older_copy_that_stops_inside_a_reply_adds_nothing(alice):
    def load(*texts, unfinished=False):
        message = {"role": "assistant", "content": [{"type": "text", "text": text} for text in texts]}
        return alice.load([START, Message(conversation="c", message=message, unfinished=unfinished)])[0]

    load("One", "Two", unfinished=True)
    assert not load("One", unfinished=True).added
    load("One", "Two", "Three")
    assert not load("One", unfinished=True).added
    with pytest.raises(ConflictError, match="another file"):
        load("Other", unfinished=True)


def test_usage_that_is_reported_after_its_reply_was_loaded_counts_once(alice):
    reply = {"conversation": "c", "message": {"role": "assistant", "content": "Done"}, "model": "m"}
    alice.load([START, Message(**reply, unfinished=True)])
    chat = alice.conversation("c")
    before = dict(chat.prompt())
    for _ in range(2):
        alice.load([START, Message(**reply, usage={"input_tokens": 50, "output_tokens": 4})])
    assert [(u.model, u.calls, u.input_tokens) for u in alice.usage(["model"])] == [("m", 1, 50)]
    assert [event.kind for event in chat.events()] == ["message", "usage"]
    assert dict(chat.prompt()) == before
