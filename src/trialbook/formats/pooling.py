"""Makes one trial table of the rows from many files."""

from collections import defaultdict
from collections.abc import Iterator

import polars as pl

from trialbook.formats import copies, naming, scales, traces
from trialbook.formats.base import SourceWithoutStatuses
from trialbook.formats.gathering import Gathered, Origin
from trialbook.formats.mixtures import mixtures
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.records.table import Source, TrialTable, conform
from trialbook.records.text import counted, encodable

_MOST_OF_A_KIND = 5


def pool(gathered: Gathered, described: str) -> TrialTable:
    """The table still has the reader's own columns, whose names begin with an underscore."""
    frames, origins, options = gathered.rows.flush(), gathered.origins, gathered.options
    if not any(frame.height for frame in frames):
        reasons = [*gathered.notices, *(notice for origin in origins for notice in origin.reading.notices)]
        why = " ".join(notice.message for notice in _condense(reasons) if notice.code != "columns-taken")
        raise TrialbookError(
            f"No trials in {described}. {why or 'Give a book, a table or a log, or their folder.'}"
        )
    notices: list[Notice] = []
    frame = conform(frames[0] if len(frames) == 1 else pl.concat(frames, how="diagonal_relaxed"))
    frame = copies.drop_copied_files(naming.name_from_parts(frame), origins, notices)
    frame = traces.join_outcomes(frame, origins, notices)
    frame = naming.name_from_files(_name_labelled_system(frame, origins), origins, options)
    frame = _drop_repeating_labels(frame, origins, notices)
    frame = copies.drop_copied_trials(frame, origins, notices)
    frame, labelled = _set_labels_aside(frame, origins, notices)
    frame = naming.keep_apart(frame, origins, options, notices)
    frame = _drop_ungraded(frame, origins, notices)
    frame = scales.fit_rewards(frame, origins, options, notices)
    frame = _number_trials(frame, origins, notices)
    frame = frame if labelled is None else pl.concat([frame, labelled])

    names = pl.Series([encodable(origin.file.name) for origin in origins], dtype=pl.String)
    used = frame["_origin"].unique().sort() if len(origins) > 1 else [0]
    stating = set(frame["_origin"].filter(frame["status"].is_not_null()).unique())
    sources = {names[index]: _source(names[index], origins[index], index in stating) for index in used}
    notices += [*mixtures(frame), *_only_labels([origins[index] for index in used])]
    frame = frame.with_columns(
        status=pl.col("status").fill_null("ok")
        if frame["status"].null_count() < frame.height
        else pl.lit("ok"),
        source_file=names.gather(frame["_origin"]) if len(origins) > 1 else pl.lit(names[0]),
    )
    readings = {id(origin.reading): origin.reading for origin in origins}.values()
    noticed = [notice for reading in readings for notice in reading.notices]
    return TrialTable(frame, _condense([*noticed, *gathered.notices, *notices]), tuple(sources.values()))


def _source(name: str, origin: Origin, has_statuses: bool) -> Source:
    kind = Source if has_statuses else SourceWithoutStatuses
    return kind(name, origin.format, origin.reading.started, origin.reading.scheme, origin.reading.about)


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
    name = named[0] if len(named) else naming.short_names([origins[files["_origin"][0]].file.name])[0]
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
    left_out = pl.col("_origin").is_in(ungraded) & copies.HAS_OUTCOME.any().over("system")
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
