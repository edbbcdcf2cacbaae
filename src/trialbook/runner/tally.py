"""Counts trials as they finish, for the progress display and the closing notices."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from trialbook.models.account import Budget
from trialbook.records.messages import Notice
from trialbook.records.text import counted, shorten
from trialbook.records.trial import Status, Trial, verdicts_pass
from trialbook.runner.trial import TEARDOWN_FAILED


@dataclass(slots=True)
class Tally:
    planned: int
    done: int = 0
    passed: int = 0
    unpriced: int = 0
    _failures: Counter[tuple[str, Status]] = field(default_factory=Counter)
    _examples: dict[tuple[str, Status], str] = field(default_factory=dict)
    _teardowns: list[str] = field(default_factory=list)

    def add(self, trial: Trial) -> None:
        self.done += 1
        self.passed += verdicts_pass(trial.verdicts)
        self.unpriced += trial.cost_usd is None
        if trial.status not in ("ok", "refused"):
            kind = trial.system, trial.status
            self._failures[kind] += 1
            self._examples.setdefault(
                kind, f"task '{trial.task}': {shorten(' '.join(str(trial.error).split()))}"
            )
        if trial.stderr and TEARDOWN_FAILED in trial.stderr:
            self._teardowns.append(trial.task)

    def notices(self) -> Iterator[Notice]:
        for (system, status), count in sorted(self._failures.items()):
            example = self._examples[system, status]
            yield Notice(
                "failed-trials", f"{counted(count, 'trial')} of '{system}' ended in {status}, as on {example}"
            )
        if self._teardowns:
            yield Notice(
                "teardown-failed",
                f"Tear-down failed after {counted(len(self._teardowns), 'trial')}, as on task "
                f"'{self._teardowns[0]}'. The verdicts stand; each trial's standard error has the traceback.",
            )

    def budget_notices(self, budget: Budget) -> Iterator[Notice]:
        if budget.used_up and self.done < self.planned:
            spent = f"The run has cost ${budget.spent:.4g}, which is its whole budget of ${budget.limit:g}."
            yield Notice("budget-spent", f"{spent} Resume it with a larger --budget, or with none.")
        if budget.limit is not None and self.unpriced:
            unknown = f"The cost of {counted(self.unpriced, 'trial')} is unknown"
            yield Notice("budget-incomplete", f"{unknown}, so the run may have spent more than it counted.")
