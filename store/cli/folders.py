"""Which files an import reads, and the ids that keep them apart."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from store.cli.terminal import counted, note
from store.errors import InputError

_SUFFIXES = (".json", ".jsonl", ".ndjson")


@dataclass
class Input:
    path: str
    #: The conversation's id, if the file has none of its own.
    stem: str
    #: It was found in a folder, so it may be no transcript at all.
    found: bool = False
    #: In bytes; unknown for a pipe.
    size: int | None = None


def inputs(paths: Sequence[str]) -> list[Input]:
    """A file in a folder is named by its path below that folder, which no other file's arrival changes."""
    chosen: dict[str, Input] = {}
    for path in paths:
        if path == "-":
            chosen[path] = Input(path, "stdin")
            continue
        os.stat(path)  # a misspelt name stops the command before anything is stored
        for each in _below(path) if os.path.isdir(path) else [Input(path, Path(path).stem)]:
            each.size = os.path.getsize(each.path) if os.path.isfile(each.path) else None
            chosen.setdefault(os.path.abspath(each.path), each)
    _tell_apart(chosen)
    return list(chosen.values())


def _below(folder: str) -> list[Input]:
    def fail(error: OSError) -> None:
        raise error

    files: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    wanted = sorted(file for file in files if file.suffix.lower() in _SUFFIXES and file.is_file())
    if not wanted:
        raise InputError(f"{folder} holds no {', '.join(_SUFFIXES)} file.")
    if len(files) > len(wanted):
        note(f"{folder}: passed over {counted(len(files) - len(wanted), 'file')} not named {', '.join(_SUFFIXES)}.")
    return [Input(str(file), file.relative_to(folder).with_suffix("").as_posix(), found=True) for file in wanted]


def _tell_apart(chosen: dict[str, Input]) -> None:
    """Files that would share an id get as much of their paths as it takes."""
    claims: dict[str, list[str]] = defaultdict(list)
    for path, each in chosen.items():
        if path != "-":
            claims[each.stem].append(path)
    for paths in (paths for paths in claims.values() if len(paths) > 1):
        root = os.path.commonpath([path.rpartition(chosen[path].stem.replace("/", os.sep))[0] for path in paths])
        below = {path: Path(path).relative_to(root) for path in paths}
        distinct = len({place.with_suffix("") for place in below.values()}) == len(paths)
        for path, place in below.items():
            chosen[path].stem = (place.with_suffix("") if distinct else place).as_posix()
