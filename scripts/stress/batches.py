"""Numbered batches of messages, and the check that a log holds each of them whole, once and in order."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice

from scripts.stress.processes import require
from store import Conversation, Event, Policy
from store.events import Json
from tests.builders import prose, text, tool_step, user
from tests.fake_provider import anthropic_rules

POLICY = Policy(context_window=16_000)


def secret(writer: int, number: int) -> str:
    return f"sk-{writer:03}x{number:07}-Zq"


def batch(writer: int, number: int) -> list[Json]:
    """Of one, three or eleven messages, since a long batch takes another path into Postgres."""
    made = [user(f"Batch {writer}.{number} has the key {secret(writer, number)} in it.")]
    for step in range((0, 1, 1, 5)[number % 4]):
        made += tool_step(f"call_{writer}_{number}_{step}", prose(150))
    return made


def stored(events: Iterable[Event]) -> Counter[int]:
    """How many batches there are of each writer's."""
    counts: Counter[int] = Counter()
    messages = (event.message for event in events if event.kind == "message")
    for first in messages:
        found = re.search(r"Batch (\d+)\.(\d+) ", text(first))
        require(found, "a message lies outside its batch")
        assert found
        writer, number = map(int, found.groups())
        require(number == counts[writer], f"writer {writer}'s batch {number} is where {counts[writer]} should be")
        expected = batch(writer, number)[1:]
        require(list(islice(messages, len(expected))) == expected, f"batch {writer}.{number} is not whole")
        counts[writer] += 1
    return counts


def check_prompt(chat: Conversation) -> None:
    anthropic_rules.check(chat.prompt(), max_images=100)
