"""A small agent, with and without a server, and ways to look at what it left in the log."""

import base64
import struct

from store import Policy
from store.counters import ESTIMATE
from tests.builders import calls, messages, prose, reply, result, user
from tests.fake_provider import FakeProvider

TASK = "Move every invoice to the new ledger, and tell nobody until Friday."
SMALL = Policy(context_window=4_000)
REWRITES = ("summary", "prune", "trim")


def estimated(request):
    system = request.get("system") or request.get("instructions") or ""
    return ESTIMATE.count_tokens(messages(request)) + ESTIMATE.count_text_tokens(str(system))


def serving(*script, **options):
    """A provider that counts 1.5 tokens for each one that the store estimates."""
    return FakeProvider(*script, count=estimated, **options)


def sender(provider, format="anthropic", client=None):
    if format == "anthropic":
        client = client or provider.anthropic()
        return lambda prompt: client.messages.create(**prompt, model="m", max_tokens=500)
    client = client or provider.openai()
    endpoint = client.chat.completions if format == "openai-chat" else client.responses
    return lambda prompt: endpoint.create(**prompt, model="m")


def work(chat, send, output=lambda n: prose(100), format="anthropic"):
    """Steps until the model calls no tool."""
    n = 0
    while chat.step(send) and (pending := chat.pending_calls()):
        chat.append([result(call.id, output(n), format) for call in pending])
        n += 1


def drive(chat, steps, output=lambda n: prose(100), format="anthropic", arguments=lambda n: None, first=0):
    """A tool loop without a server. Returns the prompts."""
    prompts = []
    for n in range(first, first + steps):
        prompts.append(chat.prepare())
        chat.append(calls(f"c{n}", format=format, arguments=arguments(n)))
        chat.append(result(f"c{n}", output(n), format))
    return prompts


def turns(count, words=100):
    return [m for n in range(count) for m in (user(f"Question {n}: {prose(words)}"), reply(f"Answer {n}."))]


def crowded(owner, policy=SMALL, count=16, **options):
    """A conversation that is past the trigger of `SMALL` and within its budget."""
    chat = owner.conversation("c", policy=policy, **options)
    chat.append([*turns(count), user(TASK)])
    return chat


def of_kind(chat, *kinds):
    return [event for event in chat.events() if event.kind in kinds]


def image(padding=0, side=56):
    png = b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sII", 13, b"IHDR", side, side) + bytes(64 + padding)
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(png).decode()}
    return {"type": "image", "source": source}
