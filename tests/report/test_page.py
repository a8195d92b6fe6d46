"""The page in Chromium."""

import pytest

from store.events import Draft
from tests.builders import calls, reply, result, user
from tests.report import logs

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
ROWS = "rows => rows.map(row => [Number(row.dataset.id), row.classList[1]])"
OUT = {"summarised", "trimmed", "rewound", "undone", "plain"}


@pytest.fixture
def chat(owner):
    return logs.eventful(owner)


def first(chat, kind):
    return next(event for event in chat.events() if event.kind == kind)


def rows(page, pane):
    return [tuple(row) for row in page.eval_on_selector_all(f"#{pane} .row", ROWS)]


def chosen(page):
    return int(page.input_value("#at"))


def search(page, words):
    page.fill("#search", words)
    page.wait_for_selector("#filters :text('found')")


def open_all(page):
    page.eval_on_selector_all(".row", "rows => rows.forEach(row => row.expand())")


def test_each_change_shows_the_fate_of_every_message(visit, chat):
    page, events = visit(chat), list(chat.events())
    changes = [event for event in events if event.kind not in ("message", "config", "interrupt", "continue")]
    assert page.locator("#changes button").count() == page.locator("#chart .marker").count() == len(changes)
    seen = set()
    for n, change in enumerate(changes):
        page.locator("#changes button").nth(n).dispatch_event("click")
        page.eval_on_selector_all(".more", "buttons => [...buttons, ...buttons].forEach(button => button.click())")
        fates, live = dict(rows(page, "history")), chat.filter_compacted(change.id)
        assert list(fates) == list(range(1, change.id + 1))
        assert {id for id, mark in fates.items() if mark not in OUT} == {event.id for event in live}
        history = {event.id for event in chat.fork(f"at {n}", change.id).history()}
        assert {id for id, mark in fates.items() if mark == "rewound" and events[id - 1].kind != "rewind"} == {
            event.id for event in events[: change.id] if event.id not in history and event.kind != "rewind"
        }
        sent = [id for id, mark in rows(page, "prompt") if events[id - 1].kind != "config"]
        assert set(sent) == {event.id for event in live if fates[event.id] != "omitted"}
        seen |= set(fates.values())
    assert seen == OUT | {"kept", "pinned", "cleared", "clipped", "summary", "omitted"}


def test_a_compaction_shows_its_summary_with_the_system_prompt_and_tools(visit, chat):
    summary = first(chat, "summary")
    page = visit(chat, summary.id)
    assert summary.message["content"] in page.inner_text("#prompt .summary pre")
    open_all(page)
    assert "You read files." in page.inner_text("#prompt")
    assert "Reads a file." in page.inner_text("#prompt")
    page.click("#filters .pinned")
    assert rows(page, "history") == [(3, "pinned")]


def test_a_cleared_output_leads_to_its_original(visit, chat):
    page = visit(chat, first(chat, "prune").id)
    cleared = page.locator("#prompt .cleared").first
    cleared.locator("summary").click()
    assert cleared.locator("pre").inner_text().startswith("[Output of read cleared")
    cleared.get_by_text("See the original").click()
    assert page.inner_text("#history [data-id='6'] pre") == list(chat.events())[5].message["content"][0]["content"]


def test_a_reply_leads_to_the_prompt_that_it_answered(visit, chat):
    page = visit(chat, 8)
    page.click("#history [data-id='7'] summary")
    page.get_by_text("See the prompt it answered").click()
    assert chosen(page) == chat.replay(7).at


def test_search_tells_whether_the_model_could_still_see_something(visit, chat):
    page = visit(chat, first(chat, "summary").id)
    search(page, "APPLES says")
    assert rows(page, "history") == [(6, "summarised")]
    assert page.inner_text("#history mark") == "apples says"
    assert rows(page, "prompt") == []
    page.fill("#at", "7")
    page.press("#at", "Enter")
    assert rows(page, "prompt") == [(6, "kept")]


def test_search_takes_words_literally_and_sees_through_escapes_in_arguments(visit, owner):
    chat = owner.conversation("c", "openai-chat")
    chat.append([user("a.c"), *calls("1", format="openai-chat", arguments={"q": '天气 "(a.c'})])
    page = visit(chat)
    search(page, '天气 "(a.')
    assert rows(page, "history") == [(2, "kept")]


def test_the_keyboard_reaches_everything(visit, chat):
    page, prune = visit(chat, 1), first(chat, "prune")
    for key, at in [("]", prune.id), ("ArrowLeft", prune.id - 1), ("ArrowRight", prune.id)]:
        page.keyboard.press(key)
        assert chosen(page) == at
    page.press("#chart", "End")
    assert chosen(page) == chat.head() == int(page.get_attribute("#chart", "aria-valuenow"))
    page.keyboard.press("/")
    page.keyboard.type("read plums.")
    page.wait_for_selector("#filters :text('found')")
    for _ in range(page.locator("#filters button").count() + 1):
        page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    assert page.inner_text("#history [open] pre") == "I have read plums."


def test_a_click_on_a_marker_chooses_its_event_at_any_zoom(visit, chat):
    page = visit(chat, 1)
    for _ in range(2):
        box = page.locator("#chart .marker.prune").first.bounding_box()
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + 4)
        assert chosen(page) == first(chat, "prune").id
        page.keyboard.press("ArrowLeft")
        page.keyboard.press("+")


def test_totals_add_up_usage_and_the_cache(visit, owner):
    chat = owner.conversation("c")
    chat.append([user(), logs.paid("One.", 1_000), user(), logs.paid("Two.", 3_000, cached=1_000)])
    page = visit(chat, 3)
    assert page.locator("#usage tfoot td").all_inner_texts() == ["Total", "2", "4,000", "1,000", "0", "20"]
    assert "25%" in page.inner_text("#totals")
    assert "3,000 tokens, reported" in page.inner_text("#prompt-size")
    assert chat.verify() in page.inner_text("footer")


@pytest.mark.parametrize("change", ["DELETE FROM convstore_events", "UPDATE convstore_events SET kind = 'prune'"])
def test_a_broken_chain_is_announced(visit, chat, tmp_path, change):
    logs.tamper(tmp_path / "store.db", f"{change} WHERE id = 6")
    page = visit(chat)
    assert page.inner_text("#chain") == "Chain broken at event 6"
    assert "event 6" in page.get_by_role("alert").inner_text()
    assert rows(page, "history")


def test_text_stays_text_and_nothing_is_fetched(visit, owner):
    markup = "</script><!--<script>alert(1)</script><img src=x onerror=alert(2)> $style"
    chat = owner.conversation(markup)
    images = [{"type": "url", "url": "https://example.invalid/a.png"}]
    images += [{"type": "base64", "media_type": kind, "data": PIXEL} for kind in ("image/png", "image/svg+xml")]
    chat.configure(markup, [{"name": markup, "input_schema": {}}])
    chat.append([user(f"{markup} \x1b[2J\0 \ud83d \u202e"), *calls("1", name=markup), result("1", markup)])
    chat.append([reply(markup) | {"model": markup, "usage": {"input_tokens": 900}}])
    chat.append(user([{"type": "image", "source": source} for source in images]))
    chat.describe(title=f"{markup}\udc00")
    page = visit(chat)
    open_all(page)
    assert page.inner_text("#history [data-id='2'] pre") == f"{markup} ␛[2J␀ \ufffd \\u202e"
    assert page.inner_text("h1") == f"{markup}\ufffd"
    assert markup in page.inner_text("#usage")
    assert page.locator("script").count() == 2
    assert page.eval_on_selector_all("#history img", "found => found.map(img => img.src)") == [
        f"data:image/png;base64,{PIXEL}"
    ]
    assert "https://example.invalid/a.png" in page.inner_text("#history")
    assert "default-src 'none'" in page.get_attribute("meta[http-equiv]", "content")


def test_the_theme_follows_the_system_until_it_is_switched(visit, chat):
    page = visit(chat)
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    page.wait_for_selector("#theme:text('Light')")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
    page.click("#theme")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == light


def test_a_narrow_screen_needs_no_sideways_scrolling(visit, chat):
    page = visit(chat)
    page.set_viewport_size({"width": 360, "height": 700})
    open_all(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("count", [0, 1])
def test_the_shortest_conversations_have_a_page(visit, owner, count):
    chat = owner.conversation("c")
    chat.describe(title="Just begun")
    chat.append([user()] * count)
    page = visit(chat)
    assert page.inner_text("h1") == "Just begun"
    assert len(rows(page, "prompt")) == count


@pytest.mark.parametrize("every", [None, 4])
def test_a_long_log_lays_out_few_rows_and_brings_more_on_scrolling(visit, owner, every):
    page = visit(logs.long(owner, 5_000, every))
    shown = rows(page, "history")
    assert page.locator(".row").count() < 300
    page.eval_on_selector("#history", "list => list.scrollTop = 0")
    page.wait_for_selector(f"#history [data-id='{shown[0][0] - 1}']")
    search(page, "Task 7.")
    assert rows(page, "history")[0] == ((30, "summarised") if every else (29, "kept"))


def test_an_agents_notes_are_neither_rows_nor_steps(visit, owner):
    chat = owner.conversation("c")
    chat.append([user(), *calls("1")])
    chat._journal.write([Draft("note", {"note": {"type": "progress"}})])
    chat.append(result("1"))
    page = visit(chat, 1)
    page.keyboard.press("ArrowRight")
    assert rows(page, "history") == rows(page, "prompt") == [(1, "kept"), (2, "kept"), (4, "kept")]
