"""A Harbor suite's `setup`, which checks the run and starts each trial's environment."""

import asyncio
from collections.abc import Collection, Sequence
from pathlib import Path

from trialbook.adapters.harbor.folders import HarborTask
from trialbook.adapters.harbor.guests import Guest, check_apart, guest_of
from trialbook.adapters.harbor.places import Places
from trialbook.adapters.harbor.settings import lacking, passed_on
from trialbook.adapters.harbor.trials import STARTED, Started, nop, oracle
from trialbook.isolation.blocking import run_blocking
from trialbook.isolation.sandbox.environment import Environment, Environments
from trialbook.records.errors import InfraError, TrialbookError
from trialbook.records.messages import Notice
from trialbook.records.recording import AgentFailed
from trialbook.records.text import counted
from trialbook.records.trial import TWIN_SUFFIX
from trialbook.suite.code import SuiteCode
from trialbook.suite.commands import CommandAgentSpec, HarnessAgentSpec
from trialbook.suite.mistakes import Mistakes
from trialbook.suite.sandbox import SandboxSpec
from trialbook.suite.systems import PythonAgentSpec, SystemSpec
from trialbook.suite.tasks import TaskSpec

_TRIED_AT_ONCE = 4
_SECONDS_TO_START = 300


class Setup(Environments):
    def __init__(self, top: Path, tasks: Sequence[HarborTask], sandbox: SandboxSpec, offline: bool) -> None:
        self._top, self._sandbox, self._offline = top, sandbox, offline
        self._tasks = {task.id: task for task in tasks}
        self.begin()

    def begin(self) -> None:
        self._places = Places(self._top.resolve(), self._offline)
        self._guests: dict[str, Guest] = {}
        self._oracles: set[str] = set()
        self._chosen: list[HarborTask] = []

    def admit(self, system: SystemSpec, code: SuiteCode, records_steps: bool, version: str | None) -> None:
        agent = system.agent
        if isinstance(agent, CommandAgentSpec | HarnessAgentSpec):
            mounts = [code.folder / Path(mount.path).expanduser() for mount in self._sandbox.mounts]
            self._guests[system.name] = guest = guest_of(agent, code, version, mounts)
            check_apart(guest, [task.folder for task in self._tasks.values()])
        elif isinstance(agent, PythonAgentSpec) and agent.python is oracle:
            self._oracles.add(system.name)
        elif isinstance(agent, PythonAgentSpec) and not records_steps and agent.python is not nop:
            raise TrialbookError(
                f"system '{system.name}' cannot reach the task's files, and its answer is not graded. "
                'Let it take (prompt, trial), and work through trial.call("shell", COMMAND).'
            )

    def check_task(self, task_id: str, systems: Collection[str]) -> None:
        task = self._tasks[task_id]
        faults = list(task.faults) or list(self._places.faults_of(task))
        variables = dict(task.settings.verifier.env)
        if not faults and self._oracles.intersection(systems):
            faults += task.script_faults("solution/solve.sh")
            variables |= {f"solution {name}": value for name, value in task.settings.solution.env.items()}
        faults += [
            f"it asks for this machine's {wanted}. Set that, and allow it with `sandbox: {{env: [{wanted}]}}`"
            for _, wanted in lacking(variables, passed_on(self._sandbox.env))
        ]
        if faults:
            raise TrialbookError(f"task '{task.id}' cannot run: {'; '.join(faults)}.")
        self._chosen.append(task)

    def notices(self) -> list[Notice]:
        unknown = {task.id: keys for task in self._chosen if (keys := task.settings.unknown_keys())}
        names = sorted({key for keys in unknown.values() for key in keys})
        message = (
            f"These keys in the task.toml of {counted(len(unknown), 'task')}, such as "
            f"'{next(iter(unknown), '')}', are unknown and have no effect: {', '.join(names)}."
        )
        return [Notice("unknown-keys", message)] if unknown else []

    def try_out(self) -> None:
        """Each program in each image, or else one container, to see that podman can start any."""
        tasks = [task for task in self._chosen if task.has_image]
        pairs = [(task, system) for task in tasks for system in self._guests] or [(t, "") for t in tasks[:1]]
        mistakes, waiting = Mistakes(lambda _: str(self._top)), iter(pairs)

        async def work() -> None:
            for task, system in waiting:
                if fault := await self._tried(task, self._guests.get(system)):
                    named = f" with system '{system}'" if system else ""
                    mistakes.add((), f"task '{task.id}' cannot run{named}: {fault}.")

        async def work_together() -> None:
            await asyncio.gather(*(work() for _ in range(_TRIED_AT_ONCE)))

        run_blocking(work_together())
        mistakes.raise_any()

    async def _tried(self, task: HarborTask, guest: Guest | None) -> str | None:
        try:
            environment = await self._places.environment(task, guest.mounts if guest else ())
        except InfraError:  # A build may fail by chance, so that is left to the task's trials to report.
            return None
        try:
            async with asyncio.timeout(_SECONDS_TO_START):
                await environment.start()
                return await guest.fault_in(environment) if guest else None
        except (InfraError, AgentFailed, OSError) as error:
            return str(error) or f"it did not start within {_SECONDS_TO_START} s"
        finally:
            await environment.remove()

    async def __call__(self, task: TaskSpec, system: str, workdir: Path) -> Started:
        try:
            STARTED[workdir] = await self._start(self._tasks[task.id], system)
        except InfraError as error:  # Its message says all, and needs no traceback.
            raise AgentFailed(str(error), "infra_error") from None
        return STARTED[workdir]

    async def _start(self, harbor: HarborTask, system: str) -> Started:
        guest = self._guests.get(system) or self._guests.get(system.removesuffix(TWIN_SUFFIX))
        environment = await self._places.environment(harbor, guest.mounts if guest else ())
        started = Started(harbor, environment, guest is not None, passed_on(self._sandbox.env))
        try:
            await started.start()
        except BaseException:
            await started.remove()
            raise
        return started

    def at(self, folder: Path) -> Environment | None:
        return STARTED[folder].environment if folder in STARTED else None

    def holds_agent(self, folder: Path) -> bool:
        return STARTED[folder].agent_is_inside
