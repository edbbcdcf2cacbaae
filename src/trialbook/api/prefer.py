"""`prefer`: which of two systems' answers a judge prefers."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from trialbook.analysis.families import family_of
from trialbook.analysis.history import runs_as_given
from trialbook.analysis.win_rate import PairResult, WinRate, win_rate
from trialbook.api.counting import one_system
from trialbook.api.grade import JudgeChoice
from trialbook.api.judging import judge_of
from trialbook.api.load import ReadOptions, StrPath, stream_in_full
from trialbook.grading.judges.pairwise import QUESTION, PairJudge
from trialbook.grading.judges.runner import JudgeRunner, Work
from trialbook.isolation.blocking import run_blocking
from trialbook.models.account import Budget
from trialbook.models.upstream import ModelPool
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Notice, Plural
from trialbook.records.secrets import Scrubber
from trialbook.records.table import TrialTable
from trialbook.records.trial import Trial
from trialbook.reporting.document import Block
from trialbook.reporting.result import Result
from trialbook.reporting.sections.prefer import preference_page
from trialbook.runner.context import Meters
from trialbook.runner.preferences import Asking, Pair, SavedChoices, paired, prompts_of
from trialbook.suite.spec import JudgeSpec

_LEFT_OUT = {
    "undecided": Message("the judge did not decide them"),
    "error": Message("the infrastructure failed"),
    "no_answer": Message("the source holds no answer"),
}


@dataclass(frozen=True, repr=False)
class Preference(Result):
    """`figures.win_rate` is the candidate's."""

    baseline: str
    candidate: str
    figures: WinRate
    pairs: tuple[PairResult, ...]
    #: What the judge did in this call.
    work: Work
    #: False if a budget or the judge's endpoint stopped it.
    finished: bool

    def blocks(self) -> Sequence[Block]:
        return list(
            preference_page(self.baseline, self.candidate, self.figures, self.work.judge, self.work.cost_usd)
        )

    def _entries(self) -> dict[str, Any]:
        names = {"baseline": self.baseline, "candidate": self.candidate, "judge": asdict(self.work)}
        return names | self.figures.to_dict() | {"finished": self.finished, "pairs": self._rows()}

    def _rows(self) -> list[dict[str, Any]]:
        return [asdict(pair) | {"reasons": list(pair.reasons)} for pair in self.pairs]


def prefer(
    *paths: StrPath,
    baseline: str | None = None,
    candidate: str | None = None,
    judge: JudgeChoice | None = None,
    question: str = QUESTION,
    save: StrPath | None = None,
    budget: float | None = None,
    concurrency: int = 8,
    reading: ReadOptions | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Preference:
    """Ask a judge which of two systems gave the better answer to each task, in both orders.

    Args:
        paths: Runs, books or logs that hold the two systems' answers.
        baseline: Of two systems, by default the first.
        judge: A name such as `anthropic/NAME`, or a judge's keys. By default the books' own.
        question: What makes an answer better.
        save: A JSONL file that takes each choice as it comes. One that is there already is not asked again.
        budget: USD after which this call asks no more.
        reading: The keywords of `load`.
        progress: Called with the pairs done, and all that there are.
    """
    if concurrency < 1 or not (budget is None or budget >= 0) or not question.strip():
        raise TrialbookError(
            "--concurrency must be 1 or more, --budget an amount of USD, and --question not empty."
        )
    with stream_in_full(paths, reading or {}) as (table, trials):
        names = _two_systems(table, baseline, candidate)
        pairs, unpaired = paired((_bare(trial) for trial in trials if trial.system in names), *names)
    if not pairs:
        raise TrialbookError(f"'{names[0]}' and '{names[1]}' share no task, so there is nothing to judge.")
    if all(trial.answer is None for pair in pairs for trial in pair):
        raise TrialbookError(
            "These trials hold no answers for a judge to read. Give books, or logs with transcripts."
        )
    spec, prices = judge_of(table, judge)
    meters = Meters(ModelPool(prices), Budget(budget))
    asked = PairJudge(spec, meters.pool, question)
    meters.check_clients_priced()
    runner = JudgeRunner([asked], meters.budget, Scrubber(meters.pool.keys), in_run=False)
    asking = Asking(asked, runner, SavedChoices(None if save is None else Path(save).expanduser()))

    async def ask() -> list[PairResult]:
        async with meters.opened():
            return await asking.all(pairs, concurrency, progress)

    results = run_blocking(ask())
    stopped = runner.stopped.get(spec.called) or (
        Message("The budget is spent.") if meters.budget.used_up else None
    )
    finished = not (stopped and any(result.kind == "undecided" for result in results))
    warnings = [*table.notices, *_left_out(results, unpaired), *_reworded(pairs), *_kinship(spec, pairs[0])]
    if problem := runner.first_failure(spec.called) if finished else stopped:
        message = Message(
            "The judge '{judge}' left pairs undecided: {reason}", judge=spec.called, reason=problem
        )
        warnings.append(Notice("judge-failed" if finished else "judge-stopped", message))
    work = runner.work.get(spec.called, Work(spec.called))
    return Preference(*names, win_rate(results), tuple(results), work, finished, warnings=tuple(warnings))


def _bare(trial: Trial) -> Trial:
    """All the trials are held at once, so what the judge is not shown is let go."""
    return replace(trial, steps=[], messages=[], files={}, state_json=None)


def _two_systems(table: TrialTable, baseline: str | None, candidate: str | None) -> tuple[str, str]:
    systems = list(dict.fromkeys(run.system for run in runs_as_given(table.frame, table.sources)))
    named = [name and one_system(name, systems) for name in (baseline, candidate)]
    others = iter([name for name in systems if name not in named] if len(systems) == 2 else [])
    first, second = (name or next(others, None) for name in named)
    if first is None or second is None or first == second:
        raise TrialbookError(
            f"Name two systems with --baseline and --candidate. There are: {', '.join(systems)}."
        )
    return first, second


def _left_out(results: Sequence[PairResult], unpaired: int) -> Iterator[Notice]:
    for kind, count in Counter(result.kind for result in results if result.value is None).items():
        message = Plural(
            "The figures leave out {count:,} pair: {cause}.",
            "The figures leave out {count:,} pairs: {cause}.",
            count=count,
            cause=_LEFT_OUT[kind],
        )
        yield Notice("pairs-left-out", message)
    if unpaired:
        message = Plural(
            "{count:,} trial has no partner in the other system, and is left out.",
            "{count:,} trials have no partner in the other system, and are left out.",
            count=unpaired,
        )
        yield Notice("unpaired-trials", message)


def _reworded(pairs: Sequence[Pair]) -> Iterator[Notice]:
    if count := sum(len(prompts_of(pair)) > 1 for pair in pairs):
        message = Plural(
            "In {count:,} pair the two trials had different prompts. The judge saw both.",
            "In {count:,} pairs the two trials had different prompts. The judge saw both.",
            count=count,
        )
        yield Notice("prompts-differ", message)


def _kinship(judge: JudgeSpec, pair: Pair) -> Iterator[Notice]:
    family = family_of(judge.model)
    kin = [trial.system for trial in pair if family and family_of(trial.model or trial.system) == family]
    if len(kin) == 1:
        message = Message(
            "The judge is of the same family as the model of '{system}', and may favour it.", system=kin[0]
        )
        yield Notice("self-judging", message)
