"""Reads `--until` and its flags, and refuses a run for which the rule would not be valid."""

import math
import secrets
from dataclasses import dataclass, replace

from trialbook.analysis.schemes import VALUES, Scheme
from trialbook.book.layout import Header
from trialbook.records.drawing import Until
from trialbook.records.errors import TrialbookError
from trialbook.records.trial import TWIN_SUFFIX
from trialbook.runner.selection import Pair


@dataclass(frozen=True, slots=True)
class UntilFlags:
    """Each field is the flag of the same name."""

    until: str | None = None
    margin: float | None = None
    draw_seed: int | None = None

    def rule(self, resumed: Header | None) -> Until | None:
        """A resumed run keeps its draw, and its rule unless it is given another."""
        kept = Until(**resumed.until) if resumed and resumed.until else None
        if resumed and not kept and self != UntilFlags():
            raise TrialbookError(
                "This run began without --until, so its tasks were not drawn at random and it cannot stop "
                "by a rule. Resume it without --until, or start a new run."
            )
        if kept and self.draw_seed not in (None, kept.seed):
            raise TrialbookError(f"This run keeps its draw, whose seed is {kept.seed}. Drop --draw-seed.")
        if kept:
            until = _parsed(self.until, kept.seed) if self.until is not None else replace(kept, reached=None)
            return self._with_margin(until, kept.margin if until.rule == "decided" else None)
        if self.until is None:
            if self != UntilFlags():
                flag = "--draw-seed" if self.margin is None else "--margin"
                raise TrialbookError(f"{flag} applies to a run that stops by a rule. Add --until decided.")
            return None
        seed = secrets.randbelow(10**9) if self.draw_seed is None else self.draw_seed
        return self._with_margin(_parsed(self.until, seed), None)

    def _with_margin(self, until: Until, kept: float | None) -> Until:
        if self.margin is None:
            return replace(until, margin=kept)
        if until.rule != "decided":
            raise TrialbookError("--margin applies to --until decided. Drop it, or use that rule.")
        return replace(until, margin=_share("--margin", self.margin))


def _parsed(text: str, seed: int) -> Until:
    name, equals, given = (part.strip() for part in str(text).lower().partition("="))
    if name in ("decided", "end") and not equals:
        return Until("decided" if name == "decided" else "end", seed)
    try:
        width = float(given.removesuffix("%")) if name == "width" else math.nan
    except ValueError:
        width = math.nan
    if math.isnan(width):
        raise TrialbookError(
            f"--until takes `decided`, a width such as `width=0.05`, or `end`, not '{text}'."
        )
    return Until("width", seed, width=_share("The width", width / 100 if given.endswith("%") else width))


def _share(name: str, number: float) -> float:
    if not 0 < number < 1:
        advice = f"For {number:g} points, write {number:g}%." if 1 <= number < 100 else "Try 0.05 or 5%."
        raise TrialbookError(f"{name} is a share, above 0 and below 1, not {number:g}. {advice}")
    return number


def check_systems(until: Until, pairs: list[Pair]) -> None:
    systems = list(dict.fromkeys(system for system, _ in pairs))
    if until.rule == "decided" and len(systems) != 2:
        advice = "Pick two with --system" if len(systems) > 2 else "Add a second one"
        if any(system.endswith(TWIN_SUFFIX) for system in systems):
            advice = "A twin with faults is a system too. Set `clean: false` under `faults`, narrow --system"
        raise TrialbookError(
            f"--until decided compares exactly two systems, and this run has {len(systems)}: "
            f"{', '.join(systems)}. {advice}, or stop at a precision with --until width=0.1."
        )


def check_scheme(scheme: Scheme) -> None:
    """The test needs each trial to have a worth of its own, from 0 to 1, and every draw to count."""
    problems = {
        "is not a mean of single trials": scheme.repeats != "mean",
        "does not give each trial a score": not scheme.values <= set(VALUES),
        "leaves out errors, which would part the pairs": scheme.errors != "fail",
        "counts one split only (--task can narrow the run to it)": scheme.split is not None,
    }
    if problem := next((words for words, found in problems.items() if found), None):
        raise TrialbookError(
            f"--until cannot test the suite's scheme '{scheme.name}': it {problem}. Set `scheme` to one "
            "such as pass@1, reward or gated, or run without --until."
        )
