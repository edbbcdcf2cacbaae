"""SWE-bench evaluation reports: a run's `MODEL.RUN.json`, and each instance's `report.json`."""

import re
from collections.abc import Iterator

import msgspec

from trialbook.formats.base import Format, Found, NoTrialsError, Reading
from trialbook.formats.files import File
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Plural
from trialbook.records.trial import Status, Trial, Verdict

_INSTANCE_LOG = "run_instance.log"
_REPORT_KEYS = frozenset({"resolved", "patch_exists"})
_INSTANCE_ID = re.compile(r"[\w.-]+__[\w.-]+-\w+")
Outcome = tuple[bool | None, Status, str | None]


class Report(msgspec.Struct):
    resolved_ids: list[str]
    unresolved_ids: list[str]
    total_instances: int | None = None
    resolved_instances: int | None = None
    submitted_ids: list[str] = []
    incomplete_ids: list[str] = []
    empty_patch_ids: list[str] = []
    error_ids: list[str] = []
    infra_failure_ids: list[str] = []

    def outcomes(self) -> dict[str, Outcome]:
        """Each instance's `passed`, status and error. The lists overlap, and a later one here prevails."""
        kinds: list[tuple[list[str], Outcome]] = [
            (self.submitted_ids, (None, "grader_error", "The prediction was not evaluated.")),
            (self.incomplete_ids, (None, "infra_error", "No prediction was submitted.")),
            (self.error_ids, (None, "grader_error", "The evaluation did not finish.")),
            (self.unresolved_ids, (False, "ok", None)),
            (self.empty_patch_ids, (False, "ok", "The patch is empty.")),
            (self.infra_failure_ids, (False, "infra_error", "The test environment failed.")),
            (self.resolved_ids, (True, "ok", None)),
        ]
        # Predictions for instances outside the data set are listed as submitted, and never run.
        in_data_set = {name for names, _ in kinds[1:] for name in names}
        kinds = kinds[1:] if len(in_data_set) == self.total_instances else kinds
        return dict(sorted({name: outcome for names, outcome in kinds for name in names}.items()))


class _Tests(msgspec.Struct):
    success: list[str] = []
    failure: list[str] = []


class _Instance(msgspec.Struct):
    resolved: bool
    patch_exists: bool = True
    patch_successfully_applied: bool = True
    infra_failure: bool = False
    tests_status: dict[str, _Tests] = {}


class SweBenchFormat(Format):
    name = "swe-bench"
    description = "The evaluation reports of SWE-bench"
    holds_reports = True

    def detect(self, file: File) -> bool:
        if file.json_kind != "object":
            return file.base == _INSTANCE_LOG
        shapes = ({"resolved_ids"}, {"resolved", "no_generation"})
        if file.keys >= _REPORT_KEYS:
            return _instance_of(file) is not None
        return any(shape <= file.keys for shape in shapes) or file.inner_keys >= _REPORT_KEYS

    def read(self, file: File, reading: Reading) -> Iterator[Found]:
        if "resolved_ids" in file.keys:
            yield from _run(file, reading)
        elif "no_generation" in file.keys:
            raise NoTrialsError(
                f"{file.name} is a leaderboard entry, which does not name the unresolved instances. "
                "Give the run's report, or its folder of logs."
            )
        elif file.keys >= _REPORT_KEYS:
            found = _in_folder(_instance(_instance_of(file) or "", file.decode(_Instance)), file, reading)
            # The harness did not write this file, so its folders need not name the model.
            found.cells = {"_name_in_doubt": 1}
            yield found
        elif file.json_kind:
            for name, instance in file.decode(dict[str, _Instance]).items():
                yield _in_folder(_instance(name, instance), file, reading)
        elif file.nearby("report.json") is None:
            trial = Trial(
                "", file.folders[-1], status="grader_error", error="The evaluation wrote no report."
            )
            yield _in_folder(trial, file, reading)


def _instance_of(file: File) -> str | None:
    """The instance of a report that lacks the wrapper which names it, from its own or its folder's name."""
    name = "".join(file.folders[-1:]) if file.base == "report.json" else file.stem.removesuffix(".report")
    return name if _INSTANCE_ID.fullmatch(name) else None


def instance_in(file: File, name: str) -> Trial | None:
    """The outcome of this instance, if the file is its report, with or without the wrapper."""
    if file.json_kind == "object" and file.keys >= _REPORT_KEYS:
        return _instance(name, file.decode(_Instance))
    if name in file.keys:
        return _instance(name, file.decode(dict[str, _Instance])[name])
    if file.json_kind is None:
        file.decode(object)  # This names what is wrong with a damaged report.
    return None


def _run(file: File, reading: Reading) -> Iterator[Found]:
    report: Report = file.decode(Report)
    if report.resolved_instances not in (None, len(set(report.resolved_ids))):
        raise TrialbookError(
            f"{file.name}: 'resolved_instances' and 'resolved_ids' disagree. Write it again."
        )
    model, _, run = file.stem.rpartition(".")
    model = "" if run == "report" else model.replace("__", "/")
    outcomes = report.outcomes()
    for name, (passed, status, error) in outcomes.items():
        trial = Trial("", name, status=status, model=model or None, passed=passed, error=error)
        trial.reward = None if passed is None else float(passed)
        yield Found(with_repository(trial), run if model else None, run=run if model else None)
    if report.incomplete_ids:
        reading.note(
            "no-prediction",
            Plural(
                "{file}: {count:,} instance had no prediction. They count as failed, and --errors exclude "
                "leaves them out.",
                "{file}: {count:,} instances had no prediction. They count as failed, and --errors exclude "
                "leaves them out.",
                count=len(report.incomplete_ids),
                file=file.name,
            ),
        )
    if report.total_instances and outcomes:
        resolved = len(set(report.resolved_ids))
        reason = Message(
            "it names only {named:,} of its {total:,} instances",
            named=len(outcomes),
            total=report.total_instances,
        )
        reading.check_headline(file, resolved / report.total_instances, resolved / len(outcomes), reason)


def _instance(name: str, instance: _Instance) -> Trial:
    trial = Trial("", name, passed=instance.resolved, reward=float(instance.resolved))
    if not instance.resolved and instance.infra_failure:
        trial.status, trial.error = "infra_error", "The test environment failed."
    elif not instance.resolved and not instance.patch_successfully_applied:
        trial.error = "The patch did not apply." if instance.patch_exists else "The patch is empty."
    for group in ("FAIL_TO_PASS", "PASS_TO_PASS"):
        if tests := instance.tests_status.get(group):
            reason = f"Failed: {', '.join(tests.failure[:20])}" if tests.failure else None
            trial.verdicts.append(Verdict(group.lower(), not tests.failure, reason=reason))
    return trial


def _in_folder(trial: Trial, file: File, reading: Reading) -> Found:
    """The harness writes to `RUN/MODEL/INSTANCE/`, and a leaderboard entry has `NAME/logs/INSTANCE/`."""
    run, model, instance = ("", "", "", *file.folders)[-3:]
    if instance != trial.task:
        return Found(with_repository(trial))
    reading.owns_folder = True
    trial.model = (run if model == "logs" else model).replace("__", "/")
    return Found(with_repository(trial), run, run=run)


def with_repository(trial: Trial) -> Trial:
    if "__" in trial.task:
        trial.columns["repository"] = trial.task.rpartition("-")[0].replace("__", "/")
    return trial
