"""The built-in shell tool."""

import asyncio
import os
from typing import Annotated

from pydantic import Field

from trialbook.agents.desk import Desk
from trialbook.agents.tools import Tool, ToolFailed
from trialbook.isolation.output import Log
from trialbook.isolation.sandbox.sandbox import Sandbox
from trialbook.records.recording import AgentFailed

_KEPT_AT_EACH_END = 20_000


class _Ends(Log):
    """The start and the end of a command's output."""

    def __init__(self) -> None:
        self._head = self._tail = ""
        self._size = 0

    def write(self, text: str) -> None:
        room = _KEPT_AT_EACH_END - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-_KEPT_AT_EACH_END:]
        self._size += len(text)

    def text(self) -> str:
        return join_ends(self._head, self._size - len(self._head) - len(self._tail), self._tail)


def join_ends(head: str, left_out: int, tail: str) -> str:
    return f"{head}\n[{left_out:,} characters left out]\n{tail}" if left_out else head + tail


def shell_tool(sandbox: Sandbox) -> Tool:
    sandbox.need()
    program = "/bin/bash" if os.access("/bin/bash", os.X_OK) else "/bin/sh"

    async def shell(command: str, timeout: Annotated[float, Field(gt=0)] = 120, *, desk: Desk) -> str:
        """Runs a shell command in the work folder, for at most `timeout` seconds, and returns its output. \
Each command starts afresh: only the folder's files last."""
        return await desk.run(lambda: _run(sandbox, program, command, timeout, desk))

    return Tool(shell, filled_in=("desk",))


async def _run(sandbox: Sandbox, program: str, command: str, seconds: float, desk: Desk) -> str:
    # Through one pipe, the two streams keep their order, and what came before a time-out is not lost.
    words, output = [program, "-c", f"exec 1>&2; {command}"], _Ends()
    most_bytes = desk.attempt.max_reply_bytes
    try:
        async with asyncio.timeout(seconds):
            done = await sandbox.run(words, folder=desk.workdir, stdin="", log=output, most_bytes=most_bytes)
    except TimeoutError:
        raise ToolFailed(f"the command was ended after {seconds:g} s\n{output.text()}".rstrip()) from None
    except AgentFailed as broken:  # The sandbox itself did not start.
        desk.attempt.account.halt(broken)
    if done.flooded or done.code:
        ending = "was ended for writing too much" if done.flooded else done.ending()
        raise ToolFailed(f"the command {ending}\n{output.text()}".rstrip())
    return output.text()
