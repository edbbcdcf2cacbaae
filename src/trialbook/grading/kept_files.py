"""Restores a trial's work folder from the files that its book kept, and says where that is not possible."""

import os
import stat
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path, PurePosixPath

from trialbook.isolation.work_folder import WorkFolder
from trialbook.records.messages import Message
from trialbook.records.text import encodable
from trialbook.records.trial import Trial

_MOST_NAMED = 100


def unkept_paths(folder: WorkFolder, kept: Mapping[str, bytes | None], keeping: bool) -> list[str]:
    """The paths at which a restored folder would differ from this one. `.` stands for all of them."""
    if not folder.made:
        return []
    found = list(islice(_unkept(folder, kept), _MOST_NAMED + 1)) if keeping else ["."]
    return ["."] if len(found) > _MOST_NAMED else sorted(set(map(encodable, found)))


def _unkept(folder: WorkFolder, kept: Mapping[str, bytes | None]) -> Iterator[str]:
    top, given = folder.path, folder.given()
    yield from (name for name in given if not os.path.lexists(top / name))
    # Attachments are given as bytes. They are not the agent's work, and a restored folder lacks them.
    yield from (
        name
        for name, source in given.items()
        if isinstance(source, bytes) and name not in kept and os.path.lexists(top / name)
    )
    folders = [top]
    for here in folders:
        try:
            paths = list(here.iterdir())
            modes = [path.lstat().st_mode for path in paths]
        except OSError:
            paths, modes = [], []
        if not paths and here != top and str(here.relative_to(top)) not in given:
            yield str(here.relative_to(top))
        for path, mode in zip(paths, modes, strict=True):
            name = str(path.relative_to(top))
            if stat.S_ISDIR(mode) and path.name != ".git":
                folders += [] if path.name == "__pycache__" or path.name.endswith("_cache") else [path]
            elif not stat.S_ISREG(mode) or _is_executable(mode) != (
                name not in kept and _was_program(given.get(name))
            ):
                yield name


def _is_executable(mode: int) -> bool:
    return bool(mode & stat.S_IXUSR)


def _was_program(source: str | bytes | Path | None) -> bool:
    return isinstance(source, Path) and source.is_file() and _is_executable(source.stat().st_mode)


def gap_in(trial: Trial, file: str | None = None) -> str | None:
    """What the book lacks of the trial's work folder, or of one file in it."""
    gaps = [*trial.unkept, *(name for name, content in trial.files.items() if content is None)]
    if file is not None:
        path = PurePosixPath(file)
        if trial.files.get(str(path)) is not None:
            return None
        gaps = [gap for gap in gaps if path.is_relative_to(gap)]
    if not gaps:
        return None
    if gaps[0] == ".":
        return Message("the book does not hold the work folder as the agent left it")
    return Message("the book does not hold {path} as the agent left it", path=gaps[0])


def lay_out(trial: Trial, given: Mapping[str, str | Path]) -> WorkFolder:
    """A new folder with the task's files, overwritten by the kept ones. The caller removes it."""
    folder = WorkFolder(given)
    # A book may come from anywhere, so its names are not trusted to stay inside the folder.
    inside = {name: data for name, data in trial.files.items() if data is not None and _stays_inside(name)}
    folder.add(dict.fromkeys(inside, ""))
    for name, content in inside.items():
        (folder.path / name).write_bytes(content)
    return folder


def _stays_inside(name: str) -> bool:
    path = PurePosixPath(name)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts
