"""One trial in full, as the report and the viewer show it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from trialbook.records.text import shorten
from trialbook.records.trial import Step, Trial, Verdict
from trialbook.reporting import terms as wording
from trialbook.reporting.language import Language

_STEP_KINDS = {"model": "Modell", "tool": "Werkzeug", "person": "Person", "action": "Aktion"}
_NAME = 200


@dataclass(frozen=True, slots=True)
class Room:
    """How much of a trial is shown."""

    #: Characters of a prompt, an answer or an error.
    text: int
    #: Characters of a step's input or output, and of a verdict's reason.
    detail: int
    #: Steps, and verdicts.
    items: int


@dataclass(frozen=True, slots=True)
class VerdictLine:
    criterion: str
    #: `pass`, `fail` or `void`: a class of the style sheet.
    mark: str
    outcome: str
    facts: str
    reason: str


@dataclass(frozen=True, slots=True)
class StepLine:
    number: int
    kind: str
    name: str
    seconds: str
    texts: list[tuple[str, str]]
    failed: bool


@dataclass(frozen=True, slots=True)
class TrialCard:
    system: str
    task: str
    number: str
    mark: str
    outcome: str
    #: The criteria that spoiled the pass.
    missed: list[str]
    facts: list[str]
    #: Each a title and a text: what comes before the verdicts, and what comes after the steps.
    opening: list[tuple[str, str]]
    closing: list[tuple[str, str]]
    verdicts: list[VerdictLine]
    steps: list[StepLine]
    left_out: str

    @property
    def has_details(self) -> bool:
        return bool(self.opening or self.closing or self.verdicts or self.steps)


def trial_card(say: Language, trial: Trial, passed: bool, reward: float | None, room: Room) -> TrialCard:
    misses_first = sorted(trial.verdicts, key=lambda verdict: not verdict.spoils_pass)
    # The task's own order keeps two trials comparable, but a cut must not hide what failed.
    verdicts = misses_first if len(misses_first) > room.items else trial.verdicts
    steps = list(enumerate(trial.steps, 1))
    if len(steps) > room.items:
        # How a trial ended says as much as how it began.
        steps = steps[: room.items // 2] + steps[-room.items // 2 :]
    hidden = {"step": len(trial.steps) - len(steps), "verdict": len(verdicts) - room.items}
    left_out = say.listed(say.counted(count, noun) for noun, count in hidden.items() if count > 0)
    outcome = say.pick("passed", "gelungen") if passed else say.pick("failed", "gescheitert")
    opening = [
        (say.pick("Prompt", "Auftrag"), trial.prompt),
        (
            say.pick("Answer", "Antwort"),
            say.pick("(empty)", "(leer)") if trial.answer == "" else trial.answer,
        ),
        (say.pick("Error", "Fehler"), trial.error),
    ]
    return TrialCard(
        system=shorten(trial.system, _NAME),
        task=shorten(trial.task, _NAME),
        number=f"{say.pick('trial', 'Versuch')} {trial.trial}",
        mark=mark(trial.status, passed),
        outcome=outcome if trial.status == "ok" else wording.status(say, trial.status),
        missed=[shorten(each.criterion or "?", 60) for each in misses_first[:3] if each.spoils_pass],
        facts=list(_facts(say, trial, reward)),
        opening=[(title, _cut(say, text, room.text)) for title, text in opening if text],
        closing=[(title, _cut(say, text, room.text)) for title, text in _closing(say, trial) if text],
        verdicts=[_verdict(say, verdict, room) for verdict in verdicts[: room.items]],
        steps=[_step(say, number, step, room) for number, step in steps],
        left_out=left_out and say.pick(f"Left out here: {left_out}.", f"Hier ausgelassen: {left_out}."),
    )


def mark(status: str, passed: bool) -> str:
    return "pass" if passed else "void" if status in ("infra_error", "grader_error") else "fail"


def _facts(say: Language, trial: Trial, reward: float | None) -> Iterator[str]:
    if reward:
        yield f"{say.pick('reward', 'Teilpunkte')} {say.percent(reward)}"
    if trial.seconds is not None:
        yield say.seconds(trial.seconds)
    if trial.cost_usd is not None:
        yield say.dollars(trial.cost_usd)
    if trial.input_tokens is not None and trial.output_tokens is not None:
        given, made = say.count(trial.input_tokens), say.count(trial.output_tokens)
        yield say.pick(f"{given} tokens in, {made} out", f"{given} Token gelesen, {made} erzeugt")
    counts = {"fault": trial.faults, "intervention": trial.interventions}
    yield from (say.counted(count, noun) for noun, count in counts.items() if count)


def _closing(say: Language, trial: Trial) -> Iterator[tuple[str, str | None]]:
    faults = (f"{wording.fault(say, fault.kind)}: {fault.detail}" for fault in trial.fault_log)
    yield say.pick("Faults", "Störungen"), "\n".join(faults)
    yield "Traceback", trial.traceback
    yield say.pick("Standard error", "Fehlerausgabe"), trial.stderr
    yield say.pick("Files", "Dateien"), "\n".join(trial.files)


def _verdict(say: Language, verdict: Verdict, room: Room) -> VerdictLine:
    if verdict.met is None:
        outcome = say.pick("not graded", "nicht bewertet")
    elif verdict.weight < 0:
        outcome = say.pick("incurred", "Abzug") if verdict.met else say.pick("avoided", "vermieden")
    else:
        outcome = say.pick("met", "erfüllt") if verdict.met else say.pick("missed", "verfehlt")
    weight = say.digits(f"{verdict.weight:g}")
    facts = [
        say.pick("gate", "Pflichtkriterium") if verdict.gate else "",
        f"{say.pick('weight', 'Gewicht')} {weight}" if verdict.weight != 1 else "",
        f"{say.pick('judge', 'Bewerter')} {shorten(verdict.judge, _NAME)}" if verdict.judge else "",
    ]
    return VerdictLine(
        shorten(verdict.criterion or "?", _NAME),
        "void" if verdict.met is None else "pass" if verdict.met != (verdict.weight < 0) else "fail",
        outcome,
        ", ".join(filter(None, facts)),
        _cut(say, verdict.reason or "", room.detail),
    )


def _step(say: Language, number: int, step: Step, room: Room) -> StepLine:
    labels = say.pick(("in", "out", "error"), ("ein", "aus", "Fehler"))
    contents = zip(labels, (step.input, step.output, step.error), strict=True)
    return StepLine(
        number,
        say.pick(step.kind, _STEP_KINDS.get(step.kind, step.kind)),
        shorten(step.name, _NAME),
        "" if step.seconds is None else say.seconds(step.seconds),
        [
            (label, _cut(say, _text(each), room.detail))
            for label, each in contents
            if each not in (None, "", {})
        ],
        failed=bool(step.error),
    )


def _text(content: Any) -> str:
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False, default=str)


def _cut(say: Language, text: str, most: int) -> str:
    """Keeps both ends, since a traceback or a log says most at its end."""
    if len(text) <= most + 60:
        return text
    count = say.count(len(text) - most)
    gap = say.pick(f"{count} characters left out", f"{count} Zeichen ausgelassen")
    return f"{text[: most // 2]} [… {gap} …] {text[-most // 2 :]}"
