"""The `Sign` protocol, and how signs are looked for in one trial.

A new built-in sign is one object in `sign_rules.py` and one line in `SIGNS` in `trialbook.records.registry`.
A plug-in names its object, or a plain function of a trial, in the entry-point group `trialbook.signs`.
"""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trialbook.analysis.diagnosis.conduct import Conduct
from trialbook.records.errors import TrialbookError
from trialbook.records.registry import SIGNS
from trialbook.records.timeline import Entry
from trialbook.records.trial import Trial


@dataclass(frozen=True, slots=True)
class Seen:
    present: bool
    #: The number of the entry that shows it, if one does.
    at: int | None = None


@dataclass(frozen=True, kw_only=True)
class Sign:
    """Something that a rule can see in a trial, and that may go with failing.

    Each text is a `Message`, which a page translates, or a plain string, which it shows as it is.
    """

    #: Its key in JSON, such as `gives-up`.
    name: str
    label: str
    #: A sentence on when a trial has it.
    meaning: str
    #: Gives None where the sign cannot be told, which leaves the trial out of its rates.
    find: Callable[[Conduct], Seen | bool | None]
    #: Whether a trial proves that its system's trials can show the sign. Where none does, it is unknown in
    #: all of them: an agent that is never seen to act may have no tools, or may not record its steps.
    evidence: Callable[[Conduct], bool] = lambda conduct: True

    def look(self, conduct: Conduct) -> tuple[Seen | None, bool]:
        """What `find` and `evidence` say of the trial."""
        try:
            found, proven = self.find(conduct), self.evidence(conduct)
        except (Exception, SystemExit) as error:
            raise self._error(conduct.trial, f"raised {type(error).__name__}: {error}") from error
        if isinstance(found, bool | np.bool_):
            return Seen(bool(found)), proven
        if found is None or isinstance(found, Seen):
            return found, proven
        raise self._error(conduct.trial, f"returned {found!r:.60}")

    def _error(self, trial: Trial, problem: str) -> TrialbookError:
        return TrialbookError(
            f"On task '{trial.task}' of '{trial.system}', the sign '{self.name}' {problem.rstrip('.')}. It "
            "must return True, False, or None where it cannot tell."
        )


#: A sign, or a function of a trial that gives True, False, a `Seen`, or None where it cannot tell.
OwnSign = Sign | Callable[[Trial], Any]


def validate_sign(name: str, sign: object) -> Sign:
    """The sign under this name. A plain function has the first paragraph of its docstring as its meaning."""
    if isinstance(sign, Sign):
        for field in ("name", "label", "meaning"):
            if not (isinstance(text := getattr(sign, field), str) and text.strip()):
                raise TypeError(f"its `{field}` must be text, and is {text!r}")
        return replace(sign, name=name)
    if not callable(sign) or inspect.iscoroutinefunction(sign):
        raise TypeError(f"it must be a Sign or a plain function of a trial, and is {sign!r:.60}")
    described = inspect.getdoc(sign) if inspect.isroutine(sign) else None
    meaning = " ".join((described or "").partition("\n\n")[0].split())
    return Sign(name=name, label=name, meaning=meaning or name, find=lambda conduct: sign(conduct.trial))


def all_signs(extra: Iterable[OwnSign] = ()) -> list[Sign]:
    """The built-in signs, those of plug-ins, and then the `extra` ones."""
    signs = list(SIGNS.values())
    for number, own in enumerate(extra, 1):
        name = own.name if isinstance(own, Sign) else getattr(own, "__name__", "<lambda>")
        name = f"sign-{number}" if name == "<lambda>" else name
        try:
            signs.append(validate_sign(name, own))
        except TypeError as error:
            raise TrialbookError(f"The sign '{name}' cannot be used: {error}.") from error
    for name, count in Counter(sign.name for sign in signs).items():
        if count > 1:
            raise TrialbookError(f"Two signs have the name '{name}'. Rename one, or give it only once.")
    return signs


def signs_of(trial: Trial, entries: Sequence[Entry]) -> dict[str, Seen]:
    """The signs that can be told from this trial alone, by name. `entries` is its timeline."""
    conduct = Conduct(trial, entries)
    looks = ((sign.name, *sign.look(conduct)) for sign in all_signs())
    return {name: seen for name, seen, proven in looks if seen and proven}


def sign_label(name: str) -> str:
    return next((sign.label for sign in all_signs() if sign.name == name), name)
