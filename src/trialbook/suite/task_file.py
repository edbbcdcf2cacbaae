"""Reads tasks from a table whose columns are a task's keys, one a row."""

import difflib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Notice
from trialbook.records.trial import RESERVED_COLUMNS
from trialbook.suite.criteria import CHECK_KEYS, ORDINARY_WORDS
from trialbook.suite.tasks import TaskSpec
from trialbook.tables.rows import Rows, read_rows

#: Beside a `prompt` of plain text these are columns for `--by`, so that older files keep their meaning.
_WITH_MESSAGES = frozenset({"attachments", "system_prompt"})
#: A column `reference` is one for `--by` too, for the same reason. `run --validate` finds it there.
_KEYS = frozenset(TaskSpec.model_fields) - {"prompt_messages", "reference", *_WITH_MESSAGES}
NUMBERS = ("weight", "timeout", "grader_timeout", "bound")
_LISTS = ("tags", "tools", "attachments")
_ASKING = ("prompt", "question", "problem", "input", "instruction", "query", "text")
_ANSWERING = ("expect", "answer", "target", "expected", "output", "label", "solution")
_MESSAGES = re.compile(r'\s*\[\s*\{\s*"(role|content)"\s*:')
_LIST_OF_MAPPINGS = re.compile(r"\s*\[\s*[{\]]")
_NESTED = ("criteria", "context", "files", "grader_files", "user", "hints", "columns", "data", *_LISTS)


class TaskFile:
    def __init__(self, path: Path, encoding: str | None = None, keep_others: bool = True) -> None:
        """Without `keep_others`, columns that are no key of a task are left out, as they may be private."""
        self.path, self._keep_others = path, keep_others
        #: The file's rows, which become its tasks.
        self.read = read = read_rows(path, _KEYS, encoding)
        if not read.rows:
            raise TrialbookError(f"{path}: there are no tasks. Add rows with id, prompt and expect.")
        self.notices = read.notices
        # `messages` is the usual name in chat data sets. Beside a `prompt` it is a column like any other.
        self._has_messages = not any("prompt" in cells for _, cells in read.rows)
        for _, cells in read.rows if self._has_messages else ():
            if "messages" in cells:
                cells["prompt"] = cells.pop("messages")
        rich = self._has_messages or any(isinstance(cells.get("prompt"), list) for _, cells in read.rows)
        self._keys = _KEYS | _WITH_MESSAGES if rich else _KEYS
        self._others = self._other_columns(read.rows)
        read_numbers(read, str(path), NUMBERS)
        read.rows = [(line, self._task(line, cells)) for line, cells in read.rows]
        if any(
            isinstance(text := task.get("prompt"), str) and _MESSAGES.match(text) for _, task in read.rows
        ):
            message = Message(
                "{path}: a prompt looks like a list of messages, but is given to the agent as text. Rename "
                "the column to 'messages' to have it read as messages.",
                path=str(path),
            )
            self.notices.append(Notice("messages-as-text", message))

    def _other_columns(self, rows: list[tuple[int, dict[str, Any]]]) -> list[str]:
        """Columns such as `difficulty` are kept for `--by`. One that looks like a typo is refused."""
        first_lines: dict[str, int] = {}
        for line, cells in rows:
            for name in cells:
                first_lines.setdefault(name, line)
        others = [name for name in first_lines if name not in self._keys]
        if missing := [name for name in ("id", "prompt") if name not in first_lines]:
            if missing[0] in self.read.columns:
                raise TrialbookError(f"{self.path}: the column '{missing[0]}' is empty. Fill it in.")
            raise TrialbookError(
                f"{self.path}:1: there is no column '{missing[0]}', only {', '.join(first_lines)}. "
                "A task needs id, prompt, and expect or criteria: rename a column or add one. "
                "Or leave the file as it is, and say in the suite what its columns mean:\n"
                + self._example(rows)
            )
        for name in others:
            if fix := _fix_for(name, self._keys):
                raise TrialbookError(
                    f"{self.read.place(self.path, first_lines[name])}: unknown column '{name}'. {fix}"
                )
        if others and not self._keep_others:
            message = Message(
                "{path}: left out, because the book keeps no content: {columns}. To keep one for --by, put "
                "it under `columns`.",
                path=str(self.path),
                columns=", ".join(others),
            )
            self.notices.append(Notice("other-columns", message))
        elif others:
            message = Message(
                "{path}: kept for --by, and not used in running or grading: {columns}.",
                path=str(self.path),
                columns=", ".join(others),
            )
            self.notices.append(Notice("other-columns", message))
        if unused := [name for name in others if name in (*_WITH_MESSAGES, "messages")]:
            message = Message(
                "{path}: the agent is not given {columns}. To give it `system_prompt` and `attachments`, or "
                "a list of messages, have a column `messages` in place of `prompt`. It may hold plain text.",
                path=str(self.path),
                columns=", ".join(unused),
            )
            self.notices.append(Notice("columns-not-given", message))
        return others

    def _example(self, rows: list[tuple[int, dict[str, Any]]]) -> str:
        """The suite's `tasks` for this file. The columns are a guess, which is only ever shown."""
        columns = list(rows[0][1]) or ["column"]
        prompt = next((name for name in _ASKING if name in columns), columns[0])
        expect = next((name for name in _ANSWERING if name in columns), columns[-1])
        lines = (f"from: {self.path.name}", f'prompt: "{{{{ {prompt} }}}}"', f'expect: "{{{{ {expect} }}}}"')
        return "\n    ".join(["  tasks:", *lines])

    def _task(self, line: int, cells: dict[str, Any]) -> dict[str, Any]:
        task: dict[str, Any] = {}
        others: dict[str, str] = {}
        for name, cell in cells.items():
            if cell is None:
                continue
            try:
                if name in self._others:
                    others[name] = cell if isinstance(cell, str) else json.dumps(cell)
                elif name == "prompt" and self._has_messages and isinstance(cell, str):
                    task[name] = _json(cell) if _LIST_OF_MAPPINGS.match(cell) else cell
                else:
                    task[name] = cell_value(name, cell) if isinstance(cell, str) else cell
            except (ValueError, RecursionError) as error:
                raise TrialbookError(f"{self.read.place(self.path, line)}: {name}: {error}") from error
        if others and self._keep_others and isinstance(task.setdefault("columns", {}), dict):
            task["columns"].update(others)
        return task


def read_numbers(read: Rows, name: str, keys: Iterable[str]) -> None:
    """Replaces the text under these keys by numbers. All of them together show the decimal mark."""
    texts = {
        key: column
        for key in keys
        if any(column := [cell if isinstance(cell := row.get(key), str) else None for _, row in read.rows])
    }
    if not texts:
        return
    import polars as pl

    from trialbook.tables.sheet import Sheet

    lines = None if read.has_no_lines else pl.Series([line for line, _ in read.rows])
    kind: Any = read.kind if read.kind in ("csv", "workbook") else "data"
    sheet = Sheet(name, pl.DataFrame(texts, dict.fromkeys(texts, pl.String)), lines, list(texts), kind)
    for key, column in texts.items():
        numbers = sheet.numbers(key, timed=key.endswith("timeout"))
        for (_, row), text, number in zip(read.rows, column, numbers, strict=True):
            if text is not None:
                row[key] = number


def _fix_for(name: str, keys: frozenset[str]) -> str | None:
    if name in CHECK_KEYS and name not in ORDINARY_WORDS:
        return f'A check goes in the criteria column, as JSON: [{{"{name}": ...}}]'
    if close := difflib.get_close_matches(name, sorted(keys), n=1, cutoff=0.8):
        return f"Did you mean '{close[0]}'? To keep it for --by, give it a less similar name."
    if name in RESERVED_COLUMNS:
        return "The trial table has a column of that name, so rename it."
    return None


def _json(cell: str) -> Any:
    try:
        return json.loads(cell)
    except ValueError as error:
        raise ValueError(f"this cell must hold JSON ({error}).") from error


def cell_value(name: str, cell: str) -> Any:
    if name not in _NESTED:
        return cell
    if cell.lstrip().startswith(("[", "{")) or name not in ("data", "hints", *_LISTS):
        return _json(cell)
    if name in _LISTS:
        return [part.strip() for part in re.split(r"[,;|]", cell) if part.strip()]
    return [cell] if name == "hints" else cell
