"""Bloom filters that say whether a block of text may contain a string.

They hold every sequence of one to four bytes, so Chinese and identifiers need no tokeniser, and the bytes around each
gap between words, since a phrase of common words has no rare sequence that short. Stored filters depend on all of this.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.uint64]

#: A filter fits on one Postgres page, and about half its bits are set when it holds this much distinct text.
_MOST_BYTES = 7_000
_MOST_DISTINCT = 20_000
#: A block that may match is read whole, so even repetitive text is cut at this length.
_MOST_TEXT = 64_000
_PROBES = 40
#: How many bytes before and after a gap between words make a feature, and how many bits it sets.
_WINDOWS = ((3, 4, 1), (2, 4, 2), (3, 3, 1), (4, 2, 2), (2, 2, 3))
#: Likewise for plain sequences, by length. One that may be a whole query needs more bits than one of several.
_SEQUENCES = ((4, 2), (3, 5), (2, 5), (1, 5))
_MULTIPLIERS = np.array(
    [0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93, 0xA0761D6478BD642F, 0xE7037ED1A0B428DB], np.uint64
)


def _distinct(numbers: Numbers) -> Numbers:
    ordered = np.sort(numbers)
    return np.concatenate((ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]))


def _positions(text: bytes) -> Iterator[Numbers]:
    """The bits that a text sets, the most telling first. Any text that contains it sets them too."""
    codes = np.frombuffer(text, np.uint8)
    # The eight bytes that start at each offset, as one number.
    eights: Numbers = np.ndarray(len(text), "<u8", text + bytes(7), strides=1)
    gaps = np.flatnonzero((codes[1:] == 32) & (codes[:-1] != 32) | (codes[1:] == 95)) + 1

    def hashed(starts: Numbers, length: int, bits: int) -> Numbers:
        features = _distinct(starts & np.uint64(256**length - 1)) + np.uint64(length << 59)
        mixed: Numbers = (features ^ (features >> np.uint64(29))) * _MULTIPLIERS[:bits, None]
        return (mixed >> np.uint64(33)).ravel()

    for before, after, bits in _WINDOWS:
        inside = gaps[(gaps >= before) & (gaps + after < len(text))]
        yield hashed(eights[inside - before], before + 1 + after, bits)
    whole = max(0, len(text) - 3)
    # Each shorter sequence starts one of four bytes, unless it is at the very end.
    fours = _distinct(eights[:whole] & np.uint64(256**4 - 1))
    for length, bits in _SEQUENCES:
        yield hashed(np.concatenate((fours, eights[whole : max(0, len(text) - length + 1)])), length, bits)


def _lines(folded: str) -> list[bytes]:
    """Logs repeat whole lines a great deal, so each counts once, and no probe spans two."""
    return folded.encode(errors="surrogatepass").split(b"\n")


class Filter:
    def __init__(self) -> None:
        self._lines: set[bytes] = set()
        self._distinct = self._size = 0

    def add(self, folded: str) -> None:
        lines = set(_lines(folded)) - self._lines
        self._lines |= lines
        # Chinese has many more distinct sequences to a byte than English has.
        self._distinct += sum(map(len, lines)) * (1 if folded.isascii() else 2)
        self._size += len(folded) + 200

    @property
    def full(self) -> bool:
        return self._distinct >= _MOST_DISTINCT or self._size >= _MOST_TEXT

    def bits(self) -> bytes:
        text = b"\n".join(sorted(self._lines))
        # One event may be enormous, so it is hashed in overlapping slices.
        slices = (text[n : n + 2**20 + 8] for n in range(0, len(text) + 1, 2**20))
        # Were all filters of one length, a string whose bits fell on those of common text would match them all.
        bits = np.zeros(8 * min(_MOST_BYTES - len(text) % 199, 8 + len(text)), bool)
        for piece in slices:
            bits[np.concatenate(list(_positions(piece))).astype(np.uint32) % np.uint32(len(bits))] = True
        return np.packbits(bits, bitorder="little").tobytes()


def probes(folded: str) -> list[int]:
    """Bits that are set, modulo its length, in the filter of any text that contains this."""
    kinds = zip(*map(_positions, _lines(folded[:1_000])), strict=True)
    found = [sorted(np.concatenate(kind).tolist()) for kind in kinds]
    phrases = sorted(position for kind in found[: len(_WINDOWS)] for position in kind)[: _PROBES * 2 // 3]
    return [*phrases, *(position for kind in found[len(_WINDOWS) :] for position in kind)][:_PROBES]
