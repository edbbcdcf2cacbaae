"""The known formats, and which of them a file has."""

import functools
import importlib
from collections.abc import Iterable, Iterator

from trialbook.formats.base import Format
from trialbook.formats.files import File
from trialbook.formats.table import format as table
from trialbook.records.errors import TrialbookError

#: Modules of this package, in the order in which they are asked.
_BUILT_IN = (
    "book",
    "logs.inspect_ai",
    "logs.harbor",
    "logs.terminal_bench",
    "logs.tau_bench",
    "logs.tau2_bench",
    "logs.promptfoo",
    "logs.otel",
    "logs.atif",
    "logs.humaneval",
    "logs.swe_bench",
    "logs.openhands",
    "logs.junit",
)


@functools.cache
def _built_in(module: str) -> Format:
    found: Format = importlib.import_module(f"trialbook.formats.{module}")
    return found


@functools.cache
def _plug_ins() -> list[Format]:
    from importlib.metadata import entry_points

    found = []
    for entry in entry_points(group="trialbook.formats"):
        try:
            found.append(entry.load())
        except Exception as error:
            raise TrialbookError(
                f"The format plug-in '{entry.name}' cannot be loaded: {error}. Repair or uninstall it."
            ) from error
    return found


def formats() -> Iterator[Format]:
    """Tables come last: a log's records may look like a table's rows."""
    yield from map(_built_in, _BUILT_IN)
    yield from _plug_ins()
    yield table


def detect(file: File) -> Format | None:
    candidates: Iterable[Format] = [*_plug_ins(), table] if table.is_plainly_one(file) else formats()
    return next((candidate for candidate in candidates if candidate.detect(file)), None)


def known_formats() -> str:
    names = ", ".join(candidate.NAME for candidate in formats())
    return f"Known formats: {names} (CSV, JSONL, Parquet, xlsx), alone or in folders, .gz, .zip and .tar.gz."
