"""What each scheme and metric means, in plain words."""

from trialbook.analysis.schemes import PUBLISHED, Scheme

#: Short glosses for a table's rows.
METRIC_GLOSSES = {
    "pass@1": "one try passes",
    "reward": "with partial credit",
    "best": "reward, best try of each task",
    "worst": "reward, worst try of each task",
    "spread": "best minus worst",
    "gated": "criteria, gates and optimality",
    "criteria_met": "criteria met, by weight",
    "gate_rate": "every gate held",
    "tcr": "passed, of all trials",
    "dcr": "passed with no help",
    "msa": "steps correct",
    "err": "passed unaided after a fault",
    "err_agent": "the same, faults the agent saw",
    "refusal_rate": "refused, of all trials",
    "ttc": "mean time of a pass",
    "seconds_per_task": "mean time of a trial",
    "cost_per_task": "mean cost of a trial",
    "cost_per_success": "all cost over passes",
}
STEP_RULES = {"expected": "it matches the task's expected steps", "no_error": "it ended without an error"}

_ACRONYMS = ("tcr", "dcr", "msa", "ttc", "err")
_MEASURES = {
    "criteria_met": "the mean share of a task's criteria that are met, by weight",
    "gate_rate": "how often every gate of a task holds",
    "dcr": "the share of all trials that pass with no help from outside",
    "msa": "the share of all steps that are correct",
    "err": "how often a trial that met a fault still passes with no help",
    "err_agent": "how often a trial still passes with no help after a fault that the agent saw",
    "refusal_rate": "the share of all trials that the system refused",
    "ttc": "the mean time of a trial that passes",
    "seconds_per_task": "the mean time of a trial",
    "cost_per_task": "the mean cost of a trial",
    "cost_per_success": "the cost of all priced trials over their passes",
}
_WEIGHTINGS = {
    "task": "every task counting equally",
    "domain": "every domain counting equally",
    "weight": "each task counting by its weight",
    "trial": "every trial counting equally",
}


def label(key: str) -> str:
    return key.upper() if key in _ACRONYMS else key


def meaning(scheme: Scheme) -> str:
    """One sentence on what the scheme's number says."""
    sentence = f"{label(scheme.name)} is {_measure(scheme)}"
    if scheme.domains:
        others = " and ".join(f"{value} in {domain}" for domain, value in scheme.domains)
        sentence += f" (but {others})"
    if scheme.value not in _MEASURES or scheme.weighting != "trial":
        sentence += f", {_WEIGHTINGS[scheme.weighting]}"
    if scheme.errors == "exclude":
        sentence += ", without infrastructure and grader errors"
    if scheme.name in PUBLISHED:
        sentence += ": that benchmark's counting rule on these trials, not its score"
    return sentence + "."


def _measure(scheme: Scheme) -> str:
    if scheme.value in _MEASURES:
        return _MEASURES[scheme.value]
    if (scheme.k or 1) > 1:
        which = "at least one of" if scheme.repeats == "pass@k" else "all"
        return f"the chance that {which} {scheme.k} tries at a task {'pass' if which == 'all' else 'passes'}"
    if scheme.value == "pass" and scheme.repeats not in ("best", "worst"):
        return "the chance that one try at a task passes"
    criteria, gates = scheme.gated_weights
    worth = {
        "pass": "pass or fail",
        "reward": "reward (partial credit counts)",
        "gated": f"gated score ({criteria:.0%} for criteria met, {gates:.0%} only if every gate holds)",
        "gated-reward": "reward (0 if a gate is missed)",
    }[scheme.value]
    if scheme.repeats == "spread":
        return "the mean gap in reward between a task's best and worst try"
    which = "one try at a task" if scheme.repeats == "mean" else f"the {scheme.repeats} try at each task"
    return f"the mean {worth} of {which}"
