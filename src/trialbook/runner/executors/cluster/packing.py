"""Packs the files that a suite needs for workers on other machines."""

import io
import os
import tarfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from trialbook.book.database import is_book
from trialbook.records.errors import TrialbookError
from trialbook.suite.loading import Suite

#: Hidden files, and with them `.env` and `.git`, stay too.
_STAYING = ("runs", "__pycache__", "node_modules")
_LONGEST_PATH = 255


def pack(suite: Suite, values: Any, max_mib: float, private: Collection[Path] = ()) -> bytes:
    """A tar archive, in which each file has its whole path. `values` are the suite's, as JSON.

    The files in `private` stay behind, wherever they lie.
    """
    packed = io.BytesIO()
    try:
        paths = {path for top in set(_named(values, suite.folder)) for path in _whole(top)}
        paths.update(_beside(suite.folder, code_only=not suite.files), suite.files)
        sizes = {
            path: path.stat().st_size for path in paths if path.is_file() and path.resolve() not in private
        }
        _check_size(sizes, suite.folder, max_mib)
        with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1, dereference=True) as archive:
            for path in sorted({suite.folder, *sizes, *filter(Path.is_dir, paths)}):
                archive.add(path, recursive=False)
    except OSError as error:
        raise TrialbookError(f"{error.filename}: cannot be sent to workers ({error.strerror}).") from error
    return packed.getvalue()


def _check_size(sizes: dict[Path, int], folder: Path, max_mib: float) -> None:
    if (mib := sum(sizes.values()) / 2**20) > max_mib:
        raise TrialbookError(
            f"{folder}: the suite's files hold {mib:,.1f} MiB, and the limit for sending them to workers is "
            f"{max_mib:g} MiB. The largest is {max(sizes, key=sizes.__getitem__)}. Give the suite a folder "
            "of its own, or raise --max-send-mib."
        )


def unpack(packed: bytes, root: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        archive.extraction_filter = getattr(tarfile, "tar_filter", None)  # New in Python 3.11.4.
        archive.extractall(root)


def unpacked(path: Path, root: Path) -> Path:
    return root / path.relative_to(path.anchor)


def _beside(folder: Path, code_only: bool) -> Iterator[Path]:
    """A suite with no file has no folder of its own, so only the Python code in the current one goes."""
    for path in folder.iterdir():
        if path.name.startswith(".") or path.name in _STAYING:
            continue
        if path.is_dir():
            wanted = any(path.glob("*.py")) if code_only else True
            if wanted and not _is_environment(path) and not _leads_back(path):
                yield from _beside(path, code_only and not (path / "__init__.py").exists())
        elif path.suffix == ".py" or not (code_only or _is_book(path)):
            yield path


def _named(value: Any, folder: Path, key: str = "") -> Iterator[Path]:
    """What the suite names by a relative path goes whole, wherever it lies."""
    if isinstance(value, dict):
        for name, item in value.items():
            if name not in ("prompt", "expect", "context", "data", "text", "about", "columns"):
                yield from _named(item, folder, name)
    elif isinstance(value, list):
        for item in value:
            yield from _named(item, folder, key)
    elif isinstance(value, str) and 0 < len(value) <= _LONGEST_PATH and not value.startswith("/"):
        path = Path(os.path.normpath(folder / value))
        # A command's `.` is its work folder, and a word such as `data` names a folder only by chance.
        if os.path.isfile(path) or (key in ("copy_of", "path") and os.path.isdir(path)):  # noqa: PTH112, PTH113
            yield path


def _whole(top: Path) -> Iterator[Path]:
    yield top
    if top.is_dir() and not _leads_back(top):
        for path in top.iterdir():
            yield from _whole(path)


def _leads_back(folder: Path) -> bool:
    return folder.is_symlink() and any(folder.resolve() == above.resolve() for above in folder.parents)


def _is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def _is_book(path: Path) -> bool:
    book = Path(str(path).removesuffix("-wal").removesuffix("-shm"))
    if not book.is_file() or not os.access(book, os.R_OK):
        return False
    with book.open("rb") as file:
        return is_book(file.read(100))
