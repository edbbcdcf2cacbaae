"""Reads from the book of `run --validate` what the idle agents and the references say about each task."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from trialbook.book.reading import read_trials
from trialbook.grading.rubric import build_rubric
from trialbook.isolation.sandbox.sandbox import HINT, Sandbox
from trialbook.records.messages import Message, Notice, Plural, joined
from trialbook.records.plain import as_text
from trialbook.records.table import TrialTable
from trialbook.records.text import both_ends
from trialbook.records.trial import CLAIMS_SUCCESS, ERROR_STATUSES, NOP, UNJUDGED, Trial, verdicts_pass
from trialbook.records.validation import Probe, ValidatedTask
from trialbook.runner.context import Prepared
from trialbook.runner.references import Probing, TaskReference
from trialbook.runner.validation import REFERENCE
from trialbook.suite.code import SuiteCode
from trialbook.suite.mistakes import Mistakes
from trialbook.suite.sandbox import SandboxSpec
from trialbook.suite.tasks import TaskSpec

#: What a shell or an interpreter says when a verifier's own program is missing. Many test scripts then go on
#: to write a reward of 0.
_NOT_STARTED = re.compile(
    r"^.*(?:command not found|\b\w*sh: (?:\d+: )?\S+: not found|python[\d.]*: No module named|can't open file"
    r"|No module named '?pytest|^the command exited with code 12[67]\b).*",
    re.MULTILINE,
)
#: The agent's work may cause these too, so they count only where they strike whatever the agent does.
_NO_MODULE = re.compile(r"No module named '(\w+)[\w.]*'")
_BAD_SYNTAX = re.compile(
    r'File "(?:[^"\n]*/)?([^"/\n]+)", line \d+\n(?:.*\n){0,2}(?:E +)?((?:Syntax|Indentation)Error: .*)'
)
_RUNS_PROGRAMS = ("command", "python", "plugin")
_LONGEST_REASON = 400
_NOT_RUN = Probe("error", Message("The run stopped before this trial."))
#: These notices are about systems' scores, or say again what the validation's own page says.
_BESIDE_THE_POINT = ("failed-trials", "validation", "validation-unjudged", "tasks-left-out")


def validated_tasks(
    book: Path, table: TrialTable, prepared: Prepared, probing: Probing, notices: Sequence[Notice]
) -> tuple[list[ValidatedTask], list[Notice]]:
    """Each task in the suite's order, and the run's notices as far as they concern a validation."""
    rewards = {row[:3]: row[3] for row in table.frame["system", "task", "trial", "reward"].iter_rows()}
    tried: dict[str, dict[str, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for trial in read_trials(book):
        if not trial.waiting:
            trial.messages, trial.steps = [], trial.steps[-1:]
            trial.reward = rewards.get((trial.system, trial.task, trial.trial))
            tried[trial.task][trial.system if trial.system in (NOP, CLAIMS_SUCCESS) else REFERENCE].append(
                trial
            )
    planned, tasks = {task for _, task in prepared.pairs}, []
    for spec in prepared.suite.spec.tasks:
        if spec.id in planned:
            tasks.append(_validated(spec, tried[spec.id], prepared, probing))
        elif reason := probing.left_out.get(spec.id):
            unable = Probe("error", reason)
            tasks.append(
                ValidatedTask(spec.id, unable, unable, unable if spec.id in probing.references else None)
            )
    warnings = [notice for notice in notices if notice.code not in _BESIDE_THE_POINT]
    tasks = _without_misread_targets(tasks, probing, warnings)
    if judged := sum(UNJUDGED in spec.columns for spec in prepared.suite.spec.tasks if spec.id in planned):
        message = Plural(
            "No judge was asked, so the judged criteria of {count:,} task were not checked. --with-judges "
            "asks them about up to three trials of each task.",
            "No judge was asked, so the judged criteria of {count:,} tasks were not checked. --with-judges "
            "asks them about up to three trials of each task.",
            count=judged,
        )
        warnings.append(Notice("judges-not-asked", message))
    return tasks, warnings


def _validated(
    task: TaskSpec, tried: dict[str, list[Trial]], prepared: Prepared, probing: Probing
) -> ValidatedTask:
    reference = None
    believed = any(trial.verdicts and verdicts_pass(trial.verdicts) for trial in tried[CLAIMS_SUCCESS])
    if not believed and (fault := _fault_of_verifier([*tried[NOP], *tried[REFERENCE]], task)):
        unable = Probe("error", Message("The verifier seems not to have started: {output}", output=fault))
        return ValidatedTask(task.id, unable, unable, unable if task.id in probing.references else None)
    if reason := probing.reference_left_out.get(task.id):
        reference = Probe("error", reason)
    elif found := probing.references.get(task.id):
        probes = [_probe(trial, task) for trial in tried[REFERENCE]]
        reference = _first_of(probes, ("error", "failed", "unjudged"))
        if reference.ending == "failed" and not _answers_for(found, tried[REFERENCE], task, prepared):
            reference = None
    # A program that is missing may be the one that the agent was to write, if the reference gets past it.
    starts = reference is not None and reference.ending != "error"
    nop, claims = (
        _first_of([_probe(trial, task, starts) for trial in tried[system]], ("passed", "error", "unjudged"))
        for system in (NOP, CLAIMS_SUCCESS)
    )
    return ValidatedTask(task.id, nop, claims, reference)


def _fault_of_verifier(trials: Sequence[Trial], task: TaskSpec) -> str | None:
    """What all these trials failed on: a module that the prompt does not name, or a grader's own syntax."""

    def faults(trial: Trial) -> set[str]:
        if not (missed := [verdict.reason or "" for verdict in trial.verdicts if verdict.spoils_pass]):
            return set()
        said = "\n".join([trial.stderr or "", *missed])
        modules = (it[0] for it in _NO_MODULE.finditer(said) if it[1].lower() not in task.prompt.lower())
        own = {Path(name).name for name in task.grader_files}
        return {*modules, *(f"{name}: {error}" for name, error in _BAD_SYNTAX.findall(said) if name in own)}

    return min(set.intersection(*map(faults, trials)), default=None) if trials else None


def _first_of(probes: Sequence[Probe], endings: Collection[str]) -> Probe:
    """Of several trials, the one that says the most against the task."""
    telling = (probe for ending in endings for probe in probes if probe.ending == ending)
    return next(telling, None) or max(probes, key=lambda probe: probe.reward or 0, default=_NOT_RUN)


def _probe(trial: Trial, task: TaskSpec, verifier_starts: bool = False) -> Probe:
    if trial.status in ERROR_STATUSES:
        return Probe("error", _one_line(trial.error or trial.status))
    if trial.status != "ok" and not trial.verdicts_count:
        is_idle = trial.system in (NOP, CLAIMS_SUCCESS)
        return Probe("error" if is_idle else "failed", _one_line(trial.error or trial.status))
    unjudged = task.columns.get(UNJUDGED)
    missed = [verdict for verdict in trial.verdicts if verdict.spoils_pass]
    if unjudged and not missed:
        return Probe("unjudged", Message("Only a judge can decide: {criteria}", criteria=unjudged))
    if verdicts_pass(trial.verdicts):
        return Probe("passed", reward=trial.reward)
    checks = dict(zip(task.criterion_ids(), (each.check for each in task.criteria), strict=True))
    for verdict in () if verifier_starts else missed:
        if (check := checks.get(verdict.criterion)) in _RUNS_PROGRAMS:
            said = f"{trial.stderr or '' if check == 'command' else ''}\n{verdict.reason or ''}"
            if (line := _NOT_STARTED.search(said)) and not _lacks_agents_file(said, task):
                reason = Message(
                    "'{criterion}' seems not to have started: {output}",
                    criterion=verdict.criterion,
                    output=_one_line(line[0]),
                )
                return Probe("error", reason)
    reasons = [
        _one_line(f"{each.criterion}: {each.reason}" if each.reason else each.criterion) for each in missed
    ][:3]
    # A command's reason has only what it printed, and a failed test mostly speaks on standard error.
    if any(checks.get(verdict.criterion) == "command" for verdict in missed) and (trial.stderr or "").strip():
        last = (trial.stderr or "").strip().rpartition("\n")[2]
        reasons.append(Message("its last line on standard error: {line}", line=_one_line(last)))
    if trial.steps and (step := trial.steps[-1]).error:
        said = _one_line(": ".join(filter(None, (step.error, step.output and as_text(step.output)))))
        reasons.append(Message("its last step, {step}, failed: {error}", step=step.name, error=said))
    return Probe("failed", joined(reasons, "; ") if reasons else None, None if unjudged else trial.reward)


def _lacks_agents_file(output: str, task: TaskSpec) -> bool:
    """Whether what is missing is a file that the prompt names, and so the agent's to write."""
    missing = re.findall(
        r"(?<![\w-])([\w-]+\.[A-Za-z]+)(?:'?: (?:\[Errno 2|No such|not found|command not found))", output
    )
    return any(name in task.prompt and name not in {*task.files, *task.grader_files} for name in missing)


def _answers_for(
    reference: TaskReference, trials: Sequence[Trial], task: TaskSpec, prepared: Prepared
) -> bool:
    """Whether the reference missed a criterion that it ought to meet.

    An expected answer is no solution of a task that also asks for a file or a call, so its failure there says
    nothing against the task.
    """
    if reference.origin in ("stated", "target"):
        return True
    missed = {verdict.criterion for trial in trials for verdict in trial.verdicts if verdict.spoils_pass}
    if reference.origin == "value":
        return reference.criterion in missed
    suite = prepared.suite
    if ready := prepared.context.tasks.get(task.id):
        rubric = ready.rubric
    else:  # The trials ran in another process.
        sandbox = Sandbox(SandboxSpec(), suite.folder)
        rubric = build_rubric(task, SuiteCode(suite.folder), sandbox, Mistakes(suite.where), ())
    return any(each.id in missed and {*each.check.looks_at} == {"answer"} for each in rubric)


def _without_misread_targets(
    tasks: list[ValidatedTask], probing: Probing, warnings: list[Notice]
) -> list[ValidatedTask]:
    """A scorer that fails every target wants another form of answer, so the targets are no references."""
    references = probing.references
    targets = [task for task in tasks if task.task in references and references[task.task].origin == "target"]
    if len(targets) < 2 or not all(task.reference_fails for task in targets):
        return tasks
    message = Message(
        "The scorer fails every sample's target, so it seems to want another form of answer. The targets are "
        "not taken for references. Give the suite a `reference`."
    )
    warnings.append(Notice("targets-unfit", message))
    unfit = {task.task for task in targets}
    return [replace(task, reference=None) if task.task in unfit else task for task in tasks]


def _one_line(text: str) -> str:
    if len(text := " ".join(text.replace(f". {HINT}", "").split())) <= _LONGEST_REASON:
        return text
    start, end = both_ends(text, _LONGEST_REASON, lines=False)
    return f"{text[:start].strip()} … {text[end:].strip()}"
