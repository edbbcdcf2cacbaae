"""What exactly a criterion checks, so that a verdict is never taken for the answer to another question."""

import hashlib
import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trialbook.grading.judges import statements
from trialbook.records.trial import PANEL, Verdict
from trialbook.suite.code import SuiteCode, file_digest
from trialbook.suite.criteria import CriterionSpec
from trialbook.suite.tasks import TaskSpec

#: Checks that run the user's code, which may read whatever the task holds.
PROGRAMS = ("python", "command", "plugin")


@dataclass(frozen=True, slots=True)
class Question:
    """A criterion as a judge or a person gets it."""

    statement: str
    steps: bool = False
    files: bool = False
    file: str | None = None

    @staticmethod
    def of(verdict: Verdict) -> "Question":
        parts = json.loads(verdict.wording)
        if "judge" in parts:
            sees = parts.get("sees", ())
            return Question(parts["judge"], "steps" in sees, "files" in sees, parts.get("file"))
        said = statements.statement(verdict.criterion, parts)
        if statements.looks_at_text(parts):
            return Question(said, file=parts.get("file"))
        return Question(said, steps=True, files=not statements.looks_at_steps_alone(parts))


def panel_name(panel: list[str]) -> str:
    return panel[0] if len(panel) == 1 else PANEL


class Wordings:
    """A wording is a criterion's own keys as JSON, with a `digest` of the code and files that it rests on."""

    def __init__(self, code: SuiteCode, panel: list[str]) -> None:
        self._code, self._judge = code, panel_name(panel)
        self._digests: dict[object, str] = {}

    def blanks(self, task: TaskSpec) -> list[Verdict]:
        """An undecided verdict for each of the task's criteria. Its checks must have been built."""
        blanks = (
            [] if task.expect is None else [Verdict("expect", None, wording=_text({"equals": task.expect}))]
        )
        for name, spec in zip(task.criterion_ids(), task.criteria, strict=True):
            parts = spec.model_dump(exclude_defaults=True, exclude={"id", "weight", "gate"})
            if spec.sees:
                parts["sees"] = sorted(set(spec.sees))
            if grounds := self._grounds(spec, task):
                parts["digest"] = _hash(_text(grounds))
            judge = None if spec.judge is None else self._judge
            blanks.append(Verdict(name, None, spec.weight, spec.gate, judge, wording=_text(parts)))
        return blanks

    def _grounds(self, spec: CriterionSpec, task: TaskSpec) -> dict[str, Any]:
        grounds: dict[str, Any] = {}
        if spec.check in PROGRAMS or (spec.file and spec.judge is None):
            files = task.grader_files.items()
            grounds |= {f"/{name}": self._path(f.copy_of) if f.copy_of else f.text for name, f in files}
        if spec.check in PROGRAMS:
            grounds["task"] = [task.data, task.bound]
        if spec.python is not None:
            grounds["python"] = self._function(self._code.function(spec.python))
        if spec.command is not None:
            grounds["command"] = [self._code.digests.get(str(Path(word))) for word in spec.command]
        if isinstance(spec.json_schema, str):
            grounds["schema"] = self._path(spec.json_schema)
        return grounds

    def _path(self, name: str) -> str:
        if name not in self._digests:
            self._digests[name] = tree_digest(self._code.folder / name)
        return self._digests[name]

    def _function(self, function: Callable[..., Any]) -> str:
        """Its file, for the helpers beside it, and its own text, which tells two lambdas apart."""
        source = getattr(inspect.unwrap(function), "__code__", None) or type(function)
        if source not in self._digests:
            self._digests[source] = ""
            with suppress(OSError, TypeError):
                self._digests[source] = f"{inspect.getsource(source)}{self._path(inspect.getfile(source))}"
        return self._digests[source]


def tree_digest(top: Path) -> str:
    """Of a file, or of the files in a folder."""
    paths = top.rglob("*") if top.is_dir() else [top]
    files = (path for path in paths if path.is_file() and "__pycache__" not in path.parts)
    return _hash(_text({str(path.relative_to(top)): file_digest(path) for path in files}))


_text = json.JSONEncoder(sort_keys=True).encode


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
