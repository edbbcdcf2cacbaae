"""Reads trialbook's own books through the same protocol as other tools' logs."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from trialbook.book import reading as books
from trialbook.book.table import read_table
from trialbook.formats.base import Format, Reading
from trialbook.formats.files import File
from trialbook.records.book_files import is_book
from trialbook.records.errors import TrialbookError
from trialbook.records.trial import STATUSES, Trial


class BookFormat(Format):
    name = "book"
    description = "trialbook's own runs"
    separate_runs = True
    loads_details = True

    def detect(self, file: File) -> bool:
        return is_book(file.head[:100])

    def read(self, file: File, reading: Reading) -> Iterator[pl.DataFrame]:
        if file.path is None and (log := file.nearby(f"{file.base}-wal")) and log.size:
            raise TrialbookError(
                f"{file.name} was archived while its run was open. Unpack the archive to read it."
            )
        try:
            if books.read_header(file.local).only_annotates:
                reading.only_annotates = True
                return
            table = read_table(file.local, reading.options.judge, reading.options.labels)
        except TrialbookError as error:
            raise TrialbookError(str(error).replace(str(file.local), file.name)) from None
        except (TypeError, KeyError, pl.exceptions.PolarsError) as error:
            raise TrialbookError(f"{file.name} is damaged ({error}). Restore it from a copy.") from None
        if not table.frame["status"].is_in(STATUSES).all():
            raise TrialbookError(
                f"{file.name} is damaged: a trial has an unknown status. Restore it from a copy."
            )
        (source,) = table.sources
        reading.identity = books.read_header(file.local).id
        reading.started, reading.scheme, reading.about = source.started, source.scheme, source.about
        reading.notices += table.notices
        # Merging may rename a system and renumber its trials, so the book's own keys are kept for
        # `load_details`.
        yield table.frame.drop("source_file").with_columns(_book_system="system", _book_trial="trial")

    def load_details(self, file: File, row: Mapping[str, Any], reading: Reading) -> Trial:
        if "trials" not in reading.shared:
            reading.shared["trials"] = books.serve_trials(file.local, reading.options.judge)
            reading.kept_open.callback(lambda: reading.shared.pop("trials").close())
            next(reading.shared["trials"])
        stored: Trial = reading.shared["trials"].send((row["_book_system"], row["task"], row["_book_trial"]))
        return stored
