"""Fork, rewind, undo and pin."""

import pytest

from store import ConflictError, InputError, NotFoundError, Policy
from tests.audit.tools import said, sql, talk
from tests.builders import ids, prose, text, tool_step, user


def test_a_fork_copies_no_event_and_has_its_parents_view(url, alice):
    chat = talk(alice.conversation("a"), 6, prose(40))
    chat.compact()
    fork = chat.fork("b")
    assert sql(url, "SELECT count(*) FROM convstore_events") == [(13,)]
    assert (dict(fork.prompt()), fork.verify()) == (dict(chat.prompt()), chat.verify())
    for at in range(14):
        assert chat.fork(f"at {at}", at=at).filter_compacted() == chat.filter_compacted(at=at)


def test_forks_of_forks_never_affect_each_other(alice):
    chat = talk(alice.conversation("a"), 2)
    child = talk(chat.fork("b", at=2), 2, "child")
    grandchild = talk(child.fork("c", at=4), 1, "grandchild")
    talk(chat, 1, "parent").rewind(0)
    child.rewind(1)
    assert said(grandchild)[::2] == ["question 0", "child 0", "grandchild 0"]
    assert [ids(each.filter_compacted()) for each in (chat, child, grandchild)] == [[], [1], [1, 2, 3, 4, 5, 6]]
    assert (grandchild.info().parent, grandchild.info().forked_at) == ("b", 4)


def test_a_fork_needs_a_free_id_and_a_real_place(alice):
    chat = talk(alice.conversation("a"), 1)
    for error, id, at in ((ConflictError, "a", 1), (NotFoundError, "b", 3), (InputError, "b", -1), (InputError, "", 1)):
        with pytest.raises(error):
            chat.fork(id, at=at)
    assert len(alice.conversations()) == 1


def test_a_rewind_to_between_two_summaries_leaves_the_first(alice):
    chat = talk(alice.conversation("a"), 6, prose(40))
    first = chat.compact()
    middle, prompt = talk(chat, 6, prose(40)).head(), dict(chat.prompt())
    chat.compact()
    latest = dict(chat.prompt())
    rewind = chat.rewind(middle)
    assert (chat.filter_compacted()[0].id, dict(chat.prompt())) == (first.id, prompt)
    with pytest.raises(ConflictError):
        chat.rewind(1, expect=middle)
    chat.rewind(rewind.id - 1)
    assert dict(chat.prompt()) == latest


def test_an_undo_keeps_what_followed_and_can_be_undone(alice):
    chat = talk(alice.conversation("a"), 6, prose(40))
    summary = chat.compact()
    compacted = ids(talk(chat, 1).filter_compacted())
    undo = chat.undo(summary.id)
    assert ids(chat.filter_compacted()) == [*range(1, 13), 14, 15]
    chat.undo(undo.id)
    assert ids(chat.filter_compacted()) == compacted


def test_an_undone_prune_shows_its_outputs_again(alice):
    chat = alice.conversation("a", policy=Policy(prune_protect=10, prune_minimum=10))
    chat.append([user(), *tool_step("c1", prose(300)), *tool_step("c2")])
    whole, prune = dict(chat.prompt()), chat.prune()
    assert dict(chat.prompt()) != whole
    chat.undo(prune.id)
    assert dict(chat.prompt()) == whole


def test_a_pin_brings_back_a_whole_step_until_it_is_lifted(alice):
    chat = alice.conversation("a")
    chat.append([user(), *tool_step("c1", "the rules")])
    summary = talk(chat, 6, prose(40)).compact()
    chat.pin(2)
    assert ids(chat.filter_compacted())[:3] == [2, 3, summary.id]
    talk(chat, 6, prose(40)).compact()
    assert "the rules" in text(dict(chat.prompt()))
    chat.unpin(2)
    assert chat.filter_compacted()[0].summary


def test_only_a_live_event_of_the_right_kind_is_undone_or_pinned(alice):
    chat = talk(alice.conversation("a"), 6, prose(40))
    rewound = chat.compact()
    chat.rewind(11)
    summary = chat.compact()
    for revise, id in ((chat.undo, 1), (chat.undo, rewound.id), (chat.pin, 12), (chat.pin, summary.id)):
        with pytest.raises(InputError):
            revise(id)
    assert chat.head() == summary.id
