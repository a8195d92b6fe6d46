"""What the tests of the tool-loop adapters share."""

import json
import subprocess
import sys
from pathlib import Path

from store import Policy

TASK = "Audit every file in the archive, and never touch vault-7."
WINDOW = 32_000
POLICY = Policy(context_window=WINDOW)


def contents(path):
    return f"{path}: " + "the quick brown fox jumps over the lazy dog. " * 25


def messages(chat):
    return [event for event in chat.events() if event.kind == "message"]


def kinds(chat):
    return [event.kind for event in chat.events()]


def assert_replays(chat, requests, *keys):
    replies = [event for event in chat.events() if "prompt" in event.data]
    assert len(replies) == len(requests)
    for reply, request in zip(replies, requests, strict=True):
        prompt = chat.replay(reply.id)
        assert prompt.exact
        assert [prompt.get(key) for key in keys] == [request.get(key) for key in keys]


def assert_stored_once(chat, count):
    texts = [json.dumps(event.message) for event in messages(chat)]
    assert len(texts) == len(set(texts)) == count


def assert_continues_from_the_summary(chat, request):
    summary = [event for event in chat.events() if event.summary][-1]
    assert json.dumps(summary.message["content"])[1:-1] in json.dumps(request)


def in_a_new_process(function, *arguments):
    program = f"from {function.__module__} import {function.__name__} as f; f(*{arguments!r})"
    subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2], check=True)
