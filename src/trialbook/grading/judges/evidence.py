"""What a judge or a person is shown of a trial. Nothing here names its system, model or other verdicts."""

import contextlib
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from trialbook.grading.base import CannotGrade
from trialbook.grading.identity import Question
from trialbook.records.errors import TrialbookError
from trialbook.records.plain import plain
from trialbook.records.thinking import without_thinking
from trialbook.records.timeline import Entry
from trialbook.records.transcript import Attachment, ChatMessage
from trialbook.records.trial import Step, Trial
from trialbook.tables.encoding import decode

_SPEAKERS = {"system": "system prompt", "user": "user says", "assistant": "agent says", "tool": "output"}


def evidence(trial: Trial, questions: Iterable[Question]) -> dict[str, Any]:
    """All that these questions ask to see, as a JSON value. No text is cut short."""
    questions = list(questions)
    shown: dict[str, Any] = {"task": [_said(message) for message in trial.opening] or trial.prompt}
    if trial.context:
        shown["context"] = trial.context
    if any(question.steps for question in questions):
        shown["steps"] = _transcript(trial)
    names = [*trial.files] if any(question.files for question in questions) else []
    names += [_normal(question.file) for question in questions if question.file]
    if any(question.files or question.file for question in questions):
        shown["files"] = {name: _file(name, trial) for name in names}
    return {**shown, "answer": trial.answer and without_thinking(trial.answer)}


def whole_record(trial: Trial, entries: list[Entry]) -> dict[str, Any]:
    """As `evidence`, with one step for each entry of the timeline, so that their numbers are the same."""
    prompt, answer = trial.exchange
    shown = evidence(replace(trial, prompt=prompt, answer=answer), ())
    answer, hidden = shown.pop("answer"), _names_of(trial)
    return {**shown, "steps": [_entry(entry, hidden) for entry in entries], "answer": answer}


def as_recorded(trial: Trial, shown: dict[str, Any], whole: bool) -> Trial:
    """The parts of the trial that `shown` was made from, for a page that lays them out itself.

    With `whole`, it was made by `whole_record`, which also has reasoning and the errors of model calls.
    """
    files = {name: trial.files[name] for name in shown.get("files", ()) if name in trial.files}
    kept = Trial(
        "", "", prompt=trial.prompt, opening=trial.opening, context=trial.context, answer=shown["answer"]
    )
    if "steps" not in shown:
        return replace(kept, files=files)
    names, opening = _names_of(trial), {message.content for message in trial.opening}

    def told(message: ChatMessage) -> ChatMessage:
        text = message.content
        if text and message.role == "system" and text not in opening:
            text = names.sub("[name]", text)
        elif text and text == trial.answer and not whole:
            text = kept.answer
        return replace(message, content=text, reasoning=message.reasoning if whole else None)

    def done(step: Step) -> Step:
        if step.kind not in ("model", "agent"):
            return step
        # A request names its model, and a reply or a sub-agent's result may hold reasoning.
        said, error = (_step(step) or {}).get("agent says"), step.error if whole else None
        return Step(step.kind, step.kind, None, said, error, parent=step.parent, message=step.message)

    return replace(kept, files=files, messages=[*map(told, trial.messages)], steps=[*map(done, trial.steps)])


def _entry(entry: Entry, hidden: re.Pattern[str]) -> dict[str, Any]:
    message, step = entry.message, entry.step
    told: dict[str, Any] = {}
    if entry.branches:
        told["goes on from"] = entry.follows.number if entry.follows else "nothing: another conversation"
    if action := entry.action:
        told |= {
            step.kind if step else "tool": action.name,
            "input": action.arguments,
            "output": entry.result,
        }
        told["attachments"] = message and _said(message).get("attachments")
    elif message:
        told["agent thinks"] = message.reasoning
        if message.content or message.attachments:
            told |= _said(message, hidden if message.role == "system" else None)
    elif step:
        told |= _step(step) or {}
    told["error"] = (step and step.error) or entry.failed or None
    return {key: plain(part) for key, part in told.items() if part is not None} or {"nothing said": True}


def attachments_of(trial: Trial) -> list[Attachment]:
    """The images and PDFs that came with the task. Without one, a verdict would be a guess."""
    files = [file for message in trial.opening for file in message.attachments]
    if missing := next((file for file in files if file.data is None), None):
        raise CannotGrade(f"the book did not keep the task's attachment {missing.name}.")
    return files


def check_kept(trial: Trial, question: Question) -> None:
    """Raises if the book lacks a file that the question is about, because a verdict would be a guess."""
    if (question.files or question.file) and "." in trial.unkept and not trial.files:
        raise CannotGrade("the book kept none of the trial's files. Raise `sandbox: {keep_mib: ...}`.")
    if question.file and trial.files.get(_normal(question.file), b"") is None:
        raise CannotGrade(f"the book did not keep {question.file}. Raise `sandbox: {{keep_mib: ...}}`.")


def _normal(name: str) -> str:
    return str(PurePosixPath(name))


def _transcript(trial: Trial) -> list[dict[str, Any]]:
    """The messages in order, with each tool call beside its result, and with the steps that they lack."""
    messages = trial.messages
    results = _results_of_calls(messages)
    step_of = {step.message: step for step in trial.steps if step.message is not None}
    by_id = {s.call_id: s for s in trial.steps if s.call_id and s.kind != "model" and s.message is None}
    told: list[list[dict[str, Any]]] = [[] for _ in range(len(messages) + 1)]
    places = {id(step): at for at, step in step_of.items() if at < len(messages)}
    opening, answers = (
        {(m.role, m.content) for m in trial.opening} | {("user", trial.prompt)},
        set(results.values()),
    )
    begun = False
    for at, message in enumerate(messages):
        is_task = (message.role, message.content) in opening and not begun
        begun |= message.role == "assistant" and not is_task
        is_answer = at == len(messages) - 1 and at not in step_of and message.content == trial.answer
        if (message.content or message.attachments) and not (is_task or is_answer or at in answers):
            told[at].append(_said(message, _names_of(trial) if message.role == "system" else None))
        for number, call in enumerate(message.tool_calls):
            result = results.get((at, number))
            step = step_of.get(result) if result is not None else by_id.pop(call.id or "", None)
            if step is None:
                step = Step(
                    "tool", call.name, call.arguments, None if result is None else messages[result].content
                )
            places[id(step)] = at
            told[at].append(_step(step) or {})

    # A step that no message shows, such as one that the agent recorded, goes before the next shown step.
    place = len(messages)
    for step in reversed(trial.steps):
        if id(step) in places:
            place = places[id(step)]
        elif not (messages and (step.kind, step.name) == ("person", "user")) and (entry := _step(step)):
            told[place].insert(0, entry)
    return [entry for entries in told for entry in entries]


def _results_of_calls(messages: list[ChatMessage]) -> dict[tuple[int, int], int]:
    """The position of each call's result, by its message's position and its own in that message."""
    waiting: dict[str | None, list[tuple[int, int]]] = {}
    results = {}
    for at, message in enumerate(messages):
        for number, call in enumerate(message.tool_calls):
            waiting.setdefault(call.id, []).append((at, number))
        if message.role == "tool" and (calls := waiting.get(message.tool_call_id)):
            results[calls.pop(0)] = at
    return results


def _names_of(trial: Trial) -> re.Pattern[str]:
    """Finds the names by which a harness's or an agent's system prompt would give the system away."""
    models = (step.name for step in trial.steps if step.kind == "model" and step.name != "model")
    names = {name for name in (trial.system, trial.model, trial.harness, *models) if name and len(name) > 1}
    spelt = (
        r"[\s_-]".join(map(re.escape, re.split(r"[\s_-]", n))) for n in sorted(names, key=len, reverse=True)
    )
    return re.compile(rf"(?<!\w)(?:{'|'.join(spelt) or '(?!)'})(?!\w)", re.IGNORECASE)


def _said(message: ChatMessage, hidden: re.Pattern[str] | None = None) -> dict[str, Any]:
    text = message.content or ""
    said: dict[str, Any] = {_SPEAKERS[message.role]: hidden.sub("[name]", text) if hidden else text}
    if message.attachments:
        said["attachments"] = [file.name or file.type for file in message.attachments]
    return said


def _step(step: Step) -> dict[str, Any] | None:
    if step.kind == "agent":  # It only groups other steps, and may be named after the system.
        return None
    if step.kind == "model":
        # Only the text is shown. The step's name would reveal the model, and its calls follow as steps.
        said = step.output.get("text") if isinstance(step.output, dict) else step.output
        return {"agent says": said} if said else None
    parts = {step.kind: step.name, "input": step.input, "output": step.output, "error": step.error}
    return {key: value for key, value in parts.items() if value is not None}


def _file(name: str, trial: Trial) -> str | dict[str, str]:
    """The file's text, or why it is not shown. That is a mapping, so that no file's text can imitate it."""
    if name not in trial.files:
        return {"not shown": "the agent wrote no such file"}
    if (content := trial.files[name]) is None:
        return {"not shown": "it exists, and is too large"}
    with contextlib.suppress(TrialbookError):
        if "\0" not in (text := decode(content, name))[:4096]:
            return text
    return {"not shown": f"it is no text, and has {len(content):,} bytes"}
