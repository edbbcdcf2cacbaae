"""`run`: run a suite, grade it, store the trials and score them."""

import inspect
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ParamSpec, Protocol, TypeVar, get_args

from trialbook.analysis.scoring import SystemScore
from trialbook.analysis.trial_value import with_outcomes
from trialbook.api.counting import DEFAULT_SCHEME
from trialbook.api.counting import prepare as prepare_counting
from trialbook.api.earlier_runs import with_earlier_runs
from trialbook.api.schemes import find_scheme
from trialbook.api.score import Score, check_scheme, score
from trialbook.api.stopping import Stopping, stopping_of
from trialbook.book.table import read_table
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.table import TrialTable
from trialbook.records.validation import Standing, ValidatedTask
from trialbook.reporting import numbers
from trialbook.reporting.document import Block, Paragraph
from trialbook.reporting.result import Result
from trialbook.reporting.translation import _
from trialbook.runner.context import Prepared
from trialbook.runner.executors.shared_state import can_move_to_child
from trialbook.runner.options import FLAGS, RunOptions, one_book
from trialbook.runner.run import Progress, prepare, run_prepared
from trialbook.suite.loading import MAX_SUITE_MIB, SuiteSource, load_suite
from trialbook.suite.mistakes import Mistakes

_Options = ParamSpec("_Options")
_Result_co = TypeVar("_Result_co", covariant=True)


@dataclass(frozen=True, repr=False)
class Run(Result):
    """A run's book and its figures. It stands for its book wherever a path is taken."""

    book: Path
    #: False if the run was cut short and can be resumed. A run that reached its `until` rule is finished.
    finished: bool
    table: TrialTable
    #: None if no trial finished.
    score: Score | None
    #: All that the run is known to have cost, with judges, simulated users and trials that were cut off.
    spent_usd: float
    #: How a run with `until` ended.
    stopping: Stopping | None = None

    def __fspath__(self) -> str:
        return str(self.book)

    @property
    def systems(self) -> tuple[SystemScore, ...]:
        return self.score.systems if self.score else ()

    @property
    def judge_cost_usd(self) -> float | None:
        """What the judges of the counted trials cost. None if none judged, or if a cost is unknown."""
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
            return [Paragraph(_("No trial finished, so there is no score."))]
        # JSON needs no page, so these are imported only here.
        from trialbook.analysis.diagnosis.weak_spots import weak_spots
        from trialbook.api.top_causes import top_causes_of
        from trialbook.reporting.sections.run import MOST_NAMED, run_page

        trials = prepare_counting(self.table, {})
        failures = weak_spots(trials.outcomes, trials.scheme(DEFAULT_SCHEME), MOST_NAMED, pairs=False)
        blocks = list(run_page(self.score.scores, failures, top_causes_of(self, trials, MOST_NAMED)))
        if cost := self.judge_cost_usd:
            judging = _(
                "The judges cost {cost}, which is no part of any system's cost.", cost=numbers.dollars(cost)
            )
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


@dataclass(frozen=True, repr=False, kw_only=True)
class Validation(Run):
    """What `run(..., validate=True)` returns. As a run, it holds the trials of the agents that it tried."""

    suite: str
    tasks: tuple[ValidatedTask, ...]

    @property
    def faulty(self) -> list[str]:
        """The tasks that an idle agent passes or whose reference fails."""
        return [task.task for task in self.tasks if task.standing == "faulty"]

    @property
    def unvalidated(self) -> list[str]:
        """The other tasks on which a grader or set-up failed, or whose verdict rests on unasked judges."""
        return [task.task for task in self.tasks if task.standing == "unvalidated"]

    def blocks(self) -> Sequence[Block]:
        from trialbook.reporting.sections.validation import validation_page

        return list(validation_page(self.suite, self.tasks))

    def _entries(self) -> dict[str, Any]:
        counts = Counter(task.standing for task in self.tasks)
        return {
            "suite": self.suite,
            "counts": {standing: counts[standing] for standing in get_args(Standing)},
            "passes_for_nothing": [task.task for task in self.tasks if task.passes_for_nothing],
            "reference_fails": [task.task for task in self.tasks if task.reference_fails],
            "unvalidated": self.unvalidated,
            "credit_for_nothing": [task.task for task in self.tasks if task.idle_credit],
            "without_reference": sum(task.reference is None for task in self.tasks),
            "tasks": [{"task": task.task, "standing": task.standing} | asdict(task) for task in self.tasks],
            "book": str(self.book),
            "finished": self.finished,
            **({"spent_usd": self.spent_usd} if self.spent_usd else {}),
        }

    def _rows(self) -> list[dict[str, Any]]:
        return [
            {
                "task": task.task,
                "standing": task.standing,
                "nop": task.nop.ending,
                "claims_success": task.claims_success.ending,
                "reference": task.reference and task.reference.ending,
            }
            for task in self.tasks
        ]


class _TakesOptions(Protocol[_Options, _Result_co]):
    def __call__(
        self,
        suite: SuiteSource,
        progress: Progress | None = None,
        *args: _Options.args,
        **kwargs: _Options.kwargs,
    ) -> _Result_co: ...


def with_keywords_of(
    options: Callable[_Options, RunOptions],
) -> Callable[[Callable[..., _Result_co]], _TakesOptions[_Options, _Result_co]]:
    """Shows type checkers and `help` the fields of `RunOptions` in place of a function's `**keywords`."""

    def decorate(function: Any) -> Any:
        own = inspect.signature(function)
        *named, _keywords = own.parameters.values()
        fields = inspect.signature(options).parameters.values()
        plain = [field.replace(annotation=get_args(field.annotation)[0]) for field in fields]
        function.__signature__ = own.replace(parameters=[*named, *plain])
        return function

    return decorate


@with_keywords_of(RunOptions)
def run(
    suite: SuiteSource, *, progress: Progress | None = None, isolate: bool | None = None, **keywords: Any
) -> Run:
    """Run and grade a suite: a YAML file, or a dict of the same shape that may hold functions.

    Each trial is stored as it finishes, in `book` or in a new file under `runs/`. `progress` is called with
    the trials done, passed and planned. Every other keyword is the flag of the same name. This also works
    inside a running event loop. With `validate=True` the result is a `Validation`.

    With `isolate=True` the suite's functions run in a child process, so that one which crashes costs only its
    own trial, and they work on copies of your program's objects. With `isolate=False` they run in this
    process. By default they run in a child if the suite names them as `module:function` and they share no
    module with your program.
    """
    prepared = prepare_run(suite, options_from(keywords), isolate)
    return finish_run(prepared, progress)


def options_from(keywords: dict[str, Any]) -> RunOptions:
    if unknown := sorted(keywords.keys() - FLAGS.keys()):
        raise TypeError(f"There is no argument '{unknown[0]}'. {suggest(unknown[0], FLAGS)}")
    paths = ("only_failed", "baseline", "prior")
    books: dict[str, Any] = {key: one_book(keywords[key], f"`{key}`") for key in paths if keywords.get(key)}
    return RunOptions(**keywords | books)


def prepare_run(suite: SuiteSource, options: RunOptions, isolate: bool | None = False) -> Prepared:
    """Loads the suite and makes every check. Nothing is run or written yet."""
    loaded = load_suite(suite, options.max_suite_mib or MAX_SUITE_MIB, options.encoding, not options.validate)
    if loaded.spec.scheme:
        mistakes = Mistakes(loaded.where)
        with mistakes.at("scheme"):
            check_scheme(loaded.spec.scheme, loaded.folder, loaded.spec.tasks if options.until else None)
        mistakes.raise_any()
    if loaded.spec.about:
        from trialbook.api.audit import check_about

        loaded = replace(loaded, notices=(*loaded.notices, *check_about(loaded.spec.about, loaded.where)))
    isolated = not options.uses_workers and (can_move_to_child(loaded) if isolate is None else isolate)
    scheme = find_scheme(loaded.spec.scheme or DEFAULT_SCHEME, loaded.folder)
    with_earlier = partial(with_earlier_runs, loaded.spec, options, scheme)
    if options.validate:
        from trialbook.runner.validation import prepare_validation

        return prepare_validation(loaded, options, isolated, with_earlier)
    prepared = prepare(loaded, options, scheme, isolated, with_earlier)
    if loaded.spec.scheme and (file := loaded.folder / loaded.spec.scheme).is_file():
        # The book stores the scheme file's full path, because it may be scored from another folder.
        prepared.identity.settings["scheme"] = str(file)
    return prepared


def finish_run(prepared: Prepared, progress: Progress | None) -> Run:
    """Runs the trials, and then scores the book."""
    summary = run_prepared(prepared, progress)
    table = read_table(summary.book)
    scored = score(table) if table.frame.height else None
    warnings = (*prepared.notices, *summary.notices, *(scored.warnings if scored else table.notices))
    if stopping := stopping_of(summary.book, table) if prepared.stopper else None:
        warnings += stopping.notices
    finished = summary.done == summary.planned
    ran = summary.book, finished, with_outcomes(table), scored, summary.spent_usd, stopping
    if probing := prepared.probing:
        from trialbook.api.validation import validated_tasks

        chosen = prepared.selection.notices if prepared.selection else ()
        told = (*prepared.notices, *chosen, *summary.notices)
        tasks, notices = validated_tasks(summary.book, ran[2], prepared, probing, told)
        return Validation(*ran, suite=probing.name, tasks=tuple(tasks), warnings=tuple(notices))
    return Run(*ran, warnings=warnings)
