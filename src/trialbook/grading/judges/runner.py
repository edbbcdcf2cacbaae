"""The judges of one run or one `grade`, at work on a book's trials."""

import asyncio
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from trialbook.book.reading import trials_in
from trialbook.book.verdicts import given_verdicts, judge_specs, lacking
from trialbook.book.writing import BookWriter
from trialbook.grading.judges.panel import Latest, latest_of, settle
from trialbook.models.account import Account, Budget, BudgetSpent, Clock
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.records.recording import SystemStopped
from trialbook.records.secrets import Scrubber
from trialbook.records.text import counted, shorten
from trialbook.records.trial import Trial, Verdict

if TYPE_CHECKING:
    from trialbook.grading.judges.model import Judge

_MOST_REPLY_BYTES = 4 << 20
_REASON_SIZE = 1000


@dataclass(slots=True)
class Work:
    """What one judge did in this sitting. A total is None where a part of it is unknown."""

    judge: str
    verdicts: int = 0
    undecided: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cost_usd: float | None = 0.0

    def add(self, verdict: Verdict) -> None:
        self.verdicts += verdict.met is not None
        self.undecided += verdict.met is None
        for name in ("input_tokens", "output_tokens", "cost_usd"):
            parts = getattr(self, name), getattr(verdict, name)
            setattr(self, name, None if None in parts else sum(parts))


@dataclass(slots=True)
class JudgeRunner:
    judges: "Sequence[Judge]" = ()
    budget: Budget = field(default_factory=Budget)
    scrubber: Scrubber = field(default_factory=Scrubber)
    #: Whether the calls are part of the run, and so of its trials' `spent_usd`.
    in_run: bool = True
    #: The judges that cannot work until the user acts, each with the reason.
    stopped: dict[str, str] = field(default_factory=dict)
    work: dict[str, Work] = field(default_factory=dict)
    _failures: dict[str, str] = field(default_factory=dict)

    def enrol(self, book: BookWriter) -> None:
        """Notes the judges in the book, where one name must stay one model."""
        known = judge_specs(book.db)
        specs: dict[str, Any] = {}
        for spec in (judge.spec for judge in self.judges):
            then = known.get(spec.called, {})
            changed = then and (then["model"], then.get("effort")) != (spec.model, spec.effort)
            decided = "SELECT 1 FROM verdicts WHERE judge = ? AND met NOT NULL"
            if changed and book.db.execute(decided, (spec.called,)).fetchone():
                raise TrialbookError(
                    f"{book.path}: the judge '{spec.called}' gave its verdicts as {then['model']}, at "
                    f"{then.get('effort', 'the default')} effort. Give the new judge another name."
                )
            specs[spec.called] = self.scrubber.json(spec.model_dump(exclude_defaults=True))
        if specs:
            book.add_judges(specs)

    async def judge_all(
        self,
        book: BookWriter,
        concurrency: int,
        again: bool,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        """`progress` is called with the trials done, and all that there are to do."""
        trial_ids = self.left_in(book, again)
        waiting, done = iter(trial_ids), itertools.count(1)

        async def work() -> None:
            for trial_id in waiting:
                if self.budget.used_up or len(self.stopped) == len(self.judges):
                    return
                await self.judge(book, trial_id, again)
                if progress:
                    progress(next(done), len(trial_ids))

        await together(work() for _ in range(min(concurrency, len(trial_ids))))

    def left_in(self, book: BookWriter, again: bool) -> list[int]:
        return lacking(book.db, [judge.spec.called for judge in self.judges], again) if self.judges else []

    async def judge(self, book: BookWriter, trial_id: int, again: bool = False) -> Trial:
        """Asks for the verdicts that a stored trial lacks, and with `again` for the undecided ones too."""
        (trial,) = trials_in(book.db, id=trial_id)
        latest = latest_of(given_verdicts(book.db, trial_id))
        await together(self._sit(judge, book, trial, latest, again) for judge in self.judges)
        return trial

    async def _sit(self, judge: "Judge", book: BookWriter, trial: Trial, latest: Latest, again: bool) -> None:
        name = judge.spec.called
        for blank in [verdict for verdict in trial.verdicts if verdict.judge is not None]:
            earlier = latest.get((blank.criterion, blank.wording, name))
            if earlier and (earlier.met is not None or not again):
                continue
            if (verdict := await self._verdict(judge, trial, blank)) is None:
                return
            latest |= latest_of([verdict])
            settle(trial, latest, book.header.panel)
            book.regrade(trial, [verdict])

    async def _verdict(self, judge: "Judge", trial: Trial, blank: Verdict) -> Verdict | None:
        """None where the judge cannot be asked now, which says nothing about the trial."""
        name = judge.spec.called
        if name in self.stopped:
            return None
        # An account of its own, so that nothing here reaches the agent's cost, faults or time.
        account = Account(Clock(judge.spec.timeout), _MOST_REPLY_BYTES, self.budget)
        try:
            verdict = await judge.decide(trial, blank, account)
        except (SystemStopped, BudgetSpent):
            return None
        finally:
            if self.in_run:
                trial.spent_usd += account.shared.spent
            if isinstance(account.shared.halt, SystemStopped):
                self.stopped.setdefault(name, str(account.shared.halt))
        verdict.reason = shorten(self.scrubber.text(verdict.reason or ""), _REASON_SIZE)
        self.work.setdefault(name, Work(name)).add(verdict)
        if verdict.met is None:
            self._failures.setdefault(
                name, f"task '{trial.task}': {shorten(' '.join(verdict.reason.split()), 300)}"
            )
        return verdict

    def notices(self) -> Iterator[Notice]:
        for name, reason in self.stopped.items():
            yield Notice(
                "judge-stopped", f"The judge '{name}' was stopped: {reason} No agent need run again."
            )
        for name, example in self._failures.items():
            yield Notice(
                "judge-failed",
                f"The judge '{name}' left {counted(self.work[name].undecided, 'verdict')} undecided. "
                f"`trialbook grade` asks again, without the agents. As on {example}",
            )


async def together(coroutines: Iterable[Any]) -> None:
    try:
        async with asyncio.TaskGroup() as group:
            for coroutine in coroutines:
                group.create_task(coroutine)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
