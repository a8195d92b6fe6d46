"""Search, verify, export and fork for one user with many events.

Tool outputs are stretches of Python's standard library. Requests and replies are its comments, with some Chinese.
"""

import random
import re
import statistics
import time
import tracemalloc
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from scripts.bench import workload
from scripts.bench.harness import databases, table
from store import Store, User
from store.db.link import Link

QUERIES = {
    "a rare identifier": "ticket_9f3a1c",
    "a rare path": "src/billing/refund_rules.py",
    "an absent identifier": "get_default_file_name_error",
    "an absent number": "4821937",
    "a common word": "return",
    "a common phrase": "if not self",
    "an absent phrase of common words": "the value of the file is not",
    "two common words, seldom adjacent": "return import",
    "worst case: two short common words, seldom adjacent": "is this",
    "rare Chinese": "退款已批准",
    "absent Chinese, two characters": "鲸鱼",
    "absent Chinese, one character": "鲸",
    "one common character": "e",
    "two absent characters": "q~",
    "three letters, absent though each pair is common": "fio",
}
RARE = " See ticket_9f3a1c and src/billing/refund_rules.py: 退款已批准。"


def messages(count: int) -> Iterator[dict[str, Any]]:
    """Turns of a request, three tool steps and a reply."""
    code = workload.corpus()
    prose = " ".join(re.findall(r"# ([A-Za-z ,.']{30,})\n", code))
    draw = random.Random(1)
    weights = [1 / rank for rank in range(1, 2_501)]
    chinese = "".join(draw.choices([chr(0x4E00 + 7 * n) for n in range(2_500)], weights, k=200_000))

    def some(text: str, mean: int) -> str:
        start = draw.randrange(len(text))
        return text[start : start + 20 + int(draw.expovariate(1 / mean))]

    for n in range(count):
        id = f"toolu_{(n + 1) // 2:012}"
        block: dict[str, Any]
        if n % 8 in (0, 7):
            words = some(chinese, 150) if draw.random() < 0.1 else some(prose, 500)
            block = {"type": "text", "text": words + RARE * (n % 10_000 == 0)}
        elif n % 2:
            block = {
                "type": "tool_use",
                "id": id,
                "name": "read",
                "input": {"path": f"lib/module_{draw.randrange(170)}.py"},
            }
        else:
            block = {"type": "tool_result", "tool_use_id": id, "content": some(code, 3_500)}
        yield {"role": "assistant" if n % 2 else "user", "content": [block]}


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def peak_of_export(user: User, lines: int | None) -> str:
    tracemalloc.start()
    deque(islice(user.export(), lines), 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:.0f} MB"


def measure(url: str, events: int, conversations: int) -> dict[str, str]:
    with Store(url) as db:
        user, source, length = db.user("reader"), messages(events), events // conversations
        for n in range(conversations):
            for done in range(0, length, 1_000):
                user.conversation(f"chat-{n}").append(list(islice(source, min(1_000, length - done))))
        events, size = length * conversations, sum(info.size for info in user.conversations())
        found = {"events": f"{events:,} of {size / events:,.0f} characters"}
        found["index: build"] = f"{seconds(partial(user.search, 'anything')):.1f} s"
        index = db._runtime.database.read(Link.value, "SELECT sum(length(bits)) FROM {search}") or 0
        found["index: size"] = f"{index / 1e6:.0f} MB"
        for name, query in QUERIES.items():
            taken = seconds(partial(user.search, query), 5)
            found[f"search: {name}"] = f"{taken * 1e3:.0f} ms, {len(user.search(query))} hits"
        found["verify"] = f"{events / seconds(user.verify, 3):,.0f} events/s"
        found["export"] = f"{events / seconds(lambda: deque(user.export(), 0)):,.0f} events/s"
        found["export: peak memory, first quarter"] = peak_of_export(user, events // 4)
        found["export: peak memory, all"] = peak_of_export(user, None)
        user.conversation("small").append(list(messages(8)))
        forks = (f"fork-{n}" for n in range(100))

        def fork(id: str) -> None:
            user.conversation(id).fork(next(forks))

        found["fork: 8 events"] = f"{seconds(partial(fork, 'small'), 21) * 1e3:.1f} ms"
        found["fork: a whole conversation"] = f"{seconds(partial(fork, 'chat-0'), 21) * 1e3:.1f} ms"
        found["redact a rare string"] = f"{seconds(partial(user.redact, 'ticket_9f3a1c')):.1f} s"
    return found


def run(kind: str, events: int) -> None:
    with databases(kind) as fresh:
        columns = {"One conversation": measure(fresh(), events, 1), "2,000": measure(fresh(), events, 2_000)}
    rows = [[name, *(column[name] for column in columns.values())] for name in columns["2,000"]]
    table(kind, ["", *columns], rows)
