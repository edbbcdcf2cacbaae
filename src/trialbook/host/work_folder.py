"""A trial's own folder."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path


class WorkFolder:
    """Made at first use, since most trials need none. `files` maps names to text, or to a path to copy."""

    def __init__(self, files: Mapping[str, str | Path]) -> None:
        self._files = files
        self._made: tempfile.TemporaryDirectory[str] | None = None

    @property
    def path(self) -> Path:
        if self._made is None:
            self._made = tempfile.TemporaryDirectory(prefix="trialbook-", ignore_cleanup_errors=True)
            for name, source in self._files.items():
                _place(Path(self._made.name, name), source)
        return Path(self._made.name)

    def add(self, files: Mapping[str, str | Path]) -> None:
        for name, source in files.items():
            _place(self.path / name, source)

    def remove(self) -> None:
        if self._made is not None:
            self._made.cleanup()


def _place(target: Path, source: str | Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(source, str):
        target.write_text(source, encoding="utf-8")
    elif source.is_dir():
        shutil.copytree(source, target, dirs_exist_ok=True)
    else:
        shutil.copy(source, target)
