"""Chooses a run's book: a new one, or the one to resume."""

import itertools
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from trialbook.book.layout import Header
from trialbook.book.reading import read_header
from trialbook.book.writing import Contents
from trialbook.records.errors import TrialbookError
from trialbook.records.secrets import Scrubber
from trialbook.records.version import __version__
from trialbook.runner.executors.base import Facts
from trialbook.runner.identity import Identity, git_state
from trialbook.runner.resume import refuse_later_formats
from trialbook.runner.selection import Pair, Selection
from trialbook.suite.loading import Suite

RUNS = Path("runs")


def new_path(name: str) -> Path:
    slug = re.sub(r"[^\w-]+", "-", name).strip("-")[:60] or "suite"
    stem = f"{slug}-{time.strftime('%Y%m%d-%H%M%S')}"
    paths = (RUNS / (f"{stem}.db" if count == 1 else f"{stem}-{count}.db") for count in itertools.count(1))
    return next(path for path in paths if not path.exists())


def books_of(name: str) -> list[Path]:
    """The suite's books under `runs/`, the latest first."""
    started = {}
    for path in RUNS.glob("*.db"):
        with suppress(TrialbookError):
            header = read_header(path)
            if header.name == name:
                started[path] = header.started
    return sorted(started, key=started.__getitem__, reverse=True)


def latest_path(name: str) -> Path:
    refuse_later_formats(RUNS)
    if not (books := books_of(name)):
        raise TrialbookError(
            f"--resume: {RUNS}/ holds no book of '{name}'. Name one with --book, or run without --resume."
        )
    return books[0]


def new_contents(
    suite: Suite,
    identity: Identity,
    facts: Facts,
    scrubber: Scrubber,
    selection: Selection,
    pairs: list[Pair],
) -> Contents:
    def scrubbed(spec: dict[str, object], name: str) -> dict[str, object]:
        return {**scrubber.json(spec), name: spec[name]}

    commit, dirty = git_state(suite.folder)
    header = Header(
        id=uuid.uuid4().hex,
        name=suite.name,
        started=time.time(),
        trialbook_version=__version__,
        settings=scrubber.json(identity.settings),
        digests=identity.digests,
        trials=selection.trials or suite.spec.trials,
        selection=selection.stated(),
        code=facts.code,
        given_files=identity.given_files,
        panel=[judge.called for judge in suite.spec.judges],
        git_commit=commit,
        git_dirty=dirty,
        notices={notice.code: notice.message for notice in selection.notices(suite.spec, pairs)},
    )
    systems = (scrubbed(system, "name") for system in _systems_as_run(identity, facts))
    return Contents(header, systems, (scrubbed(task, "id") for task in identity.tasks), pairs)


def _systems_as_run(identity: Identity, facts: Facts) -> Iterator[dict[str, object]]:
    specs = {system["name"]: system for system in identity.systems}
    for name, system in facts.systems.items():
        yield {**specs[system.spec_name], "name": name, **system.found}
    # Those that were not chosen are still part of the suite.
    yield from (spec for name, spec in specs.items() if name not in facts.systems)


def check_same_run(path: Path, header: Header, identity: Identity, selection: Selection) -> None:
    now, then = identity.digests, header.digests
    if changed := sorted(part for part in now.keys() | then.keys() if now.get(part) != then.get(part)):
        raise TrialbookError(
            f"{path}: the suite has changed since this run began ({', '.join(changed)}), and one book "
            "must not mix two suites. Undo the change, or start a new run without --resume."
        )
    began_with = {"trials": header.trials, **header.selection}
    for name, value in selection.stated().items():
        if began_with.get(name) != value:
            flag = f"--{name.replace('_', '-')}"
            raise TrialbookError(
                f"{path}: this run did not begin with that {flag}, and it keeps its selection. Drop {flag}."
            )


def note_changed_code(header: Header, facts: Facts) -> None:
    """Allowed, since mending a grader is what `--retry-errors` is for, but every later reader is told."""
    if changed := sorted(
        name for name, digest in facts.code.items() if header.code.get(name, digest) != digest
    ):
        header.notices["code-changed"] = (
            f"{', '.join(changed)} changed before the run of '{header.name}' was resumed, so its trials come "
            "from two versions of that code."
        )
