"""One trial in full: the page of `show --task`, and the wording that the HTML transcript view shares."""

import json
import sys
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trialbook.records.messages import Message
from trialbook.records.text import both_ends, shorten
from trialbook.records.timeline import Entry, timeline
from trialbook.records.transcript import Attachment, ChatMessage, Role
from trialbook.records.trial import LoggedScore, Step, Trial, Verdict
from trialbook.reporting import numbers
from trialbook.reporting.document import (
    MISSING,
    Aside,
    Block,
    Cell,
    Heading,
    Paragraph,
    Verbatim,
    named,
    table,
)
from trialbook.reporting.terms import fault_name, status_name
from trialbook.reporting.translation import _, format_number, ngettext, pgettext, translate


@dataclass(frozen=True, slots=True)
class TrialLimits:
    """How much of a trial is shown."""

    #: Characters of a prompt, an answer or an error.
    text: int = sys.maxsize
    #: Characters of another message, and of its reasoning.
    message: int = sys.maxsize
    #: Characters of a step's input or output, and of a name.
    step: int = sys.maxsize
    #: Characters of a verdict's reason, and of a fault's detail.
    reason: int = sys.maxsize
    files: int = sys.maxsize
    #: Whether to tell the reader that `--full` shows the rest.
    full_flag: bool = False


WHOLE = TrialLimits()
IN_TERMINAL = TrialLimits(text=4_000, message=1_000, step=300, reason=4_000, files=20, full_flag=True)

#: A text that is over its limit by no more than this is shown whole, since the remark would be as long.
_SLACK = 80
_STEP_KINDS = {
    "model": Message("model"),
    "tool": Message("tool"),
    "person": Message("person"),
    "action": Message("action"),
    "agent": Message("agent"),
}
_ROLES = {
    "system": Message("system prompt"),
    "user": Message("user"),
    "assistant": Message("assistant"),
    "tool": Message("tool"),
}
#: Deeper steps are indented no further, so that their text keeps some room.
DEEPEST = 5


@dataclass(frozen=True, slots=True)
class VerdictLine:
    criterion: str
    #: `pass`, `fail` or `void`, which are classes of the style sheet.
    mark: str
    outcome: str
    facts: str
    reason: str


def trials_page(task: str, rows: Sequence[Mapping[str, Any]]) -> Iterator[Block]:
    """Each system's trials of one task, on one line."""
    by_system: dict[str, list[Mapping[str, Any]]] = {}
    for row in rows:
        by_system.setdefault(row["system"], []).append(row)
    lines = [
        [
            system,
            numbers.out_of(sum(bool(row["passed"]) for row in trials), len(trials)),
            shorten(", ".join(str(row["trial"]) for row in trials if row["passed"] is False), 60),
        ]
        for system, trials in by_system.items()
    ]
    yield Heading(_("Task {task}: {trials}", task=task, trials=numbers.counted(len(rows), "trial")))
    yield table([_("System"), _("Passed"), _("Trials that failed")], lines, text=(0, 2))
    yield Paragraph(_("One of them follows. --system NAME and --trial N pick another."))


def trial_page(trial: Trial, outcome: Mapping[str, Any], full: bool) -> Iterator[Block]:
    """The trial in the order in which things happened."""
    limits = WHOLE if full else IN_TERMINAL
    title = _("{system}, task {task}, trial {trial}", system=trial.system, task=trial.task, trial=trial.trial)
    yield Heading(f"{title}: {outcome_word('ok', outcome['passed'])}")
    status = _("Status {status}", status=outcome["status"])
    yield Paragraph(", ".join([status, *trial_facts(trial, outcome["reward"])]) + ".")
    if not prompt_message(trial):
        yield from _prompt(trial, limits)
    yield from _transcript(trial, limits)
    if not answer_message(trial):
        yield from _answer(trial, limits)
    yield from _expected_actions(trial, limits)
    yield from _files(trial.files, limits)
    for name, data in trial.files.items() if full else ():
        yield from _text(name, file_text(data), limits)
    yield from _faults(trial, limits)
    yield from _verdicts(shown_verdicts(trial), limits)
    yield from _logged_scores(trial.logged_scores, limits)
    yield from _text(_("Error"), trial.error, limits)
    yield from _error_output(trial, limits)


def trial_name(system: str, trial: int | None) -> str:
    return _("{system}, trial {trial}", system=system, trial=trial)


def outcome_mark(status: str, passed: bool) -> str:
    """The class of the style sheet that colours the outcome."""
    return "pass" if passed else "void" if status in ("infra_error", "grader_error") else "fail"


def outcome_word(status: str, passed: bool | None) -> str:
    if status != "ok":
        return status_name(status)
    return _("not graded") if passed is None else _("passed") if passed else _("failed")


def file_text(data: bytes | None) -> str | None:
    """None for a file that is not text, or was not kept."""
    try:
        return None if data is None or b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return None


def trial_facts(trial: Trial, reward: float | None) -> Iterator[str]:
    if reward is not None:
        yield _("reward {reward}", reward=numbers.percent(reward))
    if trial.seconds is not None:
        yield numbers.seconds(trial.seconds)
    if trial.cost_usd is not None:
        yield numbers.dollars(trial.cost_usd)
    if trial.user_cost_usd is not None:
        yield _("{cost} for the simulated user", cost=numbers.dollars(trial.user_cost_usd))
    if trial.steps_total and trial.steps_correct is not None:
        yield ngettext(
            "{correct:,} of {count:,} step correct",
            "{correct:,} of {count:,} steps correct",
            count=trial.steps_total,
            correct=trial.steps_correct,
        )
    yield from _token_facts(trial)
    counts = {"fault": trial.faults, "intervention": trial.interventions}
    yield from (numbers.counted(count, noun) for noun, count in counts.items() if count)
    if trial.objective is not None:
        yield _("objective {size:g}", size=trial.objective)
    if trial.bound is not None:
        yield _("bound {size:g}", size=trial.bound)
    if trial.optimality is not None:
        yield _("optimality {size:g}", size=trial.optimality)


def _text(title: str, text: str | None, limits: TrialLimits) -> Iterator[Block]:
    if text:
        yield Heading(title)
        yield Verbatim(_cut(text, limits.text, limits))


def _answer(trial: Trial, limits: TrialLimits) -> Iterator[Block]:
    return _text(_("Answer"), _("(empty)") if trial.answer == "" else trial.answer, limits)


def _error_output(trial: Trial, limits: TrialLimits) -> Iterator[Block]:
    yield from _text(_("Traceback"), trial.traceback, limits)
    yield from _text(_("Standard error"), trial.stderr, limits)


def _transcript(trial: Trial, limits: TrialLimits) -> Iterator[Block]:
    """The messages and the steps as one list."""
    if entries := timeline(trial):
        yield Heading(_("Transcript") if trial.messages else _("Steps"))
        yield _LineWriter(trial, limits).block(entries)


def prompt_message(trial: Trial) -> ChatMessage | None:
    return _first_saying(trial.messages, "user", trial.prompt)


def answer_message(trial: Trial) -> ChatMessage | None:
    return _first_saying(reversed(trial.messages), "assistant", trial.answer)


def _first_saying(messages: Iterable[ChatMessage], role: Role, text: str | None) -> ChatMessage | None:
    wanted = (text or "").strip()
    found = (each for each in messages if each.role == role and (each.content or "").strip() == wanted)
    return next(found, None) if wanted else None


class _LineWriter:
    """Words the entries of one trial's timeline."""

    def __init__(self, trial: Trial, limits: TrialLimits) -> None:
        self._limits = limits
        self._prompt, self._answer = prompt_message(trial), answer_message(trial)
        self._said = {message.content for message in trial.messages}

    def block(self, entries: Iterable[Entry]) -> Verbatim:
        return Verbatim("\n".join(line for entry in entries for line in self._lines(entry)), hanging=True)

    def _lines(self, entry: Entry) -> Iterator[str]:
        message, step = entry.message, entry.step
        kind, name = kind_and_name(entry)
        if message and is_speech(entry):
            facts, texts = [*self._message_facts(message, step)], [*self._message_texts(message)]
        else:
            facts, texts = [], [*self._step_texts(entry)]
        error = step.error if step else None
        if message and message.is_error and not error:
            facts.append(pgettext("step", "error"))
        elif error:
            # A failed call's result is often its error, and is then shown once, as that.
            said = _cut(error, self._limits.step, self._limits)
            texts = [*(each for each in texts if each != (pgettext("step", "out"), said))]
            texts.append((pgettext("step", "error"), said))
        if message and message.attachments:
            texts.append((_("files"), _attached(message.attachments, self._limits)))
        said = ", ".join([*branch_facts(entry), *facts, *(_step_facts(step) if step else ())])
        indent = "    " * min(entry.depth, DEEPEST)
        heading = f"{entry.number}. {kind} {shorten(name, self._limits.step)}{said and f' ({said})'}"
        yield indent + " ".join(heading.split())
        for title, text in texts:
            start, inside = (f"{title}: ", "   ") if title else ("> ", "> ")
            yield f"{indent}   {start}" + text.replace("\n", f"\n{indent}   {inside}")

    def _message_facts(self, message: ChatMessage, step: Step | None) -> Iterator[str]:
        if step and step.kind == "model" and step.name != "model":
            yield named(step.name)
        if message is self._prompt:
            yield _("the prompt")
        if message is self._answer:
            yield _("the answer")

    def _message_texts(self, message: ChatMessage) -> Iterator[tuple[str, str]]:
        limits = self._limits
        if message.reasoning:
            yield _("reasoning"), _cut(message.reasoning.strip(), limits.message, limits)
        is_main = message is self._prompt or message is self._answer
        if message.content:
            yield "", _cut(message.content.strip("\n"), limits.text if is_main else limits.message, limits)

    def _step_texts(self, entry: Entry) -> Iterator[tuple[str, str]]:
        titles = pgettext("step", "in"), pgettext("step", "out")
        for title, each in zip(titles, input_and_output(entry, self._said), strict=True):
            if each is not None:
                yield title, _cut(_as_text(each), self._limits.step, self._limits)


def is_speech(entry: Entry) -> bool:
    """Whether the entry is something that was said, as against something that was done."""
    return bool(
        entry.message and not entry.call and (not entry.step or entry.step.kind in ("model", "person"))
    )


def kind_and_name(entry: Entry) -> tuple[str, str]:
    """A message has no kind, and its role is its name."""
    message, step = entry.message, entry.step
    if message and is_speech(entry):
        return "", translate(_ROLES.get(message.role, message.role))
    kind = translate(_STEP_KINDS.get(step.kind, step.kind) if step else _STEP_KINDS["tool"])
    return kind, entry.call.name if entry.call else step.name if step else ""


def input_and_output(entry: Entry, said: Container[str | None]) -> tuple[Any, Any]:
    """Each is None if it is empty, or if it only repeats one of the messages in `said`."""
    step = entry.step or Step("tool", "")
    may_repeat = step.kind not in ("tool", "action") and not entry.call
    given, result = (
        None if each in (None, "", {}) or (may_repeat and _as_text(each) in said) else each
        for each in (entry.call.arguments if entry.call else step.input, entry.result)
    )
    return given, result


def branch_facts(entry: Entry) -> Iterator[str]:
    if entry.branches and entry.follows is None:
        yield _("starts another conversation")
    elif entry.follows and entry.follows.number != entry.number - 1:
        yield _("continues from {number}", number=entry.follows.number)


def _step_facts(step: Step) -> Iterator[str]:
    if step.seconds is not None:
        yield numbers.seconds(step.seconds)
    yield from _token_facts(step)
    if step.cost_usd is not None:
        yield numbers.dollars(step.cost_usd)


def _token_facts(used: Trial | Step) -> Iterator[str]:
    if used.input_tokens:
        yield ngettext("{count:,} input token", "{count:,} input tokens", count=used.input_tokens)
    if used.output_tokens:
        yield ngettext("{count:,} output token", "{count:,} output tokens", count=used.output_tokens)


def _attached(files: Iterable[Attachment], limits: TrialLimits) -> str:
    names = (f"{name} ({file.type})" if (name := file.name or file.url) else file.type for file in files)
    return _cut(", ".join(names), limits.step, limits)


def _prompt(trial: Trial, limits: TrialLimits) -> Iterator[Block]:
    yield from _text(_("Prompt"), trial.prompt, limits)
    files = [file for message in trial.opening for file in message.attachments]
    if files and not any(message.attachments for message in trial.messages):
        yield Aside(_("Attached: {files}", files=_attached(files, limits)))


def _expected_actions(trial: Trial, limits: TrialLimits) -> Iterator[Block]:
    if trial.expected_actions is None:
        return
    entries = [Entry(call=action, number=number) for number, action in enumerate(trial.expected_actions, 1)]
    yield Heading(_("Expected actions"))
    yield _LineWriter(trial, limits).block(entries) if entries else Paragraph(_("The task expects none."))


def _as_text(content: Any) -> str:
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False, default=str)


def _verdicts(verdicts: Sequence[Verdict], limits: TrialLimits) -> Iterator[Block]:
    if not verdicts:
        return
    lines = [verdict_line(verdict, limits) for verdict in verdicts]
    rows: list[list[Cell | str]] = [
        [
            Cell(line.criterion, _("gate") if verdict.gate else ""),
            line.outcome.upper() if line.mark == "fail" else line.outcome,
            _score(verdict),
            format_number(verdict.weight, "g"),
            verdict.judge or MISSING,
            line.reason,
        ]
        for verdict, line in zip(verdicts, lines, strict=True)
    ]
    header = [_("Criterion"), _("Verdict"), _("Score"), _("Weight"), _("Judge"), _("Reason")]
    yield Heading(_("Verdicts"))
    yield table(header, rows, text=(0, 1, 4, 5))


def _logged_scores(scores: Sequence[LoggedScore], limits: TrialLimits) -> Iterator[Block]:
    lines = []
    for score in scores:
        lines.append(
            f"{shorten(score.name, limits.step)}: {_cut(logged_outcome(score), limits.step, limits)}"
        )
        parts = (_("expected"), score.expected), (_("actual"), score.actual), (_("Reason"), score.reason)
        said = (f"   {title}: {_cut(text, limits.reason, limits)}" for title, text in parts if text)
        lines += [each.replace("\n", "\n      ") for each in said]
    if lines:
        yield Heading(_("Scores in the log"))
        yield Verbatim("\n".join(lines), hanging=True)
    for score in scores:
        yield from _text(_("Output of {grader}", grader=score.name), score.output, limits)


def shown_verdicts(trial: Trial) -> list[Verdict]:
    """A verdict that only sums up one of the log's scores is left to that score."""
    stated = {score.name for score in trial.logged_scores if score.value}
    return [verdict for verdict in trial.verdicts if verdict.criterion not in stated]


def logged_outcome(score: LoggedScore) -> str:
    if score.met is None:
        return score.value or ""
    word = _("met") if score.met else _("missed")
    return f"{word} ({score.value})" if score.value and len(score.value) == 1 else word


def _score(verdict: Verdict) -> str:
    return "" if verdict.score is None else format_number(verdict.score, ".4g")


def verdict_line(verdict: Verdict, limits: TrialLimits = WHOLE) -> VerdictLine:
    is_penalty = verdict.weight < 0
    if verdict.met is None:
        outcome = _("not graded")
    elif is_penalty:
        outcome = _("incurred") if verdict.met else _("avoided")
    else:
        outcome = _("met") if verdict.met else _("missed")
    facts = [
        "" if verdict.score is None else _("score {score}", score=_score(verdict)),
        _("gate") if verdict.gate else "",
        _("weight {weight:g}", weight=verdict.weight) if verdict.weight != 1 else "",
        _("judge {judge}", judge=named(verdict.judge)) if verdict.judge else "",
    ]
    return VerdictLine(
        shorten(verdict.criterion or "?", limits.step),
        "void" if verdict.met is None else "pass" if verdict.met != is_penalty else "fail",
        outcome,
        ", ".join(filter(None, facts)),
        _cut(verdict.reason or "", limits.reason, limits),
    )


def _faults(trial: Trial, limits: TrialLimits) -> Iterator[Block]:
    rows = [
        [
            named(fault_name(fault.kind)),
            _("agent") if fault.reached_agent else "trialbook",
            _cut(fault.detail, limits.reason, limits),
        ]
        for fault in trial.fault_log
    ]
    if rows:
        yield Heading(_("Faults"))
        yield table([_("Kind"), _("Met by"), _("Detail")], rows, text=range(3))


def _files(files: Mapping[str, bytes | None], limits: TrialLimits) -> Iterator[Block]:
    if not files:
        return
    if limits.full_flag:
        yield Heading(_("Files made: {count:,} (--full shows them)", count=len(files)))
    else:
        yield Heading(_("Files made: {count:,}", count=len(files)))
    rows = [
        [shorten(name, limits.step), _("not kept") if data is None else numbers.count(len(data))]
        for name, data in list(files.items())[: limits.files]
    ]
    yield table([_("File"), _("Bytes")], rows)


def _cut(text: str, most: int, limits: TrialLimits) -> str:
    """Keeps both ends, since a traceback or a log says most at its end."""
    if len(text) <= most + _SLACK:
        return text
    end, start = both_ends(text, most, lines=False)
    gap = _("{count:,} characters; --full shows them", count=start - end)
    return f"{text[:end]} [… {gap} …] {text[start:]}"
