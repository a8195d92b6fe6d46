"""Commands that show the prompt or make it smaller."""

import dataclasses
from typing import TYPE_CHECKING

import click

import store
from store.cli.files import transcript
from store.cli.options import EVENT, PROVIDERS, SOURCES, Scope, Settings, exclusive, json_option, scoped, with_policy
from store.cli.revise import announce
from store.cli.terminal import counted, emit, emit_request, note, say, table

if TYPE_CHECKING:
    from store import Conversation, Event
    from store.simulate import Simulation

_MISSES_SHOWN = 10


@click.command()
@click.argument("id")
@click.option("--format", type=click.Choice(PROVIDERS), help="Default: the conversation's own.")
@click.option("--at", metavar="N", type=EVENT, help="As it stood after event N.")
@click.option("--prepare", is_flag=True, help="First prune and compact if that is due, as before a model call.")
@with_policy
@scoped()
def prompt(scope: Scope, settings: Settings, id: str, format: str | None, at: int | None, prepare: bool) -> None:
    """Print the request that the model would get, as JSON.

    Nothing is written without --prepare.
    """
    exclusive(at=at, prepare=prepare)
    chat = scope.chat(id, settings)
    emit_request(chat.prepare(format) if prepare else chat.prompt(format, at))


@click.command()
@click.argument("id")
@click.option("--instructions", metavar="TEXT", help="What a model's summary should attend to.")
@click.option("--tail-start-id", metavar="N", type=EVENT, help="The first event to keep verbatim.")
@click.option("--summarizer", type=click.Choice(["offline", "anthropic"]), help="Default: offline.")
@json_option
@with_policy
@scoped()
def compact(
    scope: Scope, settings: Settings, id: str, instructions: str | None, tail_start_id: int | None, as_json: bool
) -> None:
    """Fold everything before the tail into a summary."""
    chat = scope.chat(id, settings)
    event = chat.compact(instructions, tail_start_id)
    _outcome(chat, event, as_json, "Nothing to compact: the whole prompt is within the tail.")
    if event and instructions and event.data["summarizer"] == "offline":
        note("The instructions were recorded, but only a model can follow them. See --summarizer.")


@click.command()
@click.argument("id")
@json_option
@with_policy
@scoped()
def prune(scope: Scope, settings: Settings, id: str, as_json: bool) -> None:
    """Clear all but the newest tool outputs from the prompt."""
    chat = scope.chat(id, settings)
    policy = chat.policy()
    nothing = (
        f"Nothing to prune: beyond the newest {policy.prune_protect:,} tokens of tool output, "
        f"less than {policy.prune_minimum:,} would be saved."
    )
    _outcome(chat, chat.prune(), as_json, nothing)


def _outcome(chat: "Conversation", event: "Event | None", as_json: bool, nothing: str) -> None:
    if event:
        announce(event, as_json, f" The prompt went from {event.data['tokens']:,} to {chat.prompt().tokens:,} tokens.")
    else:
        (note if as_json else say)(nothing)


@click.command()
@click.argument("file")
@click.option("--format", type=click.Choice(SOURCES[:-1]), metavar="FORMAT", help="As for import.")
@json_option
@with_policy
def simulate(settings: Settings, file: str, format: str | None, as_json: bool) -> None:
    """Try a policy on a transcript, storing nothing.

    It prints the prompts' sizes, the prunes and compactions, the cost, and the names that a tool call used when its
    prompt no longer held them.
    """
    from store.simulate import simulate

    policy = settings.over(store.Policy())
    with transcript(file, format) as records:
        runs = simulate(records, policy)
    if as_json:
        return emit(map(dataclasses.asdict, runs))
    for n, run in enumerate(runs):
        if n:
            say()
        _simulated(run)
    return None


def _simulated(run: "Simulation") -> None:
    say(f"{run.conversation}: {counted(run.steps, 'model call')}, a budget of {run.budget:,} tokens", bold=True)
    if not run.sizes and not run.overflows:
        return
    sizes = run.sizes or [0]
    cuts = (counted(run.prunes, "prune"), counted(run.summaries, "summary"), counted(run.trims, "trim"))
    share = f", {run.cost / run.raw_cost:.0%} of the {run.raw_cost:,.0f} with nothing removed" if run.raw_cost else ""
    rows = [
        ("Prompt size", f"{sum(sizes) // len(sizes):,} tokens on average, {max(sizes):,} at most"),
        ("Over time", _sparkline(sizes)),
        ("Made room", ", ".join(cuts)),
        ("Did not fit", counted(run.overflows, "prompt")),
        ("Cost", f"{run.cost:,.0f} input tokens as billed with caching{share}"),
        ("Requests kept", f"{run.requests_kept:,} of {run.requests:,}, summed over the calls"),
        ("Names missed", f"{len(run.missed):,} of {run.names_needed:,}"),
        *(("", f"call {step}: {name:.100}") for step, name in run.missed[:_MISSES_SHOWN]),
    ]
    table(("", ""), rows)


def _sparkline(sizes: list[int], columns: int = 60) -> str:
    each, top = -(-len(sizes) // columns), max(sizes) or 1
    return "".join("▁▂▃▄▅▆▇█"[7 * max(sizes[n : n + each]) // top] for n in range(0, len(sizes), each))
