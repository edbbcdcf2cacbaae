"""Problems that choose one option for each part, where the parts hang together as a tree."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trialbook.starters.engineering.model import Review, Solution

#: A value exactly at its limit must not fail by a rounding error.
_SLACK = 1e-9


@dataclass(frozen=True, slots=True)
class Option:
    #: The option in the form that an answer gives it.
    written: str | dict[str, str]
    cost: int
    #: Its figures from the catalogue.
    figures: Mapping[str, Any]

    def is_named_by(self, given: Any) -> bool:
        if isinstance(self.written, dict) and isinstance(given, dict):
            return all(given.get(key) == name for key, name in self.written.items())
        return bool(given == self.written)


@dataclass(frozen=True, slots=True)
class Limit:
    id: str
    #: One part, or a part and then its parent.
    parts: tuple[str, ...]
    #: Takes the figures of those parts' options, and returns a value and its upper limit.
    measure: Callable[..., tuple[float, float]]
    unit: str
    #: What it means that the value is over its limit.
    fault: str
    gate: bool = False

    def holds(self, *options: Option) -> bool:
        value, most = self.measure(*[option.figures for option in options])
        return value <= most + _SLACK


_Choices = dict[str, Option]


@dataclass(frozen=True, slots=True)
class Sizing:
    options: Mapping[str, Sequence[Option]]
    #: The parent of every part but the root.
    parents: Mapping[str, str]
    limits: Sequence[Limit]

    @property
    def requirements(self) -> dict[str, bool]:
        return {limit.id: limit.gate for limit in self.limits}

    def review(self, design: Any) -> Review:
        given = design if isinstance(design, dict) else {}
        chosen = {
            part: option
            for part, options in self.options.items()
            for option in options
            if option.is_named_by(given.get(part))
        }
        missed = {limit.id: why for limit in self.limits if (why := _why_missed(limit, chosen))}
        if absent := [part for part in self.options if part not in chosen]:
            return Review(missed, None, _not_chosen(absent))
        return Review(missed, _cost(chosen.values()))

    def solve(self, minded: Collection[str], frugal: bool = True) -> Solution | None:
        """A designer who is not frugal takes the dearest design that works."""
        (root,) = (part for part in self.options if part not in self.parents)
        ranked = self._ranked(root, [limit for limit in self.limits if limit.id in minded], frugal)
        if not ranked:
            return None
        return Solution({part: ranked[0][part].written for part in self.options}, _cost(ranked[0].values()))

    def _ranked(self, part: str, limits: list[Limit], frugal: bool) -> list[_Choices]:
        """For each workable option of this part, the best choices from it down. The best come first.

        This is exact, since no limit ties two branches together: once a part's option is fixed, each
        branch can take its own best.
        """
        own = [limit for limit in limits if limit.parts == (part,)]
        ranked = [{part: option} for option in self.options[part] if all(x.holds(option) for x in own)]
        for child in (child for child, parent in self.parents.items() if parent == part):
            joint = [limit for limit in limits if limit.parts == (child, part)]
            below = self._ranked(child, limits, frugal)
            fitting = (
                (above, next((b for b in below if all(x.holds(b[child], above[part]) for x in joint)), None))
                for above in ranked
            )
            ranked = [above | branch for above, branch in fitting if branch]
        return sorted(ranked, key=lambda choices: _cost(choices.values()), reverse=not frugal)


def _cost(options: Iterable[Option]) -> int:
    return sum(option.cost for option in options)


def _not_chosen(parts: Sequence[str]) -> str:
    return f"a part has no choice from the catalogue\n{', '.join(map(repr, parts))}"


def _why_missed(limit: Limit, chosen: _Choices) -> str | None:
    if absent := [part for part in limit.parts if part not in chosen]:
        return _not_chosen(absent)
    options = [chosen[part] for part in limit.parts]
    if limit.holds(*options):
        return None
    value, most = limit.measure(*[option.figures for option in options])
    return f"{limit.fault}\n{value:.6g} {limit.unit} is over {most:.6g} {limit.unit}"
