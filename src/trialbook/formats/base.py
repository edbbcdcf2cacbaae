"""The protocol of a format, which built-in formats and plug-ins share.

A format is a subclass of `Format`. It is given a `File` and a `Reading`, and yields a `Found` for each trial.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from trialbook.formats.files import File
from trialbook.formats.options import Options
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.messages import Message, Notice
from trialbook.records.registry import FORMATS
from trialbook.records.text import shorten
from trialbook.records.trial import Trial


@dataclass(slots=True)
class Found:
    """One trial in a log. If `trial.system` is empty, the system is named after its parts or its file."""

    trial: Trial
    #: The source's own id for the trial. The same id of the same system and task is counted once.
    id: str | None = None
    #: The system's settings in groups. Systems of one name are kept apart if a group that both record
    #: differs.
    settings: Mapping[str, Any] = field(default_factory=dict)
    #: The run that the trial belongs to, if that is not the file. Trials of one run are never kept apart by
    #: their settings.
    run: str | None = None
    #: Columns of the trial table that a `Trial` has no field for.
    cells: Mapping[str, Any] = field(default_factory=dict)
    #: Adds the transcript and the steps to the trial. It is called only if the trial is wanted in full, and
    #: before the next one is asked for. The trial's row is made first, so it cannot change a figure.
    complete: Callable[[Trial], None] | None = None


@dataclass(slots=True)
class Reading:
    """The reading of one file: the user's options, and what the format learns beside the trials."""

    options: Options
    #: Whether the user named this very file, and not a folder or archive that holds it.
    alone: bool = False
    #: One dictionary for all files of a format in one command.
    shared: dict[Any, Any] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    #: Seconds since 1970 at which the run began.
    started: float | None = None
    scheme: str | None = None
    about: Mapping[str, Any] = field(default_factory=dict)
    #: The run's id, which is equal in two files only if they hold the same run. Without it, copies are found
    #: by comparing the files' bytes.
    identity: str | None = None
    #: The name of the score that became `reward`.
    scorer: str | None = None
    #: Set it if the other files in and below this file's folder belong to it, and are not to be read.
    owns_folder: bool = False
    #: Set it if the run was never graded. Its trials are then left out if their system has graded ones.
    ungraded: bool = False
    #: Set it if the model's name was taken from the file's name, so a renamed copy is still a copy.
    named_by_file: bool = False
    #: Set for a label table, whose trials are often those of a trial table beside it.
    of_labels: bool = False
    #: Set for a book that holds only annotations of other files' trials.
    only_annotates: bool = False
    #: What `load_details` keeps open between its calls. It is closed once another file's trial is wanted.
    kept_open: ExitStack = field(default_factory=ExitStack)

    def note(self, code: str, message: str) -> None:
        """Tells the user something about this file. A `Message` is translated, and plain text is not."""
        self.notices.append(Notice(code, message))

    def note_partial(self, file: File, held: int, total: int) -> None:
        """Says that the file holds fewer trials than it states."""
        message = Message(
            "{file} is partial: it lists {held:,} of {total:,} tasks. The figures cover only those.",
            file=file.name,
            held=held,
            total=total,
        )
        self.note("partial", message)

    def note_no_total(self, file: File) -> None:
        """Warns of a kind of file that leaves out the tasks which got no answer."""
        message = Message(
            "{file} may be partial: such a file lists only the tasks that were evaluated. If others were "
            "tried, the rate is too high.",
            file=file.name,
        )
        self.note("partial", message)

    def choose_scorer(self, file: str, names: Iterable[str], preferred: str | None = None) -> str | None:
        """Picks one of a log's scores: the one that the user chose, else `preferred`, else the first."""
        known, wanted = list(dict.fromkeys(names)), self.options.scorer
        if not known:
            return None
        if wanted is not None and wanted not in known:
            raise WrongOptionError(f"{file} has no score called '{wanted}'. {suggest(wanted, known)}")
        self.scorer = wanted or (preferred if preferred in known else known[0])
        if wanted is None and len(known) > 1:
            others = ", ".join([f"'{name}'" for name in known if name != self.scorer][:10])
            self.note(
                "several-scorers",
                Message(
                    "Took the score '{scorer}'. --scorer NAME takes another: {others}.",
                    scorer=self.scorer,
                    others=others,
                ),
            )
        return self.scorer

    def check_headline(
        self, file: File, stated: float, ours: float, reason: str, within: float = 1e-4
    ) -> None:
        """Shows the log's own figure beside ours, if they differ by more than its rounding."""
        if abs(stated - ours) > within:
            self.note(
                "headline-differs",
                Message(
                    "{file} states a score of {stated:.4g}, and pass@1 of its trials is {ours:.4g}: "
                    "{reason}.",
                    file=file.name,
                    stated=stated,
                    ours=ours,
                    reason=reason,
                ),
            )


class WrongOptionError(TrialbookError):
    """An option does not fit a file that is itself sound, so `--skip-bad` must not skip the file."""


class NoTrialsError(TrialbookError):
    """The file is sound, and holds no trials. In a folder it is passed over, with a notice."""


class Format:
    """One kind of file that holds trials. Its attributes declare what it can do.

    A plug-in names its subclass, or an instance of it, in the entry-point group `trialbook.formats`.
    """

    #: A short name in lower case, as messages and `Source.format` give it.
    name: str
    #: A few words on which files it reads.
    description: str = ""
    #: One trial may lie in several files, so `prepare` is called for all of them before `read` is for any.
    spans_files: bool = False
    #: Its rewards may be on any scale, and are brought to 0..1. Otherwise a reward outside 0..1 is an error.
    raw_scores: bool = False
    #: Its trials have a `trace_id` column, by which they are joined to a table that holds their outcomes.
    holds_traces: bool = False
    #: Its trials have no outcome. Each takes that of the report on its task in the folder `Found.run`.
    takes_reports: bool = False
    #: Its trials are evaluation reports, which may be about the trials of a format that `takes_reports`.
    holds_reports: bool = False
    #: Each file is a run of code that may have changed, so systems of one name in two files are kept apart.
    separate_runs: bool = False
    #: `read` leaves out the steps, and `load_details` fetches them for the trials that are wanted.
    loads_details: bool = False
    #: Two systems may write equal files, so a file that names no system is a copy only if its name says so.
    copies_share_name: bool = False
    #: Other formats' files may look like this one's, so it is asked after all of them.
    catch_all: bool = False

    def detect(self, file: File) -> bool:
        """Whether the file's content is of this format."""
        raise NotImplementedError

    def prepare(self, file: File, reading: Reading) -> None:
        """With `spans_files`, notes in `reading.shared` what this file holds."""
        raise NotImplementedError

    def read(self, file: File, reading: Reading) -> Iterable[Found | pl.DataFrame]:
        """The file's trials, one by one or in frames that have columns of the trial table."""
        raise NotImplementedError

    def load_details(self, file: File, row: Mapping[str, Any], reading: Reading) -> Trial:
        """With `loads_details`, the whole trial for one row of the trial table."""
        raise NotImplementedError


def validate_format(name: str, loaded: object) -> Format:
    """The format that an entry point or a line of `FORMATS` names. Raises TypeError if it is not one.

    Besides a subclass of `Format`, any module or object with a name, `detect` and `read` will do.
    """
    if inspect.isclass(loaded) and (issubclass(loaded, Format) or not inspect.signature(loaded).parameters):
        loaded = loaded()
    found = loaded if isinstance(loaded, Format) and hasattr(loaded, "name") else _adapt(loaded)
    if not isinstance(found.name, str) or not found.name.strip():
        raise TypeError(f'it has no name. Give it an attribute such as name = "{name}"')
    for attribute, kind in Format.__annotations__.items():
        if not isinstance(value := getattr(found, attribute), kind):
            raise TypeError(f"its '{attribute}' is {value!r}, and must be a {kind.__name__}")
    needed = {
        "detect": ("file",),
        "read": ("file", "reading"),
        "prepare": ("file", "reading") if found.spans_files else (),
        "load_details": ("file", "row", "reading") if found.loads_details else (),
    }
    for method, parameters in needed.items():
        if parameters:
            _check_method(found, method, parameters)
    if not found.spans_files and _own_method(found, "prepare"):
        raise TypeError("it has 'prepare', which is called only if it declares spans_files = True")
    return found


def _adapt(loaded: object) -> Format:
    """A `Format` with the attributes and methods of a module or of any other object."""
    adapted = Format()
    adapted.name = getattr(loaded, "NAME", "")
    adapted.spans_files = _own_method(loaded, "prepare") is not None
    # A plug-in that has only NAME, `detect` and `read` declares nothing, so its rewards may be on any scale.
    adapted.raw_scores = hasattr(loaded, "NAME")
    declared = {key: getattr(loaded, key) for key in Format.__annotations__ if hasattr(loaded, key)}
    if isinstance(loaded, Format):
        declared = {key: value for key, value in declared.items() if value != getattr(Format, key, None)}
    methods = {key: _own_method(loaded, key) for key in ("detect", "prepare", "read", "load_details")}
    vars(adapted).update(declared | {key: method for key, method in methods.items() if method})
    return adapted


def _own_method(holder: object, name: str) -> Any:
    """The method of this name, or None if there is only the placeholder of `Format`."""
    method = getattr(holder, name, None)
    return None if getattr(method, "__func__", method) is getattr(Format, name) else method


def _check_method(found: Format, name: str, parameters: tuple[str, ...]) -> None:
    wanted, method = f"{name}({', '.join(parameters)})", _own_method(found, name)
    if not callable(method):
        raise TypeError(f"it has no method {wanted}")
    if inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method):
        raise TypeError(f"its {wanted} must not be async")
    try:
        inspect.signature(method).bind(*parameters)
    except TypeError as error:
        raise TypeError(f"its '{name}' cannot be called as {wanted}: {error}") from None


def unknown_json(file: File) -> NoTrialsError:
    """The refusal of JSON that holds no trials, which says what it does hold."""
    keys = shorten(", ".join(sorted(file.keys)), 200) or "none"
    return NoTrialsError(
        f"{file.name} is JSON in no format that trialbook knows, and has no row for each trial (its keys "
        f"are: {keys}). If it holds only totals, give the file with each task's outcome. If it holds rows, "
        f"name their fields with --column task=NAME --column passed=NAME. {known_formats()}"
    )


def known_formats() -> str:
    """A sentence for an error about a file in no known format."""
    names = ", ".join(name for name in FORMATS if name != "table")
    return (
        f"Known formats: {names}, table (CSV, JSONL, Parquet, xlsx), alone or in folders, .gz, .zip and "
        ".tar.gz."
    )
