"""The top of the report: how good the leader is, how sure that is, what it costs, and what to distrust."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from trialbook.analysis.audit.findings import SelfJudging
from trialbook.analysis.choice.options import Options
from trialbook.analysis.figures import Figure
from trialbook.analysis.scoring import SystemScore
from trialbook.reporting import numbers
from trialbook.reporting.contents import Contents
from trialbook.reporting.document import Card, named
from trialbook.reporting.numbers import quoted_name
from trialbook.reporting.sections.choose import cheapest_that_will_do, some_unpriced
from trialbook.reporting.sections.effects import widest_spread
from trialbook.reporting.sections.findings import anchor_of, worded_finding, worst_first
from trialbook.reporting.sections.groups import task_range
from trialbook.reporting.sections.leader import luck_sentences
from trialbook.reporting.sections.notices import ALERT_CODES, notice_lines
from trialbook.reporting.sections.plain_words import in_plain_words
from trialbook.reporting.sections.repeats import typical_points
from trialbook.reporting.sections.schemes import not_ranked
from trialbook.reporting.sections.score import no_score
from trialbook.reporting.terms import capitalised, in_the_long_run, scheme_title
from trialbook.reporting.translation import _, ngettext

_MOST_NAMED = 3
_MOST_FINDINGS = 6
_WITH_PARTIAL_CREDIT = ("reward", "gated", "gated-reward")
#: A later start, in seconds since 1970, is beyond the year 5000 and so is no real date.
_LATEST_START = 1e11


def scope(found: Contents) -> str:
    """One line on what was measured, and when."""
    systems = found.systems
    tasks = task_range({system.tasks for system in systems})
    if all(system.tasks == systems[0].tasks < found.scores.tasks for system in systems):
        tasks = _("{count:,} tasks ({each:,} each)", count=found.scores.tasks, each=systems[0].tasks)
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
    sentences = list(_headline_sentences(found))
    named_in_it = {system.system for system, _figure in found.ranked() or found.scored()}
    if named_in_it and (
        rest := [quoted_name(each.system) for each in found.systems if each.system not in named_in_it]
    ):
        sentences.append(
            _("Not ranked, for lack of a score: {systems}.", systems=numbers.listed(rest, _MOST_NAMED))
        )
    return " ".join(sentences)


def narrow_ranking(found: Contents) -> Iterator[str]:
    """One partial run can leave so few shared tasks that the ranks say little about any system."""
    if found.board and 2 * found.board.tasks < found.scores.tasks:
        system, _figure = min(found.ranked(), key=lambda each: (each[0].score or each[1]).tasks)
        yield _(
            "The ranks rest on only {shared:,} of the {tasks:,} tasks, because the systems share no others. "
            "{system} has the fewest. To compare some systems on more tasks, pick them with --system.",
            shared=found.board.tasks,
            tasks=found.scores.tasks,
            system=quoted_name(system.system),
        )


def counting(found: Contents) -> str:
    """What the headline's figure means, for a reader who knows none of the schemes."""
    return in_plain_words(found.scores.scheme) if found.scored() else ""


def figure_cards(found: Contents) -> list[Card]:
    """How good the leader is, how sure that is and what it costs. Without ranks, no system is singled out."""
    scored = found.ranked() or found.scored()
    if not scored:
        return []
    if len(scored) > 1 and not found.board:
        return [_unranked_card(scored)]
    leader, figure = scored[0]
    return [
        Card(_("How good"), numbers.value(figure), " ".join(_how_good(found, leader, figure))),
        Card(_("How sure"), numbers.span(figure), " ".join(_how_sure(found, figure))),
        _cost_card(found, leader),
    ]


def _unranked_card(scored: Sequence[tuple[SystemScore, Figure]]) -> Card:
    scores = (
        f"{quoted_name(system.system)} ({numbers.value(figure)}, {numbers.counted(figure.tasks, 'task')})"
        for system, figure in sorted(scored, key=lambda each: each[0].system)
    )
    text = _(
        "By name, each on its own tasks: {scores}. To rank some that share tasks, pick them with --system.",
        scores=numbers.listed(scores, _MOST_NAMED),
    )
    return Card(_("How good"), _("No ranking"), text)


def findings_card(found: Contents) -> Card:
    title = _("What to distrust")
    if not (findings := worst_first(found.examination.findings)):
        text = _("The five questions below turned up nothing. What nobody stated could not be checked.")
        return Card(title, _("No finding"), text)
    shown = findings if len(findings) <= _MOST_FINDINGS else findings[: _MOST_FINDINGS - 1]
    links = [(worded_finding(each).title, anchor_of(each)) for each in shown]
    if rest := len(findings) - len(links):
        links.append((_("{count:,} more, under the five questions", count=rest), "questions"))
    return Card(title, numbers.counted(len(findings), "finding"), "", warns=True, links=links)


def _headline_sentences(found: Contents) -> Iterator[str]:
    scheme, ranked = scheme_title(found.scores.scheme), found.ranked() or found.scored()
    if not ranked:
        yield no_score(found.scores)
        return
    leader, score = ranked[0][0].system, numbers.value(ranked[0][1])
    if len(ranked) == 1:
        yield _("{system} scores {score} ({scheme}).", system=quoted_name(leader), score=score, scheme=scheme)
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
    best = board.could_be_best()
    if len(tied := [quoted_name(place.system) for place in board.places if place.rank == 1]) > 1:
        names = numbers.listed(tied, _MOST_NAMED)
        yield _("{systems} tie at {score} ({scheme}).", systems=names, score=score, scheme=scheme)
        if len(best) != len(tied):
            yield ngettext(
                "{count:,} system could be the best.", "{count:,} systems could be the best.", count=len(best)
            )
        return
    yield _("{system} leads with {score} ({scheme}).", system=quoted_name(leader), score=score, scheme=scheme)
    match best[1:]:
        case []:
            yield _("Its lead is more than chance.")
        case [rival]:
            yield _("Its lead over {rival} could be chance.", rival=quoted_name(rival))
        case _many:
            yield _("Its lead could be chance: {count:,} systems could be the best.", count=len(best))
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
                judge=quoted_name(each.judge),
                points=numbers.points(each.figure.value),
            )
            break
    flips = (flip for pair in found.judges.pairs if pair.order for flip in pair.order.flips)
    if any(leader in (flip.ahead, flip.behind) for flip in flips):
        yield _("Who leads depends on the judge.")


def _how_good(found: Contents, leader: SystemScore, figure: Figure) -> Iterator[str]:
    scheme, name, rate = found.scores.scheme, quoted_name(leader.system), _pass_rate(found, leader)
    if rate and scheme.value in _WITH_PARTIAL_CREDIT and scheme.repeats == "mean":
        yield _(
            "That counts partial credit. {system} gets a task wholly right in {rate} of its tries.",
            system=name,
            rate=numbers.value(rate),
        )
    elif scheme.name == "pass@1" and scheme.weighting == "task" and scheme.errors == "fail":
        yield _("That is how often {system} gets a task right in one try.", system=name)
    else:
        yield _("That is for {system}.", system=name)
        yield from _wholly_right(rate, figure)
    if "shared_tasks" in leader.beside and leader.score and leader.score.tasks != figure.tasks:
        yield _(
            "On all of its {count:,} tasks: {score}.",
            count=leader.score.tasks,
            score=numbers.value(leader.score),
        )
    elif mean := leader.beside.get("mean"):
        if mean.value != (rate and rate.value):
            yield _("One try gives {score}.", score=numbers.value(mean))
    elif scheme.repeats == "mean" and (points := typical_points(leader)[1:]):
        # A figure that leaves tasks out would not be about the same tasks as the score.
        k, _best, every = ([each for each in points if not each[2].tasks_left_out] or points[:1])[-1]
        covers = f" ({numbers.counted(every.tasks, 'task')})" if every.tasks_left_out else ""
        yield _("Right {k} times in a row: {rate}.", k=k, rate=numbers.value(every) + covers)
    yield from _the_others(found)


def _pass_rate(found: Contents, system: SystemScore) -> Figure | None:
    """Its pass@1, on the tasks that its rank goes by."""
    if found.scores.same_tasks or not found.options:
        return system.metrics.get("pass@1")
    return next(each.pass_rate for each in found.options.systems if each.system == system.system)


def _wholly_right(rate: Figure | None, score: Figure) -> Iterator[str]:
    if rate and rate.value != score.value:
        yield _("It gets a task wholly right in {rate} of its tries.", rate=numbers.value(rate))


def _the_others(found: Contents) -> Iterator[str]:
    if len(ranked := found.ranked()) < 2:
        return
    (_leader, best), (second, score), *others = ranked
    words = {"system": quoted_name(second.system), "score": numbers.value(score)}
    if score.value == best.value:
        yield _("{system} also scores {score}.", **words)
    else:
        yield _("The runner-up is {system}, with {score}.", **words)
    yield from _wholly_right(_pass_rate(found, second), score)
    if len(others) >= _MOST_NAMED:
        low, high = (numbers.value(figure) for _system, figure in (others[-1], others[0]))
        yield _("The others score {span}.", span=low if low == high else numbers.from_to(low, high))
    elif others:
        scores = numbers.listed(
            f"{quoted_name(each.system)} ({numbers.value(score)})" for each, score in others
        )
        yield _("After it: {scores}.", scores=scores)


def _how_sure(found: Contents, figure: Figure) -> Iterator[str]:
    when = capitalised(in_the_long_run(figure))
    yield _("{when}, its score would lie in this range (95% interval).", when=when)
    yield from luck_sentences(found.scores.leader, quoted_name)
    if found.board and found.board.contests:
        contest = found.board.contests[0]
        yield _(
            "Against {system}, task by task: {points} ({interval}).",
            system=quoted_name(contest.behind),
            points=numbers.points(contest.difference.change.value, signed=True),
            interval=numbers.change_interval(contest.difference.change),
        )
    if found.effects and len(found.effects.factors) > 1:
        yield from (widest_spread(effect, found.effects) for effect in found.effects.factors)


def _like_for_like(options: Options, leader: str) -> Iterator[str]:
    """The cheapest system's price may cover fewer tasks than the card's figure does."""
    cost = next(each.cost for each in options.systems if each.system == leader)
    if cost is not None and some_unpriced(options) and options.cheapest is not options.best:
        yield _(
            "That is on the {count:,} tasks with a price for all, where the leader costs {cost}.",
            count=options.priced_tasks,
            cost=numbers.dollars(cost),
        )


def _cost_card(found: Contents, leader: SystemScore) -> Card:
    options = {each.system: each for each in found.options.systems} if found.options else {}
    # The score beside this card is on the shared tasks, so the cost must be too.
    figures = options[leader.system].figures() if options else leader.metrics
    trials = options[leader.system].trials if options else leader.trials
    price, sentences = figures.get("cost_per_task"), []
    if price is None:
        sentences.append(_("No price is recorded for {system}.", system=quoted_name(leader.system)))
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
        sentences += [advice, *_like_for_like(found.options, leader.system)]
    figure = _("{cost} a task", cost=numbers.value(price)) if price else _("Unknown")
    return Card(_("What it costs"), figure, " ".join(sentences))
