"""An agent that is a program in the task's environment: which files go in with it, and whether it starts."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from trialbook.agents.harnesses.agent import PRESETS
from trialbook.isolation.sandbox.carrying import name_inside, with_own_node
from trialbook.isolation.sandbox.environment import Call, Environment, only_inside
from trialbook.isolation.sandbox.needs import SCRIPT_ENDINGS, Needs, shebang_of
from trialbook.records.errors import TrialbookError
from trialbook.suite.code import SuiteCode
from trialbook.suite.commands import CommandAgentSpec, HarnessAgentSpec

#: One of this machine's may lack its libraries in the image, which would look like the agent's failure.
_INTERPRETER = re.compile(r"/.*/(python[\d.]*|node|ruby|perl)")
_LOOK = 'for name; do command -v "$name" >/dev/null || [ -r "$name" ] || { echo "$name"; exit 1; }; done'


@dataclass(frozen=True, slots=True)
class Guest:
    mounts: Sequence[Path]
    #: The programs and scripts that it cannot start without.
    wanted: Sequence[str]
    #: How a harness or an interpreter is asked for its version, and what a harness said on this machine.
    asking: Call | None = None
    version: str | None = None

    async def fault_in(self, environment: Environment) -> str | None:
        done = await environment.run(Call(["sh", "-c", _LOOK, "sh", *self.wanted]))
        if done.code:
            return f"its image has no {done.stdout.strip()} that the agent's user can use"
        if self.asking:
            done = await environment.run(self.asking)
            if done.code or (self.version or "") not in done.stdout:
                said = (done.complaint or done.stdout).strip()[-400:]
                return f"this machine's {self.asking.words[0]} does not start in its image ({said})"
        return None


def guest_of(
    spec: CommandAgentSpec | HarnessAgentSpec, code: SuiteCode, version: str | None, mounts: Sequence[Path]
) -> Guest:
    asking = None
    if isinstance(spec, HarnessAgentSpec):
        preset = PRESETS[spec.harness]
        words = code.command([spec.program or preset.program, *spec.args])
        asking = Call([words[0], preset.version_flag], {**preset.quiet, **spec.env})
    else:
        words = code.command(spec.command, only_inside(spec.command, code.folder))
    needs = Needs(code.folder, {"PATH": os.environ.get("PATH", ""), **spec.env})
    needs.command(words)
    # A working copy holds more than code, such as keys.
    own = [path for path in needs.paths if path.resolve() not in needs.projects]
    program = name_inside(with_own_node(words)[0])
    interpreter = [word for word in shebang_of(Path(program)) if word[0] != "-"][:2] if "/" in program else []
    if not asking and _INTERPRETER.fullmatch(program):
        asking = Call([program, "--version"])
    script = [word for word in words[1:2] if word.startswith("/") and word.endswith(SCRIPT_ENDINGS)]
    return Guest(sorted({*own, *mounts}), [program, *interpreter, *script], asking, version)


def check_apart(guest: Guest, tasks: Collection[Path]) -> None:
    for path in guest.mounts:
        real = path.resolve()
        if any(task.is_relative_to(real) or real.is_relative_to(task) for task in tasks):
            raise TrialbookError(
                f"this agent needs {path}, which would show it a task's own files. Keep the agent's files "
                "apart from the tasks, or use --agent oracle for their solutions."
            )
