"""The options of a run. Each field of `RunOptions` is a keyword of `trialbook.run` and a flag of the command.

`trialbook run --help` imports this module, so it must import nothing heavy.
"""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Annotated, Any

from trialbook.records.errors import TrialbookError
from trialbook.records.trial import MAX_PAUSE
from trialbook.records.where import conditions_of

MAX_REPLY_MIB = 32

#: One name, or several.
Names = str | Iterable[str]
FilePath = str | PathLike[str]

# The headings of `--help`. The options under SELECTING are stored in the book, and a resumed run keeps them.
SELECTING = "Selecting what to run"
VALIDATING = "Validating the tasks"
RESUMING = "The book, and resuming"
STOPPING = "Stopping early"
WORKERS = "Concurrency and workers"
READING = "Reading the task file"
LIMITS = "Size limits, rarely needed"


@dataclass(frozen=True, slots=True)
class Flag:
    """How an option appears on the command line."""

    group: str
    metavar: str | None
    help: str
    #: The book does not store this option, so the command that resumes a run must give it again.
    repeat: bool = False
    #: The value is a share, which may also be written as a percentage.
    share: bool = False


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """Giving None for any option is the same as leaving it out."""

    task: Annotated[Names, Flag(SELECTING, "GLOB", "Only tasks whose id matches. Repeatable.")] = ()
    exclude: Annotated[Names, Flag(SELECTING, "GLOB", "Leave out tasks whose id matches. Repeatable.")] = ()
    system: Annotated[Names, Flag(SELECTING, "NAME", "Only this system. Repeatable.")] = ()
    where: Annotated[
        Names, Flag(SELECTING, "COLUMN=GLOB", "Only these tasks or systems: domain=retail. Repeatable.")
    ] = ()
    limit: Annotated[int | None, Flag(SELECTING, "N", "Only the first N tasks.")] = None
    sample: Annotated[
        int | None, Flag(SELECTING, "N", "Only N tasks, drawn at random with equal chances.")
    ] = None
    prior: Annotated[
        FilePath | None,
        Flag(SELECTING, "PATH", "With --sample: earlier trials. The sample is spread over their difficulty."),
    ] = None
    trials: Annotated[int | None, Flag(SELECTING, "N", "Attempts at each task.")] = None
    only_failed: Annotated[
        FilePath | None, Flag(SELECTING, "BOOK", "Only tasks that failed in this book: a biased subset.")
    ] = None
    validate: Annotated[
        bool,
        Flag(
            VALIDATING,
            None,
            "Test the tasks, and not the systems: name those that an agent passes by doing nothing or by "
            "claiming success, and those whose reference fails.",
            repeat=True,
        ),
    ] = False
    with_judges: Annotated[
        bool, Flag(VALIDATING, None, "With --validate: also ask the judges, which costs money.", repeat=True)
    ] = False
    encoding: Annotated[
        str | None, Flag(READING, "NAME", "The task file's encoding, if it is detected wrongly.", repeat=True)
    ] = None

    book: Annotated[
        FilePath | None, Flag(RESUMING, "FILE", "The book to write or resume. By default under runs/.")
    ] = None
    resume: Annotated[bool, Flag(RESUMING, None, "Finish --book, or this suite's latest book.")] = False
    retry_errors: Annotated[
        bool, Flag(RESUMING, None, "With --resume, run infrastructure and grader errors again.")
    ] = False

    budget: Annotated[
        float | None,
        Flag(STOPPING, "USD", "Start no model call once the whole run has cost this much.", repeat=True),
    ] = None
    max_pause: Annotated[
        float,
        Flag(STOPPING, "SECONDS", "Stop a system or judge whose outage lasts this long.", repeat=True),
    ] = MAX_PAUSE
    until: Annotated[
        str | None,
        Flag(
            STOPPING,
            "RULE",
            "Draw tasks at random and stop early: `decided` once one of two systems wins, or `width=0.05` "
            "once every score's interval is that narrow. `end` runs the rest of such a book.",
        ),
    ] = None
    margin: Annotated[
        float | None,
        Flag(STOPPING, "X", "With --until decided: also stop once a larger gap is ruled out.", share=True),
    ] = None
    baseline: Annotated[
        FilePath | None,
        Flag(
            STOPPING, "PATH", "With --until decided: run one system against the trials in this book or log."
        ),
    ] = None
    baseline_system: Annotated[
        str | None, Flag(STOPPING, "NAME", "The system in --baseline, if it holds several.")
    ] = None
    draw_seed: Annotated[
        int | None, Flag(STOPPING, "N", "The seed of the draw of --until and --sample. By default a new one.")
    ] = None

    concurrency: Annotated[int | None, Flag(WORKERS, "N", "Trials that run at once.", repeat=True)] = None
    workers: Annotated[
        int | None, Flag(WORKERS, "N", "Run the trials in N processes on this machine.", repeat=True)
    ] = None
    cluster: Annotated[
        str | None, Flag(WORKERS, "ADDRESS", "Run them on the workers of this Dask scheduler.", repeat=True)
    ] = None
    worker_timeout: Annotated[
        float, Flag(WORKERS, "SECONDS", "How long to wait for a worker that is silent.", repeat=True)
    ] = 30
    tls_ca_file: Annotated[
        FilePath | None,
        Flag(WORKERS, "FILE", "For a tls:// address: the authority's certificate.", repeat=True),
    ] = None
    tls_cert: Annotated[
        FilePath | None, Flag(WORKERS, "FILE", "This machine's certificate.", repeat=True)
    ] = None
    tls_key: Annotated[FilePath | None, Flag(WORKERS, "FILE", "Its private key.", repeat=True)] = None

    max_reply_mib: Annotated[float, Flag(LIMITS, "MIB", "The limit on one reply or output.", repeat=True)] = (
        MAX_REPLY_MIB
    )
    max_suite_mib: Annotated[
        float | None, Flag(LIMITS, "MIB", "The limit on the suite file. [default: 64]", repeat=True)
    ] = None
    max_send_mib: Annotated[
        float, Flag(LIMITS, "MIB", "The limit on the files sent to a cluster.", repeat=True)
    ] = 256

    def __post_init__(self) -> None:
        for option in dataclasses.fields(self):
            value = getattr(self, option.name)
            if option.name in ("max_reply_mib", "max_suite_mib"):
                value = value or None  # For these two, 0 also asks for the default.
            if option.name == "where":
                value = conditions_of(value)
            object.__setattr__(self, option.name, _normalised(value, option.default))
        self._check_amounts()
        self._check_combinations()

    @property
    def selection(self) -> dict[str, Any]:
        """The given options that narrow the run, as the book stores them."""
        narrowing = ("baseline", "baseline_system")
        chosen = {
            name: value
            for name, value in self.given().items()
            if value and (FLAGS[name].group == SELECTING or name in narrowing)
        }
        return chosen | ({"draw_seed": self.draw_seed} if self.sample and self.draw_seed is not None else {})

    @property
    def uses_workers(self) -> bool:
        return self.workers is not None or self.cluster is not None

    @property
    def tls_files(self) -> dict[str, FilePath]:
        """The TLS files, under the names of Dask's own settings."""
        files = {
            "tls_ca_file": self.tls_ca_file,
            "tls_client_cert": self.tls_cert,
            "tls_client_key": self.tls_key,
        }
        return {name: file for name, file in files.items() if file}

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults, as JSON values."""
        return {
            option.name: list(value) if isinstance(value, tuple) else value
            for option in dataclasses.fields(self)
            if (value := getattr(self, option.name)) != option.default
        }

    def _check_amounts(self) -> None:
        for name in ("limit", "sample", "trials", "concurrency", "workers"):
            if (count := getattr(self, name)) is not None and count < 1:
                raise TrialbookError(f"{flag_name(name)} must be 1 or more, not {count}.")
        for name, size in self.given().items():
            if FLAGS[name].group == LIMITS and not size > 0:
                raise TrialbookError(f"{flag_name(name)} must be above 0, not {size:g}.")
        if self.budget is not None and not self.budget >= 0:
            raise TrialbookError(f"--budget must be an amount of USD, not {self.budget}.")
        if not self.max_pause >= 0:
            raise TrialbookError(f"--max-pause must be 0 seconds or more, not {self.max_pause:g}.")
        if not self.worker_timeout >= 2:
            raise TrialbookError(f"--worker-timeout must be 2 seconds or more, not {self.worker_timeout:g}.")

    def _check_combinations(self) -> None:
        if self.retry_errors and not self.resume:
            raise TrialbookError("--retry-errors runs a book's failed trials again. Add --resume.")
        if self.with_judges and not self.validate:
            raise TrialbookError("--with-judges is for --validate. Any other run asks its judges anyway.")
        if self.validate and (idle := self.given().keys() & {"until", "margin", "baseline"}):
            raise TrialbookError(f"--validate scores no system, so {flag_name(min(idle))} does not apply.")
        if self.until and self.only_failed:
            raise TrialbookError("--until draws from the whole suite, and --only-failed is a biased subset.")
        if self.sample and (self.limit or self.only_failed):
            other = "--limit" if self.limit else "--only-failed"
            raise TrialbookError(
                f"--sample gives every task the same chance, and {other} does not. Drop one."
            )
        if self.prior and not self.sample:
            raise TrialbookError("--prior spreads a sample over the tasks' difficulty. Add --sample N.")
        if self.baseline_system and not self.baseline:
            raise TrialbookError("--baseline-system names a system in stored trials. Add --baseline PATH.")
        if self.given().keys() & WORKER_OPTIONS and (self.cluster is None) == (self.workers is None):
            raise TrialbookError(
                "Give either --cluster ADDRESS, for the workers of a Dask scheduler, or --workers N, for "
                "workers on this machine."
            )
        if self.tls_files and not (self.cluster or "").startswith(("tls://", "wss://")):
            raise TrialbookError("The --tls flags need an address such as --cluster tls://HOST:8786.")


FLAGS: dict[str, Flag] = {name: hint.__metadata__[0] for name, hint in RunOptions.__annotations__.items()}

#: The options that mean something only in a run with workers.
WORKER_OPTIONS = frozenset(
    {name for name, flag in FLAGS.items() if flag.group == WORKERS} - {"concurrency"} | {"max_send_mib"}
)


def flag_name(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def _normalised(value: Any, default: Any) -> Any:
    """Paths become text, and names become a tuple."""
    if value is None:
        return default
    if isinstance(default, tuple):
        return (value,) if isinstance(value, str) else tuple(value)
    return fspath(value) if isinstance(value, PathLike) else value


def one_book(given: FilePath | Sequence[FilePath], taker: str) -> FilePath:
    """The path or run, also out of a list, for a function or option that works on a single book."""
    if isinstance(given, str | PathLike):
        return given
    if len(given) != 1:
        raise TrialbookError(
            f"{taker} takes one book or run, and {len(given)} were given. Take them in turn."
        )
    return given[0]
