"""Runs the benchmarks on throwaway databases and prints Markdown tables. Needs the `bench` extra."""

import argparse
import asyncio
import platform
import sqlite3

from scripts.bench import compare, features, scale


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.bench", description=__doc__)
    parser.add_argument("suite", nargs="?", choices=("compare", "scale", "features"), default="compare")
    parser.add_argument("--db", choices=("sqlite", "postgres"), action="append", help="default: both")
    parser.add_argument("--format", default="openai-responses", help="of the messages, for compare")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--events", type=int, default=1_000_000, help="the longest log, for scale")
    parser.add_argument("--conversations", type=int, default=10_000, help="for scale")
    options = parser.parse_args()
    print(f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, {platform.machine()}")
    for kind in options.db or ("sqlite", "postgres"):
        if options.suite == "compare":
            asyncio.run(compare.run(kind, options.format, options.rounds))
        elif options.suite == "scale":
            asyncio.run(scale.run(kind, options.rounds, options.events, options.conversations))
        else:
            asyncio.run(features.run(kind))


main()
