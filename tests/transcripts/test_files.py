"""The same history saved in other ways, damaged, or still being written."""

import copy
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from store.errors import InputError
from store.transcripts import FORMATS, detect, logs, read, values
from tests.transcripts.builders import (
    SAMPLES,
    Pipe,
    assert_extends,
    jsonl,
    load,
    numbered,
    outline,
    placeless,
    replies,
    says,
)

HI = b'{"role": "user", "content": "hi"}\n'
SAVED = {
    "bom": lambda entries: b"\xef\xbb\xbf" + jsonl(entries),
    "crlf": lambda entries: jsonl(entries).replace(b"\n", b"\r\n"),
    "blank lines": lambda entries: b"\n" + jsonl(entries).replace(b"\n", b"\n \n\n"),
    "no final newline": lambda entries: jsonl(entries).rstrip(),
    "indented": lambda entries: "\n".join(json.dumps(entry, indent="\t") for entry in entries).encode(),
    "sorted keys": lambda entries: "\n".join(json.dumps(entry, sort_keys=True) for entry in entries).encode(),
}


@pytest.mark.parametrize("format", SAMPLES)
@pytest.mark.parametrize("way", SAVED)
def test_the_way_a_file_was_saved_changes_nothing(format, way):
    assert placeless(load(SAVED[way](SAMPLES[format])).records) == placeless(load(SAMPLES[format]).records)


@pytest.mark.parametrize("format", ["claude-code", "codex", "pi"])
def test_a_log_gathered_into_one_list_reads_the_same(format):
    assert placeless(load([SAMPLES[format]]).records) == placeless(load(SAMPLES[format]).records)


@pytest.mark.parametrize("step", [1, 2, 3, 7])
def test_a_value_may_be_split_between_reads_anywhere(step):
    data = '\ufeff{"a": -1.5e+10, "messages": [12.25, true, "é\\ud83d\\ude00😀"]}\n{"b": [null, -1E-2]}'.encode()
    found = [value.data for value in values.values(Pipe(data, step), "f", [])]
    assert found == [json.loads(line) for line in data.split(b"\n")]


def test_unusual_text_and_numbers_survive():
    data = '{"role": "user", "content": "a\u2028b\x85\\ud83d\\u0000", "n": 1%s}\n' % ("0" * 400)
    first, second = numbered(load(data.encode() + HI))
    assert first.message == {"role": "user", "content": "a\u2028b\x85\ud83d\0", "n": 10**400}
    assert second.where == "log.json, line 2"


def test_a_last_line_torn_anywhere_is_named_and_the_rest_is_taken():
    last = '{"role": "user", "x": [true, null, -1.5e3], "content": "😀\\ud83d\\ude00\\n"}'.encode()
    for length in range(1, len(last)):
        source = load(HI + last[:length])
        assert outline(source) == ["hi"]
        assert source.notes == ["log.json, line 2: the last record is cut short, and was left out."]


@pytest.mark.parametrize(
    "damage", [b'{"role": "us', b'{"role":', b'{"role": "user"', b"oops", b'{"a": 1,}', b'{"a": "\xff"}', b"\0\0", b"7"]
)
def test_a_damaged_record_is_named_by_file_and_line(damage):
    with pytest.raises(InputError, match=r"^log\.json, line 3: "):
        load(HI + b"\n" + damage + b"\n" + HI)


def test_a_document_that_is_cut_short_is_refused():
    data = json.dumps(SAMPLES["anthropic"][0], indent=1).encode()
    for length in range(len(data)):
        with pytest.raises(InputError):
            load(data[:length])


def test_a_field_of_the_wrong_type_is_named():
    with pytest.raises(InputError, match="line 2: 'message' must be an object, not text"):
        load([says("u", None), says("v", "u") | {"message": "hi"}])


def test_respelled_keys_are_refused_rather_than_taken_as_absent():
    with pytest.raises(InputError, match="found the key 'parent_uuid' where 'parentUuid' belongs"):
        load(jsonl(SAMPLES["claude-code"]).replace(b"parentUuid", b"parent_uuid"))


def test_utf16_is_refused_with_the_remedy():
    with pytest.raises(InputError, match=r"UTF-16.*save it as UTF-8"):
        load(HI.decode().encode("utf-16"))


@pytest.mark.parametrize("depth", [200, 100_000])
def test_deep_nesting_is_refused(depth):
    def nested(levels):
        return HI + b'{"role": "user", "content": ' + b"[" * levels + b"]" * levels + b"}"

    assert len(numbered(load(nested(199)))) == 2
    with pytest.raises(InputError, match=r"line 2: .* 200 levels"):
        load(nested(depth))


def test_a_record_without_end_is_refused_at_the_size_limit():
    class Endless:
        given = 0

        def read(self, size):
            start = b"" if self.given else HI + b'{"content": "'
            self.given += size
            return start + b"x" * size

    file = Endless()
    with pytest.raises(InputError, match=r"line 2: .* 64 MB"):
        read(file, "f")
    assert file.given < 66 << 20


def test_the_size_limit_is_for_a_message_not_a_conversation(monkeypatch):
    monkeypatch.setattr(values, "MAX_BYTES", 100)
    assert len(numbered(load({"messages": [json.loads(HI)] * 50}))) == 50


@pytest.mark.parametrize(
    "line", [lambda n: {"role": "user", "content": "x" * 500}, lambda n: replies(f"{n:036}", f"{n - 1:036}")]
)
def test_memory_does_not_grow_with_the_log(line, monkeypatch):
    monkeypatch.setattr(logs, "REMEMBERED", 100)
    monkeypatch.setattr(detect, "_SPOOL_BYTES", 10_000)

    def peak(lines):
        file = Pipe(jsonl(map(line, range(lines))), step=10_000)
        tracemalloc.start()
        try:
            assert sum(1 for _ in read(file, "f").records) == lines + 1
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(4000) < peak(400) + 300_000


@pytest.mark.parametrize("format", ["claude-code", "codex", "pi"])
def test_a_growing_log_keeps_its_earlier_records(format):
    entries = SAMPLES[format]
    for length in range(1, len(entries)):
        assert_extends(load(entries[:length]), load(entries))


def _places(data):
    keys = data.keys() if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ()
    for key in keys:
        yield data, key
        yield from _places(data[key])


ODD = [None, True, 0, -1, 10**30, 1e308, float("nan"), "", "x", "\ud83d", "user", "u1", [], [None], [{}], [[]], {}]
ODD += [{"type": []}, "0001-01-01T00:00:00+23:00"]


@settings(max_examples=400, derandomize=True, database=None, deadline=None)
@given(st.sampled_from(sorted(SAMPLES)), st.none() | st.sampled_from(FORMATS), st.data())
def test_a_malformed_log_is_refused_or_gives_consistent_records(sample, format, data):
    entries = copy.deepcopy(SAMPLES[sample])
    for _ in range(data.draw(st.integers(1, 3))):
        places = list(_places(entries)) or [([None], 0)]
        parent, key = places[data.draw(st.integers(0, len(places) - 1))]
        if data.draw(st.booleans()):
            parent[key] = copy.deepcopy(data.draw(st.sampled_from(ODD)))
        else:
            del parent[key]
    try:
        source = load(entries, format=format)
    except InputError as error:
        assert str(error).startswith("log.json")
        return
    for conversation in {record.conversation for record in source.records}:
        for position, record in enumerate(numbered(source, conversation), 1):
            assert 0 <= (getattr(record, "tail", None) or getattr(record, "to", 0)) < position
