"""What one step of an agent costs: a tool's result is appended, a prompt prepared and the reply recorded."""

import os
import random
import time
from collections.abc import Callable
from pathlib import Path

from scripts.bench import workload
from store import Store
from store.db.link import Link
from store.db.schema import metadata

_CONVERSATIONS = 10


def server_seconds(data: Path) -> float:
    """The CPU time of a local Postgres and all its processes, living or dead. Linux only."""
    main, ticks = (data / "postmaster.pid").read_text().split()[0], 0
    for pid in (main, *Path(f"/proc/{main}/task/{main}/children").read_text().split()):
        ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def run(url: str, steps: int, cached: bool, server: Callable[[], float] = float) -> str:
    """The default policy, so pruning and compaction are part of the price. Each step makes new handles."""
    rng = random.Random(0)
    script = [workload.tool_step(rng, "anthropic") for _ in range(steps + _CONVERSATIONS)]
    with Store(url) if cached else Store(url, cache_bytes=0) as db:
        for n in range(_CONVERSATIONS):
            db.user(f"user {n}").conversation("work").append([{"role": "user", "content": "Go."}, script[n][0]])
        before = time.perf_counter(), time.process_time(), server()
        for n in range(steps):
            chat = db.user(f"user {n % _CONVERSATIONS}").conversation("work")
            chat.append(script[n][1])
            chat.step(lambda _: script[n + _CONVERSATIONS][0])  # noqa: B023
        wall, own, servers = (
            b - a for a, b in zip(before, (time.perf_counter(), time.process_time(), server()), strict=True)
        )
        payload = sum(info.size for _, id in db.users() for info in db.user(id).conversations())
        disk = db._runtime.database.read(disk_bytes)
    return (
        f"{steps / own:,.0f} steps a second per core of the application"
        + (f", {steps / servers:,.0f} per core of the server" if servers else "")
        + f"; {wall / steps * 1000:.2f} ms each, with its two commits; "
        f"{payload / steps / 1000:.1f} KB of JSON and {disk / steps / 1000:.1f} KB of disk each"
    )


def disk_bytes(link: Link) -> int:
    """Of the tables and their indexes, without the write-ahead log."""
    if link.database.kind == "sqlite":
        return int(link.value("PRAGMA page_count") * link.value("PRAGMA page_size"))
    return sum(link.value("SELECT pg_total_relation_size($1::regclass)", table) for table in metadata.tables)
