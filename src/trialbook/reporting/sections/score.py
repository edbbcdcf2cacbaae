"""Each system's score: the page of `score`, and the report's leaderboard."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from trialbook.analysis.figures import Figure
from trialbook.analysis.scoring import Scores, SystemScore
from trialbook.records.messages import Message
from trialbook.records.registry import METRICS
from trialbook.reporting import numbers
from trialbook.reporting.document import (
    MISSING,
    Aside,
    Block,
    Cell,
    Chart,
    Heading,
    IntervalPlot,
    Paragraph,
    Table,
    named,
    side_by_side,
    table,
)
from trialbook.reporting.sections.completion import recovery_blocks, step_rules
from trialbook.reporting.sections.groups import group_blocks, split_gaps
from trialbook.reporting.sections.leader import luck_sentences
from trialbook.reporting.sections.repeats import curve_points, curve_table
from trialbook.reporting.terms import gloss, in_the_long_run, label, meaning, scheme_title, shown_metrics
from trialbook.reporting.translation import _, ngettext, translate

if TYPE_CHECKING:
    from trialbook.analysis.comparison import Place
    from trialbook.reporting.contents import Contents

#: The figures that stand beside the headline, where they differ from it.
_BESIDE = {
    "shared_tasks": Message("On shared tasks"),
    "mean": Message("Mean of one try"),
    "strict": Message("Strict pass"),
    "without_errors": Message("Without errors"),
    "without_refusals": Message("Without refusals"),
}
#: With several systems, the score on the shared tasks has its own column next to the headline.
_BESIDE_COLUMNS = [name for name in _BESIDE if name != "shared_tasks"]
#: Up to this many systems stand side by side, with a row for each metric.
_FEW = 3
_MOST_SPLITS = 4


# The page of `score`.


def score_page(scores: Scores) -> Iterator[Block]:
    """Every figure for one system, or the main ones for several."""
    systems = scores.systems
    yield from headline_blocks(scores)
    if len(systems) == 1:
        yield from _one_system(systems[0])
    else:
        yield from _few_systems(systems) if len(systems) <= _FEW else _many_systems(scores)
    yield from recovery_blocks(scores)
    yield from group_blocks(scores)
    yield Paragraph(" ".join([*step_rules(systems), about_intervals(each.score for each in systems)]))


def about_intervals(scores: Iterable[Figure | None]) -> str:
    figures = [score for score in scores if score]
    if any(score.scope == "suite" for score in figures):
        return _(
            "Ranges are 95% intervals on this suite: where the figure would lie after many trials of these "
            "very tasks. Those on time, cost, steps and recovery also hold for tasks like these."
        )
    when = {score.any_stop: in_the_long_run(score) for score in figures}
    if len(when) > 1:
        return _(
            "Ranges are 95% intervals: where the figure would lie {usual} or, for a run with --until, "
            "where the figure would lie {any_stop}.",
            usual=when[False],
            any_stop=when[True],
        )
    return _(
        "Ranges are 95% intervals: where the figure would lie {when}.",
        when=next(iter(when.values()), _("on many more tasks like these")),
    )


def task_set(scores: Scores) -> str:
    """Names the tasks that the figures cover."""
    fewest, most = (pick(system.tasks for system in scores.systems) for pick in (min, max))
    if fewest < most:
        tasks = _("{fewest:,} to {most:,} tasks", fewest=fewest, most=most)
    elif most < scores.tasks:
        tasks = _("{count:,} tasks ({each:,} each)", count=scores.tasks, each=most)
    else:
        tasks = numbers.counted(most, "task")
    if len(scores.splits) > _MOST_SPLITS:
        return _("{tasks} in {count:,} splits", tasks=tasks, count=len(scores.splits))
    if scores.splits:
        return _("{tasks} (split: {splits})", tasks=tasks, splits=", ".join(scores.splits))
    return tasks


def no_score(scores: Scores) -> str:
    return _("No score: these trials give no {scheme}.", scheme=scheme_title(scores.scheme))


def headline_blocks(scores: Scores) -> Iterator[Block]:
    """Each system's score, what it means, and the figures that a fair reading needs beside it."""
    return _headline(scores, scores.systems[0]) if len(scores.systems) == 1 else _headlines(scores)


def _headline(scores: Scores, system: SystemScore) -> Iterator[Block]:
    statuses = system.facts.statuses.items()
    failures = ", ".join(f"{numbers.count(count)} {status}" for status, count in statuses if status != "ok")
    trials = numbers.counted(system.trials, "trial") + (failures and f" ({failures})")
    yield Heading(f"{system.system}: {task_set(scores)}, {trials}")
    if system.score:
        value, interval = numbers.value(system.score), numbers.interval(system.score)
        headline = _("Score: {value} ({interval}).", value=value, interval=interval)
        yield Paragraph(f"{headline} {meaning(scores.scheme)}")
    else:
        yield Paragraph(no_score(scores))
    if system.beside:
        rows = [[translate(_BESIDE[name]), *_cells(figure, system)] for name, figure in system.beside.items()]
        yield table([_("Beside it"), *_cell_titles()], rows)


def _one_system(system: SystemScore) -> Iterator[Block]:
    keys = _metric_keys([system])
    if rows := [[label(key), *_cells(system.metrics[key], system), _gloss(key, system)] for key in keys]:
        yield table([_("Metric"), *_cell_titles(), _("Meaning")], rows, text=(0, 4))
    if len(curve_points(system)) > 1:
        yield curve_table(system)
    if sentences := " ".join(_spread_sentences(system)):
        yield Paragraph(sentences)


def _cell_titles() -> list[str]:
    return [_("Value"), numbers.interval_title(), _("Covers")]


def _cells(figure: Figure, system: SystemScore) -> list[str]:
    covers = "" if figure.trials == system.trials else numbers.counted(figure.trials, "trial")
    return [numbers.value(figure), numbers.interval(figure), covers]


def _gloss(key: str, system: SystemScore) -> str:
    if key == "ttc" and system.facts.ttc_quantiles:
        median, p95 = map(numbers.seconds, system.facts.ttc_quantiles)
        return _("median {median}, p95 {p95}", median=median, p95=p95)
    return gloss(key)


def _spread_sentences(system: SystemScore) -> Iterator[str]:
    if (spread := system.spread) is None:
        return
    yield _("Tasks with a mean reward under 50%: {count:,}.", count=spread.tasks_under_half)
    if spread.swinging_tasks is not None:
        yield _(
            "Tasks that swing by 30 points or more between tries: {count:,}.", count=spread.swinging_tasks
        )
    if spread.run_noise is not None:
        yield _(
            "Run-to-run noise on these very tasks: {size:.1f} points (one SD).", size=100 * spread.run_noise
        )


def _metric_keys(systems: Sequence[SystemScore]) -> list[str]:
    graded = any("pass@1" in system.metrics for system in systems)
    return [*(["pass@1"] if graded else []), *shown_metrics([system.metrics for system in systems])]


def _ks(systems: Sequence[SystemScore]) -> list[int]:
    """Each k above 1 for which some system has pass@k and pass^k."""
    return sorted({point[0] for system in systems for point in curve_points(system)} - {1})


def _headlines(scores: Scores) -> Iterator[Block]:
    systems = scores.systems
    trials = numbers.counted(sum(system.trials for system in systems), "trial")
    yield Heading(f"{numbers.counted(len(systems), 'system')}, {task_set(scores)}, {trials}")
    yield Paragraph(meaning(scores.scheme))
    rows = [
        [
            system.system,
            numbers.value(system.score),
            numbers.interval(system.score),
            *_counts(system),
            numbers.value(system.beside.get("shared_tasks")),
        ]
        for system in systems
    ]
    header = [_("System"), label(scores.scheme.name), numbers.interval_title(), _("Tasks"), _("Trials")]
    yield table([*header, _("Shared tasks")], rows)
    yield from map(Paragraph, luck_sentences(scores.leader))
    rows = [
        [system.system, *(numbers.compact(system.beside.get(name)) for name in _BESIDE_COLUMNS)]
        for system in systems
        if system.beside.keys() & _BESIDE_COLUMNS
    ]
    yield from side_by_side(table([_("Beside it"), *_beside_titles()], rows), 3)


def _counts(system: SystemScore) -> list[str]:
    """The tasks and the trials that the system's score covers."""
    covered = system.score or system
    return [numbers.count(covered.tasks), numbers.count(covered.trials)]


def _beside_titles() -> list[str]:
    return [translate(_BESIDE[name]) for name in _BESIDE_COLUMNS]


def _few_systems(systems: Sequence[SystemScore]) -> Iterator[Block]:
    repeated = [f"pass{sign}{k}" for sign in "@^" for k in _ks(systems)]
    shown = _metric_keys(systems)
    keys = [*shown[:1], *repeated, *shown[1:]]
    rows = [[_metric_title(key), *(metric_cell(system, key) for system in systems)] for key in keys]
    extras = [_spread_cells(system) for system in systems]
    names = dict.fromkeys(name for extra in extras for name in extra)
    rows += [[name, *(extra.get(name, MISSING) for extra in extras)] for name in names]
    if rows:
        yield table([_("Metric"), *(system.system for system in systems)], rows)
    yield from footnote(rows)


def _many_systems(scores: Scores) -> Iterator[Block]:
    systems = scores.systems
    reached = min((system.trials_per_task[1] for system in systems if system.facts.graded), default=1)
    ks = _ks(systems)
    k = max((k for k in ks if k <= reached), default=min(ks, default=0))
    hidden = {scores.scheme.name, *(key for key, metric in METRICS.items() if metric.secondary)}
    if all(system.metrics.get("reward") == system.metrics.get("pass@1") for system in systems):
        hidden.add("reward")
    keys = [*([f"pass@{k}", f"pass^{k}"] if k else []), *_metric_keys(systems)]
    keys = [key for key in keys if key not in hidden]
    rows = [[system.system, *(metric_cell(system, key) for key in keys)] for system in systems]
    yield from side_by_side(table([_("System"), *map(_metric_title, keys)], rows), 3)
    yield from footnote(rows)
    yield Paragraph(
        _("For every k and every figure of one system, add --system NAME. To rank them, use compare.")
    )


def _metric_title(key: str) -> str:
    return _("{scheme} (best of)", scheme=key) if key.startswith("pass@") and key != "pass@1" else label(key)


def metric_cell(system: SystemScore, key: str) -> str:
    """A star marks a figure that covers fewer trials than its definition asks for."""
    figure = system.metrics.get(key)
    if figure is None:
        return MISSING
    conditional = key in METRICS and METRICS[key].covers != "all trials"
    return ("*" if figure.trials < system.trials and not conditional else "") + numbers.compact(figure)


def footnote(rows: Sequence[Sequence[str]]) -> Iterator[Block]:
    if any(cell.startswith("*") for row in rows for cell in row[1:]):
        yield Paragraph(
            _("* Covers only some of the system's trials. --system NAME or --json says how many.")
        )


def _spread_cells(system: SystemScore) -> dict[str, str]:
    spread, quantiles = system.spread, system.facts.ttc_quantiles
    cells = {}
    if quantiles:
        cells[_("TTC median, p95")] = ", ".join(map(numbers.seconds, quantiles))
    if spread:
        cells[_("Tasks under 50%")] = numbers.count(spread.tasks_under_half)
    if spread and spread.swinging_tasks is not None:
        cells[_("Tasks swinging 30+")] = numbers.count(spread.swinging_tasks)
    if spread and spread.run_noise is not None:
        cells[_("Run noise (SD)")] = _("{size:.1f} pts", size=100 * spread.run_noise)
    return cells


# The report's leaderboard.


def leaderboard_section(found: "Contents") -> Iterator[Block]:
    if not found.scored():
        return
    yield Paragraph(meaning(found.scores.scheme))
    yield _interval_chart(found)
    yield leaderboard_table(found)
    if _ranks_are_open(found):
        yield Aside(
            _(
                "Plausible ranks are those that paired tests cannot rule out, "
                "corrected for the number of pairs."
            )
        )
    if gaps := split_gaps(found.systems, named):
        yield from (Heading(_("The gap between the splits")), gaps)


def leaderboard_table(found: "Contents") -> Table:
    places, scheme = _places(found), scheme_title(found.scores.scheme)
    own = "" if found.scores.same_tasks else _("own tasks")
    header: list[Cell | str] = [
        _("System"),
        _("Rank"),
        Cell(scheme, _("shared tasks")),
        Cell(scheme, own),
        Cell(numbers.interval_title(), own),
        _("Plausible ranks"),
        *_beside_titles(),
        _("Tasks"),
        _("Trials"),
    ]
    with_ranges = _ranks_are_open(found)
    return table(header, [_ranked_row(each, places.get(each.system), with_ranges) for each in found.systems])


def _ranked_row(system: SystemScore, place: "Place | None", with_range: bool) -> list[Cell | str]:
    ranks = dict.fromkeys((place.best_rank, place.worst_rank)) if place and with_range else {}
    return [
        named(system.system),
        str(place.rank) if place else MISSING,
        numbers.value(system.beside.get("shared_tasks")),
        numbers.value(system.score),
        numbers.interval(system.score),
        "–".join(map(str, ranks)),
        *(numbers.figure_cell(system.beside.get(name)) for name in _BESIDE_COLUMNS),
        *_counts(system),
    ]


def _interval_chart(found: "Contents") -> Chart:
    scores, board, ranked = found.scores, found.board, found.ranked() or found.scored()
    when, *other = dict.fromkeys(in_the_long_run(figure) for _system, figure in ranked)
    caption = _(
        "The dot is the score. The bar is its 95% interval: where it would lie {when}.",
        when=_("{one} or {other}", one=when, other=other[0]) if other else when,
    )
    if board and not scores.same_tasks:
        caption += " " + ngettext(
            "The chart and the ranks cover the {count:,} task that all share.",
            "The chart and the ranks cover the {count:,} tasks that all share.",
            count=scores.shared_tasks,
        )
    best = board.could_be_best() if board else []
    entries = [
        (system.system, figure, system.system in best or len(ranked) == 1) for system, figure in ranked
    ]
    legend = [("pass dot", _("could be the best ({count:,})", count=len(best)))] if best else []
    if 0 < len(best) < len(ranked):
        legend.append(
            ("void dot", _("shown to be behind another ({count:,})", count=len(ranked) - len(best)))
        )
    if not board and len(ranked) > 1:
        caption += " " + _("The systems had different tasks, so their order here means nothing.")
    return Chart(caption, [IntervalPlot(entries)], legend=legend)


def _places(found: "Contents") -> dict[str, "Place"]:
    return {place.system: place for place in found.board.places} if found.board else {}


def _ranks_are_open(found: "Contents") -> bool:
    return any(place.best_rank != place.worst_rank for place in _places(found).values())
