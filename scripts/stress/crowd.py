"""Many processes append to one conversation while others rewrite, fork, redact and follow it."""

import contextlib
import operator
import time
from collections.abc import Callable, Sequence
from itertools import count, cycle, islice

from scripts.stress.batches import POLICY, batch, check_prompt, secret, stored
from scripts.stress.processes import PATIENCE, Children, children, counters, require
from store import ConflictError, Conversation, Store
from tests.builders import text
from tests.fake_provider import anthropic_rules

#: Writers stop after this many batches each until the others have had a turn, or no summariser could keep up.
_WAVE = 10


def run(url: str, writers: int, waves: int, race: int = 0, upsets: Sequence[Callable[[], object]] = (bool,)) -> str:
    """One of the upsets happens in each wave. Last, the writers race until one of them has stored `race` more."""
    # The children inherit the open store, as under gunicorn's --preload.
    with Store(url) as db, children() as writing, children() as others, children() as follower:
        crowd = _Crowd(db, writers)

        def until(condition: Callable[[], object]) -> None:
            Children([*writing, *others, *follower]).until(condition, 0.002)

        def wave(upset: Callable[[], object]) -> None:
            tried, begun = list(crowd.tried), sum(crowd.acknowledged)
            crowd.allowed[0] += _WAVE
            until(lambda: sum(crowd.acknowledged) >= begun + writers)
            upset()
            until(lambda: min(crowd.acknowledged) == crowd.allowed[0] and all(map(operator.gt, crowd.tried, tried)))

        crowd.chat.append(batch(writers, 0))
        follower.start(crowd.follow)
        for writer in range(writers):
            writing.start(crowd.write, writer)
        for n in range(len(crowd.chores)):
            others.start(crowd.repeat, n)
        for upset in islice(cycle(upsets), waves):
            wave(upset)
        crowd.resting[0] = 1
        others.join()
        crowd.allowed[0] += race
        until(lambda: max(crowd.acknowledged) == crowd.allowed[0])
        slowest, crowd.allowed[0] = min(crowd.acknowledged) - waves * _WAVE, -1
        writing.join()
        require(slowest * 10 >= race, f"a writer starved: it stored {slowest} batches while another stored {race}")
        crowd.chat.configure(system="The follower stops here.")
        follower.join()
        return crowd.judge() + (f"; in a race to {race} the slowest writer stored {slowest}" if race else "")


class _Crowd:
    def __init__(self, db: Store, writers: int) -> None:
        self.db, self.user, self.writers = db, db.user("crowd"), writers
        self.chat: Conversation = self.user.conversation("busy", policy=POLICY)
        self.chores = {
            "compactions": lambda _: self.chat.compact(),
            "prunes": lambda _: self.chat.prune(),
            "prompts prepared": self.prepare,
            "forks": self.fork,
            "redactions": self.redact,
        }
        #: How many batches each writer may have stored by now, or -1 to stop; and whether the others are to stop.
        self.allowed, self.resting = counters(1), counters(1)
        self.acknowledged, self.longest_wait, self.followed = counters(writers), counters(writers), counters(1)
        self.tried, self.done = counters(len(self.chores)), counters(len(self.chores))

    def write(self, writer: int) -> None:
        while self.allowed[0] >= 0:
            number, started = self.acknowledged[writer], time.monotonic_ns()
            if number >= self.allowed[0]:
                time.sleep(0.01)
                continue
            self.chat.append(batch(writer, number), key=f"{writer}.{number}" if number % 5 == 4 else None)
            self.acknowledged[writer] += 1
            self.longest_wait[writer] = max(self.longest_wait[writer], time.monotonic_ns() - started)

    def repeat(self, n: int) -> None:
        chore = list(self.chores.values())[n]
        while not self.resting[0]:
            # Losing to another rewrite is the one failure allowed.
            with contextlib.suppress(ConflictError):
                self.done[n] += bool(chore(self.done[n]))
            check_prompt(self.chat)
            self.tried[n] += 1
            time.sleep(0.05)

    def prepare(self, _: int) -> bool:
        anthropic_rules.check(self.chat.prepare(), max_images=100)
        return True

    def fork(self, number: int) -> bool:
        fork = self.chat.fork(f"fork {number}")
        fork.append(batch(self.writers + 1, 0))
        check_prompt(fork)
        if number % 4:
            fork.delete()
        return True

    def redact(self, number: int) -> bool:
        # Few enough that some compactions get through, since a redaction defeats any that is under way.
        if number * _WAVE // 2 >= self.acknowledged[0]:
            return False
        require(self.user.redact(secret(0, number)), "a redaction did not find its secret")
        return True

    def follow(self) -> None:
        for expected, event in zip(count(1), self.chat.follow(timeout=PATIENCE)):
            require(event.id == expected, f"follow gave event {event.id} for {expected}")
            self.followed[0] = event.id
            if event.kind == "config":
                return

    def judge(self) -> str:
        events, done = list(self.chat.events()), dict(zip(self.chores, self.done, strict=True))
        counts, everything = stored(events), text([(event.message, event.data) for event in events])
        shares = [counts[writer] for writer in range(self.writers)]
        require(shares == list(self.acknowledged), "the log and the acknowledgements differ")
        require(self.followed[0] == len(events), "the follower missed events")
        require(not any(secret(0, n) in everything for n in range(done["redactions"])), "a redacted secret is there")
        check_prompt(self.chat)
        self.db.verify()
        return (
            f"{self.writers} writers stored {sum(shares):,} batches "
            f"(longest wait {max(self.longest_wait) / 1e9:.1f} s) among "
            + ", ".join(f"{number} {name}" for name, number in done.items())
        )
