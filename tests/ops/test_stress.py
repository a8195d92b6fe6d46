import subprocess
import sys
from pathlib import Path

import pytest

from scripts.stress.batches import batch, stored
from scripts.stress.processes import StressError
from store import Store
from tests.ops.tools import needs_fork


def stress(*arguments):
    command = [sys.executable, "-m", "scripts.stress", "--short", *arguments]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return [line.split(",")[0].split()[2] for line in run.stdout.splitlines()]


@needs_fork
def test_sqlite_loses_nothing_in_a_crowd_or_to_kills():
    assert stress("--db", "sqlite") == ["crowd", "kills"]


@needs_fork
@pytest.mark.usefixtures("installed_postgres")
def test_postgres_loses_nothing_in_a_crowd_or_to_restarts_or_kills():
    assert stress("--db", "postgres") == ["crowd", "restarts", "kills"]


def test_the_cost_of_a_step_is_measured():
    assert stress("steps", "--db", "sqlite") == ["steps", "steps"]


@pytest.mark.parametrize(
    "log",
    [batch(0, 0) * 2, batch(0, 1), batch(0, 0) + batch(0, 1)[:-1], batch(0, 0) + batch(0, 1)[1:]],
    ids=["repeated", "lost", "cut short", "headless"],
)
def test_the_check_notices_a_batch_that_is(log):
    with Store(":memory:") as db, pytest.raises(StressError):
        stored(db.user("alice").conversation("a").append(log))
