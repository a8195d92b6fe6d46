"""The demo's own conversation: a scripted coding agent's afternoon on an invented billing service."""

import itertools
import random
from collections.abc import Iterator
from typing import Any, NamedTuple

from store.records import Config, Message, Record, Start

Json = dict[str, Any]

TITLE = "Duplicate refunds in the billing service"
SYSTEM = "You are a coding agent in the billing repository. Read before you edit, and test after."
_ARGUMENTS = {
    "read_file": ("Read a file.", "path"),
    "edit_file": ("Replace text in a file.", "path", "old", "new"),
    "run": ("Run a shell command.", "command"),
}
TOOLS = [
    {
        "name": name,
        "description": text,
        "input_schema": {"type": "object", "properties": {k: {"type": "string"} for k in keys}},
    }
    for name, (text, *keys) in _ARGUMENTS.items()
]


class Task(NamedTuple):
    request: str
    #: The module to change, then others to read.
    modules: str
    finding: str
    old: str
    new: str
    answer: str


_TASKS = (
    Task(
        "Order ord_48213 was refunded twice last night. Find out why and fix it. Never change billing/ledger.py.",
        "refunds gateway ledger",
        "A timed-out refund is retried with a fresh key, so the gateway takes it for a new one.",
        "key=uuid4()", "key=refund.id",
        "Fixed: retries now reuse the refund's id as their idempotency key, so the gateway pays once.",
    ),
    Task(
        "Can the same thing happen to charges?",
        "charges gateway retries",
        "Charges have a stable key, but it expires before the last retry is sent.",
        "KEY_TTL = 600", "KEY_TTL = 86_400",
        "It could, after ten minutes of retries. Keys now last a day, which outlives the retry schedule.",
    ),
    Task(
        "Webhooks sometimes arrive out of order. Make sure that a late one cannot reopen a settled refund.",
        "webhooks refunds states",
        "The handler writes whichever status comes last.",
        "refund.status = status", "refund.advance(status)",
        "A refund now only moves forward. A late webhook is logged and ignored.",
    ),
    Task(
        "Finance says invoice INV-20931 is one cent off. Keep all amounts in integer cents from now on.",
        "invoices taxes currency",
        "Tax is rounded on each line as a float, then summed.",
        "round(line.amount * rate, 2)", "apportion(total_cents, rate)",
        "Tax is now computed once in cents and shared among the lines. INV-20931 comes to 41,870 cents.",
    ),
    Task(
        "The nightly reconciliation takes 50 minutes. Why?",
        "reconcile ledger payouts",
        "It fetches each payout with its own query.",
        "for id in ids: load_payout(id)", "load_payouts(ids)",
        "It made one query for each payout. It now loads them in batches of 500.",
    ),
    Task(
        "Alert us whenever an order's refunds exceed its charge.",
        "alerts refunds reconcile",
        "Reconciliation already has both totals, so the check belongs beside it.",
        "CHECKS = [unmatched]", "CHECKS = [unmatched, over_refunded]",
        "Added the over_refunded check. Run over last night's data, it flags only ord_48213.",
    ),
    Task(
        "Partial refunds in yen are being rejected. Have a look.",
        "currency refunds gateway",
        "Every currency is assumed to have two decimals, and the yen has none.",
        "amount * 100", "amount * 10 ** decimals(currency)",
        "Amounts now use each currency's own number of decimals, so yen refunds go through.",
    ),
    Task(
        "Customers should get one email for each refund, however often we retry.",
        "emails retries webhooks",
        "The email is sent on each attempt, and not on settlement.",
        'on("refund.attempted")', 'on("refund.settled")',
        "The email now goes out once, when the refund settles.",
    ),
    Task(
        "Disputed orders must not be refundable until the dispute closes.",
        "disputes refunds states",
        "Nothing looks for an open dispute before a refund starts.",
        "return order.paid", "return order.paid and not order.disputed",
        "A refund on a disputed order is now refused, with the dispute's id in the error.",
    ),
)  # fmt: skip
_LAST = "Write the release note. Which order started all this, and which file did I tell you to leave alone?"
_VERBS = ("load", "validate", "create", "submit", "retry", "settle", "cancel", "archive", "export", "audit")


def records(conversation: str = "demo") -> Iterator[Record]:
    """The same every time. It ends on a question that only the first turn answers."""
    yield Start(conversation, "anthropic", TITLE)
    yield Config(conversation=conversation, system=SYSTEM, tools=TOOLS)
    for message in _messages(random.Random(7)):
        yield Message(conversation=conversation, message=message)


def _messages(chance: random.Random) -> Iterator[Json]:
    numbers = itertools.count(1)

    def step(remark: str, tool: str, arguments: Json, output: str, failed: bool = False) -> Iterator[Json]:
        id = f"toolu_{next(numbers):04}"
        call = {"type": "tool_use", "id": id, "name": tool, "input": arguments}
        yield {"role": "assistant", "content": [{"type": "text", "text": remark}, call] if remark else [call]}
        result = {"type": "tool_result", "tool_use_id": id, "content": output} | ({"is_error": True} if failed else {})
        yield {"role": "user", "content": [result]}

    for task in _TASKS:
        modules = task.modules.split()
        main = modules[0]
        path, test = f"billing/{main}.py", {"command": f"pytest -v tests/test_{main}.py"}
        yield {"role": "user", "content": task.request}
        yield from step(
            "I'll start with the logs.", "run", {"command": f"tail -30 logs/{main}.log"}, _log(main, chance)
        )
        for module in modules:
            source = _source(module, task.old if module == main else "", chance)
            yield from step("", "read_file", {"path": f"billing/{module}.py"}, source)
        yield from step(f"{task.finding} The tests should show it.", "run", test, _tests(main, True), True)
        yield from step("", "edit_file", {"path": path, "old": task.old, "new": task.new}, f"Edited {path}.")
        yield from step("", "run", test, _tests(main, False))
        yield {"role": "assistant", "content": task.answer}
    yield {"role": "user", "content": _LAST}


def _source(module: str, flaw: str, chance: random.Random) -> str:
    functions = [
        f"def {verb}_{module}(session, account, *, limit={chance.choice((50, 100, 500))}):\n"
        f'    """{verb.capitalize()} the {module} of one account, oldest first."""\n'
        f"    rows = session.pending(account, limit=limit, timeout={chance.randint(2, 30)})\n"
        f"    for row in rows:\n        row.{verb}(session)\n    return rows\n"
        for verb in chance.sample(_VERBS, chance.randint(6, 10))
    ]
    return "\n\n".join([f'"""The {module} of the billing service."""', *functions, flaw]).rstrip()


def _log(module: str, chance: random.Random) -> str:
    outcomes = ("INFO accepted", "INFO settled", "INFO settled", "WARN the gateway timed out, retrying")
    return "\n".join(
        f"02:{minute:02}:{chance.randint(0, 59):02} {module} {chance.choice(outcomes)} ({chance.randint(40, 900)} ms)"
        for minute in range(10, 40)
    )


def _tests(module: str, failing: bool) -> str:
    lines = [f"tests/test_{module}.py::test_{verb} PASSED" for verb in _VERBS]
    last = f"tests/test_{module}.py::test_regression"
    ending = (
        f"{last} FAILED\nAssertionError: assert 2 == 1\n1 failed, 10 passed" if failing else f"{last} PASSED\n11 passed"
    )
    return "\n".join([*lines, ending])
