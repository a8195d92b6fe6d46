"""Print the error of the default token estimate against o200k, per kind of text, as a Markdown table.

    python scripts/estimate_error.py TRANSCRIPTS [--locales /usr/share/locale]

tiktoken downloads its vocabulary unless TIKTOKEN_CACHE_DIR holds a copy.
"""

import base64
import gettext
import json
import random
import re
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click
import tiktoken

from store.estimate import estimate

Sample = tuple[str, str]  # a kind, and a text of that kind

SHORTEST = 200
SLICE = 20_000  # tiktoken panics on much longer runs of one character
LANGUAGES = {
    "zh_CN": "Simplified Chinese",
    "zh_TW": "Traditional Chinese",
    "ja": "Japanese",
    "ko": "Korean",
    "ru": "Russian",
    "uk": "Ukrainian",
    "ar": "Arabic",
    "hi": "Hindi",
    "vi": "Vietnamese",
    "es": "Spanish",
    "de": "German",
    "fi": "Finnish",
}
_RESULT_TAGS = ("tool", "toolResult", "tool_result", "function_call_output", "custom_tool_call_output")
_KIND_BY_KEY = {
    "arguments": "tool arguments",
    "input": "tool arguments",
    "output": "tool output",
    "toolUseResult": "tool output",
}


def recorded(folder: Path) -> Iterator[Sample]:
    """Every string in the JSON and JSON Lines files under `folder`."""
    for path in sorted([*folder.rglob("*.json"), *folder.rglob("*.jsonl")]):
        text = path.read_text(encoding="utf-8")
        for document in text.split("\n") if path.suffix == ".jsonl" else [text]:
            try:
                yield from _strings(json.loads(document), "prose")
            except ValueError:
                continue  # real logs have torn lines


def _strings(value: Any, place: str) -> Iterator[Sample]:
    if isinstance(value, str):
        yield _kind(value, place), value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, place)
    elif isinstance(value, dict):
        if value.get("role") in _RESULT_TAGS or value.get("type") in _RESULT_TAGS:
            place = "tool output"
        for key, item in value.items():
            yield from _strings(item, _KIND_BY_KEY.get(key, place))


def _kind(text: str, place: str) -> str:
    if re.fullmatch(r"[\w+/=-]+", text, re.ASCII):
        return "base64 (signatures)"
    if len(re.findall("[\u4e00-\u9fff]", text)) > len(text) / 5:
        return "Chinese"
    if text.startswith(("{", '["', "[{")):
        return "JSON"
    if place == "prose":
        return "prose and Markdown"
    lines = text.splitlines()
    return "code" if sum(line.endswith(("{", "}", ";", ")")) for line in lines) > len(lines) / 4 else f"other {place}"


def generated() -> Iterator[Sample]:
    """Kinds of text that transcripts seldom hold in bulk."""
    dice = random.Random(0)
    for size in range(10, 110):
        rows = range(size)
        yield "hex", "\n".join(dice.randbytes(20).hex() for _ in rows)
        yield "UUIDs", "\n".join(str(uuid.UUID(bytes=dice.randbytes(16))) for _ in rows)
        yield "base64", base64.b64encode(dice.randbytes(20 * size)).decode()
        yield (
            "numbers",
            ", ".join(str(round(dice.random() * 10 ** dice.randrange(6), size % 5)) for _ in range(6 * size)),
        )
        yield "logs", "\n".join(_log_line(dice) for _ in rows)
        yield "emoji", "".join(chr(dice.randrange(0x1F300, 0x1F650)) for _ in range(21 * size))
        yield "random lower-case letters", "".join(dice.choices("abcdefghijklmnopqrstuvwxyz", k=21 * size))
        yield "runs of spaces", " " * (50 * size)


def _log_line(dice: random.Random) -> str:
    minute, second, worker, item, took = (dice.randrange(limit) for limit in (60, 60, 9999, 10**6, 900))
    return f"2026-03-14 09:{minute:02}:{second:02} INFO worker[{worker}] GET /api/v1/items/{item} 200 {took}ms"


def translated(locales: Path) -> Iterator[Sample]:
    """Messages from the translations of installed programs, ten to a text."""
    for code, language in LANGUAGES.items():
        for path in sorted(locales.glob(f"{code}/LC_MESSAGES/*.mo")):
            if path.name.startswith(("iso", "xkeyboard")):
                continue  # lists of countries, languages and layouts, not sentences
            try:
                with path.open("rb") as file:
                    catalog: dict[Any, str] = vars(gettext.GNUTranslations(file))["_catalog"]
            except (OSError, ValueError, IndexError):
                continue  # gettext refuses some older catalogues
            messages = [message for key, message in catalog.items() if key and len(message) > 25]
            for start in range(0, len(messages), 10):
                yield language, "\n".join(messages[start : start + 10])


def measure(samples: Iterable[Sample]) -> dict[str, list[tuple[int, int]]]:
    """For each kind, the estimate and the true count of each distinct text of some length."""
    encode = tiktoken.get_encoding("o200k_base").encode_ordinary
    counts: dict[str, list[tuple[int, int]]] = {}
    for kind, text in dict.fromkeys(samples):
        if len(text) > SHORTEST:
            actual = sum(len(encode(text[start : start + SLICE])) for start in range(0, len(text), SLICE))
            counts.setdefault(kind, []).append((estimate(text), actual))
    return counts


def _row(kind: str, counts: list[tuple[int, int]]) -> str:
    ratios = [estimated / actual for estimated, actual in counts]
    total = sum(estimated for estimated, _ in counts) / sum(actual for _, actual in counts)
    under = sum(ratio < 1 for ratio in ratios) / len(ratios)
    return f"| {kind} | {len(counts):,} | {total:.2f} | {min(ratios):.2f} | {under:.1%} |"


@click.command(help=__doc__)
@click.argument("transcripts", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--locales", type=click.Path(exists=True, file_okay=False, path_type=Path), help="A gettext folder.")
def main(transcripts: Path, locales: Path | None) -> None:
    sources = {"Recorded": recorded(transcripts), "Generated": generated()}
    if locales:
        sources["Translated"] = translated(locales)
    for source, samples in sources.items():
        click.echo(f"| {source} | Texts | Estimate / o200k | Lowest | Texts under 1.0 |\n|---|--:|--:|--:|--:|")
        click.echo("\n".join(_row(kind, counts) for kind, counts in sorted(measure(samples).items())) + "\n")


if __name__ == "__main__":
    main()
