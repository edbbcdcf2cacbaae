"""Words each finding of an audit: its title, what was found, and what to do about it.

There is one function for each kind of finding in `analysis.audit.findings`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from trialbook.analysis.audit import findings as kinds
from trialbook.analysis.audit.findings import Finding
from trialbook.analysis.figures import Figure
from trialbook.reporting import numbers
from trialbook.reporting.numbers import listed, percent, quoted
from trialbook.reporting.sections.diagnosis.causes import label_text
from trialbook.reporting.sections.diagnosis.suspects import ranking_sentence
from trialbook.reporting.terms import label
from trialbook.reporting.translation import _, ngettext, translate


@dataclass(frozen=True, slots=True)
class WordedFinding:
    facts: Finding
    #: What was found, with its figures.
    message: str
    #: What to do about it.
    advice: str
    title: str

    @property
    def code(self) -> str:
        return self.facts.code

    def to_dict(self) -> dict[str, Any]:
        figures = self.facts.to_dict()
        words = {"message": self.message, "advice": self.advice}
        about = {"question": self.facts.question, "systems": figures.pop("systems", [])}
        return {"code": self.code, **words, **about, "figures": figures}


class _Words(NamedTuple):
    title: str
    #: The sentences of the message. Empty ones are left out.
    sentences: list[str]
    advice: str
    #: Other advice for a reader who has only a published figure, and so cannot run anything.
    claim_advice: str = ""


def worded_finding(finding: Finding, of_claim: bool = False) -> WordedFinding:
    words = _WORDINGS[type(finding)](finding)
    advice = (of_claim and words.claim_advice) or words.advice
    return WordedFinding(finding, " ".join(filter(None, words.sentences)), advice, words.title)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Starts with the findings that can mislead the most."""
    return sorted(findings, key=lambda finding: list(_WORDINGS).index(type(finding)))


def anchor_of(finding: Finding) -> str:
    """The id of the finding's place in the report."""
    return f"finding-{finding.code}"


def scale_name(value: str) -> str:
    """What a scheme's way to value one trial is called."""
    names = {
        "pass": _("all or nothing"),
        "reward": _("partial credit"),
        "gated": _("a gated score"),
        "gated-reward": _("partial credit behind a gate"),
    }
    return names.get(value, value)


def count_range(fewest: int, most: int, noun: str) -> str:
    """`50 tasks`, or `8 to 89 tasks`."""
    upper = numbers.counted(most, noun)
    return upper if fewest == most else numbers.from_to(numbers.count(fewest), upper)


def _names(names: Iterable[str]) -> str:
    return listed(map(quoted, names), 2)


def _bracketed(detail: str) -> str:
    return f" ({detail})" if detail else ""


def _worst(finding: Finding) -> str:
    """The system that the finding affects most."""
    return quoted(finding.systems[0])


def _other_systems(finding: Finding) -> str:
    others = finding.systems[1:]
    return _("This also applies to {systems}.", systems=_names(others)) if others else ""


def _score_without(finding: Finding, score: Figure | None, without: Figure | None) -> str:
    if not (score and without):
        return ""
    return _(
        "{system} is hit most: it scores {score} with them and {without} without.",
        system=_worst(finding),
        score=numbers.value(score),
        without=numbers.value(without),
    )


# What counts as success?


def _partial_credit_gap(it: kinds.PartialCreditGap) -> _Words:
    found = _(
        "{system} earns {reward} of the points, but finishes the whole task in only {passes} of its tries.",
        system=_worst(it),
        reward=numbers.value(it.reward),
        passes=numbers.value(it.passes),
    )
    advice = _(
        "If half-done work is of no use to you, go by pass@1. "
        "`trialbook show` lists the criteria most missed."
    )
    return _Words(_("Partial credit flatters"), [found, _other_systems(it)], advice)


def _gate_failures(it: kinds.GateFailures) -> _Words:
    if it.most_missed:
        found = ngettext(
            "A gate (a must-have) was missed in {part:,} of {count:,} trial that have one, "
            "most often {gate}.",
            "A gate (a must-have) was missed in {part:,} of {count:,} trials that have one, "
            "most often {gate}.",
            count=it.trials,
            part=it.missed,
            gate=quoted(it.most_missed),
        )
    else:
        found = ngettext(
            "A gate (a must-have) was missed in {part:,} of {count:,} trial that have one.",
            "A gate (a must-have) was missed in {part:,} of {count:,} trials that have one.",
            count=it.trials,
            part=it.missed,
        )
    credit = _("Those trials still earn {reward} of the partial credit.", reward=percent(it.mean_reward))
    advice = _(
        "Read those trials with `trialbook show`. For partial credit, use --scheme gated-reward, "
        "where they earn 0."
    )
    return _Words(_("Must-haves were missed"), [found, credit if it.mean_reward else ""], advice)


def _refusals(it: kinds.Refusals) -> _Words:
    found = ngettext(
        "The system refused the task in {part:,} of {count:,} trial.",
        "The system refused the task in {part:,} of {count:,} trials.",
        count=it.trials,
        part=it.refused,
    )
    advice = _(
        "Read them with `trialbook show`. If your own work is like those tasks, go by the score with them."
    )
    return _Words(_("Tasks were refused"), [found, _score_without(it, it.score, it.without)], advice)


def _crashes(it: kinds.Crashes) -> _Words:
    found = _(
        "{part:,} of the {count:,} trials of {system} ended in an error and not in an answer.",
        part=it.crashed,
        count=it.trials,
        system=_worst(it),
    )
    early = _("{part:,} of them ended before any model call.", part=it.before_model_call or 0)
    errors = [f"{quoted(label_text(kind))} ({numbers.count(count)})" for kind, count in it.kinds.items()]
    return _Words(
        _("Many trials crashed"),
        [
            found,
            early if it.before_model_call else "",
            _("The most frequent errors: {errors}.", errors=listed(errors)) if errors else "",
            _other_systems(it),
        ],
        _(
            "They count as failures, so the score measures the fault as well as the system. Find it with "
            "`trialbook diagnose`, mend it, and run again."
        ),
    )


def _passes_for_nothing(it: kinds.PassesForNothing) -> _Words:
    found = ngettext(
        "Passed with no work: {part:,} of {count:,} task ({tasks}).",
        "Passed with no work: {part:,} of {count:,} tasks ({tasks}).",
        count=it.all_tasks,
        part=it.tasks,
        tasks=", ".join([*map(quoted, it.examples[:5]), *(["…"] if it.tasks > 5 else [])]),
    )
    idle = ngettext(
        "An agent that does nothing, or only claims success, passed {count:,} trial.",
        "An agent that does nothing, or only claims success, passed {count:,} trials.",
        count=it.by_idle_agents,
    )
    still = ngettext(
        "{count:,} trial passed without any action, where acting is the job.",
        "{count:,} trials passed without any action, where acting is the job.",
        count=it.without_action,
    )
    return _Words(
        _("Passes that needed no work"),
        [found, idle if it.by_idle_agents else "", still if it.without_action else ""],
        _(
            "Read those tasks' checks. Where doing nothing is right, also check what the agent says. "
            "`trialbook run --validate` tries every task."
        ),
    )


def _errors(it: kinds.Errors) -> _Words:
    found = ngettext(
        "In {part:,} of {count:,} trial the test rig or a grader failed, not the system.",
        "In {part:,} of {count:,} trials the test rig or a grader failed, not the system.",
        count=it.trials,
        part=it.errors,
    )
    counting = _("Such trials are left out.") if it.excluded else _("Such trials count as 0.")
    return _Words(
        _("The test rig or a grader failed"),
        [found, counting, _score_without(it, it.score, it.without)],
        _("Run those trials again. Until then, quote the score both with and without them (--errors)."),
    )


# How often did it run?


def _single_run(it: kinds.SingleRun) -> _Words:
    found = _(
        "{systems} had one try at each task, so nothing shows whether a success would repeat.",
        systems=_names(it.systems),
    )
    return _Words(
        _("Each task ran only once"),
        [found],
        _("Run each task three times or more, and look at pass^3: how often all three tries pass."),
        _("Ask how often a task passes in three tries out of three."),
    )


def _best_of_headline(it: kinds.BestOfHeadline) -> _Words:
    found = _(
        "The {score} of {system} counts only each task's best try. "
        "In real use, someone must pick that one out.",
        score=percent(it.score),
        system=_worst(it),
    )
    typical = _("A typical try scores {score}.", score=numbers.value(it.mean)) if it.mean else ""
    return _Words(
        _("Only the best try counts"),
        [found, typical, _other_systems(it)],
        _("Quote the mean, unless something checks each try for you at little cost."),
        _("Ask for the mean of one try."),
    )


def _unequal_trials(it: kinds.UnequalTrials) -> _Words:
    found = _(
        "Tasks got {trials} each. More tries lift a best-of figure, and missing ones may be lost failures.",
        trials=count_range(it.fewest, it.most, "trial"),
    )
    advice = _(
        "Find out why they differ, and run the missing ones. Compare by pass@1 or pass^k, not by best or TCR."
    )
    return _Words(_("Tasks had unequal tries"), [found], advice)


def _flaky_tasks(it: kinds.FlakyTasks) -> _Words:
    found = ngettext(
        "{system} is unsteady on {part:,} of {count:,} task: "
        "its best and worst try are 30 points or more apart.",
        "{system} is unsteady on {part:,} of {count:,} tasks: "
        "its best and worst try are 30 points or more apart.",
        count=it.tasks,
        part=it.flaky,
        system=_worst(it),
    )
    advice = _(
        "If it must work every time, go by pass^k (--scheme pass^k). `trialbook show` lists flaky tasks."
    )
    return _Words(_("Results swing between tries"), [found, _other_systems(it)], advice)


def _too_few_tasks(it: kinds.TooFewTasks) -> _Words:
    found = ngettext(
        "With {count:,} task, the {score} of {system} could really be anywhere from {span}.",
        "With {count:,} tasks, the {score} of {system} could really be anywhere from {span}.",
        count=it.score.tasks,
        score=numbers.value(it.score),
        system=_worst(it),
        span=numbers.span(it.score),
    )
    needed = _("It takes about {count:,} tasks to narrow that to 20 points.", count=it.tasks_needed)
    return _Words(
        _("Too few tasks"),
        [found, needed, _other_systems(it)],
        _(
            "Quote the range with the score, and add tasks. "
            "`trialbook plan` says how many a comparison needs."
        ),
        _("Quote the range with the score, and do not read much into a lead of a few points."),
    )


# Do tasks or domains count equally, and on one scale?


def _domain_imbalance(it: kinds.DomainImbalance) -> _Words:
    found = _(
        "The domain {domain} has {part:,} of {count:,} tasks ({share}), where an equal share is {equal}.",
        domain=quoted(it.domain),
        part=it.domain_tasks,
        count=it.tasks,
        share=percent(it.task_share),
        equal=percent(it.equal_share),
    )
    effects = {
        "domain": _("This score evens that out, so its tasks weigh less."),
        "weight": _("The tasks' weights decide how much it counts."),
    }
    effect = effects.get(it.weighting, _("So it weighs more than the others."))
    advice = _(
        "Look at the domains that matter to you (score --by domain), "
        "and try both --weighting task and domain."
    )
    return _Words(_("Domains differ in size"), [found, effect], advice)


def _mixed_scales(it: kinds.MixedScales) -> _Words:
    shares = ", ".join(f"{scale_name(s.name or '')} {percent(s.score_share or 0)}" for s in it.scales)
    found = _(
        "The score adds up tasks that are marked on different scales{shares}.", shares=_bracketed(shares)
    )
    strict = _(
        "All or nothing everywhere, {system} scores {strict}, against {score} here.",
        system=_worst(it),
        strict=numbers.value(it.strict),
        score=numbers.value(it.score),
    )
    return _Words(
        _("Scales are mixed"),
        [found, strict if it.strict else ""],
        _("Quote a score on one scale beside it, and do not compare domains that are marked differently."),
        _("Ask for the score with all or nothing everywhere."),
    )


def _different_task_sets(it: kinds.DifferentTaskSets) -> _Words:
    tasks = count_range(it.fewest, it.most, "task")
    if it.shared is None:
        found = _(
            "The scores rest on different tasks ({tasks} each), so they cannot be set side by side.",
            tasks=tasks,
        )
    else:
        found = _(
            "The scores rest on different tasks ({tasks} each, {shared:,} shared by all), "
            "so they cannot be set side by side.",
            tasks=tasks,
            shared=it.shared,
        )
    return _Words(
        _("The systems had different tasks"),
        [found],
        _(
            "Rank the systems with `trialbook compare`, which uses only shared tasks, "
            "or run the missing ones."
        ),
        _("Ask for the scores on the tasks that all of them ran."),
    )


def _rank_flips(it: kinds.RankFlips) -> _Words:
    found = ngettext(
        "The way of counting decides the order of {count:,} pair of systems.",
        "The way of counting decides the order of {count:,} pairs of systems.",
        count=it.pairs,
    )
    example = _(
        "{first} is ahead of {second} under {one}, and behind it under {other}.",
        first=quoted(it.flip.behind),
        second=quoted(it.flip.ahead),
        one=label(it.flip.against),
        other=label(it.flip.scheme),
    )
    advice = _(
        "Pick the scheme that fits your use before you pick a winner. `score --scheme all` shows every order."
    )
    return _Words(_("The order depends on the counting"), [found, example], advice)


# Who built it, who judged, who profits?


def _self_judging(it: kinds.SelfJudging) -> _Words:
    found = _(
        "{system} was judged by {judge}, a model of its own family ({family}). "
        "Models tend to favour answers like their own.",
        system=_worst(it),
        judge=quoted(it.judge),
        family=it.family,
    )
    return _Words(
        _("A model judges its own family"),
        [found, _other_systems(it)],
        _(
            "Grade again with a judge of another family (`trialbook grade`), "
            "and compare with `trialbook judges`."
        ),
        _("Ask for the score under a judge of another family."),
    )


def _vendor_built(it: kinds.VendorBuilt) -> _Words:
    vendors = _bracketed(listed(it.vendors))
    if it.systems:
        found = _(
            "Whoever built or funded this test{vendors} also profits from {systems}.",
            vendors=vendors,
            systems=_names(it.systems),
        )
    else:
        found = _(
            "Whoever built or funded this test{vendors} also profits from a tested system.", vendors=vendors
        )
    advice = _("Look for an independent result, or run the systems on tasks of your own.")
    return _Words(_("A vendor built the test"), [found], advice)


def _judge_unchecked(it: kinds.JudgeUnchecked) -> _Words:
    found = _(
        "The score rests on verdicts of {judges}, and nothing shows that people would agree with them.",
        judges=_names(it.judges),
    )
    return _Words(
        _("Nobody checked the judge"),
        [found],
        _(
            "Label a sample yourself (`trialbook label`), "
            "and see how often the judge agrees (`trialbook judges`)."
        ),
        _("Ask how often the judge agrees with people, and on how many verdicts."),
    )


def _private_tasks(it: kinds.PrivateTasks) -> _Words:
    found = _(
        "The tasks{number} are not public. That keeps them out of training data, "
        "but no outsider can check them.",
        number=_bracketed(numbers.count(it.tasks) if it.tasks else ""),
    )
    return _Words(
        _("The tasks are private"),
        [found],
        _("Publish or ask for a sample of the tasks, and the score on that sample."),
        _("Ask for a sample of the tasks, and the score on that sample."),
    )


def _public_hidden_gap(it: kinds.PublicHiddenGap) -> _Words:
    scores = _(
        "{system} scores {score} on the {split} tasks and {other_score} on the {other_split} ones.",
        system=_worst(it),
        score=percent(it.scores[0]),
        split=quoted(it.splits[0]),
        other_score=percent(it.scores[1]),
        other_split=quoted(it.splits[1]),
    )
    gap = _(
        "The gap of {gap} ({span}) is more than chance: it may have learned the published tasks, "
        "or one set is harder.",
        gap=numbers.points(it.difference.value, signed=True),
        span=numbers.change_interval(it.difference),
    )
    advice = _(
        "Go by the score on the unpublished tasks (--split), and check that both sets are equally hard."
    )
    return _Words(_("The splits disagree"), [scores, gap, _other_systems(it)], advice)


# What exactly ran, at what price?


def _effort_unstated(it: kinds.EffortUnstated) -> _Words:
    found = _(
        "No reasoning effort is stated for {systems}. It can change both the score and the price.",
        systems=_names(it.systems),
    )
    return _Words(
        _("The effort is not stated"),
        [found],
        _("State `effort` for each system, or in `about`. Write `none` where there is no such setting."),
        _("Ask at which effort it ran."),
    )


def _harness_differs(it: kinds.HarnessDiffers) -> _Words:
    found = _(
        "The systems ran in {count:,} harnesses ({harnesses}). A gap between two may come from the program "
        "around the model, and not from the model.",
        count=len(it.harnesses),
        harnesses=listed(it.harnesses, 4),
    )
    return _Words(
        _("The harnesses differ"),
        [found],
        _("Name the harness with each score. `trialbook choose` tells its effect from the model's."),
        _("Read each figure as that of a model and its harness together."),
    )


def _cost_unknown(it: kinds.CostUnknown) -> _Words:
    if it.unpriced is None or it.trials is None or it.unpriced == it.trials:
        found = _(
            "No cost is stated for {systems}, so the score cannot be weighed against its price.",
            systems=_names(it.wholly),
        )
    elif it.wholly:
        found = _(
            "The cost of {part:,} of {count:,} trials is unknown, among them all of {systems}. "
            "Cost figures cover only the rest.",
            part=it.unpriced,
            count=it.trials,
            systems=_names(it.wholly),
        )
    else:
        found = _(
            "The cost of {part:,} of {count:,} trials is unknown. Cost figures cover only the rest.",
            part=it.unpriced,
            count=it.trials,
        )
    return _Words(
        _("Costs are missing"),
        [found],
        _("Add `prices` to the suite, or a `cost_usd` column to the table. An unknown cost is not 0."),
        _("Ask what one task cost."),
    )


def _suspect_tasks(it: kinds.SuspectTasks) -> _Words:
    found = ngettext(
        "{count:,} of {tasks:,} tasks may be faulty: {first}.",
        "{count:,} of {tasks:,} tasks may be faulty, above all {first}.",
        count=len(it.flagged),
        tasks=it.tasks,
        first=quoted(it.flagged[0]),
    )
    advice = _("`trialbook diagnose` lists the suspect tasks. Read their prompts, tests and failed trials.")
    sentences = [found, *map(translate, it.reasons), ranking_sentence(it.ranking)]
    return _Words(_("Some tasks may be faulty"), sentences, advice)


def _saturated(it: kinds.Saturated) -> _Words:
    found = _(
        "The two leaders, {systems}, score {scores}, and these tasks cannot tell them apart.",
        systems=_names(it.systems),
        scores=listed(map(percent, it.scores)),
    )
    advice = _("Add harder tasks, or decide between the two by cost and time (`trialbook choose`).")
    return _Words(_("Too easy for the leaders"), [found], advice)


#: The findings that can mislead the most come first. The report's verdict names the first few that apply.
_WORDINGS: dict[type[Finding], Callable[[Any], _Words]] = {
    kinds.Crashes: _crashes,
    kinds.BestOfHeadline: _best_of_headline,
    kinds.SelfJudging: _self_judging,
    kinds.PublicHiddenGap: _public_hidden_gap,
    kinds.VendorBuilt: _vendor_built,
    kinds.PassesForNothing: _passes_for_nothing,
    kinds.DifferentTaskSets: _different_task_sets,
    kinds.TooFewTasks: _too_few_tasks,
    kinds.RankFlips: _rank_flips,
    kinds.JudgeUnchecked: _judge_unchecked,
    kinds.SuspectTasks: _suspect_tasks,
    kinds.Saturated: _saturated,
    kinds.SingleRun: _single_run,
    kinds.FlakyTasks: _flaky_tasks,
    kinds.PartialCreditGap: _partial_credit_gap,
    kinds.GateFailures: _gate_failures,
    kinds.MixedScales: _mixed_scales,
    kinds.Errors: _errors,
    kinds.Refusals: _refusals,
    kinds.DomainImbalance: _domain_imbalance,
    kinds.UnequalTrials: _unequal_trials,
    kinds.HarnessDiffers: _harness_differs,
    kinds.PrivateTasks: _private_tasks,
    kinds.CostUnknown: _cost_unknown,
    kinds.EffortUnstated: _effort_unstated,
}
