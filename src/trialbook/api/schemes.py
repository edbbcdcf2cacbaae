"""Finds the scheme that a user names, and checks before a run that a suite's tasks have what it needs.

A scheme is a name or a YAML file. Changes may follow it after commas, as in `reward,split=hidden`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from trialbook.analysis.outcomes import examples
from trialbook.analysis.schemes import K_REPEATS, Scheme, checked, named, with_k
from trialbook.records.errors import TrialbookError, suggest

if TYPE_CHECKING:
    from trialbook.suite.tasks import TaskSpec


#: A scheme is a dozen lines. Anything much longer is some other file.
_MOST_BYTES = 1 << 20


#: A scheme's name or YAML file, with any changes after commas: `reward,split=hidden`.
SchemeName = str | PathLike[str]


def _text(value: Any) -> str:
    if isinstance(value, dict | list) or value is None:
        raise TypeError
    return str(value)


def _domains(value: Any) -> tuple[tuple[str, str], ...]:
    return tuple(sorted((_text(domain).strip().lower(), _text(own)) for domain, own in value.items()))


#: How each key is read, and an example of it.
_KEYS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "name": (_text, "our-rule"),
    "value": (_text, "reward"),
    "domains": (_domains, "{law: reward}"),
    "repeats": (_text, "pass^k"),
    "k": (lambda value: int(_text(value)), "3"),
    "weighting": (_text, "domain"),
    "errors": (_text, "exclude"),
    "split": (_text, "hidden"),
    "pass_at": (lambda value: float(_text(value)), "0.8"),
    "gated_weights": (lambda value: tuple(float(_text(share)) for share in value), "[0.4, 0.6]"),
}


def find_scheme(name: SchemeName, folder: Path = Path()) -> Scheme:
    text = fspath(name)
    base, *changes = [text] if is_file_name(text) else text.split(",")
    if not (changes or is_file_name(base)):
        return named(base)
    scheme = _read(folder / base) if is_file_name(base) else named(base)
    return _changed(scheme, changes)


def is_file_name(text: str) -> bool:
    return text.lower().endswith((".yaml", ".yml"))


def _read(path: Path) -> Scheme:
    entries = _load(path)
    scheme = Scheme(path.stem)
    for key, value in entries.items():
        try:
            scheme = _with(scheme, str(key), value)
        except TrialbookError as error:
            raise TrialbookError(f"{path}, line {entries.lc.key(key)[0] + 1}: {error}") from None
    try:
        return checked(scheme)
    except TrialbookError as error:
        raise TrialbookError(f"{path}: {error}") from None


def _changed(scheme: Scheme, changes: Sequence[str]) -> Scheme:
    """The scheme with changes such as `split=hidden`, which become part of its name."""
    for change in changes:
        key, equals, value = (part.strip() for part in change.partition("="))
        if not equals:
            raise TrialbookError(
                f"'{change}' is not a change to a scheme. Write one as in reward,split=hidden."
            )
        scheme = _with(scheme, key.replace("-", "_"), value)
    if scheme.name in K_REPEATS and scheme.k:
        scheme = with_k(scheme, scheme.k)
    checked(scheme)
    return replace(scheme, name=",".join([scheme.name, *changes]))


def check_tasks(scheme: Scheme, tasks: Sequence["TaskSpec"]) -> None:
    if lack := _lack(scheme, tasks):
        raise TrialbookError(f"the scheme '{scheme.name}' cannot be applied: {lack}")


def _with(scheme: Scheme, key: str, value: Any) -> Scheme:
    if key not in _KEYS:
        raise TrialbookError(f"A scheme has no key '{key}'. {suggest(key, _KEYS)}")
    convert, example = _KEYS[key]
    try:
        choice = convert(value)
    except (TypeError, ValueError, AttributeError):
        raise TrialbookError(
            f"The value of '{key}' cannot be read. Write it as in `{key}: {example}`."
        ) from None
    if key == "repeats" and choice[5:].isdigit():
        counted = named(choice)
        return replace(scheme, repeats=counted.repeats, k=counted.k)
    return replace(scheme, **{key: choice})


def _load(path: Path) -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        if path.stat().st_size > _MOST_BYTES:
            raise TrialbookError(f"{path} is over 1 MiB, so it is not a scheme file.")
        entries = YAML().load(path.read_bytes())
    except OSError as error:
        raise TrialbookError(f"Cannot read the scheme file {path}: {error.strerror}.") from None
    except (YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else str(path)
        raise TrialbookError(
            f"{where}: this is not valid YAML: {getattr(error, 'problem', error)}."
        ) from None
    if not isinstance(entries, dict):
        raise TrialbookError(f"{path}: a scheme file holds keys and values, such as `value: reward`.")
    return entries


def _lack(scheme: Scheme, tasks: Sequence["TaskSpec"]) -> str | None:
    if scheme.split is not None:
        splits = sorted({task.split for task in tasks if task.split})
        if scheme.split not in splits:
            advice = suggest(scheme.split, splits) if splits else "Give the tasks a `split`."
            return f"no task is in the split '{scheme.split}'. {advice}"
        tasks = [task for task in tasks if task.split == scheme.split]
    needs = {"domain": scheme.weighting == "domain" or scheme.domains, "weight": scheme.weighting == "weight"}
    for key, needed in needs.items():
        if needed and (lacking := [task.id for task in tasks if getattr(task, key) is None]):
            which = (
                "no task has a"
                if len(lacking) == len(tasks)
                else f"the task {examples(pl.Series(lacking))} has no"
            )
            return f"{which} `{key}`. Give every task one, or use another scheme."
    if needs["weight"] and not any(task.weight for task in tasks):
        return "every task's `weight` is 0. Give some a weight above 0, or use another scheme."
    if scheme.uses_gates and not any(criterion.gate for task in tasks for criterion in task.criteria):
        return "no criterion is a gate. Mark one with `gate: true`, or use another scheme."
    return None
