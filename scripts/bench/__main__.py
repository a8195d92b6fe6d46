"""Runs the benchmarks on throwaway databases and prints Markdown tables. Needs the `bench` extra."""

import argparse
import asyncio
import platform
import sqlite3

from scripts.bench import audit, compare, features, scale


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.bench", description=__doc__)
    parser.add_argument("suite", nargs="?", choices=("compare", "scale", "features", "audit"), default="compare")
    parser.add_argument("--db", choices=("sqlite", "postgres"), action="append", help="default: both")
    parser.add_argument("--format", default="openai-responses", help="of the messages, for compare")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--events", type=int, help="default: 1,000,000 for scale, 100,000 for audit")
    parser.add_argument("--conversations", type=int, default=10_000, help="for scale")
    options = parser.parse_args()
    print(f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, {platform.machine()}")
    for kind in options.db or ("sqlite", "postgres"):
        if options.suite == "compare":
            asyncio.run(compare.run(kind, options.format, options.rounds))
        elif options.suite == "scale":
            asyncio.run(scale.run(kind, options.rounds, options.events or 1_000_000, options.conversations))
        elif options.suite == "audit":
            audit.run(kind, options.events or 100_000)
        else:
            asyncio.run(features.run(kind))


main()
