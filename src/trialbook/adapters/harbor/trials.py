"""What runs in a Harbor task's trial: its own solution, and its verifier, whose reward is read here.

Books store the names of `oracle`, `nop`, `verify` and `remove`, so those must not change.
"""

import asyncio
import json
import math
import stat
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from trialbook.adapters.harbor.tasks import HarborTask, filled
from trialbook.agents.handle import TrialHandle
from trialbook.grading.base import CannotGrade, Decision
from trialbook.isolation.process import Finished
from trialbook.isolation.sandbox.environment import Environment, ProgramCall
from trialbook.isolation.work_folder import WorkFolder
from trialbook.records.errors import InfraError
from trialbook.records.secrets import Scrubber
from trialbook.records.text import shorten

# The output goes to a file, so that a service which the script starts can go on writing afterwards.
_SCRIPT = '"$1" >"$2" 2>&1; code=$?; tail -c 8000 "$2"; exit $code'
_MOST_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class HarborTrial:
    """A running trial's task and environment. It is the trial's `state`."""

    task: HarborTask
    environment: Environment
    agent_is_inside: bool
    #: This machine's variables that the verifier and the solution may have.
    passed: Mapping[str, str]
    #: Holds `tests` and `verifier`, which only the verifier sees.
    private: WorkFolder = field(default_factory=lambda: WorkFolder({}))

    async def start(self) -> None:
        await self.environment.start()
        for name in ("tests", "verifier"):
            (self.private.path / name).mkdir()
        # The task's tests join those that the image has, as they are before the agent starts.
        await self.environment.take("/tests", self.private.path / "tests")

    async def remove(self) -> None:
        try:
            await self.environment.remove()
        finally:
            self.private.remove()

    def script(self, path: str, log: str, env: Mapping[str, str]) -> ProgramCall:
        return ProgramCall(["bash", "-c", _SCRIPT, "bash", path, log], filled(env, self.passed))

    def said(self, done: Finished) -> str:
        return Scrubber(self.passed.values()).text(done.stdout + done.complaint).strip()


#: The running trials, by their work folders.
RUNNING: dict[Path, HarborTrial] = {}


async def oracle(prompt: str, trial: TrialHandle) -> str:
    """Runs the task's own solution. As in Harbor, the verifier decides, whatever the script's exit code."""
    running = RUNNING[trial.workdir]
    await running.environment.add("/solution", running.task.folder / "solution")
    env = {"DEBIAN_FRONTEND": "noninteractive", **running.task.settings.solution.env}
    done = await running.environment.run(running.script("/solution/solve.sh", "/logs/agent/oracle.txt", env))
    trial.step("solve.sh", output=running.said(done), error=f"it {done.ending()}" if done.code else None)
    return running.said(done)


def nop(prompt: str) -> str:
    """Does nothing. If this agent passes a task, that task measures nothing."""
    return ""


async def verify(state: HarborTrial) -> Decision:
    verifier, private = state.task.settings.verifier, state.private.path
    await asyncio.to_thread(_lay_out_tests, state)
    call = state.script("/tests/test.sh", "/logs/verifier/test-stdout.txt", verifier.env)
    folders = {"/tests": private / "tests", "/logs/verifier": private / "verifier"}
    try:
        done = await state.environment.run_verifier(call, verifier.user_name, folders, verifier.timeout_sec)
    except TimeoutError:
        raise CannotGrade(f"the verifier did not finish within {verifier.timeout_sec:g} s") from None
    except (InfraError, OSError) as error:
        raise CannotGrade(f"the verifier could not start: {error}") from None
    await state.environment.remove()  # Nothing can change the reward while it is read.
    if (reward := reward_in(private / "verifier")) is None:
        raise CannotGrade(
            f"the verifier {done.ending()}, and wrote neither reward.txt nor reward.json in "
            f"/logs/verifier\n{state.said(done)[-2000:]}".strip()
        )
    return Decision(reward == 1, f"reward {reward:g}\n{state.said(done)}".strip(), reward=reward)


def _lay_out_tests(state: HarborTrial) -> None:
    """Copies the task's tests, with permissions for everyone, because the verifier may run as any user."""
    tests = state.task.folder / "tests"
    given = (path for path in tests.rglob("*") if path.is_symlink() or not path.is_dir() or _is_empty(path))
    state.private.add({f"tests/{path.relative_to(tests)}": path for path in given})
    for path in state.private.path.rglob("*"):
        if not stat.S_ISLNK(mode := path.lstat().st_mode):
            path.chmod(0o777 if mode & stat.S_IXUSR or path.name == "test.sh" else 0o666)


def _is_empty(folder: Path) -> bool:
    return not any(folder.iterdir())


async def remove(workdir: Path) -> None:
    await RUNNING.pop(workdir).remove()


def reward_in(folder: Path) -> float | None:
    """Returns the reward, or None if no file has one. Raises CannotGrade unless it is from 0 to 1."""
    for file in (folder / "reward.json", folder / "reward.txt"):
        if file.is_symlink() or file.exists():
            return _read(file)
    return None


def _read(file: Path) -> float:
    named = f"the verifier's {file.name}"
    if file.is_symlink() or not file.is_file() or file.stat().st_size > _MOST_BYTES:
        raise CannotGrade(f"{named} is not an ordinary file of at most 1 MiB")
    if not (text := file.read_text("utf-8-sig", "replace").strip()):
        raise CannotGrade(f"{named} is empty")
    try:
        reward = _named_reward(text) if file.suffix == ".json" else float(text)
    except (ValueError, RecursionError):
        raise CannotGrade(f"{named} holds no reward: {shorten(text, 200)}") from None
    # A sum of tenths may miss 1 by a rounding error.
    if math.isclose(reward, 1, rel_tol=1e-9):
        return 1.0
    if not 0 <= reward <= 1:
        raise CannotGrade(f"{named} holds {reward}, and a reward is a number from 0 to 1")
    return reward


def _named_reward(text: str) -> float:
    rewards = json.loads(text, parse_int=float)
    if not isinstance(rewards, dict) or not rewards:
        raise ValueError
    if not all(isinstance(value, int | float) and math.isfinite(value) for value in rewards.values()):
        raise ValueError
    if len(rewards) > 1 and "reward" not in rewards:
        raise CannotGrade(
            f"the verifier's reward.json has {shorten(', '.join(rewards), 200)}. Name one of them 'reward'"
        )
    return float(rewards.get("reward", next(iter(rewards.values()))))
