"""Reads trials in full, for what their rows do not say: their text, the cause of a failure, and signs."""

import functools
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trialbook.analysis.diagnosis.causes import causes_given
from trialbook.analysis.diagnosis.conduct import Conduct
from trialbook.analysis.diagnosis.divergence import first_difference
from trialbook.analysis.diagnosis.signs import all_signs
from trialbook.book.search import Document, SearchIndex
from trialbook.records.timeline import timeline
from trialbook.records.trial import Trial
from trialbook.viewer.passages import Passage, passages_of, searchable

_SEARCHES_REMEMBERED = 32


class Indexed(NamedTuple):
    """What stays in memory of one trial."""

    #: The `_version` of the row that it was made from.
    version: int
    #: Its number in the search index.
    document: int
    #: The two labels of `causes_of`, if the trial failed.
    causes: tuple[str, str] | None
    #: The signs that it shows, each with the number of the entry where it does.
    signs: tuple[tuple[str, int | None], ...]
    #: The signs that can be told for it, whether it shows them or not.
    told: frozenset[str]
    #: The signs that it proves its system's trials to be able to show.
    proven: frozenset[str]
    has_transcript: bool


class Index:
    def __init__(self) -> None:
        #: By each trial's `_ref`.
        self.trials: dict[str, Indexed] = {}
        self._search = SearchIndex()
        self._signs = all_signs()
        self._labels = {sign.name: sign.label for sign in self._signs}
        #: Many trials have the same causes and signs, which are kept once.
        self._shared: dict[Any, Any] = {}
        self._hits = functools.lru_cache(_SEARCHES_REMEMBERED)(lambda _words: _Hits())

    def add(self, rows: Sequence[dict[str, Any]], trials: Sequence[Trial | None]) -> None:
        documents, facts = [], []
        for row, found in zip(rows, trials, strict=True):
            # As in `diagnose`, a trial that nothing graded is a grader's error.
            trial = replace(found or Trial(row["system"], row["task"]), status=row["_status"])
            entries, failed = timeline(trial), row["_outcome"] == "failed"
            causes = causes_given(trial, first_difference(trial, entries)) if failed else None
            conduct, counts = Conduct(trial, entries), row["_outcome"] in ("passed", "failed")
            looks = [(sign.name, *sign.look(conduct)) for sign in self._signs if counts]
            signs = tuple((name, seen.at) for name, seen, _ in looks if seen and seen.present)
            told = frozenset(name for name, seen, _ in looks if seen)
            proven = frozenset(name for name, _, proves in looks if proves)
            labels = [("cause", 0, causes[0])] if causes else []
            labels += [("sign", at or 0, self._labels[name]) for name, at in signs if name in proven]
            passages = passages_of(trial, entries, labels)
            documents.append(Document.of(searchable(passages), passages))
            causes, signs, told, proven = (
                self._shared.setdefault(each, each) for each in (causes, signs, told, proven)
            )
            facts.append(Indexed(row["_version"], 0, causes, signs, told, proven, bool(entries)))
        for row, number, known in zip(rows, self._search.add(documents), facts, strict=True):
            self.trials[row["_ref"]] = known._replace(document=number)

    def holding(self, words: Sequence[str]) -> NDArray[np.int64]:
        """The documents with all these words. A repeated search looks only at those added since."""
        hits = self._hits(tuple(words))
        with hits.lock:
            if hits.through < (size := self._search.size):
                more = self._search.holding(words, hits.through)
                hits.documents = np.concatenate([hits.documents, more[more <= size]])
                hits.through = size
            return hits.documents

    def passages(self, document: int) -> list[Passage]:
        return [Passage(*each) for each in self._search.stored(document)]

    def close(self) -> None:
        self._search.close()


class _Hits:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.through = 0
        self.documents: NDArray[np.int64] = np.empty(0, np.int64)
