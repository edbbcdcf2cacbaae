"""All that the viewer knows of its trials at one moment, in arrays that a filter runs through quickly."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trialbook.analysis.diagnosis.pooling import pooled_labels
from trialbook.analysis.diagnosis.suspects import suspect_tasks
from trialbook.analysis.outcomes import CRITERION
from trialbook.records import rules
from trialbook.viewer.grid import Grid
from trialbook.viewer.indexing import Indexed
from trialbook.viewer.sources import Sources

Mask = NDArray[np.bool_]
Places = NDArray[np.int64]

#: The columns that the list can be sorted by. `new` is the order in which the viewer met the trials.
SORTS = {
    "task": "task",
    "system": "system",
    "run": "_run",
    "trial": "trial",
    "outcome": "_outcome",
    "reward": "_reward",
    "steps": "steps_total",
    "time": "seconds",
    "cost": "cost_usd",
    "new": "_arrived",
}


@dataclass(frozen=True, slots=True)
class Facet:
    """One way to filter. A trial has any number of its values: `places[i]` has the value `codes[i]`."""

    values: Mapping[str, int]
    names: Sequence[str]
    places: Places
    codes: Places

    @classmethod
    def of(cls, pairs: Iterable[tuple[int, str | None]]) -> "Facet":
        values: dict[str, int] = {}
        coded = [(at, values.setdefault(value, len(values))) for at, value in pairs if value is not None]
        places, codes = np.array(coded, np.int64).reshape(-1, 2).T.copy()
        return cls(values, list(values), places, codes)

    def having(self, value: str, size: int) -> Mask:
        mask = np.zeros(size, np.bool_)
        mask[self.places[self.codes == self.values.get(value, -1)]] = True
        return mask

    def counts(self, among: Mask | None) -> Places:
        """How many of these trials have each value, in the order of `names`."""
        codes = self.codes if among is None else self.codes.compress(among.take(self.places))
        return np.bincount(codes, minlength=len(self.names))


class Table:
    """What follows from one reading of the sources."""

    def __init__(self, sources: Sources, number: int, before: "Table | None") -> None:
        self.sources, self.number = sources, number
        rows = sources.rows
        self.places = {ref: at for at, ref in enumerate(rows["_ref"])}
        # A trial that was run again has a new row in its book, and so is new too.
        key = pl.concat_str("_ref", "_id", separator=" ", ignore_nulls=True).alias("_key")
        if before is None:
            self.rows = rows.with_columns(_arrived=pl.lit(number, pl.Int64))
        else:
            known = before.rows.select(key, "_arrived")
            rows = rows.with_columns(key).join(known, on="_key", how="left", maintain_order="left")
            self.rows = rows.drop("_key").with_columns(pl.col("_arrived").fill_null(number))
        self.rows = self.rows.rechunk()
        self.arrived: Places = self.rows["_arrived"].to_numpy()
        self.has = {name for name, column in SORTS.items() if self.rows[column].count()}
        #: Whether it takes the run's name to say where a system's trial is from.
        self.has_reruns = self.rows.n_unique(["system", "_run"]) > self.rows.n_unique("system")
        self.facets = self._facets()
        self._orders: dict[str, Places] = {}

    def _facets(self) -> dict[str, Facet]:
        rows = self.rows.with_row_index("_at")
        ended = rows.filter(pl.col("_outcome") != "waiting")
        # An undecided criterion is not listed as missed: the trial's status says that its grader failed.
        missed = (
            ended.select("_at", "criteria")
            .explode("criteria")
            .unnest("criteria")
            .filter(CRITERION.met.is_not_null() & rules.missed(CRITERION))
            .select("_at", "id")
            .unique(maintain_order=True)
        )
        return {
            "run": Facet.of(enumerate(rows["_run"])),
            "system": Facet.of(enumerate(rows["system"])),
            "task": Facet.of(enumerate(rows["task"])),
            "status": Facet.of([*enumerate(rows["_outcome"]), *ended["_at", "_status"].iter_rows()]),
            "criterion": Facet.of(missed.iter_rows()),
        }

    def order(self, sort: str) -> Places:
        """The places of all rows by a key of `SORTS`, downwards after a minus. Unknown values come last."""
        if (name := sort.removeprefix("-")) not in SORTS:
            sort = ""
        if sort not in self._orders:
            places = pl.int_range(pl.len())
            if sort:
                key = pl.col(SORTS[name])
                if self.rows.schema[SORTS[name]] == pl.String:  # t2 comes before t10.
                    padded = key.str.to_lowercase().str.replace_all(r"[0-9]+", "0" * 20 + "$0")
                    key = padded.str.replace_all(r"0*([0-9]{20})", "$1")
                places = places.sort_by(key, descending=sort != name, nulls_last=True, maintain_order=True)
            self._orders[sort] = self.rows.select(places).to_series().to_numpy()
        return self._orders[sort]

    @cached_property
    def passes(self) -> list[tuple[str, str, int, int]]:
        """Each run and system, with how many of its trials passed and how many count."""
        counted = self.rows.select("_run", "system", "_outcome").filter(
            pl.col("_outcome").is_in(["passed", "failed"])
        )
        groups = counted.group_by("_run", "system", maintain_order=True)
        return groups.agg((pl.col("_outcome") == "passed").sum(), pl.len()).rows()

    def rows_at(self, places: Places | Sequence[int]) -> list[dict[str, Any]]:
        return self.rows[pl.Series(places, dtype=pl.UInt32)].to_dicts()

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.rows, self.sources.outcomes, self.sources.scheme)

    @cached_property
    def suspects(self) -> dict[str, Sequence[str]]:
        """The tasks that are worth a review, most suspect first, each with its reasons."""
        outcomes = self.sources.outcomes
        tasks = suspect_tasks(outcomes, self.sources.scheme) if outcomes.frame.height else []
        return {each.task: each.reasons for each in tasks if each.flagged}


class Catalogue:
    """A table, with as much of the index as there is. It never changes, so one request sees one state."""

    def __init__(self, table: Table, index: Mapping[str, Indexed]) -> None:
        self.table, self.size = table, table.rows.height
        #: By place. A trial that has changed keeps what was known of it, until it has been read again.
        self.indexed = [index.get(ref) for ref in table.rows["_ref"]]
        versions = zip(self.indexed, table.rows["_version"], strict=True)
        self.unindexed = [at for at, (each, now) in enumerate(versions) if not each or each.version != now]
        known = [(at, each) for at, each in enumerate(self.indexed) if each]
        self.transcripts = sum(each.has_transcript for _, each in known)
        self.documents: Places = np.array([each.document if each else 0 for each in self.indexed], np.int64)
        self.last_document = int(self.documents.max(initial=0))
        tasks, self._systems = table.rows["task"].to_list(), table.rows["system"].to_list()
        # As in `diagnose`, labels that differ only in a particular are one cause.
        self._pooled = pooled_labels((tasks[at], *each.causes) for at, each in known if each.causes)
        proofs = {(self._systems[at], each.proven) for at, each in known}
        self._proven = {(system, sign) for system, signs in proofs for sign in signs}
        doubted = table.rows["task"].is_in(list(table.suspects)).arg_true()
        self.facets = table.facets | {
            "cause": Facet.of((at, self.cause(at)) for at, _ in known),
            "sign": Facet.of((at, sign) for at, _ in known for sign in self.signs(at)),
            "suspect": Facet.of((at, "yes") for at in doubted),
        }

    @cached_property
    def told(self) -> Facet:
        """The signs that can be told for each trial. A sign's rate is of these trials alone."""
        trials = enumerate(zip(self._systems, self.indexed, strict=True))
        return Facet.of(
            (at, sign)
            for at, (system, each) in trials
            if each
            for sign in each.told
            if (system, sign) in self._proven
        )

    def cause(self, place: int) -> str | None:
        known = self.indexed[place]
        return self._pooled[known.causes[0]] if known and known.causes else None

    def signs(self, place: int) -> dict[str, int | None]:
        """The signs that `diagnose` counts for the trial, each with the entry that shows it."""
        shown = known.signs if (known := self.indexed[place]) else ()
        return {sign: at for sign, at in shown if (self._systems[place], sign) in self._proven}
