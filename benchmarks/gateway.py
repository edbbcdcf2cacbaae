"""The CPU time that the gateway adds to a model call.

The same client makes the same calls to the same loopback server, once directly and once through the gateway.
The client shares a process with the gateway, so the difference in that process's CPU time is the gateway's.

    python benchmarks/gateway.py [--calls 4000] [--concurrency 64] [--repeats 5]
"""

import argparse
import asyncio
import statistics
import subprocess
import sys
import time

import aiohttp

from trialbook.models.account import Account, Clock
from trialbook.models.gateway.server import serving_gateway
from trialbook.models.upstream import ModelPool
from trialbook.suite.endpoints import EndpointSpec

SERVER = """
import asyncio, json, socket
from aiohttp import web

USAGE = {"prompt_tokens": 1000, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 500}}
CHUNKS = [{"model": "gpt-4o", "choices": [{"delta": {"content": "word "}}]}] * 20
CHUNKS += [{"choices": [{"delta": {}, "finish_reason": "stop"}]}, {"choices": [], "usage": USAGE}]
EVENTS = [f"data: {data}\\n\\n".encode() for data in [*map(json.dumps, CHUNKS), "[DONE]"]]
CHOICE = {"message": {"content": "word " * 20}, "finish_reason": "stop"}

async def complete(request):
    asked = await request.json()
    if not asked["stream"]:
        return web.json_response({"model": "gpt-4o", "choices": [CHOICE], "usage": USAGE})
    if not asked["gap"]:
        return web.Response(body=b"".join(EVENTS), content_type="text/event-stream")
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for event in EVENTS:
        await asyncio.sleep(asked["gap"])
        await response.write(event)
    return response

app = web.Application()
app.router.add_post("/v1/chat/completions", complete)
listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
print(listener.getsockname()[1], flush=True)
web.run_app(app, sock=listener, print=None, access_log=None, backlog=1024)
"""

#: What each request asks of the server.
KINDS = {
    "A whole reply": {"stream": False},
    "A stream of 23 events, all at once": {"stream": True, "gap": 0},
    "A stream of 23 events, 5 ms apart": {"stream": True, "gap": 0.005},
}


async def cpu_per_call(url: str, key: str, kind: dict, calls: int, concurrency: int) -> float:
    body = {"model": "gpt-4o", **kind, "messages": [{"role": "user", "content": "word " * 1000}]}
    left = iter(range(calls))

    async def work(session: aiohttp.ClientSession) -> None:
        for _ in left:
            async with session.post(f"{url}/chat/completions", json=body, raise_for_status=True) as response:
                await response.read()

    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {key}"}) as session:
        started = time.process_time()
        await asyncio.gather(*(work(session) for _ in range(concurrency)))
        return 1000 * (time.process_time() - started) / calls


async def compare(url: str, calls: int, concurrency: int, repeats: int) -> None:
    pool = ModelPool({})
    upstream = pool.upstream(EndpointSpec(openai=url))
    print(f"{calls:,} calls at concurrency {concurrency}, median of {repeats}")
    print("| Ms of CPU a call | Directly | Through the gateway | Added |\n|---|--:|--:|--:|")
    async with serving_gateway() as gateway:
        for label, kind in KINDS.items():
            direct, metered = [], []
            for _ in range(repeats):
                account = Account(Clock(3600), 2**20)
                direct.append(await cpu_per_call(url, "none", kind, calls, concurrency))
                with gateway.admitting(upstream, account) as access:
                    metered.append(
                        await cpu_per_call(access.base_url, access.token, kind, calls, concurrency)
                    )
                account.close()
                totals = account.recording.totals()
                if totals.get("output_tokens") != 20 * calls or not totals.get("cost_usd"):
                    sys.exit("not every call was booked and priced")
            one, other = statistics.median(direct), statistics.median(metered)
            print(f"| {label} | {one:.2f} | {other:.2f} | {other - one:.2f} |", flush=True)
    await pool.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--calls", type=int, default=4000)
    parser.add_argument("--concurrency", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    with subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
            asyncio.run(compare(url, args.calls, args.concurrency, args.repeats))
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
