"""One file to read, wherever it lies: on disk, gzipped or inside an archive."""

import codecs
import copy
import gzip
import hashlib
import io
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal, cast

import msgspec

from trialbook.formats.options import Limits, size_text
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.tables import jsontext
from trialbook.tables.encoding import to_utf8

Opener = Callable[[], IO[bytes]]
JsonKind = Literal["object", "array", "lines"]
_HEAD = 1 << 16
_CHUNK = 1 << 20
#: A gzip stream longer than this is measured against the limits before it is held in memory.
_UNMEASURED_SIZE = 1 << 27
_ARRAY_OF_OBJECTS = re.compile(rb"\[\s*(?:[{\]]|$)")
_ZSTANDARD = 93


class LimitError(TrialbookError):
    def __init__(self, name: str, limit: str, flag: str) -> None:
        super().__init__(f"{name} is over the limit of {limit}. Raise it with {flag}, if you trust the file.")


@dataclass(frozen=True, slots=True)
class Place:
    """What the files of one folder tree or archive share."""

    limits: Limits
    #: This stack is closed when all reading ends.
    cleanup: ExitStack
    #: Finds a file by the name of another and a path relative to that one's folder.
    find: Callable[["File", str], "File | None"]
    #: The encoding that the user stated for text files, if any.
    encoding: str | None = None
    #: Gathers the notices that name a file's encoding.
    notices: list[Notice] = field(default_factory=list)
    #: In an archive, the number of its members so far, and their size in bytes.
    unpacked: list[int] = field(default_factory=list)
    #: Given a folder as for `find`, lists the files in and below it by their paths from there.
    below: Callable[["File", str], Iterable[tuple[str, "File"]]] = lambda start, relative: ()


class _Capped(io.RawIOBase):
    """Counts a gzip stream against the limit as it is read, because it does not state its size."""

    def __init__(self, stream: IO[bytes], name: str, most: int) -> None:
        self._stream, self._name, self._most, self._read = stream, name, most, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        self._read += len(data)
        if self._read > self._most:
            raise LimitError(self._name, f"{size_text(self._most)} unpacked", "--max-archive-size")
        buffer[: len(data)] = data
        return len(data)


class File:
    """One file as a format sees it, which is always unpacked.

    What has been read from it is cached until `release` is called.
    """

    def __init__(self, name: str, opener: Opener, size: int, place: Place, path: Path | None = None) -> None:
        self.name, self.size, self.place, self.path = name, size, place, path
        self.limits = place.limits
        self._opener = opener
        self.held = ExitStack()

    @classmethod
    def in_memory(cls, name: str) -> "File":
        """A placeholder for rows that came from no file."""
        return cls(name, io.BytesIO, 0, Place(Limits(), ExitStack(), lambda start, relative: None))

    @property
    def base(self) -> str:
        """The last part of the name, without `.gz`."""
        return re.sub(r"(?i)\.gz$", "", PurePosixPath(self.name).name)

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.base).suffix.lower()

    @property
    def stem(self) -> str:
        return PurePosixPath(self.base).stem

    @property
    def folders(self) -> tuple[str, ...]:
        """The names of the folders above it, nearest last."""
        return (self.path.absolute() if self.path else PurePosixPath(self.name)).parent.parts

    def nearby(self, relative: str) -> "File | None":
        """The file at this path from this file's folder, such as `../metadata.json`, plain or gzipped."""
        return self.place.find(self, relative) or self.place.find(self, f"{relative}.gz")

    def stored(self) -> bytes:
        """The content as it lies there, which unlike `read` leaves a gzipped file packed."""
        with self._opener() as stream:
            return stream.read()

    @cached_property
    def gzipped(self) -> bool:
        with self._opener() as stream:
            return stream.read(2) == b"\x1f\x8b"

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self._opener() as stream:
            if not self.gzipped:
                yield stream
                return
            with gzip.GzipFile(fileobj=stream) as unpacked:
                capped = _Capped(cast(IO[bytes], unpacked), self.name, self.limits.archive_size)
                yield io.BufferedReader(capped, _HEAD)

    @cached_property
    def head(self) -> bytes:
        """The first 64 KiB."""
        with self.open() as stream:
            return stream.read(_HEAD)

    @cached_property
    def ascii_head(self) -> str:
        """The ASCII characters of `head`, which are the same in every encoding. Empty for a binary file."""
        if bytes(8) in self.head[:512]:
            return ""
        return self.head.replace(b"\0", b"").decode("ascii", "ignore")

    def text(self) -> str:
        """The whole content as text, in the encoding that the user stated or else in the detected one."""
        return self.utf8().decode()

    def utf8(self) -> bytes:
        """As `text`, but in UTF-8, which saves a copy of a large file."""
        return self._to_utf8(self.read())

    def _to_utf8(self, data: bytes) -> bytes:
        return to_utf8(data, self.name, self.place.notices, self.place.encoding)

    def read(self) -> bytes:
        """The whole content."""
        with self.open() as stream:
            if not self.gzipped:
                return stream.read()
            data = io.BytesIO()
            while data.tell() <= _UNMEASURED_SIZE and (chunk := stream.read(_CHUNK)):
                data.write(chunk)
        return data.getvalue() if data.tell() <= _UNMEASURED_SIZE else self.local.read_bytes()

    @cached_property
    def digest(self) -> str:
        total = hashlib.sha256()
        with self.open() as stream:
            while chunk := stream.read(_CHUNK):
                total.update(chunk)
        return total.hexdigest()

    @cached_property
    def local(self) -> Path:
        """A plain file on disk with this content. A temporary copy never takes its name from an archive."""
        if self.path and not self.gzipped:
            return self.path
        copy = Path(self.held.enter_context(tempfile.TemporaryDirectory(prefix="trialbook-"))) / "content"
        with self.open() as stream, copy.open("wb") as out:
            shutil.copyfileobj(stream, out, _CHUNK)
        return copy

    @cached_property
    def zip(self) -> zipfile.ZipFile | None:
        """The content as a zip file within the limits, if it is one."""
        if not self.head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return None
        archive = self.held.enter_context(zipfile.ZipFile(self.local))
        members = archive.infolist()
        self.check_archive(len(members), sum(member.file_size for member in members))
        return archive

    def check_archive(self, members: int, size: int) -> None:
        if members > self.limits.archive_members:
            raise LimitError(self.name, f"{self.limits.archive_members:,} members", "--max-archive-members")
        if size > self.limits.archive_size:
            raise LimitError(
                self.name, f"{size_text(self.limits.archive_size)} unpacked", "--max-archive-size"
            )

    def release(self) -> None:
        self.held.close()
        for name in ("head", "ascii_head", "local", "zip", "keys", "inner_keys", "_document", "_tidied"):
            self.__dict__.pop(name, None)

    @cached_property
    def _tidied(self) -> bytes | None:
        """The JSON text as the parser needs it, or None if the parser can read the file as it is stored."""
        if self.place.encoding in (None, "utf-8") and not jsontext.needs_tidying(self.head):
            return None
        if not jsontext.tidy(self.ascii_head.encode()).lstrip().startswith((b"{", b"[")):
            return None
        with self.open() as stream:
            return jsontext.tidy(self._to_utf8(self._bounded(stream)))

    @contextmanager
    def _json_stream(self) -> Iterator[IO[bytes]]:
        if self._tidied is not None:
            yield io.BytesIO(self._tidied)
            return
        with self.open() as stream:
            if self.head.startswith(codecs.BOM_UTF8):
                stream.read(3)
            yield stream

    def _too_large(self) -> LimitError:
        return LimitError(
            self.name, f"{size_text(self.limits.json_size)} for one JSON document", "--max-json-size"
        )

    def _bounded(self, stream: IO[bytes]) -> bytes:
        if not self.gzipped:
            if self.size > self.limits.json_size:
                raise self._too_large()
            return stream.read()
        data, size = io.BytesIO(), 0
        while chunk := stream.read(_CHUNK):
            size += len(chunk)
            if size > self.limits.json_size:
                raise self._too_large()
            if size <= _UNMEASURED_SIZE:
                data.write(chunk)
        return data.getvalue() if size <= _UNMEASURED_SIZE else self.read()

    def check_json(self, data: bytes) -> bytes:
        if len(data) > self.limits.json_size:
            raise self._too_large()
        if jsontext.nests_deeper(data, self.limits.json_depth):
            raise LimitError(self.name, f"{self.limits.json_depth} levels of nested JSON", "--max-json-depth")
        return data

    @cached_property
    def json_kind(self) -> JsonKind | None:
        """Whether the content is one JSON object, an array of objects, an object on each line, or none of
        these.
        """
        start = (self._tidied or self.head)[:_HEAD].removeprefix(codecs.BOM_UTF8).lstrip()
        if not start.startswith(b"{"):
            return "array" if _ARRAY_OF_OBJECTS.match(start) else None
        with self._json_stream() as stream:
            ending, length = b"", 0
            while piece := stream.readline(_CHUNK):
                ending, length = (ending + piece).rstrip()[-2:], length + len(piece)
                if length > self.limits.json_size:
                    raise self._too_large()
                if ending and piece.endswith(b"\n"):
                    break
            follows = stream.read(_HEAD).lstrip().startswith(b"{")
        return "lines" if follows and ending.endswith((b"}", b"},")) else "object"

    @cached_property
    def _document(self) -> bytes:
        with self._json_stream() as stream:
            return self.check_json(self._bounded(stream))

    def decode(self, shape: Any) -> Any:
        """The whole JSON document as `shape`, a type that msgspec knows."""
        return jsontext.parse(self._document, shape, self.name, notices=self.place.notices)

    def records(self, shape: Any, notices: list[Notice]) -> Iterator[tuple[int, Any]]:
        """The line and value of each JSON line, each item of an array, or the one object."""
        if self.json_kind == "array":
            yield from jsontext.parse_items(self._document, shape, self.name, notices)
        elif self.json_kind == "lines":
            with self._json_stream() as stream:
                lines = iter(lambda: stream.readline(self.limits.json_size + 1), b"")
                yield from jsontext.parse_lines(map(self.check_json, lines), shape, self.name, notices)
        else:
            yield 1, self.decode(shape)

    @cached_property
    def keys(self) -> frozenset[str]:
        """The keys of the first JSON record. Empty if the content is not JSON."""
        if self.json_kind is None:
            return frozenset()
        return frozenset(next(self.records(dict[str, msgspec.Raw], []), (0, ()))[1])

    @cached_property
    def inner_keys(self) -> frozenset[str]:
        """The keys under the first key of one object, for documents that map ids to records."""
        first = next(iter(self.decode(dict[str, msgspec.Raw]).values()), b"")
        is_record = bytes(memoryview(first)[:1]) == b"{"
        return frozenset(jsontext.parse(first, dict[str, msgspec.Raw], self.name) if is_record else ())


def open_member(archive: File, member: zipfile.ZipInfo) -> IO[bytes]:
    """Opens a zip member, even one packed with Zstandard, which `zipfile` reads only from Python 3.14 on."""
    opened = archive.zip
    assert opened is not None
    if member.flag_bits & 1:
        raise zipfile.BadZipFile("it is encrypted")
    if member.compress_type != _ZSTANDARD:
        return opened.open(member)

    import zstandard

    _check_size(archive, member)
    # If the member is said to be uncompressed, `zipfile` hands over its packed bytes as they are.
    stored = copy.copy(member)
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, member.compress_size
    del stored.CRC
    try:
        with zstandard.ZstdDecompressor().stream_reader(
            opened.read(stored), read_across_frames=True
        ) as stream:
            data = stream.read(member.file_size + 1)
    except zstandard.ZstdError as error:
        raise zipfile.BadZipFile(f"{member.filename}: {error}") from None
    if zlib.crc32(data) != member.CRC:
        raise zipfile.BadZipFile(f"Bad CRC-32 for file {member.filename!r}")
    return io.BytesIO(data)


def read_json_member(archive: File, member: zipfile.ZipInfo) -> bytes:
    _check_size(archive, member)
    with open_member(archive, member) as stream:
        return archive.check_json(stream.read())


def _check_size(archive: File, member: zipfile.ZipInfo) -> None:
    if member.file_size > (most := archive.limits.json_size):
        name = f"{archive.name}/{member.filename}"
        raise LimitError(name, f"{size_text(most)} for one JSON document", "--max-json-size")
