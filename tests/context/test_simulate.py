from pathlib import Path

from store import Policy, records
from store.simulate import CACHED, FRESH, simulate
from store.strategies import SlidingWindow
from tests.builders import prose, reply, tool_step, user


def transcript(*messages):
    return [records.Start("run", "anthropic"), *(records.Message(conversation="run", message=m) for m in messages)]


def long_run():
    """A name that only the first output gives, and that the last call uses."""
    filler = [message for n in range(40) for message in tool_step(f"c{n}", prose(400))]
    first, last = tool_step("first", "It is order_9f3."), tool_step("last", arguments={"id": "order_9f3"})
    return transcript(user("Find the order."), *first, reply(), user("Now cancel it."), *filler, *last, reply())


def test_with_room_to_spare_each_token_is_written_once_and_then_read_from_the_cache():
    [run] = simulate(long_run(), Policy())
    assert (run.steps, run.summaries, run.prunes, run.missed, run.names_needed) == (44, 0, 0, [], 1)
    assert run.requests_kept == run.requests
    assert round(run.cost) == round(run.raw_cost) == round(FRESH * run.sizes[-1] + CACHED * sum(run.sizes[:-1]))


def test_the_default_policy_keeps_what_a_sliding_window_misses():
    [ours] = simulate(long_run(), Policy(context_window=8_000))
    [window] = simulate(long_run(), Policy(context_window=8_000, strategy=SlidingWindow(6)))
    assert ours.missed == [] and ours.requests_kept == ours.requests and max(ours.sizes) <= 4_000
    assert window.trims and window.missed == [(43, "order_9f3")] and window.requests_kept < window.requests


def test_a_step_that_cannot_fit_is_counted_and_the_run_goes_on():
    [run] = simulate(transcript(user(prose(5_000)), reply(), user("Thanks."), reply()), Policy(context_window=4_000))
    assert (run.steps, run.overflows) == (2, 1)


def test_nothing_is_stored(monkeypatch, tmp_path):
    monkeypatch.setenv("CONVSTORE_URL", str(tmp_path / "real.db"))
    monkeypatch.chdir(tmp_path)
    assert simulate(long_run(), Policy(context_window=8_000))
    assert list(Path().iterdir()) == []
