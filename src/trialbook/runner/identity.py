"""What a book records of its suite, so that a resumed run can tell whether it is the same one."""

import hashlib
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trialbook.grading.identity import tree_digest
from trialbook.suite.loading import Suite

# These change how fast a run goes or how it is described, and not what any trial is.
_FREE_SETTINGS = ("name", "concurrency", "about", "scheme")


@dataclass(frozen=True, slots=True)
class Identity:
    settings: dict[str, Any]
    systems: list[dict[str, Any]]
    tasks: list[dict[str, Any]]
    digests: dict[str, str]
    #: A hash of each file or folder that tasks copy to the agent.
    given_files: dict[str, str]


def identify(suite: Suite) -> Identity:
    """From the suite's values, so comments and layout may change."""
    settings = suite.spec.model_dump(exclude_unset=True, exclude_none=True)
    systems, tasks = settings.pop("systems"), settings.pop("tasks")
    named = {name: tree_digest(suite.folder / name) for name in _named_files(suite)}
    parts = {
        "tasks": tasks,
        "systems": _without_access(systems),
        "task files": named,
        **{name: _without_access(value) for name, value in settings.items() if name not in _FREE_SETTINGS},
        # A judge's URL and limits are the fix for its failures, and the run must then go on.
        "judges": sorted([judge.called, judge.model, judge.effort or ""] for judge in suite.spec.judges),
    }
    digests = {
        name: hashlib.sha256(json.dumps(part, sort_keys=True).encode()).hexdigest()
        for name, part in parts.items()
    }
    given = {
        f.copy_of: named[f.copy_of] for task in suite.spec.tasks for f in task.files.values() if f.copy_of
    }
    return Identity(settings, systems, tasks, digests, given)


def _without_access(value: Any) -> Any:
    """These keys are the fix for a 401 or for 429s, and the run must then go on."""
    if isinstance(value, list):
        return [_without_access(item) for item in value]
    if isinstance(value, dict):
        return {
            k: _without_access(v) for k, v in value.items() if k not in ("key_env", "requests_per_minute")
        }
    return value


def _named_files(suite: Suite) -> set[str]:
    files = (
        file for task in suite.spec.tasks for file in (*task.files.values(), *task.grader_files.values())
    )
    names = {file.copy_of for file in files if file.copy_of}
    names |= {
        c.json_schema for task in suite.spec.tasks for c in task.criteria if isinstance(c.json_schema, str)
    }
    return names


def git_state(folder: Path) -> tuple[str | None, bool | None]:
    """The commit, and whether tracked files in the folder differ from it. Unknown outside a repository."""
    command = [
        "git",
        "--no-optional-locks",
        "status",
        "--porcelain=v2",
        "--branch",
        "--untracked-files=no",
        ".",
    ]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=10, stdin=subprocess.DEVNULL)
    except (OSError, subprocess.TimeoutExpired):
        return None, None
    lines = done.stdout.decode(errors="replace").splitlines()
    commit = next((line.split()[-1] for line in lines if line.startswith("# branch.oid")), "(initial)")
    if done.returncode or commit == "(initial)":
        return None, None
    return commit, any(not line.startswith("#") for line in lines)
