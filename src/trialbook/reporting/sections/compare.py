"""The pages of `compare`: two systems head to head, or a ranking of more than two."""

from collections.abc import Iterator, Mapping, Sequence

from trialbook.analysis.breakage import Breakage, SignTest
from trialbook.analysis.comparison import Difference, GroupChange, HeadToHead, Leaderboard, Paired, TaskChange
from trialbook.analysis.criteria import CriterionChange
from trialbook.analysis.intervals import ALPHA
from trialbook.analysis.schemes import Scheme
from trialbook.reporting import numbers
from trialbook.reporting.document import Block, Heading, Paragraph, named, table
from trialbook.reporting.terms import label, meaning
from trialbook.reporting.translation import _, ngettext, pgettext

_MOST_NAMES, _MOST_TASKS = 10, 5


def head_to_head_page(
    scheme: Scheme, found: HeadToHead, answers: Mapping[str, Difference | None], broken: Breakage
) -> Iterator[Block]:
    """`answers` has the difference under each scope."""
    change = found.score.difference.change
    title = ngettext(
        "{candidate} (candidate) against {baseline} (baseline), on {count:,} shared task",
        "{candidate} (candidate) against {baseline} (baseline), on {count:,} shared tasks",
        count=change.tasks,
        candidate=found.candidate,
        baseline=found.baseline,
    )
    yield Heading(with_split(title, scheme))
    scopes = sorted(answers, key=lambda scope: scope != scheme.scope)
    yield from (Paragraph(_answer(scope, answer)) for scope in scopes if (answer := answers[scope]))
    if warnings := " ".join(_what_broke(broken, found.score.difference)):
        yield Paragraph(warnings)
    yield Paragraph(meaning(scheme))
    figures = {
        label(scheme.name): found.score,
        _("Mean of one try"): found.mean,
        _("Without errors"): found.without_errors,
        _("Cost of a trial"): found.cost if scheme.name != "cost_per_task" else None,
        _("Time of a trial"): found.time if scheme.name != "seconds_per_task" else None,
    }
    rows = [[name, *paired_cells(paired)] for name, paired in figures.items() if paired]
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
    yield from _changed_tasks(_("Got worse"), found.worse, scheme)
    yield from _changed_tasks(_("Got better"), found.better, scheme)


def leaderboard_page(scheme: Scheme, board: Leaderboard) -> Iterator[Block]:
    yield Heading(systems_on_shared_tasks(len(board.places), board.tasks, scheme))
    scope = board.places[0].score.scope
    about = [_("The intervals and tests are about this suite's own tasks.")] if scope == "suite" else []
    yield Paragraph(" ".join([meaning(scheme), *about]))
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
    leaders = board.could_be_best()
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


def verdict_word(difference: Difference | CriterionChange | GroupChange) -> str:
    return {"better": _("better"), "worse": _("worse"), "undecided": _("undecided")}[difference.verdict]


def gate_name(gate: CriterionChange) -> str:
    return _("all gates") if gate.criterion is None else named(gate.criterion)


def sign_sentence(signs: SignTest) -> str:
    return _(
        "By a sign test, which ignores how far they moved, {better:,} tasks rose and {worse:,} fell "
        "({p_value}).",
        better=signs.better,
        worse=signs.worse,
        p_value=numbers.p_equals(signs.p_value),
    )


def _answer(scope: str, difference: Difference) -> str:
    change = difference.change
    is_rate = change.unit == "rate"
    size = _(
        "{size} (95% interval {span}, {p_value})",
        size=numbers.points(change.value, True) if is_rate else numbers.change(change.value, change.unit),
        span=numbers.change_interval(change),
        p_value=numbers.p_equals(difference.p_value),
    )
    match scope, difference.verdict:
        case "suite", "better":
            return _("The candidate is better on this suite: {size}.", size=size)
        case "suite", "worse":
            return _("The candidate is worse on this suite: {size}.", size=size)
        case "suite", "undecided":
            return _("Undecided on this suite, where they may still differ: {size}.", size=size)
        case "similar", "better":
            return _("The candidate is better on tasks like these: {size}.", size=size)
        case "similar", "worse":
            return _("The candidate is worse on tasks like these: {size}.", size=size)
    return _("Undecided on tasks like these, where they may still differ: {size}.", size=size)


def _what_broke(broken: Breakage, headline: Difference) -> Iterator[str]:
    if broken.broke:
        yield ngettext(
            "{count:,} task broke: {tasks}.",
            "{count:,} tasks broke: {tasks}.",
            count=len(broken.broke),
            tasks=numbers.listed((named(task.task) for task in broken.broke), _MOST_NAMES),
        )
    shown = [each for each in broken.criteria if each.gate and each.verdict == "worse"]
    if gates := shown or broken.missed_gates:
        yield _(
            "Gates that are missed more often: {gates}.",
            gates=numbers.listed(map(gate_name, gates), _MOST_NAMES),
        )
    if broken.signs and broken.signs.p_value < ALPHA and headline.verdict == "undecided":
        yield sign_sentence(broken.signs)


def paired_cells(paired: Paired) -> list[str]:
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
