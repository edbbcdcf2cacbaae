"""The filter that an address holds, and the trials that get through it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, reduce

import numpy as np

from trialbook.records.search_words import words_of
from trialbook.records.text import printable
from trialbook.viewer.catalogue import Catalogue, Mask, Places
from trialbook.viewer.indexing import Index

_MOST_WORDS = 8


@dataclass(frozen=True, slots=True)
class Filter:
    """Each field is a key of the query. An empty one lets every trial through."""

    run: str = ""
    system: str = ""
    task: str = ""
    #: A trial's outcome or its status.
    status: str = ""
    #: A criterion that the trial missed.
    criterion: str = ""
    cause: str = ""
    sign: str = ""
    #: `yes` for the trials of suspect tasks.
    suspect: str = ""
    search: str = ""

    @classmethod
    def of(cls, query: Mapping[str, str], first_run: str) -> "Filter":
        given = {"run": first_run, **query}
        return cls(**{field.name: given.get(field.name, "") for field in fields(cls)})

    def given(self) -> dict[str, str]:
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name))}


class Selection:
    """The trials that get through a filter. A trial is named by its place in the catalogue's rows."""

    def __init__(self, catalogue: Catalogue, index: Index, wanted: Filter, sort: str = "") -> None:
        self.catalogue, self.wanted, self.sort = catalogue, wanted, sort
        self._index, self.words = index, words_of(wanted.search)
        self._masks = {
            name: self._having(name, value) for name, value in wanted.given().items() if name != "search"
        }
        if self.words:
            self._masks["search"] = self._holding(self.words)

    def _having(self, name: str, value: str) -> Mask:
        facet, size = self.catalogue.facets[name], self.catalogue.size
        if value in facet.values:
            return facet.having(value, size)
        # As with `--system`, `ours` also stands for `ours@monday`, which it is called beside other runs.
        alike = [each for each in facet.names if name == "system" and each.rpartition("@")[0] == value]
        alike += [each for each in facet.names if not each.isprintable() and as_sent(each) == as_sent(value)]
        return reduce(np.logical_or, (facet.having(each, size) for each in alike), np.zeros(size, np.bool_))

    def _holding(self, words: Sequence[str]) -> Mask:
        documents, last = self._index.holding(words), self.catalogue.last_document
        found = np.zeros(last + 1, np.bool_)
        found[documents[documents <= last]] = True
        return found.take(self.catalogue.documents)

    def without(self, *names: str) -> Mask | None:
        """Which trials get through the rest of the filter. None if there is no rest."""
        masks = [mask for name, mask in self._masks.items() if name not in names]
        return reduce(np.logical_and, masks) if masks else None

    @cached_property
    def mask(self) -> Mask:
        mask = self.without()
        return np.ones(self.catalogue.size, np.bool_) if mask is None else mask

    @cached_property
    def places(self) -> Places:
        """In the list's order."""
        order = self.catalogue.table.order(self.sort)
        return order.compress(self.mask.take(order)) if self._masks else order

    @property
    def partial(self) -> bool:
        """Whether more trials may get through once they are indexed."""
        return bool(self.catalogue.unindexed and self._masks.keys() & {"search", "cause", "sign"})

    def absent_words(self) -> list[str]:
        """The first few words of the search that no trial has, which is why nothing was found."""
        words = [] if self.partial else self.words[:_MOST_WORDS]
        return [word for word in words if not self._holding([word]).any()]

    def counts(self, name: str, most: int) -> dict[str, int]:
        """How many trials each value of this field would leave. Of many values, those that leave most."""
        facet = self.catalogue.facets[name]
        counts = facet.counts(self.without(name))
        codes = np.flatnonzero(counts)
        if len(codes) > most:
            least = np.partition(counts[codes], -most)[-most]
            above = np.flatnonzero(counts > least)
            codes = np.sort([*above, *np.flatnonzero(counts == least)[: most - len(above)]])
        found = {facet.names[code]: int(counts[code]) for code in codes.tolist()}
        if (chosen := getattr(self.wanted, name)) and chosen not in found:
            found[chosen] = int(self.mask.sum())
        return found

    def neighbours(self, place: int) -> tuple[int | None, int | None, int]:
        """The trials before and after this one, and how many come before it. It need not get through."""
        order = self.catalogue.table.order(self.sort)
        before = int(np.count_nonzero(self.mask.take(order[: np.argmax(order == place)])))
        after = before + bool(self.mask[place])
        return (
            int(self.places[before - 1]) if before else None,
            int(self.places[after]) if after < len(self.places) else None,
            before,
        )


def as_sent(name: str) -> str:
    """A name as it comes back from a form: control characters are spelled out, and line breaks are lost."""
    return printable(name).replace("\n", "")
