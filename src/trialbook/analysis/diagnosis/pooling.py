"""Joins the labels that only the other trials show to be one cause.

One trial cannot tell that `Alice` in "no customer Alice" is a particular. Many labels that differ in that one
word can. Likewise, reasons that differ in every task are prose, and name no cause.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from trialbook.analysis.diagnosis.causes import Quote
from trialbook.analysis.diagnosis.masking import MASK
from trialbook.records.messages import Message

#: A place holds a particular if it has so many different words, and the typical one is in few tasks.
_LEAST_WORDS, _FEW_TASKS = 5, 3
#: A word that is in so many times more tasks than the typical one is a cause of its own.
_STANDS_OUT = 4
#: A quoted name, several capitalised words, or a word, which may have dots and slashes. Codes and types of
#: exception are none.
_CAPITALISED = r"[A-ZÀ-Þ][^\W\dA-Z]++"
_WORD = re.compile(
    rf"'[^' ]++'|`[^` ]++`|(?<=[^:] ){_CAPITALISED}(?: {_CAPITALISED}){{1,2}}\b"
    r"|(?<![\w./'`-])[^\W\d][\w-]*+(?:(?:[./][\w-]++)++(?!:)|(?![./:]\w))"
)
_NO_PARTICULAR = re.compile(r"\d|(?:Error|Exception|Warning)$")


def pooled_labels(failures: Iterable[tuple[str, str, str]]) -> dict[str, str]:
    """The label to use in place of each. A failure is its task and the two labels of `causes_of`."""
    tasks: dict[str, set[str]] = defaultdict(set)
    broader: dict[str, str] = {}
    for task, label, broad in failures:
        tasks[label].add(task)
        broader[label] = broad
    pooled = _without_particulars(tasks)
    reach: dict[str, set[str]] = defaultdict(set)
    for label, new in pooled.items():
        reach[new] |= tasks[label]
    lone: dict[str, list[str]] = defaultdict(list)
    for label, new in pooled.items():
        if len(reach[new]) == 1:
            lone[broader[label]].append(label)
    for broad, labels in lone.items():
        if len({task for label in labels for task in tasks[label]}) >= _LEAST_WORDS:
            pooled |= dict.fromkeys(labels, broad)
    return pooled


class TopCauses(NamedTuple):
    #: The labels with their trials, largest first.
    causes: list[tuple[str, int]]
    #: How many failed trials were read.
    trials: int


def top_causes(failures: Sequence[tuple[str, str, str, str]], most: int) -> dict[str, TopCauses]:
    """Each system's largest causes. A failure is its system, and then as in `pooled_labels`."""
    pooled = pooled_labels(failure[1:] for failure in failures)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for system, _, label, _ in failures:
        counts[system][pooled[label]] += 1
    return {
        system: TopCauses(sorted(own.items(), key=lambda each: (-each[1], each[0]))[:most], own.total())
        for system, own in counts.items()
    }


def _without_particulars(tasks: Mapping[str, set[str]]) -> dict[str, str]:
    # Only hashes are kept at first, since there may be as many labels as trials, each with many words.
    known = {hash(label): label for label in tasks}
    seen = Counter(key for label in tasks for key in {key for key, _, _ in _blanks(label)})
    families: dict[int, dict[str, tuple[Quote, Quote]]] = defaultdict(dict)
    for label in tasks:
        for key, quote, word in _blanks(label):
            if seen[key] >= _LEAST_WORDS or key in known:
                families[key][label] = quote, Quote(_blanked(quote, word))
    pooled: dict[str, str] = {}
    for key, family in sorted(families.items(), key=lambda each: (-len(each[1]), min(each[1]))):
        sizes = {label: len(tasks[label]) for label in family if label not in pooled}
        if len(sizes) >= _LEAST_WORDS and (typical := median(sizes.values())) <= _FEW_TASKS:
            joining = [label for label, size in sizes.items() if size < _STANDS_OUT * typical + 1]
        elif key in known and len(tasks[known[key]]) >= _FEW_TASKS:
            # Now and then a random id has no digit. A name in quotes was kept on purpose.
            quotes = known[key].count("'")
            joining = [label for label, size in sizes.items() if size == 1 and label.count("'") == quotes]
        else:
            continue
        pooled |= {label: _replaced(label, *family[label]) for label in joining}
    return {label: pooled.get(label, label) for label in tasks}


def _blanks(label: str) -> Iterator[tuple[int, Quote, re.Match[str]]]:
    """For each word that may be a particular, the hash of the label with that word masked."""
    for quote in _quotes(label):
        words = [word for word in _WORD.finditer(quote) if not _NO_PARTICULAR.search(word[0])]
        for word in words:
            # Enough must be left to say what went wrong, or "timed out" would join "locked out".
            if len(words) > 2 or word[0][0] == "'" or (len(words) == 2 and word[0][0].isupper()):
                yield hash(label.replace(quote, _blanked(quote, word))), quote, word


def _blanked(quote: str, word: re.Match[str]) -> str:
    return quote[: word.start()] + MASK + quote[word.end() :]


def _quotes(label: object) -> list[Quote]:
    if isinstance(label, Message):
        return [quote for param in label.params.values() for quote in _quotes(param)]
    return [label] if isinstance(label, Quote) else []


def _replaced(label: str, old: Quote, new: Quote) -> str:
    if isinstance(label, Message):
        return Message(label.template, **{name: _replaced(p, old, new) for name, p in label.params.items()})
    return new if isinstance(label, Quote) and label == old else label
