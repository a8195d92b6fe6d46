"""Messages like a coding agent's: about 1.6 KB each on average, most of it in a few large tool outputs."""

import functools
import json
import random
import sysconfig
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

Message = dict[str, Any]


@functools.cache
def corpus() -> str:
    """Real code and real English that every machine has."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "".join(path.read_text(encoding="utf-8") for path in files)


def _text(rng: random.Random, mean: int) -> str:
    size = min(40_000, 20 + int(rng.lognormvariate(0, 1) * mean / 1.65))
    start = rng.randrange(len(corpus()) - size)
    return f"# {corpus()[start : start + size]}"


def tool_step(rng: random.Random, format: str) -> list[Message]:
    """A call and its result."""
    id, output = f"call_{rng.getrandbits(80):020x}", _text(rng, 2_900)
    arguments = {"path": f"src/module_{rng.randrange(500)}.py", "pattern": _text(rng, 80)}
    if format == "anthropic":
        call = {"type": "tool_use", "id": id, "name": "search", "input": arguments}
        result = {"type": "tool_result", "tool_use_id": id, "content": output}
        return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    function = {"name": "search", "arguments": json.dumps(arguments)}
    if format == "openai-chat":
        calls = [{"id": id, "type": "function", "function": function}]
        return [
            {"role": "assistant", "content": None, "tool_calls": calls},
            {"role": "tool", "tool_call_id": id, "content": output},
        ]
    return [
        {"type": "function_call", "call_id": id, **function},
        {"type": "function_call_output", "call_id": id, "output": output},
    ]


def stream(format: str, seed: int = 0) -> Iterator[Message]:
    """Turns of twenty messages: a request, nine tool steps and an answer."""
    rng = random.Random(seed)
    for _ in count():
        yield {"role": "user", "content": _text(rng, 300)}
        for _ in range(9):
            yield from tool_step(rng, format)
        yield {"role": "assistant", "content": _text(rng, 700)}


def messages(number: int, format: str, seed: int = 0) -> list[Message]:
    return list(islice(stream(format, seed), number))


def payload(batch: list[Message]) -> int:
    return sum(len(json.dumps(message, ensure_ascii=False, separators=(",", ":")).encode()) for message in batch)
