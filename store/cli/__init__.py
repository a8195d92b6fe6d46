"""The `convstore` command. Its modules import the library inside their functions, so that `--help` is quick."""

from store.cli import demo
from store.cli.program import Program

main = Program(
    "convstore",
    help="An append-only conversation store for LLM agents.",
    sections={
        "Start here": [demo.demo],
    },
)
