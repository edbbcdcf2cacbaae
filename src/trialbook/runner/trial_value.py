"""What one trial is worth under a scheme, for a rule that cannot wait for the trial table.

`analysis.worth` says the same of whole columns, and a test holds the two together.
"""

from trialbook.analysis.schemes import Scheme
from trialbook.analysis.trial_value import gated_value
from trialbook.records.trial import Trial, Verdict, verdicts_pass


def trial_value(trial: Trial, scheme: Scheme, domain: str | None) -> float:
    counted = [verdict for verdict in trial.verdicts if verdict.gate or verdict.weight]
    if trial.status != "ok" or not counted or any(verdict.met is None for verdict in counted):
        return 0.0
    value = dict(scheme.domains).get((domain or "").strip().lower(), scheme.value)
    if value == "pass":
        return float(verdicts_pass(counted))
    met, gates = _share_met(counted), [verdict for verdict in counted if verdict.gate]
    reward = met if trial.reward is None else trial.reward
    if value == "reward" or not gates:
        return reward
    held = verdicts_pass(gates)
    if value == "gated-reward":
        return reward * held
    return float(gated_value(met, held, _optimality(trial), scheme.gated_weights))


def _share_met(verdicts: list[Verdict]) -> float:
    if not (possible := sum(max(verdict.weight, 0) for verdict in verdicts)):
        return float(verdicts_pass(verdicts))
    return min(max(sum(verdict.weight for verdict in verdicts if verdict.met) / possible, 0.0), 1.0)


def _optimality(trial: Trial) -> float:
    if trial.bound is None or trial.objective is None:
        return float(trial.bound is None)
    if trial.objective <= trial.bound:
        return 1.0
    return min(max(trial.bound / trial.objective, 0.0), 1.0) if trial.objective else 0.0
