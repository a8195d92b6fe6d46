"""convstore beside its peers and a bare table, on a log of 10,000 messages and a prompt of about 200."""

import inspect
import os
import random
import sqlite3
from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any

import psycopg

from scripts.bench import peers, workload
from scripts.bench.harness import databases, leave, medians, ms, table
from scripts.bench.peers import WINDOW, Contender, Ours

LOG, BULK, STEPS = 10_000, 1_000, 20


def _disk(url: str) -> int:
    if "://" not in url:
        sqlite3.connect(url).execute("PRAGMA wal_checkpoint(TRUNCATE)").connection.close()
        return os.path.getsize(url)
    with psycopg.connect(url) as connection:
        sizes = connection.execute("SELECT pg_total_relation_size(relid) FROM pg_stat_user_tables")
        return sum(size for (size,) in sizes)


async def _filled(contender: Contender, log: list[workload.Message]) -> Contender:
    for start in range(0, len(log), BULK):
        if inspect.iscoroutine(done := contender.append(log[start : start + BULK])):
            await done
    return contender


async def run(kind: str, format: str, rounds: int) -> None:
    with databases(kind) as fresh:
        log, rivals = workload.messages(LOG, format), peers.peers(kind)
        classes = {"convstore": Ours, "floor": peers.Floor, **rivals}
        everyone = {name: await _filled(made(fresh(), format), log) for name, made in classes.items()}
        disk = {name: _disk(each.url) / workload.payload(log) for name, each in everyone.items() if name != "LangGraph"}
        ours: Any = everyone["convstore"]
        results: dict[str, dict[str, float]] = {}

        def each(call: str, feed: Callable[[], Any] | None = None, without: str = "") -> dict[str, Callable[[], Any]]:
            """Every contender is fed the same messages."""
            calls = {name: getattr(c, call) for name, c in everyone.items() if getattr(c, call) and name != without}
            return {name: partial(_fed, call, feed()) if feed else call for name, call in calls.items()}

        results["Read the whole history"] = await medians(each("history"), rounds, 1)
        leave(ours.chat(ours.db), WINDOW)
        cold = each("recent") | {"prepare": lambda: ours.chat(ours.uncached).prepare()}
        ours.append([{"role": "user", "content": "Go on."}])
        results["Prompt, cold cache"] = await medians(cold, rounds, 30)

        twins = {"async": peers.OursAsync} | ({"adapter": peers.OursSession} if format == "openai-responses" else {})
        extra: dict[str, Any] = {name: await _filled(made(fresh(), format), log) for name, made in twins.items()}
        rng = random.Random(1)
        batches = [workload.tool_step(rng, format) for _ in range(rounds * STEPS)]

        def reset() -> None:
            """The steps of a round take the prompt from 180 messages to 220."""
            for one in (ours, *extra.values()):
                leave(one.chat(one.db), WINDOW - STEPS)
                one.chat(one.db).prepare()

        steps = each("step", lambda: cycle(batches)) | {
            n: partial(_fed, c.step, cycle(batches)) for n, c in extra.items()
        }
        results["Step"] = await medians(steps, rounds, STEPS, reset)
        results["Append one"] = await medians(each("append", lambda: ([m] for m in cycle(log))), rounds, 50)
        bulk = each("append", lambda: cycle([log[:BULK], log[BULK : 2 * BULK]]), without="LangGraph")
        # A checkpoint falls on every second or third batch, so a median would hide it or show only it.
        results[f"Append {BULK:,} at once"] = await medians(bulk, rounds * 2, 1, mean=True)
        _report(f"{kind}, {format} messages of {workload.payload(log) // LOG:,} bytes", results, list(rivals), disk)


def _fed(call: Callable[[Any], Any], batches: Any) -> Any:
    return call(next(batches))


def _report(title: str, results: dict[str, dict[str, float]], rivals: list[str], disk: dict[str, float]) -> None:
    labels = {
        "convstore": "",
        "async": ", `AsyncStore`",
        "adapter": ", Agents adapter",
        "prepare": ", with `prepare()`",
    }
    rows: list[list[object]] = []
    for operation, times in results.items():
        fastest = min(times[name] for name in rivals if name in times)
        for name, label in labels.items():
            if name in times:
                others = [ms(times[peer]) if peer in times else "" for peer in ("floor", *rivals)]
                rows.append([operation + label, f"**{fastest / times[name]:.2f}x**", ms(times[name]), *others])
    rows.append(
        ["Disk per payload byte", "", *(f"{disk[n]:.2f}" if n in disk else "" for n in ("convstore", "floor", *rivals))]
    )
    table(title, ["Operation", "Against the fastest peer", "convstore", "Floor", *rivals], rows)
