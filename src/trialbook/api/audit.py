"""`audit`: answers the five questions about a set of trials or a published claim, and lists findings.

This file also reads what people state by hand: a suite's `about`, an `--about` file, and claim files.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from trialbook.analysis import scoring
from trialbook.analysis.audit import about as abouts
from trialbook.analysis.audit import claims as claiming
from trialbook.analysis.audit.about import About, Keys, combined, read_key, text
from trialbook.analysis.audit.claims import Claim, ClaimPair
from trialbook.analysis.audit.examination import Examination, JudgeModels, examine
from trialbook.analysis.caveats import score_caveats
from trialbook.analysis.figures import stated
from trialbook.analysis.schemes import K_REPEATS, checked, with_k
from trialbook.analysis.scoring import Scores
from trialbook.api.counting import DEFAULT_SCHEME, Counting, prepare, success_scheme
from trialbook.api.load import Data, StrPath, load_labels, paths_in
from trialbook.api.schemes import SchemeName, find_scheme
from trialbook.book.reading import read_header
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.messages import Message, Notice
from trialbook.records.table import Source, TrialTable
from trialbook.records.trial import PANEL, is_person
from trialbook.reporting.document import Block
from trialbook.reporting.result import Result
from trialbook.reporting.sections import claims as claim_pages
from trialbook.reporting.sections.audit import WordedQuestion, audit_page, worded
from trialbook.reporting.sections.findings import WordedFinding
from trialbook.reporting.translation import ENGLISH, using_language
from trialbook.tables.cells import parse_number

#: An `about` or claim file has a few dozen lines, so a much larger file must be something else.
_MOST_MIB = 8
#: The keys that a book itself adds to its suite's `about`.
_BOOK_KEYS = ("judge_models", "judge_panel", "label_samples")

#: The path to a value in a YAML file, and a function that gives its file and line.
_Place = tuple[str | int, ...]
_Where = Callable[[_Place], str]


@dataclass(frozen=True, repr=False)
class _Answered(Result):
    #: Always in English, as in the JSON. A page words them again in its own language.
    questions: tuple[WordedQuestion, ...]

    @property
    def findings(self) -> tuple[WordedFinding, ...]:
        return tuple(finding for question in self.questions for finding in question.findings)

    def _rows(self) -> list[dict[str, Any]]:
        entries = (finding.to_dict() for finding in self.findings)
        return [{key: value for key, value in entry.items() if key != "figures"} for entry in entries]


@dataclass(frozen=True, repr=False)
class Audit(_Answered):
    """The audit of a set of trials. `examination` holds the facts behind `questions` and `findings`."""

    scores: Scores
    examination: Examination

    def blocks(self) -> Sequence[Block]:
        return list(audit_page(self.scores, self.examination))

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
    """The audit of published figures that come with no trials. `pairs` says which can be compared."""

    claims: tuple[Claim, ...]
    pairs: tuple[ClaimPair, ...]
    #: Each claim's own questions, and the findings that arise between claims.
    own_questions: tuple[tuple[WordedQuestion, ...], ...]
    joint_findings: tuple[WordedFinding, ...]

    @property
    def findings(self) -> tuple[WordedFinding, ...]:
        return (*super().findings, *self.joint_findings)

    def blocks(self) -> Sequence[Block]:
        return list(claim_pages.claims_page(self.claims, self.pairs))

    def _entries(self) -> dict[str, Any]:
        return {
            "claims": list(map(_claim_entry, self.claims, self.own_questions)),
            "pairs": [pair.to_dict() | {"message": claim_pages.pair_sentence(pair)} for pair in self.pairs],
            "questions": [question.to_dict() for question in self.questions],
            "findings": [finding.to_dict() for finding in self.findings],
        }


def _claim_entry(claim: Claim, questions: Sequence[WordedQuestion]) -> dict[str, Any]:
    score = claiming.bounded(claim.figure) if claim.figure else {"value": claim.score}
    asks = [{"key": key, "question": ask} for key, ask in claim_pages.open_questions(claim).items()]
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

    `about`, a mapping or a YAML file, states what the trials cannot. It overrides their suite's `about`.
    """
    paths = paths_in(data) or []
    if not any(map(is_claim_file, paths)):
        return audit_trials(data, about=about, scheme=scheme, system=system, **counting)
    if not all(map(is_claim_file, paths)):
        raise TrialbookError(
            "A YAML file is read as a published claim, so it cannot stand beside trials. "
            "To say who built these trials' suite, give it as --about FILE."
        )
    options = {"about": about, "scheme": scheme, "system": system, **counting}
    if given := [name for name, choice in options.items() if choice is not None]:
        flag = given[0].replace("_", "-")
        raise TrialbookError(f"--{flag} applies to trials. For a claim, state what is known in its own file.")
    return _audit_claims([claim for path in paths for claim in read_claims(Path(path).expanduser())])


def audit_trials(
    data: Data,
    *,
    about: StrPath | Mapping[str, Any] | None = None,
    scheme: SchemeName | None = None,
    system: str | Iterable[str] | None = None,
    **counting: Unpack[Counting],
) -> Audit:
    """The same as `audit`, for a caller that knows that the data holds trials."""
    notices: list[Notice] = []
    given = {} if about is None else given_about(about, notices)
    trials = prepare(data, counting, system)
    headline, fallback = trials.one_headline(scheme)
    common = trials.metric(DEFAULT_SCHEME, success_scheme(headline).split)
    scores = scoring.score(trials.outcomes, headline, common, ks=(1,))
    used = set(trials.outcomes.frame["source_file"].unique())
    sources = [source for source in trials.table.sources if source.name in used or used == {None}]
    known = replace(combined([stated_about(source, notices) for source in sources]), **given)
    models = {source.name: _judge_models(source) for source in sources if source.format == "book"}
    checked = _checked_judges(replace(trials.table, sources=tuple(sources)), models)
    found = examine(trials.outcomes, scores, known, models, checked, [*filter(_is_stateful, models)])
    codes = {finding.code for finding in found.findings}
    caveats = [each for each in score_caveats(trials.outcomes, scores, ()) if each.code not in codes]
    warnings = (*trials.table.notices, *fallback, *notices, *caveats)
    with using_language(ENGLISH):
        questions = worded(found)
    return Audit(questions, scores, found, warnings=warnings)


def _is_stateful(book: str) -> bool:
    return Path(book).is_file() and read_header(Path(book)).settings.keys() >= {"setup", "tools"}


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
            names = _judges_with_labels(load_labels(source.name).frame)
        except TrialbookError:
            # The source is in an archive, or needs options to be read. A book still records whether
            # a sample was drawn for labelling.
            names = list(own) if source.about.get("label_samples") else []
        checked |= {model for name in names for model in own.get(name, [name])}
    return checked


def _judges_with_labels(labels: pl.DataFrame) -> list[str]:
    """The judges that decided a criterion which a person labelled too."""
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
    with using_language(ENGLISH):
        own, joint = tuple(map(claim_pages.claim_questions, claims)), claim_pages.findings_between(claims)
    return ClaimAudit(claim_pages.across_claims(claims, own), claims, claiming.pairs(claims), own, joint)


def stated_about(source: Source, notices: list[Notice]) -> About:
    """Read a source's `about`. A mistake is only a notice, because a finished run cannot be edited."""
    entries: dict[str, Any] = {}
    for key, value in source.about.items():
        try:
            entries |= {} if key in _BOOK_KEYS else _about_entry(key, value)
        except TrialbookError as error:
            message = Message(
                "{source}, in the suite's `about`: {error} --about FILE can state it instead.",
                source=source.name,
                error=str(error),
            )
            notices.append(Notice("about-not-read", message))
    return About(**entries)


def check_about(about: Mapping[str, Any], where: _Where) -> list[Notice]:
    """Warn before a run about the entries of a suite's `about` that an audit could not read."""
    notices = []
    for key, value in about.items():
        try:
            _about_entry(key, value)
        except TrialbookError as error:
            message = Message("{where}: {error}", where=where(("about", key)), error=str(error))
            notices.append(Notice("about-not-read", message))
    return notices


def given_about(given: str | PathLike[str] | Mapping[str, Any], notices: list[Notice]) -> dict[str, Any]:
    """The entries of a mapping or a file, which may also stand under the key `about`, as in a suite."""
    stated, where = (
        (given, lambda _: "about") if isinstance(given, Mapping) else _load(Path(given).expanduser())
    )
    inner: _Place = ("about",) if "about" in stated else ()
    entries: dict[str, Any] = {}
    for key, value in _mapping(stated["about"] if inner else stated, where(inner), "built_by: Acme").items():
        with _at(where((*inner, key))):
            entries |= _about_entry(str(key), value)
        if key not in abouts.KEYS:
            message = Message(
                "{where}: audit has no use for '{key}'. {advice}",
                where=where((*inner, key)),
                key=str(key),
                advice=suggest(str(key), abouts.KEYS),
            )
            notices.append(Notice("about-not-read", message))
    return entries


def _about_entry(key: str, value: Any) -> dict[str, Any]:
    if key in abouts.KEYS:
        return {} if value is None else {key: read_key(key, value)}
    if meant := abouts.meant(key):
        raise TrialbookError(f"There is no key '{key}'. Did you mean '{meant}'?")
    return {}


def _score(value: Any) -> float:
    if not 0 <= (score := parse_number(text(value), ".")) <= 1:
        raise ValueError
    return score


def _count(value: Any) -> int:
    if not (1 <= (count := parse_number(text(value), ".")) <= 1e15 and count == math.floor(count)):
        raise ValueError
    return int(count)


def _dollars(value: Any) -> float:
    if (usd := parse_number(text(value), ".")) < 0:
        raise ValueError
    return usd


_CLAIM_KEYS: Keys = {
    "name": (text, "Acme Agent"),
    "score": (_score, "48.3%"),
    "source": (text, "Acme's blog, May 2026"),
    "benchmark": (text, "SWE-bench Verified"),
    "split": (text, "public"),
    "tasks": (_count, "85"),
    "trials": (_count, "3"),
    "scheme": (text, "pass@1"),
    "model": (text, "gpt-5"),
    "cost_per_task": (_dollars, "1.20"),
    **abouts.KEYS,
}


def is_claim_file(path: str | PathLike[str]) -> bool:
    return Path(path).suffix.lower() in (".yaml", ".yml")


def read_claims(path: Path) -> list[Claim]:
    """Read one claim, or a list under `claims`. The other keys of the file apply to all in the list."""
    stated, where = _load(path)
    if "systems" in stated or isinstance(stated.get("tasks"), list):
        raise TrialbookError(
            f"{path} is a suite, not a claim. Run it with `trialbook run`, and audit its book."
        )
    common = _claim_entries({key: stated[key] for key in stated if key != "claims"}, (), where, path)
    if "claims" not in stated:
        return [_claim(common, path.stem, where(()))]
    if not (isinstance(listed := stated["claims"], list) and listed):
        raise TrialbookError(
            f"{where(('claims',))}: `claims` is a list, such as [{{score: 48.3%, tasks: 85}}]."
        )
    claims = []
    for at, each in enumerate(listed):
        place = "claims", at
        own = _claim_entries(_mapping(each, where(place), "score: 48.3%"), place, where, path)
        claims.append(_claim(common | own, f"{path.stem} {at + 1}", where(place)))
    return claims


def _claim_entries(stated: Mapping[str, Any], place: _Place, where: _Where, path: Path) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, value in stated.items():
        if key == "about":
            inner = _mapping(value, where((*place, key)), "built_by: Acme")
            entries |= _claim_entries(inner, (*place, key), where, path)
            continue
        with _at(where((*place, key))):
            if key not in _CLAIM_KEYS:
                raise TrialbookError(f"A claim has no key '{key}'. {suggest(key, [*_CLAIM_KEYS, 'claims'])}")
            if value is not None:
                entries[key] = read_key(key, value, _CLAIM_KEYS)
                if key == "scheme":
                    entries[key] = success_scheme(checked(find_scheme(entries[key], path.parent)))
    return entries


def _claim(entries: Mapping[str, Any], name: str, where: str) -> Claim:
    if "score" not in entries:
        raise TrialbookError(f"{where}: a claim needs its figure. Add it, as in `score: 48.3%`.")
    own = {"name": entries.get("model", name)} | {key: entries[key] for key in entries.keys() - abouts.KEYS}
    claim = Claim(**own, about=About(**{key: entries[key] for key in entries.keys() & abouts.KEYS}))
    if (scheme := claim.scheme) is None:
        return claim
    if claim.trials and claim.trials < (scheme.k or 1):
        raise TrialbookError(
            f"{where}: {scheme.name} takes {scheme.k} trials of a task, and `trials` is {claim.trials}."
        )
    if claim.trials and scheme.repeats in K_REPEATS and scheme.k is None:
        scheme = with_k(scheme, claim.trials)
    return replace(claim, scheme=scheme, split=claim.split or scheme.split)


def _load(path: Path) -> tuple[Mapping[str, Any], _Where]:
    from trialbook.suite.yaml_file import YamlFile

    if not path.is_file():
        raise TrialbookError(f"{path}: there is no such file. Check the path.")
    if path.stat().st_size > _MOST_MIB << 20:
        raise TrialbookError(f"{path} is over {_MOST_MIB} MiB, so it is neither a claim nor an `about` file.")
    file = YamlFile(path, _MOST_MIB)
    return _mapping(file.value, file.where(()), "built_by: Acme"), file.where


def _mapping(value: Any, where: str, example: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise TrialbookError(f"{where}: this must hold keys and values, such as `{example}`.")
    return value


@contextmanager
def _at(where: str) -> Iterator[None]:
    try:
        yield
    except TrialbookError as error:
        raise TrialbookError(f"{where}: {error}") from None
