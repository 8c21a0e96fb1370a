"""The files that folders and patterns stand for, here or in an object store."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from lineal.errors import LinealError
from lineal.language import tr
from lineal.tables import remote

_SEPARATOR = re.compile(r"[/\\]" if os.name == "nt" else "/")
_HIDDEN = (".", "_", "~$")
# What Office, Windows, Hadoop and Spark leave beside the data. A shell's * passes these on.
_LITTER = re.compile(
    r"~\$.*|Thumbs\.db|desktop\.ini|.*_\$folder\$"
    r"|_(SUCCESS|temporary|(common_|spark_)?metadata|(started|committed)_\d+)"
)


@dataclass(frozen=True)
class Located:
    source: Any  # a path or an open file
    root: Sequence[str] = ()  # the folder that the search for it began in, name by name


def segments(path: str) -> list[str]:
    """The names that lead to a file or folder, from the top."""
    whole = path if remote.is_remote(path) else os.path.abspath(path)
    return [name for name in _SEPARATOR.split(whole) if name]


def expand(paths: Sequence[Any]) -> list[Any]:
    return [located.source for located in search(paths)]


def search(paths: Sequence[Any]) -> list[Located]:
    given = [p if hasattr(p, "read") else os.path.expanduser(os.fsdecode(p)) for p in paths]
    meant = [path for path in given if not _is_litter(path)] or given
    located: list[Located] = []
    for path in meant:
        matches = _matches(path) if isinstance(path, str) else [Located(path)]
        if not matches:
            raise LinealError(tr("No file matches {path}.", path=path))
        located += matches
    return located


def _is_litter(path: Any) -> bool:
    return isinstance(path, str) and bool(_LITTER.fullmatch(os.path.basename(path.rstrip("/"))))


def _matches(path: str) -> list[Located]:
    """A name that exists is never a pattern. One that does not is refused when it is opened."""
    names = segments(path)
    if remote.is_remote(path):
        kind = remote.kind(path)
    else:
        kind = "directory" if os.path.isdir(path) else "file" if os.path.exists(path) else ""
    if kind == "directory":
        return _visible(_inside(path), names, ())
    if kind or not glob.has_magic(path):
        return [Located(path, names[:-1])]
    # The working folder's own name may look like a pattern, so count from the end.
    typed = [name for name in _SEPARATOR.split(os.path.normpath(path)) if name]
    fixed = next((i for i, name in enumerate(typed) if glob.has_magic(name)), len(typed) - 1)
    pattern = typed[fixed:]
    files = set()
    for match, is_file in _glob(path).items():
        if is_file or "=" in segments(match)[-1]:  # a folder counts if it is a partition
            files.update([match] if is_file else _inside(match))
    return _visible(files, names[: -len(pattern)], pattern)


def _glob(pattern: str) -> dict[str, bool]:
    if remote.is_remote(pattern):
        return remote.matches(pattern)
    return {match: os.path.isfile(match) for match in glob.glob(pattern, recursive=True)}


def _inside(folder: str) -> list[str]:
    pattern = os.path.join(glob.escape(folder), "**")
    everything = remote.inside(folder) if remote.is_remote(folder) else _glob(pattern)
    return [path for path, is_file in everything.items() if is_file]


def _visible(files: Iterable[str], root: Sequence[str], pattern: Sequence[str]) -> list[Located]:
    """Leave out what is hidden below the root, unless the pattern spells out how it begins."""
    hidden = tuple(mark for mark in _HIDDEN if not any(p.startswith(mark) for p in pattern))

    def is_hidden(name: str) -> bool:
        partition = name.startswith("_") and "=" in name
        return bool(_LITTER.fullmatch(name)) or (name.startswith(hidden) and not partition)

    shown = (path for path in files if not any(map(is_hidden, segments(path)[len(root) :])))
    return [Located(path, root) for path in sorted(shown)]
