"""`run`: run a suite, grade it, store the trials and score them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypedDict, Unpack

from trialbook.agents.base import MAX_REPLY_MIB
from trialbook.analysis.scoring import SystemScore
from trialbook.api.counting import DEFAULT_SCHEME, find_scheme
from trialbook.api.score import Score, check_scheme, score
from trialbook.api.stopping import Stopping, stopping_of
from trialbook.book.reading import read_table
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.table import TrialTable
from trialbook.reporting.document import Block, Paragraph
from trialbook.reporting.numbers import amount
from trialbook.reporting.result import Result
from trialbook.runner.executors.cluster.settings import ClusterSettings
from trialbook.runner.preparing import Prepared, RunSettings, prepare
from trialbook.runner.run import Progress, run_prepared
from trialbook.runner.selection import Selection
from trialbook.runner.until import UntilFlags
from trialbook.suite.loading import MAX_SUITE_MIB, SuiteSource, load_suite
from trialbook.suite.mistakes import Mistakes


class RunOptions(TypedDict, total=False):
    """The further keywords of `run`. Each is the flag of the same name."""

    retry_errors: bool
    task: str | Iterable[str]
    system: str | Iterable[str]
    limit: int | None
    trials: int | None
    only_failed: str | PathLike[str] | None
    concurrency: int | None
    budget: float | None
    until: str | None
    margin: float | None
    draw_seed: int | None
    max_reply_mib: float | None
    max_suite_mib: float | None
    workers: int | None
    cluster: str | None
    worker_timeout: float | None
    max_send_mib: float | None
    tls_ca_file: str | PathLike[str] | None
    tls_cert: str | PathLike[str] | None
    tls_key: str | PathLike[str] | None


@dataclass(frozen=True, repr=False)
class Run(Result):
    """A run's book and its figures. Any function that takes trials takes this."""

    book: Path
    #: False where the run was cut short, and can be resumed. One that reached its rule is finished.
    finished: bool
    table: TrialTable
    #: None where no trial finished.
    score: Score | None
    #: All that the run is known to have cost, with judges, simulated users and trials that were cut off.
    spent_usd: float
    #: How a run with `until` ended.
    stopping: Stopping | None = None

    @property
    def systems(self) -> tuple[SystemScore, ...]:
        return self.score.systems if self.score else ()

    @property
    def judge_cost_usd(self) -> float | None:
        """What the judges of the counted trials cost. None where none judged, or a cost is unknown."""
        costs = self.table.frame.get_column("judge_cost_usd", default=None)
        return (
            None if costs is None or not costs.dtype.is_float() or costs.has_nulls() else float(costs.sum())
        )

    def __getitem__(self, system: str) -> SystemScore:
        if self.score is None:
            raise TrialbookError(f"{self.book} holds no trials yet.")
        return self.score[system]

    def blocks(self) -> Sequence[Block]:
        if not self.score:
            return [Paragraph("No trial finished, so there is no score.")]
        blocks = list(self.score.blocks())
        if cost := self.judge_cost_usd:
            judging = f"The judges cost {amount(cost, 'usd')}, which is no part of any system's cost."
            blocks.append(Paragraph(judging))
        return blocks + (self.stopping.blocks() if self.stopping else [])

    def _entries(self) -> dict[str, Any]:
        scheme = self.table.sources[0].scheme or DEFAULT_SCHEME
        figures = self.score._entries() if self.score else {"scheme": {"name": scheme}, "systems": []}
        spent = {"spent_usd": self.spent_usd} if self.spent_usd else {}
        spent |= {"judge_cost_usd": cost} if (cost := self.judge_cost_usd) else {}
        stopping = {"stopping": self.stopping.to_dict()} if self.stopping else {}
        return {**figures, "book": str(self.book), "finished": self.finished, **spent, **stopping}

    def _rows(self) -> list[dict[str, Any]]:
        return self.score._rows() if self.score else []


def run(
    suite: SuiteSource,
    *,
    book: str | PathLike[str] | None = None,
    resume: bool = False,
    progress: Progress | None = None,
    **options: Unpack[RunOptions],
) -> Run:
    """Run and grade a suite: a YAML file, or a dict of the same shape that may hold functions.

    Each trial is stored as it finishes, in `book` or in a new file under `runs/`. `progress` is called with
    the trials done, passed and planned. This also works inside a running event loop.
    """
    prepared = prepare_run(suite, book, resume, options)
    return finish_run(prepared, progress)


def prepare_run(
    suite: SuiteSource, book: str | PathLike[str] | None, resume: bool, options: RunOptions
) -> Prepared:
    if unknown := sorted(options.keys() - RunOptions.__annotations__.keys()):
        raise TypeError(
            f"There is no argument '{unknown[0]}'. {suggest(unknown[0], RunOptions.__annotations__)}"
        )
    settings = _settings(book, resume, options)
    loaded = load_suite(suite, options.get("max_suite_mib") or MAX_SUITE_MIB)
    if loaded.spec.scheme:
        mistakes = Mistakes(loaded.where)
        with mistakes.at("scheme"):
            check_scheme(
                loaded.spec.scheme, loaded.folder, loaded.spec.tasks if options.get("until") else None
            )
        mistakes.raise_any()
    if loaded.spec.about:
        from trialbook.api.audit import check_about

        loaded = replace(loaded, notices=(*loaded.notices, *check_about(loaded.spec.about, loaded.where)))
    prepared = prepare(loaded, settings, find_scheme(loaded.spec.scheme or DEFAULT_SCHEME, loaded.folder))
    if loaded.spec.scheme and (file := loaded.folder / loaded.spec.scheme).is_file():
        # The book may be scored from anywhere.
        prepared.identity.settings["scheme"] = str(file)
    return prepared


def finish_run(prepared: Prepared, progress: Progress | None) -> Run:
    ending = run_prepared(prepared, progress)
    table = read_table(ending.book)
    scored = score(table) if table.frame.height else None
    warnings = (*prepared.notices, *ending.notices, *(scored.warnings if scored else table.notices))
    if stopping := stopping_of(ending.book, table) if prepared.stopper else None:
        warnings += stopping.notices
    finished = ending.done == ending.planned
    return Run(ending.book, finished, table, scored, ending.spent_usd, stopping, warnings=warnings)


def _settings(book: str | PathLike[str] | None, resume: bool, options: RunOptions) -> RunSettings:
    def several(given: str | Iterable[str]) -> tuple[str, ...]:
        return (given,) if isinstance(given, str) else tuple(given)

    only_failed = options.get("only_failed")
    return RunSettings(
        book=None if book is None else Path(book),
        resume=resume,
        retry_errors=options.get("retry_errors", False),
        selection=Selection(
            task=several(options.get("task", ())),
            system=several(options.get("system", ())),
            limit=options.get("limit"),
            trials=options.get("trials"),
            only_failed=None if only_failed is None else fspath(only_failed),
        ),
        concurrency=options.get("concurrency"),
        budget=options.get("budget"),
        until=UntilFlags(options.get("until"), options.get("margin"), options.get("draw_seed")),
        max_reply_mib=options.get("max_reply_mib") or MAX_REPLY_MIB,
        cluster=ClusterSettings.among(options),
    )
