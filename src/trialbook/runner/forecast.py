"""What a run would do and cost, without starting it."""

import json
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

from trialbook.book.reading import read_costs, read_systems
from trialbook.models.usage import Usage
from trialbook.records.errors import TrialbookError
from trialbook.records.text import counted
from trialbook.records.trial import TrialKey
from trialbook.runner.books import books_of
from trialbook.runner.context import ReadySystem, ReadyTask, RunContext
from trialbook.suite.loops import LoopAgentSpec
from trialbook.suite.systems import SystemSpec

# With no earlier run to go by: model calls in a trial, and the tokens that each reads and writes.
_CALLS_WITH_TOOLS = 8
_TOKENS_WRITTEN = 400
_TOKENS_OF_A_TOOL = 120
_TOKENS_OF_A_HARNESS = 10_000
# What a judge reads beside the trial, and what it writes.
_TOKENS_OF_INSTRUCTIONS, _TOKENS_OF_A_VERDICT = 250, 100


@dataclass(frozen=True, slots=True)
class Forecast:
    system: str
    tasks: int
    trials: int
    #: None where nothing tells.
    cost_usd: float | None
    basis: str


def forecast(name: str, context: RunContext, keys: list[TrialKey]) -> list[Forecast]:
    trials: dict[str, Counter[str]] = defaultdict(Counter)
    for system, task, _ in keys:
        trials[system][task] += 1
    forecasts = []
    for system, counts in trials.items():
        ready = context.systems[system]
        cost, basis = _from_books(name, system, ready.spec, counts) or _from_prices(context, ready, counts)
        forecasts.append(Forecast(system, len(counts), counts.total(), cost, basis))
    return forecasts


def _from_books(name: str, system: str, spec: SystemSpec, counts: Counter[str]) -> tuple[float, str] | None:
    for path in books_of(name):
        with suppress(TrialbookError):
            then = read_systems(path).get(system, {})
            same = (then.get("model"), then.get("effort")) == (spec.model, spec.effort)
            if same and (costs := read_costs(path, system)):
                usual = fmean(map(fmean, costs.values()))
                total = sum(
                    n * (fmean(costs[task]) if task in costs else usual) for task, n in counts.items()
                )
                return total, f"{counted(sum(map(len, costs.values())), 'priced trial')} in {path}"
    return None


def _from_prices(context: RunContext, ready: ReadySystem, counts: Counter[str]) -> tuple[float | None, str]:
    spec = ready.spec
    endpoint = spec.agent if isinstance(spec.agent, LoopAgentSpec) else spec.endpoint
    if endpoint is None:
        return None, "not metered, and no earlier run reports a cost"
    price = context.meters.pool.prices.find(endpoint.url, spec.model)
    if price is None:
        return None, f"the model '{spec.model}' has no price" if spec.model else "the system names no model"
    own_loop = spec.endpoint is not None
    total = sum(
        count * (price(usage) or 0.0)
        for task, count in counts.items()
        for usage in _guessed_calls(context.tasks[task], own_loop)
    )
    basis = f"a guess: up to {_CALLS_WITH_TOOLS} calls a trial, each writing {_TOKENS_WRITTEN} tokens"
    for judge in context.judge_runner.judges:
        if (price := context.meters.pool.prices.find(judge.spec.url, judge.spec.model)) is None:
            return None, f"the judge's model '{judge.spec.model}' has no price"
        total += sum(
            count * (price(usage) or 0.0)
            for task, count in counts.items()
            for usage in _guessed_verdicts(context.tasks[task])
        )
    return total, basis + (", and its judges" if context.judge_runner.judges else "")


def _guessed_verdicts(task: ReadyTask) -> list[Usage]:
    read = _TOKENS_OF_INSTRUCTIONS + len(task.spec.prompt) // 4 + _TOKENS_WRITTEN
    return [Usage(read, _TOKENS_OF_A_VERDICT) for blank in task.blanks if blank.judge]


def _guessed_calls(task: ReadyTask, own_loop: bool) -> list[Usage]:
    """Each call reads all that came before it: the prompt, the replies, and as much again from tools."""
    start = (len(task.spec.prompt) + len(json.dumps(task.spec.context))) // 4
    start += _TOKENS_OF_A_HARNESS if own_loop else _TOKENS_OF_A_TOOL * len(task.tools)
    calls = _CALLS_WITH_TOOLS if own_loop or task.tools else 1
    return [Usage(start + 2 * _TOKENS_WRITTEN * before, _TOKENS_WRITTEN) for before in range(calls)]
