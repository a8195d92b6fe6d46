"""Kills a process at a random moment of its work, and looks at what it left."""

import contextlib
import random
import time
from collections import Counter
from itertools import count, cycle

from scripts.stress.batches import POLICY, batch, check_prompt, secret, stored
from scripts.stress.processes import children, counters, require
from store import DatabaseError, Store, records
from store.db.database import Database
from store.db.schema import metadata
from tests.builders import text


class _Job:
    """`work(n)` is done for n = 0, 1, 2... until the kill. `found(n)` says whether all of it is there, or none."""

    def __init__(self, url: str, db: Store, name: str) -> None:
        self.url, self.user, self.name = url, db.user(name), name
        self.chat = self.user.conversation("main", policy=POLICY)
        self.chat.append(batch(1, 0))

    def ready(self, n: int) -> None:
        """What has to come before `work(n)`."""

    def work(self, n: int) -> None:
        raise NotImplementedError

    def found(self, n: int) -> bool:
        raise NotImplementedError


class _Append(_Job):
    def work(self, n: int) -> None:
        self.chat.append(batch(0, n))

    def found(self, n: int) -> bool:
        return stored(self.chat.events())[0] > n


class _Compaction(_Job):
    def ready(self, n: int) -> None:
        self.chat.append([message for number in range(4 * n, 4 * n + 4) for message in batch(0, number)])

    def work(self, n: int) -> None:
        require(self.chat.compact(), "there was nothing to compact")

    def found(self, n: int) -> bool:
        events = list(self.chat.events())
        stored(events)
        return sum(event.summary for event in events) > n


class _Import(_Job):
    """Of two conversations at once."""

    BATCHES = 40

    def work(self, n: int) -> None:
        source: list[records.Record] = []
        for name in (f"{n} a", f"{n} b"):
            messages = [message for number in range(self.BATCHES) for message in batch(0, number)]
            source += [records.Start(name, "anthropic")]
            source += [records.Message(conversation=name, message=message) for message in messages]
        self.user.load(source)

    def found(self, n: int) -> bool:
        there = [info.id for info in self.user.conversations() if info.id.startswith(f"{n} ")]
        sizes = [stored(self.user.conversation(name).events())[0] for name in there]
        require(sizes in ([], [self.BATCHES] * 2), "an import is half written")
        return bool(there)


class _Redaction(_Job):
    """Of a secret in two conversations."""

    def ready(self, n: int) -> None:
        for name in ("main", "other"):
            self.user.conversation(name).append(batch(0, n))

    def work(self, n: int) -> None:
        self.user.redact(secret(0, n))

    def found(self, n: int) -> bool:
        # This waits for a commit that the server may still be making for the dead process.
        self.user.redact("never said")
        logs = [list(self.user.conversation(name).events()) for name in ("main", "other")]
        redacted = {sum(event.kind == "redaction" for event in log) > n for log in logs}
        gone = {secret(0, n) not in text([event.message for event in log]) for log in logs}
        require(len(redacted | gone) == 1, "a redaction is half done")
        return redacted.pop()


class _Migration(_Job):
    def _place(self, n: int) -> tuple[str, str | None]:
        new = f"{self.name}_{n}"
        return (f"{self.url}.{new}", None) if self.url.startswith("sqlite") else (self.url, new)

    def work(self, n: int) -> None:
        url, schema = self._place(n)
        Store(url, schema=schema).close()

    def found(self, n: int) -> bool:
        url, schema = self._place(n)
        with contextlib.closing(Database(url, schema)) as database:
            tables = database.write(lambda link: [link.lock("migrate"), *map(link.has_table, metadata.tables)][1:])
        try:
            Store(url, schema=schema, migrate=False).close()
        except DatabaseError:
            require(not any(tables), "a migration is half done")
        with Store(url, schema=schema) as db:
            db.user("anyone").conversation("any").append(batch(0, 0))
        return all(tables)


JOBS = (_Append, _Compaction, _Import, _Redaction, _Migration)


def run(url: str, rounds: int, seed: int = 0) -> str:
    rng, outcomes = random.Random(seed), Counter[str]()
    for number, kind in zip(range(rounds), cycle(JOBS)):
        with Store(url) as db:
            job = kind(url, db, f"round{number}")
            begun, acknowledged = _kill(job, rng)
            require(all(map(job.found, range(acknowledged))), f"{kind.__name__}: acknowledged work is lost")
            outcomes["between calls" if begun == acknowledged else "whole" if job.found(begun - 1) else "absent"] += 1
            job.chat.append(batch(1, 1))
            check_prompt(job.chat)
            job.user.verify()
            job.user.erase()
    return (
        f"{rounds} kills: the call under way was absent {outcomes['absent']} times and whole {outcomes['whole']}; "
        f"{outcomes['between calls']} came between calls"
    )


def _kill(job: _Job, rng: random.Random) -> tuple[int, int]:
    """Returns how many calls began, and how many returned."""
    progress = counters(3)

    def victim() -> None:
        for n in count():
            job.ready(n)
            progress[0], started = n + 1, time.monotonic_ns()
            job.work(n)
            progress[2] = time.monotonic_ns() - started
            progress[1] = n + 1

    with children() as running:
        running.start(victim)
        running.until(lambda: progress[0] > 1, 0.0002)
        # By the last call's duration, so that on any machine the kill may fall anywhere in a call.
        time.sleep(rng.random() * progress[2] / 1e9)
        running[0].done()
    return progress[0], progress[1]
