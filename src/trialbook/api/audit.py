"""`audit`: the five questions, answered, with findings."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from trialbook.analysis import scoring
from trialbook.analysis.audit import claims as claiming
from trialbook.analysis.audit.about import combined
from trialbook.analysis.audit.claims import Claim, ClaimPair
from trialbook.analysis.audit.examining import Examination, JudgeModels, examine
from trialbook.analysis.caveats import score_caveats
from trialbook.analysis.figures import stated
from trialbook.analysis.scoring import Scores
from trialbook.api import audit_files
from trialbook.api.counting import DEFAULT_SCHEME, Counting, SchemeName, prepare
from trialbook.api.load import Data, StrPath, load_labels, paths_in
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.records.table import Source, TrialTable
from trialbook.records.trial import PANEL, is_person
from trialbook.reporting.document import Block
from trialbook.reporting.result import Result
from trialbook.reporting.sections import claims as claim_pages
from trialbook.reporting.sections.audit import WordedFinding, WordedQuestion, audit_page, worded


@dataclass(frozen=True, repr=False)
class _Answered(Result):
    questions: tuple[WordedQuestion, ...]

    @property
    def findings(self) -> tuple[WordedFinding, ...]:
        return tuple(finding for question in self.questions for finding in question.findings)

    def _rows(self) -> list[dict[str, Any]]:
        entries = (finding.to_dict() for finding in self.findings)
        return [{key: value for key, value in entry.items() if key != "figures"} for entry in entries]


@dataclass(frozen=True, repr=False)
class Audit(_Answered):
    """`questions` and `findings` are in English. `examination` holds their facts, with no words."""

    scores: Scores
    examination: Examination

    def blocks(self) -> Sequence[Block]:
        return list(audit_page(self.scores, self.questions))

    def _entries(self) -> dict[str, Any]:
        systems = [stated(system=each.system, score=each.score) for each in self.scores.systems]
        answered = zip(self.questions, self.examination.answers, strict=True)
        return {
            "scheme": self.scores.scheme.to_dict(),
            "systems": systems,
            "questions": [question.to_dict() | {"facts": facts.to_dict()} for question, facts in answered],
            "findings": [finding.to_dict() for finding in self.findings],
        }


@dataclass(frozen=True, repr=False)
class ClaimAudit(_Answered):
    """Published figures with no trials. `pairs` says of each two whether they can be compared."""

    claims: tuple[Claim, ...]
    pairs: tuple[ClaimPair, ...]
    #: Each claim's own questions, and the findings that arise between claims.
    own_questions: tuple[tuple[WordedQuestion, ...], ...]
    joint_findings: tuple[WordedFinding, ...]

    @property
    def findings(self) -> tuple[WordedFinding, ...]:
        return (*super().findings, *self.joint_findings)

    def blocks(self) -> Sequence[Block]:
        pages = map(claim_pages.claim_page, self.claims, self.own_questions)
        between = claim_pages.pairs_page(self.pairs, self.joint_findings)
        return [*between, *(block for page in pages for block in page)]

    def _entries(self) -> dict[str, Any]:
        return {
            "claims": list(map(_claim_entry, self.claims, self.own_questions)),
            "pairs": [pair.to_dict() | {"message": claim_pages.pair_sentence(pair)} for pair in self.pairs],
            "questions": [question.to_dict() for question in self.questions],
            "findings": [finding.to_dict() for finding in self.findings],
        }


def _claim_entry(claim: Claim, questions: Sequence[WordedQuestion]) -> dict[str, Any]:
    score = claiming.bounded(claim.figure) if claim.figure else {"value": claim.score}
    asks = [{"key": key, "question": claim_pages.OPEN_QUESTIONS[key]} for key in claim.open_keys]
    return stated(name=claim.name, source=claim.source, score=score, questions=questions) | {
        "open_questions": asks
    }


def audit(
    data: Data,
    *,
    about: StrPath | Mapping[str, Any] | None = None,
    scheme: SchemeName | None = None,
    system: str | Iterable[str] | None = None,
    **counting: Unpack[Counting],
) -> Audit | ClaimAudit:
    """Answer the five questions about a set of trials, or about published claims in YAML files.

    `about`, a mapping or a YAML file, states what the trials cannot. It comes before their suite's `about`.
    """
    paths = paths_in(data) or []
    if not any(map(audit_files.is_claim_file, paths)):
        return audit_trials(data, about=about, scheme=scheme, system=system, **counting)
    if not all(map(audit_files.is_claim_file, paths)):
        raise TrialbookError(
            "A YAML file is read as a published claim, so it cannot stand beside trials. "
            "To say who built these trials' suite, give it as --about FILE."
        )
    options = {"about": about, "scheme": scheme, "system": system, **counting}
    if given := [name for name, choice in options.items() if choice is not None]:
        flag = given[0].replace("_", "-")
        raise TrialbookError(f"--{flag} applies to trials. For a claim, state what is known in its own file.")
    return _audit_claims(
        [claim for path in paths for claim in audit_files.read_claims(Path(path).expanduser())]
    )


def audit_trials(
    data: Data,
    *,
    about: StrPath | Mapping[str, Any] | None = None,
    scheme: SchemeName | None = None,
    system: str | Iterable[str] | None = None,
    **counting: Unpack[Counting],
) -> Audit:
    """`audit`, where the data is known to be trials."""
    notices: list[Notice] = []
    given = {} if about is None else audit_files.given_about(about, notices)
    trials = prepare(data, counting, system)
    headline, fallback = trials.one_headline(scheme)
    common = trials.metric(DEFAULT_SCHEME, audit_files.success_scheme(headline).split)
    scores = scoring.score(trials.outcomes, headline, common, ks=(1,))
    used = set(trials.outcomes.frame["source_file"].unique())
    sources = [source for source in trials.table.sources if source.name in used or used == {None}]
    known = replace(combined([audit_files.stated_about(source, notices) for source in sources]), **given)
    models = {source.name: _judge_models(source) for source in sources if source.format == "book"}
    checked = _checked_judges(replace(trials.table, sources=tuple(sources)), models)
    found = examine(trials.outcomes, scores, known, models, checked)
    codes = {finding.code for finding in found.findings}
    caveats = [each for each in score_caveats(trials.outcomes, scores, ()) if each.code not in codes]
    warnings = (*trials.table.notices, *fallback, *notices, *caveats)
    return Audit(worded(found), scores, found, warnings=warnings)


def _judge_models(source: Source) -> dict[str, list[str]]:
    models = {name: [model or name] for name, model in source.about.get("judge_models", {}).items()}
    panel = [model for name in source.about.get("judge_panel", ()) for model in models.get(name, [name])]
    return models | ({PANEL: panel} if panel else {})


def _checked_judges(table: TrialTable, models: JudgeModels) -> set[str]:
    """The judge models that gave a verdict where a person gave one too.

    The trial table holds only the verdict that counts, so the others are read from its sources.
    """
    frame, checked = table.frame, set()
    named = pl.col("criteria").list.eval(pl.element().struct.field("judge").is_not_null()).list.any()
    judged = set(frame.select(pl.col("source_file").filter(named).unique()).to_series())
    for source in table.sources:
        if source.name not in judged or source.format not in ("book", "table"):
            continue
        own = models.get(source.name, {})
        try:
            names = _beside_people(load_labels(source.name).frame)
        except TrialbookError:
            # It lies in an archive, or needs options to be read. A book still says if it was sampled.
            names = list(own) if source.about.get("label_samples") else []
        checked |= {model for name in names for model in own.get(name, [name])}
    return checked


def _beside_people(labels: pl.DataFrame) -> list[str]:
    labels = labels.drop_nulls("met")
    people = [judge for judge in labels["judge"].unique() if is_person(judge)]
    labelled = pl.col("judge").is_in(people).any().over("system", "task", "trial", "criterion")
    return labels.filter(labelled)["judge"].unique().to_list()


def _audit_claims(claims: Sequence[Claim]) -> ClaimAudit:
    names = Counter(claim.name for claim in claims)
    claims = tuple(
        replace(claim, name=f"{claim.name} ({at})") if names[claim.name] > 1 else claim
        for at, claim in enumerate(claims, 1)
    )
    own = tuple(claim_pages.claim_questions(claiming.examine_claim(claim)) for claim in claims)
    joint = tuple(map(claim_pages.claim_finding, claiming.joint_findings(claims)))
    return ClaimAudit(claim_pages.across_claims(claims, own), claims, claiming.pairs(claims), own, joint)
