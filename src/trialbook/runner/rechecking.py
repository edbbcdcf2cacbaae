"""Puts a book's trials under a corrected rubric, and runs the changed checks on what the book holds."""

import copy
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from trialbook.book.database import systems_in
from trialbook.book.reading import trials_in
from trialbook.book.verdicts import given_verdicts
from trialbook.book.writing import BookWriter
from trialbook.grading.base import CheckKind, Outcome
from trialbook.grading.checks.steps import count_steps
from trialbook.grading.judges.folders import gap_in, lay_out
from trialbook.grading.judges.panel import latest_of, settle
from trialbook.grading.judges.runner import together
from trialbook.isolation.functions import FunctionRunner
from trialbook.isolation.output import route_prints
from trialbook.isolation.work_folder import WorkFolder
from trialbook.records.messages import Message
from trialbook.records.secrets import REDACTED, Scrubber
from trialbook.records.text import counted
from trialbook.records.trial import Trial, Verdict
from trialbook.runner.context import ReadyTask
from trialbook.runner.correcting import Correction
from trialbook.runner.options import MAX_REPLY_MIB
from trialbook.runner.trial import checked, make_storable, note_failure

_UNFINISHED, _NOT_REDONE = "unfinished-grading", "not-graded-again"
_MOST_NAMED = 5


@dataclass(slots=True)
class Rechecking:
    book: BookWriter
    correction: Correction
    scrubber: Scrubber
    #: Also run the checks that seem unchanged.
    everything: bool = False
    #: The verdicts that checks gave in this sitting.
    given: list[bool | None] = field(default_factory=list)
    #: Trials, by criterion, the reason why it was not checked, and what stands in its place.
    _gaps: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    _stepless: set[str] = field(default_factory=set)

    async def run(self, concurrency: int, progress: Callable[[int, int], None] | None) -> None:
        book, notices = self.book, self.book.header.notices
        self._stepless = {name for name, spec in systems_in(book.db).items() if spec.get("stepless")}
        query = "SELECT id FROM trials WHERE NOT replaced AND id IN (SELECT trial_id FROM criteria)"
        trial_ids = [trial_id for (trial_id,) in book.db.execute(query)]
        waiting = enumerate(trial_ids, 1)

        async def work() -> None:
            for done, trial_id in waiting:
                await self._correct(trial_id)
                if progress:
                    progress(done, len(trial_ids))

        notices[_UNFINISHED] = (
            f"The grading of '{book.header.name}' with a corrected rubric is unfinished, so its trials are "
            "under two rubrics. `trialbook grade BOOK --suite FILE` finishes it."
        )
        self.correction.adopt(book, self.scrubber)
        with route_prints():
            await together(work() for _ in range(concurrency))
        del notices[_UNFINISHED]
        notices.pop(_NOT_REDONE, None)
        if self._gaps:
            notices[_NOT_REDONE] = self._gaps_said()
        book.header.code |= self.correction.code.digests
        book.save_header()

    async def _correct(self, trial_id: int) -> None:
        (trial,) = trials_in(self.book.db, id=trial_id)
        task = self.correction.tasks[trial.task]
        latest = latest_of(given_verdicts(self.book.db, trial_id))
        blanks = [replace(blank, wording=self.scrubber.text(blank.wording)) for blank in task.blanks]
        earlier = {verdict.criterion: verdict for verdict in trial.verdicts}
        sound = {
            blank.criterion
            for blank in blanks
            if (old := earlier.get(blank.criterion)) and old.wording == blank.wording and old.met is not None
        }
        stale = [b for b in blanks if b.judge is None and (self.everything or b.criterion not in sound)]
        dropped = earlier.keys() - {blank.criterion for blank in blanks}
        redone, gaps = await self._check(trial, task, stale, amounts_in_doubt=bool(dropped))
        verdicts = []
        for blank in blanks:
            name, old = blank.criterion, earlier.get(blank.criterion)
            same = latest.get((name, blank.wording, None))
            if name in gaps and same and same.met is not None and not self.everything and not task.spec.bound:
                old = same  # The suite has gone back to an earlier wording.
            elif name in gaps:
                kept = "its earlier verdict stands" if old else "it is left out"
                self._gaps[name, gaps[name], kept] += 1
            if blank.judge or name in redone:
                verdicts.append(redone.get(name, blank))
            elif old:
                verdicts.append(replace(old, weight=blank.weight, gate=blank.gate))
        # With nothing left that counts, the trial is ungraded and not passed.
        counts = any(verdict.weight or verdict.gate for verdict in verdicts)
        trial.verdicts = verdicts if counts else [replace(b, reason=gaps.get(b.criterion)) for b in blanks]
        if trial.system not in self._stepless:
            trial.steps_total, trial.steps_correct, trial.step_rule = count_steps(
                trial.steps, task.spec.expected_steps()
            )
        settle(trial, latest, self.book.header.panel)
        self.given += [verdict.met for verdict in redone.values()]
        self.book.regrade(make_storable(trial, self.scrubber), redone.values())

    async def _check(
        self, trial: Trial, task: ReadyTask, stale: list[Verdict], amounts_in_doubt: bool
    ) -> tuple[dict[str, Verdict], dict[str, str]]:
        """The new verdicts, and for each of the others the reason why there is none."""
        checks = {criterion.id: criterion.check for criterion in task.rubric}
        wanted = {blank.criterion: blank for blank in stale}
        programs = {name for name, check in checks.items() if check.runs_code}
        # One program may build what the next one tests, and any of them may give the objective.
        all_programs = bool(programs & wanted.keys()) or (amounts_in_doubt and trial.objective is not None)
        running = [
            b for b in task.blanks if b.criterion in wanted or (all_programs and b.criterion in programs)
        ]
        gaps = {b.criterion: gap for b in running if (gap := self._gap(trial, checks[b.criterion]))}
        running = [wanted.get(b.criterion, b) for b in running if b.criterion not in gaps]
        needs_files = any(b.criterion in programs or "files" in checks[b.criterion].looks_at for b in running)
        scratch = Trial(trial.system, trial.task, bound=task.spec.bound)
        verdicts = await _run_checks(
            trial, task, [(checks[b.criterion], b) for b in running], needs_files, scratch
        )
        whole = (all_programs or not programs) and not gaps.keys() & programs and scratch.status == "ok"
        for name in ("objective", "bound", "reward"):
            if whole or getattr(scratch, name) is not None:
                setattr(trial, name, getattr(scratch, name))
        trial.traceback = scratch.traceback or trial.traceback
        return (
            {verdict.criterion: verdict for verdict in verdicts if verdict.criterion in wanted},
            {name: gap for name, gap in gaps.items() if name in wanted},
        )

    def _gap(self, trial: Trial, check: CheckKind) -> str | None:
        """Why the book cannot show this check what the run would have shown it, or None if it can."""
        settings, looks_at = self.book.header.settings, check.looks_at
        if not check.regradable:
            return Message("it can decide only during the run")
        if "state" in looks_at and "setup" in settings:
            return Message("it looks at the trial's state, which is gone")
        if "services" in looks_at and "teardown" in settings:
            return Message("it may look at what tear-down removed")
        if check.needs_steps and trial.system in self._stepless:
            return Message("the system records no steps")
        if "answer" in looks_at and REDACTED in (trial.answer or ""):
            return Message("a key was taken out of the stored answer")
        return gap_in(trial, check.only_file) if "files" in looks_at else None

    def _gaps_said(self) -> str:
        named = [
            f"'{criterion}' in {counted(count, 'trial')}, because {gap} ({kept})"
            for (criterion, gap, kept), count in self._gaps.most_common(_MOST_NAMED)
        ]
        more = (
            f"; and {len(self._gaps) - len(named):,} more such cases" if len(self._gaps) > len(named) else ""
        )
        return (
            f"The figures of '{self.book.header.name}' follow its corrected rubric only in part. These "
            f"could not be checked again: {'; '.join(named)}{more}. Only a new run can check them."
        )


async def _run_checks(
    trial: Trial, task: ReadyTask, checks: list[tuple[CheckKind, Verdict]], needs_files: bool, noted_in: Trial
) -> list[Verdict]:
    if not checks:
        return []
    spec, folder, lane = task.spec.model_copy(deep=True), WorkFolder({}), FunctionRunner()
    try:
        if needs_files:
            folder = lay_out(trial, task.files)
            folder.add(task.grader_files)
        outcome = Outcome(trial, spec, copy.deepcopy(spec.context), folder, lane, MAX_REPLY_MIB)
        return [
            await checked(check, blank, outcome, noted_in, task.grader_timeout) for check, blank in checks
        ]
    except OSError as error:
        note_failure(noted_in, "grader_error", error, "the work folder")
        return [replace(blank, reason=noted_in.error) for _, blank in checks]
    finally:
        lane.close()
        folder.remove()
