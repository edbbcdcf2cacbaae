"""The files that give a suite's answers away."""

import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from trialbook.isolation.sandbox.needs import is_script
from trialbook.suite.code import is_work_file
from trialbook.suite.loading import Suite
from trialbook.suite.values import reference_name


def private_in(folder: Path) -> list[Path]:
    """What a working copy holds beside its code: books, keys, and a history with the suite in it."""
    return [folder / "runs", folder / ".git", *filter(os.path.isfile, folder.glob(".env*"))]


def graders_of(suite: Suite) -> set[Path]:
    """Of every task, also of those that this run leaves out."""
    names: set[str] = set()
    paths: set[Path] = set()
    functions = [suite.spec.setup, suite.spec.teardown]
    for task in suite.spec.tasks:
        paths.update(suite.folder / file.copy_of for file in task.grader_files.values() if file.copy_of)
        for criterion in task.criteria:
            functions.append(criterion.python)
            if isinstance(criterion.json_schema, str):
                names.add(criterion.json_schema)
            names.update(word for word in criterion.command or () if not is_work_file(word, task.files))
    paths.update(suite.folder / name for name in names if _is_the_suites(name, suite))
    for module in {_module_of(function) for function in functions if function}:
        paths.update(_sources(module, suite.folder))
    return paths | {path.with_name("__pycache__") for path in paths if path.suffix == ".py"}


def _is_the_suites(name: str, suite: Suite) -> bool:
    """A check's interpreter or test runner is no secret, and the agent may need it too."""
    path = suite.folder / name
    if not os.path.isfile(path) or path.parent.name in ("bin", ".bin", "shims"):  # noqa: PTH113
        return False
    return path.is_relative_to(suite.folder) or is_script(path)


def _module_of(function: str | Callable[..., Any]) -> str:
    return reference_name(function).partition(":")[0].removesuffix(".py").removeprefix("./").replace("/", ".")


def _sources(module: str, folder: Path) -> Iterator[Path]:
    beside = folder.joinpath(*module.split("."))
    loaded = getattr(sys.modules.get(module), "__file__", None)
    for path in (beside.with_suffix(".py"), beside / "__init__.py", *([Path(loaded)] if loaded else [])):
        # Hiding a part of the standard library would only break the agent's Python.
        if path.is_file() and module.partition(".")[0] not in sys.stdlib_module_names:
            yield path
