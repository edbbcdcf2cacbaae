"""The top of the report: how good the leader is, how sure that is, what it costs, and what to distrust."""

from collections.abc import Iterator
from datetime import UTC, datetime

from trialbook.analysis.audit.findings import SelfJudging
from trialbook.analysis.figures import Figure
from trialbook.analysis.scoring import SystemScore
from trialbook.reporting import numbers
from trialbook.reporting.contents import Contents
from trialbook.reporting.document import Card, named
from trialbook.reporting.sections.choose import cheapest_that_will_do
from trialbook.reporting.sections.effects import widest_spread
from trialbook.reporting.sections.findings import finding_titles
from trialbook.reporting.sections.groups import task_range
from trialbook.reporting.sections.leader import luck_sentences
from trialbook.reporting.sections.notices import ALERT_CODES, notice_lines
from trialbook.reporting.sections.repeats import typical_points
from trialbook.reporting.sections.schemes import not_ranked
from trialbook.reporting.sections.score import no_score
from trialbook.reporting.terms import capitalised, in_the_long_run, meaning, scheme_title
from trialbook.reporting.translation import _, ngettext

_MOST_NAMED = 3
_MOST_FINDINGS = 4
_WITH_PARTIAL_CREDIT = ("reward", "gated", "gated-reward")
#: A later start, in seconds since 1970, is beyond the year 5000 and so is no real date.
_LATEST_START = 1e11


def scope(found: Contents) -> str:
    """One line on what was measured, and when."""
    systems = found.systems
    tasks = task_range({system.tasks for system in systems})
    if split := found.scores.scheme.split:
        tasks = _("{tasks} (split: {splits})", tasks=tasks, splits=named(split))
    trials = sum(system.trials for system in systems)
    facts = [numbers.counted(len(systems), "system"), tasks, numbers.counted(trials, "trial")]
    if starts := [
        each.started for each in found.sources if each.started and 0 < each.started < _LATEST_START
    ]:
        first, last = (numbers.day(datetime.fromtimestamp(pick(starts), UTC)) for pick in (min, max))
        facts.append(first if first == last else numbers.from_to(first, last))
    return " · ".join(facts)


def alerts(found: Contents) -> Iterator[str]:
    yield from notice_lines((each for each in found.notices if each.code in ALERT_CODES), found.folders)
    if not any(each.code == "crashes" for each in found.notices):
        yield from notice_lines(found.broken_runs)
    if found.systems_left_out:
        yield _(
            "This report holds the first {shown} systems of `trialbook score`, and leaves out {rest:,} more. "
            "--system picks others.",
            shown=len(found.systems),
            rest=found.systems_left_out,
        )


def headline(found: Contents) -> str:
    return " ".join(_headline_sentences(found))


def figure_cards(found: Contents) -> list[Card]:
    """How good, how sure and what it costs. There are none where no system has a score."""
    if not (ranked := found.ranked()):
        return []
    leader, figure = ranked[0]
    return [
        Card(_("How good"), numbers.value(figure), " ".join(_how_good(found, leader, figure))),
        Card(_("How sure"), numbers.span(figure), " ".join(_how_sure(found, figure))),
        _cost_card(found, leader),
    ]


def findings_card(found: Contents) -> Card:
    title = _("What to distrust")
    if not (titles := finding_titles(found.examination.findings)):
        text = _("The five questions below turned up nothing. What nobody stated could not be checked.")
        return Card(title, _("No finding"), text)
    text = "".join(f"{each}. " for each in titles[:_MOST_FINDINGS]) + _("The five questions below say more.")
    return Card(title, numbers.counted(len(titles), "finding"), text, warns=True)


def _name(system: str) -> str:
    return numbers.quoted(named(system))


def _headline_sentences(found: Contents) -> Iterator[str]:
    scheme, ranked = scheme_title(found.scores.scheme), found.ranked()
    if not ranked:
        yield no_score(found.scores)
        return
    leader, score = ranked[0][0].system, numbers.value(ranked[0][1])
    if len(ranked) == 1:
        yield _("{system} scores {score} ({scheme}).", system=_name(leader), score=score, scheme=scheme)
        return
    if not (board := found.board):
        yield from (not_ranked(), _("Each score stands on its own."))
        return
    if not found.scores.same_tasks:
        scheme = ngettext(
            "{scheme} on the {count:,} task that all share",
            "{scheme} on the {count:,} tasks that all share",
            count=board.tasks,
            scheme=scheme,
        )
    if len(tied := [_name(place.system) for place in board.places if place.rank == 1]) > 1:
        names = numbers.listed(tied, _MOST_NAMED)
        yield _("{systems} tie at {score} ({scheme}).", systems=names, score=score, scheme=scheme)
        return
    yield _("{system} leads with {score} ({scheme}).", system=_name(leader), score=score, scheme=scheme)
    first, *others = (place.system for place in board.places)
    beaten = {each.behind for each in board.contests if each.ahead == first and each.decided}
    match [system for system in others if system not in beaten]:
        case []:
            yield _("Its lead is more than chance.")
        case [rival]:
            yield _("Its lead over {rival} could be chance.", rival=_name(rival))
        case rivals:
            yield _("Its lead over {count:,} others could be chance.", count=len(rivals))
    yield from _judge_caveats(found, leader)


def _judge_caveats(found: Contents, leader: str) -> Iterator[str]:
    """A lead that is more than chance may still come from the choice of judge."""
    if not found.judges:
        return
    self_judged = any(
        isinstance(it, SelfJudging) and leader in it.systems for it in found.examination.findings
    )
    for each in found.judges.preferences:
        if self_judged and each.verdict == "favours-own" and leader in each.systems:
            assert each.figure
            yield _(
                "But the judge {judge} favours it, as work of its own family, by {points}.",
                judge=_name(each.judge),
                points=numbers.points(each.figure.value),
            )
            break
    flips = (flip for pair in found.judges.pairs if pair.order for flip in pair.order.flips)
    if any(leader in (flip.ahead, flip.behind) for flip in flips):
        yield _("Who leads depends on the judge.")


def _how_good(found: Contents, leader: SystemScore, figure: Figure) -> Iterator[str]:
    scheme, name = found.scores.scheme, _name(leader.system)
    if scheme.value in _WITH_PARTIAL_CREDIT and scheme.repeats == "mean" and found.scores.same_tasks:
        yield _(
            "That counts partial credit. {system} gets a task wholly right in {rate} of its tries.",
            system=name,
            rate=numbers.value(leader.metrics["pass@1"]),
        )
    elif scheme.name == "pass@1" and scheme.weighting == "task" and scheme.errors == "fail":
        yield _("That is how often {system} gets a task right in one try.", system=name)
    else:
        yield from (_("That is for {system}.", system=name), meaning(scheme))
    if "shared_tasks" in leader.beside and leader.score and leader.score.tasks != figure.tasks:
        yield _(
            "On all of its {count:,} tasks: {score}.",
            count=leader.score.tasks,
            score=numbers.value(leader.score),
        )
    elif mean := leader.beside.get("mean"):
        yield _("One try gives {score}.", score=numbers.value(mean))
    elif scheme.repeats == "mean" and (points := typical_points(leader)[1:]):
        # A figure that leaves tasks out would not be about the same tasks as the score.
        k, _best, every = ([each for each in points if not each[2].tasks_left_out] or points[:1])[-1]
        covers = f" ({numbers.counted(every.tasks, 'task')})" if every.tasks_left_out else ""
        yield _("Right {k} times in a row: {rate}.", k=k, rate=numbers.value(every) + covers)
    yield from _the_others(found)


def _the_others(found: Contents) -> Iterator[str]:
    scheme, others = scheme_title(found.scores.scheme), found.ranked()[1:]
    if len(others) > _MOST_NAMED:
        figures = sorted((figure for _system, figure in others), key=lambda figure: figure.value)
        low, high = numbers.value(figures[0]), numbers.value(figures[-1])
        yield _("Under {scheme}, the others range from {low} to {high}.", scheme=scheme, low=low, high=high)
    elif others:
        scores = numbers.listed(f"{_name(each.system)} ({numbers.value(score)})" for each, score in others)
        yield _("The others under {scheme}: {scores}.", scheme=scheme, scores=scores)


def _how_sure(found: Contents, figure: Figure) -> Iterator[str]:
    when = capitalised(in_the_long_run(figure))
    yield _("{when}, its score would lie in this range (95% interval).", when=when)
    yield from luck_sentences(found.scores.leader, _name)
    if found.board and found.board.contests:
        contest = found.board.contests[0]
        yield _(
            "Against {system}, task by task: {points} ({interval}).",
            system=_name(contest.behind),
            points=numbers.points(contest.difference.change.value, signed=True),
            interval=numbers.change_interval(contest.difference.change),
        )
    if found.effects and len(found.effects.factors) > 1:
        yield from (widest_spread(effect, found.effects) for effect in found.effects.factors)


def _cost_card(found: Contents, leader: SystemScore) -> Card:
    options = {each.system: each for each in found.options.systems} if found.options else {}
    # The score beside this card is on the shared tasks, so the cost must be too.
    figures = options[leader.system].figures() if options else leader.metrics
    trials = options[leader.system].trials if options else leader.trials
    price, sentences = figures.get("cost_per_task"), []
    if price is None:
        sentences.append(_("No price is recorded for {system}.", system=_name(leader.system)))
    elif (
        (success := figures.get("cost_per_success")) and options and options[leader.system].failures_unpriced
    ):
        sentences.append(
            _("A success costs more than {cost}, since failures have no price.", cost=numbers.value(success))
        )
    elif success:
        sentences.append(
            _("With its failures paid for, a success costs {cost}.", cost=numbers.value(success))
        )
    if price and price.trials < trials:
        sentences.append(
            _("The price is known for {priced:,} of {count:,} trials.", priced=price.trials, count=trials)
        )
    if time := figures.get("seconds_per_task"):
        sentences.append(_("A task takes {time} on average.", time=numbers.value(time)))
    if found.options and (advice := cheapest_that_will_do(found.options)):
        sentences.append(advice)
    figure = _("{cost} a task", cost=numbers.value(price)) if price else _("Unknown")
    return Card(_("What it costs"), figure, " ".join(sentences))
