"""Every other feature at a usual size and at ten times that, and how long the command takes to start."""

import io
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from scripts.bench import workload
from scripts.bench.harness import ROOMY, databases, medians, ms, table
from scripts.bench.logs import LOGS
from store import Policy, Store, report, transcripts
from store.simulate import simulate

SIZES = (500, 5_000)


def _features(url: str, size: int) -> dict[str, Callable[[], Any]]:
    db, numbers = Store(url, cache_bytes=0), count()
    user, batch = db.user("alice"), workload.messages(size - 1, "anthropic")
    chat = user.conversation("c", policy=ROOMY.replace(prune_protect=10_000, tail_tokens=10_000))
    chat.append(batch)
    chat.prepare()
    reply = chat.append({"role": "assistant", "content": "Done."})[0].id
    user.search("absent")

    lived = db.user("bob").conversation("c", policy=Policy(context_window=64_000))
    for message in batch:
        if message["role"] == "assistant":
            lived.prepare()
        lived.append(message)
    archive, logs = list(chat.export()), {name: write(size) for name, write in LOGS.items()}

    def records(name: str) -> Any:
        return transcripts.read(io.BytesIO(logs[name]), "log").records

    def load(name: str) -> Any:
        return db.user(str(next(numbers))).load(records(name))

    def redact() -> Any:
        secret = f"sk-{next(numbers):020}"
        lived.append({"role": "user", "content": secret})
        return db.user("bob").redact(secret)

    return {
        "Convert to openai-chat": lambda: chat.prompt("openai-chat"),
        "Convert to openai-responses": lambda: chat.prompt("openai-responses"),
        "Replay": lambda: chat.replay(reply),
        "Verify": chat.verify,
        "Search": lambda: db.user("bob").search("no such words"),
        "Export": lambda: list(chat.export()),
        "Prune": lambda: chat.fork(str(next(numbers))).prune(),
        "Offline compaction": lambda: chat.fork(str(next(numbers))).compact(),
        "Report": lambda: report.write(lived, io.StringIO()),
        "Redact": redact,
        "Simulate": lambda: simulate(records("anthropic"), Policy(context_window=64_000)),
        "Import an archive": lambda: db.user(str(next(numbers))).restore(archive),
        **{f"Import {name}": partial(load, name) for name in logs},
    }


async def run(kind: str) -> None:
    with databases(kind) as fresh:
        urls = [fresh() for _ in SIZES]
        small, large = (_features(url, size) for url, size in zip(urls, SIZES, strict=True))
        rows = []
        for name in small:
            usual, tenfold = (await medians({"usual": small[name], "tenfold": large[name]}, 5, 1)).values()
            rows.append([name, ms(usual), ms(tenfold), f"{tenfold / usual:.1f}x"])
        table(kind, ["Feature", *(f"{size:,} messages" for size in SIZES), "Growth"], rows)

        command = str(Path(sys.executable).with_name("convstore"))
        commands = {
            "python -c 'import sqlalchemy'": [sys.executable, "-c", "import sqlalchemy"],
            "convstore --help": [command, "--help"],
            "convstore prompt": [command, "prompt", "c", "--user", "bob", "--db", urls[0]],
        }
        runs = {name: partial(subprocess.run, line, check=True, capture_output=True) for name, line in commands.items()}
        times = await medians(runs, 9, 1)
        table("Start-up", ["Command", "Time"], [[f"`{name}`", ms(time)] for name, time in times.items()])
