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
