"""The pages of `show`: where systems fail, and one trial in full."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from trialbook.analysis.diagnosis import Diagnosis, TaskResult
from trialbook.records.text import counted, shorten
from trialbook.records.trial import Trial, Verdict
from trialbook.reporting import numbers
from trialbook.reporting.document import MISSING, Block, Heading, Paragraph, Verbatim, table

#: Characters of a step's input or output, and of any other text, that are shown unless all is asked for.
_STEP_TEXT, _OTHER_TEXT = 300, 4000
_MOST_FILES = 20


def diagnosis_page(found: Diagnosis) -> Iterator[Block]:
    who = found.systems[0] if len(found.systems) == 1 else counted(len(found.systems), "system")
    yield Heading(f"{who}: {counted(found.tasks, 'task')}, {counted(found.trials, 'trial')}")
    if not found.hardest:
        yield Paragraph("Every trial passed." if found.trials else "No trial has an outcome.")
    elif len(found.systems) > 1:
        yield Paragraph("A task's rates are means over the systems. --system NAME shows one of them.")
    else:
        yield Paragraph("A task's spread is the reward of its best trial minus that of its worst.")
    yield from _tasks("Hardest tasks", found.hardest)
    yield from _tasks("Flakiest tasks", found.flakiest)
    yield from _criteria(found)
    yield Paragraph("To read one trial, add --task ID.")


def _tasks(title: str, tasks: Sequence[TaskResult]) -> Iterator[Block]:
    if not tasks:
        return
    partial = any(task.reward != task.pass_rate for task in tasks)
    rows = [
        [
            task.task,
            f"{task.passes:,} of {task.trials:,}",
            numbers.percent(task.pass_rate),
            numbers.percent(task.reward) if partial else "",
            numbers.percent(task.spread),
            f"{task.errors:,}" if task.errors else "",
        ]
        for task in tasks
    ]
    yield Heading(title)
    yield table(["Task", "Passed", "pass@1", "Reward", "Spread", "Errors"], rows)


def _criteria(found: Diagnosis) -> Iterator[Block]:
    if found.missed:
        yield Heading("Criteria most missed")
        rows = [
            [
                missed.criterion + (" (gate)" if missed.gate else ""),
                f"{missed.missed:,} of {missed.verdicts:,}",
                numbers.percent(missed.missed / missed.verdicts),
                f"{missed.tasks:,}",
                missed.worst_task,
            ]
            for missed in found.missed
        ]
        yield table(["Criterion", "Missed", "Rate", "In tasks", "Most in"], rows, text=(0, 4))
    if found.gates:
        yield Heading("Gates that cost the most: points of reward that gated-reward takes away")
        rows = [[gate.criterion, f"{gate.missed:,}", numbers.change(-gate.cost)] for gate in found.gates]
        yield table(["Gate", "Missed", "Points"], rows)
    if found.coupled:
        yield Heading("Criteria that are met alone but rarely together")
        rows = [
            [
                pair.first,
                pair.second,
                *map(numbers.percent, (pair.first_met, pair.second_met, pair.both, pair.expected)),
                f"{pair.trials:,}",
            ]
            for pair in found.coupled
        ]
        yield table(
            ["First", "Second", "First met", "Second met", "Both", "If unrelated", "Trials"], rows, (0, 1)
        )


def trials_page(task: str, rows: Sequence[Mapping[str, Any]]) -> Iterator[Block]:
    """Each system's trials of one task, on one line."""
    by_system: dict[str, list[Mapping[str, Any]]] = {}
    for row in rows:
        by_system.setdefault(row["system"], []).append(row)
    lines = [
        [
            system,
            f"{sum(bool(row['passed']) for row in trials):,} of {len(trials):,}",
            shorten(", ".join(str(row["trial"]) for row in trials if row["passed"] is False), 60),
        ]
        for system, trials in by_system.items()
    ]
    yield Heading(f"Task {task}: {counted(len(rows), 'trial')}")
    yield table(["System", "Passed", "Trials that failed"], lines, text=(0, 2))
    yield Paragraph("One of them follows. --system NAME and --trial N pick another.")


def trial_page(trial: Trial, outcome: Mapping[str, Any], full: bool) -> Iterator[Block]:
    result = {True: "passed", False: "failed", None: "not graded"}[outcome["passed"]]
    yield Heading(f"{trial.system}, task {trial.task}, trial {trial.trial}: {result}")
    yield Paragraph(", ".join(_facts(trial, outcome)) + ".")
    most = None if full else _OTHER_TEXT
    yield from _text("Prompt", trial.prompt, most)
    yield from _text("Steps", "\n".join(_steps(trial, None if full else _STEP_TEXT)) or None, None)
    yield from _text("Answer", trial.answer, most)
    yield from _files(trial.files, full)
    if trial.fault_log:
        yield Heading("Faults")
        rows = [
            [fault.kind, "agent" if fault.reached_agent else "trialbook", fault.detail]
            for fault in trial.fault_log
        ]
        yield table(["Kind", "Met by", "Detail"], rows, text=range(3))
    if trial.verdicts:
        yield Heading("Verdicts")
        header = ["Criterion", "Verdict", "Weight", "Judge", "Reason"]
        yield table(header, [_verdict(verdict, most) for verdict in trial.verdicts], text=(0, 1, 3, 4))
    yield from _text("Error", trial.error, most)
    yield from _text("Traceback", trial.traceback, most)
    yield from _text("Standard error", trial.stderr, most)


def file_text(data: bytes | None) -> str | None:
    """None for a file that is not text, or was not kept."""
    try:
        return None if data is None or b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return None


def _files(files: Mapping[str, bytes | None], full: bool) -> Iterator[Block]:
    if files:
        shown = list(files.items())[: None if full else _MOST_FILES]
        yield Heading(f"Files made: {len(files):,}" + ("" if full else " (--full shows them)"))
        rows = [[name, "not kept" if data is None else f"{len(data):,}"] for name, data in shown]
        yield table(["File", "Bytes"], rows)
    for name, data in files.items() if full else ():
        yield from _text(name, file_text(data), None)


def _facts(trial: Trial, outcome: Mapping[str, Any]) -> Iterator[str]:
    yield f"Status {outcome['status']}"
    if outcome["reward"] is not None:
        yield f"reward {numbers.percent(outcome['reward'])}"
    if trial.seconds is not None:
        yield numbers.amount(trial.seconds, "seconds")
    if trial.cost_usd is not None:
        yield numbers.amount(trial.cost_usd, "usd")
    if trial.user_cost_usd is not None:
        yield f"{numbers.amount(trial.user_cost_usd, 'usd')} for the simulated user"
    if trial.steps_total and trial.steps_correct is not None:
        yield f"{trial.steps_correct:,} of {counted(trial.steps_total, 'step')} correct"
    counts = {
        "input token": trial.input_tokens,
        "output token": trial.output_tokens,
        "fault": trial.faults,
        "intervention": trial.interventions,
    }
    yield from (counted(count, noun) for noun, count in counts.items() if count)
    sizes = {"objective": trial.objective, "bound": trial.bound, "optimality": trial.optimality}
    yield from (f"{name} {size:g}" for name, size in sizes.items() if size is not None)


def _text(title: str, text: str | None, most: int | None) -> Iterator[Block]:
    if text or (text is not None and title == "Answer"):
        yield Heading(title)
        yield Verbatim(_cut(text, most) or "(empty)")


def _cut(text: str, most: int | None) -> str:
    """Keeps both ends, since a traceback or a log says most at its end."""
    if most is None or len(text) <= most + 80:
        return text
    return (
        f"{text[: most // 2]} [… {len(text) - most:,} characters; --full shows them …] {text[-most // 2 :]}"
    )


def _steps(trial: Trial, most: int | None) -> Iterator[str]:
    for number, step in enumerate(trial.steps, 1):
        took = "" if step.seconds is None else f" ({numbers.amount(step.seconds, 'seconds')})"
        yield f"{number}. {step.kind} {' '.join(step.name.split())}{took}"
        for label, content in (("in", step.input), ("out", step.output), ("error", step.error)):
            if content not in (None, "", {}):
                text = (
                    content
                    if isinstance(content, str)
                    else json.dumps(content, ensure_ascii=False, default=str)
                )
                yield f"   {label}: " + _cut(text, most).replace("\n", "\n      ")


def _verdict(verdict: Verdict, most: int | None) -> list[str]:
    words = ("INCURRED", "avoided") if verdict.weight < 0 else ("met", "MISSED")
    return [
        verdict.criterion + (" (gate)" if verdict.gate else ""),
        "not graded" if verdict.met is None else words[not verdict.met],
        f"{verdict.weight:g}",
        verdict.judge or MISSING,
        _cut(verdict.reason or "", most),
    ]
