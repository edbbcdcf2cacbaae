"""Makes one trial table of the rows from many files."""

from collections import defaultdict
from collections.abc import Iterator
from typing import cast

import polars as pl

from trialbook.formats import duplicates, systems
from trialbook.formats.base import SourceWithoutStatuses
from trialbook.formats.duplicates import HAS_OUTCOME
from trialbook.formats.options import Options
from trialbook.formats.reader import Origin, Reader
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.records.table import Source, TrialTable, conform
from trialbook.records.text import counted, encodable

_MOST_OF_A_KIND = 5
_OUTCOMES = ("passed", "reward", "criteria")
_USUAL_TOPS = (1.0, 5.0, 10.0, 100.0)
_ROUNDING = 1e-6


def merge_trials(reader: Reader, described: str) -> TrialTable:
    """The table still has the reader's own columns, whose names begin with an underscore."""
    frames, origins, options = reader.rows.flush(), reader.origins, reader.options
    if not any(frame.height for frame in frames):
        reasons = [*reader.notices, *(notice for origin in origins for notice in origin.reading.notices)]
        why = " ".join(notice.message for notice in _condense(reasons) if notice.code != "columns-taken")
        raise TrialbookError(
            f"No trials in {described}. {why or 'Give a book, a table or a log, or their folder.'}"
        )
    notices: list[Notice] = []
    frame = conform(frames[0] if len(frames) == 1 else pl.concat(frames, how="diagonal_relaxed"))
    frame = duplicates.drop_copied_files(systems.name_from_parts(frame), origins, notices)
    frame = _join_outcomes(frame, origins, notices)
    frame = systems.name_from_files(_name_labelled_system(frame, origins), origins, options)
    frame = _drop_repeating_labels(frame, origins, notices)
    frame = duplicates.drop_copied_trials(frame, origins, notices)
    frame, labelled = _set_labels_aside(frame, origins, notices)
    frame = systems.keep_apart(frame, origins, options, notices)
    frame = _drop_ungraded(frame, origins, notices)
    frame = _fit_rewards(frame, origins, options, notices)
    frame = _number_trials(frame, origins, notices)
    frame = frame if labelled is None else pl.concat([frame, labelled])

    names = pl.Series([encodable(origin.file.name) for origin in origins], dtype=pl.String)
    used = frame["_origin"].unique().sort() if len(origins) > 1 else [0]
    stating = set(frame["_origin"].filter(frame["status"].is_not_null()).unique())
    sources = {names[index]: _source(names[index], origins[index], index in stating) for index in used}
    notices += [*systems.mixtures(frame), *_only_labels([origins[index] for index in used])]
    frame = frame.with_columns(
        status=pl.col("status").fill_null("ok")
        if frame["status"].null_count() < frame.height
        else pl.lit("ok"),
        source_file=names.gather(frame["_origin"]) if len(origins) > 1 else pl.lit(names[0]),
    )
    readings = {id(origin.reading): origin.reading for origin in origins}.values()
    noticed = [notice for reading in readings for notice in reading.notices]
    return TrialTable(frame, _condense([*noticed, *reader.notices, *notices]), tuple(sources.values()))


def _source(name: str, origin: Origin, has_statuses: bool) -> Source:
    kind = Source if has_statuses else SourceWithoutStatuses
    return kind(name, origin.format.name, origin.reading.started, origin.reading.scheme, origin.reading.about)


def _only_labels(origins: list[Origin]) -> Iterator[Notice]:
    for origin in origins:
        if origin.reading.of_labels and not origin.reading.options.labels:
            yield Notice(
                "labels-only",
                f"{origin.file.name} is a label table. It has no row for a trial that crashed or timed out "
                "ungraded, so its rates may be too high. For a system's score, give the book or trial table.",
            )


def _name_labelled_system(frame: pl.DataFrame, origins: list[Origin]) -> pl.DataFrame:
    """Label tables that name no system, each by other judges, speak of one system: the only one, if any."""
    options = origins[0].reading.options
    if not options.labels or options.apart or len(origins) < 2:
        return frame
    of_labels = pl.col("_origin").is_in([at for at, origin in enumerate(origins) if origin.reading.of_labels])
    nameless = of_labels & pl.col("system").is_null()
    files, named = frame.filter(nameless), frame.filter(~nameless)["system"].unique()
    judges = files.select("_origin", pl.col("criteria").list.eval(pl.element().struct.field("judge")))
    if files.is_empty() or judges.explode("criteria").drop_nulls().unique()["criteria"].is_duplicated().any():
        return frame
    if len(named) > 1:
        raise TrialbookError(
            f"{origins[files['_origin'][0]].file.name} does not say which of the {len(named)} systems its "
            "verdicts are about. Add a column 'system'."
        )
    name = named[0] if len(named) else systems.short_names([origins[files["_origin"][0]].file.name])[0]
    return frame.with_columns(system=pl.when(nameless).then(pl.lit(name, pl.String)).otherwise("system"))


def _drop_repeating_labels(frame: pl.DataFrame, origins: list[Origin], notices: list[Notice]) -> pl.DataFrame:
    """Labels of a task that another file has trials of are about those trials, and are no further ones."""
    of_labels = [index for index, origin in enumerate(origins) if origin.reading.of_labels]
    if len(of_labels) in (0, len(origins)) or origins[0].reading.options.labels:
        return frame
    is_label = pl.col("_origin").is_in(of_labels)
    left_out = is_label & (~is_label).any().over("system", "task")
    for index in frame.filter(left_out)["_origin"].unique().sort():
        message = (
            f"{origins[index].file.name} holds labels of trials that other files have, so it adds no trials."
        )
        notices.append(Notice("labels-left-out", message))
    return frame.filter(~left_out)


def _drop_ungraded(frame: pl.DataFrame, origins: list[Origin], notices: list[Notice]) -> pl.DataFrame:
    """A run that nobody graded would otherwise count as failures of a system's graded runs."""
    ungraded = [index for index, origin in enumerate(origins) if origin.reading.ungraded]
    if not ungraded:
        return frame
    left_out = pl.col("_origin").is_in(ungraded) & HAS_OUTCOME.any().over("system")
    for index, count in frame.filter(left_out).group_by("_origin", maintain_order=True).len().iter_rows():
        message = (
            f"Left out the {counted(count, 'trial')} of {origins[index].file.name}: that run was not graded."
        )
        notices.append(Notice("ungraded-run", message))
    return frame.filter(~left_out)


def _set_labels_aside(
    frame: pl.DataFrame, origins: list[Origin], notices: list[Notice]
) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """A label table speaks of trials that other files may label too, so its names and numbers stand."""
    if not origins[0].reading.options.labels or origins[0].reading.options.apart:
        return frame, None
    is_label = pl.col("_origin").is_in([at for at, origin in enumerate(origins) if origin.reading.of_labels])
    open_to_doubt = is_label & pl.col("trial").is_null() & (pl.col("trial") != 1).any().over("system", "task")
    for index in frame.filter(open_to_doubt)["_origin"].unique().sort():
        message = f"{origins[index].file.name}: took verdicts with no trial number as those of trial 1."
        notices.append(Notice("trial-assumed", f"{message} Their tasks have other trials: fill in 'trial'."))
    return frame.filter(~is_label), frame.filter(is_label).with_columns(pl.col("trial").fill_null(1))


def _number_trials(frame: pl.DataFrame, origins: list[Origin], notices: list[Notice]) -> pl.DataFrame:
    """Keeps a task's own trial numbers where they are complete and distinct, and else counts from 1."""
    task = ("system", "task")
    in_order = pl.int_range(1, pl.len() + 1).over(task)
    if frame["trial"].null_count() == frame.height:
        return frame.with_columns(trial=in_order)
    if (
        not frame["trial"].has_nulls()
        and frame.select(*task, "trial").hash_rows().sort().n_unique() == frame.height
    ):
        return frame
    repeats = frame.filter(
        pl.col("trial").is_not_null() & ~pl.struct(*task, "trial", "_origin").is_first_distinct()
    )
    if repeats.height:
        first = repeats.row(0, named=True)
        notices.append(
            Notice(
                "repeated-trial-numbers",
                f"{origins[first['_origin']].file.name}: task '{first['task']}' has trial "
                f"{first['trial']} more than once ({counted(repeats.height, 'such row')} in all). "
                "Each row was counted as a trial.",
            )
        )
    sound = (pl.col("trial").drop_nulls().n_unique() == pl.len()).over(task)
    place = pl.struct("_origin", "trial").rank("ordinal").over(task).cast(pl.Int64)
    return frame.with_columns(trial=pl.when(sound).then("trial").otherwise(place))


def _condense(notices: list[Notice]) -> tuple[Notice, ...]:
    """Each message once, and only the first few of a kind. Every skipped file is named."""
    kinds: dict[str, list[Notice]] = defaultdict(list)
    for notice in dict.fromkeys(notices):
        kinds[notice.code].append(Notice(notice.code, encodable(notice.message)))
    kept: list[Notice] = []
    for code, alike in kinds.items():
        if code == "skipped-file" or len(alike) <= _MOST_OF_A_KIND + 1:
            kept += alike
        else:
            rest = f"{len(alike) - _MOST_OF_A_KIND:,} more notices of this kind ({code}) are not shown."
            kept += [*alike[:_MOST_OF_A_KIND], Notice(code, rest)]
    return tuple(kept)


def _join_outcomes(frame: pl.DataFrame, origins: list[Origin], notices: list[Notice]) -> pl.DataFrame:
    """A row and its trace become one trial. What the row states comes before what the trace does."""
    of_traces = [index for index, origin in enumerate(origins) if origin.format.holds_traces]
    if not of_traces:
        return frame
    frame = frame if len(of_traces) == len(origins) else _join_traces(frame, of_traces, notices)
    if frame.filter(pl.col("_origin").is_in(of_traces)).height and not frame.select(HAS_OUTCOME.any()).item():
        message = (
            "The traces hold no evaluation results. Add a table with the columns trace_id, task and passed."
        )
        notices.append(Notice("no-outcomes", message))
    return frame


def _join_traces(frame: pl.DataFrame, of_traces: list[int], notices: list[Notice]) -> pl.DataFrame:
    is_trace = pl.col("_origin").is_in(of_traces)
    keyed = frame.with_columns(_trace=pl.col("trace_id").str.to_lowercase().str.replace_all("-", ""))
    rows, traces = keyed.filter(~is_trace), keyed.filter(is_trace)
    named = rows["_trace"].drop_nulls()
    if named.is_empty():
        return frame
    matched = named.filter(named.is_in(traces["_trace"].implode()))
    if matched.is_duplicated().any():
        twice = matched.filter(matched.is_duplicated())[0]
        raise TrialbookError(
            f"Several rows have the trace_id '{twice}'. Give each trace one row of outcomes."
        )

    joined = rows.join(
        traces.unique("_trace", keep="first"),
        on="_trace",
        how="left",
        suffix=" traced",
        maintain_order="left",
    )
    row_grades = pl.any_horizontal(pl.col(*_OUTCOMES, "criteria_met").is_not_null())
    merged = joined.select(
        pl.when(row_grades).then(name).otherwise(f"{name} traced").alias(name)
        if name in _OUTCOMES
        else pl.coalesce(name, f"{name} traced")
        for name in frame.columns
    )
    # The span's error is no failure where the row says that the trial passed.
    passed = pl.col("passed").fill_null(pl.col("reward") >= 1)
    merged = merged.with_columns(status=pl.when(passed).then(joined["status"]).otherwise("status"))
    if "_task_is_trace" in frame.columns:
        traced_task = pl.when(pl.col("_task_is_trace") == 1).then(joined["task traced"])
        merged = merged.with_columns(task=pl.coalesce(traced_task, "task"))
    alone = traces.filter(~pl.col("_trace").is_in(matched.implode())).drop("_trace")
    message = f"Joined {counted(matched.len(), 'trace')} to rows of outcomes by trace_id."
    if alone.height or named.len() > matched.len():
        message += (
            f" Traces with no row: {alone.height:,}. Rows with no trace: {named.len() - matched.len():,}."
        )
    notices.append(Notice("traces-joined", message))
    return pl.concat([merged, alone])


def _fit_rewards(
    frame: pl.DataFrame, origins: list[Origin], options: Options, notices: list[Notice]
) -> pl.DataFrame:
    """One scorer's scale is judged over all of its files, so that they stay comparable."""
    low, high = _extent(frame["reward"])
    if options.score_range is None and low >= 0 and high <= 1:
        return frame
    scorers: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, origin in enumerate(origins):
        if origin.format.raw_scores:
            scorers[origin.format.name, origin.reading.scorer or "reward"].append(index)
    for (_, scorer), indexes in scorers.items():
        its = pl.col("_origin").is_in(indexes)
        scores = frame.filter(its)["reward"].drop_nulls()
        where = origins[indexes[0]].file.name + (" and others" if indexes[1:] else "")
        bottom, top = _scale(scores, f"The score '{scorer}' in {where}", options, notices)
        fitted = ((pl.col("reward") - bottom) / (top - bottom)).clip(0, 1)
        frame = frame.with_columns(reward=pl.when(its).then(fitted).otherwise("reward"))
    return frame


def _extent(scores: pl.Series) -> tuple[float, float]:
    return cast(float, scores.min() or 0.0), cast(float, scores.max() or 0.0)


def _scale(scores: pl.Series, subject: str, options: Options, notices: list[Notice]) -> tuple[float, float]:
    low, high = _extent(scores)
    found = f"{subject} runs from {low:g} to {high:g}"
    if options.score_range:
        bottom, top = options.score_range
        if scores.len() and (low < bottom - _ROUNDING or high > top + _ROUNDING):
            raise TrialbookError(
                f"{found}, which is outside --score-range {bottom:g}:{top:g}. Widen the range."
            )
        return bottom, top
    if low >= -_ROUNDING and high <= 1 + _ROUNDING:
        return 0.0, 1.0
    nonzero = scores.filter(scores != 0)
    if nonzero.is_between(0, 1).sum() * 2 > nonzero.len():
        bottom, top, taken = 0.0, 1.0, "Most lie in 0..1, so the others were clipped to it"
    else:
        bottom, top = min(low, 0.0), next((top for top in _USUAL_TOPS if high <= top), high)
        taken = f"Took {bottom:g} as no credit and {top:g} as full credit"
    notices.append(Notice("score-range", f"{found}. {taken}. --score-range LOW:HIGH sets another scale."))
    return bottom, top
