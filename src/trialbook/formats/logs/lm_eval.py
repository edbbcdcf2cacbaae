"""lm-evaluation-harness: a run's `results_DATE.json`, and a `samples_TASK_DATE.jsonl` for each of its tasks.

A sample has a line for each of the task's filters, with a value for each metric. One of those is the outcome.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import Any

import msgspec

from trialbook.formats.base import Format, Found, NoTrialsError, Reading
from trialbook.formats.files import File
from trialbook.formats.logs import common as logs
from trialbook.formats.logs.conversation import field_of, records_in
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Plural
from trialbook.records.text import shorten
from trialbook.records.trial import LoggedScore, Trial
from trialbook.tables.cells import normal_header, number_in
from trialbook.tables.sheet import as_text

_DATE = re.compile(r"\d{4}-\d\d-\d\dT[\d.-]+")
_SAMPLES_NAME = re.compile(rf"(?:samples_)?(?P<task>.+?)(?:_(?P<date>{_DATE.pattern}))?")
#: These are numbers too, and say nothing about whether an answer is right.
_NO_OUTCOME = re.compile(
    r"doc|doc_id|target|filter|.*_hash|bypass|.*perplexity|bits_per_byte|brier_score|likelihood|ter|[wc]er"
)

Sample = dict[str, Any]


class _Results(msgspec.Struct):
    results: dict[str, dict[str, Any]] = {}
    configs: dict[str, Any] = {}
    config: dict[str, Any] = {}
    sizes: dict[str, Any] = msgspec.field(default_factory=dict, name="n-samples")
    shots: dict[str, Any] = msgspec.field(default_factory=dict, name="n-shot")
    higher_is_better: dict[str, Any] = {}
    model_name: str | None = None
    system_instruction: str | None = None
    chat_template_sha: str | None = None
    date: Any = None
    #: What `simple_evaluate` returns holds the samples too.
    samples: dict[str, list[Sample]] | None = None

    @property
    def arguments(self) -> dict[str, Any]:
        given = self.config.get("model_args")
        if isinstance(given, str):
            return dict(part.strip().partition("=")[::2] for part in given.split(",") if part)
        return given if isinstance(given, dict) else {}

    @property
    def model(self) -> str | None:
        named = (self.arguments.get(key) for key in ("peft", "delta", "pretrained", "model", "path"))
        return next((name for name in (self.model_name, *named) if name and isinstance(name, str)), None)


class LmEvalFormat(Format):
    name = "lm-eval"
    description = "The results and samples of lm-evaluation-harness"
    raw_scores = True

    def detect(self, file: File) -> bool:
        if "doc_id" in file.keys:
            return not file.keys.isdisjoint(("resps", "filtered_resps"))
        return "results" in file.keys and not file.keys.isdisjoint(("versions", "n-shot"))

    def read(self, file: File, reading: Reading) -> Iterator[Found]:
        if "doc_id" in file.keys:
            # Two runs may write equal samples, and only the date in the name tells them apart.
            reading.identity = f"{file.base} {file.digest}" if _DATE.search(file.stem) else None
            yield from _samples_file(file, reading)
            return
        run: _Results = file.decode(_Results)
        for task, samples in (run.samples or {}).items():
            yield from _if_scored(_task(task, samples, run, file.name, file, reading), reading)
        if run.samples:
            return
        date = file.stem.removeprefix("results")
        beside = {task: file.nearby(f"samples_{task}{date}.jsonl") for task in run.configs or run.results}
        if not any(beside.values()):
            raise NoTrialsError(
                f"{file.name} holds only the totals of an lm-evaluation-harness run{_totals(run)}. Give its "
                "samples_*.jsonl files, which --log_samples writes."
            )
        if missing := [task for task, samples in beside.items() if samples is None]:
            message = Plural(
                "{file} is partial: the samples of {count:,} task are missing ({tasks}).",
                "{file} is partial: the samples of {count:,} tasks are missing ({tasks}).",
                count=len(missing),
                file=file.name,
                tasks=shorten(", ".join(missing), 80),
            )
            reading.note("partial", message)
        for own in filter(None, beside.values() if reading.alone else ()):
            yield from _if_scored(_samples_file(own, reading), reading)


def _if_scored(found: Iterator[Found], reading: Reading) -> Iterator[Found]:
    """A task with no score for each sample must not keep the run's other tasks from being read."""
    try:
        yield from found
    except NoTrialsError as error:
        reading.note("passed-over", Message("Skipped: {error}", error=str(error)))


def _totals(run: _Results) -> str:
    figures = [
        f"{task} {name} {value:.4g}"
        for task, metrics in run.results.items()
        for name, value in metrics.items()
        if isinstance(value, float) and "stderr" not in name
    ]
    return f" ({shorten('; '.join(figures), 120)})" if figures else ""


def _samples_file(file: File, reading: Reading) -> Iterator[Found]:
    named = _SAMPLES_NAME.fullmatch(file.stem)
    task, date = named.groups() if named else (file.stem, None)
    beside = file.nearby(f"results_{date}.json" if date else "results.json")
    run: _Results = beside.decode(_Results) if beside and LmEvalFormat().detect(beside) else _Results()
    # The first versions put the model's arguments before the task's name.
    task = max((name for name in run.results if f"_{task}".endswith(f"_{name}")), key=len, default=task)
    samples = (sample for _, sample in file.records(Sample, reading.notices))
    source = "/".join((*file.folders, date or ("" if run.results else file.stem)))
    for found in _task(task, samples, run, source, file, reading):
        if date and not run.model:
            # The harness names the folder after the model, and the date tells its runs apart.
            found.trial.system = "".join(file.folders[-1:]).replace("__", "/")
            found.settings = {"run": date}
        yield found


def _task(
    task: str, samples: Iterable[Sample], run: _Results, source: str, file: File, reading: Reading
) -> Iterator[Found]:
    filters = [str(one.get("name")) for one in records_in(field_of(run.configs, task, "filter_list"))]
    #: Each document's trial and its scores, by filter.
    lines: dict[str, list[tuple[Trial, dict[str, float]]]] = defaultdict(list)
    seen: dict[str, int] = defaultdict(int)
    for sample in samples:
        if (doc := as_text(sample.get("doc_id"))) is None:
            raise TrialbookError(f"{file.name}: a sample has no 'doc_id'. Write the file again.")
        trial = Trial("", f"{task}/{doc}", model=run.model, domain=task)
        if reading.options.details:
            trial.prompt, trial.answer = (
                _first_text(sample.get("arguments")),
                _first_text(sample.get("resps")),
            )
            if target := as_text(sample.get("target")):
                actual = _first_text(sample.get("filtered_resps"))
                trial.logged_scores = [LoggedScore("target", expected=target, actual=actual)]
        # Older versions do not name a line's filter, and write the filters one after another.
        at = seen[trial.task]
        seen[trial.task] += 1
        name = sample.get("filter") or (
            filters[at] if at < len(filters) else f"filter-{at + 1}" if at else "none"
        )
        lines[str(name)].append((trial, _scores(sample, field_of(run.higher_is_better, task))))

    scores = {
        metric if len(lines) == 1 else f"{metric},{name}": (metric, name)
        for name, rows in lines.items()
        for _, values in rows
        for metric in values
    }
    if not scores:
        raise NoTrialsError(
            f"{file.name} holds samples of lm-evaluation-harness with no score for each, as with perplexity, "
            "BLEU or --predict_only. Give a task that has a metric such as acc or exact_match."
        )
    metric, name = scores[_choose(task, scores, lines, run, file, reading)]
    rows = lines[name]
    reading.started = run.date if isinstance(run.date, float) else None
    settings = {
        "model_args": run.arguments,
        "generate": run.config.get("gen_kwargs") or {},
        "prompt": {"system": run.system_instruction, "chat_template": run.chat_template_sha},
        task: {"shots": run.shots.get(task)},
    }
    for trial, values in rows:
        trial.reward = values.get(metric)
        trial.columns |= {
            f"score_{normal_header(key)}": f"{v:g}" for key, v in values.items() if key != metric
        }
        yield Found(trial, source, settings if run.results else {}, source)
    stated = run.results.get(task, {})
    _explain(file, task, [trial for trial, _ in rows], stated.get(f"{metric},{name}"), run, reading)


def _scores(sample: Sample, higher_is_better: Any) -> dict[str, float]:
    """The metrics that give this sample a number, where more is better."""
    names = (name for name in sample.get("metrics") or sample if not _NO_OUTCOME.fullmatch(str(name)))
    values = {
        name: _number(sample.get(name)) for name in names if field_of(higher_is_better, name) is not False
    }
    return {name: value for name, value in values.items() if value is not None}


def _number(value: Any) -> float | None:
    """The harness writes as text what JSON has no type for, such as NumPy's booleans."""
    if isinstance(value, str):
        return {"True": 1.0, "False": 0.0}.get(value, number_in(value) if len(value) < 25 else None)
    return float(value) if isinstance(value, int | float) and abs(value) < 1e300 else None


def _choose(
    task: str,
    scores: dict[str, tuple[str, str]],
    lines: dict[str, list[tuple[Trial, dict[str, float]]]],
    run: _Results,
    file: File,
    reading: Reading,
) -> str:
    """The score that the user chose, else the first that is right or wrong, else the first."""
    binary = (
        score
        for score, (metric, name) in scores.items()
        if all(values.get(metric, 0) in (0, 1) for _, values in lines[name])
    )
    preferred, wanted = next(binary, next(iter(scores))), reading.options.scorer
    if wanted is None:
        return reading.choose_scorer(file.name, scores, preferred) or preferred
    # A metric or a filter alone names a score too, and the tasks of one run need not all have it.
    fitting = [score for score, parts in scores.items() if wanted in (",".join(parts), *parts)]
    keys = (key for metrics in run.results.values() for key in metrics)
    if not fitting and not any(wanted in (key, *key.split(",")) for key in keys):
        reading.choose_scorer(file.name, scores)
    reading.scorer = next(iter(fitting), preferred)
    if not fitting:
        message = Message(
            "{task} has no score '{wanted}', so '{scorer}' was taken.",
            task=task,
            wanted=wanted,
            scorer=preferred,
        )
        reading.note("several-scorers", message)
    return reading.scorer


def _explain(
    file: File, task: str, trials: list[Trial], stated: Any, run: _Results, reading: Reading
) -> None:
    whole, ran = (field_of(run.sizes, task, size) for size in ("original", "effective"))
    cut = isinstance(ran, int) and len(trials) < ran
    if isinstance(whole, int) and len(trials) < whole:
        reading.note_partial(file, len(trials), whole)
    rewards = [trial.reward or 0 for trial in trials]
    if isinstance(stated, int | float) and all(0 <= reward <= 1 for reward in rewards):
        if cut:
            reason = Message(
                "its totals cover {stated:,} rows, and it holds {held:,}", stated=ran, held=len(trials)
            )
        elif abs(fmean(rewards) - stated) <= 1e-4:
            reason = Message("its metric gives partial credit, as --scheme reward does")
        else:
            reason = Message("the log's metric is not a plain mean")
        reading.check_headline(file, stated, logs.pass_at_1((t.task, t.reward == 1) for t in trials), reason)


def _first_text(value: Any) -> str | None:
    """The text of the first request or reply. A reply that is a likelihood has none."""
    while value and isinstance(value, list | dict):
        if isinstance(value, list) and len(value) == 2 and str(value[1]) in ("True", "False"):
            return None
        value = next(iter(value.values() if isinstance(value, dict) else value))
    return value if isinstance(value, str) else None
