"""Each finding in words: what was found, with its figures, and what to do about it."""

from collections.abc import Callable
from typing import Any

from trialbook.analysis.audit import findings as found
from trialbook.analysis.audit.findings import Finding
from trialbook.analysis.figures import Figure
from trialbook.reporting.language import Language
from trialbook.reporting.meanings import label
from trialbook.reporting.sections.audit_answers import between, scale_name


def message(finding: Finding, say: Language) -> str:
    return _MESSAGES[type(finding)](finding, say)


def _systems(finding: Finding, say: Language) -> str:
    return say.listed(map(say.quoted, finding.systems), 2)


def _worst(finding: Finding, say: Language) -> str:
    return say.quoted(finding.systems[0])


def _likewise(finding: Finding, say: Language) -> str:
    if not (rest := finding.systems[1:]):
        return ""
    others = say.listed(map(say.quoted, rest), 2)
    return say.pick(f" This also applies to {others}.", f" Das betrifft auch {others}.")


def _some_trials(part: int, whole: int, say: Language) -> str:
    return f"{say.count(part)} {say.pick('of', 'von')} {say.counted(whole, 'trial', dative=True)}"


def _without_them(finding: Finding, score: Figure | None, without: Figure | None, say: Language) -> str:
    if not (score and without):
        return ""
    name, before, after = _worst(finding, say), say.value(score), say.value(without)
    return say.pick(
        f" {name} is hit most: it scores {before} with them and {after} without.",
        f" Am stärksten trifft es {name}: {before} mit ihnen, {after} ohne sie.",
    )


def _partial_credit_gap(it: found.PartialCreditGap, say: Language) -> str:
    name, reward, passes = _worst(it, say), say.value(it.reward), say.value(it.passes)
    return say.pick(
        f"{name} earns {reward} of the points, but finishes the whole task in only {passes} of its tries.",
        f"{name} holt {reward} der Punkte, löst die Aufgabe aber nur in {passes} der Versuche ganz.",
    ) + _likewise(it, say)


def _gate_failures(it: found.GateFailures, say: Language) -> str:
    trials, reward = _some_trials(it.missed, it.trials, say), say.percent(it.mean_reward)
    gate = (
        say.pick(", most often ", ", am häufigsten ") + say.quoted(it.most_missed) if it.most_missed else ""
    )
    credit = say.pick(
        f" Those trials still earn {reward} of the partial credit.",
        f" Diese Versuche erhalten trotzdem {reward} der Teilpunkte.",
    )
    return say.pick(
        f"A gate (a must-have) was missed in {trials} that have one{gate}.",
        f"In {trials} mit Pflichtkriterium wurde eines verfehlt{gate}.",
    ) + (credit if it.mean_reward else "")


def _refusals(it: found.Refusals, say: Language) -> str:
    trials = _some_trials(it.refused, it.trials, say)
    return say.pick(
        f"The system refused the task in {trials}.", f"In {trials} hat das System die Aufgabe abgelehnt."
    ) + _without_them(it, it.score, it.without, say)


def _errors(it: found.Errors, say: Language) -> str:
    trials = _some_trials(it.errors, it.trials, say)
    left_out = "are left out", "sind ausgenommen"
    english, german = left_out if it.excluded else ("count as 0", "zählen als 0")
    return say.pick(
        f"In {trials} the test rig or a grader failed, not the system. Such trials {english}.",
        f"In {trials} versagte der Testaufbau oder die Bewertung, nicht das System. "
        f"Solche Versuche {german}.",
    ) + _without_them(it, it.score, it.without, say)


def _single_run(it: found.SingleRun, say: Language) -> str:
    return say.pick(
        f"{_systems(it, say)} had one try at each task, so nothing shows whether a success would repeat.",
        f"Für {_systems(it, say)} gab es je Aufgabe nur einen Versuch. Ob sich ein Erfolg wiederholt, "
        "ist offen.",
    )


def _best_of_headline(it: found.BestOfHeadline, say: Language) -> str:
    name, score = _worst(it, say), say.percent(it.score)
    mean = say.value(it.mean)
    typical = say.pick(f" A typical try scores {mean}.", f" Ein üblicher Versuch erreicht {mean}.")
    return (
        say.pick(
            f"The {score} of {name} counts only each task's best try. In real use, "
            "someone must pick that one out.",
            f"Die {score} von {name} zählen je Aufgabe nur den besten Versuch. "
            "Den muss im Alltag jemand erkennen.",
        )
        + (typical if it.mean else "")
        + _likewise(it, say)
    )


def _unequal_trials(it: found.UnequalTrials, say: Language) -> str:
    trials = between((it.fewest, it.most), "trial", say)
    return say.pick(
        f"Tasks got {trials} each. More tries lift a best-of figure, and missing ones may be lost failures.",
        f"Je Aufgabe gab es {trials}. Mehr Versuche heben einen Bestwert, und fehlende können verlorene "
        "Fehlschläge sein.",
    )


def _flaky_tasks(it: found.FlakyTasks, say: Language) -> str:
    name, flaky, tasks = _worst(it, say), say.count(it.flaky), say.counted(it.tasks, "task")
    return say.pick(
        f"{name} is unsteady on {flaky} of {tasks}: its best and worst try are 30 points or more apart.",
        f"{name} schwankt bei {flaky} von {tasks}: Bester und schlechtester Versuch liegen mindestens "
        "30 Punkte auseinander.",
    ) + _likewise(it, say)


def _too_few_tasks(it: found.TooFewTasks, say: Language) -> str:
    name, score, span = _worst(it, say), say.value(it.score), say.span(it.score)
    tasks, needed = say.counted(it.score.tasks, "task"), say.counted(it.tasks_needed, "task")
    return say.pick(
        f"With {tasks}, the {score} of {name} could really be anywhere from {span}. "
        f"It takes about {needed} to narrow that to 20 points.",
        f"Bei {tasks} können die {score} von {name} in Wahrheit {span} sein. "
        f"Für eine Spanne von 20 Punkten braucht es etwa {needed}.",
    ) + _likewise(it, say)


def _domain_imbalance(it: found.DomainImbalance, say: Language) -> str:
    name, own, tasks = say.quoted(it.domain), say.count(it.domain_tasks), say.counted(it.tasks, "task")
    share, equal = say.percent(it.task_share), say.percent(it.equal_share)
    effect = "So it weighs more than the others.", "Es wiegt also mehr als andere."
    if it.weighting == "domain":
        effect = (
            "This score evens that out, so its tasks weigh less.",
            "Seine Aufgaben wiegen hier also weniger.",
        )
    elif it.weighting == "weight":
        effect = "The tasks' weights decide how much it counts.", "Wie viel es zählt, bestimmen die Gewichte."
    return say.pick(
        f"The domain {name} has {own} of {tasks} ({share}), where an equal share is {equal}. {effect[0]}",
        f"Das Fachgebiet {name} stellt {own} von {tasks} ({share}), ein gleicher Anteil wäre {equal}. "
        f"{effect[1]}",
    )


def _mixed_scales(it: found.MixedScales, say: Language) -> str:
    parts = (f"{scale_name(each.name or '', say)} {say.percent(each.score_share or 0)}" for each in it.scales)
    shares = f" ({', '.join(parts)})" if it.scales else ""
    name, score, strict = _worst(it, say), say.value(it.score), say.value(it.strict)
    beside = say.pick(
        f" All or nothing everywhere, {name} scores {strict}, against {score} here.",
        f" Gilt überall alles oder nichts, erreicht {name} {strict}, hier sind es {score}.",
    )
    return say.pick(
        f"The score adds up tasks that are marked on different scales{shares}.",
        f"Das Ergebnis mischt Aufgaben, die auf verschiedenen Skalen bewertet werden{shares}.",
    ) + (beside if it.strict else "")


def _different_task_sets(it: found.DifferentTaskSets, say: Language) -> str:
    tasks, shared = between((it.fewest, it.most), "task", say), say.count(it.shared or 0)
    common = "" if it.shared is None else say.pick(f", {shared} shared by all", f", davon {shared} gemeinsam")
    return say.pick(
        f"The scores rest on different tasks ({tasks} each{common}), so they cannot be set side by side.",
        f"Die Ergebnisse beruhen auf verschiedenen Aufgaben (je {tasks}{common}) und sind so nicht "
        "vergleichbar.",
    )


def _rank_flips(it: found.RankFlips, say: Language) -> str:
    flip, pairs = it.flip, say.counted(it.pairs, "pair", dative=True)
    first, second = say.quoted(flip.behind), say.quoted(flip.ahead)
    before, after = label(flip.against), label(flip.scheme)
    return say.pick(
        f"The way of counting decides the order of {pairs} of systems. "
        f"{first} is ahead of {second} under {before}, and behind it under {after}.",
        f"Bei {pairs} von Systemen entscheidet die Zählweise über die Reihenfolge. "
        f"{first} liegt nach {before} vor {second}, nach {after} dahinter.",
    )


def _self_judging(it: found.SelfJudging, say: Language) -> str:
    name, judge = _worst(it, say), say.quoted(it.judge)
    return say.pick(
        f"{name} was judged by {judge}, a model of its own family ({it.family}). "
        "Models tend to favour answers like their own.",
        f"{name} wurde von {judge} bewertet, einem Modell derselben Familie ({it.family}). "
        "Modelle bevorzugen oft Antworten, die ihren eigenen ähneln.",
    ) + _likewise(it, say)


def _vendor_built(it: found.VendorBuilt, say: Language) -> str:
    names = f" ({say.listed(it.vendors)})" if it.vendors else ""
    what = _systems(it, say) or say.pick("a tested system", "einem getesteten System")
    return say.pick(
        f"Whoever built or funded this test{names} also profits from {what}.",
        f"Wer diesen Test gebaut oder finanziert hat{names}, profitiert auch von {what}.",
    )


def _judge_unchecked(it: found.JudgeUnchecked, say: Language) -> str:
    judges = say.listed(map(say.quoted, it.judges), 2)
    return say.pick(
        f"The score rests on verdicts of {judges}, and nothing shows that people would agree with them.",
        f"Das Ergebnis beruht auf Urteilen von {judges}. Nichts belegt, "
        "dass Menschen ebenso urteilen würden.",
    )


def _private_tasks(it: found.PrivateTasks, say: Language) -> str:
    count = f" ({say.count(it.tasks)})" if it.tasks else ""
    return say.pick(
        f"The tasks{count} are not public. That keeps them out of training data, "
        "but no outsider can check them.",
        f"Die Aufgaben{count} sind nicht öffentlich. Das hält sie aus Trainingsdaten heraus, aber kein "
        "Außenstehender kann sie prüfen.",
    )


def _public_hidden_gap(it: found.PublicHiddenGap, say: Language) -> str:
    name, (one, other), (first, second) = (
        _worst(it, say),
        map(say.quoted, it.splits),
        map(say.percent, it.scores),
    )
    gap, span = say.points(it.difference.value, signed=True), say.change_interval(it.difference)
    return say.pick(
        f"{name} scores {first} on the {one} tasks and {second} on the {other} ones. The gap of {gap} "
        f"({span}) is more than chance: it may have learned the published tasks, or one set is harder.",
        f"{name} erreicht {first} auf der Teilmenge {one} und {second} auf {other}. Die Differenz ({gap}; "
        f"{span}) ist kaum Zufall: Es kennt vielleicht die veröffentlichten Aufgaben, "
        "oder ein Teil ist schwerer.",
    ) + _likewise(it, say)


def _effort_unstated(it: found.EffortUnstated, say: Language) -> str:
    return say.pick(
        f"No reasoning effort is stated for {_systems(it, say)}. It can change both the score and the price.",
        f"Für {_systems(it, say)} ist kein Denkaufwand angegeben. Er kann Ergebnis und Preis verändern.",
    )


def _harness_differs(it: found.HarnessDiffers, say: Language) -> str:
    count, names = say.count(len(it.harnesses)), say.listed(it.harnesses, 4)
    return say.pick(
        f"The systems ran in {count} harnesses ({names}). A gap between two may come from the program "
        "around the model, and not from the model.",
        f"Die Systeme liefen in {count} Harnesses ({names}). Ein Abstand kann also am Programm um das Modell "
        "liegen statt am Modell.",
    )


def _cost_unknown(it: found.CostUnknown, say: Language) -> str:
    wholly = say.listed(map(say.quoted, it.wholly), 2)
    if it.unpriced is None or it.trials is None or it.unpriced == it.trials:
        return say.pick(
            f"No cost is stated for {wholly}, so the score cannot be weighed against its price.",
            f"Für {wholly} sind keine Kosten angegeben. Das Ergebnis lässt sich nicht am Preis messen.",
        )
    trials = _some_trials(it.unpriced, it.trials, say)
    every = say.pick(f", among them all of {wholly}", f", darunter alle von {wholly}") if wholly else ""
    return say.pick(
        f"The cost of {trials} is unknown{every}. Cost figures cover only the rest.",
        f"Bei {trials} sind die Kosten unbekannt{every}. Kostenangaben gelten nur für die übrigen.",
    )


def _saturated(it: found.Saturated, say: Language) -> str:
    names, scores = _systems(it, say), say.listed(map(say.percent, it.scores))
    return say.pick(
        f"The two leaders, {names}, score {scores}, and these tasks cannot tell them apart.",
        f"Die beiden Besten, {names}, erreichen {scores}. Diese Aufgaben können sie nicht unterscheiden.",
    )


_MESSAGES: dict[type[Finding], Callable[[Any, Language], str]] = {
    found.PartialCreditGap: _partial_credit_gap,
    found.GateFailures: _gate_failures,
    found.Refusals: _refusals,
    found.Errors: _errors,
    found.SingleRun: _single_run,
    found.BestOfHeadline: _best_of_headline,
    found.UnequalTrials: _unequal_trials,
    found.FlakyTasks: _flaky_tasks,
    found.TooFewTasks: _too_few_tasks,
    found.DomainImbalance: _domain_imbalance,
    found.MixedScales: _mixed_scales,
    found.DifferentTaskSets: _different_task_sets,
    found.RankFlips: _rank_flips,
    found.SelfJudging: _self_judging,
    found.VendorBuilt: _vendor_built,
    found.JudgeUnchecked: _judge_unchecked,
    found.PrivateTasks: _private_tasks,
    found.PublicHiddenGap: _public_hidden_gap,
    found.EffortUnstated: _effort_unstated,
    found.HarnessDiffers: _harness_differs,
    found.CostUnknown: _cost_unknown,
    found.Saturated: _saturated,
}
