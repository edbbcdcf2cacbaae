"""Sets a run up with workers: what the coordinator needs itself, and what it sends to them."""

import os
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from trialbook.grading.judges.runner import JudgeRunner
from trialbook.models.account import Budget
from trialbook.models.upstream import ModelPool
from trialbook.records.messages import Notice
from trialbook.records.secrets import Scrubber
from trialbook.runner.context import Meters, Prepared, RunContext
from trialbook.runner.executors.cluster.channel import framed
from trialbook.runner.executors.cluster.coordinator import Coordinator
from trialbook.runner.executors.cluster.crew import Crew
from trialbook.runner.executors.cluster.dask_workers import connected
from trialbook.runner.executors.cluster.job import Job, pickled
from trialbook.runner.executors.cluster.packing import pack
from trialbook.runner.executors.cluster.workers import LocalWorkers, Workers
from trialbook.runner.judges import build_judges, needs_judges, panel_notices
from trialbook.runner.options import RunOptions
from trialbook.runner.resume import Identity
from trialbook.runner.selection import Pair
from trialbook.suite.loading import Suite
from trialbook.suite.mistakes import Mistakes


def build_coordinators_context(
    suite: Suite, identity: Identity, pairs: list[Pair], budget: Budget
) -> RunContext:
    """It has the judges, which work on the book, and no agent: their keys and programs are the workers'."""
    meters, mistakes = Meters(ModelPool(suite.spec.prices), budget), Mistakes(suite.where)
    judges = build_judges(suite.spec, meters.pool, mistakes) if needs_judges(suite.spec, pairs) else []
    mistakes.raise_any()
    meters.check_clients_priced()
    scrubber = Scrubber([*meters.pool.keys, *_keys_in([identity.settings, identity.systems])])
    judge_runner = JudgeRunner(judges, meters.budget, scrubber)
    return RunContext({}, {}, scrubber, meters, judge_runner, notices=tuple(panel_notices(judges)))


def _keys_in(value: Any) -> Iterator[str]:
    """The agents' keys may be set here too, and a suite that quotes one must not bring it into the book."""
    if isinstance(value, dict):
        yield os.environ.get(str(value.get("key_env")), "").strip()
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _keys_in(item)


@asynccontextmanager
async def coordinating(prepared: Prepared, settings: RunOptions, book: Path) -> AsyncIterator[Coordinator]:
    spec, job = prepared.suite.spec, framed(_job(prepared, settings, book))
    # A process that is silent for longer than any trial may take has frozen.
    patience = settings.worker_timeout + max(task.timeout or spec.timeout for task in spec.tasks)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(prepared.context.meters.pool.close)
        workers: Workers = (
            LocalWorkers(settings.workers)
            if settings.workers
            else await stack.enter_async_context(connected(settings))
        )
        crew = Crew(workers, job, prepared.context.meters, settings.worker_timeout, patience)
        facts = await stack.enter_async_context(crew.gathered())
        if len(crew.links) > prepared.concurrency:
            message = (
                f"{len(crew.links)} workers share {prepared.concurrency} trials in flight, so some idle."
            )
            crew.notices.append(Notice("idle-workers", f"{message} Raise --concurrency."))
        yield Coordinator(crew, facts, {task.id: task for task in spec.tasks})


def _job(prepared: Prepared, settings: RunOptions, book: Path) -> Job:
    suite, identity = prepared.suite, prepared.identity
    values = [identity.settings, identity.systems, identity.tasks]
    private = {Path(file).resolve() for file in settings.tls_files.values()}
    return Job(
        suite=pickled(suite),
        folder=suite.folder,
        pairs=prepared.pairs,
        concurrency=prepared.concurrency,
        max_reply_mib=prepared.options.max_reply_mib,
        budget=prepared.options.budget,
        book=book,
        files=pack(suite, values, settings.max_send_mib, private) if settings.cluster else None,
        import_path=list(sys.path),
    )
