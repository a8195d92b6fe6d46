"""Bloom filters that say whether a block of text may contain a string.

They hold every sequence of one to four bytes, so Chinese and identifiers need no tokeniser, and the bytes around each
gap between words, since a phrase of common words has no rare sequence that short. Stored filters depend on all of this.
"""

import re
import struct
from collections.abc import Collection
from itertools import pairwise
from zlib import crc32

#: A filter fits on one Postgres page, and about half its bits are set when it is this full.
_MOST_BYTES = 7_000
_MOST_POSITIONS = 25_000
#: A block that may match is read whole, so even repetitive text is cut at this length.
_MOST_TEXT = 64_000
_PROBES = 40
#: How many bytes before and after a gap between words make a feature.
_WINDOWS = ((2, 2), (3, 3))
_GAPS = [re.compile(rb"[ _](?<=(.{%d}[^ ].))(?=(.{%d}))" % (before - 1, after)) for before, after in _WINDOWS]
_MULTIPLIERS = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93, 0xA0761D6478BD642F, 0xE7037ED1A0B428DB)


def _bytes(folded: str) -> bytes:
    return folded.encode(errors="surrogatepass")


def _phrases(text: bytes) -> set[int]:
    """Positions for the bytes around each gap between words, and for each two gaps in a row."""
    narrow, wide = (list(map(crc32, map(b"".join, gap.findall(text)))) for gap in _GAPS)
    pairs = {first * 3 + second for first, second in pairwise(narrow)}
    return {*_positions(set(narrow), 3), *_positions(pairs.union(wide), 2)}


def _positions(features: Collection[int], hashes: int = 5) -> list[int]:
    """Two bits are enough for a feature that a query has several of. One that may stand alone needs more."""
    return [feature * by >> 33 & 0x7FFFFFFF for by in _MULTIPLIERS[:hashes] for feature in features]


class Filter:
    def __init__(self) -> None:
        self._lines: set[bytes] = set()
        self._grams: set[int] = set()
        self._phrases: set[int] = set()
        self._size = 0

    def add(self, folded: str) -> None:
        # Logs repeat whole lines a great deal, so each counts once, and no probe spans two.
        lines = set(_bytes(folded).split(b"\n")) - self._lines
        self._lines |= lines
        # With the padding, each shorter sequence is the start of one of four.
        text = b"\n".join(lines) + b"\n\n\n"
        for offset in range(4):
            self._grams.update(struct.unpack_from(f"<{(len(text) - offset) // 4}I", text, offset))
        self._phrases |= _phrases(text)
        self._size += len(folded) + 200

    @property
    def full(self) -> bool:
        return 4 * len(self._grams) + len(self._phrases) >= _MOST_POSITIONS or self._size >= _MOST_TEXT

    def bits(self) -> bytes:
        positions, shorter = [*_positions(self._grams, 2), *self._phrases], self._grams
        for mask in (0xFFFFFF, 0xFFFF, 0xFF):
            shorter = {gram & mask for gram in shorter}
            positions += _positions(shorter)
        # Were all filters of one length, a string whose bits fell on those of common text would match them all.
        size = 8 * min(_MOST_BYTES - len(positions) % 199, 8 + len(positions) // 3)
        digits = bytearray(b"0") * size
        for position in positions:
            digits[position % size] = 49
        return int(digits[::-1], 2).to_bytes(size // 8, "little")


def probes(folded: str) -> list[int]:
    """Bits that are set, modulo its length, in the filter of any text that contains this. The most telling first."""
    lines = _bytes(folded[:1_000]).split(b"\n")

    def grams(length: int) -> set[int]:
        return {int.from_bytes(line[n : n + length], "little") for line in lines for n in range(len(line) - length + 1)}

    phrases = {position for line in lines for position in _phrases(line)}
    found = sorted(phrases)[: _PROBES * 2 // 3] + sorted(_positions(grams(4), 2))
    return [*found, *(position for length in (3, 2, 1) for position in _positions(grams(length)))][:_PROBES]
