"""What a judge or a person is shown of a trial. Nothing here names its system, model or other verdicts."""

import contextlib
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

from trialbook.grading.base import CannotGrade
from trialbook.grading.identity import Question
from trialbook.records.errors import TrialbookError
from trialbook.records.trial import Step, Trial
from trialbook.tables.encoding import decode


def evidence(trial: Trial, questions: Iterable[Question]) -> dict[str, Any]:
    """All that these questions ask to see, as a JSON value. No text is cut short."""
    questions = list(questions)
    shown: dict[str, Any] = {"task": trial.prompt}
    if any(question.steps for question in questions):
        shown["steps"] = [told for step in trial.steps if (told := _step(step))]
    names = [*trial.files] if any(question.files for question in questions) else []
    names += [_normal(question.file) for question in questions if question.file]
    if any(question.files or question.file for question in questions):
        shown["files"] = {name: _file(name, trial) for name in names}
    return {**shown, "answer": trial.answer}


def check_kept(trial: Trial, question: Question) -> None:
    """Raises if the book lacks a file that the question is about, because a verdict would be a guess."""
    if (question.files or question.file) and "." in trial.unkept and not trial.files:
        raise CannotGrade("the book kept none of the trial's files. Raise `sandbox: {keep_mib: ...}`.")
    if question.file and trial.files.get(_normal(question.file), b"") is None:
        raise CannotGrade(f"the book did not keep {question.file}. Raise `sandbox: {{keep_mib: ...}}`.")


def _normal(name: str) -> str:
    return str(PurePosixPath(name))


def _step(step: Step) -> dict[str, Any] | None:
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
