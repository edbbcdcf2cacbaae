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


async def execute(request: web.Request) -> web.Response:
    seen.setdefault("first", time.monotonic())
    number = int((await request.json())["task"].split()[-1])
    if WAIT:
        await asyncio.sleep(WAIT)
    seen.update(requests=seen.get("requests", 0) + 1, last=time.monotonic())
    return web.json_response({"result": str(number) if number % 10 else "no"})


async def tell(request: web.Request) -> web.Response:
    response = web.json_response(seen)
    seen.clear()
    return response


app = web.Application()
app.add_routes([web.post("/agent/execute", execute), web.post("/seen", tell)])
listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
print(listener.getsockname()[1], flush=True)
web.run_app(app, sock=listener, print=None, access_log=None, backlog=4096)
