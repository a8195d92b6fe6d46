"""The default token estimate: no vocabulary, no network, and erring high.

A tokenizer cuts text where the kind of character changes, and again inside runs that it does not know. So the
estimate charges for each change of kind and for each byte. Both sums are taken by translating the bytes to bit
patterns and counting the bits of the result as one integer, which keeps Python out of the loop.
docs/counting.md has the measured error.
"""

from string import ascii_lowercase, ascii_uppercase, digits, punctuation


def _table(*rows: tuple[bytes | range, int]) -> list[int]:
    """A value for each byte: that of the last row naming it, or zero."""
    values = {byte: value for members, value in rows for byte in members}
    return [values.get(byte, 0) for byte in range(256)]


def _bits(number: int) -> int:
    return (1 << number) - 1


# A change of kind costs a sixth of a token for each bit that differs. Digits lie furthest from the rest, as they
# never share a token with anything. Capitals and line breaks are zero, and are charged by the byte.
_KINDS = bytes(
    _table(
        (ascii_lowercase.encode(), 0b00000011),
        (digits.encode(), 0b00111100),
        (punctuation.encode(), 0b01100000),
        (b" ", 0b01000000),
        (range(0x80, 0x100), 0b10000000),
    )
)

# Eighths of a token. Beyond ASCII, a character is charged on its first byte, which tells its script.
_PRICES = _table(
    (range(0x20), 8),  # control characters
    (b"\x7f", 8),
    (b"\t", 2),
    (b"\n\r", 5),
    (b"bvwy", 1),
    (b"jkqxz", 8),  # rare in English words, so a sign of random text or of another language
    (ascii_uppercase.encode(), 4),
    (digits.encode(), 3),
    (punctuation.encode(), 4),
    (b",", 7),  # nearly always a token of its own
    (b"-=_*#.", 1),  # these join words, or repeat to draw a rule
    (range(0xC2, 0xCE), 14),  # accented Latin, which splits the word around it
    (range(0xCE, 0xE0), 3),  # Greek, Cyrillic, Hebrew, Arabic
    (b"\xd0", 2),  # the commoner half of Cyrillic
    (b"\xe0\xe1", 3),  # Indic scripts, Thai, Georgian
    (b"\xe2", 8),  # typographic marks, arrows, boxes
    (b"\xe3", 6),  # kana
    (range(0xE4, 0xEA), 8),  # Chinese characters
    (range(0xEA, 0xEE), 6),  # Korean
    (b"\xee\xef", 8),  # private use, full-width forms
    (range(0xF0, 0xF5), 19),  # emoji
)
# A byte has only eight bits, so what costs more than a token needs a second table. ASCII never does.
_WHOLES = bytes(_bits(max(price - 1, 0) // 8) for price in _PRICES)
_EIGHTHS = bytes(_bits(price - 8 * whole.bit_count()) for price, whole in zip(_PRICES, _WHOLES, strict=True))

_number = int.from_bytes  # looking this up costs as much as calling it


def estimate(text: str) -> int:
    """About how many tokens `text` takes: a quarter more than o200k counts, on average."""
    data = text.encode("utf-8", "surrogatepass")
    size = len(data)
    kinds = _number(data.translate(_KINDS))
    # In 96ths of a token. Every byte costs a little, so that no long run is free.
    cost = 16 * (kinds ^ kinds >> 8).bit_count() + 12 * _number(data.translate(_EIGHTHS)).bit_count() + 3 * size
    if size > len(text):
        cost += 96 * _number(data.translate(_WHOLES)).bit_count()
    return (cost + 95) // 96
