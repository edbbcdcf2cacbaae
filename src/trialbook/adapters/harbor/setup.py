"""A Harbor suite's `setup`, which checks the run and starts each trial's environment.

A task runs in a container of its image, or in bubblewrap if it has none. Books store the name of `Setup`, so
it must not change.
"""

import asyncio
import functools
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from trialbook.adapters.harbor.equipment import AgentAbilities, abilities_of
from trialbook.adapters.harbor.tasks import HarborTask, filled, passed_on
from trialbook.adapters.harbor.trials import RUNNING, HarborTrial, nop, oracle
from trialbook.agents import probes
from trialbook.isolation.blocking import run_blocking
from trialbook.isolation.sandbox.bubblewrap import Bubblewrap, find_bubblewrap, is_system
from trialbook.isolation.sandbox.compose import Services
from trialbook.isolation.sandbox.compose_file import Project, build_project, find_compose
from trialbook.isolation.sandbox.container import Container, name_inside, with_own_node
from trialbook.isolation.sandbox.dependencies import SCRIPT_ENDINGS, Dependencies, shebang_of
from trialbook.isolation.sandbox.engine import Engine, find_engine
from trialbook.isolation.sandbox.environment import (
    AgentProgram,
    Environment,
    EnvironmentConfig,
    Environments,
    ProgramCall,
)
from trialbook.isolation.sandbox.imageless import Imageless
from trialbook.records.errors import InfraError, TrialbookError
from trialbook.records.messages import Notice, Plural
from trialbook.records.recording import AgentFailed
from trialbook.records.trial import TWIN_SUFFIX
from trialbook.suite.code import SuiteCode
from trialbook.suite.mistakes import Mistakes
from trialbook.suite.sandbox import SandboxSpec
from trialbook.suite.systems import SystemSpec
from trialbook.suite.tasks import TaskSpec
from trialbook.suite.values import reference_name

_SCRIPTED = frozenset(map(reference_name, (oracle, nop, probes.nop, probes.claims_success)))  # type: ignore[arg-type]
_TRIED_AT_ONCE = 4
_SECONDS_TO_START = 300
_OUTPUTS = ("/logs/agent", "/logs/verifier", "/logs/artifacts")
#: An interpreter from this machine may lack its libraries in the image, which would look like the agent's
#: failure. So it is tried before the run.
_INTERPRETER = re.compile(r"/.*/(python[\d.]*|node|ruby|perl)")
_FIND_PROGRAMS = (
    'for name; do command -v "$name" >/dev/null || [ -r "$name" ] || { echo "$name"; exit 1; }; done'
)


@dataclass(frozen=True, slots=True)
class ContainedAgent:
    """An agent that runs as a program in the task's environment, with the files that go in with it."""

    mounts: Sequence[Path]
    #: The programs and scripts that it cannot start without.
    wanted: Sequence[str]
    #: How a harness or an interpreter is asked for its version, and what a harness said on this machine.
    version_call: ProgramCall | None = None
    version: str | None = None

    async def fault_in(self, environment: Environment) -> str | None:
        done = await environment.run(ProgramCall(["sh", "-c", _FIND_PROGRAMS, "sh", *self.wanted]))
        if done.code:
            return f"its image has no {done.stdout.strip()} that the agent's user can use"
        if self.version_call:
            done = await environment.run(self.version_call)
            if done.code or (self.version or "") not in done.stdout:
                said = (done.complaint or done.stdout).strip()[-400:]
                return f"this machine's {self.version_call.words[0]} does not start in its image ({said})"
        return None


class Setup(Environments):
    def __init__(self, top: Path, tasks: Sequence[HarborTask], sandbox: SandboxSpec, offline: bool) -> None:
        self._top, self._sandbox, self._offline = top, sandbox, offline
        self._tasks = {task.id: task for task in tasks}
        self.begin()

    def begin(self) -> None:
        self._factory = EnvironmentFactory(self._top.resolve(), self._offline, passed_on(self._sandbox.env))
        self._agents: dict[str, ContainedAgent] = {}
        self._systems: dict[str, tuple[SystemSpec, AgentAbilities]] = {}
        self._chosen: list[HarborTask] = []

    def admit(
        self, system: SystemSpec, code: SuiteCode, program: AgentProgram | None, reaches_files: bool
    ) -> None:
        is_scripted = system.agent.default_name in _SCRIPTED
        self._systems[system.name] = system, abilities_of(system, program is not None, is_scripted)
        if program:
            mounts = [code.folder / Path(mount.path).expanduser() for mount in self._sandbox.mounts]
            self._agents[system.name] = agent = _contain(program, code, mounts)
            _check_apart(agent, [task.folder for task in self._tasks.values()])
        elif not reaches_files and not is_scripted:
            raise TrialbookError(
                f"system '{system.name}' cannot reach the task's files, and its answer is not graded. "
                'Let it take (prompt, trial), and work through trial.call("shell", COMMAND).'
            )

    def why_not(self, task_id: str, systems: Collection[SystemSpec], runs_here: bool) -> str | None:
        task, passed = self._tasks[task_id], passed_on(self._sandbox.env)
        if task.faults:
            return "; ".join(task.faults)
        solves = any(system.agent.default_name == reference_name(oracle) for system in systems)
        faults = [*task.solution_faults()] if solves else []
        if runs_here:
            faults += [fault for each in task.environments for fault in self._factory.faults_of(each)]
            faults += [
                f"it asks for this machine's {name}. Set that, and allow it with `sandbox: {{env: [{name}]}}`"
                for name in task.wanted_variables(with_solution=solves)
                if name not in passed
            ]
        return "; ".join(dict.fromkeys(faults)) or None

    def check_task(self, task_id: str, systems: Collection[str]) -> None:
        specs = [spec for name, (spec, _) in self._systems.items() if name in systems]
        if reason := self.why_not(task_id, specs, runs_here=True):
            raise TrialbookError(f"task '{task_id}' cannot run: {reason}.")
        self._chosen.append(self._tasks[task_id])

    def notices(self) -> list[Notice]:
        unknown = {task.id: keys for task in self._chosen if (keys := [*task.settings.unknown_keys()])}
        names = sorted({key for keys in unknown.values() for key in keys})
        message = Plural(
            "These keys in the task.toml of {count:,} task, such as '{task}', are unknown and have no "
            "effect: {keys}.",
            "These keys in the task.toml of {count:,} tasks, such as '{task}', are unknown and have no "
            "effect: {keys}.",
            count=len(unknown),
            task=next(iter(unknown), ""),
            keys=", ".join(names),
        )
        return [Notice("unknown-keys", message)] if unknown else []

    def try_out(self) -> None:
        """Tries each agent's program in each image. With no program, it checks that one container starts."""
        tasks = [task for task in self._chosen if task.has_image]
        pairs = [(task, system) for task in tasks for system in self._agents] or [(t, "") for t in tasks[:1]]
        mistakes, waiting = Mistakes(lambda _: str(self._top)), iter(pairs)

        async def work() -> None:
            for task, system in waiting:
                if fault := await self._probe(task, self._agents.get(system)):
                    named = f" with system '{system}'" if system else ""
                    mistakes.add((), f"task '{task.id}' cannot run{named}: {fault}.")

        async def work_together() -> None:
            await asyncio.gather(*(work() for _ in range(_TRIED_AT_ONCE)))

        run_blocking(work_together())
        mistakes.raise_any()

    async def _probe(self, task: HarborTask, agent: ContainedAgent | None) -> str | None:
        try:
            environment = await self._factory.environment(task, agent.mounts if agent else ())
        except InfraError:  # A build may fail by chance, so that is left to the task's trials to report.
            return None
        try:
            async with asyncio.timeout(_SECONDS_TO_START):
                await environment.start()
                return await agent.fault_in(environment) if agent else None
        except (InfraError, AgentFailed, OSError) as error:
            return str(error) or f"it did not start within {_SECONDS_TO_START} s"
        finally:
            await environment.remove()

    async def __call__(self, task: TaskSpec, system: str, workdir: Path) -> HarborTrial:
        try:
            RUNNING[workdir] = await self._start(self._tasks[task.id], system)
        except InfraError as error:  # Its message says all, and needs no traceback.
            raise AgentFailed(str(error), "infra_error") from None
        return RUNNING[workdir]

    async def _start(self, harbor: HarborTask, system: str) -> HarborTrial:
        agent = self._agents.get(system) or self._agents.get(system.removesuffix(TWIN_SUFFIX))
        environment = await self._factory.environment(harbor, agent.mounts if agent else ())
        _, abilities = self._systems.get(system) or self._systems[system.removesuffix(TWIN_SUFFIX)]
        make = functools.partial(self._factory.environment, mounts=())
        running = HarborTrial(harbor, environment, abilities, passed_on(self._sandbox.env), make)
        try:
            await running.start()
        except BaseException:
            await running.remove()
            raise
        return running

    def at(self, folder: Path) -> Environment | None:
        return RUNNING[folder].environment if folder in RUNNING else None


class EnvironmentFactory:
    """Makes each trial's environment, and builds each task's image once."""

    def __init__(self, top: Path, offline: bool, passed: Mapping[str, str]) -> None:
        self._top, self._offline, self._passed = top, offline, passed
        #: Each task's image, or the error that its build ended with.
        self._images: dict[str, str | Project | InfraError] = {}
        self._building: dict[tuple[str, asyncio.AbstractEventLoop], asyncio.Lock] = {}

    @functools.cached_property
    def _engine(self) -> Engine | str:
        return find_engine()

    @functools.cached_property
    def _compose(self) -> Sequence[str]:
        return find_compose()

    def faults_of(self, task: HarborTask) -> Iterator[str]:
        """Yields why the task cannot run here. Raises TrialbookError without an engine or bubblewrap."""
        settings = task.settings
        if task.has_image:
            if isinstance(self._engine, str):
                raise TrialbookError(
                    f"tasks with an image need podman or Docker, but {self._engine}. "
                    "On Debian or Ubuntu: apt install podman runc."
                )
            for what, limit in (
                ("cpu", settings.environment.cpus),
                ("memory", settings.environment.memory_mib),
            ):
                if limit and what not in self._engine.controllers:
                    yield f"it limits {what}, and {self._engine.name} has no such cgroup controller here"
            if task.has_compose and not self._compose:
                yield "it needs Docker Compose 2 or later, as `docker compose` or `docker-compose`"
            return
        if isinstance(found := find_bubblewrap(), str):
            raise TrialbookError(f"tasks without an image need bubblewrap, but {found}.")
        if {phase.user_name for step in task.steps for phase in (step.agent, step.verifier)} - {
            None,
            "root",
            "0",
        }:
            yield "it names a user, and has no image to hold one"
        if (workdir := Path(settings.environment.workdir or "/app")) == Path("/") or is_system(workdir):
            yield f"it has no image, and so cannot write in {workdir} (environment.workdir)"

    async def environment(self, task: HarborTask, mounts: Sequence[Path]) -> Environment:
        settings, given = task.settings.environment, task.environment_folder
        config = EnvironmentConfig(
            env=filled(settings.env, self._passed),
            workdir=settings.workdir,
            user=task.settings.agent.user_name,
            network=settings.network == "public" and not self._offline,
            cpus=settings.cpus,
            memory_mib=settings.memory_mib,
            files=given
            if given.is_dir() and not (task.has_dockerfile or task.has_compose or task.bundled_tests)
            else None,
            mounts=mounts,
            outputs=_OUTPUTS,
        )
        if not task.has_image:
            bubblewrap = find_bubblewrap()
            assert isinstance(bubblewrap, Bubblewrap)
            return Imageless(bubblewrap, config, [self._top, task.folder])
        assert isinstance(self._engine, Engine)
        async with self._building.setdefault((task.id, asyncio.get_running_loop()), asyncio.Lock()):
            if task.id not in self._images:
                self._images[task.id] = await self._image(self._engine, task, config)
        if isinstance(image := self._images[task.id], InfraError):
            raise InfraError(str(image))
        if isinstance(image, Project):
            return Services(self._engine, image, config)
        return Container(self._engine, image, config)

    async def _image(
        self, engine: Engine, task: HarborTask, config: EnvironmentConfig
    ) -> str | Project | InfraError:
        settings = task.settings.environment
        name = re.sub(r"[^a-z0-9]+", "-", f"task-{task.id.lower()}")[:100].strip("-")
        tag = f"localhost/trialbook/{name}:{task.digest}"
        try:
            async with asyncio.timeout(settings.build_timeout_sec):
                if task.has_compose:
                    return await build_project(
                        engine,
                        self._compose,
                        task.environment_folder,
                        config,
                        within=task.folder,
                        image=settings.docker_image,
                        tag=tag,
                        passed=self._passed,
                        offline=self._offline,
                    )
                if settings.docker_image:
                    return await engine.fetch(settings.docker_image, self._offline)
                await engine.build(task.environment_folder, tag, self._offline)
        except TimeoutError:
            return InfraError(f"the image was not ready within {settings.build_timeout_sec:g} s")
        except InfraError as error:
            return error
        return tag


def _contain(agent_program: AgentProgram, code: SuiteCode, mounts: Sequence[Path]) -> ContainedAgent:
    words, version_call = agent_program.words, agent_program.version_call
    dependencies = Dependencies(code.folder, {"PATH": os.environ.get("PATH", ""), **agent_program.env})
    dependencies.command(words)
    # Working copies are left out, because they hold more than code, such as keys.
    own = [path for path in dependencies.paths if path.resolve() not in dependencies.projects]
    program = name_inside(with_own_node(words)[0])
    interpreter = [word for word in shebang_of(Path(program)) if word[0] != "-"][:2] if "/" in program else []
    if not version_call and _INTERPRETER.fullmatch(program):
        version_call = ProgramCall([program, "--version"])
    script = [word for word in words[1:2] if word.startswith("/") and word.endswith(SCRIPT_ENDINGS)]
    return ContainedAgent(
        sorted({*own, *mounts}), [program, *interpreter, *script], version_call, agent_program.version
    )


def _check_apart(agent: ContainedAgent, tasks: Collection[Path]) -> None:
    """Refuses an agent whose files would show it a task's tests or solution."""
    for path in agent.mounts:
        real = path.resolve()
        if any(task.is_relative_to(real) or real.is_relative_to(task) for task in tasks):
            raise TrialbookError(
                f"this agent needs {path}, which would show it a task's own files. Keep the agent's files "
                "apart from the tasks, or use --agent oracle for their solutions."
            )
