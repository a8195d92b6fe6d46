"""Child processes, forked from a parent that has imported everything, and counters that outlive them."""

import contextlib
import mmap
import os
import signal
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

#: No wait in a run is longer than this, so a hang is a failure.
PATIENCE = 120.0


class StressError(AssertionError):
    """A promise was broken."""


def require(condition: object, promise: str) -> None:
    if not condition:
        raise StressError(promise)


def counters(count: int) -> memoryview:
    """Shared with children. There is no lock for a killed process to take with it, so each has one writer."""
    return memoryview(mmap.mmap(-1, 8 * count)).cast("q")


class Child:
    def __init__(self, work: Callable[..., object], *arguments: Any) -> None:
        self.name = work.__name__
        self._status: int | None = None
        self.pid = os.fork()
        if self.pid == 0:
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(int(5 * PATIENCE))  # in case the parent dies first
                work(*arguments)
                os._exit(0)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)

    def done(self) -> bool:
        if self._status is None and (found := os.waitpid(self.pid, os.WNOHANG))[0]:
            self._status = found[1]
        require(not self._status, f"the process {self.name} failed")
        return self._status is not None

    def kill(self) -> None:
        if self._status is None:
            os.kill(self.pid, signal.SIGKILL)
            self._status = os.waitpid(self.pid, 0)[1]


class Children(list[Child]):
    def start(self, work: Callable[..., object], *arguments: Any) -> None:
        self.append(Child(work, *arguments))

    def until(self, condition: Callable[[], object], pause: float = 0.005) -> None:
        """Raises as soon as any child fails."""
        deadline = time.monotonic() + PATIENCE
        while not condition():
            for child in self:
                child.done()
            require(time.monotonic() < deadline, "the run hung")
            time.sleep(pause)

    def join(self) -> None:
        self.until(lambda: all(child.done() for child in self))


@contextlib.contextmanager
def children() -> Iterator[Children]:
    """Those still running at the end get SIGKILL."""
    started = Children()
    try:
        yield started
    finally:
        for child in started:
            child.kill()
