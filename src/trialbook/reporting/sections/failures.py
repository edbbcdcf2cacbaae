"""Where systems fail: the page of `show`, and the report's section with some failed trials in full."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from trialbook.analysis.diagnosis.causes import cause_of
from trialbook.analysis.diagnosis.weak_spots import TaskResult, WeakSpots
from trialbook.records.trial import Trial
from trialbook.reporting import numbers
from trialbook.reporting.document import (
    Aside,
    Block,
    Cell,
    FoldedTrial,
    Heading,
    Paragraph,
    Verbatim,
    named,
    table,
)
from trialbook.reporting.sections.trial import outcome_mark, outcome_word, trial_facts, trial_name
from trialbook.reporting.translation import _, ngettext, translate

if TYPE_CHECKING:
    from trialbook.reporting.contents import Contents

#: What one failed trial may add to the report, and what the images of all of them may.
_TRIAL_BYTES, _IMAGE_BYTES = 180_000, 1_500_000
_LONGEST_COMMAND = 10_000


def weak_spots_page(found: WeakSpots) -> Iterator[Block]:
    who = found.systems[0] if len(found.systems) == 1 else numbers.counted(len(found.systems), "system")
    yield Heading(f"{who}: {numbers.counted(found.tasks, 'task')}, {numbers.counted(found.trials, 'trial')}")
    if found.hardest:
        several = len(found.systems) > 1
        yield Paragraph(
            _about_rates(found) + (" " + _("--system NAME shows one of them.") if several else "")
        )
    else:
        yield Paragraph(_("Every trial passed.") if found.trials else _("No trial has an outcome."))
    yield from _tasks(_("Hardest tasks"), found.hardest)
    yield from _tasks(_("Flakiest tasks"), found.flakiest)
    yield from _missed_criteria(found)
    yield from _costly_gates(found)
    yield from _coupled_criteria(found)
    yield Paragraph(_("To read one trial, add --task ID. `trialbook diagnose` says why trials fail."))


def failures_section(found: "Contents") -> Iterator[Block]:
    if not found.failures:
        return
    failed = ngettext(
        "{failed:,} of {count:,} trial failed.",
        "{failed:,} of {count:,} trials failed.",
        count=found.weak_spots.trials,
        failed=found.failures,
    )
    yield Paragraph(f"{failed} {_about_rates(found.weak_spots)}")
    yield from _tasks(_("Hardest tasks"), found.weak_spots.hardest, named)
    yield from _missed_criteria(found.weak_spots, named)
    if not any(map(_has_content, (trial for trial, _reward in found.failed))):
        yield Aside(_("Single trials are left out: the data holds no answers, steps or verdicts for them."))
        return
    yield Heading(_("Failed trials in detail"))
    sentences = [_("Open one to read it as it was recorded.")]
    if rest := found.failures - len(found.failed):
        sentences.append(
            _(
                "These {shown} are from the tasks that each system failed most often. "
                "Left out: {rest:,} more.",
                shown=len(found.failed),
                rest=rest,
            )
        )
    if command := _command("view", found):
        sentences.append(_("This command shows every trial in full, with its images and files:"))
    yield Aside(" ".join(sentences))
    if command:
        yield Verbatim(command)
    for at, (trial, reward) in enumerate(found.failed, 1):
        yield _folded(trial, reward or None, f"t{at}-", found)


def _has_content(trial: Trial) -> bool:
    texts = trial.prompt, trial.error, trial.traceback, trial.stderr, trial.answer is not None
    lists = trial.messages, trial.steps, trial.verdicts, trial.fault_log, trial.files, trial.expected_actions
    return any((*texts, *lists, trial.logged_scores))


def _folded(trial: Trial, reward: float | None, prefix: str, found: "Contents") -> FoldedTrial:
    # Markdown and Pygments take long to import, and `show` needs neither.
    from trialbook.reporting.render.transcript.view import embedded

    number = [] if trial.trial is None else ["--trial", str(trial.trial)]
    return FoldedTrial(
        task=named(trial.task),
        subtitle=trial_name(named(trial.system), trial.trial),
        mark=outcome_mark(trial.status, False),
        outcome=outcome_word(trial.status, False),
        cause=named(translate(cause_of(trial))),
        facts=list(trial_facts(trial, reward)),
        html=embedded(trial, prefix, _TRIAL_BYTES, _IMAGE_BYTES // len(found.failed)),
        command=_command("show", found, "--system", trial.system, "--task", trial.task, *number, "--full"),
    )


def _command(name: str, found: "Contents", *flags: str) -> str:
    command = shlex.join(["trialbook", name, *found.arguments, *flags])
    return command if found.arguments and len(command) <= _LONGEST_COMMAND else ""


def _about_rates(found: WeakSpots) -> str:
    if len(found.systems) > 1:
        return _("A task's rates are means over the systems.")
    return _("A task's spread is the reward of its best trial minus that of its worst.")


def _tasks(title: str, tasks: Sequence[TaskResult], shown: Callable[[str], str] = str) -> Iterator[Block]:
    if not tasks:
        return
    partial_credit = any(task.reward != task.pass_rate for task in tasks)
    rows = [
        [
            shown(task.task),
            numbers.out_of(task.passes, task.trials),
            numbers.percent(task.pass_rate),
            numbers.percent(task.reward) if partial_credit else "",
            numbers.percent(task.spread),
            numbers.count(task.errors) if task.errors else "",
        ]
        for task in tasks
    ]
    yield Heading(title)
    yield table([_("Task"), _("Passed"), "pass@1", _("Reward"), _("Spread"), _("Errors")], rows)


def _missed_criteria(found: WeakSpots, shown: Callable[[str], str] = str) -> Iterator[Block]:
    rows: list[list[Cell | str]] = [
        [
            Cell(shown(each.criterion), _("gate") if each.gate else ""),
            numbers.out_of(each.missed, each.verdicts),
            numbers.percent(each.missed / each.verdicts),
            numbers.count(each.tasks),
            shown(each.worst_task),
        ]
        for each in found.missed
    ]
    if rows:
        yield Heading(_("Criteria most missed"))
        yield table([_("Criterion"), _("Missed"), _("Rate"), _("In tasks"), _("Most in")], rows, text=(0, 4))


def _costly_gates(found: WeakSpots) -> Iterator[Block]:
    if rows := [
        [gate.criterion, numbers.count(gate.missed), numbers.change(-gate.cost)] for gate in found.gates
    ]:
        yield Heading(_("Gates that cost the most: points of reward that gated-reward takes away"))
        yield table([_("Gate"), _("Missed"), _("Points")], rows)


def _coupled_criteria(found: WeakSpots) -> Iterator[Block]:
    rows = [
        [
            pair.first,
            pair.second,
            *map(numbers.percent, (pair.first_met, pair.second_met, pair.both, pair.expected)),
            numbers.count(pair.trials),
        ]
        for pair in found.coupled
    ]
    if rows:
        yield Heading(_("Criteria that are met alone but rarely together"))
        rates = [_("First met"), _("Second met"), _("Both"), _("If unrelated")]
        yield table([_("First"), _("Second"), *rates, _("Trials")], rows, text=(0, 1))
