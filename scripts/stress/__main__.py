"""Puts the store under load and faults, on databases that it starts itself, and fails if a promise is broken."""

import argparse
import contextlib
import functools
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import count

import psycopg

from scripts.postgres import PgBouncer, Postgres, ServerError
from scripts.stress import crowd, kills, steps
from scripts.stress.processes import StressError

PARTS = ("crowd", "restarts", "kills")


@contextlib.contextmanager
def databases(kind: str, short: bool) -> Iterator[tuple[Callable[[], str], Postgres | None]]:
    """A maker of empty databases, and their server."""
    if kind == "sqlite":
        with tempfile.TemporaryDirectory(prefix="convstore-stress-") as folder:
            yield (f"sqlite:///{folder}/{n}.db" for n in count()).__next__, None
    else:
        with (
            Postgres(fast=short) as server,
            PgBouncer(server) if kind == "pgbouncer" else contextlib.nullcontext(server) as front,
        ):
            yield front.new_database, server


def upsets(server: Postgres) -> list[Callable[[], object]]:
    def drop_connections() -> None:
        with psycopg.connect(server.url, autocommit=True) as connection:
            connection.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname <> 'postgres'")

    return [drop_connections, server.restart, functools.partial(server.restart, "immediate")]


def results(part: str, new: Callable[[], str], server: Postgres | None, short: bool) -> Iterator[str]:
    if part == "crowd":
        yield crowd.run(new(), *((16, 1) if short else (16, 30, 200)))
    elif part == "restarts" and server:
        writers, outages = (3, 3) if short else (16, 12)
        yield f"{outages} outages: " + crowd.run(new(), writers, outages, upsets=upsets(server))
    elif part == "kills":
        yield kills.run(new(), 5 if short else 200)
    elif part == "steps":
        clock = functools.partial(steps.server_seconds, server.data) if server and sys.platform == "linux" else float
        for name, cached in (("warm", True), ("no cache", False)):
            yield f"{name}: " + steps.run(new(), 20 if short else 5_000, cached, clock)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.stress", description=__doc__)
    parser.add_argument(
        "part", nargs="?", choices=(*PARTS, "steps"), help="default: all but steps, which measures cost"
    )
    parser.add_argument(
        "--db", choices=("sqlite", "postgres", "pgbouncer"), action="append", help="default: the first two"
    )
    parser.add_argument("--short", action="store_true", help="a few seconds of each")
    options = parser.parse_args()
    try:
        for kind in options.db or ("sqlite", "postgres"):
            with databases(kind, options.short) as (new, server):
                for part in [options.part] if options.part else PARTS:
                    started = time.monotonic()
                    for result in results(part, new, server, options.short):
                        print(f"ok {kind} {part}, {time.monotonic() - started:.0f} s: {result}", flush=True)
    except (StressError, ServerError) as error:
        sys.exit(f"FAILED on {kind}: {error}")


main()
