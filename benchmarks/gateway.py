"""The CPU time that the gateway adds to a model call.

The same client makes the same calls to the same loopback server, once directly and once through the gateway.
The client shares a process with the gateway, so the difference in that process's CPU time is the gateway's.

    python benchmarks/gateway.py [--calls 4000] [--concurrency 64] [--repeats 5]
"""

import argparse
import asyncio
import json
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack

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
    if "turns" in asked:
        at = len(asked["messages"])
        call = {"id": f"call-{at}", "function": {"name": "read", "arguments": json.dumps({"page": at})}}
        choice = {"message": {"role": "assistant", "tool_calls": [call]}, "finish_reason": "tool_calls"}
        return web.json_response({"model": "gpt-4o", "choices": [choice], "usage": USAGE})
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

PAGE = "word " * 100

#: What each request asks of the server.
KINDS = {
    "A whole reply": {"stream": False},
    "A whole reply, in conversations of 20 tool calls": {"stream": False, "turns": 20},
    "A stream of 23 events, all at once": {"stream": True, "gap": 0},
    "A stream of 23 events, 5 ms apart": {"stream": True, "gap": 0.005},
}


async def cpu_per_call(url: str, keys: list[str], kind: dict, calls: int, concurrency: int) -> float:
    turns = kind.get("turns", 1)
    left = iter(range(0, calls, turns))

    async def converse(session: aiohttp.ClientSession, first: int) -> None:
        messages = [{"role": "user", "content": f"{first} {'word ' * 1000}"}]
        body = {"model": "gpt-4o", **kind, "messages": messages}
        headers = {"Authorization": f"Bearer {keys[first // turns % len(keys)]}"}
        for _ in range(min(turns, calls - first)):
            async with session.post(f"{url}/chat/completions", json=body, headers=headers) as response:
                reply = await response.read()
            if turns > 1:
                said = json.loads(reply)["choices"][0]["message"]
                messages += [
                    said,
                    {"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": PAGE},
                ]

    async def work(session: aiohttp.ClientSession) -> None:
        for first in left:
            await converse(session, first)

    async with aiohttp.ClientSession(raise_for_status=True) as session:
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
                # Each 20 calls are one trial's.
                accounts = [Account(Clock(3600), 2**20) for _ in range(0, calls, 20)]
                direct.append(await cpu_per_call(url, ["none"], kind, calls, concurrency))
                with ExitStack() as stack:
                    admitted = [stack.enter_context(gateway.admitting(upstream, each)) for each in accounts]
                    tokens = [access.token for access in admitted]
                    metered.append(await cpu_per_call(admitted[0].base_url, tokens, kind, calls, concurrency))
                for account in accounts:
                    account.close()
                steps = [step for account in accounts for step in account.recording.steps]
                if len(steps) != calls or not all(step.cost_usd and step.message for step in steps):
                    sys.exit("not every call was priced and recorded")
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
