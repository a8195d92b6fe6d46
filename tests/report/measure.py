"""Prints the table in docs/report.md: `python -m tests.report.measure`."""

import statistics
import tempfile
import time
from pathlib import Path

from store import Store
from tests.report import chromium, logs

CASES = [
    (5_000, None, "summary"),
    (20_000, None, "summary"),
    (5_000, 4, "summary"),
    (20_000, 4, "summary"),
    (5_000, 25, "prune"),
]
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"


def opening(browser, path):
    """Seconds from navigation to the first frame after the script has run: on the clock, and of the page's CPU."""
    with browser.new_page() as page:
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.goto(path.as_uri())
        waited = page.evaluate(PAINTED) / 1000
        metrics = {metric["name"]: metric["value"] for metric in session.send("Performance.getMetrics")["metrics"]}
        return waited, metrics["TaskDuration"]


def main():
    with tempfile.TemporaryDirectory() as folder, Store(f"{folder}/store.db") as db, chromium.launched() as browser:
        path = Path(folder, "report.html")
        for messages, every, mark in CASES:
            chat, start = logs.long(db.user("local"), messages, every, mark), time.process_time()
            size, written = path.write_text(logs.html(chat)), time.process_time() - start
            waited, used = map(statistics.median, zip(*(opening(browser, path) for _ in range(3)), strict=True))
            changes = f"{chat.head() - messages:,} {mark} events" if every else "none"
            print(
                f"| {messages:,} | {changes} | {size / 1e6:.1f} MB | {written:.1f} s | {waited:.2f} s | {used:.2f} s |"
            )


if __name__ == "__main__":
    main()
