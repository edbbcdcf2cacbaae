"""`judges`: how far each judge can be trusted."""

import fnmatch
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import polars as pl

from trialbook.analysis.diagnosis.answers import Question
from trialbook.analysis.families import family_of
from trialbook.analysis.figures import stated
from trialbook.analysis.judges.audit import Audit, AuditSettings, Judge, audit, model_judges
from trialbook.analysis.judges.correction import of_one_trial
from trialbook.analysis.judges.self_preference import ModelIdentity
from trialbook.analysis.judges.verdicts import Grading, Verdicts, find_reference, grid, trials_of
from trialbook.analysis.schemes import VALUES, Scheme
from trialbook.api.ask import Answers, annotated_trials
from trialbook.api.counting import Counting, Trials, matching, prepare
from trialbook.api.load import Data, ReadOptions, as_labels, as_table
from trialbook.api.schemes import SchemeName
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.messages import Message, Notice
from trialbook.records.table import Source, TrialTable
from trialbook.records.trial import CODE
from trialbook.reporting.document import Block
from trialbook.reporting.result import Result, flat
from trialbook.reporting.sections.diagnosis.answers import audit_blocks
from trialbook.reporting.sections.judges import judges_page

DEFAULT_WIDTH = 0.1
#: The values of a trial that depend on verdicts.
_JUDGED_VALUES = {*VALUES, "criteria_met", "gate_rate"}


@dataclass(frozen=True, repr=False)
class JudgeAudit(Result):
    """Agreement with the reference, a judge swap, self-preference, and corrected scores."""

    #: None where no criterion is judged, and there are only questions.
    audit: Audit | None
    #: The answers of `diagnose --ask`, against people's labels.
    questions: Sequence[Question] = ()

    @property
    def judges(self) -> tuple[Judge, ...]:
        return self.audit.judges if self.audit else ()

    def __getitem__(self, judge: str) -> Judge:
        found = {each.judge: each for each in self.judges}
        if judge not in found:
            raise TrialbookError(f"There is no judge '{judge}'. {suggest(judge, found)}")
        return found[judge]

    def blocks(self) -> Sequence[Block]:
        return [*(judges_page(self.audit) if self.audit else ()), *audit_blocks(self.questions)]

    def _entries(self) -> dict[str, Any]:
        questions = stated(questions=self.questions or None)
        if self.audit is None:
            return {"judges": [], **questions}
        found, reference = self.audit, self.audit.reference
        corrected = stated(scheme=of_one_trial(found.scheme), width=found.width, scores=found.corrected)
        return (
            stated(
                scheme=found.scheme,
                reference=reference and {"name": reference.name, "members": reference.members},
                judges=list(found.judges),
                ceiling=found.ceiling,
                pairs=found.pairs,
                systems=found.systems,
                self_preference=found.preferences,
                corrected=corrected if found.corrected else None,
            )
            | questions
        )

    def _rows(self) -> list[dict[str, Any]]:
        if self.audit is None:
            answers = (each.to_dict().items() for each in self.questions)
            return [flat({k: v for k, v in it if not isinstance(v, list)}, "") for it in answers]
        nested = ("criteria", "with_each_person")
        entries = ({k: v for k, v in judge.to_dict().items() if k not in nested} for judge in self.judges)
        return [flat(entry, "agreement") for entry in entries]


def judges(
    data: Data,
    *,
    reference: str | None = None,
    scheme: SchemeName | None = None,
    system: str | Iterable[str] | None = None,
    families: Mapping[str, str] | None = None,
    width: float = DEFAULT_WIDTH,
    reading: ReadOptions | None = None,
    **counting: Unpack[Counting],
) -> JudgeAudit:
    """Measure the judges in books or label tables against a reference and against each other.

    Args:
        reference: The judge whose verdicts are right, or a glob whose majority is. By default `human`,
            the majority of all people, where there are any.
        families: The family of judges, systems or models whose names do not tell, by name or glob.
        width: The width of a corrected score's interval to count labels for. 0.1 is 10 points.
        reading: The keywords of `load`. Its `judge` leaves the other model judges out.
    """
    if not 0 < width <= 1:
        raise TrialbookError(f"--width is a share above 0 and up to 1, such as 0.1 or 10%, not {width:g}.")
    options: ReadOptions = {**(reading or {}), "judge": None, "scorer": None}
    labels = as_labels(data, **options)
    questions, told = _questions(data, labels, options, system)
    if not (labels.frame["judge"] != CODE).any():
        if questions:
            return JudgeAudit(None, questions, warnings=(*labels.notices, *told))
        raise TrialbookError(
            "No verdict here is by a model judge or a person. Give a book whose tasks have `judge:` "
            "criteria, or a label table with the columns task, judge and met. --column met=NAME names "
            "the column of the verdicts."
        )
    is_labels = isinstance(data, TrialTable) and "criteria" not in data.frame.columns
    known = None if is_labels else as_table(data, **options)
    frame, notices = trials_of(labels.frame, known)
    trials = prepare(replace(labels, frame=frame), counting, _with_verdicts(system, frame, known))
    headline, fallback = _headline(trials, labels.frame, scheme)
    frame = _chosen(trials, headline)
    verdicts = grid(labels.frame, frame).with_panel(_panel(labels.sources))
    truth = find_reference(verdicts, reference)
    if only := (reading or {}).get("judge") or (reading or {}).get("scorer"):
        verdicts = _only(verdicts, only, model_judges(verdicts, truth), truth.members if truth else ())
    models = model_judges(verdicts, truth)
    grading = Grading(frame, verdicts, [name for name in models if not truth or name not in truth.members])
    kin = _kin([name for name in models if name != verdicts.panel], frame, labels.sources, families or {})
    drawn = [each for source in labels.sources for each in source.about.get("label_samples", ())]
    at_random = bool(drawn) and all(each.get("method") == "random" for each in drawn)
    found = audit(verdicts, grading, AuditSettings(headline, truth, *kin, width, at_random))
    return JudgeAudit(
        found, questions, warnings=(*labels.notices, *notices, *fallback, *found.notices, *told)
    )


def _questions(
    data: Data, labels: TrialTable, options: ReadOptions, system: str | Iterable[str] | None
) -> tuple[list[Question], list[Notice]]:
    answers = Answers()
    for trial in annotated_trials(data, labels, options, system):
        answers.note(trial, None)
    return answers.questions()


def _with_verdicts(
    system: str | Iterable[str] | None, labelled: pl.DataFrame, known: TrialTable | None
) -> str | Iterable[str] | None:
    """The systems that were asked for, without those whose every trial failed before it was graded."""
    if not system or known is None:
        return system
    graded = labelled["system"].unique(maintain_order=True).to_list()
    asked = matching(system, list(dict.fromkeys([*graded, *known.frame["system"].unique().sort()])))
    if not (kept := [name for name in asked if name in graded]):
        raise TrialbookError(f"No trial of '{asked[0]}' was graded, so it has no verdicts to measure.")
    return kept


def _chosen(trials: Trials, scheme: Scheme) -> pl.DataFrame:
    """The trials of the systems and the split that were asked for, in their clusters."""
    frame = trials.table.frame.filter(pl.col("system").is_in(trials.outcomes.systems))
    if column := trials.counting.get("cluster_by"):
        frame = frame.with_columns(cluster=pl.col(column).cast(pl.String))
    return frame if scheme.split is None else frame.filter(pl.col("split") == scheme.split)


def _only(verdicts: Verdicts, judge: str, models: Sequence[str], reference: Sequence[str]) -> Verdicts:
    if judge not in verdicts.columns:
        raise TrialbookError(f"--judge: no verdict is by '{judge}'. {suggest(judge, verdicts.columns)}")
    others = set(models) - {judge, *reference}
    return replace(verdicts, columns={k: v for k, v in verdicts.columns.items() if k not in others})


def _headline(
    trials: Trials, labels: pl.DataFrame, name: SchemeName | None
) -> tuple[Scheme, tuple[Notice, ...]]:
    # The criteria are in the labels and not in the trials, so the labels decide which schemes can apply.
    rubric = {"_met": pl.lit(1.0), **({"_held": pl.lit(1.0)} if labels["gate"].any() else {})}
    outcomes = replace(trials.outcomes, frame=trials.outcomes.frame.with_columns(**rubric))
    scheme, notices = replace(trials, outcomes=outcomes).one_headline(name)
    if scheme.values <= _JUDGED_VALUES:
        return scheme, notices
    problem = Message("The scheme '{scheme}' does not rest on verdicts alone.", scheme=scheme.name)
    if name is not None:
        raise TrialbookError(f"{problem} Use one such as pass@1, reward or gated.")
    notice = Notice("scheme-not-applied", Message("The score is pass@1. {problem}", problem=problem))
    return trials.scheme("pass@1"), (notice,)


def _panel(sources: Sequence[Source]) -> Sequence[str]:
    """The judges whose majority counts, where the books agree on them."""
    panels = {tuple(source.about["judge_panel"]) for source in sources if source.about.get("judge_panel")}
    return panels.pop() if len(panels) == 1 else ()


def _kin(
    judges: Sequence[str], trials: pl.DataFrame, sources: Sequence[Source], families: Mapping[str, str]
) -> tuple[dict[str, ModelIdentity], dict[str, ModelIdentity]]:
    """The model and family of each judge, and of each system. Without a model, its own name stands in."""
    stored = {
        name: model for source in sources for name, model in source.about.get("judge_models", {}).items()
    }
    of_systems = trials.group_by("system").agg(pl.col("model").drop_nulls().first())
    groups = (
        {name: stored.get(name) or name for name in judges},
        {n: m or n for n, m in of_systems.iter_rows()},
    )
    names = [name for group in groups for pair in group.items() for name in pair]
    for pattern in families:
        if not any(_fits(name, pattern) for name in names):
            raise TrialbookError(
                f"--family: no judge, system or model is '{pattern}'. {suggest(pattern, names)}"
            )

    def kin(name: str, model: str) -> ModelIdentity:
        known_as = name if any(_fits(name, pattern) for pattern in families) else model
        return ModelIdentity(model.lower().rpartition("/")[2] or model, family_of(known_as, families))

    of_judges, of_models = ({name: kin(name, model) for name, model in group.items()} for group in groups)
    return of_judges, of_models


def _fits(name: str, pattern: str) -> bool:
    name, pattern = name.strip().lower(), pattern.strip().lower()
    return name == pattern or fnmatch.fnmatchcase(name, pattern)
