"""Starts a book so that it can be resumed, finds it again, and checks that the run is still the same."""

import hashlib
import itertools
import json
import re
import subprocess
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trialbook.book.database import Header
from trialbook.book.reading import read_finished, read_header, read_plan, read_planned_tasks
from trialbook.book.schema import FORMAT_VERSION
from trialbook.book.writing import Contents
from trialbook.grading.fingerprints import tree_digest
from trialbook.isolation.sandbox.environment import Environments
from trialbook.records.book_files import is_book
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Notice
from trialbook.records.secrets import Scrubber
from trialbook.records.version import __version__
from trialbook.runner import imported_code
from trialbook.runner.executors.base import Facts
from trialbook.runner.options import RunOptions, flag_name
from trialbook.runner.selection import Pair
from trialbook.suite.endpoints import VENDORS
from trialbook.suite.loading import Suite
from trialbook.suite.vendors import vendor_at

RUNS = Path("runs")

#: These keys of a suite change how fast a run goes or how it is described, but not what any trial is.
_FREE_SETTINGS = ("name", "concurrency", "about", "scheme")
#: Changing these keys is the fix for a 401 or for 429s, so a run must be able to resume after it.
_ACCESS_KEYS = ("key_env", "requests_per_minute")


@dataclass(frozen=True, slots=True)
class Identity:
    """What a book records of its suite."""

    settings: dict[str, Any]
    systems: list[dict[str, Any]]
    tasks: list[dict[str, Any]]
    #: A hash of each part of the suite that a resumed run must find unchanged.
    digests: dict[str, str]
    #: A hash of each file or folder that tasks copy to the agent or attach to a prompt.
    given_files: dict[str, str]


def identify(suite: Suite) -> Identity:
    """The identity comes from the suite's values, so its file's comments and layout may change."""
    settings = suite.spec.model_dump(exclude_unset=True, exclude_none=True)
    systems, tasks = settings.pop("systems"), settings.pop("tasks")
    named = {name: tree_digest(suite.folder / name) for name in _named_files(suite)}
    parts = {
        "tasks": tasks,
        "systems": _without_access(systems),
        "task files": named,
        **{name: _without_access(value) for name, value in settings.items() if name not in _FREE_SETTINGS},
        # A judge's URL and limits are left out, because changing them is the fix for its failures.
        "judges": sorted([judge.called, judge.model, judge.effort or ""] for judge in suite.spec.judges),
    }
    digests = {name: _digest(part) for name, part in parts.items()}
    given = {
        f.copy_of: named[f.copy_of] for task in suite.spec.tasks for f in task.files.values() if f.copy_of
    }
    given |= {name: named[name] for task in suite.spec.tasks for name in task.attached_files()}
    return Identity(settings, systems, tasks, digests, given)


def _digest(part: Any) -> str:
    return hashlib.sha256(json.dumps(part, sort_keys=True).encode()).hexdigest()


def _with_float_numbers(task: dict[str, Any]) -> dict[str, Any]:
    """Books of earlier releases hold every wanted number as a float, however long it is."""
    criteria = [c | {"number": float(c["number"])} if "number" in c else c for c in task.get("criteria", ())]
    return task | {"criteria": criteria} if criteria else task


def _without_access(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_access(item) for item in value]
    if isinstance(value, dict):
        # Books hold an HTTP agent's `key_header` in their digests, so only an endpoint's is left out.
        free = _ACCESS_KEYS if value.keys().isdisjoint(VENDORS) else (*_ACCESS_KEYS, "key_header")
        return {key: _without_access(item) for key, item in value.items() if key not in free}
    return value


def _named_files(suite: Suite) -> set[str]:
    files = (
        file for task in suite.spec.tasks for file in (*task.files.values(), *task.grader_files.values())
    )
    names = {file.copy_of for file in files if file.copy_of}
    names |= {name for task in suite.spec.tasks for c in task.criteria for name in c.new_check().suite_files}
    return names | {name for task in suite.spec.tasks for name in task.attached_files()}


def new_path(name: str, folder: Path = RUNS) -> Path:
    """An unused path under `runs/` for a book of this suite."""
    slug = re.sub(r"[^\w-]+", "-", name).strip("-")[:60] or "suite"
    stem = f"{slug}-{time.strftime('%Y%m%d-%H%M%S')}"
    paths = (folder / (f"{stem}.db" if count == 1 else f"{stem}-{count}.db") for count in itertools.count(1))
    return next(path for path in paths if not path.exists())


def new_contents(
    suite: Suite, options: RunOptions, identity: Identity, pairs: list[Pair], facts: Facts, scrubber: Scrubber
) -> Contents:
    """What a new book holds before its first trial."""

    def scrubbed(spec: dict[str, object], name: str) -> dict[str, object]:
        return {**scrubber.json(spec), name: spec[name]}

    commit, dirty = _git_state(suite.folder)
    header = Header(
        id=uuid.uuid4().hex,
        name=suite.name,
        started=time.time(),
        trialbook_version=__version__,
        settings=scrubber.json(identity.settings),
        digests=identity.digests,
        trials=options.trials or suite.spec.trials,
        selection=options.selection,
        code=facts.code,
        notes_unseen=True,
        vendor_defaults=True,
        given_files=identity.given_files,
        panel=[judge.called for judge in suite.spec.judges],
        git_commit=commit,
        git_dirty=dirty,
    )
    systems = (scrubbed(system, "name") for system in _systems_as_run(identity, facts))
    return Contents(header, systems, (scrubbed(task, "id") for task in identity.tasks), pairs)


def _systems_as_run(identity: Identity, facts: Facts) -> Iterator[dict[str, object]]:
    specs = {system["name"]: system for system in identity.systems}
    for name, system in facts.systems.items():
        yield {**specs[system.spec_name], "name": name, **system.found}
    # The systems that were not selected are still part of the suite.
    yield from (spec for name, spec in specs.items() if name not in facts.systems)


def _git_state(folder: Path) -> tuple[str | None, bool | None]:
    """The commit, and whether the folder's tracked files differ from it. Both are None outside git."""
    status = ["status", "--porcelain=v2", "--branch", "--untracked-files=no", "."]
    command = ["git", "--no-optional-locks", *status]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=10, stdin=subprocess.DEVNULL)
    except (OSError, subprocess.TimeoutExpired):
        return None, None
    lines = done.stdout.decode(errors="replace").splitlines()
    commit = next((line.split()[-1] for line in lines if line.startswith("# branch.oid")), "(initial)")
    if done.returncode or commit == "(initial)":
        return None, None
    return commit, any(not line.startswith("#") for line in lines)


def books_of(name: str, folder: Path = RUNS) -> list[Path]:
    """The suite's books under `runs/`, the latest first."""
    started = {}
    for path in folder.glob("*.db"):
        with suppress(TrialbookError):
            header = read_header(path)
            if header.name == name:
                started[path] = header.started
    return sorted(started, key=started.__getitem__, reverse=True)


def latest_path(name: str, folder: Path = RUNS) -> Path:
    """The book that `--resume` takes if none is named."""
    _refuse_later_formats(folder)
    if not (books := books_of(name, folder)):
        raise TrialbookError(
            f"--resume: {folder}/ holds no book of '{name}'. Name one with --book, or run without --resume."
        )
    return books[0]


def _refuse_later_formats(folder: Path) -> None:
    """A book that this version cannot read may be the latest, and no older one must be resumed instead."""
    for book in sorted(folder.glob("*.db")):
        with suppress(OSError), book.open("rb") as file:
            head = file.read(100)
            if is_book(head) and int.from_bytes(head[60:64], "big") > FORMAT_VERSION:
                read_header(book)  # This raises the error that names the format.


def missing_book_notice(book: Path, name: str) -> Notice:
    """A run that was killed as it started has left no book, so resuming it means starting it.

    A misspelt `--book` looks the same, and would run every trial again. So this raises if the same folder
    holds an unfinished book of the suite.
    """
    for other in sorted(book.parent.glob("*.db")):
        if _is_unfinished(other, name):
            raise TrialbookError(
                f"{book}: there is no such book, but {other} is an unfinished run of '{name}'. "
                "Name that one, or start a new run without --resume."
            )
    message = Message("There was no {book} to resume, so the run starts from the beginning.", book=str(book))
    return Notice("new-book", message)


def _is_unfinished(book: Path, name: str) -> bool:
    with suppress(TrialbookError):
        header = read_header(book)
        return header.name == name and len(read_finished(book)) < header.trials * len(read_plan(book))
    return False


def check_same_run(path: Path, header: Header, suite: Suite, identity: Identity, options: RunOptions) -> None:
    """Raises unless the suite and the selection are those that the book began with."""
    now, then = identity.digests, header.digests
    # A task that could not run is stored without its prompt, and a later version may have learnt to read it.
    if isinstance(suite.spec.setup, Environments) and _has_planned_tasks(path, identity):
        now = {**now, "tasks": then["tasks"]}
    if now["tasks"] != then.get("tasks"):
        now = now | {"tasks": _digest(list(map(_with_float_numbers, identity.tasks)))}
    if changed := sorted(part for part in now.keys() | then.keys() if now.get(part) != then.get(part)):
        raise TrialbookError(
            f"{path}: the suite has changed since this run began ({', '.join(changed)}), and one book "
            "must not mix two suites. Undo the change, or start a new run without --resume."
        )
    began_with = {"trials": header.trials, **header.selection}
    for name, value in options.selection.items():
        if began_with.get(name) != value:
            flag = flag_name(name)
            raise TrialbookError(
                f"{path}: this run did not begin with that {flag}, and it keeps its selection. Drop {flag}."
            )


def _has_planned_tasks(path: Path, identity: Identity) -> bool:
    tasks, scrubber = {task["id"]: task for task in identity.tasks}, Scrubber()
    return all(
        {**scrubber.json(tasks.get(name, {})), "id": name} == stored
        for name, stored in read_planned_tasks(path).items()
    )


def note_changed_defaults(header: Header, suite: Suite) -> None:
    """A book from before the vendors' defaults still resumes, and later readers are warned."""
    names = [
        system.name
        for system in suite.spec.systems
        if (own := system.agent.own_endpoint)
        and not own.api
        and vendor_at(own.url) in ("openai", "anthropic")
    ]
    if names and not header.vendor_defaults:
        header.notices["defaults-changed"] = Message(
            "The run of '{run}' began under an earlier version of trialbook, which used neither OpenAI's "
            "Responses API nor Anthropic's prompt cache by default. The later trials of {systems} may differ "
            "from the earlier ones in cost and in result.",
            run=header.name,
            systems=", ".join(names),
        )


def note_revised_checks(header: Header) -> None:
    header.notices["checks-revised"] = Message(
        "The run of '{run}' began under an earlier version of trialbook, and some of the suite's built-in "
        "checks have been corrected since. Its earlier and later trials are not graded alike.",
        run=header.name,
    )


def note_changed_code(header: Header, facts: Facts, folder: Path) -> None:
    """Changed code may resume, because a mended grader needs `--retry-errors`. Later readers are warned."""
    syntax = header.code_syntax
    pairs = ((name, header.code.get(name, digest), digest) for name, digest in facts.code.items())
    named = (name for name, then, now in pairs if syntax.get(then, then) != syntax.get(now, now))
    if changed := sorted({*named, *imported_code.edited(header, folder)}):
        header.notices["code-changed"] = Message(
            "{files} changed before the run of '{run}' was resumed, so its trials come from two versions of "
            "that code.",
            files=", ".join(changed),
            run=header.name,
        )
