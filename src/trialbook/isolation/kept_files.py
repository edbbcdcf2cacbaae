"""The files that a trial made or changed, for its book."""

import filecmp
import os
from collections.abc import Iterator
from pathlib import Path

from trialbook.isolation.work_folder import WorkFolder
from trialbook.records.text import encodable

# What tools leave behind as they run. It would crowd out the agent's own work.
_LITTER = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".git"})
_MOST_FILES = 1000


def kept_files(folder: WorkFolder, most_bytes: int) -> tuple[dict[str, bytes], list[str]]:
    """The files by name, and the names of those left out. Small files near the top go first.

    Only plain files count: a link could lead anywhere, and a pipe would never end.
    """
    if not folder.made or most_bytes <= 0:
        return {}, []
    given = folder.given()
    kept: dict[str, bytes] = {}
    left_out = []
    for _, size, name in sorted(_files_in(folder.path)):
        path = folder.path / name
        try:
            if name in given and _unchanged(path, size, given[name]):
                continue
            if size <= most_bytes and len(kept) < _MOST_FILES:
                with path.open("rb") as file:
                    kept[encodable(name)] = file.read(size)
                most_bytes -= size
                continue
        except OSError:
            pass
        left_out.append(encodable(name))
    return dict(sorted(kept.items())), sorted(left_out)


def _files_in(top: Path) -> Iterator[tuple[int, int, str]]:
    """The depth, size and name of each."""
    folders = [(0, "")]
    for depth, folder in folders:
        try:
            with os.scandir(top / folder) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False) and entry.name not in _LITTER:
                        folders.append((depth + 1, f"{folder}{entry.name}/"))
                    elif entry.is_file(follow_symlinks=False):
                        yield depth, entry.stat().st_size, folder + entry.name
        except OSError:
            # A folder that cannot be read cannot be opened as a file either, so it is named as left out.
            yield depth, 0, folder or "."


def _unchanged(path: Path, size: int, source: str | Path) -> bool:
    if isinstance(source, Path):
        return filecmp.cmp(path, source, shallow=False)
    text = source.encode()
    return size == len(text) and path.read_bytes() == text
