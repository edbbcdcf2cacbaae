"""Lets commands share a group of flags, declared once as a dataclass. `cli.help` has their headings."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from trialbook.cli.help import OUTPUT
from trialbook.reporting.translation import ENGLISH, languages, using_language

Json = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.", rich_help_panel=OUTPUT)]
_Lang = Annotated[
    str,
    typer.Option(
        "--lang",
        metavar="|".join(languages()),
        help="The language of the words and the numbers. JSON and errors stay in English.",
        rich_help_panel=OUTPUT,
    ),
]


def given_in(group: Any) -> dict[str, Any]:
    return {name: value for name, value in dataclasses.asdict(group).items() if value is not None}


def as_words(group: Any) -> list[str]:
    """A group's flags as they were given."""
    return words_for(given_in(group))


def words_for(flags: dict[str, Any]) -> list[str]:
    return [
        word
        for name, given in flags.items()
        if given is not None and given is not False
        for value in (given if isinstance(given, list) else [given])
        for word in (f"--{name.replace('_', '-')}", *(() if value is True else (str(value),)))
    ]


def spread_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command with each dataclass parameter replaced by that dataclass's fields, as typer needs."""
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        if dataclasses.is_dataclass(parameter.annotation):
            group = groups[parameter.name] = parameter.annotation
            flat += inspect.signature(group).parameters.values()  # type: ignore[arg-type]
        else:
            flat.append(parameter)

    @functools.wraps(command)
    def spread(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in dataclasses.fields(group)})
        command(**given)

    spread.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flat]
    )
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return spread


def with_language(command: Callable[..., None]) -> Callable[..., None]:
    """The command with the flag `--lang`, which sets the current language while the command runs."""

    @functools.wraps(command)
    def in_language(*, lang: str, **given: Any) -> None:
        with using_language(lang):
            command(**given)

    flag = inspect.Parameter("lang", inspect.Parameter.KEYWORD_ONLY, default=ENGLISH, annotation=_Lang)
    signature = inspect.Signature([*inspect.signature(command).parameters.values(), flag])
    in_language.__signature__ = signature  # type: ignore[attr-defined]
    in_language.__annotations__ = {**command.__annotations__, "lang": _Lang}
    return in_language
