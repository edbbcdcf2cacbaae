"""Runs an agent's program in the sandbox, with the way to the gateway open."""

import errno
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from trialbook.agents.base import Attempt
from trialbook.isolation.process import Finished
from trialbook.isolation.sandbox.bubblewrap import Door
from trialbook.isolation.sandbox.sandbox import HINT, Sandbox
from trialbook.records.recording import AgentFailed


class Program:
    def __init__(
        self, sandbox: Sandbox, words: Sequence[str], env: Mapping[str, str], key_env: str | None
    ) -> None:
        """`words` and `env` are as the suite has them, and decide which files the program may see."""
        self._sandbox = sandbox
        self._own_key = {key_env: os.environ[key_env]} if key_env and key_env in os.environ else {}
        self._view = sandbox.view(words, env)

    async def run(
        self,
        attempt: Attempt,
        words: Sequence[str],
        stdin: str,
        env: Mapping[str, str],
        writable: Sequence[Path] = (),
        on_output: Callable[[bytes], None] | None = None,
    ) -> Finished:
        gateway, door = attempt.gateway, attempt.gateway or attempt.mcp
        tools = {"TRIALBOOK_MCP_URL": attempt.mcp.url} if attempt.mcp else {}
        try:
            finished = await self._sandbox.run(
                words,
                folder=attempt.folder.path,
                stdin=stdin,
                log=attempt.lane.log,
                most_bytes=attempt.max_reply_bytes,
                env={**self._own_key, **(gateway.environment() if gateway else {}), **tools, **env},
                view=self._view,
                door=Door(door.port, door.socket) if door else None,
                writable=writable,
                on_output=on_output,
            )
        except (OSError, ValueError) as error:
            unfit = isinstance(error, ValueError) or error.errno == errno.E2BIG
            fix = ". Leave {prompt} out of the arguments, and it comes on standard input."
            hint = fix if unfit else self._sandbox.hint(str(error))
            raise AgentFailed(f"{words[0]} could not start: {error}{hint}", "infra_error") from error
        if finished.flooded:
            raise attempt.too_large()
        return finished

    def failure(self, attempt: Attempt, message: str, said: str) -> AgentFailed:
        """`said` is the program's own account. Where that points elsewhere, the hint goes to the log only."""
        hint = self._sandbox.hint(said)
        if self._sandbox.confines and not hint:
            attempt.lane.log.write(f"\n[{HINT}]\n")
        return AgentFailed(message + hint)
