"""A check in words, for a person who labels what code decided."""

import json
from typing import Any

from trialbook.suite.criteria import STEP_CHECKS

_OF_A_VALUE = {
    "equals": "is",
    "not_equals": "is not",
    "contains": "contains",
    "not_contains": "does not contain",
    "matches": "matches the pattern",
    "not_matches": "does not match the pattern",
    "number": "gives the number",
    "json_schema": "fits the JSON Schema",
}


def statement(criterion: str, parts: dict[str, Any]) -> str:
    """`parts` are the criterion's keys, as in the suite."""
    if "called" in parts:
        return f"The agent called {_call(parts['called'])} without an error."
    if "not_called" in parts:
        return f"The agent never tried {_call(parts['not_called'])}."
    if "steps" in parts:
        return f"The agent called {', then '.join(map(_call, parts['steps']))}."
    if not looks_at_text(parts):
        given = f" with {_quoted(parts['args'])}" if parts.get("args") else ""
        return f"The work meets '{criterion}', which a program checks{given}. Skip it if you cannot tell."
    subject = f"file {parts['file']}" if "file" in parts else "answer"
    if "json_path" in parts:
        subject = f"value at {parts['json_path']} in the {subject}"
    said = next((f"{verb} {_quoted(parts[key])}" for key, verb in _OF_A_VALUE.items() if key in parts), None)
    return f"The {subject} {said or 'exists'}{_leeway(parts)}."


def looks_at_text(parts: dict[str, Any]) -> bool:
    return not parts.keys().isdisjoint({*_OF_A_VALUE, "file", "json_path"})


def looks_at_steps_alone(parts: dict[str, Any]) -> bool:
    return not parts.keys().isdisjoint(STEP_CHECKS)


def _leeway(parts: dict[str, Any]) -> str:
    within = [f"{parts['tolerance']:g}"] if "tolerance" in parts else []
    within += [f"{100 * parts['relative_tolerance']:g}%"] if "relative_tolerance" in parts else []
    if within:
        return f", within {' or '.join(within)}"
    return ", in any letter case" if parts.get("ignore_case") else ""


def _call(step: dict[str, Any]) -> str:
    return f"{step['tool']} with {_quoted(step['args'])}" if step.get("args") else str(step["tool"])


def _quoted(value: Any) -> str:
    return f'"{value}"' if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
