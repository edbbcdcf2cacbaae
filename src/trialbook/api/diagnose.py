"""`diagnose`: why trials fail, and which tasks to doubt."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import fspath
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from trialbook.analysis import trial_value
from trialbook.analysis.caveats import data_caveats
from trialbook.analysis.crashes import without_advice
from trialbook.analysis.diagnosis.partings import WrongTurns
from trialbook.analysis.diagnosis.reading import (
    Diagnosed,
    SystemDiagnosis,
    changes_between,
    diagnose_systems,
    read_facts,
)
from trialbook.analysis.diagnosis.signs import OwnSign
from trialbook.analysis.diagnosis.suspects import review_tasks
from trialbook.analysis.figures import stated
from trialbook.analysis.history import runs_as_given
from trialbook.analysis.outcomes import Outcomes
from trialbook.analysis.schemes import Scheme
from trialbook.api.ask import Answers, Asking, questions_of, with_saved
from trialbook.api.compare import systems_to_compare
from trialbook.api.counting import DEFAULT_SCHEME, Counting, Trials, prepare
from trialbook.api.human_time import horizons_of
from trialbook.api.joining import together
from trialbook.api.load import (
    Data,
    ReadOptions,
    StrPath,
    as_flags,
    as_table,
    files_of,
    paths_in,
    stream_in_full,
)
from trialbook.api.own_signs import signs_named
from trialbook.api.schemes import SchemeName
from trialbook.formats.trial_rows import trial_of
from trialbook.records.drawing import DRAW
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Notice
from trialbook.records.table import TrialTable
from trialbook.records.trial import Trial
from trialbook.reporting.contents import graded_trials
from trialbook.reporting.document import Block
from trialbook.reporting.result import Result
from trialbook.reporting.sections.diagnosis.page import LONG_LIST, diagnosis_page


@dataclass(frozen=True, repr=False, kw_only=True)
class Diagnosis(Diagnosed, Result):
    """Each system's failed trials, grouped by cause."""

    #: The length of each list on the page. JSON and the frame hold the whole lists.
    top: int | None = None
    #: The paths and flags with which the page's commands read the same trials. Empty for data in memory.
    arguments: tuple[str, ...] = ()
    #: False if a budget or the judge's endpoint stopped the questions. The same call then goes on.
    finished: bool = True

    def blocks(self) -> Sequence[Block]:
        return list(diagnosis_page(self, self.top, self.arguments))

    def _entries(self) -> dict[str, Any]:
        return {
            "scheme": self.scheme.to_dict(),
            "systems": [each.to_dict() | self.went_wrong[each.system].to_dict() for each in self.systems],
            **(self.review.to_dict() if self.review else {}),
            **stated(time_horizons=tuple(self.horizons)),
            "changes": [each.to_dict() for each in self.changes],
            "questions": [each.to_dict() for each in self.questions],
            "finished": self.finished,
        }

    def _rows(self) -> list[dict[str, Any]]:
        return [{"system": each.system, **cause.to_dict()} for each in self.systems for cause in each.causes]


def diagnose(
    data: Data,
    *more: Data,
    system: str | Iterable[str] | None = None,
    baseline: StrPath | None = None,
    candidate: str | None = None,
    scheme: SchemeName | None = None,
    signs: Iterable[OwnSign | str] = (),
    top: int | None = None,
    human_time: str | None = None,
    ask: str | Iterable[str] | None = None,
    judge: str | Mapping[str, Any] | None = None,
    sample: int | None = None,
    seed: int = 0,
    save: StrPath | None = None,
    budget: float | None = None,
    concurrency: int = 8,
    max_pause: float | None = None,
    progress: Callable[[int, int], None] | None = None,
    reading: ReadOptions | None = None,
    **counting: Unpack[Counting],
) -> Diagnosis:
    """Group each system's failed trials by cause, with the points that fixing each could win.

    Transcripts and the graders' reasons are read from files, so give paths or runs. `top` is the length of
    each list on the page, and `reading` holds the keywords of `load`.

    `signs` are looked for beside the built-in ones. Each is a function of a trial that gives True, False or
    None, its name as `module:function` or `file.py:function`, or a `Sign`.

    It also ranks the tasks for review. Where they have a person's time, in `human_minutes` or the column that
    `human_time` names, it gives each system's time horizon.

    Of two systems, or two runs of one system, the first is the baseline for what grew and what is new.
    `baseline` and `candidate` name other systems, and `baseline` may also be an earlier run's path.

    `ask` has a judge answer questions about each transcript, or about a random `sample` of them. The `judge`
    is a name or a judge's keys, and by default the book's own. No stored answer is asked for again, and
    this call stops at `budget` USD. Answers about a log go into a book beside it, or into the book `save`.
    """
    if top is not None and top < 1:
        raise TrialbookError(f"--top must be 1 or more, not {top}.")
    if baseline is not None and (not isinstance(baseline, str) or Path(baseline).is_file()):
        data, more, reading, baseline = baseline, (data, *more), {**(reading or {}), "apart": True}, None
    data, looked_for = together(data, more), signs_named(signs)
    asking = Asking(questions_of(ask), judge, sample, seed, budget, concurrency, max_pause, progress)
    data, answers = with_saved(data, save, create=bool(asking.questions)), Answers(asking)
    # Prices are the judge's, since a diagnosis says nothing of the trials' own cost.
    with _in_full(data, {**(reading or {}), "prices": None}) as (table, whole):
        trials = prepare(table, counting, system)
        headline, fallback = diagnosis_scheme(trials, scheme)
        pairs = _pairs(trials, baseline, candidate)
        horizons, untimed = horizons_of(trials.outcomes, headline, human_time)
        turns = WrongTurns(graded_trials(trials.outcomes, headline), top or LONG_LIST)
        facts = read_facts(
            turns.watching(answers.noting(_counted(trials.outcomes, headline, whole, answers.note_ungraded))),
            looked_for,
        )
    answers.ask(table, reading or {})
    questions, told = answers.questions()
    systems = diagnose_systems(facts, trials.outcomes, headline)
    warnings = (
        *table.notices,
        *_free_to_stop(table),
        *fallback,
        *untimed,
        *map(without_advice, data_caveats(trials.outcomes, headline)),
        *_unseen(systems),
    )
    files = [fspath(path) for path in files_of(data, table)]
    return Diagnosis(
        scheme=headline,
        systems=systems,
        changes=[changes_between(facts, pair) for pair in pairs],
        went_wrong={each.system: turns.of(each.system, facts[each.system].differences) for each in systems},
        review=review_tasks(trials.outcomes, headline),
        horizons=horizons,
        top=top,
        arguments=(*files, *as_flags(reading or {})) if files else (),
        questions=questions,
        finished=answers.finished,
        warnings=(*warnings, *told),
    )


@contextmanager
def _in_full(data: Data, reading: ReadOptions) -> Iterator[tuple[TrialTable, Iterable[Trial]]]:
    """The table, and those of its trials that files hold in full."""
    if (paths := paths_in(data)) is not None and not hasattr(data, "table"):
        with stream_in_full(paths, reading) as both:
            yield both
        return
    table = as_table(data, **reading)
    if not (paths := files_of(data, table)):
        yield table, ()
        return
    with stream_in_full(paths, reading) as (_, whole):
        yield table, whole


def diagnosis_scheme(trials: Trials, name: SchemeName | None) -> tuple[Scheme, tuple[Notice, ...]]:
    """A suite may be scored by its cost, of which a fixed trial wins no points."""
    scheme, notices = trials.one_headline(name)
    if scheme.own_metric is None and scheme.higher_is_better:
        return scheme, notices
    if name is None:
        return trials.scheme(DEFAULT_SCHEME), notices
    raise TrialbookError(
        f"'{scheme.name}' does not say what a passed trial is worth. Use a scheme such as pass@1 or reward."
    )


def _pairs(trials: Trials, baseline: str | None, candidate: str | None) -> list[tuple[str, str]]:
    """The named pair, or the only two systems, or else the last two runs of each system."""
    runs = runs_as_given(trials.outcomes.frame, trials.table.sources)
    names = [run.system for run in runs]
    if baseline is not None or candidate is not None or len(names) == 2:
        before, after = systems_to_compare(names, baseline, candidate)
        return [(before, after)]
    series = defaultdict(list)
    for run in runs:
        series[run.base_name].append(run.system)
    return [(each[-2], each[-1]) for each in series.values() if len(each) > 1]


def _counted(
    outcomes: Outcomes, scheme: Scheme, whole: Iterable[Trial], uncounted: Callable[[Trial], None]
) -> Iterator[tuple[Trial, bool, float]]:
    """Each trial that counts, whether it passed, and its value. One that no file holds comes from its row."""
    rows = graded_trials(outcomes, scheme).with_columns(_value=trial_value.earned(scheme))
    keys = rows["system", "task", "trial"].iter_rows()
    places = {key: at for at, key in enumerate(keys)}
    passed, values, statuses = (rows[name].to_list() for name in ("_passed", "_value", "status"))
    systems = set(outcomes.systems)
    for trial in whole:
        if (at := places.pop((trial.system, trial.task, trial.trial), None)) is not None:
            # The table has settled the status: a trial that nothing graded is a grader's error.
            trial.status = statuses[at]
            yield trial, passed[at], values[at]
        elif trial.system in systems:
            uncounted(trial)
    for row in rows[pl.Series(list(places.values()), dtype=pl.UInt32)].iter_rows(named=True):
        yield trial_of(row, None), row["_passed"], row["_value"]


def _free_to_stop(table: TrialTable) -> Iterator[Notice]:
    """The book's own notice promises intervals that hold at any stop, which only those of scores do."""
    if DRAW in table.frame.columns:
        message = Message(
            "Unlike those of scores, a diagnosis's intervals and p-values do not allow for an early stop."
        )
        yield Notice("ordinary-intervals", message)


def _unseen(systems: Sequence[SystemDiagnosis]) -> Iterator[Notice]:
    """Where no trial has an outcome, none was read, and another notice says so."""
    if any(system.trials for system in systems) and not any(system.transcripts for system in systems):
        message = Message(
            "These trials have no transcripts, so nothing is said of what the agents did. The causes rest on "
            "statuses, errors and verdicts alone."
        )
        yield Notice("no-transcripts", message)
