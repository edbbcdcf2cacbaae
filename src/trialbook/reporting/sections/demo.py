"""The demo's one screen: the same trials under four schemes, and what that changes."""

from collections.abc import Iterator, Mapping
from itertools import permutations
from pathlib import Path

from trialbook.analysis.diagnosis.pooling import TopCauses
from trialbook.analysis.scoring import Scores, SystemScore
from trialbook.reporting import numbers
from trialbook.reporting.document import Block, Heading, Paragraph, Verbatim, table
from trialbook.reporting.sections.diagnosis.causes import label_text
from trialbook.reporting.translation import _


def demo_page(
    scores: Scores, descriptions: Mapping[str, str], k: int, causes: Mapping[str, TopCauses]
) -> Iterator[Block]:
    systems = scores.systems
    columns = {
        "reward": _("Partial credit"),
        "gated": _("With gates"),
        "pass@1": _("Passes"),
        f"pass^{k}": _("Passes all {k}", k=k),
    }
    yield Heading(
        _(
            "{systems} scripted agents, {tasks:,} errands, {trials:,} trials, counted four ways",
            systems=len(systems),
            tasks=systems[0].tasks,
            trials=sum(system.trials for system in systems),
        )
    )
    yield table(
        [_("Agent"), *columns.values()],
        [[system.system, *(numbers.compact(system.metrics[key]) for key in columns)] for system in systems],
    )
    widest = max(systems, key=lambda system: _rate(system, "reward") - _rate(system, "pass@1"))
    yield Paragraph(
        _(
            "{system} {does}. It meets {reward} of the rubric, yet its gates hold in only {gates} of its "
            "trials.",
            system=widest.system,
            does=descriptions[widest.system],
            reward=_percent(widest, "reward"),
            gates=_percent(widest, "gate_rate"),
        )
    )
    for one, other in permutations(systems, 2):
        if _rate(one, "reward") > _rate(other, "reward") and _rate(one, "pass@1") < _rate(other, "pass@1"):
            yield Paragraph(
                _(
                    "With partial credit {one} beats {other}. Counting whole passes, {other} beats {one}.",
                    one=one.system,
                    other=other.system,
                )
            )
    best = max(systems, key=lambda system: _rate(system, "pass@1"))
    yield Paragraph(
        _(
            "{system} passes {once} of its trials, but only {always} of the errands {k} times out of {k}. "
            "The ranges are 95% intervals.",
            system=best.system,
            once=_percent(best, "pass@1"),
            always=_percent(best, f"pass^{k}"),
            k=k,
        )
    )
    rows = [
        [system.system, label_text(cause), numbers.out_of(count, top.trials)]
        for system in systems
        if (top := causes.get(system.system))
        for cause, count in top.causes
    ]
    yield table([_("Agent"), _("Top cause of failure"), _("Failed trials")], rows, text=(0, 1))


def next_steps(report: Path, book: Path) -> Block:
    steps = {
        _("The report:"): str(report),
        _("Why they fail:"): f"trialbook diagnose {book}",
        _("Your own agent:"): "trialbook run starter:errands --agent my_agent:solve",
    }
    width = max(map(len, steps))
    return Verbatim("\n".join(f"{title:{width}}  {step}" for title, step in steps.items()))


def _rate(system: SystemScore, key: str) -> float:
    return system.metrics[key].value


def _percent(system: SystemScore, key: str) -> str:
    return numbers.percent(_rate(system, key), 0)
