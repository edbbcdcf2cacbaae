"""The few causes that the end of a run names. A large run's are taken from a sample, which keeps it quick."""

import polars as pl

from trialbook.analysis import trial_value
from trialbook.analysis.diagnosis.causes import causes_of
from trialbook.analysis.diagnosis.pooling import TopCauses, top_causes
from trialbook.api.counting import DEFAULT_SCHEME, Trials
from trialbook.api.load import Data, rows_in_full

MOST_READ = 1000


def top_causes_of(data: Data, trials: Trials, most: int) -> dict[str, TopCauses]:
    """The `most` largest causes of each system that has failed trials."""
    failed = trials.outcomes.frame.filter(trial_value.passes(trials.scheme(DEFAULT_SCHEME)) == 0)
    each = max(MOST_READ // max(failed["system"].n_unique(), 1), 100)
    sample = failed.filter(pl.int_range(pl.len()).shuffle(seed=0).over("system") < each)
    read = ((t.system, t.task, *causes_of(t)) for t in rows_in_full(sample, data, trials.table, {}))
    return top_causes(list(read), most)
