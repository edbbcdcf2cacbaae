"""Answers the questions `interests` and `setup` from names. Trials and claims share these rules."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from trialbook.analysis.audit import findings
from trialbook.analysis.audit.about import About
from trialbook.analysis.audit.findings import Amounts, Finding, Interests, Setup
from trialbook.analysis.families import family_of
from trialbook.records.trial import CODE, is_person

#: Makers who go by another name than their models' family.
_OTHER_NAMES = {"google": "deepmind", "meta": "facebook", "zhipu": "z.ai"}


@dataclass(frozen=True, slots=True)
class SystemProfile:
    """A system, and who judged it: models, `human`, `human:NAME` or `code`."""

    system: str
    model: str | None
    harness: str | None
    effort: str | None
    judges: tuple[str, ...]
    cost_per_task: float | None
    seconds_per_task: float | None


def _models(judges: Iterable[str]) -> tuple[str, ...]:
    return _distinct(judge for judge in judges if judge.lower() != CODE and not is_person(judge.lower()))


def _distinct(names: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, names)))


def interests(profiles: Sequence[SystemProfile], about: About, checked: Collection[str] = ()) -> Interests:
    """`checked` holds the judges whose verdicts people have labelled too."""
    judges = [judge for profile in profiles for judge in profile.judges]
    models = _models(judges)
    return Interests(
        about.built_by,
        about.funded_by,
        vendor_built=True if _vendor_built(profiles, about) else about.vendor_built,
        judges=models,
        judged_by_people=any(is_person(judge.lower()) for judge in judges),
        judged_by_code=CODE in map(str.lower, judges),
        judge_checked=True if models and set(models) <= set(checked) else about.judge_checked,
        tasks_public=about.tasks_public,
    )


def interest_findings(
    profiles: Sequence[SystemProfile], about: About, tasks: int | None, checked: Collection[str] = ()
) -> Iterator[Finding]:
    related = [
        (profile.system, judge, family)
        for profile in profiles
        for judge in _models(profile.judges)
        if (family := _family(judge, about)) == _family(profile.model or profile.system, about)
    ]
    if related:
        yield findings.SelfJudging(_distinct(system for system, _, _ in related), *related[0][1:])
    if vendor_built := _vendor_built(profiles, about):
        yield vendor_built
    unchecked = {each.system: [j for j in _models(each.judges) if j not in checked] for each in profiles}
    if any(unchecked.values()) and not about.judge_checked:
        judges = _distinct(judge for judges in unchecked.values() for judge in judges)
        yield findings.JudgeUnchecked(tuple(system for system in unchecked if unchecked[system]), judges)
    if about.tasks_public is False:
        yield findings.PrivateTasks(tuple(profile.system for profile in profiles), tasks)


def _family(model: str, about: About) -> str:
    """A model of no known family counts as a family of its own."""
    return family_of(model, about.families) or model.strip().casefold()


def _vendor_built(profiles: Sequence[SystemProfile], about: About) -> findings.VendorBuilt | None:
    if about.vendor_built is False:
        return None
    parties = (*about.built_by, *about.funded_by)
    ties = [(each.system, party) for each in profiles for party in parties if _sells(party, each, about)]
    if not (ties or about.vendor_built):
        return None
    vendors = _distinct(party for _, party in ties) or parties
    return findings.VendorBuilt(_distinct(system for system, _ in ties), vendors)


def _sells(party: str, profile: SystemProfile, about: About) -> bool:
    """Whether the party's name holds that of the model's maker or of the harness."""
    maker = family_of(profile.model or profile.system, about.families)
    names = _distinct([maker, _OTHER_NAMES.get(maker or ""), profile.harness])
    return any(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", party, re.IGNORECASE) for name in names)


def setup(profiles: Sequence[SystemProfile], about: About) -> Setup:
    known = {
        "model": [profile.model for profile in profiles],
        "harness": [profile.harness for profile in profiles],
        "effort": [profile.effort for profile in profiles],
    }
    costs = [profile.cost_per_task for profile in profiles]
    unstated = {name: values.count(None) for name, values in known.items()} | {"cost": costs.count(None)}
    return Setup(
        len(profiles),
        _distinct(known["model"]),
        _distinct(known["harness"]),
        _distinct(known["effort"]),
        {name: count for name, count in unstated.items() if count},
        _extent(costs),
        _extent(profile.seconds_per_task for profile in profiles),
        about.tasks_from,
    )


def _extent(values: Iterable[float | None]) -> Amounts | None:
    known = [value for value in values if value is not None]
    return (min(known), max(known)) if known else None


def setup_findings(profiles: Sequence[SystemProfile]) -> Iterator[Finding]:
    if unstated := tuple(profile.system for profile in profiles if profile.effort is None):
        yield findings.EffortUnstated(unstated)
    if len(harnesses := _distinct(profile.harness for profile in profiles)) > 1:
        yield findings.HarnessDiffers(tuple(each.system for each in profiles if each.harness), harnesses)
