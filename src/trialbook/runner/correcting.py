"""Makes a corrected suite the book's own, and finds whatever in it the book's trials cannot answer to."""

import json
from dataclasses import dataclass
from typing import Any

from trialbook.book.writing import BookWriter
from trialbook.grading.identity import Wordings
from trialbook.grading.rubric import build_rubric
from trialbook.isolation.sandbox.sandbox import Sandbox
from trialbook.models.upstream import ModelPool
from trialbook.records.secrets import Scrubber
from trialbook.runner.context import ReadyTask
from trialbook.runner.judges import check_judged
from trialbook.runner.resume import Identity, identify
from trialbook.suite.code import SuiteCode
from trialbook.suite.loading import Suite
from trialbook.suite.mistakes import Mistakes
from trialbook.suite.tasks import sources_of

#: A task's keys that say how it is graded or counted. The agent met all the others.
_RUBRIC = {
    "expect",
    "criteria",
    "grader_files",
    "bound",
    "domain",
    "split",
    "weight",
    "cluster",
    "tags",
    "columns",
}


@dataclass(frozen=True, slots=True)
class Correction:
    """A corrected suite that has passed every check, and has touched nothing yet."""

    suite: Suite
    identity: Identity
    tasks: dict[str, ReadyTask]
    code: SuiteCode
    sandbox: Sandbox

    def adopt(self, book: BookWriter, scrubber: Scrubber) -> None:
        """After this, `run --resume` goes on with the corrected suite, and refuses the old one."""
        header, identity = book.header, self.identity
        header.panel = [judge.called for judge in self.suite.spec.judges]
        header.settings["judges"] = scrubber.json(identity.settings.get("judges", []))
        header.digests |= {part: identity.digests[part] for part in ("tasks", "task files", "judges")}
        tasks = (task for task in identity.tasks if task["id"] in self.tasks)
        book.correct_tasks({**scrubber.json(task), "id": task["id"]} for task in tasks)


def prepare_correction(book: BookWriter, suite: Suite, pool: ModelPool, scrubber: Scrubber) -> Correction:
    spec, identity, mistakes = suite.spec, identify(suite), Mistakes(suite.where)
    code = SuiteCode(suite.folder)
    sandbox = Sandbox(spec.sandbox, suite.folder, suite=suite, key_variables=pool.key_variables)
    stored = dict(book.db.execute("SELECT id, spec FROM tasks WHERE id IN (SELECT task FROM plan)"))
    if absent := sorted(stored.keys() - {task.id for task in spec.tasks}):
        mistakes.add(
            ("tasks",), f"{book.path} has the task '{absent[0]}', and this suite lacks it. Put it back."
        )
    rubrics = {}
    for at, task in enumerate(spec.tasks):
        if task.id in stored:
            now = {**scrubber.json(identity.tasks[at]), "id": task.id}
            if changed := _changed_for_agent(json.loads(stored[task.id]), now, book, identity):
                mistakes.add(
                    ("tasks", at),
                    f"task '{task.id}' has other `{changed}` than its agents met, so the book's trials are "
                    "no attempts at it. Undo that change, or start a new run.",
                )
            check_judged(spec, at, mistakes)
            rubrics[task.id] = task, build_rubric(task, code, sandbox, mistakes, ("tasks", at))
    mistakes.raise_any()
    sandbox.hide_book(book.path)
    wordings = Wordings(code, [judge.called for judge in spec.judges])
    tasks = {
        name: ReadyTask(
            task,
            rubric,
            task.timeout or spec.timeout,
            {},
            sources_of(task.files, suite.folder),
            sources_of(task.grader_files, suite.folder),
            wordings.blanks(task, rubric),
        )
        for name, (task, rubric) in rubrics.items()
    }
    return Correction(suite, identity, tasks, code, sandbox)


def _changed_for_agent(
    then: dict[str, Any], now: dict[str, Any], book: BookWriter, suite: Identity
) -> str | None:
    # A task's `data` reaches the agent through set-up and tools.
    free = _RUBRIC if book.header.settings.keys() & {"setup", "tools"} else {*_RUBRIC, "data"}
    if keys := sorted(key for key in (then.keys() | now.keys()) - free if then.get(key) != now.get(key)):
        return keys[0]
    copied = (file.get("copy_of") for file in now.get("files", {}).values())
    same = all(book.header.given_files.get(name) == suite.given_files.get(name) for name in copied)
    return None if same else "files"
