from scripts.bench_context import load_scorer, runs_in, scores
from store import Policy
from tests.shared import SHARED, needs_shared

pytestmark = needs_shared


def scored(pattern, window):
    runs = [run for path in sorted((SHARED / "transcripts").glob(pattern)) for run in runs_in(path)]
    policy = Policy(context_window=window, counter="tiktoken")
    found = scores(load_scorer(SHARED / "context_score.py"), runs, policy, peers=False)
    return found["convstore"], found["keep the newest"]


def test_the_default_policy_misses_a_tenth_of_the_names_at_a_quarter_of_the_cost():
    ours, newest = scored("openai-chat/long-*.json", 64_000)
    assert ours["missed"] * 10 <= newest["missed"]
    assert ours["kept"] >= 0.95 * ours["requests"]
    assert ours["cost"] * 4 <= newest["cost"]
    assert ours["over"] == 0


def test_it_holds_on_logs_that_it_was_not_tuned_on():
    ours, newest = scored("claude-code/*", 16_000)
    assert newest["missed"] and ours["missed"] * 10 <= newest["missed"]
    assert ours["kept"] >= 0.95 * ours["requests"]
    assert ours["cost"] * 2 <= newest["cost"]
