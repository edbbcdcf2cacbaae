"""The code that runs in Dask's own processes: the task, a worker plug-in and a scheduler plug-in.

A trial's task asks for a Dask resource that has the run's name. Only a worker that has loaded the suite, and
that keeps in touch, has this resource. Dask does the rest: it places the tasks, and starts them again if a
worker dies.

This module is imported on Dask's event loops, so it must import nothing heavy.
"""

import asyncio
import pickle
import time
from contextlib import suppress
from typing import Any, NamedTuple

from distributed import Reschedule, Scheduler, SchedulerPlugin, WorkerPlugin, get_worker
from distributed import Worker as DaskWorker

from trialbook.records.errors import TrialbookError
from trialbook.records.trial import TrialKey
from trialbook.records.version import __version__
from trialbook.runner.executors.base import HEARTBEAT_SECONDS, Facts, Ledger
from trialbook.runner.executors.worker import Worker, WorkerClosed

#: The topic of the events with which tasks say that they have started.
_TOPIC = "trialbook"


class ClusterRun(NamedTuple):
    #: The name of the run's plug-ins and of its resource.
    name: str
    #: The coordinator's version of trialbook.
    version: str
    concurrency: int
    #: The seconds of silence after which a worker or the coordinator is lost, and a process is frozen.
    timeout: float
    patience: float

    @property
    def slots(self) -> int:
        """One worker may get all the run's tasks, and may still be running some that were taken from it."""
        return 2 * self.concurrency


async def run_trials(run: str, number: int, keys: bytes) -> bytes:
    """The Dask task. It takes a pickled list of trials, usually of one, and returns their pickled results."""
    dask_worker = get_worker()
    if isinstance(plugin := dask_worker.plugins.get(run), TrialWorkerPlugin):
        dask_worker.log_event(_TOPIC, {"run": run, "started": number, "trials": keys})
        with suppress(WorkerClosed):
            return pickle.dumps(await plugin.run_trials(pickle.loads(keys)))
    # The worker has left the run. The scheduler needs a moment to learn that, and then picks another.
    await asyncio.sleep(HEARTBEAT_SECONDS)
    raise Reschedule


async def join_run(run: ClusterRun, expected: Facts | None, dask_worker: DaskWorker) -> bytes | None:
    """Loads the suite on a worker.

    Returns the pickled `Loaded`, or the `TrialbookError` that keeps it out.
    """
    if run.version != __version__:
        reason = f"it has trialbook {__version__}. Install {run.version} there, as it is here."
        return pickle.dumps(TrialbookError(reason))
    await dask_worker.plugin_add(plugin := TrialWorkerPlugin(run), name=run.name)
    try:
        return pickle.dumps(await plugin.load(expected))
    except TrialbookError as error:
        return pickle.dumps(error)
    except (WorkerClosed, OSError):  # The worker has lost touch, and will be invited again.
        if dask_worker.plugins.get(run.name) is plugin:
            await dask_worker.plugin_remove(run.name)
        return None


async def call_plugin(scheduler: Any, run: str, method: str, *arguments: Any) -> Any:
    """Calls a method of the run's scheduler plug-in. Returns None if the scheduler has no such run."""
    return await scheduler.trialbook(run=run, method=method, arguments=arguments)


class TrialWorkerPlugin(WorkerPlugin):
    """Keeps a `Worker` in a Dask worker, for as long as the scheduler counts it among the run's workers."""

    def __init__(self, run: ClusterRun) -> None:
        self._run = run
        self._worker: Worker | None = None
        self._ended = False

    def setup(self, worker: DaskWorker) -> None:
        self._dask = worker
        # The tasks are async and hold no thread, so the worker may run more of them than it has threads.
        # `secede` would allow that too, but it hides a task from the scheduler's placement and adaptive
        # scaling.
        worker.state.nthreads += self._run.slots
        worker.state.available_resources[self._run.name] = self._run.slots
        self._heartbeat = asyncio.create_task(self._keep_in_touch())

    async def teardown(self, worker: DaskWorker) -> None:
        worker.state.nthreads -= self._run.slots
        if self._heartbeat is not asyncio.current_task():
            self._heartbeat.cancel()
        await self._end_trials()

    async def load(self, expected: Facts | None) -> Any:
        job = await self._call("job")
        if job is None or self._ended:
            raise WorkerClosed
        self._worker = Worker(bytes(job), self._run.patience, self._update_ledger)
        return await self._worker.start(expected)

    async def run_trials(self, keys: list[TrialKey]) -> list[Any]:
        if self._worker is None or not self._worker.started:
            raise WorkerClosed
        try:
            return await asyncio.gather(*map(self._worker.run, keys))
        except TrialbookError as error:  # The process that was to replace a crashed one failed to start.
            with suppress(OSError):
                await self._call("reject", self._dask.contact_address, str(error))
            raise WorkerClosed from None

    async def _keep_in_touch(self) -> None:
        """Ends the trials once they may have gone to another worker, so that they stop spending here."""
        heard = time.monotonic()
        while (left := heard + self._run.timeout - time.monotonic()) > 0:
            with suppress(OSError):  # This includes a time-out.
                if not await asyncio.wait_for(self._call("renew", self._dask.contact_address), left):
                    break
                heard = time.monotonic()
            await asyncio.sleep(HEARTBEAT_SECONDS)
        # The plug-in stays until its process has ended, so that a Dask worker which closes waits for that.
        await self._end_trials()
        await self._dask.plugin_remove(self._run.name)

    async def _end_trials(self) -> None:
        self._ended = True
        if self._worker:
            await self._worker.close()

    async def _update_ledger(self, *arguments: Any) -> tuple[float, float]:
        """Keeps asking until the worker leaves the run, since no model call may start without an answer."""
        while True:
            with suppress(OSError):
                if reply := await self._call("update_ledger", *arguments):
                    return reply[0], reply[1]
            await asyncio.sleep(HEARTBEAT_SECONDS)

    async def _call(self, method: str, *arguments: Any) -> Any:
        return await call_plugin(self._dask.scheduler, self._run.name, method, *arguments)


class TrialSchedulerPlugin(SchedulerPlugin):
    """Holds the run's job and ledger, and takes the run's tasks away from a worker that falls silent.

    Dask notices silence only after minutes, and then shuts the worker down. This plug-in leaves the worker
    to the cluster's other users, and lets it join the run again.
    """

    def __init__(self, run: ClusterRun, client: str, job: bytes) -> None:
        self._run, self._client, self._job = run, client, job
        self._ledger = Ledger()
        #: When each worker that is loading the suite or running trials was last heard from.
        self._members: dict[str, float] = {}
        self._ready: set[str] = set()
        self._rejected: dict[str, str] = {}
        #: When each worker was given up. It is invited again once Dask has had a heartbeat from it.
        self._dropped: dict[str, float] = {}
        #: For each task that has started, by its number: the worker, and the pickled list of its trials.
        self._started: dict[int, tuple[str, bytes]] = {}
        self._losses: list[tuple[str, str | None, list[tuple[int, bytes]]]] = []

    async def start(self, scheduler: Scheduler) -> None:
        if self._run.version != __version__:
            raise TrialbookError(f"it has trialbook {__version__}, and this machine has {self._run.version}")
        self._scheduler, self._coordinator_heard = scheduler, time.monotonic()

        async def handle(run: str, method: str, arguments: list[Any]) -> Any:
            plugin = scheduler.plugins.get(run)
            return await getattr(plugin, method)(*arguments) if plugin else None

        scheduler.handlers["trialbook"] = handle

    # The coordinator calls these two methods.

    async def poll(self) -> dict[str, Any]:
        """Returns the workers to invite, those that are ready or unfit, and the latest losses."""
        self._coordinator_heard = now = time.monotonic()
        for address, heard in list(self._members.items()):
            if now - heard > self._run.timeout:
                self._drop(address, "silent")
        invited = [
            address
            for address, worker in self._scheduler.workers.items()
            if address not in self._members
            and address not in self._rejected
            and worker.last_seen > self._dropped.get(address, 0) + 2 * HEARTBEAT_SECONDS
        ]
        self._members |= dict.fromkeys(invited, now)
        losses, self._losses = self._losses, []
        return {"invited": invited, "ready": len(self._ready), "rejected": self._rejected, "losses": losses}

    async def admit(self, address: str) -> bool:
        """Lets Dask place the run's tasks on this worker."""
        if address not in self._members:
            return False
        scheduler = self._scheduler
        self._ready.add(address)
        scheduler.add_resources(address, {self._run.name: self._run.slots})
        waiting = scheduler.bulk_schedule_unrunnable_after_adding_worker(scheduler.workers[address])
        scheduler.transitions(waiting, f"{self._run.name}-admit")
        return True

    # The workers call these methods, and the coordinator calls the last two as well.

    async def job(self) -> bytes:
        return self._job

    async def renew(self, address: str) -> bool:
        """Notes that the worker is alive, and returns whether it should go on with its trials."""
        if address in self._members:
            self._members[address] = time.monotonic()
            if time.monotonic() - self._coordinator_heard > self._run.timeout:
                self._drop(address, None)
        return address in self._members

    async def reject(self, address: str, reason: str) -> None:
        self._rejected[address] = reason
        self._drop(address, None)

    async def update_ledger(self, *arguments: Any) -> tuple[float, float]:
        return await self._ledger.update(*arguments)

    # Dask calls these methods.

    def log_event(self, topic: str, msg: Any) -> None:
        if topic == _TOPIC and msg["run"] == self._run.name:
            if msg["worker"] in self._members and (self._run.name, msg["started"]) in self._scheduler.tasks:
                self._started[msg["started"]] = msg["worker"], msg["trials"]
        elif topic == "all" and isinstance(msg, dict) and msg.get("action") == "remove-worker":
            # An adaptive cluster retires idle workers, which is no loss.
            self._forget(msg["worker"], None if msg.get("expected") else "disconnected")

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        if finish == "forgotten" and self._is_ours(key):
            self._started.pop(key[1], None)

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        """Ends the run, also where the coordinator was killed. The workers leave at their next heartbeat."""
        if client == self._client:
            scheduler.remove_plugin(self._run.name)
            for address in scheduler.resources.pop(self._run.name, {}):
                scheduler.workers[address].resources.pop(self._run.name, None)

    def _drop(self, address: str, why: str | None) -> None:
        """Has Dask run the worker's tasks elsewhere, including those whose results are still on it."""
        scheduler = self._scheduler
        self._forget(address, why)
        if (worker := scheduler.workers.get(address)) is None:
            return
        self._dropped[address] = worker.last_seen
        scheduler.add_resources(address, {self._run.name: 0})
        keys = [task.key for task in (*worker.processing, *worker.has_what) if self._is_ours(task.key)]
        scheduler.transitions(dict.fromkeys(keys, "released"), f"{self._run.name}-drop")
        if why:
            # A fetch of results that hangs on this worker would hold up those of other workers.
            scheduler.rpc.remove(address)

    def _forget(self, address: str, why: str | None) -> None:
        if self._members.pop(address, None) is not None:
            self._ready.discard(address)
            numbers = [number for number, (worker, _) in self._started.items() if worker == address]
            self._losses.append(
                (address, why, [(number, self._started.pop(number)[1]) for number in numbers])
            )

    def _is_ours(self, key: Any) -> bool:
        return isinstance(key, tuple) and key[0] == self._run.name
