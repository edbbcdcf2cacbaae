"""A trial's own folder."""

import shutil
import stat
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from trialbook.isolation.reaper import folder_prefix


class WorkFolder:
    """Made at first use, since most trials need none. `files` maps names to text, or to a path to copy."""

    def __init__(self, files: Mapping[str, str | Path]) -> None:
        self._files = files
        self._made: tempfile.TemporaryDirectory[str] | None = None

    @property
    def made(self) -> bool:
        return self._made is not None

    @property
    def path(self) -> Path:
        if self._made is None:
            self._made = tempfile.TemporaryDirectory(prefix=folder_prefix(), ignore_cleanup_errors=True)
            for name, source in self._files.items():
                _place(Path(self._made.name, name), source)
        return Path(self._made.name)

    def add(self, files: Mapping[str, str | Path]) -> None:
        """In place of whatever has these names. Nothing is written through a link that an agent left."""
        for name in files:
            _make_way(self.path, PurePosixPath(name))
        for name, source in files.items():
            _place(self.path / name, source)
        if files:
            self._files = {**self._files, **files}

    def given(self) -> dict[str, str | Path]:
        """The text or the source of each file that was put here, by its name."""
        given: dict[str, str | Path] = {}
        for name, source in self._files.items():
            if isinstance(source, Path) and source.is_dir():
                given |= {str(name / path.relative_to(source)): path for path in source.rglob("*")}
            else:
                given[str(PurePosixPath(name))] = source
        return given

    def remove(self) -> None:
        if self._made is not None:
            with suppress(RecursionError):  # An agent can nest folders deeper than Python follows.
                self._made.cleanup()


def _make_way(folder: Path, name: PurePosixPath) -> None:
    for part in name.parts:
        folder.chmod(folder.stat().st_mode | stat.S_IRWXU)
        folder /= part
        if folder.is_symlink() or not folder.is_dir():
            folder.unlink(missing_ok=True)
            return
    _unlock(folder)
    shutil.rmtree(folder)


def _unlock(top: Path) -> None:
    folders = [top]
    for folder in folders:
        folder.chmod(stat.S_IRWXU)
        folders += [path for path in folder.iterdir() if not path.is_symlink() and path.is_dir()]


def _place(target: Path, source: str | Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(source, str):
        target.write_text(source, encoding="utf-8")
    elif source.is_dir():
        shutil.copytree(source, target, dirs_exist_ok=True)
    else:
        shutil.copy(source, target)
