"""The pages of `compare`: two systems head to head, or a ranking of more than two."""

from collections.abc import Iterator, Sequence

from trialbook.analysis.comparison import Difference, HeadToHead, Leaderboard, Paired, TaskChange
from trialbook.analysis.schemes import Scheme
from trialbook.reporting import numbers
from trialbook.reporting.document import Block, Heading, Paragraph, table
from trialbook.reporting.terms import label, meaning
from trialbook.reporting.translation import _, ngettext, pgettext

_MOST_TASKS = 10


def head_to_head_page(scheme: Scheme, found: HeadToHead) -> Iterator[Block]:
    difference = found.score.difference
    change = difference.change
    title = ngettext(
        "{candidate} (candidate) against {baseline} (baseline), on {count:,} shared task",
        "{candidate} (candidate) against {baseline} (baseline), on {count:,} shared tasks",
        count=change.tasks,
        candidate=found.candidate,
        baseline=found.baseline,
    )
    yield Heading(with_split(title, scheme))
    is_rate = change.unit == "rate"
    size = _(
        "The difference is {size} (95% interval {span}, {p_value}).",
        size=numbers.points(change.value, True) if is_rate else numbers.change(change.value, change.unit),
        span=numbers.change_interval(change),
        p_value=numbers.p_equals(difference.p_value),
    )
    yield Paragraph(f"{_verdict_sentence(difference)} {size} {meaning(scheme)}")
    figures = {
        label(scheme.name): found.score,
        _("Mean of one try"): found.mean,
        _("Cost of a trial"): found.cost,
        _("Time of a trial"): found.time,
    }
    rows = [[name, *_paired_cells(paired)] for name, paired in figures.items() if paired]
    header = ["", _("Baseline"), _("Candidate"), _("Change"), numbers.interval_title(), _("Tasks")]
    yield table([*header, pgettext("conclusion", "Verdict")], rows, text=(0, 6))
    better, worse = len(found.better), len(found.worse)
    yield Paragraph(
        _(
            "Tasks: {better:,} better, {worse:,} worse, {same:,} the same.",
            better=better,
            worse=worse,
            same=change.tasks - better - worse,
        )
    )
    yield from _changed_tasks(_("Got better"), found.better, scheme)
    yield from _changed_tasks(_("Got worse"), found.worse, scheme)


def leaderboard_page(scheme: Scheme, board: Leaderboard) -> Iterator[Block]:
    yield Heading(systems_on_shared_tasks(len(board.places), board.tasks, scheme))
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
    header = ["#", _("System"), label(scheme.name), numbers.interval_title(), _("Mean"), _("Plausible ranks")]
    yield table(header, rows, text=(1,))
    leaders = [place.system for place in board.places if place.best_rank == 1]
    if len(leaders) == 1:
        lead = _("{system} is the best.", system=leaders[0])
    else:
        lead = _("{count:,} systems may be the best.", count=len(leaders))
    tests = ngettext(
        "Paired tests tell {decided:,} of {count:,} pair apart, with Holm's correction for making so many.",
        "Paired tests tell {decided:,} of {count:,} pairs apart, with Holm's correction for making so many.",
        count=len(board.contests),
        decided=sum(contest.decided for contest in board.contests),
    )
    yield Paragraph(" ".join([lead, tests, _("For one pair, give --baseline and --candidate.")]))


def systems_on_shared_tasks(systems: int, tasks: int, scheme: Scheme) -> str:
    title = ngettext(
        "{systems} on {count:,} shared task",
        "{systems} on {count:,} shared tasks",
        count=tasks,
        systems=numbers.counted(systems, "system"),
    )
    return with_split(title, scheme)


def with_split(title: str, scheme: Scheme) -> str:
    return title if scheme.split is None else _("{title} (split: {split})", title=title, split=scheme.split)


def first_rows_title(title: str, rows: int, most: int) -> str:
    """The title of a table that shows at most `most` of its rows."""
    return _("{title} (first {most}; --json has all)", title=title, most=most) if rows > most else title


def verdict_word(difference: Difference) -> str:
    return {"better": _("better"), "worse": _("worse"), "undecided": _("undecided")}[difference.verdict]


def _verdict_sentence(difference: Difference) -> str:
    # The interval of a run that could stop early holds for its own suite, and not for other tasks like it.
    match difference.verdict, difference.change.any_stop:
        case "better", True:
            return _("The candidate is better on this suite.")
        case "better", False:
            return _("The candidate is better.")
        case "worse", True:
            return _("The candidate is worse on this suite.")
        case "worse", False:
            return _("The candidate is worse.")
    return _("Undecided: these tasks cannot tell the two apart. They may still differ.")


def _paired_cells(paired: Paired) -> list[str]:
    change = paired.difference.change
    return [
        numbers.value(paired.baseline),
        numbers.value(paired.candidate),
        numbers.change(change.value, change.unit),
        numbers.change_interval(change),
        numbers.count(change.tasks),
        verdict_word(paired.difference),
    ]


def _changed_tasks(title: str, tasks: Sequence[TaskChange], scheme: Scheme) -> Iterator[Block]:
    rows = [
        [task.task, *(numbers.amount(value, scheme.unit) for value in (task.baseline, task.candidate))]
        for task in tasks[:_MOST_TASKS]
    ]
    if rows:
        yield table([first_rows_title(title, len(tasks), _MOST_TASKS), _("Baseline"), _("Candidate")], rows)
