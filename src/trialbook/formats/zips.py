"""Reads zip members, also those packed with Zstandard, which `zipfile` knows only from Python 3.14 on."""

import copy
import io
import zipfile
import zlib
from typing import IO

from trialbook.formats.files import File, LimitError
from trialbook.formats.options import size_text

_ZSTANDARD = 93


def open_member(archive: File, member: zipfile.ZipInfo) -> IO[bytes]:
    opened = archive.zip
    assert opened is not None
    if member.flag_bits & 1:
        raise zipfile.BadZipFile("it is encrypted")
    if member.compress_type != _ZSTANDARD:
        return opened.open(member)

    import zstandard

    _check_size(archive, member)
    # Asked for as a stored member, the packed bytes come out as they are.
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
