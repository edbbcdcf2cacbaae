"""Lists the files of folders and archives. Nothing is ever written under a name that an archive gives."""

import bisect
import functools
import os
import posixpath
import re
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO, cast

from trialbook.formats.files import File, Opener, Place, open_member
from trialbook.formats.options import Options
from trialbook.records.annotation import ANNOTATIONS_ENDING
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.messages import Notice

_NEVER_RESULTS = ("__MACOSX", "__pycache__", "node_modules")
_COMPANIONS = ("-wal", "-shm", "-journal", ".lock", ANNOTATIONS_ENDING)
# These files may own their folder, so they are listed before the rest of it.
_FIRST = ("result.json", "config.json", "results.json", "output.jsonl", ".aider.results.json")
#: Some tools hide their results.
_HIDDEN_RESULTS = (".deepeval", ".latest_test_run.json", ".aider.results.json")


def _hidden(name: str) -> bool:
    if name in _HIDDEN_RESULTS:
        return False
    return name.startswith((".", "~$")) or name in _NEVER_RESULTS or name.endswith(_COMPANIONS)


def _rank(name: str) -> tuple[int, list[str], str]:
    """Sorts `run-2` before `run-10`, and `run.json` before `run copy.json`."""
    parts = re.sub(r"\d+", lambda digits: digits[0].zfill(20), name).split(".")
    # A trajectory comes before the report beside it, which owns their folder.
    other = -1 if ".traj.json" in name else len(_FIRST)
    return _FIRST.index(name) if name in _FIRST else other, parts, name


def _on_disk(path: Path, place: Place) -> File:
    # A link to nothing is a damaged file, which is reported when it is opened.
    size = path.stat().st_size if path.exists() else 0
    return File(str(path), lambda: path.open("rb"), size, place, path)


def _find_on_disk(start: File, relative: str) -> File | None:
    path = start.path and Path(os.path.normpath(start.path.parent / relative))
    return _on_disk(path, start.place) if path and path.is_file() else None


def _below_on_disk(start: File, relative: str) -> Iterator[tuple[str, File]]:
    """An agent may have made links there, so none is followed."""
    if start.path and not (top := start.path.parent / relative).is_symlink():
        for path in sorted(top.rglob("*")):
            if path.is_file() and not path.is_symlink():
                yield path.relative_to(top).as_posix(), _on_disk(path, start.place)


def files_at(path: Path, options: Options, cleanup: ExitStack, notices: list[Notice]) -> Iterator[File]:
    """The file, or all files in and below the folder: a folder's own before those of its folders."""
    place = Place(options.limits, cleanup, _find_on_disk, options.encoding, notices, below=_below_on_disk)
    try:
        if path.is_dir():
            yield from _walk(path, place, above=())
        elif path.is_file():
            yield _on_disk(path, place)
        elif path.exists():
            yield _from_pipe(path, place)
        else:
            names = sorted(os.listdir(path.parent)) if path.parent.is_dir() else []  # noqa: PTH208
            hint = suggest(path.name, names, most=5)
            raise TrialbookError(
                f"{path}: no such file or folder. {hint if '?' in hint else 'Check the path.'}"
            )
    except OSError as error:
        raise TrialbookError(f"{error.filename or path}: {error.strerror}. Check the path.") from None


def _walk(folder: Path, place: Place, above: tuple[Path, ...]) -> Iterator[File]:
    real = folder.resolve()
    if real in above:
        return
    paths = sorted((path for path in folder.iterdir() if not _hidden(path.name)), key=lambda p: _rank(p.name))
    yield from (_on_disk(path, place) for path in paths if path.is_file() or not path.exists())
    for path in paths:
        if path.is_dir():
            yield from _walk(path, place, (*above, real))


def _from_pipe(path: Path, place: Place) -> File:
    """Copies a pipe to a file, because a pipe can be read only once and detection reads several times."""
    copy = Path(place.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="trialbook-"))) / "content"
    with path.open("rb") as stream, copy.open("wb") as out:
        shutil.copyfileobj(stream, out)
    return File(str(path), lambda: copy.open("rb"), copy.stat().st_size, place)


def is_archive(file: File) -> bool:
    return file.zip is not None or file.head[257:262] == b"ustar"


def members(archive: File) -> list[File]:
    """The archive's regular files, in the order of a folder. They can be read until it is released."""
    found: dict[str, File] = {}
    listed: list[File] = []

    def find(start: File, relative: str) -> File | None:
        return found.get(_member_name(start, relative))

    names = functools.cache(lambda: sorted(found))

    def below(start: File, relative: str) -> Iterator[tuple[str, File]]:
        top = _member_name(start, relative)
        # In sorted names, `0` is the next character after the slash.
        first, end = (bisect.bisect_left(names(), top + mark) for mark in "/0")
        return ((name[len(top) + 1 :], found[name]) for name in names()[first:end])

    place = replace(archive.place, find=find, below=below, unpacked=archive.place.unpacked or [0, 0])
    place.cleanup.callback(archive.release)
    entries = _zip_entries(archive.zip, archive) if archive.zip else _tar_entries(archive)
    for inner, size, opener in entries:
        parts = [part for part in inner.replace("\\", "/").split("/") if part not in ("", ".", "..")]
        file = File("/".join([archive.name, *parts]), opener, size, place)
        found[posixpath.normpath(file.name)] = file
        # The members of nested archives count against the limits of the outermost one.
        place.unpacked[:] = place.unpacked[0] + 1, place.unpacked[1] + size
        archive.check_archive(*place.unpacked)
        if parts and not any(map(_hidden, parts)):
            listed.append(file)
    return sorted(listed, key=_folder_order)


def _member_name(start: File, relative: str) -> str:
    return posixpath.normpath(posixpath.join(start.name, "..", relative))


def _folder_order(file: File) -> list[tuple[int, list[str], str]]:
    *folders, name = PurePosixPath(file.name).parts
    return [*((len(_FIRST) + 1, *_rank(folder)[1:]) for folder in folders), _rank(name)]


def _zip_entries(opened: zipfile.ZipFile, archive: File) -> Iterator[tuple[str, int, Opener]]:
    for member in opened.infolist():
        if not member.filename.endswith("/"):
            yield member.filename, member.file_size, functools.partial(open_member, archive, member)


def _tar_entries(archive: File) -> Iterator[tuple[str, int, Opener]]:
    opened = archive.held.enter_context(tarfile.TarFile(archive.local))
    for count, member in enumerate(opened, 1):
        archive.check_archive(count, 0)
        if member.isfile():
            yield member.name, member.size, functools.partial(_open_tar_member, opened, member)
    # tarfile takes a damaged or missing header for the end, which would lose the rest silently.
    with archive.local.open("rb") as stream:
        stream.seek(opened.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("the archive ends early")


def _open_tar_member(opened: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    return cast(IO[bytes], opened.extractfile(member))
