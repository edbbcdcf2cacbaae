"""The page of `score`: every figure for one system, or the main ones for several."""

from collections.abc import Iterable, Iterator, Sequence

from trialbook.analysis.figures import Figure
from trialbook.analysis.scoring import Scores, SystemScore
from trialbook.records.registry import METRICS
from trialbook.records.text import counted
from trialbook.reporting import numbers
from trialbook.reporting.document import MISSING, Block, Heading, Paragraph, side_by_side, table
from trialbook.reporting.meanings import STEP_RULES, gloss, label, meaning, shown_metrics
from trialbook.reporting.sections.groups import group_blocks
from trialbook.reporting.sections.recovery import recovery_blocks

_BESIDE = {
    "shared_tasks": "On shared tasks",
    "mean": "Mean of one try",
    "strict": "Strict pass",
    "without_errors": "Without errors",
    "without_refusals": "Without refusals",
}
#: Up to this many systems stand side by side, with a row for each metric.
_FEW = 3


def score_page(scores: Scores) -> Iterator[Block]:
    systems = scores.systems
    if len(systems) == 1:
        yield from _one(scores, systems[0])
    else:
        yield from _headlines(scores)
        yield from _few(systems) if len(systems) <= _FEW else _many(scores)
    yield from recovery_blocks(scores)
    yield from group_blocks(scores)
    yield Paragraph(" ".join([*_step_rules(systems), about_intervals(each.score for each in systems)]))


def about_intervals(scores: Iterable[Figure | None]) -> str:
    kinds = {score.any_stop for score in scores if score}
    usual = "where the figure would lie on many more tasks like these"
    any_stop = "where the figure would lie after many trials of every task of this suite"
    if kinds == {False, True}:
        return f"Ranges are 95% intervals: {usual} or, for a run with --until, {any_stop}."
    return f"Ranges are 95% intervals: {any_stop if True in kinds else usual}."


def task_set(scores: Scores) -> str:
    """Names the tasks that the figures cover."""
    fewest, most = (pick(system.tasks for system in scores.systems) for pick in (min, max))
    tasks = counted(most, "task") if fewest == most else f"{fewest:,} to {most:,} tasks"
    if fewest == most < scores.tasks:
        tasks = f"{scores.tasks:,} tasks ({most:,} each)"
    if len(scores.splits) > 4:
        return f"{tasks} in {len(scores.splits)} splits"
    return f"{tasks} (split: {', '.join(scores.splits)})" if scores.splits else tasks


def _one(scores: Scores, system: SystemScore) -> Iterator[Block]:
    failures = [f"{count:,} {status}" for status, count in system.facts.statuses.items() if status != "ok"]
    trials = counted(system.trials, "trial") + (f" ({', '.join(failures)})" if failures else "")
    yield Heading(f"{system.system}: {task_set(scores)}, {trials}")
    if system.score:
        headline = f"{numbers.value(system.score)} ({numbers.interval(system.score)})"
        yield Paragraph(f"Score: {headline}. {meaning(scores.scheme)}")
    else:
        yield Paragraph(f"No score: these trials give no {label(scores.scheme.name)}.")
    if system.beside:
        rows = [[_BESIDE[name], *_cells(figure, system)] for name, figure in system.beside.items()]
        yield table(["Beside it", "Value", "95% interval", "Covers"], rows)
    rows = [
        [label(key), *_cells(system.metrics[key], system), _gloss(key, system)] for key in _shown([system])
    ]
    if rows:
        yield table(["Metric", "Value", "95% interval", "Covers", "Meaning"], rows, text=(0, 4))
    if len(ks := _ks([system])) > 1:
        pairs = ((k, system.metrics[f"pass@{k}"], system.metrics[f"pass^{k}"]) for k in ks)
        yield table(
            ["k", "pass@k (best of k)", "95% interval", "pass^k (all k)", "95% interval", "Tasks"],
            [[str(k), *_cells(best)[:2], *_cells(every)[:2], f"{every.tasks:,}"] for k, best, every in pairs],
        )
    yield from _spread_sentence(system)


def _cells(figure: Figure, system: SystemScore | None = None) -> list[str]:
    partial = system and figure.trials != system.trials
    return [
        numbers.value(figure),
        numbers.interval(figure),
        counted(figure.trials, "trial") if partial else "",
    ]


def _gloss(key: str, system: SystemScore) -> str:
    if key == "ttc" and system.facts.ttc_quantiles:
        median, p95 = (numbers.amount(seconds, "seconds") for seconds in system.facts.ttc_quantiles)
        return f"median {median}, p95 {p95}"
    return gloss(key)


def _spread_sentence(system: SystemScore) -> Iterator[Block]:
    if (spread := system.spread) is None:
        return
    sentence = f"Tasks with a mean reward under 50%: {spread.tasks_under_half:,}."
    if spread.swinging_tasks is not None:
        sentence += f" Tasks that swing by 30 points or more between tries: {spread.swinging_tasks:,}."
    if spread.run_noise is not None:
        sentence += f" Run-to-run noise on these very tasks: {100 * spread.run_noise:.1f} points (one SD)."
    yield Paragraph(sentence)


def _shown(systems: Sequence[SystemScore]) -> list[str]:
    """The metrics worth a row, without those that only repeat another."""
    graded = any("pass@1" in system.metrics for system in systems)
    return [*(["pass@1"] if graded else []), *shown_metrics([system.metrics for system in systems])]


def _ks(systems: Sequence[SystemScore]) -> list[int]:
    return sorted({int(key[5:]) for system in systems for key in system.metrics if key.startswith("pass^")})


def _headlines(scores: Scores) -> Iterator[Block]:
    systems = scores.systems
    trials = counted(sum(system.trials for system in systems), "trial")
    yield Heading(f"{len(systems):,} systems, {task_set(scores)}, {trials}")
    yield Paragraph(meaning(scores.scheme))
    rows = [
        [
            system.system,
            numbers.value(system.score),
            numbers.interval(system.score),
            f"{system.score.tasks if system.score else system.tasks:,}",
            f"{system.score.trials if system.score else system.trials:,}",
            numbers.value(system.beside.get("shared_tasks")),
        ]
        for system in systems
    ]
    yield table(
        ["System", label(scores.scheme.name), "95% interval", "Tasks", "Trials", "Shared tasks"], rows
    )
    names = [name for name in _BESIDE if name != "shared_tasks"]
    rows = [
        [system.system, *(numbers.compact(system.beside.get(name)) for name in names)] for system in systems
    ]
    rows = [row for row in rows if set(row[1:]) != {MISSING}]
    yield from side_by_side(table(["Beside it", *(_BESIDE[name] for name in names)], rows), 3)


def _cell(system: SystemScore, key: str) -> str:
    """A figure that does not cover all that its definition asks for is marked."""
    figure = system.metrics.get(key)
    if figure is None:
        return MISSING
    conditional = key in METRICS and METRICS[key].covers != "all trials"
    return ("*" if figure.trials < system.trials and not conditional else "") + numbers.compact(figure)


def _title(key: str) -> str:
    return f"{key} (best of)" if key.startswith("pass@") and key != "pass@1" else label(key)


def _spread_cells(system: SystemScore) -> dict[str, str]:
    spread, quantiles = system.spread, system.facts.ttc_quantiles
    cells = {}
    if quantiles:
        cells["TTC median, p95"] = ", ".join(numbers.amount(seconds, "seconds") for seconds in quantiles)
    if spread:
        cells["Tasks under 50%"] = f"{spread.tasks_under_half:,}"
    if spread and spread.swinging_tasks is not None:
        cells["Tasks swinging 30+"] = f"{spread.swinging_tasks:,}"
    if spread and spread.run_noise is not None:
        cells["Run noise (SD)"] = f"{100 * spread.run_noise:.1f} pts"
    return cells


def _partial_note(rows: Sequence[Sequence[str]]) -> Iterator[Block]:
    if any(cell.startswith("*") for row in rows for cell in row[1:]):
        yield Paragraph("* Covers only some of the system's trials. --system NAME or --json says how many.")


def _few(systems: Sequence[SystemScore]) -> Iterator[Block]:
    repeated = [f"pass{sign}{k}" for sign in "@^" for k in _ks(systems) if k > 1]
    shown = _shown(systems)
    keys = [*shown[:1], *repeated, *shown[1:]]
    rows = [[_title(key), *(_cell(system, key) for system in systems)] for key in keys]
    extras = [_spread_cells(system) for system in systems]
    names = dict.fromkeys(name for extra in extras for name in extra)
    rows += [[name, *(extra.get(name, MISSING) for extra in extras)] for name in names]
    if rows:
        yield table(["Metric", *(system.system for system in systems)], rows)
    yield from _partial_note(rows)


def _many(scores: Scores) -> Iterator[Block]:
    systems = scores.systems
    reached = min((system.trials_per_task[1] for system in systems if system.facts.graded), default=1)
    ks = [k for k in _ks(systems) if k > 1]
    k = max((k for k in ks if k <= reached), default=min(ks, default=0))
    same_as_passes = all(system.metrics.get("reward") == system.metrics.get("pass@1") for system in systems)
    hidden = {
        scores.scheme.name,
        *(key for key, metric in METRICS.items() if metric.secondary),
        *(["reward"] if same_as_passes else []),
    }
    keys = [*([f"pass@{k}", f"pass^{k}"] if k else []), *_shown(systems)]
    keys = [key for key in keys if key not in hidden]
    rows = [[system.system, *(_cell(system, key) for key in keys)] for system in systems]
    yield from side_by_side(table(["System", *map(_title, keys)], rows), 3)
    yield from _partial_note(rows)
    yield Paragraph(
        "For every k and every figure of one system, add --system NAME. To rank them, use compare."
    )


def _step_rules(systems: Sequence[SystemScore]) -> Iterator[str]:
    rules = {rule for system in systems if "msa" in system.metrics for rule in system.facts.step_rules}
    if known := [wording for rule, wording in STEP_RULES.items() if rule in rules]:
        yield f"For MSA, a step is correct if {' or, where there are none, if '.join(known)}."
