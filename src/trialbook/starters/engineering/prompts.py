"""Writes a problem's prompt and reads it back. Graders and baselines know a problem by its prompt alone."""

import json
import re
from collections import deque
from contextlib import suppress
from functools import lru_cache
from typing import Any

from trialbook.starters.engineering.beams import BEAMS
from trialbook.starters.engineering.cables import CABLES
from trialbook.starters.engineering.model import Figures, Kind, Problem
from trialbook.starters.engineering.tray import TRAY

KINDS = {"tray": TRAY, "cables": CABLES, "beams": BEAMS}

_PROMPT = """\
{brief}

Find the cheapest design that holds every safety gate and meets every other requirement. A design that is \
incomplete or misses a gate gets no credit for its cost. Each other requirement that it misses adds \
rework_price to its cost. A value exactly at its limit is allowed.

```json
{figures}
```

End your reply with the design as JSON in this form. Text or a code fence may stand around it, and if there \
are several, the last one counts.

{{"design": {answer_format}}}"""

_DESIGN = re.compile(r'"design"\s*:\s*(?=[\[{])')
#: Keeps the time to read an answer in proportion to its length.
_MOST_TRIED = 20


def write_prompt(kind: Kind, figures: Figures) -> str:
    lines = ",\n".join(f'  "{key}": {_in_rows(value)}' for key, value in figures.items())
    return _PROMPT.format(brief=kind.brief, figures=f"{{\n{lines}\n}}", answer_format=kind.answer_format)


def _in_rows(value: Any) -> str:
    if isinstance(value, list) and isinstance(value[0], dict):
        return "[\n" + ",\n".join(f"    {json.dumps(row)}" for row in value) + "\n  ]"
    return json.dumps(value)


@lru_cache(maxsize=64)
def read_prompt(prompt: str) -> tuple[Problem, int]:
    """The problem and its price of rework."""
    (kind,) = (kind for kind in KINDS.values() if prompt.startswith(kind.brief))
    figures = json.loads(prompt.partition("```json")[2].partition("```")[0])
    return kind.problem(figures), figures["rework_price"]


def design_in(answer: str) -> Any:
    """The last design that is JSON, or None."""
    for found in reversed(deque(_DESIGN.finditer(answer), _MOST_TRIED)):
        with suppress(ValueError, RecursionError):
            return json.JSONDecoder().raw_decode(answer, found.end())[0]
    return None
