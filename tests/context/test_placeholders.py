from store import Policy
from tests.builders import kinds, prose, text, tool_step, user

WINDOW = Policy(context_window=16_000)


def run_until_it_acts(chat, output):
    chat.append(user("Look through the files."))
    for n in range(100):
        chat.append(tool_step(f"c{n}", output(n)))
        prompt = chat.prepare()
        if acted := [kind for kind in kinds(chat) if kind != "message"]:
            return acted, prompt
    raise AssertionError("the prompt never reached the trigger")


def test_a_placeholder_names_the_tool_the_size_and_the_event(alice):
    chat = alice.conversation("c", policy=WINDOW.replace(prune_protect=0, prune_minimum=0))
    chat.append([user(), *tool_step("a", "word " * 400, name="fetch"), *tool_step("b")])
    chat.prune()
    assert "[Output of fetch cleared (2,000 characters). Read event 3 to see it.]" in text(chat.prompt())


def test_an_automatic_prune_keeps_the_names_that_it_would_hide(alice):
    acted, prompt = run_until_it_acts(alice.conversation("c", policy=WINDOW), lambda n: f"order_{n}x {prose(600)}")
    assert acted == ["prune"]
    assert "It mentioned: order_0x]" in text(prompt)


def test_outputs_made_of_names_are_compacted_since_a_prune_would_save_little(alice):
    def listing(n):
        return "\n".join(f"src/part_{n}/file_{m}.py" for m in range(60))

    acted, _ = run_until_it_acts(alice.conversation("c", policy=WINDOW), listing)
    assert acted == ["summary"]
