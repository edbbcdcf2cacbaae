"""Gathers what a report shows from `score`, `audit`, `choose`, `judges` and the analysis behind them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from trialbook.analysis import sensitivity
from trialbook.analysis.comparison import leaderboard
from trialbook.analysis.counting import count
from trialbook.analysis.diagnosis.weak_spots import weak_spots
from trialbook.analysis.schemes import REPEATS, VALUES, Scheme
from trialbook.analysis.sensitivity import Standing, bridges, route
from trialbook.api.audit import audit_trials
from trialbook.api.choose import choose
from trialbook.api.counting import DEFAULT_SCHEME, Counting, Trials, prepare, success_scheme
from trialbook.api.judges import JudgeAudit, judges
from trialbook.api.load import (
    Data,
    ReadOptions,
    StrPath,
    as_flags,
    as_table,
    files_of,
    paths_in,
    rows_in_full,
)
from trialbook.api.report_diagnosis import diagnosis_for_report
from trialbook.api.schemes import SchemeName
from trialbook.api.score import Score, score
from trialbook.book.reading import read_header
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Notice
from trialbook.records.table import TrialTable
from trialbook.records.text import shorten
from trialbook.records.trial import CODE, Trial
from trialbook.reporting.contents import (
    Alternative,
    BridgeSteps,
    Contents,
    graded_trials,
    sample_failures,
    sample_grid,
)
from trialbook.reporting.sections.notices import ALERT_CODES

#: The size of the page, and the number of pairs that the ranks must test, grow with the systems.
MOST_SYSTEMS = 50
_MOST_LISTED = 5


@dataclass(frozen=True, slots=True)
class Request:
    """The arguments of `report`."""

    data: Data
    title: str | None
    about: StrPath | Mapping[str, Any] | None
    scheme: SchemeName | None
    systems: Sequence[str]
    reading: ReadOptions
    counting: Counting


def gather(request: Request) -> tuple[Score, tuple[Notice, ...], Contents]:
    if request.scheme == "all":
        raise TrialbookError("A report shows every scheme that fits. --scheme names only its headline.")
    table = as_table(request.data, **request.reading)
    # The files are read again for verdicts and steps, and that reading should show no progress.
    request = replace(request, reading={**request.reading, "progress": None})
    scored, left_out = _score(table, request)
    headline, systems = success_scheme(scored.scheme), [system.system for system in scored.systems]
    # `score` takes several k for its curves. The others take only the k of their headline.
    counting: Counting = {**request.counting, "k": headline.k}
    same: dict[str, Any] = {"scheme": request.scheme, "system": systems, **counting}
    audit, choice = audit_trials(table, about=request.about, **same), choose(table, **same)
    trials = prepare(table, request.counting, systems)
    judged = _judges(request, trials, same)

    covered = {finding.code for finding in audit.findings}.difference(ALERT_CODES)
    warnings = dict.fromkeys([*scored.warnings, *audit.warnings, *(judged.warnings if judged else ())])
    counted = replace(trials.scheme(DEFAULT_SCHEME), split=headline.split, errors=headline.errors)
    counted = replace(counted, pass_at=headline.pass_at)
    graded = graded_trials(trials.outcomes, counted)
    tallies = {name: tally for name, tally in count(trials.outcomes, headline).items() if len(tally)}
    worth = headline if headline.own_metric is None else counted
    diagnosis, sample = diagnosis_for_report(request.data, request.reading, trials, worth, systems)
    contents = Contents(
        title=shorten(request.title or _title(request.data, table)) or Message("Trials"),
        sources=table.sources,
        scores=scored.scores,
        systems_left_out=left_out,
        board=leaderboard(tallies) if tallies else None,
        examination=audit.examination,
        alternatives=list(_alternatives(trials, headline)) if tallies else [],
        grid=sample_grid(graded),
        setups=choice.grid,
        effects=choice.score_effects,
        options=choice.options,
        broken_runs=choice.broken_runs,
        judges=judged.audit if judged else None,
        weak_spots=weak_spots(trials.outcomes, counted, _MOST_LISTED),
        diagnosis=diagnosis,
        diagnosed_sample=sample,
        failed=_in_full(sample_failures(graded, systems), request, table),
        failures=graded.height - int(graded["_passed"].sum()),
        notices=[each for each in warnings if each.code not in covered],
        folders=_folders(request.data, table),
        arguments=_arguments(request, table),
    )
    return scored, tuple(warnings), contents


def _score(table: TrialTable, request: Request) -> tuple[Score, int]:
    """The score of the systems that fit in a report, and how many systems are left out."""

    def of(systems: Sequence[str], by: Sequence[str] = ()) -> Score:
        return score(table, scheme=request.scheme, system=systems, by=by, **request.counting)

    systems, left_out = request.systems, 0
    if table.frame["system"].n_unique() > MOST_SYSTEMS:
        every = [system.system for system in of(systems).systems]
        systems, left_out = every[:MOST_SYSTEMS], len(every[MOST_SYSTEMS:])
    chosen = prepare(table, request.counting, systems).outcomes
    if (split := Trials(table, chosen, request.counting).headline(request.scheme)[0].split) is not None:
        chosen = chosen.where(pl.col("split") == split)
    return of(systems, ["domain"] if chosen.has("domain") else []), left_out


def _alternatives(trials: Trials, headline: Scheme) -> Iterator[Alternative]:
    """The headline, then each scheme that fits the data and gives other figures than those before it."""
    schemes = {headline.name: headline}
    for scheme in sensitivity.every_scheme(trials.outcomes, trials.scheme(DEFAULT_SCHEME), trials.ks):
        with suppress(TrialbookError):
            schemes.setdefault(scheme.name, trials.metric(scheme.name, headline.split))
    every = sensitivity.under_all(trials.outcomes, list(schemes.values()))
    alike: dict[object, list[Standing]] = {}
    for standing in every.standings:
        alike.setdefault((*standing.scores.items(), *standing.shared.items()), []).append(standing)
    shown_as = {each.scheme.name: group[0].scheme for group in alike.values() for each in group}
    for standing, *others in alike.values():
        scheme = standing.scheme
        yield Alternative(
            standing,
            [each.scheme for each in others],
            [flip for flip in every.flips if flip.scheme == scheme.name],
            _bridge_steps(trials, _lenient_to_strict(shown_as) if scheme == headline else [headline, scheme]),
        )


def _lenient_to_strict(shown_as: Mapping[str, Scheme]) -> Sequence[Scheme]:
    """The schemes from partial credit to passing every time, as far as they give different figures.

    `shown_as` has, for each scheme's name, the first scheme that gives the same figures.
    """
    distinct = [scheme for name, scheme in shown_as.items() if name == scheme.name]
    stops = [shown_as[name] for name in ("reward", "gated-reward", DEFAULT_SCHEME) if name in shown_as]
    stops += [scheme for scheme in distinct if scheme.repeats == "pass^k"][:1]
    stops = list({scheme.name: scheme for scheme in stops}.values())
    return stops if len(stops) > 1 else distinct[:2]


def _bridge_steps(trials: Trials, stops: Sequence[Scheme]) -> BridgeSteps | None:
    if not all(stop.value in VALUES and stop.repeats in REPEATS for stop in stops):
        return None
    moves = route(stops)
    found = {name: each for name, each in bridges(trials.outcomes, stops[0], moves).items() if each}
    return BridgeSteps(stops[0], stops[-1], moves, found) if moves and found else None


def _judges(request: Request, trials: Trials, same: dict[str, Any]) -> JudgeAudit | None:
    judge = pl.element().struct.field("judge")
    if not trials.outcomes.frame["criteria"].list.eval(judge != CODE).list.any().any():
        return None
    if trials.headline(request.scheme)[0].value not in VALUES:
        same = {**same, "scheme": DEFAULT_SCHEME}
    found = judges(files_of(request.data, trials.table) or request.data, reading=request.reading, **same)
    # This section shows no questions, so it has no use for the warnings about them.
    unshown = {notice for question in found.questions for notice in question.notices}
    return replace(found, warnings=tuple(notice for notice in found.warnings if notice not in unshown))


def _in_full(rows: pl.DataFrame, request: Request, table: TrialTable) -> list[tuple[Trial, float]]:
    """Each row's trial, with its steps where its source has them, and its reward."""
    return list(zip(rows_in_full(rows, request.data, table, request.reading), rows["_reward"], strict=True))


def _title(data: Data, table: TrialTable) -> str:
    books = [Path(source.name) for source in table.sources if source.format == "book"]
    names = [Path(path).expanduser().absolute().resolve().name for path in paths_in(data) or ()]
    if len(books) == len(table.sources) and all(book.is_file() for book in books):
        names = [read_header(book).name for book in books]
    names = list(dict.fromkeys(names))
    return ", ".join(names[:3]) + (", …" if names[3:] else "")


def _arguments(request: Request, table: TrialTable) -> list[str]:
    """A report is passed on, so a path outside the working folder is given by its last part alone."""
    here = Path.cwd()
    paths = [Path(path).expanduser().absolute() for path in files_of(request.data, table)]
    words = [str(path.relative_to(here)) if path.is_relative_to(here) else path.name for path in paths]
    return words and [*words, *as_flags(request.reading)]


def _folders(data: Data, table: TrialTable) -> list[str]:
    folders = dict.fromkeys(Path(path).expanduser().parent for path in files_of(data, table))
    return [str(folder) for folder in folders if folder.is_absolute() and folder != folder.parent]
