"""What a format is, and what it hands over."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import polars as pl

from trialbook.formats.files import File
from trialbook.formats.options import Options
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.messages import Notice
from trialbook.records.table import Source, TrialTable
from trialbook.records.trial import Trial


@dataclass(slots=True)
class Found:
    """A trial in a log. An empty `trial.system` comes from model, harness and effort, or the file."""

    trial: Trial
    #: The source's own id for the trial. The same id of the same system and task is counted once.
    id: str | None = None
    #: Groups of settings. Systems of one name stay apart if a group that both record differs.
    settings: Mapping[str, Any] = field(default_factory=dict)
    #: The run that it belongs to, where that is not simply the file. One run's settings never split it.
    run: str | None = None
    #: Columns of the trial table that a `Trial` has no field for.
    cells: Mapping[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Reading:
    """The reading of one file: the user's options, and what the format learns beside the trials."""

    options: Options
    #: Whether the user named this very file, and not a folder or archive that holds it.
    alone: bool = False
    #: Shared by all files of a format that has `prepare`.
    shared: dict[Any, Any] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    #: Seconds since 1970 at which the run began.
    started: float | None = None
    scheme: str | None = None
    about: Mapping[str, Any] = field(default_factory=dict)
    #: Equal in two files only if they hold the same run. Without it, the files' bytes are compared.
    identity: str | None = None
    #: The name of the score that became `reward`.
    scorer: str | None = None
    #: Set it if the other files in and below this file's folder belong to it, and are no results themselves.
    owns_folder: bool = False
    #: Set it if the run was never graded, so its trials say nothing about a system that has graded ones.
    ungraded: bool = False
    #: Set it if the model's name was taken from the file's name, so a renamed copy is still a copy.
    named_by_file: bool = False
    #: Set for a label table, whose trials are often those of a trial table beside it.
    of_labels: bool = False

    def note(self, code: str, message: str) -> None:
        self.notices.append(Notice(code, message))

    def choose_scorer(self, file: str, names: Iterable[str], preferred: str | None = None) -> str | None:
        """The user's choice among a log's scores, else `preferred`, else the first."""
        known, wanted = list(dict.fromkeys(names)), self.options.scorer
        if not known:
            return None
        if wanted is not None and wanted not in known:
            raise WrongOptionError(f"{file} has no score called '{wanted}'. {suggest(wanted, known)}")
        self.scorer = wanted or (preferred if preferred in known else known[0])
        if wanted is None and len(known) > 1:
            others = ", ".join([f"'{name}'" for name in known if name != self.scorer][:10])
            self.note(
                "several-scorers", f"Took the score '{self.scorer}'. --scorer NAME takes another: {others}."
            )
        return self.scorer

    def check_headline(
        self, file: File, stated: float, ours: float, reason: str, within: float = 1e-4
    ) -> None:
        """Shows the log's own figure beside ours, if they differ by more than its rounding."""
        if abs(stated - ours) > within:
            self.note(
                "headline-differs",
                f"{file.name} states a score of {stated:.4g}, and pass@1 of its trials is {ours:.4g}: "
                f"{reason}.",
            )


class SourceWithoutStatuses(Source):
    """It does not say how its trials ended. They stand as `ok`, which is no evidence that none refused."""

    __slots__ = ()


def status_stated(table: TrialTable) -> pl.Expr:
    silent = [source.name for source in table.sources if isinstance(source, SourceWithoutStatuses)]
    return ~pl.col("source_file").is_in(silent) if silent else pl.lit(True)


class WrongOptionError(TrialbookError):
    """The file is sound and an option does not fit it, so `--skip-bad` must not pass over it."""


class NoTrialsError(TrialbookError):
    """A sound file that is not a set of results. In a folder it is passed over, with a notice."""


class Format(Protocol):
    """A module or an object. Third parties name theirs in the entry-point group `trialbook.formats`.

    A format whose trials span files may also have `prepare(file, reading)`. That is called for all of its
    files before `read` is called for any.
    """

    #: A short name in lower case, as messages and `Source.format` give it.
    NAME: str

    def detect(self, file: File) -> bool:
        """Whether the content is of this format."""

    def read(self, file: File, reading: Reading) -> Iterator[Found | pl.DataFrame]:
        """Trials one by one, or in frames of the trial table's columns."""
