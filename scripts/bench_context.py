"""Scores the default policy beside the usual rules and LangChain's, by replaying recorded runs. No model is involved.

    python -m scripts.bench_context SCORER FILE... [--window 64000]

SCORER is a Python file with `score(messages, policy)`, `text`, `tokens`, `CEILING` and the baseline rules. It is kept
apart from this project so that the measure is not ours to bend. FILE is anything that `convstore import` reads.
"""

import argparse
import importlib.util
from collections import Counter, defaultdict
from pathlib import Path
from types import ModuleType
from typing import Any

from store import Policy, Store, records, transcripts

Messages = list[dict[str, Any]]


def load_scorer(path: Path) -> Any:
    spec = importlib.util.spec_from_file_location("scorer", path)
    assert spec and spec.loader
    scorer: ModuleType = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(scorer)
    return scorer


def runs_in(path: Path) -> list[Messages]:
    """Each conversation's raw history in OpenAI's chat form, without the source's own compactions."""
    with path.open("rb") as file, Store(":memory:") as db:
        source = transcripts.read(file, str(path))
        raw: dict[str, Messages] = defaultdict(list)
        kept = [record for record in source.records if isinstance(record, records.Start | records.Message)]
        if source.format == "openai-chat":
            for record in kept:
                raw[record.conversation] += [record.message] if isinstance(record, records.Message) else []
            return list(raw.values())
        user = db.user("benchmark")
        loaded = [each.conversation for each in user.load(kept) if each.added]
        return [user.conversation(id).prompt("openai-chat")["messages"] for id in loaded]


class Ours:
    def __init__(self, db: Store, id: str, policy: Policy) -> None:
        self.chat = db.user("benchmark").conversation(id, "openai-chat", policy)
        self.append = self.chat.append

    def prepare(self) -> Messages:
        return self.chat.prepare()["messages"] if self.chat.head() else []


class LangChain:
    """`trim_messages`, and with `clear` first `ClearToolUsesEdit`, both counting as the scorer does."""

    def __init__(self, scorer: Any, clear: bool) -> None:
        self.scorer, self.clear = scorer, clear
        self.originals: Messages = []
        self.messages: list[Any] = []

    def append(self, message: dict[str, Any]) -> None:
        from langchain_core.messages import convert_to_messages

        [converted] = convert_to_messages([message | {"content": message.get("content") or ""}])
        converted.id = str(len(self.originals))
        self.originals.append(message)
        self.messages.append(converted)

    def _plain(self, message: Any) -> dict[str, Any]:
        original = self.originals[int(message.id)]
        return original | {"content": message.content} if message.type == "tool" else original

    def _count(self, messages: Any) -> int:
        return sum(self.scorer.tokens(self.scorer.text(self._plain(message))) for message in messages)

    def prepare(self) -> Messages:
        from langchain.agents.middleware import ClearToolUsesEdit
        from langchain_core.messages import trim_messages

        messages = list(self.messages)
        if self.clear:
            ClearToolUsesEdit(trigger=self.scorer.CEILING).apply(messages, count_tokens=self._count)
        kept = trim_messages(
            messages,
            max_tokens=self.scorer.CEILING,
            token_counter=self._count,
            start_on=("human", "ai"),
            include_system=True,
        )
        return [self._plain(message) for message in kept]


def scores(scorer: Any, runs: list[Messages], policy: Policy, peers: bool = True) -> dict[str, Counter[str]]:
    scorer.CEILING = policy.trigger
    with Store(":memory:") as db:
        rules = {"keep the newest": lambda n: scorer.KeepNewest(), "convstore": lambda n: Ours(db, str(n), policy)}
        if peers:
            rules |= {
                "clear outputs, then keep the newest": lambda n: scorer.ClearOutputs(),
                "drop in batches": lambda n: scorer.DropInBatches(),
                "LangChain trim_messages": lambda n: LangChain(scorer, clear=False),
                "LangChain ClearToolUsesEdit, then trim": lambda n: LangChain(scorer, clear=True),
            }
        return {
            name: sum((scorer.score(run, rule(n)) for n, run in enumerate(runs)), Counter())
            for name, rule in rules.items()
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scorer", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--window", type=int, action="append")
    parser.add_argument("--counter", default="tiktoken")
    parser.add_argument("--alone", action="store_true", help='compare only with "keep the newest"')
    options = parser.parse_args()
    scorer, runs = load_scorer(options.scorer), [run for path in options.files for run in runs_in(path)]
    once = 1.25 * sum(scorer.tokens(scorer.text(message)) for run in runs for message in run)
    print(f"Showing the model each message just once would cost {once / 1e6:.2f}M.")
    for window in options.window or [64_000]:
        policy = Policy(context_window=window, counter=options.counter)
        print(f"\nwindow {window:,}, ceiling {policy.trigger:,}\n")
        print(
            "| Rule | Names missed | Requests kept | Cost | Times cheaper | Prompts over |\n|---|---|---|---|---|---|"
        )
        found = scores(scorer, runs, policy, not options.alone)
        for name, c in found.items():
            missed = f"{c['missed']} ({c['missed'] / max(1, c['needed']):.2%})"
            cheaper = found["keep the newest"]["cost"] / c["cost"]
            kept = c["kept"] / max(1, c["requests"])
            print(f"| {name} | {missed} | {kept:.1%} | {c['cost'] / 1e6:.2f}M | {cheaper:.2f} | {c['over']} |")


if __name__ == "__main__":
    main()
