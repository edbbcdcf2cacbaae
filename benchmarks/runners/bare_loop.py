"""The floor: the requests and an exact match, with no time-outs, retries or storage."""

import asyncio
import sys

import aiohttp


async def main(url: str, trials: int, concurrency: int) -> None:
    numbers, results = iter(range(trials)), []

    async def work(session: aiohttp.ClientSession) -> None:
        for number in numbers:
            body = {"task": f"Say {number}", "context": {}, "tools": []}
            async with session.post(url + "/agent/execute", json=body) as response:
                reply = await response.json()
            results.append(reply["result"] == str(number))

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(work(session) for _ in range(concurrency)))
    print(len(results), sum(results))


asyncio.run(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
