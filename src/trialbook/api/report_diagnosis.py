"""The report's diagnosis. Reading transcripts is slow, so a large source's come from a random sample."""

import polars as pl

from trialbook.analysis import trial_value
from trialbook.analysis.diagnosis.reading import Diagnosed, diagnose_systems, read_facts
from trialbook.analysis.diagnosis.suspects import could_flag, review_tasks
from trialbook.analysis.schemes import Scheme
from trialbook.api.counting import Trials
from trialbook.api.human_time import horizons_of
from trialbook.api.load import Data, ReadOptions, rows_in_full
from trialbook.api.own_signs import signs_named
from trialbook.reporting.contents import graded_trials

#: The most trials that are read. A table's rows have no transcripts, and take a tenth of the time.
MOST_READ, MOST_ROWS = 2000, 20_000


def diagnosis_for_report(
    data: Data, reading: ReadOptions, trials: Trials, scheme: Scheme, order: list[str]
) -> tuple[Diagnosed, int | None]:
    """The diagnosis with its systems in this order, and the size of the sample if one was taken."""
    outcomes = trials.outcomes
    rows = graded_trials(outcomes, scheme).with_columns(_value=trial_value.earned(scheme))
    most = MOST_ROWS if all(source.format == "table" for source in trials.table.sources) else MOST_READ
    sampled = most if rows.height > most else None
    if sampled:
        rows = rows.filter(pl.int_range(pl.len()).shuffle(seed=0) < most)
    whole = rows_in_full(rows, data, trials.table, reading)
    facts = read_facts(zip(whole, rows["_passed"], rows["_value"], strict=True), signs_named(()))
    systems = {each.system: each for each in diagnose_systems(facts, outcomes, scheme)}
    found = Diagnosed(
        scheme=scheme,
        systems=[systems[name] for name in order],
        review=review_tasks(outcomes, scheme) if could_flag(outcomes) else None,
        horizons=horizons_of(outcomes, scheme, None)[0],
    )
    return found, sampled
