"""The agent that every runner calls: it waits, and then repeats the task's number. One in ten is wrong.

`POST /seen` tells what has come since the last time that it was asked.
"""

import asyncio
import socket
import sys
import time

from aiohttp import web

WAIT = float(sys.argv[1])
seen = {}


async def answer(prompt: str) -> str:
    seen.setdefault("first", time.monotonic())
    number = int(prompt.split()[-1])
    if WAIT:
        await asyncio.sleep(WAIT)
    seen.update(requests=seen.get("requests", 0) + 1, last=time.monotonic())
    return str(number) if number % 10 else "no"


async def execute(request: web.Request) -> web.Response:
    return web.json_response({"result": await answer((await request.json())["task"])})


async def complete(request: web.Request) -> web.Response:
    """The same, as a model."""
    asked = await request.json()
    message = {"role": "assistant", "content": await answer(asked["messages"][-1]["content"])}
    choice = {"message": message, "finish_reason": "stop"}
    usage = {"prompt_tokens": 10, "completion_tokens": 2}
    return web.json_response({"model": asked["model"], "choices": [choice], "usage": usage})


async def tell(request: web.Request) -> web.Response:
    response = web.json_response(seen)
    seen.clear()
    return response


app = web.Application()
for path, handler in (("/agent/execute", execute), ("/v1/chat/completions", complete), ("/seen", tell)):
    app.router.add_post(path, handler)
listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
print(listener.getsockname()[1], flush=True)
web.run_app(app, sock=listener, print=None, access_log=None, backlog=4096)
