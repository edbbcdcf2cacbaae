"""The built-in file tools, which stay inside the trial's work folder."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trialbook.agents.tools import ToolFailed

_MOST_MIB = 8
_MOST_LISTED = 1000


def list_files(path: str = ".", *, workdir: Path) -> str:
    """Lists the files in a folder and in the folders below it."""
    with _inside(workdir, path) as folder:
        if not folder.is_dir():
            raise ToolFailed(f"{path} is not a folder")
        names = list(itertools.islice(_walk(folder, workdir.resolve()), _MOST_LISTED + 1))
    more = ["[there are more: list a folder further down]"] if len(names) > _MOST_LISTED else []
    return "\n".join([*sorted(names[:_MOST_LISTED]), *more]) or "(no files)"


def read_file(path: str, first_line: int = 1, last_line: int | None = None, *, workdir: Path) -> str:
    """Reads a text file, or some of its lines, counted from 1."""
    if first_line < 1 or (last_line is not None and last_line < first_line):
        raise ToolFailed("first_line is 1 or more, and last_line is not before it")
    with _inside(workdir, path) as file:
        lines = _content(file, path).splitlines(keepends=True)
    if first_line > max(len(lines), 1):
        raise ToolFailed(f"{path} ends at line {len(lines)}")
    return b"".join(lines[first_line - 1 : last_line]).decode("utf-8", "replace")


def write_file(path: str, text: str, *, workdir: Path) -> str:
    """Writes a text file, in place of any with that name, and makes the folders that it needs."""
    with _inside(workdir, path) as file:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode())
    return f"wrote {path}"


def edit_file(path: str, old: str, new: str, *, workdir: Path) -> str:
    """Replaces the text `old`, which must occur exactly once in the file, with `new`."""
    with _inside(workdir, path) as file:
        content = _content(file, path)
        if not old or (found := content.count(old.encode())) == 0:
            raise ToolFailed(f"{path} does not hold that text")
        if found > 1:
            raise ToolFailed(f"{path} holds that text {found} times. Give more of what is around it.")
        file.write_bytes(content.replace(old.encode(), new.encode()))
    return f"edited {path}"


@contextmanager
def _inside(workdir: Path, path: str) -> Iterator[Path]:
    """The path with every link followed. Errors name it as the agent did."""
    try:
        target = Path(os.path.realpath(workdir / path))
        # Past a loop of links, realpath stops following them, and a second look shows that.
        if not target.is_relative_to(workdir.resolve()) or any(
            map(Path.is_symlink, (target, *target.parents))
        ):
            raise ToolFailed(f"{path} is outside the work folder. Give a path relative to it.")
        # Opening a pipe would wait for ever.
        if target.exists() and not (target.is_file() or target.is_dir()):
            raise ToolFailed(f"{path} is not an ordinary file")
        yield target
    except OSError as error:
        raise ToolFailed(f"{path}: {error.strerror}") from None


def _content(file: Path, path: str) -> bytes:
    if file.stat().st_size > _MOST_MIB * 2**20:
        raise ToolFailed(f"{path} is over {_MOST_MIB} MiB")
    return file.read_bytes()


def _walk(top: Path, workdir: Path) -> Iterator[str]:
    """Nearest first, so that a deep folder of packages cannot crowd out the rest. Links are not followed."""
    folders = [top]
    for folder in folders:
        for entry in sorted(folder.iterdir()):
            is_folder = not entry.is_symlink() and entry.is_dir()
            if is_folder and entry.name != ".git":
                folders.append(entry)
            yield entry.relative_to(workdir).as_posix() + ("/" if is_folder else "")
