"""The `convstore` command. Its modules import the library inside their functions, so that `--help` is quick."""

from store.cli import browse, database, demo, erasure, exporting, importing, prompts, replay, revise, verify
from store.cli.program import Program

main = Program(
    "convstore",
    help="An append-only conversation store for LLM agents.",
    sections={
        "Start here": [demo.demo],
        "In and out": [importing.import_, importing.append, exporting.export, exporting.report],
        "Look": [browse.ls, browse.log, browse.stats, browse.usage, browse.search, browse.follow],
        "The prompt": [prompts.prompt, prompts.compact, prompts.prune, prompts.simulate],
        "Revise": [revise.fork, revise.rewind, revise.undo, revise.pin, revise.unpin],
        "Audit": [replay.replay, verify.verify],
        "Remove": [erasure.redact, erasure.delete, erasure.erase],
        "Administer": [database.db],
    },
)
