"""How much a system's results move from one try to the next."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trialbook.analysis.figures import stated, tidy
from trialbook.analysis.tally import Tally

#: A task swings if its best and worst trial are this far apart, or further.
SWING = 0.3
_ROUNDING = 1e-9


@dataclass(frozen=True, slots=True)
class Spread:
    #: Tasks whose mean reward is under 50 %.
    tasks_under_half: int
    #: None where no task was tried twice.
    swinging_tasks: int | None
    #: The standard deviation of the score between reruns of these very tasks.
    run_noise: float | None

    def to_dict(self) -> dict[str, Any]:
        return stated(
            swinging_tasks=self.swinging_tasks,
            tasks_under_half=self.tasks_under_half,
            run_noise=self.run_noise,
        )


def spread(headline: Tally, reward: Tally, best_minus_worst: Tally) -> Spread:
    repeated = bool((reward.trials > 1).any())
    return Spread(
        tasks_under_half=int((reward.values < 0.5 - _ROUNDING).sum()),
        swinging_tasks=int((best_minus_worst.values >= SWING - _ROUNDING).sum()) if repeated else None,
        run_noise=run_noise(headline),
    )


def run_noise(tally: Tally) -> float | None:
    """Known where the scheme takes a mean and most tasks were tried twice. The rest get the mean variance."""
    if tally.squares is None or 2 * (tally.trials > 1).sum() <= len(tally) or not tally.weights().any():
        return None
    variances = tally.variances()
    variances = np.where(np.isnan(variances), np.nanmean(variances), variances)
    share = tally.weights() / tally.weights().sum()
    return tidy(round(float(np.sqrt((share**2 * variances / tally.trials).sum())), 7))
