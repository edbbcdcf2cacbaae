import polars as pl

from trialbook.analysis.metrics import Metric

IN_TIME = Metric(
    label="in time",
    gloss="passed within 30 s",
    meaning="the chance that one try at a task passes within 30 seconds",
    value=lambda trial: trial.passed * (pl.col("seconds") <= 30),
    needs=("seconds",),
    unit="rate",
    higher_is_better=True,
)
