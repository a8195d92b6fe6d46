import hashlib
import json

import pytest

from store import InputError, NotFoundError, Policy
from tests.audit.tools import in_a_new_process, talk
from tests.builders import FORMATS, calls, kinds, prose, reply, result, text, user

REPLAY = """
import hashlib, json, sys
from store import Store
chat = Store(sys.argv[1]).user("alice").conversation("run")
prompts = (chat.replay(event.id) for event in chat.events() if event.kind == "message" and event.role == "assistant")
print(json.dumps([[p.exact, hashlib.sha256(json.dumps(dict(p)).encode()).hexdigest()] for p in prompts]))
"""


def test_a_new_process_replays_every_prompt_of_a_long_run(url, alice):
    policy = Policy(context_window=8_000, prune_protect=500, prune_minimum=300)
    chat, received = alice.conversation("run", policy=policy), []

    def model(prompt):
        received.append([True, hashlib.sha256(json.dumps(dict(prompt)).encode()).hexdigest()])
        (message,) = calls(f"call_{len(received)}")
        message["content"].insert(0, {"type": "thinking", "thinking": prose(20), "signature": f"s{len(received)}"})
        return message

    for step in range(500):
        if step % 100 == 0:
            tools = [{"name": name, "input_schema": {"type": "object"}} for name in ("read", f"tool_{step}")]
            chat.configure(system=f"You are at step {step}.", tools=tools)
        if step % 25 == 0:
            chat.append(user(f"Now do part {step}."))
        if step == 260:
            chat.undo(max(event.id for event in chat.events() if event.summary))
        chat.step(model)
        chat.append(result(f"call_{step + 1}", prose(300)))

    assert min(map(kinds(chat).count, ("prune", "summary", "config"))) >= 3
    assert in_a_new_process(REPLAY, url) == received


@pytest.mark.parametrize("format", FORMATS)
def test_a_replay_outlives_a_rewind_and_is_the_same_in_a_fork(alice, format):
    chat = talk(alice.conversation("a", format=format), 1)
    chat.append(user("And then?"))
    sent = dict(chat.prepare())
    answer = chat.append([reply("First"), *calls("c1", format=format)] if format == FORMATS[2] else reply())[-1]
    chat.rewind(1)
    for replayed in (chat.replay(answer.id), chat.fork("b").replay(answer.id)):
        assert (dict(replayed), replayed.exact) == (sent, True)


def test_only_prompts_that_showed_the_secret_stop_being_exact(alice):
    chat, replies = alice.conversation("a"), []
    for words in ("Hello", "My key is sk-4417-abcd"):
        chat.append(user(words))
        chat.step(lambda prompt: reply())
        replies.append(chat.head())
    alice.redact("sk-4417-abcd")
    assert [chat.replay(id).exact for id in replies] == [True, False]
    assert "My key is [redacted]" in text(dict(chat.replay(replies[1])))


def test_a_reply_with_no_recorded_prompt_is_not_exact(alice):
    replayed = talk(alice.conversation("a"), 2).replay(4)
    assert (len(replayed["messages"]), replayed.exact) == (3, False)


def test_only_a_reply_can_be_replayed(alice):
    chat = talk(alice.conversation("a"), 1)
    for id, error in ((1, InputError), (0, InputError), (None, InputError), ("2", InputError), (3, NotFoundError)):
        with pytest.raises(error):
            chat.replay(id)
