"""Recognises what a redaction left of something that the application still has whole.

The store keeps nothing of a secret, so all there is to go by is the text around its mark.
"""

from typing import Any

MARK = "[redacted]"


def fits(stored: str, given: str) -> bool:
    """Whether `stored` is `given`, or what a redaction left of it."""
    if MARK not in stored:
        return stored == given
    first, *middle, last = stored.split(MARK)
    position = len(first)
    for piece in middle:
        if (position := given.find(piece, position)) < 0:
            return False
        position += len(piece)
    return given.startswith(first) and given[position:].endswith(last)


def stands_for(stored: Any, given: Any) -> bool:
    """`fits` for JSON. A mark that the application wrote itself hides nothing."""
    if stored == given:
        return True
    if isinstance(stored, str) and isinstance(given, str):
        return stored.count(MARK) > given.count(MARK) and fits(stored, given)
    if isinstance(stored, dict) and isinstance(given, dict):
        return stored.keys() == given.keys() and all(stands_for(stored[key], given[key]) for key in given)
    if isinstance(stored, list) and isinstance(given, list):
        return len(stored) == len(given) and all(map(stands_for, stored, given))
    return False
