"""Inspect AI logs: `.eval`, which is a zip of JSON members, and `.json`. A sample's epoch is a trial."""

import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgspec

from trialbook.formats.base import Format, Found, Reading
from trialbook.formats.files import File, read_json_member
from trialbook.formats.logs import common as logs
from trialbook.formats.logs.inspect_transcript import take_sample, whole_input
from trialbook.models.failures import status_of_error
from trialbook.records.messages import Message, Plural, joined
from trialbook.records.text import shorten
from trialbook.records.trial import Trial
from trialbook.tables.cells import normal_header
from trialbook.tables.jsontext import parse

# The members that describe a run. A run that was killed has only the journal's.
_HEADERS = ("header.json", "_journal/start.json")
# A very large sample is a folder, whose `sample.json` has all but the messages.
_SAMPLE = re.compile(r"samples/.*_epoch_\d+(?:/sample)?\.json", re.DOTALL)
_WORDS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0, "yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_CHUNK = re.compile(r"(messages|events|attachments)/(\d+)\.json")


#: Reads one sample again, whole.
_Loader = Callable[[], dict[str, Any]]


class _Config(msgspec.Struct):
    epochs_reducer: list[str] | None = None


class _Spec(msgspec.Struct):
    task: str
    model: str | None = None
    task_id: str | None = None
    created: str | None = None
    task_args: dict[str, Any] | None = None
    solver: str | None = None
    solver_args: dict[str, Any] | None = None
    model_args: dict[str, Any] | None = None
    model_generate_config: dict[str, Any] | None = None
    config: _Config | None = None


class _Plan(msgspec.Struct):
    steps: list[dict[str, Any]] | None = None
    config: dict[str, Any] | None = None


class _Metric(msgspec.Struct):
    value: float | None = None


class _Stated(msgspec.Struct):
    name: str = ""
    scorer: str | None = None
    reducer: str | None = None
    metrics: dict[str, _Metric] = {}

    @property
    def full_name(self) -> str:
        return self.name if self.scorer in (None, self.name) else f"{self.scorer}.{self.name}"


class _Headline(msgspec.Struct):
    scorer: str | None = None
    score: str | None = None


class _Results(msgspec.Struct):
    total_samples: int | None = None
    scores: list[_Stated] | None = None
    headline: _Headline | None = None


class _Log(msgspec.Struct):
    eval: _Spec
    status: str = "started"
    plan: _Plan | None = None
    results: _Results | None = None
    samples: list[msgspec.Raw] | None = None


class _Usage(msgspec.Struct):
    input_tokens: logs.Count = 0
    output_tokens: logs.Count = 0
    total_tokens: logs.Count = 0
    input_tokens_cache_write: logs.Count | None = None
    input_tokens_cache_read: logs.Count | None = None
    total_cost: float | None = None

    @property
    def whole_input(self) -> int:
        cached = (self.input_tokens_cache_read or 0) + (self.input_tokens_cache_write or 0)
        return whole_input(self.input_tokens, self.output_tokens, self.total_tokens, cached)


class _Output(msgspec.Struct):
    usage: _Usage | None = None


class _Event(msgspec.Struct):
    event: str = ""
    type: Any = None
    cache: Any = None
    output: _Output | str | list[Any] | float | bool | None = None


class _Score(msgspec.Struct):
    value: Any = None


class _Error(msgspec.Struct):
    message: str = "error"
    traceback: str | None = None


class _Limit(msgspec.Struct):
    type: str = ""


class _Sample(msgspec.Struct):
    id: int | str
    epoch: logs.Count = 1
    input: str | list[logs.Turn] | None = None
    messages: list[logs.Turn] | None = None
    scores: dict[str, _Score | None] | None = None
    #: Where the first logs kept their one score.
    score: _Score | None = None
    metadata: dict[str, Any] | None = None
    events: list[_Event] | None = None
    model_usage: dict[str, _Usage] | None = None
    started_at: str | None = None
    total_time: logs.Amount | None = None
    error: _Error | None = None
    limit: _Limit | None = None
    invalidation: Any = None


class InspectFormat(Format):
    name = "inspect"
    description = "Inspect AI logs, as .eval or .json"
    raw_scores = True

    def detect(self, file: File) -> bool:
        if file.zip:
            return any(name in file.zip.NameToInfo for name in _HEADERS)
        return (
            file.json_kind == "object"
            and "eval" in file.keys
            and not file.keys.isdisjoint(("plan", "status"))
        )

    def read(self, file: File, reading: Reading) -> Iterator[Found]:
        log, samples = _open(file)
        spec, plan = log.eval, log.plan or _Plan()
        reading.started = logs.moment(spec.created)
        trials: list[tuple[Trial, dict[str, Any]]] = []
        loaders: list[_Loader] = []
        for sample, loader in samples:
            trial = _trial_of(sample, spec.task, spec.model)
            trial.harness, trial.effort = spec.solver, logs.effort_in(plan.config, spec.model_generate_config)
            if sample.invalidation:
                trial.status, trial.error = "infra_error", "The sample was marked as invalid."
            if reading.options.details:
                loaders.append(loader)
            trials.append((trial, {} if sample.invalidation else _scores_of(sample)))
        _take_scores(file, log, trials, reading)
        _explain(file, log, [trial for trial, _ in trials], reading)

        # A task brings its own solvers and options, so those are compared only between runs of one task.
        settings = {
            "model_args": spec.model_args or {},
            "generate": spec.model_generate_config,
            "solver_args": spec.solver_args or {},
            spec.task: {"args": spec.task_args, "config": plan.config, "solvers": _solvers(plan)},
        }
        for at, (trial, _) in enumerate(trials):
            complete = partial(_complete, loaders[at]) if loaders else None
            # A retry of a run keeps its task_id, and copies the samples that had finished.
            yield Found(trial, spec.task_id and f"{spec.task_id}:{trial.trial}", settings, complete=complete)


def _complete(loader: _Loader, trial: Trial) -> None:
    take_sample(trial, loader())


def _solvers(plan: _Plan) -> list[dict[str, Any]]:
    return [
        {"solver": step.get("solver"), "params": step.get("params_passed", step.get("params"))}
        for step in plan.steps or ()
    ]


def _open(file: File) -> tuple[_Log, Iterator[tuple[_Sample, _Loader]]]:
    if file.zip is None:
        log: _Log = file.decode(_Log)

        def listed(number: int, shape: Any) -> Any:
            raw = (log.samples or [])[number]
            return parse(raw, shape, f"{file.name}, sample {number + 1}", notices=file.place.notices)

        numbers = range(len(log.samples or ()))
        return log, ((listed(at, _Sample), partial(listed, at, dict[str, Any])) for at in numbers)
    # If two members have one name, this mapping holds the later one, which supersedes the other.
    members = file.zip.NameToInfo

    def member(name: str, shape: Any) -> Any:
        return parse(read_json_member(file, members[name]), shape, f"{file.name}/{name}")

    def whole(name: str) -> dict[str, Any]:
        sample: dict[str, Any] = member(name, dict[str, Any])
        if not name.endswith("/sample.json"):
            return sample
        folder = name.removesuffix("sample.json")
        chunks = (_CHUNK.fullmatch(other, len(folder)) for other in members if other.startswith(folder))
        parts: dict[str, list[Any]] = {"messages": [], "events": [], "attachments": []}
        for chunk in sorted(filter(None, chunks), key=lambda chunk: int(chunk[2])):
            parts[chunk[1]] += member(chunk.string, list)
        return sample | {
            "events": parts["events"],
            "events_data": {"messages": parts["messages"]},
            "attachments": {str(at): content for at, content in enumerate(parts["attachments"])},
        }

    header = next(name for name in _HEADERS if name in members)
    names = filter(_SAMPLE.fullmatch, members)
    return member(header, _Log), ((member(name, _Sample), partial(whole, name)) for name in names)


def _take_scores(file: File, log: _Log, trials: list[tuple[Trial, dict[str, Any]]], reading: Reading) -> None:
    names = dict.fromkeys(name for _, scores in trials for name in scores)
    numeric = [
        name for name in names if any(_as_reward(scores.get(name)) is not None for _, scores in trials)
    ]
    results = log.results or _Results()
    head = results.headline or _Headline()
    stated = [
        f"{head.scorer}.{head.score}",
        head.scorer,
        *(score.full_name for score in results.scores or ()),
    ]
    preferred = next((name for name in (*stated, *numeric) if name in numeric), None)
    scorer = reading.choose_scorer(file.name, names, preferred)
    unreadable = []
    for trial, scores in trials:
        value = scores.pop(scorer, None) if scorer else None
        trial.reward = _as_reward(value)
        if trial.reward is not None and trial.error is not None:
            # Inspect counts the score of a sample that erred, so the error must not void it.
            trial.status = status_of_error(trial.error) if trial.reward == 0 else "ok"
        if trial.reward is None and value is not None:
            unreadable.append(value)
        trial.columns |= {
            f"score_{normal_header(name)}": shorten(str(other), 100) for name, other in scores.items()
        }
    if unreadable:
        reading.note(
            "unreadable-scores",
            Plural(
                "{file}: {count:,} score such as '{example}' cannot be read as a number, and left their "
                "trials with no outcome.",
                "{file}: {count:,} scores such as '{example}' cannot be read as a number, and left their "
                "trials with no outcome.",
                count=len(unreadable),
                file=file.name,
                example=shorten(str(unreadable[0]), 40),
            ),
        )


def _explain(file: File, log: _Log, trials: list[Trial], reading: Reading) -> None:
    """Gives notice of a run that is empty, ungraded or unfinished, or whose own score differs from ours."""
    results = log.results or _Results()
    score = next((s for s in results.scores or () if reading.scorer in (None, s.full_name)), _Stated())
    stated = (score.metrics.get("accuracy") or score.metrics.get("mean") or _Metric()).value
    claim = (
        []
        if stated is None
        else [Message("It states a score of {score:.4g}, which cannot be checked.", score=stated)]
    )
    if not trials:
        reading.note(
            "no-samples",
            joined(
                [
                    Message(
                        "{file} holds no samples (its status is '{status}').",
                        file=file.name,
                        status=log.status,
                    ),
                    *claim,
                ],
                " ",
            ),
        )
        return
    if all(trial.reward is None for trial in trials) and any(trial.error is None for trial in trials):
        reading.ungraded = True
        reading.note(
            "no-outcomes",
            joined(
                [
                    Message("{file} has samples and no scores: `inspect score` adds them.", file=file.name),
                    *claim,
                ],
                " ",
            ),
        )
        return
    missing = (results.total_samples or 0) > len(trials)
    if log.status != "success" or missing:
        held = (
            Message("{held:,} of {planned:,}", held=len(trials), planned=results.total_samples)
            if missing
            else Message("{number:,}", number=len(trials))
        )
        reading.note(
            "unfinished-run",
            Message(
                "{file} has the status '{status}', and holds {held} samples. The figures cover only those.",
                file=file.name,
                status=log.status,
                held=held,
            ),
        )
    if stated is not None and all(0 <= (trial.reward or 0) <= 1 for trial in trials):
        reducer = score.reducer or next(iter((log.eval.config or _Config()).epochs_reducer or ()), "mean")
        ours = logs.pass_at_1((trial.task, trial.reward == 1) for trial in trials)
        reading.check_headline(file, stated, ours, _reason(trials, reducer, missing))


def _reason(trials: list[Trial], reducer: str, missing: bool) -> str:
    """Why Inspect's own score differs from pass@1."""
    reasons: list[Message] = []
    if unscored := sum(trial.reward is None for trial in trials):
        reasons.append(
            Plural(
                "Inspect leaves out {count:,} sample with no score, as --errors exclude does",
                "Inspect leaves out {count:,} samples with no score, as --errors exclude does",
                count=unscored,
            )
        )
    if any(0 < (trial.reward or 0) < 1 for trial in trials):
        reasons.append(Message("Inspect gives partial credit, as --scheme reward does"))
    if reducer != "mean":
        reasons.append(
            Message("Inspect combines a task's epochs by '{reducer}', not by their mean", reducer=reducer)
        )
    if missing:
        reasons.append(Message("the log does not hold all of its samples"))
    if not reasons:
        return Message("the log's metric is not a plain mean")
    return joined(reasons, "; ")


def _scores_of(sample: _Sample) -> dict[str, Any]:
    """Each score's value by name. A scorer that returns a dict gives one `scorer.key` for each key."""
    found: dict[str, Any] = {}
    for name, score in (sample.scores or {"score": sample.score}).items():
        if score is not None and isinstance(score.value, dict):
            found |= {f"{name}.{key}": value for key, value in score.value.items()}
        elif score is not None:
            found[name] = score.value
    return found


def _as_reward(value: Any) -> float | None:
    """As Inspect's `value_to_float`, but a value that it would turn into 0 with a warning stays unknown."""
    if isinstance(value, str) and (word := value if len(value) == 1 else value.lower()) in _WORDS:
        return _WORDS[word]
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _trial_of(sample: _Sample, task: str, model: str | None) -> Trial:
    trial = Trial(
        "", f"{task}/{sample.id}", sample.epoch, model=model, domain=task, seconds=sample.total_time or None
    )
    logs.take_metadata(trial, sample.metadata)
    if sample.limit:
        trial.columns["limit"] = sample.limit.type
        trial.status = "timeout" if sample.limit.type in ("time", "working") else "ok"
    if sample.error:
        # Inspect does not say whose fault an exception was, and leaves a sample with no score out of its own.
        trial.error, trial.traceback = sample.error.message, sample.error.traceback
        trial.status = status_of_error(trial.error, "infra_error")
    _take_usage(trial, sample)

    given = sample.input if isinstance(sample.input, list) else []
    messages = sample.messages or []
    # The model's turns in the input are examples, and not its own work.
    examples = sum(message.role == "assistant" for message in given)
    turns = [at for at, message in enumerate(messages) if message.role == "assistant"]
    own = messages[turns[examples - 1] + 1 :] if 0 < examples <= len(turns) else messages
    logs.count_steps(trial, own)
    trial.started = logs.moment(sample.started_at)
    return trial


def _take_usage(trial: Trial, sample: _Sample) -> None:
    """Sets the tokens and the cost.

    The sample's totals include the calls of model graders, which are subtracted because they are not the
    system's.
    """
    used = list((sample.model_usage or {}).values())
    if not any(usage.input_tokens or usage.output_tokens for usage in used):
        return
    grading: list[_Usage] = []
    scoring = False
    for event in sample.events or ():
        scoring = scoring or (event.event in ("span_begin", "step") and event.type in ("scorers", "scorer"))
        counted = scoring and event.event == "model" and event.cache != "read"
        if counted and isinstance(event.output, _Output) and event.output.usage:
            grading.append(event.output.usage)

    def net(name: str) -> Any:
        spent, graded = (sum(getattr(usage, name) or 0 for usage in group) for group in (used, grading))
        # A log that was scored again later has the graders' calls and not their totals.
        return spent - graded if graded <= spent else spent

    trial.input_tokens, trial.output_tokens = net("whole_input"), net("output_tokens")
    if any(usage.input_tokens_cache_read is not None for usage in used):
        trial.cached_tokens = net("input_tokens_cache_read")
    if all(usage.total_cost is not None for usage in used):
        trial.cost_usd = logs.price(round(net("total_cost"), 12))
