"""What a model or a person says about a trial outside its grading. It counts in no score."""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, TypeVar

T = TypeVar("T")

Kind = Literal["answer", "label", "note"]

#: The book that holds the annotations of a log, a table or a folder has its name, and this ending.
ANNOTATIONS_ENDING = ".annotations.db"
_USED = ("cost_usd", "input_tokens", "output_tokens")


@dataclass(frozen=True, slots=True)
class Draw:
    """One drawing of a random sample."""

    seed: int
    #: How many trials it was drawn from.
    population: int


@dataclass(frozen=True, slots=True)
class Annotation:
    """A model's `answer` to a question, a person's `label` on a question or a criterion, or a `note`."""

    kind: Kind
    #: The question, or the criterion's id. A note needs none.
    name: str | None = None
    #: `question_wording(name)`, or the `wording` of the criterion's verdict.
    wording: str | None = field(default=None, repr=False)
    #: A model judge's name, `human` or `human:NAME`.
    judge: str | None = None
    #: None where the judge could not say, and `reason` then says why.
    met: bool | None = None
    score: float | None = None
    #: A JSON value. An answer has its `model`, and under `entries` the numbers of the entries that it cites.
    value: Any = None
    #: The reason, or a note's text.
    reason: str | None = None
    #: The positions in the trial's messages of those that it relies on.
    cited: tuple[int, ...] = ()
    #: The random draw that chose the trial. None for a trial that was picked by hand.
    sample: int | None = None
    cost_usd: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    #: These are set when it is read: its time in seconds since 1970, what `sample` stands for, and the path
    #: of its book if that is not the trial's own.
    given: float | None = field(default=None, compare=False)
    draw: Draw | None = field(default=None, compare=False, repr=False)
    book: str | None = field(default=None, compare=False, repr=False)

    @property
    def is_on_question(self) -> bool:
        return self.name is not None and self.wording == question_wording(self.name)

    @property
    def is_empty(self) -> bool:
        return self.met is None and self.score is None and not self.reason

    @property
    def entries(self) -> list[int]:
        """The numbers of the timeline's entries that it cites."""
        return list(self.fact("entries") or ())

    @property
    def author(self) -> tuple[str | None, str | None, str | None]:
        """The judge's name, model and effort. One name may have stood for several models."""
        return self.judge, self.fact("model"), self.fact("effort")

    def fact(self, key: str) -> Any:
        return self.value.get(key) if isinstance(self.value, dict) else None

    def to_dict(self) -> dict[str, Any]:
        shown = asdict(self) | {"cited": list(self.cited), "entries": self.entries}
        return {key: value for key, value in shown.items() if key not in ("wording", "draw", "book")}


@dataclass(frozen=True, slots=True)
class Home:
    """Where a trial that was read from a file has its annotations."""

    #: The path of the book that takes new ones. It need not exist yet.
    book: str
    #: The trial's place in its file, which does not depend on what else is read, or how.
    place: str
    #: The system, task and number under which `book` holds the trial. None if it only annotates it.
    key: tuple[str, str, int] | None = None
    #: Other books of annotations that may speak of the trial.
    others: tuple[str, ...] = ()


def question_wording(question: str) -> str:
    return json.dumps({"question": question})


def in_drawn_order(items: Iterable[T], seed: int, name_of: Callable[[T], str]) -> list[T]:
    """A random order in which two items keep their places to each other, whatever others there are."""
    return sorted(items, key=lambda item: hashlib.sha256(ascii((seed, name_of(item))).encode()).digest())


def standing(annotations: list[Annotation]) -> list[Annotation]:
    """Each author's latest note, and their latest answer or label on each wording. An empty one withdraws.

    A label on a sampled trial and one that was given by hand never replace each other. An answer has the cost
    of the tries that it replaces too.
    """
    latest: dict[object, Annotation] = {}
    for each in annotations:
        by_hand = each.kind == "label" and each.sample is None
        key = each.kind, each.name, each.wording, each.author, by_hand
        latest[key] = _with_costs_of(latest[key], each) if key in latest else each
    return [each for each in latest.values() if each.kind == "answer" or not each.is_empty]


def _with_costs_of(earlier: Annotation, later: Annotation) -> Annotation:
    used = {name: (getattr(earlier, name), getattr(later, name)) for name in _USED}
    sums: dict[str, Any] = {name: None if None in parts else sum(parts) for name, parts in used.items()}
    return replace(later, **sums)
