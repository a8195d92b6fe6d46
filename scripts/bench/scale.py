"""Shows that a step and a cold prompt cost the same however much lies behind them, and that memory stays flat."""

import random
import statistics
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

from scripts.bench import workload
from scripts.bench.harness import ROOMY, databases, leave, medians, ms, table
from store import Conversation, Store

FORMAT, STEPS = "anthropic", 20


def _chat(db: Store, id: str = "c") -> Conversation:
    return db.user("alice").conversation(id, FORMAT, ROOMY)


def _grow(db: Store, events: int) -> None:
    """A log with a summary every 1,000 events. The old messages are short, so that a million fit on a small disk."""
    chat = _chat(db)
    old = [{"role": role, "content": f"Message {n}."} for n in range(500) for role in ("user", "assistant")]
    while (head := chat.head()) < events - 1_000:
        chat.append(old)
        chat.compact(tail_start_id=head + len(old) - 1)
    # The same recent past for all, so that the prompts are of one size.
    chat.append(workload.messages(1_000, FORMAT))
    leave(chat, 200)


def _crowd(db: Store, number: int) -> None:
    batch = workload.messages(19, FORMAT)
    for n in range(number):
        db.user(f"user {n % 100}" if n % 2 else "alice").conversation(f"other {n}", FORMAT).append(batch)


def _deep_fork(db: Store) -> str:
    """Ten forks, each of which holds a part of the final prompt."""
    chat, stream = _chat(db), workload.messages(1_200, FORMAT)
    chat.append(stream[:800])
    for depth in range(10):
        chat = chat.fork(f"fork {depth}")
        chat.append(stream[800 + depth * 20 : 820 + depth * 20])
    leave(chat, 200)
    return chat.id


def _peak(work: Callable[[], Any]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _step(db: Store, id: str, rng: random.Random) -> Callable[[], Any]:
    batches = iter([workload.tool_step(rng, FORMAT) for _ in range(2_000)])

    def step() -> Any:
        chat = _chat(db, id)
        chat.append(next(batches))
        return chat.prepare()

    return step


async def run(kind: str, rounds: int, events: int, conversations: int) -> None:
    with databases(kind) as fresh:
        crowded = f"among {conversations:,} conversations"
        urls = {name: fresh() for name in ("1,000 events", f"{events:,} events", crowded, "a fork ten deep")}
        stores = {name: Store(url) for name, url in urls.items()}
        ids = dict.fromkeys(urls, "c") | {"a fork ten deep": _deep_fork(stores["a fork ten deep"])}
        _crowd(stores[crowded], conversations)
        for name, size in (("1,000 events", 1_000), (f"{events:,} events", events), (crowded, 1_000)):
            _grow(stores[name], size)

        prompts = {name: _chat(Store(url, cache_bytes=0), ids[name]).prompt for name, url in urls.items()}
        cold = await medians(prompts, rounds, 30)
        memory = {name: _peak(prompt) for name, prompt in prompts.items()}

        def reset() -> None:
            for name, db in stores.items():
                leave(_chat(db, ids[name]), 200 - STEPS)
                _chat(db, ids[name]).prepare()

        steps = await medians(
            {n: _step(db, ids[n], random.Random(1)) for n, db in stores.items()}, rounds, STEPS, reset
        )
        base = "1,000 events"
        rows = [
            [n, *(f"{ms(t[n])} ({t[n] / t[base]:.2f}x)" for t in (steps, cold)), f"{memory[n] / memory[base]:.2f}x"]
            for n in urls
        ]
        table(f"{kind}, a prompt of 200 messages", ["The log", "Step", "Cold prompt", "Its peak memory"], rows)
        await _long_prompt(fresh(), rounds)
        _with_upkeep(fresh())
        _served_in_turn(urls[crowded], conversations)


async def _long_prompt(url: str, rounds: int) -> None:
    db, steps = Store(url), {}
    for size in (200, 2_000):
        _chat(db, str(size)).append(workload.messages(size - 1, FORMAT))
        steps[f"{size:,}"] = _step(db, str(size), random.Random(1))
    warm = await medians(steps, rounds, 3)
    uncached = Store(url, cache_bytes=0)
    cold = await medians({name: _chat(uncached, name.replace(",", "")).prepare for name in steps}, rounds, 3)
    table(
        "By the prompt's length",
        ["Messages", "Warm step", "Cold `prepare()`"],
        [[n, ms(warm[n]), ms(cold[n])] for n in steps],
    )


def _with_upkeep(url: str) -> None:
    """The other tables time steps between compactions. This one lets the default policy act."""
    chat, times = Store(url).user("alice").conversation("c", FORMAT), []
    stream = workload.messages(4_000, FORMAT)
    chat.append(stream[0])
    for n in range(1, len(stream) - 1, 2):
        start = time.perf_counter()
        chat.append(stream[n : n + 2])
        chat.prepare()
        times.append(time.perf_counter() - start)
    acted = sum(event.kind in ("prune", "summary") for event in chat.events())
    row = [len(times), acted, ms(statistics.median(times)), ms(statistics.mean(times)), ms(max(times))]
    table("Under the default policy", ["Steps", "Prunes and summaries", "Median", "Mean", "Slowest"], [row])


def _served_in_turn(url: str, conversations: int) -> None:
    limit = 16 * 2**20
    db, rows = Store(url, cache_bytes=limit), []
    tracemalloc.start()
    for n in range(conversations):
        db.user(f"user {n % 100}" if n % 2 else "alice").conversation(f"other {n}").prepare()
        if (n + 1) % (conversations // 4) == 0:
            rows.append([f"{n + 1:,}", f"{tracemalloc.get_traced_memory()[0] / 2**20:.1f} MB"])
    tracemalloc.stop()
    table(f"With a cache of {limit >> 20} MB", ["Conversations served", "Memory held"], rows)
