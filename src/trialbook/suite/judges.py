"""How a model judge is written."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from trialbook.records.trial import CODE, PANEL, is_person
from trialbook.suite.endpoints import ModelSpec
from trialbook.suite.values import JsonObject, Name, Seconds


class JudgeSpec(ModelSpec):
    """A model that decides `judge` criteria."""

    name: Name | None = None
    """Its name in results. By default, the model's."""
    timeout: Seconds = 300.0
    """Seconds for one verdict, with all of its tries."""
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    """The limit on one reply, reasoning included."""
    params: JsonObject = Field(default_factory=dict)
    """Added to each request's body, such as `temperature`."""

    @property
    def called(self) -> str:
        return self.name or self.model

    @model_validator(mode="after")
    def _own_name(self) -> Self:
        if self.called in (CODE, PANEL) or is_person(self.called):
            raise ValueError(f"'{self.called}' is kept for other graders. Give this judge another `name`.")
        return self


def _distinct(judges: list[JudgeSpec]) -> list[JudgeSpec]:
    names = [judge.called for judge in judges]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two judges are called '{twice[0]}'. Give one of them another `name`.")
    return judges


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


Judges = Annotated[
    list[JudgeSpec],
    BeforeValidator(_listed, json_schema_input_type=JudgeSpec | list[JudgeSpec]),
    AfterValidator(_distinct),
]
