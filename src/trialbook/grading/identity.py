"""What exactly a criterion checks, so that a verdict is never taken for the answer to another question.

A criterion's identity is its wording: its own keys as JSON, with a `digest` of the code and files that it
rests on. Each verdict and each label is stored with the wording that it answered.
"""

import inspect
import json
import subprocess
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from importlib.util import decode_source
from pathlib import Path
from types import CodeType
from typing import Any, Protocol

from trialbook.book.verdicts import wordings_in
from trialbook.book.writing import BookWriter
from trialbook.grading.base import CheckKind
from trialbook.grading.checks.extraction import Extraction
from trialbook.grading.checks.value import quoted
from trialbook.grading.fingerprints import (
    Fingerprints,
    canonical_json,
    definitions,
    find_definition,
    first_line,
    own_checks,
    parse,
    short_hash,
    source_digest,
)
from trialbook.grading.rubric import Criterion
from trialbook.grading.scores import Scale
from trialbook.records.trial import PANEL, Verdict
from trialbook.suite.code import SuiteCode, file_digest
from trialbook.suite.criteria import SCORING_KEYS, CriterionSpec, stored_check
from trialbook.suite.tasks import FileSpec, TaskSpec


@dataclass(frozen=True, slots=True)
class Question:
    """A criterion as a judge or a person gets it, with what they are shown beside the answer."""

    statement: str
    steps: bool = False
    files: bool = False
    file: str | None = None
    #: The part of the answer that a model judge is shown.
    extract: Extraction | None = None
    #: None where the question is one of yes or no.
    scale: Scale | None = None
    reference: str | None = None
    #: The user's own template for a model judge.
    prompt: str | None = None

    @staticmethod
    def of(verdict: Verdict) -> "Question":
        keys = json.loads(verdict.wording)
        check: CheckKind | None = stored_check(keys)
        given = f" with {quoted(keys['args'])}" if keys.get("args") else ""
        statement = (check and check.statement()) or (
            f"The work meets '{verdict.criterion}', which a program checks{given}. "
            "Skip it if you cannot tell."
        )
        if check is None or check.runs_code:
            return Question(statement, steps=True, files=True)
        all_files = "files" in check.looks_at and check.only_file is None
        return Question(
            statement,
            "steps" in check.looks_at,
            all_files,
            keys.get("file"),
            keys.get("extract"),
            Scale(keys["scale"], keys.get("pass_at")) if "scale" in keys else None,
            keys.get("reference"),
            keys.get("prompt"),
        )


def panel_name(panel: list[str]) -> str:
    return panel[0] if len(panel) == 1 else PANEL


class Wordings:
    """Gives each criterion of a suite its wording."""

    def __init__(self, code: SuiteCode, panel: list[str]) -> None:
        self._fingerprints, self._judge = Fingerprints(code.folder, code.digests), panel_name(panel)

    def blanks(self, task: TaskSpec, rubric: Sequence[Criterion]) -> list[Verdict]:
        """An undecided verdict for each of the task's criteria."""
        blanks = []
        if task.expect is not None:
            blanks.append(Verdict("expect", None, wording=canonical_json(task.expect_keys())))
        for spec, criterion in _with_specs(task, rubric):
            keys = spec.model_dump(exclude_defaults=True, exclude=set(SCORING_KEYS))
            if spec.sees:
                keys["sees"] = sorted(set(spec.sees))
            if digest := _digest(task, rubric, spec, criterion.check, self._fingerprints):
                keys["digest"] = digest
            judge, wording = None if spec.judge is None else self._judge, canonical_json(keys)
            blanks.append(Verdict(criterion.id, None, spec.weight, spec.gate, judge, wording=wording))
        return blanks


def _with_specs(task: TaskSpec, rubric: Sequence[Criterion]) -> Iterator[tuple[CriterionSpec, Criterion]]:
    return zip(task.criteria, rubric[task.expect is not None :], strict=True)


def _digest(
    task: TaskSpec,
    rubric: Sequence[Criterion],
    spec: CriterionSpec,
    check: CheckKind,
    fingerprints: Fingerprints,
) -> str | None:
    sources: dict[str, Any] = {}
    if check.runs_code or (spec.file and spec.judge is None):
        sources |= {f"/{name}": fingerprints.of_grader_file(f) for name, f in task.grader_files.items()}
    if check.runs_code:
        sources["task"] = [task.data, task.bound]
        # A grader file that one criterion runs as its script is a script to the task's other programs too.
        for other in rubric if task.grader_files else ():
            sources |= {
                key: each for key, each in other.check.sources(fingerprints).items() if key[:1] == "/"
            }
    sources |= check.sources(fingerprints)
    return short_hash(canonical_json(sources)) if sources else None


def _digest_in(wording: str) -> str | None:
    return json.loads(wording).get("digest") if '"digest"' in wording else None


def with_aliases(wording: str, aliases: Mapping[str, str]) -> str:
    """The wording that a stored one stands for."""
    alias = aliases.get(_digest_in(wording) or "") if aliases else None
    return wording if alias is None else canonical_json({**json.loads(wording), "digest": alias})


class PreparedTask(Protocol):
    @property
    def spec(self) -> TaskSpec: ...
    @property
    def rubric(self) -> Sequence[Criterion]: ...
    @property
    def blanks(self) -> Sequence[Verdict]: ...


def has_revised_own_checks(book: BookWriter, tasks: Collection[PreparedTask]) -> bool:
    """Whether one of trialbook's own checks has come to check something else since it gave a verdict here."""
    present = {blank.wording for task in tasks for blank in task.blanks}
    stored = {with_aliases(text, book.header.digest_aliases) for text in wordings_in(book.db) if text}
    return any(json.loads(text).get("python") in own_checks() for text in stored - present)


def remember_code(
    book: BookWriter, folder: Path, code: Mapping[str, str], tasks: Collection[PreparedTask]
) -> None:
    """Notes in the header what the suite's code is apart from its comments, so that those may change.

    `code` has the hash of each source file that the suite names. The caller saves the header.
    """
    header = book.header
    for name, digest in code.items():
        path, stored = folder / name, header.code.get(name, digest)
        if not name.endswith(".py") or file_digest(path) != digest:
            continue
        # Docstrings count here, because a tool's docstring is its description to the model.
        if syntax := source_digest(path.read_bytes(), keep_docstrings=True):
            header.code_syntax[digest] = syntax
            if stored not in header.code_syntax:
                then = _cosmetic_predecessor(path, header.git_commit, keep_docstrings=True)
                if then is not None and sha256(then).hexdigest() == stored:
                    header.code_syntax[stored] = syntax
    if stored_digests := {_digest_in(text) for text in wordings_in(book.db)} - {None, *header.digest_aliases}:
        present = {_digest_in(blank.wording) for task in tasks for blank in task.blanks}
        if unknown := stored_digests - present:
            header.digest_aliases |= _find_aliases(unknown, tasks, folder, code, header.git_commit)


def _find_aliases(
    stored: Collection[str | None],
    tasks: Iterable[PreparedTask],
    folder: Path,
    named_files: Mapping[str, str],
    commit: str | None,
) -> dict[str, str]:
    """For each stored digest that was made from the exact bytes of unchanged code, the present digest.

    Books from earlier releases hold such digests. One is recognised by computing it again, from the files as
    they are or as they were at the book's git commit, so an alias is never a guess.
    """
    present = Fingerprints(folder, named_files)
    earlier = [_ExactFingerprints(folder, named_files, at) for at in dict.fromkeys((None, commit))]
    aliases = {}
    for task, rubric in ((each.spec, each.rubric) for each in tasks):
        for spec, criterion in _with_specs(task, rubric):
            if criterion.check.runs_code and (
                digest := _digest(task, rubric, spec, criterion.check, present)
            ):
                for fingerprints in earlier:
                    if (exact := _digest(task, rubric, spec, criterion.check, fingerprints)) in stored:
                        aliases[exact or ""] = digest
    return {exact: digest for exact, digest in aliases.items() if exact != digest}


class _ExactFingerprints(Fingerprints):
    """Fingerprints in which every byte of Python source counts.

    With a commit, a file is taken as it was then, provided that only its comments or layout differ.
    """

    def __init__(self, folder: Path, named_files: Mapping[str, str], commit: str | None) -> None:
        super().__init__(folder, named_files)
        self._commit = commit
        self._contents: dict[Path, bytes | None] = {}

    def of_grader_script(self, name: str, file: FileSpec) -> str | None:
        then = self._committed(self.folder / file.copy_of) if file.copy_of else None
        return self.of_grader_file(file) if then is None else _file_digest(then)

    def of_argument(self, word: str, is_script: bool) -> str | None:
        exact = self.named_files.get(word)
        then = self._committed(self.folder / word) if exact and is_script else None
        return exact if then is None else sha256(then).hexdigest()

    def unwrapped(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return inspect.unwrap(function)  # type: ignore[no-any-return]

    def of_source(self, source: CodeType | type) -> str:
        file = inspect.getfile(source)
        if (then := self._committed(Path(file))) is not None:
            place, _ = find_definition(parse(Path(file).read_bytes()), source)
            if isinstance(place, int):
                lines = decode_source(then).removesuffix("\n").split("\n")
                rest = [f"{line}\n" for line in lines[first_line(definitions(parse(then))[place]) - 1 :]]
                return f"{''.join(inspect.getblock(rest))}{_file_digest(then)}"
        return f"{inspect.getsource(source)}{self.of_path(file)}"

    def _committed(self, path: Path) -> bytes | None:
        if path not in self._contents:
            self._contents[path] = _cosmetic_predecessor(path, self._commit)
        return self._contents[path]


def _cosmetic_predecessor(path: Path, commit: str | None, keep_docstrings: bool = False) -> bytes | None:
    """The Python file as it was at the commit. None unless it has had only cosmetic edits since."""
    # The commit comes from a book, so it must not be able to pass for an option of git.
    if commit and commit.isalnum():
        with suppress(OSError, subprocess.SubprocessError):
            then = subprocess.run(
                ["git", "cat-file", "blob", f"{commit}:./{path.name}"],
                cwd=path.parent,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=10,
                check=True,
            ).stdout
            now = path.read_bytes()
            digest = source_digest(then, keep_docstrings)
            same_start = b"#!" not in (then[:2], now[:2]) or then.split(b"\n")[0] == now.split(b"\n")[0]
            if digest and same_start and digest == source_digest(now, keep_docstrings):
                return then
    return None


def _file_digest(content: bytes) -> str:
    """What `tree_digest` gives for a file with this content."""
    return short_hash(canonical_json({".": sha256(content).hexdigest()}))
