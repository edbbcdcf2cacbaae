"""The pages of `compare` and `history`."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from trialbook.analysis.comparison import HeadToHead, Leaderboard, Paired, TaskChange
from trialbook.analysis.history import Entry
from trialbook.analysis.schemes import Scheme
from trialbook.records.text import counted
from trialbook.reporting import numbers
from trialbook.reporting.document import MISSING, Block, Heading, Paragraph, table
from trialbook.reporting.meanings import label, meaning

_MOST_TASKS = 10


def _in_split(scheme: Scheme) -> str:
    return "" if scheme.split is None else f" (split: {scheme.split})"


def head_to_head_page(scheme: Scheme, found: HeadToHead) -> Iterator[Block]:
    difference = found.score.difference
    change = difference.change
    shared = counted(change.tasks, "shared task") + _in_split(scheme)
    yield Heading(f"{found.candidate} (candidate) against {found.baseline} (baseline), on {shared}")
    scope = " on this suite" if change.any_stop else ""
    verdict = {
        "better": f"The candidate is better{scope}.",
        "worse": f"The candidate is worse{scope}.",
        "undecided": "Undecided: these tasks cannot tell the two apart. They may still differ.",
    }[difference.verdict]
    size = numbers.change(change.value, change.unit) + (" points" if change.unit == "rate" else "")
    yield Paragraph(
        f"{verdict} The difference is {size} (95% interval {numbers.change_interval(change)}, "
        f"{numbers.p_equals(difference.p_value)}). {meaning(scheme)}"
    )
    figures = {
        label(scheme.name): found.score,
        "Mean of one try": found.mean,
        "Cost of a trial": found.cost,
        "Time of a trial": found.time,
    }
    rows = [[name, *_paired_cells(paired)] for name, paired in figures.items() if paired]
    yield table(
        ["", "Baseline", "Candidate", "Change", "95% interval", "Tasks", "Verdict"], rows, text=(0, 6)
    )
    same = change.tasks - len(found.better) - len(found.worse)
    yield Paragraph(f"Tasks: {len(found.better):,} better, {len(found.worse):,} worse, {same:,} the same.")
    yield from _tasks("Got better", found.better, scheme)
    yield from _tasks("Got worse", found.worse, scheme)


def _paired_cells(paired: Paired) -> list[str]:
    change = paired.difference.change
    return [
        numbers.value(paired.baseline),
        numbers.value(paired.candidate),
        numbers.change(change.value, change.unit),
        numbers.change_interval(change),
        f"{change.tasks:,}",
        paired.difference.verdict,
    ]


def _tasks(title: str, tasks: Sequence[TaskChange], scheme: Scheme) -> Iterator[Block]:
    if len(tasks) > _MOST_TASKS:
        title += f" (first {_MOST_TASKS}; --json has all)"
    rows = [
        [task.task, *(numbers.amount(value, scheme.unit) for value in (task.baseline, task.candidate))]
        for task in tasks[:_MOST_TASKS]
    ]
    if rows:
        yield table([title, "Baseline", "Candidate"], rows)


def leaderboard_page(scheme: Scheme, board: Leaderboard) -> Iterator[Block]:
    yield Heading(
        f"{len(board.places):,} systems on {counted(board.tasks, 'shared task')}{_in_split(scheme)}"
    )
    yield Paragraph(meaning(scheme))
    rows = [
        [
            str(place.rank),
            place.system,
            numbers.value(place.score),
            numbers.interval(place.score),
            numbers.value(place.mean),
            f"{place.best_rank}–{place.worst_rank}"
            if place.best_rank < place.worst_rank
            else str(place.best_rank),
        ]
        for place in board.places
    ]
    yield table(
        ["#", "System", label(scheme.name), "95% interval", "Mean", "Plausible ranks"], rows, text=(1,)
    )
    leaders = [place.system for place in board.places if place.best_rank == 1]
    lead = f"{leaders[0]} is the best." if len(leaders) == 1 else f"{len(leaders)} systems may be the best."
    decided = sum(contest.decided for contest in board.contests)
    yield Paragraph(
        f"{lead} Paired tests tell {decided:,} of {counted(len(board.contests), 'pair')} apart, with Holm's "
        "correction for making so many. For one pair, give --baseline and --candidate."
    )


def history_page(scheme: Scheme, series: Sequence[Sequence[Entry]]) -> Iterator[Block]:
    yield Heading(f"{counted(sum(map(len, series)), 'run')} in order{_in_split(scheme)}")
    yield Paragraph(meaning(scheme))
    header = [
        "Run",
        "Started (UTC)",
        label(scheme.name),
        "Mean",
        "Tasks",
        "Change",
        "95% interval",
        "Verdict",
    ]
    for entries in series:
        yield table(header, map(_entry, entries), text=(0, 7))
    yield Paragraph(
        "A change is paired with the run before, on the tasks that both have. An undecided one may be noise. "
        "Each is tested alone, so up to 1 in 20 steps with no real change will be called one."
    )


def _entry(entry: Entry) -> list[str]:
    started, score = entry.run.started, entry.score
    when = "" if started is None else f"{datetime.fromtimestamp(started, UTC):%Y-%m-%d %H:%M}"
    tasks = f"{score.tasks:,}" if score else MISSING
    if entry.change is None:
        verdict = "no shared task" if entry.previous is not None and score else ""
        return [
            entry.run.system,
            when,
            numbers.compact(score),
            numbers.value(entry.mean),
            tasks,
            "",
            "",
            verdict,
        ]
    change = entry.change.change
    if score and change.tasks != score.tasks:
        tasks += f" ({change.tasks:,} shared)"
    cells = [numbers.change(change.value, change.unit), numbers.change_interval(change), entry.change.verdict]
    return [entry.run.system, when, numbers.compact(score), numbers.value(entry.mean), tasks, *cells]
