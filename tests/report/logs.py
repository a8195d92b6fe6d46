"""Logs to report on, and a reader of what a page holds."""

import io
import json
import re
import sqlite3
from contextlib import closing

from store import Policy, records, report
from store.strategies import SlidingWindow
from tests.builders import calls, prose, reply, result, system, tool_step, user

SMALL = Policy(context_window=8_000, prune_protect=400, prune_minimum=100)
TOOLS = [{"name": "read", "description": "Reads a file.", "input_schema": {"type": "object"}}]


def html(chat):
    file = io.StringIO()
    report.write(chat, file)
    return file.getvalue()


def data(chat):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', html(chat))[1])


def paid(text, tokens, cached=0):
    usage = {"input_tokens": tokens - cached, "cache_read_input_tokens": cached, "output_tokens": 10}
    return reply(text) | {"model": "small", "usage": usage}


def turn(chat, name, format="anthropic", words=300):
    chat.append([user(f"Please read {name}."), *tool_step(name, f"{name} says {prose(words)}", format)])
    prompt = chat.prepare()
    chat.append(reply(f"I have read {name}."), prompt=prompt)


def eventful(owner, format="anthropic"):
    """A conversation with every kind of event that changes a prompt."""
    chat = owner.conversation("eventful", format, SMALL)
    chat.configure("You read files.", TOOLS)
    chat.append(system("Be brief."))
    chat.append(user("Never delete anything."), pin=True)
    for name in ("apples", "pears", "plums"):
        turn(chat, name, format)
    pruned = chat.prune()
    turn(chat, "limes", format)
    first = chat.compact()
    pinned = chat.pin(5)
    turn(chat, "dates", format)
    chat.undo(first.id)
    chat.unpin(5)
    chat.undo(pruned.id)
    chat.append([*calls("lost", format=format), user("Forget that call."), reply("")])
    chat.compact()
    farthest = chat.head()
    chat.rewind(pinned.id)
    turn(chat, "melons", format, words=9_000)
    chat.rewind(farthest)
    chat.configure("You read files, slowly.")
    owner.redact("pears says")
    narrow = owner.conversation("eventful", format, SMALL.replace(strategy=SlidingWindow(2)))
    for name in ("figs", "kiwis", "olives"):
        turn(narrow, name, format, words=2_000)
    chat.append([*calls("one", "two", format=format), result("one", format=format)])
    return chat


def long(owner, messages, every=None, mark="summary"):
    """Turns of four messages, with a summary, prune or new system prompt after every so many."""
    name = f"{mark}-{messages}-{every}"

    def source():
        yield records.Start(name, "anthropic")
        for n in range(messages // 4):
            for message in (user(f"Task {n}."), *tool_step(f"c{n}", f"{n} {prose(150)}"), reply(f"Did {n}.")):
                yield records.Message(conversation=name, message=message)
            if every and n % every == every - 1:
                yield {
                    "summary": records.Summary(conversation=name, text=f"Tasks up to {n} are done."),
                    "prune": records.Prune(conversation=name, calls=[f"c{n - back}" for back in range(every)]),
                    "config": records.Config(conversation=name, system=f"It is day {n}.", tools=TOOLS),
                }[mark]

    owner.load(source())
    return owner.conversation(name)


def tamper(path, change):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            connection.execute(f"DROP TRIGGER {name}")
        connection.execute(change)
