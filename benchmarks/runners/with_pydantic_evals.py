"""The trials in pydantic-evals, with its progress bar off. It sends traces only to an SDK, and has none."""

import asyncio
import sys

import aiohttp
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected


async def main(url: str, trials: int, concurrency: int) -> None:
    cases = [Case(name=f"t{n}", inputs=f"Say {n}", expected_output=str(n)) for n in range(trials)]
    dataset = Dataset(name="echo", cases=cases, evaluators=[EqualsExpected()])
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def ask(prompt: str) -> str:
            body = {"task": prompt, "context": {}, "tools": []}
            async with session.post(url + "/agent/execute", json=body) as response:
                return (await response.json())["result"]

        report = await dataset.evaluate(ask, max_concurrency=concurrency, progress=False)
    results = [case.assertions["EqualsExpected"].value for case in report.cases]
    print(len(results), sum(results))


asyncio.run(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
