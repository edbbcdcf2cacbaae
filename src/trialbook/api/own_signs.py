"""Finds the signs that a user names."""

from collections.abc import Iterable
from pathlib import Path

from trialbook.analysis.diagnosis.signs import OwnSign, Sign, all_signs
from trialbook.records.errors import TrialbookError


def signs_named(given: OwnSign | str | Iterable[OwnSign | str]) -> list[Sign]:
    """Every sign to look for: the registry's, and then these."""
    own = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return all_signs([_imported(sign) if isinstance(sign, str) else sign for sign in own])


def _imported(reference: str) -> OwnSign:
    from trialbook.suite.code import SuiteCode

    module, _, function = reference.rpartition(":")
    if not (module and function):
        raise TrialbookError(
            f"--sign '{reference}' names no function. Write module:function or file.py:function."
        )
    folder = Path.cwd()
    if module.endswith(".py"):
        if not (file := Path(module).expanduser().resolve()).is_file():
            raise TrialbookError(f"--sign: there is no file {module}.")
        folder, module = file.parent, file.stem
    try:
        return SuiteCode(folder).function(f"{module}:{function}")
    except TrialbookError as error:
        raise TrialbookError(f"--sign: {error}".replace("beside the suite", "in this folder")) from error
