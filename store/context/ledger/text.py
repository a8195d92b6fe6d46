"""Making long text short."""

from string import ascii_letters, digits

CUT = "…"
_IN_NAMES = ascii_letters + digits + "_-./@"
_LONGEST_WORD = 80


def shorten(text: str, length: int) -> str:
    """The start of `text` on one line: `length` characters, then on to the end of that word.

    One line, so that quoted text can never pose as a heading. Whole words, because half a path misleads and
    half a secret escapes redaction.
    """
    reach = length + _LONGEST_WORD
    words = text.split(None, reach)
    line = " ".join(words[:reach])
    if len(line) <= length and len(words) <= reach:
        return line
    for end in range(length, min(reach, len(line))):
        if _is_boundary(line[end]):
            return line[:end] + CUT
    if len(line) <= reach:
        return line
    end = next((end for end in range(length, 0, -1) if _is_boundary(line[end])), length)
    return line[:end] + CUT


def _is_boundary(character: str) -> bool:
    # Chinese and Japanese have no spaces: any character may start a word.
    return character == " " or "\u3000" <= character <= "\u9fff" or "\uff00" <= character <= "\uffef"


def sample(text: str, length: int) -> str:
    """About `length` characters of `text`, from both ends: outputs open with what they are and close with a verdict."""
    if len(text) <= length:
        return text
    start, end = text[: length * 3 // 4], text[len(text) - length // 4 :]
    # The names at the cuts are probably halves.
    return f"{start.rstrip(_IN_NAMES)}\n{end.lstrip(_IN_NAMES)}"
