"""Reads a log a page at a time, for the synchronous and the asynchronous iterators alike."""

import time
from collections.abc import Iterator

from store.api.journal import Journal
from store.db import chain, read
from store.errors import InputError
from store.events import Event
from store.view.scan import live_ranges

Pages = Iterator[list[Event]]
#: Seconds between looks at a quiet conversation.
POLL = 0.05


def events(journal: Journal, after: int) -> Pages:
    if head := journal.head():
        yield from map(chain.events, journal.reader(head).pages(after + 1, head.id))


def live(journal: Journal, head: read.Head) -> list[range]:
    return live_ranges(chain.events(journal.reader(head).marks(["rewind"])), head.id)


def history(journal: Journal, after: int) -> Pages:
    if head := journal.head():
        for ids in live(journal, head):
            yield from map(chain.events, journal.reader(head).pages(max(after + 1, ids.start), ids.stop - 1))


def follow(journal: Journal, after: int, timeout: float | None) -> Pages:
    """An empty page means that nothing is new. Ids are dense and commit in order, so polling misses nothing."""
    if timeout is not None and not (isinstance(timeout, int | float) and timeout >= 0):
        raise InputError(f"timeout must be a number of seconds, not {timeout!r:.60}.")
    return _poll(journal, after, timeout)


def _poll(journal: Journal, after: int, timeout: float | None) -> Pages:
    epoch, heard = None, time.monotonic()
    while True:
        head = journal.head()
        if epoch is not None and (head is None or head.epoch != epoch):
            raise read.missing(journal.name)
        epoch = head.epoch if head else None
        if head and head.id > after:
            yield from map(chain.events, journal.reader(head).pages(after + 1, head.id))
            after, heard = head.id, time.monotonic()
        elif timeout is not None and time.monotonic() - heard >= timeout:
            return
        else:
            yield []


def flatten(pages: Pages) -> Iterator[Event]:
    for page in pages:
        yield from page
        if not page:
            time.sleep(POLL)
