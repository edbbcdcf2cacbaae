"""What a reader learns in the first minute: how good, how sure, at what cost, and what to distrust."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from trialbook.analysis.audit.findings import SelfJudging
from trialbook.analysis.figures import Figure
from trialbook.analysis.scoring import SystemScore
from trialbook.reporting import terms as wording
from trialbook.reporting.contents import Contents
from trialbook.reporting.document import Card, named
from trialbook.reporting.language import Language
from trialbook.reporting.sections import notices
from trialbook.reporting.sections.choose import cheapest_that_will_do
from trialbook.reporting.sections.effects import widest_spread
from trialbook.reporting.sections.findings import finding_titles
from trialbook.reporting.sections.repeats import usual_points

_MOST_NAMED = 3
_WITH_CREDIT = ("reward", "gated", "gated-reward")


@dataclass(frozen=True, slots=True)
class Verdict:
    scope: str
    alerts: Sequence[str]
    headline: str
    cards: Sequence[Card]


def verdict(say: Language, found: Contents) -> Verdict:
    cards = []
    if ranked := found.ranked():
        system, figure = ranked[0]
        cards = [
            _how_good(say, found, system, figure),
            _how_sure(say, found, figure),
            _cost(say, found, system),
        ]
    headline = " ".join(_headline(say, found))
    return Verdict(_scope(say, found), list(_alerts(say, found)), headline, [*cards, _distrust(say, found)])


def _name(say: Language, system: str) -> str:
    return say.quoted(named(system))


def _scope(say: Language, found: Contents) -> str:
    systems = found.systems
    fewest, most = (pick(system.tasks for system in systems) for pick in (min, max))
    tasks = ("" if fewest == most else f"{say.count(fewest)}–") + say.counted(most, "task")
    if split := found.scores.scheme.split:
        tasks += f" ({say.pick('split', 'Teilmenge')} {named(split)})"
    facts = [say.counted(len(systems), "system"), tasks, say.counted(sum(s.trials for s in systems), "trial")]
    if times := [source.started for source in found.sources if source.started and 0 < source.started < 1e11]:
        pattern = say.pick("%Y-%m-%d", "%d.%m.%Y")
        days = (datetime.fromtimestamp(pick(times), UTC).strftime(pattern) for pick in (min, max))
        facts.append(say.pick(" to ", " bis ").join(dict.fromkeys(days)))
    return " · ".join(facts)


def _alerts(say: Language, found: Contents) -> Iterator[str]:
    yield from list(
        notices.notice_lines([notice for notice in found.notices if notice.code in notices.ALERT_CODES])
    )
    if found.systems_left_out:
        shown, rest = len(found.systems), say.count(found.systems_left_out)
        yield say.pick(
            f"This report holds the first {shown} systems of `trialbook score`, and leaves out {rest} more. "
            "--system picks others.",
            f"Dieser Bericht enthält die ersten {shown} Systeme von `trialbook score` und lässt "
            f"{rest} weitere "
            "aus. --system wählt andere.",
        )


def _headline(say: Language, found: Contents) -> Iterator[str]:
    scheme, ranked = wording.scheme_title(found.scores.scheme), found.ranked()
    if not ranked:
        yield say.pick(
            f"There is no score: these trials give no {scheme}.",
            f"Es gibt kein Ergebnis: Aus diesen Versuchen lässt sich {scheme} nicht bestimmen.",
        )
        return
    first, score = _name(say, ranked[0][0].system), say.value(ranked[0][1])
    if len(ranked) == 1:
        yield say.pick(f"{first} scores {score} ({scheme}).", f"{first} erreicht {score} ({scheme}).")
        return
    if not found.board:
        yield say.pick(
            "No task is shared by all the systems, so they cannot be ranked. Each score stands on its own.",
            "Keine Aufgabe ist allen Systemen gemeinsam, daher gibt es keine Rangfolge. Jedes Ergebnis steht "
            "für sich.",
        )
        return
    if not found.scores.same_tasks:
        shared = found.board.tasks
        scheme += say.pick(
            f" on the {say.counted(shared, 'task')} that all share",
            f", gemeinsame Aufgaben: {say.count(shared)}",
        )
    tied = [_name(say, place.system) for place in found.board.places if place.rank == 1]
    if len(tied) > 1:
        names = say.listed(tied, _MOST_NAMED)
        yield say.pick(
            f"{names} tie at {score} ({scheme}).", f"{names} liegen mit {score} gleichauf ({scheme})."
        )
        return
    yield say.pick(f"{first} leads with {score} ({scheme}).", f"{first} führt mit {score} ({scheme}).")
    if close := _too_close(found):
        rivals = (
            _name(say, close[0])
            if len(close) == 1
            else say.pick(f"{len(close)} others", f"{len(close)} andere")
        )
        yield say.pick(
            f"Its lead over {rivals} could be chance.", f"Der Vorsprung auf {rivals} kann Zufall sein."
        )
    else:
        yield say.pick("Its lead is more than chance.", "Der Vorsprung ist mehr als Zufall.")
    yield from _doubts_about_judges(say, found, ranked[0][0].system)


def _doubts_about_judges(say: Language, found: Contents, leader: str) -> Iterator[str]:
    """A lead that is more than chance may still be its judge's doing."""
    if not found.judges:
        return
    by_kin = any(isinstance(it, SelfJudging) and leader in it.systems for it in found.examination.findings)
    for each in found.judges.preferences:
        if by_kin and each.verdict == "favours-own" and leader in each.systems:
            assert each.figure
            judge, extra = _name(say, each.judge), say.points(each.figure.value)
            yield say.pick(
                f"But the judge {judge} favours it, as work of its own family, by {extra}.",
                f"Doch der Bewerter {judge} bevorzugt es als Werk der eigenen Familie um {extra}.",
            )
            break
    flips = (flip for pair in found.judges.pairs if pair.order for flip in pair.order.flips)
    if any(leader in (flip.ahead, flip.behind) for flip in flips):
        yield say.pick("Who leads depends on the judge.", "Wer führt, hängt vom Bewerter ab.")


def _too_close(found: Contents) -> list[str]:
    """The systems that the leader is not shown to beat."""
    assert found.board
    first, *others = (place.system for place in found.board.places)
    beaten = {each.behind for each in found.board.contests if each.ahead == first and each.decided}
    return [system for system in others if system not in beaten]


def _how_good(say: Language, found: Contents, system: SystemScore, figure: Figure) -> Card:
    scheme, ranked, name = found.scores.scheme, found.ranked(), _name(say, system.system)
    if scheme.name == "pass@1" and scheme.weighting == "task" and scheme.errors == "fail":
        text = say.pick(
            f"That is how often {name} gets a task right in one try.",
            f"So oft löst {name} eine Aufgabe in einem Versuch.",
        )
    else:
        text = say.pick(f"That is for {name}. ", f"Das gilt für {name}. ") + wording.meaning(say, scheme)
    if scheme.value in _WITH_CREDIT and scheme.repeats == "mean" and found.scores.same_tasks:
        passes = say.value(system.metrics["pass@1"])
        text = say.pick(
            f"That counts partial credit. {name} gets a task wholly right in {passes} of its tries.",
            f"Darin zählen Teilpunkte mit. Ganz löst {name} eine Aufgabe in {passes} der Versuche.",
        )
    if "shared_tasks" in system.beside and system.score and system.score.tasks != figure.tasks:
        own, tasks = say.value(system.score), say.count(system.score.tasks)
        text += say.pick(
            f" On all of its {tasks} tasks: {own}.", f" Auf allen eigenen {tasks} Aufgaben: {own}."
        )
    elif mean := system.beside.get("mean"):
        text += say.pick(f" One try gives {say.value(mean)}.", f" Ein Versuch ergibt {say.value(mean)}.")
    elif scheme.repeats == "mean" and (points := usual_points(system)[1:]):
        # A figure that leaves tasks out would not be about the same tasks as the score.
        k, _, passes_all = ([each for each in points if not each[2].tasks_left_out] or points[:1])[-1]
        every = say.value(passes_all)
        if passes_all.tasks_left_out:
            every += f" ({say.counted(passes_all.tasks, 'task')})"
        text += say.pick(f" Right {k} times in a row: {every}.", f" {k}-mal in Folge: {every}.")
    title = wording.scheme_title(scheme)
    if 1 < len(ranked) <= _MOST_NAMED + 1:
        others = say.listed(f"{_name(say, each.system)} ({say.value(score)})" for each, score in ranked[1:])
        text += say.pick(f" The others under {title}: {others}.", f" Die übrigen nach {title}: {others}.")
    elif len(ranked) > 1:
        low, high = (
            say.amount(pick(score.value for _, score in ranked[1:]), figure.unit) for pick in (min, max)
        )
        text += say.pick(
            f" Under {title}, the others range from {low} to {high}.",
            f" Nach {title} reichen die übrigen von {low} bis {high}.",
        )
    return Card(say.pick("How good", "Wie gut"), say.value(figure), text)


def _how_sure(say: Language, found: Contents, figure: Figure) -> Card:
    title = say.pick("How sure", "Wie sicher")
    when = wording.in_the_long_run(say, figure)
    text = (
        when[0].upper()
        + when[1:]
        + say.pick(
            ", its score would lie in this range (95% interval).",
            " läge das Ergebnis in dieser Spanne (95-%-Intervall).",
        )
    )
    if found.board and found.board.contests:
        contest = found.board.contests[0]
        gap, span = contest.difference.change, say.change_interval(contest.difference.change)
        size = say.points(gap.value, signed=True)
        text += say.pick(
            f" Against {_name(say, contest.behind)}, task by task: {size} ({span}).",
            f" Gegenüber {_name(say, contest.behind)}, Aufgabe für Aufgabe: {size} ({span}).",
        )
    if found.effects and len(found.effects.factors) > 1:
        text += "".join(f" {widest_spread(effect, found.effects)}" for effect in found.effects.factors)
    return Card(title, say.span(figure), text)


def _cost(say: Language, found: Contents, system: SystemScore) -> Card:
    options = {each.system: each for each in found.options.systems} if found.options else {}
    # The cost goes with the score that stands beside it, which is on the shared tasks.
    figures = options[system.system].figures() if options else system.metrics
    trials = options[system.system].trials if options else system.trials
    price, success, time = (
        figures.get(key) for key in ("cost_per_task", "cost_per_success", "seconds_per_task")
    )
    name, sentences = _name(say, system.system), []
    if price is None:
        sentences.append(say.pick(f"No price is recorded for {name}.", f"Für {name} ist kein Preis erfasst."))
    elif success:
        each = say.value(success)
        sentences.append(
            say.pick(
                f"With its failures paid for, a success costs {each}.",
                f"Samt Fehlversuchen kostet ein Erfolg {each}.",
            )
        )
    if price and price.trials < trials:
        priced, every = say.count(price.trials), say.count(trials)
        sentences.append(
            say.pick(
                f"The price is known for {priced} of {every} trials.",
                f"Der Preis ist für {priced} von {every} Versuchen bekannt.",
            )
        )
    if time:
        sentences.append(
            say.pick(
                f"A task takes {say.value(time)} on average.",
                f"Eine Aufgabe dauert im Mittel {say.value(time)}.",
            )
        )
    if found.options and (advice := cheapest_that_will_do(found.options)):
        sentences.append(advice)
    figure = (
        f"{say.value(price)} {say.pick('a task', 'je Aufgabe')}"
        if price
        else say.pick("Unknown", "Unbekannt")
    )
    return Card(say.pick("What it costs", "Was es kostet"), figure, " ".join(sentences))


def _distrust(say: Language, found: Contents) -> Card:
    title = say.pick("What to distrust", "Wo Vorsicht gilt")
    if not (titles := finding_titles(found.examination.findings)):
        text = say.pick(
            "The five questions below turned up nothing. What nobody stated could not be checked.",
            "Die fünf Fragen unten ergaben nichts. Was niemand angegeben hat, ließ sich nicht prüfen.",
        )
        return Card(title, say.pick("No finding", "Kein Befund"), text)
    text = "".join(f"{each}. " for each in titles[:4])
    text += say.pick("The five questions below say more.", "Mehr dazu unten bei den fünf Fragen.")
    return Card(title, say.counted(len(titles), "finding"), text, warns=True)
