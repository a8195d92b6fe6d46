import base64
import random
import uuid

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from scripts import estimate_error
from store.estimate import estimate
from tests.shared import SHARED, needs_shared

dice = random.Random(7)
TEXTS = {
    "English": "The parcel left our warehouse on Monday, and should reach you before the end of the week. " * 5,
    "code": "def total(items: list[Item]) -> int:\n    return sum(item.price * item.count for item in items)\n\n" * 5,
    "JSON": '{"order_id": "A-10492", "items": [{"sku": "X7", "count": 2, "price": 19.99}], "paid": true}' * 5,
    "shell": "-rw-r--r--  1 dev staff  18234 Mar  4 09:12 server.py\n" * 8,
    "small numbers": ", ".join(str(dice.randrange(100)) for _ in range(200)),
    "hex": dice.randbytes(300).hex(),
    "UUIDs": " ".join(str(uuid.UUID(bytes=dice.randbytes(16))) for _ in range(20)),
    "base64": base64.b64encode(dice.randbytes(1000)).decode(),
    "Chinese": "我上周订购的耳机到现在还没有发货，请帮我查询物流状态，如果缺货就直接退款。" * 6,
    "Japanese": "先週注文したイヤホンがまだ届いていません。配送状況を確認していただけますか。" * 6,
    "Korean": "지난주에 주문한 이어폰이 아직 도착하지 않았습니다. 배송 상태를 확인해 주세요. " * 6,
    "Russian": "Наушники, заказанные на прошлой неделе, до сих пор не пришли. Проверьте статус доставки. " * 4,
    "emoji": "🎉🚀🧪🐙🌍🔥🦀🍜" * 30,
}


@needs_shared
@pytest.mark.parametrize("kind", TEXTS)
def test_each_kind_of_text_errs_high_but_not_wildly(kind):
    [(estimated, actual)] = estimate_error.measure([(kind, TEXTS[kind])])[kind]
    assert actual <= estimated <= 1.7 * actual


@needs_shared
def test_real_transcripts_are_overcounted_a_little_and_seldom_undercounted():
    kinds = estimate_error.measure(estimate_error.recorded(SHARED / "transcripts"))
    assert {"prose and Markdown", "code", "JSON", "Chinese"} <= kinds.keys()
    for kind, counts in kinds.items():
        assert 1.05 < sum(estimated for estimated, _ in counts) / sum(actual for _, actual in counts) < 1.5, kind
        assert sum(estimated < actual for estimated, actual in counts) <= 0.02 * len(counts), kind


@needs_shared
def test_the_error_script_prints_a_row_for_each_kind(tmp_path):
    (tmp_path / "chat.jsonl").write_text(f'{{"role": "user", "content": "{TEXTS["English"]}"}}\n{{"torn')
    output = CliRunner().invoke(estimate_error.main, [str(tmp_path)]).output
    assert "| prose and Markdown | 1 | 1." in output
    assert "| UUIDs | 100 | 1." in output


def test_no_text_is_no_tokens():
    assert estimate("") == 0


@given(st.text(st.characters(), min_size=1))
def test_any_text_takes_at_least_one_token(text):
    assert estimate(text) >= 1


def test_half_an_emoji_is_counted():
    assert estimate("ok \ud83d") > estimate("ok")


@pytest.mark.parametrize(("blank", "most"), [(" ", 400), ("\t", 3000), ("\n", 7000)])
def test_long_whitespace_is_cheap_but_not_free(blank, most):
    assert 10_000 / 128 < estimate(blank * 10_000) < most
