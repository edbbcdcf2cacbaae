"""Reads what people state by hand: a suite's `about`, an `--about` file, and published claims."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from trialbook.analysis.audit import about as abouts
from trialbook.analysis.audit.about import About, Keys, read_key, text
from trialbook.analysis.audit.claims import Claim
from trialbook.analysis.schemes import K_REPEATS, Scheme, checked, with_k
from trialbook.api.counting import find_scheme
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.messages import Notice
from trialbook.records.table import Source
from trialbook.tables.cells import parse_number

#: These files are a few dozen lines. Anything much longer is some other file.
_MOST_MIB = 8
#: A book adds these to its suite's `about`.
_OF_BOOKS = ("judge_models", "judge_panel", "label_samples")

_Place = tuple[str | int, ...]
_Where = Callable[[_Place], str]


def stated_about(source: Source, notices: list[Notice]) -> About:
    """A mistake in a finished run's `about` can no longer be mended there, so it is only a notice."""
    entries: dict[str, Any] = {}
    for key, value in source.about.items():
        try:
            entries |= {} if key in _OF_BOOKS else _about_entry(key, value)
        except TrialbookError as error:
            message = f"{source.name}, in the suite's `about`: {error} --about FILE can state it instead."
            notices.append(Notice("about-not-read", message))
    return About(**entries)


def check_about(about: Mapping[str, Any], where: _Where) -> list[Notice]:
    """What an audit would not be able to read in a suite's `about`, while that can still be mended."""
    notices = []
    for key, value in about.items():
        try:
            _about_entry(key, value)
        except TrialbookError as error:
            notices.append(Notice("about-not-read", f"{where(('about', key))}: {error}"))
    return notices


def given_about(given: str | PathLike[str] | Mapping[str, Any], notices: list[Notice]) -> dict[str, Any]:
    """The entries of a mapping or a file, which may also stand under the key `about`, as in a suite."""
    stated, where = (
        (given, lambda _: "about") if isinstance(given, Mapping) else _load(Path(given).expanduser())
    )
    inner: _Place = ("about",) if "about" in stated else ()
    entries: dict[str, Any] = {}
    for key, value in _mapping(stated["about"] if inner else stated, where(inner), "built_by: Acme").items():
        with _at(where((*inner, key))):
            entries |= _about_entry(str(key), value)
        if key not in abouts.KEYS:
            advice = suggest(str(key), abouts.KEYS)
            notices.append(
                Notice("about-not-read", f"{where((*inner, key))}: audit has no use for '{key}'. {advice}")
            )
    return entries


def _about_entry(key: str, value: Any) -> dict[str, Any]:
    if key in abouts.KEYS:
        return {} if value is None else {key: read_key(key, value)}
    if meant := abouts.meant(key):
        raise TrialbookError(f"There is no key '{key}'. Did you mean '{meant}'?")
    return {}


def _score(value: Any) -> float:
    if not 0 <= (score := parse_number(text(value), ".")) <= 1:
        raise ValueError
    return score


def _count(value: Any) -> int:
    if not (1 <= (count := parse_number(text(value), ".")) <= 1e15 and count == math.floor(count)):
        raise ValueError
    return int(count)


def _dollars(value: Any) -> float:
    if (usd := parse_number(text(value), ".")) < 0:
        raise ValueError
    return usd


_CLAIM_KEYS: Keys = {
    "name": (text, "Acme Agent"),
    "score": (_score, "48.3%"),
    "source": (text, "Acme's blog, May 2026"),
    "benchmark": (text, "SWE-bench Verified"),
    "split": (text, "public"),
    "tasks": (_count, "85"),
    "trials": (_count, "3"),
    "scheme": (text, "pass@1"),
    "model": (text, "gpt-5"),
    "cost_per_task": (_dollars, "1.20"),
    **abouts.KEYS,
}


def is_claim_file(path: str | PathLike[str]) -> bool:
    return Path(path).suffix.lower() in (".yaml", ".yml")


def read_claims(path: Path) -> list[Claim]:
    """One claim, or a list under `claims` that shares the keys beside it."""
    stated, where = _load(path)
    if "systems" in stated or isinstance(stated.get("tasks"), list):
        raise TrialbookError(
            f"{path} is a suite, not a claim. Run it with `trialbook run`, and audit its book."
        )
    common = _claim_entries({key: stated[key] for key in stated if key != "claims"}, (), where, path)
    if "claims" not in stated:
        return [_claim(common, path.stem, where(()))]
    if not (isinstance(listed := stated["claims"], list) and listed):
        raise TrialbookError(
            f"{where(('claims',))}: `claims` is a list, such as [{{score: 48.3%, tasks: 85}}]."
        )
    claims = []
    for at, each in enumerate(listed):
        place = "claims", at
        own = _claim_entries(_mapping(each, where(place), "score: 48.3%"), place, where, path)
        claims.append(_claim(common | own, f"{path.stem} {at + 1}", where(place)))
    return claims


def _claim_entries(stated: Mapping[str, Any], place: _Place, where: _Where, path: Path) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, value in stated.items():
        if key == "about":
            inner = _mapping(value, where((*place, key)), "built_by: Acme")
            entries |= _claim_entries(inner, (*place, key), where, path)
            continue
        with _at(where((*place, key))):
            if key not in _CLAIM_KEYS:
                raise TrialbookError(f"A claim has no key '{key}'. {suggest(key, [*_CLAIM_KEYS, 'claims'])}")
            if value is not None:
                entries[key] = read_key(key, value, _CLAIM_KEYS)
                if key == "scheme":
                    entries[key] = success_scheme(checked(find_scheme(entries[key], path.parent)))
    return entries


def success_scheme(scheme: Scheme) -> Scheme:
    if not scheme.higher_is_better:
        raise TrialbookError(
            f"'{scheme.name}' does not measure success. Use a scheme such as pass@1 or reward."
        )
    return scheme


def _claim(entries: Mapping[str, Any], name: str, where: str) -> Claim:
    if "score" not in entries:
        raise TrialbookError(f"{where}: a claim needs its figure. Add it, as in `score: 48.3%`.")
    own = {"name": entries.get("model", name)} | {key: entries[key] for key in entries.keys() - abouts.KEYS}
    claim = Claim(**own, about=About(**{key: entries[key] for key in entries.keys() & abouts.KEYS}))
    if (scheme := claim.scheme) is None:
        return claim
    if claim.trials and claim.trials < (scheme.k or 1):
        raise TrialbookError(
            f"{where}: {scheme.name} takes {scheme.k} trials of a task, and `trials` is {claim.trials}."
        )
    if claim.trials and scheme.repeats in K_REPEATS and scheme.k is None:
        scheme = with_k(scheme, claim.trials)
    return replace(claim, scheme=scheme, split=claim.split or scheme.split)


def _load(path: Path) -> tuple[Mapping[str, Any], _Where]:
    from trialbook.suite.yaml_file import YamlFile

    if not path.is_file():
        raise TrialbookError(f"{path}: there is no such file. Check the path.")
    if path.stat().st_size > _MOST_MIB << 20:
        raise TrialbookError(f"{path} is over {_MOST_MIB} MiB, so it is neither a claim nor an `about` file.")
    file = YamlFile(path, _MOST_MIB)
    return _mapping(file.value, file.where(()), "built_by: Acme"), file.where


def _mapping(value: Any, where: str, example: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise TrialbookError(f"{where}: this must hold keys and values, such as `{example}`.")
    return value


@contextmanager
def _at(where: str) -> Iterator[None]:
    try:
        yield
    except TrialbookError as error:
        raise TrialbookError(f"{where}: {error}") from None
