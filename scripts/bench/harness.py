"""Fresh databases, interleaved timing, and tables."""

import contextlib
import gc
import inspect
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from scripts.postgres import Postgres
from store import Conversation, Policy

#: So large a window that nothing is compacted unless the benchmark asks.
ROOMY = Policy(context_window=10_000_000)


@contextlib.contextmanager
def databases(kind: str) -> Iterator[Callable[[], str]]:
    """Gives a function that makes an empty database: a file's path, or a URL on a server with default durability."""
    if kind == "postgres":
        with Postgres() as server:
            yield server.new_database
    else:
        with tempfile.TemporaryDirectory() as folder:
            numbers = count()
            yield lambda: f"{folder}/{next(numbers)}.db"


async def medians(
    work: Mapping[str, Callable[[], Any]],
    rounds: int,
    calls: int,
    between: Callable[[], Any] | None = None,
    mean: bool = False,
) -> dict[str, float]:
    """Median seconds a call. The contenders take turns, so that whatever else the machine does falls on all alike."""
    samples: dict[str, list[float]] = {name: [] for name in work}
    # Otherwise a full collection of every peer's modules, a fifth of a second, falls on the same contender each round.
    gc.collect()
    gc.freeze()
    for _ in range(rounds):
        if between:
            between()
        for name, call in work.items():
            gc.collect(1)
            deadline = time.perf_counter() + 0.25
            for _ in range(calls):
                start = time.perf_counter()
                if inspect.iscoroutine(result := call()):
                    result = await result
                del result  # freeing what a call returned is part of its cost
                samples[name].append(time.perf_counter() - start)
                if start > deadline:
                    break
    return {name: (statistics.mean if mean else statistics.median)(found) for name, found in samples.items()}


def leave(chat: Conversation, messages: int) -> None:
    """Compacts all but about this many messages."""
    live = chat.filter_compacted()
    if len(live) > messages + 2:
        chat.compact(tail_start_id=live[-messages].id)


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def ms(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 1 else f"{seconds:.2f} s"
