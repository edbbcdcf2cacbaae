"""The demo's one screen: the same trials under four schemes, and what that changes."""

from collections.abc import Iterator, Mapping
from itertools import permutations

from trialbook.analysis.scoring import Scores, SystemScore
from trialbook.records.text import counted
from trialbook.reporting import numbers
from trialbook.reporting.document import Block, Heading, Paragraph, table


def demo_page(scores: Scores, descriptions: Mapping[str, str], k: int) -> Iterator[Block]:
    systems = scores.systems
    columns = {
        "reward": "Partial credit",
        "gated": "With gates",
        "pass@1": "Passes",
        f"pass^{k}": f"Passes all {k}",
    }
    trials = counted(sum(system.trials for system in systems), "trial")
    yield Heading(
        f"{len(systems)} scripted agents, {counted(systems[0].tasks, 'errand')}, {trials}, counted four ways"
    )
    yield table(
        ["Agent", *columns.values()],
        [[system.system, *(numbers.compact(system.metrics[key]) for key in columns)] for system in systems],
    )
    widest = max(systems, key=lambda system: _rate(system, "reward") - _rate(system, "pass@1"))
    reward, gates = _shown(widest, "reward"), _shown(widest, "gate_rate")
    yield Paragraph(
        f"{widest.system} {descriptions[widest.system]}. It meets {reward} of the rubric, "
        f"yet its gates hold in only {gates} of its trials."
    )
    for one, other in permutations(systems, 2):
        if _rate(one, "reward") > _rate(other, "reward") and _rate(one, "pass@1") < _rate(other, "pass@1"):
            yield Paragraph(
                f"With partial credit {one.system} beats {other.system}. "
                f"Counting whole passes, {other.system} beats {one.system}."
            )
    best = max(systems, key=lambda system: _rate(system, "pass@1"))
    once, always = _shown(best, "pass@1"), _shown(best, f"pass^{k}")
    yield Paragraph(
        f"{best.system} passes {once} of its trials, but only {always} of the errands {k} times out of {k}. "
        "The ranges are 95% intervals."
    )


def _rate(system: SystemScore, key: str) -> float:
    return system.metrics[key].value


def _shown(system: SystemScore, key: str) -> str:
    return numbers.percent(_rate(system, key), 0)
