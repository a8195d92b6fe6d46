"""The promises about the view, on random conversations. CONVSTORE_TEST_EFFORT=50 tries fifty times as many."""

import copy
import random

import pytest

from store import Store, StoreError
from store.events import REWRITES, Event
from store.formats import FORMATS as MODULES
from store.formats.parts import UNTIDY
from store.view import steps
from store.view.render import render
from store.view.scan import Live
from store.view.view import View, filter_compacted
from tests.builders import FORMATS, ids, reply, user
from tests.core import fold, untidy
from tests.core.checks import EFFORT, accepted, accepted_everywhere, extends
from tests.fake_provider.refusals import Refusal


def check_scan(chat):
    events, view = list(chat.events()), chat.filter_compacted()
    assert view == filter_compacted(events)
    boundary, standing, tail = fold.fold(events)
    shown = [event.id for event in view if event.kind == "message"]
    front = shown[: len(shown) - len(tail)]
    assert shown[len(front) :] == tail
    assert len(set(shown)) == len(shown)
    named = boundary.data.get("request", boundary.data.get("order")) if boundary else []
    expected = standing | {id for id in named if type(id) is int and events[id - 1].kind == "message"}
    # A message that was pinned as it was appended brings the rest of its step along.
    companions = {
        event.id
        for step in steps.grouped([event for event in view if event.id in front and event.kind == "message"])
        if standing.intersection(ids(step.events))
        for event in step.events
    }
    assert expected <= set(front) <= expected | companions
    if boundary is None or boundary.summary:
        assert [event.id for event in view if event.summary] == ([boundary.id] if boundary else [])
    assert {event.id for event in view if event.cleared} & set(tail) == fold.cleared(events) & set(tail)


def check_cut(chat, summary):
    """No step was split, and the open turn's request stays."""
    before = chat.filter_compacted(at=summary.id - 1)
    after = ids(chat.filter_compacted(at=summary.id))
    stops = [event.id for event in chat.history() if event.kind == "interrupt"]
    head = [event for event in before if event.id < summary.tail_start_id and event.kind == "message"]
    tail = [event for event in before if event.id >= summary.tail_start_id and event.kind == "message"]
    if head and tail and not any(head[-1].id < id < tail[0].id for id in stops):
        asked = {part.id for part in steps.parts(head[-1]) if part.kind == "call"}
        assert not any(part.kind == "result" and part.id in asked for part in steps.parts(tail[0]))
    if tail and not steps.is_request(tail[0]):
        assert all(event.id in after for event in [event for event in head if steps.is_request(event)][-1:])


def rewritten(chat, since, format):
    for event in chat.events(after=since):
        moved = format == "anthropic" and event.role in ("system", "developer") and event.format != format
        late = "prompt" in event.data and event.data["prompt"]["at"] < event.id - 1  # its thinking is dropped
        if event.kind in REWRITES or moved or late:
            return True
    return False


def wander(url, seed):
    rng = random.Random(seed)
    formats = FORMATS if seed % 4 == 3 else [FORMATS[seed % 4]]
    with Store(url) as warm, Store(url, cache_bytes=0) as cold:
        owner = warm.user(f"user-{seed}")
        chat, prepared = owner.conversation("chat", formats[0], untidy.policy(rng)), {}
        for _ in range(60):
            before, head = chat, chat.head()
            chat, prompt = untidy.act(rng, owner, chat, formats)
            if chat is not before:
                at = chat.info().forked_at
                assert chat.prompt(at=at) == before.prompt(at=at)
                prepared = {}
            elif prompt:
                assert accepted(prompt) and prompt.tokens <= chat.policy().budget
                earlier = prepared.get(prompt.format)
                assert not earlier or rewritten(chat, earlier.at, prompt.format) or extends(prompt, earlier)
                prepared[prompt.format] = prompt
                answer = untidy.batch(rng, prompt.format)
                first = chat.append(answer, format=prompt.format)[0]
                if first.role == "assistant":
                    assert chat.replay(first.id) == prompt and chat.replay(first.id).exact
            for event in chat.events(after=head) if chat is before else ():
                if event.summary:
                    check_cut(chat, event)
            check_scan(chat)
            format = rng.choice(FORMATS)
            cached, fresh = chat.prompt(format), cold.user(owner.id).conversation(chat.id).prompt(format)
            assert (cached, cached.tokens) == (fresh, fresh.tokens)
            accepted(cached)
        accepted_everywhere(chat)
        chat.verify()


@pytest.mark.parametrize("seed", range(16 * EFFORT))
def test_the_view_keeps_its_promises_whatever_is_done(sqlite_url, seed):
    wander(sqlite_url, seed)


def test_and_on_postgres(postgres_url):
    for seed in range(-4 * EFFORT, 0):
        wander(postgres_url, seed)


@pytest.mark.parametrize("format", FORMATS)
def test_the_fast_path_renders_what_repair_would(format):
    module, fast = MODULES[format], 0
    for seed in range(150 * EFFORT):
        rng = random.Random(seed)
        given = [message for _ in range(8) for message in untidy.batch(rng, format)]
        events = [Event(id, "message", module.role(m), format, m, {}) for id, m in enumerate(given, 1)]
        quick, careful = (View(len(events), Live(None, [], events, 0)) for _ in range(2))
        for step in careful.steps:
            fast += not step.flags & UNTIDY
            step.flags |= UNTIDY
        assert render(quick, module).request(quick) == render(careful, module).request(careful), seed
    assert fast > 300


JUNK = (None, True, 0, 1.5, "", " ", "text", "tool_use", "assistant", "user", "tool", [], {}, [None], [{}], ["x"])


def mutate(rng, messages):
    """Drops, replaces or adds one value somewhere."""
    containers = [messages]
    for container in containers:
        values = container.values() if isinstance(container, dict) else container
        containers += [value for value in values if isinstance(value, dict | list) and value]
    container, donor = rng.choice(containers), rng.choice(containers)
    key = rng.choice(list(container) if isinstance(container, dict) else range(len(container)))
    roll = rng.random()
    if roll < 0.3:
        del container[key]
    elif roll < 0.5 and isinstance(container, dict):
        container[rng.choice(["type", "role", "id", "tool_calls", "content", "usage", "custom"])] = rng.choice(JUNK)
    else:
        container[key] = copy.deepcopy(rng.choice([*JUNK, donor, donor]))


@pytest.mark.parametrize("seed", range(6 * EFFORT))
def test_a_damaged_message_is_refused_or_stays_usable(sqlite_url, seed):
    rng, format, stored = random.Random(seed), FORMATS[seed % 3], 0
    with Store(sqlite_url) as db:
        for n in range(100):
            chat = db.user("alice").conversation(str(n), format)
            chat.append(user())
            given = copy.deepcopy(untidy.batch(rng, format))
            mutate(rng, given)
            try:
                chat.append(given)
            except StoreError:
                assert chat.head() == 1
                continue
            stored += 1
            try:
                accepted_everywhere(chat)
            except Refusal as refusal:
                # Block types that the store does not know go to their own provider untouched.
                assert "invalid content type" in refusal.message
                assert all(accepted(chat.prompt(other)) for other in FORMATS if other != format)
            chat.pending_calls()
            chat.append([user(), reply(), user("the needle")])
            chat.prepare()
            chat.compact(tail_start_id=chat.head() + 1)
            accepted_everywhere(chat)
            assert chat.search("needle")
    assert 20 < stored < 100
