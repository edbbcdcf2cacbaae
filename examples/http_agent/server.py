"""An HTTP agent that adds numbers, and has a bad day in a different way on each task.

Start it with `python server.py`, and then run `trialbook run suite.yaml`.
"""

import argparse
import asyncio
import os
import re
import socket
from collections import Counter

from aiohttp import web

KEY = os.environ.get("AGENT_KEY", "example-key")
requests: Counter[str] = Counter()


async def execute(request: web.Request) -> web.Response:
    if request.headers.get("Authorization") != f"Bearer {KEY}":
        return web.json_response({"error": "wrong key"}, status=401)
    body = await request.json()
    prompt, quirks = body["task"], body["context"]

    # The listed errors come first and then one answer, over and over, so that every run sees the same.
    script = [*quirks.get("errors", []), *([] if quirks.get("never_recovers") else [200])]
    status = script[requests[prompt] % len(script)]
    requests[prompt] += 1
    if status != 200:
        return web.Response(status=status, headers={"Retry-After": "1"} if status == 429 else None)

    seconds = quirks.get("seconds", 0.1)
    await asyncio.sleep(seconds)
    numbers = [int(number) for number in re.findall(r"\d+", prompt)]
    total = sum(numbers) + quirks.get("off_by", 0)
    steps = [("read", f"found {numbers}", True)]
    if quirks.get("stumbles"):
        steps.append(("look up", "no such table", False))
    if quirks.get("asks"):
        steps.append(("ask", "a person said to add them", True))
    steps.append(("add", f"got {total}", total == sum(numbers)))

    reply = {"result": str(total), "interventions": 1 if quirks.get("asks") else 0}
    if request.match_info["how"] == "cot-execute":
        each = 1000 * seconds / len(steps)
        reply["steps"] = [
            {"step_number": number, "action": action, "observation": seen, "success": ok, "duration_ms": each}
            for number, (action, seen, ok) in enumerate(steps, 1)
        ]
    return web.json_response(reply)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000, help="0 takes any free port")
    listener = socket.create_server(("127.0.0.1", parser.parse_args().port))
    app = web.Application()
    app.router.add_post("/v1/agent/{how:execute|cot-execute}", execute)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
    web.run_app(app, sock=listener, print=None, shutdown_timeout=0.1)


if __name__ == "__main__":
    main()
