"""Finding names: the strings that have to be repeated exactly, as opposed to words."""

import re
from collections.abc import Iterator

LONGEST = 160  # anything longer is data, not a name

# ASCII only, since Chinese puts no space between a name and the words around it.
_CANDIDATE = re.compile(r"https?://[\w./~%?=&#:@+-]+|[\w./~@-]{4,}", re.ASCII)
_FILE = re.compile(r"[\w-]\.[a-z][a-z0-9]{0,4}$")
# Without a folder, only a familiar ending tells `main.py` from `self.size`.
_ENDING = re.compile(
    r"\w\.(?:c|cc|cfg|conf|cpp|cs|css|csv|docx|go|h|hpp|html|ini|ipynb|java|jpg|js|json|jsonl|jsx|kt|lock|md|mjs|"
    r"pdf|php|png|proto|py|rb|rs|rst|sh|sql|svg|swift|tf|toml|ts|tsv|tsx|txt|vue|xlsx|xml|yaml|yml|zip)$"
)
_QUANTITY = re.compile(r"[\d.]+[A-Za-z]{1,3}|\d{0,4}(?:[.-]\d*)?|\d{4}-\d\d-\d\dT[\d.]*Z?")


def find(text: str) -> list[str]:
    """The paths, addresses, flags, ids and identifiers in `text`, once each and in order."""
    # Outputs are often JSON, whose escapes would stick to the next word.
    candidates = dict.fromkeys(_CANDIDATE.findall(text.replace("\\n", " ").replace("\\t", " ")))
    unusual = (candidate for candidate in candidates if not (candidate.isalpha() and candidate[1:].islower()))
    return list(dict.fromkeys(name for candidate in unusual for name in _names_in(candidate)))


def is_file(name: str) -> bool:
    """Whether `name` is the path of a file or folder."""
    if "://" in name or name.startswith("@"):
        return False
    if "/" not in name:
        return bool(_ENDING.search(name))
    return bool(_FILE.search(name)) or (name.startswith(("/", "~/", "./", "../")) and name.count("/") > 1)


def may_be_prose(name: str) -> bool:
    """Whether `name` could as well be a hyphenated word, like `well-known`."""
    return "-" in name and not name.startswith("-") and name.replace("-", "").isalpha()


def parts(name: str) -> list[str]:
    """The shorter names that a reader can take from `name`: for a path, its endings, folders and stem."""
    steps = name.split("/")
    return [*("/".join(steps[n:]) for n in range(len(steps))), *steps, steps[-1].partition(".")[0]]


def _names_in(candidate: str) -> Iterator[str]:
    candidate = candidate.rstrip(".-/:?")
    if len(candidate) > LONGEST:
        return
    if not candidate.startswith("--"):
        candidate = candidate.lstrip("-@")  # the marks of a diff, a mention or a decorator
    if candidate.startswith(("./", "../")):
        # Relative to a folder we do not know, and spelt another way from each.
        candidate = candidate.rpartition("./")[2]
    if "://" in candidate or is_file(candidate) or "@" in candidate:
        yield candidate
    elif "/" in candidate:
        if any(map(_is_coined, candidate.split("/"))):
            yield candidate
    elif "." in candidate and not any(map(str.isdigit, candidate)):
        # In `self.cache.max_size` only the last part is worth keeping. Versions and keys have digits, and stay whole.
        yield from filter(_is_coined, candidate.split("."))
    elif _is_coined(candidate):
        yield candidate


def _is_coined(word: str) -> bool:
    """Whether `word` is no dictionary word or plain amount: a flag, an id, or words joined into an identifier."""
    if len(word) < 4:
        return False
    if word.isalpha():
        return not (word[1:].islower() or word.isupper())
    return any(map(str.isalnum, word)) and not _QUANTITY.fullmatch(word.lstrip("-~."))
