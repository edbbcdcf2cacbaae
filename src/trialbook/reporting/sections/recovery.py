"""Recovery from faults, on the page of `score`."""

from collections.abc import Iterator

from trialbook.analysis.scoring import Scores
from trialbook.reporting import numbers
from trialbook.reporting.document import Block, table
from trialbook.reporting.meanings import label


def recovery_blocks(scores: Scores) -> Iterator[Block]:
    found = {system.system: system.recovery for system in scores.systems if system.recovery}
    # With one kind and no clean run, this would only repeat ERR.
    if any(len(recovery.by_kind) > 1 or recovery.against_clean for recovery in found.values()):
        rows = [
            [system, kind, f"{figure.trials:,}", numbers.value(figure), numbers.interval(figure)]
            for system, recovery in found.items()
            for kind, figure in recovery.by_kind.items()
        ]
        if rows:
            yield table(["System", "Fault", "Trials", "ERR", "95% interval"], rows, text=(0, 1))
    rows = [
        [
            str(recovery.clean_system),
            numbers.value(pair.baseline),
            numbers.value(pair.candidate),
            numbers.change(pair.difference.change.value, pair.baseline.unit),
            numbers.change_interval(pair.difference.change),
        ]
        for recovery in found.values()
        if (pair := recovery.against_clean)
    ]
    if rows:
        yield table([label(scores.scheme.name), "Clean", "With faults", "Change", "95% interval"], rows)
