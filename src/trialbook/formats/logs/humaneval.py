"""HumanEval-style sample files: a line of `{task_id, completion, result, passed}` for each sample."""

from collections.abc import Iterator
from typing import Any

import msgspec

from trialbook.formats.base import Format, Found, NoTrialsError, Reading
from trialbook.formats.files import File
from trialbook.formats.logs import common as logs
from trialbook.formats.table.columns import KNOWN
from trialbook.records.trial import Trial


class _Sample(msgspec.Struct):
    task_id: str | int
    passed: bool | None
    completion: Any = None
    result: Any = None


class HumanEvalFormat(Format):
    name = "humaneval"
    description = "HumanEval's files of evaluated samples"

    def detect(self, file: File) -> bool:
        # With more of the trial table's columns it is read as a table, which keeps them.
        return {"task_id", "completion"} <= file.keys and file.keys & KNOWN <= {"task_id", "passed", "result"}

    def read(self, file: File, reading: Reading) -> Iterator[Found]:
        if "passed" not in file.keys:
            raise NoTrialsError(
                f"{file.name} holds samples that were not run. Give the `_results.jsonl` made from it."
            )
        for _, sample in file.records(_Sample, reading.notices):
            trial = Trial(
                "", str(sample.task_id), passed=sample.passed, answer=logs.text_of(sample.completion)
            )
            if not sample.passed and isinstance(sample.result, str):
                trial.status, trial.error = "timeout" if sample.result == "timed out" else "ok", sample.result
            yield Found(trial)
