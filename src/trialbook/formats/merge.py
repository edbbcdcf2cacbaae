"""Makes one trial table of the rows from many files.

It names the systems, drops copies, joins traces to their outcomes, brings scores to 0..1 and numbers trials.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, cast, get_args

import polars as pl

from trialbook.formats import duplicates, systems
from trialbook.formats.duplicates import HAS_OUTCOME
from trialbook.formats.homes import with_places
from trialbook.formats.options import Options
from trialbook.formats.reader import Origin, Reader
from trialbook.formats.reports import join_reports
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Notice, Plural, joined
from trialbook.records.table import Source, SourceWithoutStatuses, TrialTable, conform
from trialbook.records.text import encodable
from trialbook.records.trial import STEPS_UNSEEN, UnseenCause

_MOST_OF_A_KIND = 5
_OUTCOMES = ("passed", "reward", "criteria")
_USUAL_TOPS = (1.0, 5.0, 10.0, 100.0)
_ROUNDING = 1e-6


def merge_trials(reader: Reader, described: str) -> TrialTable:
    """The trial table of all that the reader has read.

    It still has the reader's own columns, whose names begin with an underscore. `described` names the input
    in an error.
    """
    frames, origins, options = reader.rows.flush(), reader.origins, reader.options
    if not any(frame.height for frame in frames):
        reasons = [*reader.notices, *(notice for origin in origins for notice in origin.reading.notices)]
        why = " ".join(
            notice.message
            for notice in _condense(reasons)
            if notice.code not in ("columns-taken", "rows-taken")
        )
        if not why and reader.ignored:
            kinds = ", ".join(f"{count:,} {kind}" for kind, count in reader.ignored.most_common(5))
            why = f"It holds only other files ({kinds}). Give a book, a table or a log, or their folder."
        if not why and reader.annotation_books:
            why = "It holds only annotations. Give the log or the table that they are about."
        raise TrialbookError(
            f"No trials in {described}. {why or 'Give a book, a table or a log, or their folder.'}"
        )
    notices: list[Notice] = []
    frame = conform(frames[0] if len(frames) == 1 else pl.concat(frames, how="diagonal_relaxed"))
    frame = with_places(frame) if reader.keep else frame
    frame = join_reports(systems.name_from_parts(frame), origins, notices)
    frame = duplicates.drop_copied_files(frame, origins, notices)
    frame = _join_outcomes(frame, origins, notices)
    frame = systems.name_from_files(_name_labelled_system(frame, origins), origins, options, notices)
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
    notices += _steps_unseen(frame, origins)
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


def _steps_unseen(frame: pl.DataFrame, origins: list[Origin]) -> Iterator[Notice]:
    """A book warns of this itself. What was exported from one has only the column."""
    if STEPS_UNSEEN not in frame.columns:
        return
    warned = [
        at
        for at, origin in enumerate(origins)
        if any(n.code == "steps-unseen" for n in origin.reading.notices)
    ]
    blind = frame.select("system", "_origin", STEPS_UNSEEN).filter(
        pl.col(STEPS_UNSEEN).cast(pl.String).is_in(get_args(UnseenCause)), ~pl.col("_origin").is_in(warned)
    )
    for system, trials in blind.group_by("system", maintain_order=True).len().iter_rows():
        problem = Message("the steps of {trials:,} of its trials were not seen", trials=trials)
        yield Notice("steps-unseen", joined([joined([f"'{system}'", problem], ": "), "."], ""))


def _only_labels(origins: list[Origin]) -> Iterator[Notice]:
    for origin in origins:
        if origin.reading.of_labels and not origin.reading.options.labels:
            yield Notice(
                "labels-only",
                Message(
                    "{file} is a label table. It has no row for a trial that crashed or timed out ungraded, "
                    "so its rates may be too high. For a system's score, give the book or trial table.",
                    file=origin.file.name,
                ),
            )


def _name_labelled_system(frame: pl.DataFrame, origins: list[Origin]) -> pl.DataFrame:
    """Gives one system's name to label tables that name none and share no judge.

    If the other files name exactly one system, the labels are about that one.
    """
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
    """Drops the labels of tasks that another file has trials of, because they describe those trials."""
    of_labels = [index for index, origin in enumerate(origins) if origin.reading.of_labels]
    if len(of_labels) in (0, len(origins)) or origins[0].reading.options.labels:
        return frame
    is_label = pl.col("_origin").is_in(of_labels)
    left_out = is_label & (~is_label).any().over("system", "task")
    for index in frame.filter(left_out)["_origin"].unique().sort():
        notices.append(
            Notice(
                "labels-left-out",
                Message(
                    "{file} holds labels of trials that other files have, so it adds no trials.",
                    file=origins[index].file.name,
                ),
            )
        )
    return frame.filter(~left_out)


def _drop_ungraded(frame: pl.DataFrame, origins: list[Origin], notices: list[Notice]) -> pl.DataFrame:
    """Drops a run that was never graded if its system has graded runs, or it would count as failures."""
    ungraded = [index for index, origin in enumerate(origins) if origin.reading.ungraded]
    if not ungraded:
        return frame
    left_out = pl.col("_origin").is_in(ungraded) & HAS_OUTCOME.any().over("system")
    for index, count in frame.filter(left_out).group_by("_origin", maintain_order=True).len().iter_rows():
        notices.append(
            Notice(
                "ungraded-run",
                Plural(
                    "Left out the {count:,} trial of {file}: that run was not graded.",
                    "Left out the {count:,} trials of {file}: that run was not graded.",
                    count=count,
                    file=origins[index].file.name,
                ),
            )
        )
    return frame.filter(~left_out)


def _set_labels_aside(
    frame: pl.DataFrame, origins: list[Origin], notices: list[Notice]
) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """Separates the rows of label tables, which must keep their systems' names and their trial numbers.

    Other files may label the same trials, and are matched by those.
    """
    if not origins[0].reading.options.labels or origins[0].reading.options.apart:
        return frame, None
    is_label = pl.col("_origin").is_in([at for at, origin in enumerate(origins) if origin.reading.of_labels])
    ambiguous = is_label & pl.col("trial").is_null() & (pl.col("trial") != 1).any().over("system", "task")
    for index in frame.filter(ambiguous)["_origin"].unique().sort():
        notices.append(
            Notice(
                "trial-assumed",
                Message(
                    "{file}: took verdicts with no trial number as those of trial 1. Their tasks have other "
                    "trials: fill in 'trial'.",
                    file=origins[index].file.name,
                ),
            )
        )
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
                Plural(
                    "{file}: task '{task}' has trial {trial} more than once ({count:,} such row in all). "
                    "Each row was counted as a trial.",
                    "{file}: task '{task}' has trial {trial} more than once ({count:,} such rows in all). "
                    "Each row was counted as a trial.",
                    count=repeats.height,
                    file=origins[first["_origin"]].file.name,
                    task=first["task"],
                    trial=first["trial"],
                ),
            )
        )
    sound = (pl.col("trial").drop_nulls().n_unique() == pl.len()).over(task)
    place = pl.struct("_origin", "trial").rank("ordinal").over(task).cast(pl.Int64)
    return frame.with_columns(trial=pl.when(sound).then("trial").otherwise(place))


def _condense(notices: list[Notice]) -> tuple[Notice, ...]:
    """Keeps each message once, and only the first few with one code. Every skipped file is named."""
    kinds: dict[str, list[Notice]] = defaultdict(list)
    for notice in dict.fromkeys(notices):
        kinds[notice.code].append(Notice(notice.code, _encodable(notice.message)))
    kept: list[Notice] = []
    for code, alike in kinds.items():
        if code == "skipped-file" or len(alike) <= _MOST_OF_A_KIND + 1:
            kept += alike
        else:
            kept += [
                *alike[:_MOST_OF_A_KIND],
                Notice(
                    code,
                    Message(
                        "{number:,} more notices of this kind ({code}) are not shown.",
                        number=len(alike) - _MOST_OF_A_KIND,
                        code=code,
                    ),
                ),
            ]
    return tuple(kept)


def _encodable(text: Any) -> Any:
    """The message or parameter with any lone surrogates spelled out, and still ready to be translated."""
    if not isinstance(text, Message):
        return encodable(text) if isinstance(text, str) else text
    params = {name: _encodable(value) for name, value in text.params.items()}
    return Plural(*text.forms, **params) if isinstance(text, Plural) else Message(text.template, **params)


def _join_outcomes(frame: pl.DataFrame, origins: list[Origin], notices: list[Notice]) -> pl.DataFrame:
    """Makes one trial of each trace and the row that has its `trace_id`.

    Where both state a value, the row's is taken.
    """
    of_traces = [index for index, origin in enumerate(origins) if origin.format.holds_traces]
    if not of_traces:
        return frame
    frame = frame if len(of_traces) == len(origins) else _join_traces(frame, of_traces, notices)
    if frame.filter(pl.col("_origin").is_in(of_traces)).height and not frame.select(HAS_OUTCOME.any()).item():
        notices.append(
            Notice(
                "no-outcomes",
                Message(
                    "The traces hold no evaluation results. Add a table with the columns trace_id, task and "
                    "passed.",
                ),
            )
        )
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

    combined = rows.join(
        traces.unique("_trace", keep="first"),
        on="_trace",
        how="left",
        suffix=" traced",
        maintain_order="left",
    )
    row_grades = pl.any_horizontal(pl.col(*_OUTCOMES, "criteria_met").is_not_null())
    merged = combined.select(
        pl.when(row_grades).then(name).otherwise(f"{name} traced").alias(name)
        if name in _OUTCOMES
        else pl.coalesce(name, f"{name} traced")
        for name in frame.columns
    )
    # An error in a span does not fail a trial that the row says has passed.
    passed = pl.col("passed").fill_null(pl.col("reward") >= 1)
    merged = merged.with_columns(status=pl.when(passed).then(combined["status"]).otherwise("status"))
    if "_task_is_trace" in frame.columns:
        traced_task = pl.when(pl.col("_task_is_trace") == 1).then(combined["task traced"])
        merged = merged.with_columns(task=pl.coalesce(traced_task, "task"))
    alone = traces.filter(~pl.col("_trace").is_in(matched.implode())).drop("_trace")
    message: str = Plural(
        "Joined {count:,} trace to rows of outcomes by trace_id.",
        "Joined {count:,} traces to rows of outcomes by trace_id.",
        count=matched.len(),
    )
    if alone.height or named.len() > matched.len():
        rest = Message(
            "Traces with no row: {traces:,}. Rows with no trace: {rows:,}.",
            traces=alone.height,
            rows=named.len() - matched.len(),
        )
        message = joined([message, rest], " ")
    notices.append(Notice("traces-joined", message))
    return pl.concat([merged, alone])


def _fit_rewards(
    frame: pl.DataFrame, origins: list[Origin], options: Options, notices: list[Notice]
) -> pl.DataFrame:
    """Brings raw scores to 0..1.

    A score's scale is judged over all of its files, so that they stay comparable.
    """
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
        where = origins[indexes[0]].file.name
        where = Message("{file} and others", file=where) if indexes[1:] else where
        bottom, top = _scale(scores, scorer, where, options, notices)
        fitted = ((pl.col("reward") - bottom) / (top - bottom)).clip(0, 1)
        frame = frame.with_columns(reward=pl.when(its).then(fitted).otherwise("reward"))
    return frame


def _extent(scores: pl.Series) -> tuple[float, float]:
    return cast(float, scores.min() or 0.0), cast(float, scores.max() or 0.0)


def _scale(
    scores: pl.Series, scorer: str, where: str, options: Options, notices: list[Notice]
) -> tuple[float, float]:
    """The scores that mean no credit and full credit."""
    low, high = _extent(scores)
    found = Message(
        "The score '{scorer}' in {where} runs from {low:g} to {high:g}",
        scorer=scorer,
        where=where,
        low=low,
        high=high,
    )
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
        bottom, top, taken = 0.0, 1.0, Message("Most lie in 0..1, so the others were clipped to it")
    else:
        bottom, top = min(low, 0.0), next((top for top in _USUAL_TOPS if high <= top), high)
        taken = Message("Took {low:g} as no credit and {high:g} as full credit", low=bottom, high=top)
    notices.append(
        Notice(
            "score-range",
            Message("{found}. {taken}. --score-range LOW:HIGH sets another scale.", found=found, taken=taken),
        )
    )
    return bottom, top
