"""Gathers a suite's tasks: those written in it, and those of the task files and data sets that it names."""

import bisect
import glob
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.suite.mistakes import Place
from trialbook.suite.task_file import TaskFile
from trialbook.tables.rows import Rows

_TEMPLATE = r"\{\{ *[A-Za-z_][^{}]*\}\}"


@dataclass(slots=True)
class TaskPlaces:
    """Finds `file:line` for a place in a suite whose `tasks` have become one list. It keeps no rows alive."""

    in_suite: Callable[[Place], str]
    #: The position of each part's first task. A part is a task's place in the suite, or a file and its lines.
    starts: list[int] = field(default_factory=list)
    parts: list[int | tuple[Path, Rows, list[int]]] = field(default_factory=list)

    def __call__(self, place: Place) -> str:
        match place:
            case ("tasks", int(at), *rest) if self.parts:
                index = bisect.bisect_right(self.starts, at) - 1
                if isinstance(part := self.parts[index], int):
                    return self.in_suite(("tasks", part, *rest))
                path, read, lines = part
                return read.place(path, lines[at - self.starts[index]])
        return self.in_suite(place)


def names_files(tasks: Any) -> bool:
    return _is_source(tasks) or (isinstance(tasks, list | tuple) and any(map(_is_source, tasks)))


def _is_source(value: Any) -> bool:
    return isinstance(value, str | PathLike) or (isinstance(value, dict) and "from" in value)


class TaskSources:
    def __init__(
        self, folder: Path, where: Callable[[Place], str], encoding: str | None, keep_others: bool
    ) -> None:
        self._folder, self._encoding, self._keep_others = folder, encoding, keep_others
        self._rows_so_far = 0
        self.tasks: list[Any] = []
        self.files: list[Path] = []
        self.notices: list[Notice] = []
        self.where = TaskPlaces(where)

    def gather(self, tasks: Any) -> None:
        if _is_source(tasks):
            self._add_source(tasks, ("tasks",))
            return
        for at, item in enumerate(tasks):
            if _is_source(item):
                self._add_source(item, ("tasks", at))
            else:
                self._add([item], at)

    def refuse_templates_in(self, criteria: Any) -> None:
        """Taken literally, a template in the suite's criteria would make a check that says nothing."""
        if isinstance(criteria, list):  # A judge's prompt is filled in from the trial.
            criteria = [{**each, "prompt": None} if isinstance(each, dict) else each for each in criteria]
        if self._rows_so_far and (found := re.search(_TEMPLATE, str(criteria))):
            raise TrialbookError(
                f"{self.where(('criteria',))}: {found[0]} is not filled in here, because these criteria are "
                "the same for every task. Move that criterion under `tasks`, beside `from`."
            )

    def refuse_template_as(self, reference: Any) -> None:
        if self._rows_so_far and (found := re.search(_TEMPLATE, str(reference))):
            raise TrialbookError(
                f"{self.where(('reference',))}: {found[0]} is not filled in here, because this reference is "
                "the same for every task. Move it under `tasks`, beside `from`."
            )

    def _add(self, tasks: Sequence[Any], part: int | tuple[Path, Rows, list[int]]) -> None:
        self.where.starts.append(len(self.tasks))
        self.where.parts.append(part)
        self.tasks += tasks

    def _add_source(self, source: Any, place: Place) -> None:
        keys = dict(source) if isinstance(source, Mapping) else {"from": source}
        paths = list(dict.fromkeys(self._paths(keys.pop("from"), self.where.in_suite((*place, "from")))))
        data_set = None
        if keys:
            from trialbook.suite.data_set import DataSet  # Other suites need no Jinja.

            data_set = DataSet(keys, lambda inner: self.where.in_suite((*place, *inner)))
        for path in paths:
            if data_set:
                read = data_set.read(path, self._encoding, self._rows_so_far + 1)
                self._rows_so_far += len(read.rows)
            else:
                read = TaskFile(path, self._encoding, self._keep_others).read
            lines = [line for line, _ in read.rows]
            self._add([task for _, task in read.rows], (path, Rows([], kind=read.kind), lines))
            self.files.append(path)
            self.notices += read.notices

    def _paths(self, given: Any, where: str) -> Iterator[Path]:
        names = given if isinstance(given, list | tuple) else [given]
        if not names or not all(isinstance(name, str | PathLike) for name in names):
            raise TrialbookError(f"{where}: `from` takes a path, a glob, or a list of them.")
        for name in names:
            path = self._folder / Path(name).expanduser()
            if path.is_file():
                yield path
                continue
            matches = glob.glob(str(Path(name).expanduser()), root_dir=self._folder, recursive=True)  # noqa: PTH207
            if not (found := sorted(filter(Path.is_file, (self._folder / match for match in matches)))):
                fix = "Its path starts from the suite's folder."
                if path.is_dir():
                    fix = f"That is a folder. Name its files with a glob, such as {Path(name, '*.parquet')}."
                elif "://" in str(name):
                    fix = "trialbook downloads nothing, so save the file beside the suite first."
                raise TrialbookError(f"{where}: there is no task file {path}. {fix}")
            yield from found
