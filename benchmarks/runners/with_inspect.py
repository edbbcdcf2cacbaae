"""The trials in Inspect AI, at its cheapest: no model layer, display, live log or control server.

It still writes its log. It has telemetry only where INSPECT_TELEMETRY names a hook.
"""

import asyncio
import sys

import aiohttp
from inspect_ai import Task, eval_async
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import match
from inspect_ai.solver import Generate, Solver, TaskState, solver


async def main(url: str, trials: int, concurrency: int) -> None:
    @solver
    def ask() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            body = {"task": state.input_text, "context": {}, "tools": []}
            async with session.post(url + "/agent/execute", json=body) as response:
                state.output = ModelOutput.from_content("echo", (await response.json())["result"])
            return state

        return solve

    samples = [Sample(id=f"t{n}", input=f"Say {n}", target=str(n)) for n in range(trials)]
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        (log,) = await eval_async(
            Task(dataset=samples, solver=ask(), scorer=match("exact")),
            model=None,
            max_samples=concurrency,
            log_realtime=False,
            score_display=False,
            ctl_server=False,
        )
    (score,) = log.results.scores
    print(score.scored_samples, round(score.scored_samples * score.metrics["accuracy"].value))


asyncio.run(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
