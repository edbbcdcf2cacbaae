"""Explains a scheme to a reader of the report's first screen, who may know none of the field's terms."""

from collections.abc import Iterator

from trialbook.analysis.schemes import PUBLISHED, VALUES, Scheme
from trialbook.reporting import numbers
from trialbook.reporting.terms import meaning, scheme_title
from trialbook.reporting.translation import _


def in_plain_words(scheme: Scheme) -> str:
    if scheme.value not in VALUES or scheme.repeats == "spread":
        return meaning(scheme)
    return _("How {scheme} counts: {rules}", scheme=scheme_title(scheme), rules=" ".join(_rules(scheme)))


def _rules(scheme: Scheme) -> Iterator[str]:
    yield _one_try(scheme.value, scheme)
    for value in dict.fromkeys(value for _domain, value in scheme.domains):
        domains = numbers.listed(domain for domain, own in scheme.domains if own == value)
        yield _("It differs in {domains}: {rule}", domains=domains, rule=_one_try(value, scheme))
    if scheme.repeats == "best":
        yield _("Only the best try at each task counts.")
    elif scheme.repeats == "worst":
        yield _("Only the worst try at each task counts.")
    elif (scheme.k or 1) > 1 and scheme.repeats == "pass@k":
        yield _("A task is done if at least one of {k} tries succeeds.", k=scheme.k)
    elif (scheme.k or 1) > 1:
        yield _("A task is done only if all {k} tries succeed.", k=scheme.k)
    match scheme.weighting:
        case "trial":
            yield _("The score is the average over all tries.")
        case "domain":
            yield _("The score is the average over the domains, however many tasks each has.")
        case "weight":
            yield _("The score is the average over the tasks, each counting by its weight.")
        case _task:
            yield _("The score is the average over the tasks.")
    if scheme.errors == "exclude":
        yield _("Infrastructure and grader errors are left out.")
    if scheme.name in PUBLISHED:
        yield _("The rule is borrowed from the benchmark of that name, and this is no official score.")


def _one_try(value: str, scheme: Scheme) -> str:
    match value:
        case "pass" if scheme.pass_at < 1:
            return _(
                "A try either passes or earns nothing. Where it has only a reward, {share} is a pass.",
                share=numbers.percent(scheme.pass_at, 0),
            )
        case "pass":
            return _("A try succeeds only if it gets the whole task right.")
        case "reward":
            return _("A try earns credit for each part of the task that it gets right.")
        case "gated-reward":
            return _(
                "A try earns credit for each part that it gets right, but none if it breaks a "
                "strict rule (a gate)."
            )
    criteria, gates = scheme.gated_weights
    return _(
        "A try earns up to {criteria:.0%} for the parts that it gets right, and up to {gates:.0%} more "
        "only if it breaks no strict rule (a gate).",
        criteria=criteria,
        gates=gates,
    )
