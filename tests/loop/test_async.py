import asyncio
import itertools
import threading

import pytest

import store
from store import AsyncStore, InputError, Policy
from store.counters import Estimate
from tests.builders import reply, text, user
from tests.loop.agent import SMALL, TASK, crowded, turns


def run(url, main, policy=None, **options):
    async def opened():
        async with AsyncStore(url, **options) as db:
            chat = db.user("alice").conversation("c", policy=policy)
            await chat.append([*turns(16), user(TASK)])
            return await main(chat)

    return asyncio.run(opened())


@pytest.mark.parametrize("name", ["Store", "User", "Conversation"])
def test_every_public_name_has_an_async_twin(name):
    public = {each for each in dir(getattr(store, name)) if not each.startswith("_")}
    assert public - set(dir(getattr(store, f"Async{name}"))) == set()


def test_summarisers_and_hooks_may_be_async(url):
    heard = []

    async def summarise(request):
        return "The story so far."

    async def hook(notice):
        heard.append(notice.kind)

    prompt = run(url, lambda chat: chat.prepare(), SMALL.replace(summarizer=summarise), on_event=hook)
    assert "The story so far." in text(prompt) and heard == ["summary"]


def test_a_counter_never_runs_on_the_event_loop(sqlite_url):
    class Watched(Estimate):
        def count_text_tokens(self, text):
            assert threading.current_thread() is not threading.main_thread()
            return 1

    assert run(sqlite_url, lambda chat: chat.prompt(), Policy(counter=Watched())).tokens > 0


def test_a_cancelled_wait_for_an_event_loses_none(url):
    async def main(chat):
        stream = chat.follow(await chat.head())
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(stream), 0.01)
        await chat.append(reply())
        return await anext(stream)

    assert run(url, main).message == reply()


def test_a_step_cancelled_at_any_await_leaves_a_sound_conversation(url):
    async def main(chat):
        for point in itertools.count():
            await chat.append([*turns(16), user(TASK)])
            task, awaits = asyncio.ensure_future(chat.step(lambda prompt: slow(reply()))), 0
            while not task.done() and awaits < point:
                await asyncio.sleep(0.002 * point)
                awaits += 1
            finished = not task.cancel()
            await asyncio.gather(task, return_exceptions=True)
            assert task.cancelled() or task.result() == reply()
            assert await chat.verify() and not any(event.kind == "failure" for event in await chat.events())
            if finished:
                break
        return await chat.prepare()

    async def slow(answer):
        await asyncio.sleep(0.01)
        return answer

    assert run(url, main, SMALL.replace(summarizer=lambda request: slow("So far."))).tokens <= SMALL.budget


def test_an_async_send_on_the_plain_store_is_told_what_it_needs(owner):
    async def send(prompt):
        return reply()

    with pytest.raises(InputError, match="needs AsyncStore"):
        crowded(owner).step(send)
