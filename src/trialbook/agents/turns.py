"""The turns of a conversation, for agents that are asked once for each of the user's messages."""

import uuid
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from trialbook.agents.base import ALL_PROMPT_PARTS, Attempt, BaseAgent, SimulatedUser
from trialbook.isolation.work_folder import WorkFolder
from trialbook.models.wire.content import data_url
from trialbook.records.transcript import Attachment, ChatMessage

_ATTACHMENTS = "attachments"
_CONTINUE = "This is a conversation in which you are the assistant. Reply to its last message."


@dataclass(frozen=True, slots=True)
class Turn:
    """What an agent is to reply to."""

    #: Everything said so far, from the task's opening messages to the user's latest.
    messages: tuple[ChatMessage, ...]
    #: Counted from 1.
    number: int
    #: The same in all turns of a trial, and different in every trial.
    conversation_id: str
    #: Whether the task has a simulated user, so that another turn may follow.
    has_user: bool

    @property
    def new_messages(self) -> tuple[ChatMessage, ...]:
        """What an agent that remembers the earlier turns has yet to be told."""
        return self.messages if self.number == 1 else self.messages[-1:]

    @property
    def is_whole_task(self) -> bool:
        """Whether the task is one text and no more, so that the agent needs nothing else."""
        return not self.has_user and len(self.messages) == 1 and not self.messages[0].attachments

    @property
    def system_prompt(self) -> str:
        return "\n\n".join(message.content or "" for message in self.messages if message.role == "system")

    def without_system_prompt(self) -> "Turn":
        """For an agent that gets the system prompt in another way."""
        return replace(self, messages=tuple(each for each in self.messages if each.role != "system"))


class TurnTakingAgent(BaseAgent):
    """An agent for which a task without a user is a conversation of one turn. It implements `converse`."""

    converses = True
    prompt_parts = ALL_PROMPT_PARTS

    async def answer(self, attempt: Attempt) -> str:
        return await self.converse(attempt, None)

    async def converse(self, attempt: Attempt, user: SimulatedUser | None) -> str:
        raise NotImplementedError


async def take_turns(
    opening: Sequence[ChatMessage], user: SimulatedUser | None, reply_to: Callable[[Turn], Awaitable[str]]
) -> str:
    """Lets the agent and the user speak in turn until the user leaves. Returns the agent's last words."""
    turn = Turn(tuple(opening), 1, str(uuid.uuid4()), user is not None)
    said = await reply_to(turn)
    while user and (heard := await user.reply_to(said)) is not None:
        messages = (*turn.messages, ChatMessage("assistant", said), ChatMessage("user", heard))
        turn = replace(turn, messages=messages, number=turn.number + 1)
        said = await reply_to(turn)
    return said


def as_one_text(messages: Sequence[ChatMessage]) -> str:
    """Writes the messages out for an agent that takes only a prompt. A lone message stays as it is."""
    if len(messages) == 1:
        return messages[0].content or ""
    if [message.role for message in messages] == ["system", "user"]:
        return "\n\n".join(message.content or "" for message in messages)
    turns = (f"<{message.role}>\n{message.content or ''}\n</{message.role}>" for message in messages)
    return "\n\n".join([_CONTINUE, *turns])


def as_chat_json(messages: Iterable[ChatMessage]) -> list[dict[str, Any]]:
    """Writes the messages as OpenAI's chat completions take them, which most services follow."""
    return [{"role": message.role, "content": _chat_content(message)} for message in messages]


def _chat_content(message: ChatMessage) -> Any:
    if not message.attachments:
        return message.content or ""
    parts: list[dict[str, Any]] = [{"type": "text", "text": message.content}] if message.content else []
    for file in message.attachments:
        url = data_url(file)
        if file.type.startswith("image/"):
            parts.append({"type": "image_url", "image_url": {"url": url}})
        else:
            parts.append({"type": "file", "file": {"filename": file.name, "file_data": url}})
    return parts


def attachments_as_files(
    messages: Iterable[ChatMessage],
    folder: WorkFolder,
    stays: Callable[[Attachment], bool] = lambda _: False,
) -> list[ChatMessage]:
    """Moves attachments to the work folder, and names them in the text, for an agent that reads files."""
    files: dict[str, bytes] = {}
    rewritten = []
    for message in messages:
        lines = [message.content or ""]
        for file in message.attachments:
            if stays(file):
                continue
            # The number keeps two attachments of one name apart.
            files[path := f"{_ATTACHMENTS}/{len(files) + 1}-{file.name}"] = file.data or b""
            lines.append(f"Attached: {path}")
        kept = tuple(filter(stays, message.attachments))
        rewritten.append(replace(message, content="\n\n".join(filter(None, lines)), attachments=kept))
    if files:
        folder.add(files)
    return rewritten
