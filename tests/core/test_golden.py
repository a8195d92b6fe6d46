"""Replies recorded by an earlier version must replay exactly.

If this fails, a change has altered what old logs render as: undo it. Only before a first release may the archive be
made again, with `python -m tests.core.test_golden`.
"""

import random
import tempfile
from pathlib import Path

from store import Policy, Store
from store.strategies import TokenBudget
from tests.builders import FORMATS, calls, kinds, prose, reply, result, system, text, tool_step, user
from tests.core.untidy import IMAGES, SHAPES, THINKING, said

ARCHIVE = Path(__file__).with_name("golden.jsonl")


def test_archived_replies_replay_exactly_and_the_chain_holds(alice):
    with ARCHIVE.open(encoding="utf-8", newline="\n") as lines:
        alice.restore(lines)
    chat = alice.conversation("golden")
    replies = [event for event in chat.events() if "prompt" in event.data]
    assert {event.data["prompt"]["format"] for event in replies} == set(FORMATS)
    assert {"config", "interrupt", "continue", "prune", "summary", "trim", "pin", "undo", "rewind"} <= set(kinds(chat))
    assert "clipped" in text(chat.prompt())
    assert [event.id for event in replies if not chat.replay(event.id).exact] == []
    chat.verify()


def record(owner):
    def answer(**settings):
        handle = owner.conversation("golden", policy=Policy(**settings))
        for format in FORMATS:
            handle.step(lambda _: reply(), format=format)

    rng = random.Random(1)
    chat = owner.conversation("golden", policy=Policy(prune_protect=0, prune_minimum=0))
    chat.configure("Be brief.", [{"name": "read", "description": "Reads.", "input_schema": {"type": "object"}}])
    chat.append([reply("Hello."), user("Half \ud83d, and \0."), reply([]), *tool_step("c0", prose(150))])
    for format in FORMATS:
        for n, id in enumerate(["c1", "list_dir:0", ""] * 5):
            shapes = min((SHAPES[format](rng, id) for _ in range(3)), key=lambda made: len(text(made)))
            chat.append(shapes[n : n + 1] and shapes[n], format=format)
        chat.append([user([IMAGES[format]]), result("lost", format=format), system()], format=format)
        chat.append(calls("a", "b", format=format), format=format)
        answer()
    chat.append([user(), reply([THINKING, said("Done.")]), user()])
    answer(cache=True)
    pruned = chat.prune()
    answer()
    chat.undo(pruned.id)
    chat.pin(3)
    summary = chat.compact(tail_start_id=chat.head() - 4)
    answer()
    chat.append([user(), *tool_step("c4", prose(600)), *tool_step("c5")])
    answer(context_window=chat.prompt().tokens, strategy=TokenBudget())
    chat.rewind(summary.id)
    answer()
    chat.append(tool_step("c6", prose(1_500)))
    answer(context_window=2_400)
    return chat


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Store(Path(folder, "store.db")) as db:
        ARCHIVE.write_text("".join(record(db.user("alice")).export()), encoding="utf-8", newline="\n")
