"""How a task is written."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    GetPydanticSchema,
    PlainSerializer,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from trialbook.records.plain import as_text, structured
from trialbook.records.registry import AGENTS
from trialbook.records.transcript import ChatMessage
from trialbook.records.trial import RESERVED_COLUMNS
from trialbook.suite.criteria import AnyCriterion, ExpectedStep
from trialbook.suite.prompts import Attachments, MessageSpec, PromptPart, is_inline, text_or_messages
from trialbook.suite.systems import AnyAgentSpec
from trialbook.suite.values import (
    Json,
    Name,
    Names,
    Pattern,
    Reference,
    Seconds,
    Spec,
    Structure,
    Text,
    WorkPath,
    as_json,
)


class HintSpec(Spec):
    """A person's scripted answer. Each is given once."""

    answer: Text
    when: Pattern | None = None
    """Give it only to a question in which this pattern is found, in any letter case."""


class FileSpec(Spec):
    text: Text | None = None
    copy_of: str | None = None
    """A file or folder, relative to the suite."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.text is None) == (self.copy_of is None):
            raise ValueError("give the file's text, or {copy_of: PATH}.")
        return self


def sources_of(files: Mapping[str, FileSpec], folder: Path) -> dict[str, str | Path]:
    """Each file's text, or the path to copy it from."""
    return {name: folder / f.copy_of if f.copy_of else f.text or "" for name, f in files.items()}


def _short_for(key: str, spec: type[Spec]) -> BeforeValidator:
    """Lets plain text stand for the mapping `{key: text}`."""
    return BeforeValidator(
        lambda value: {key: value} if isinstance(value, str | int | float) else value,
        json_schema_input_type=str | spec,
    )


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("this is empty. Write what the agent is asked to do.")
    return text


def _own_column(name: str) -> str:
    if name in RESERVED_COLUMNS:
        raise ValueError(f"'{name}' is a column of the trial table. Choose another name.")
    return name


def _expected(value: Any, text: ValidatorFunctionWrapHandler) -> Any:
    """A scalar is text, so that `007` and `19.90` stay as they were typed."""
    value = structured(value)
    if isinstance(value, dict | list):
        return as_json(value)
    return text(as_text(value) if isinstance(value, bool) else value)


Expected = Annotated[
    Any,
    GetPydanticSchema(lambda _, handler: handler(str | None)),
    WrapValidator(_expected),
    PlainSerializer(lambda value: value),
    WithJsonSchema({"type": ["string", "number", "boolean", "object", "array", "null"]}),
]
Hint = Annotated[HintSpec, _short_for("answer", HintSpec)]
File = Annotated[FileSpec, _short_for("text", FileSpec)]


class ReferenceSpec(Spec):
    """A correct solution, which only `run --validate` uses."""

    answer: Expected = None
    files: dict[WorkPath, File] = Field(default_factory=dict)
    """Left in the work folder."""
    agent: AnyAgentSpec | None = None
    """An agent that solves the task, written as under a system."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.agent) == (self.answer is not None or bool(self.files)):
            raise ValueError("give a reference either an `agent`, or an `answer` and any `files`.")
        return self

    @property
    def answer_text(self) -> str:
        return "" if self.answer is None else as_text(self.answer)


def _reference_for_short(value: Any) -> Any:
    if not isinstance(value, dict | ReferenceSpec):
        return {"agent": {"python": value}} if callable(value) else {"answer": value}
    return {"agent": value} if isinstance(value, dict) and value.keys() & AGENTS.built_in else value


Solution = Annotated[
    ReferenceSpec,
    BeforeValidator(_reference_for_short, json_schema_input_type=Text | ReferenceSpec | AnyAgentSpec),
]


class UserSpec(Spec):
    """A simulated user. The task's prompt is their first message, and they answer each of the agent's."""

    script: Annotated[list[Hint], Field(min_length=1)] | None = None
    """What the user says next: the first unused line that fits. Where none does, the user leaves."""
    instructions: Text | None = None
    """Who the user is and what they want, for the suite's `user_model` to play. The agent never sees it."""
    player: Reference | None = None
    """A class that plays the user by a benchmark's own rules, and writes their first message too."""
    max_turns: Annotated[int, Field(ge=1)] | None = None
    """Replies after which the user leaves. By default 20 for a model, and the whole of a script."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.player and self.script is None and self.instructions is None:
            return self
        if self.player or (self.script is None) == (self.instructions is None):
            raise ValueError("give the user either a script, or instructions for the suite's user_model.")
        texts = [line.answer for line in self.script] if self.script else [self.instructions or ""]
        if not all(text.strip() for text in texts):
            raise ValueError("the user has an empty line or empty instructions. Fill it in.")
        return self


def _script_for_short(value: Any) -> Any:
    return {"script": value} if isinstance(value, list | tuple) else value


User = Annotated[UserSpec, BeforeValidator(_script_for_short, json_schema_input_type=list[Hint] | UserSpec)]


class TaskSpec(Spec):
    """A prompt, what the agent may use, and the criteria that judge the outcome."""

    id: Name
    prompt: Annotated[
        str,
        AfterValidator(_not_blank),
        WrapValidator(text_or_messages, json_schema_input_type=Text | list[MessageSpec]),
    ]
    """Text, or a list of messages that ends with a user's."""
    #: A `prompt` that was written as a list is moved here, and leaves the text of its last message behind.
    prompt_messages: SkipJsonSchema[list[MessageSpec] | None] = None
    attachments: Attachments = Field(default_factory=list)
    """Images and PDFs that come with the prompt, by their paths from the suite's folder."""
    system_prompt: Annotated[Text, AfterValidator(_not_blank)] | None = None
    """This task's own system prompt. In the tool loop it follows the system's."""
    expect: Expected = None
    """Short for one criterion: the answer is this text after trimming, or this mapping or list as JSON."""
    criteria: list[AnyCriterion] = Field(default_factory=list)
    # It is left out of books and their digests, because it changes no real system's trial.
    reference: Solution | None = Field(default=None, exclude=True)
    """A correct answer, or an agent that solves the task, for `run --validate`. No other agent sees it."""

    context: Structure = Field(default_factory=dict)
    """Given to the agent, and shown to judges."""
    tools: Names | None = None
    """The tools that the agent may use. By default, all of the suite's."""
    files: dict[WorkPath, File] = Field(default_factory=dict)
    """Put in the work folder before the agent starts."""
    grader_files: dict[WorkPath, File] = Field(default_factory=dict)
    """Put in the work folder after the agent has ended, in place of anything of the same name."""
    hints: list[Hint] = Field(default_factory=list)
    """A person's answers to the agent's questions."""
    user: User | None = None
    """A simulated user to hold a conversation with. A list is short for their `script`."""
    data: Json = None
    """For set-up, tools and graders. The agent never sees it."""
    timeout: Seconds | None = None
    grader_timeout: Seconds | None = None
    """Seconds for set-up, for each check and for tear-down. By default, as long as the agent has."""
    bound: Annotated[float, Field(ge=0)] | None = None
    """A proven lower bound on the `objective` that a Python check returns."""

    domain: Name | None = None
    split: Name | None = None
    weight: Annotated[float, Field(ge=0)] | None = None
    cluster: Name | None = None
    """A group of related tasks, which intervals treat as one."""
    tags: Names | None = None
    columns: dict[Annotated[Name, AfterValidator(_own_column)], Text] = Field(default_factory=dict)
    """More columns for `--by`."""

    @model_validator(mode="after")
    def _prompt_as_text(self) -> Self:
        if isinstance(messages := self.__dict__["prompt"], list):
            self.__dict__.update(prompt=messages[-1].content, prompt_messages=messages)
            self.model_fields_set.add("prompt_messages")
        elif self.prompt_messages is not None and [m.content for m in self.prompt_messages[-1:]] != [
            self.prompt
        ]:
            raise ValueError("unknown key 'prompt_messages'. Give the list of messages as `prompt`.")
        if self.system_prompt and self.prompt_messages and self.prompt_messages[0].role == "system":
            raise ValueError("this task has a `system_prompt` and a system message. Remove one.")
        return self

    def _opening(self) -> list[MessageSpec]:
        *earlier, last = self.prompt_messages or [MessageSpec.model_construct(content=self.prompt)]
        if self.system_prompt:
            earlier.insert(0, MessageSpec.model_construct(role="system", content=self.system_prompt))
        return [*earlier, last.model_copy(update={"attachments": [*last.attachments, *self.attachments]})]

    def prompt_parts(self) -> set[PromptPart]:
        """What the task opens with beside the text in `prompt`."""
        if not (self.prompt_messages or self.attachments or self.system_prompt):
            return set()
        opening = self._opening()
        found: dict[PromptPart, bool] = {
            "system_prompt": opening[0].role == "system",
            "earlier_turns": any(message.role != "system" for message in opening[:-1]),
            "attachments": any(message.attachments for message in opening),
        }
        return {part for part, present in found.items() if present}

    def attached_files(self) -> list[str]:
        """The paths of the prompt's attachments, from the suite's folder."""
        listed = [source for message in self.prompt_messages or () for source in message.attachments]
        return [source for source in (*listed, *self.attachments) if not is_inline(source)]

    def read_opening(self, folder: Path) -> list[ChatMessage]:
        """The system prompt and the prompt's messages. Attachments are read only now, to spare memory."""
        return [message.read(folder) for message in self._opening()]

    @property
    def expects_structure(self) -> bool:
        return isinstance(self.expect, dict | list)

    def expect_keys(self) -> dict[str, Any]:
        """The criterion that `expect` is short for."""
        return {"equals": self.expect, **({"json_path": "$"} if self.expects_structure else {})}

    def criterion_ids(self) -> list[str]:
        """A name for each of `criteria`. Those without one are named after their check."""
        if not self.criteria:
            return []
        unnamed = Counter(criterion.check for criterion in self.criteria if criterion.id is None)
        return [
            criterion.id or (criterion.check if unnamed[criterion.check] == 1 else f"{criterion.check}-{at}")
            for at, criterion in enumerate(self.criteria, 1)
        ]

    def expected_steps(self) -> list[ExpectedStep] | None:
        """The first list of steps that the task asks for. A penalty lists steps to avoid."""
        return next((c.steps for c in self.criteria if c.steps and c.weight >= 0), None)
