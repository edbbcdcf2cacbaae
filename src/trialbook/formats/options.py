"""The choices that a user can make about reading.

The command line imports this module at start-up, so it must import nothing heavy.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

GIB = 1 << 30

#: Called with the file that is being read, and the number of trials read so far.
Progress = Callable[[str, int], None]


@dataclass(frozen=True, slots=True)
class Limits:
    """What is refused as too large. Sizes are in bytes, unpacked."""

    json_size: int = 2 * GIB
    json_depth: int = 200
    archive_size: int = 16 * GIB
    archive_members: int = 1_000_000


@dataclass(frozen=True, slots=True)
class Options:
    #: Maps a column of the trial table to its name in the user's table. An empty name switches it off.
    columns: Mapping[str, str] = field(default_factory=dict)
    merge: bool = False
    apart: bool = False
    skip_bad: bool = False
    scorer: str | None = None
    #: Whose verdicts count, in place of the source's own choice.
    judge: str | None = None
    score_range: tuple[float, float] | None = None
    limits: Limits = Limits()
    #: The encoding of all text files. If it is None, each file's is detected.
    encoding: str | None = None
    #: Whether the caller wants the steps' contents. Readers may save the memory when it does not.
    details: bool = False
    #: Whether the caller wants every judge's verdicts, and not one outcome for each trial.
    labels: bool = False


def size_text(size: int) -> str:
    for unit, factor in (("GiB", GIB), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if size >= factor:
            return f"{size / factor:.4g} {unit}"
    return f"{size} bytes"
