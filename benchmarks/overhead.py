"""What trialbook costs on top of the requests themselves.

Runs the same one-call trials against the same loopback server twice: in a bare aiohttp loop, and with
`trialbook run`, which also grades, stores and scores them. Reports each whole process's CPU time.

    python benchmarks/overhead.py [--trials 2000] [--concurrency 64] [--repeats 7]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

SERVER = """
import socket
from aiohttp import web

async def execute(request):
    return web.json_response({"result": (await request.json())["task"].split()[-1]})

app = web.Application()
app.router.add_post("/agent/execute", execute)
listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
print(listener.getsockname()[1], flush=True)
web.run_app(app, sock=listener, print=None, access_log=None, backlog=1024)
"""

BARE_LOOP = """
import asyncio, sys
import aiohttp

async def main(url, trials, concurrency):
    numbers, passed = iter(range(trials)), 0

    async def work(session):
        nonlocal passed
        for number in numbers:
            body = {"task": f"Say {number}", "context": {}, "tools": []}
            async with session.post(url + "/agent/execute", json=body) as response:
                reply = await response.json()
            passed += reply["result"] == str(number)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(work(session) for _ in range(concurrency)))
    print(passed)

asyncio.run(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
"""


def measure(command: list[str], folder: Path) -> tuple[float, float, str]:
    """CPU seconds, peak MiB, and standard output."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{command[:4]} failed with exit code {process.returncode}")
        output.seek(0)
        per_mib = 2**20 if sys.platform == "darwin" else 2**10
        return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / per_mib, output.read()


def write_suite(folder: Path, url: str, trials: int, concurrency: int) -> None:
    tasks = ({"id": f"t{n}", "prompt": f"Say {n}", "expect": str(n)} for n in range(trials))
    (folder / "tasks.jsonl").write_text("".join(json.dumps(task) + "\n" for task in tasks))
    systems = [{"name": "echo", "agent": {"http": url}}]
    suite = {"concurrency": concurrency, "systems": systems, "tasks": "tasks.jsonl"}
    (folder / "suite.yaml").write_text(json.dumps(suite))


def compare(url: str, trials: int, concurrency: int, repeats: int) -> None:
    bare, ours = [], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_suite(folder, url, trials, concurrency)
        # In turns, so that a busy moment slows both.
        for _ in range(repeats):
            bare.append(
                measure([sys.executable, "-c", BARE_LOOP, url, str(trials), str(concurrency)], folder)
            )
            ours.append(measure([sys.executable, "-m", "trialbook", "run", "suite.yaml", "--json"], folder))
            (scored,) = json.loads(ours[-1][2])["systems"]
            if (int(bare[-1][2]), scored["trials"], scored["score"]["value"]) != (trials, trials, 1):
                sys.exit("not every trial passed, so the two did not do the same work")

    print(f"{trials:,} trials at concurrency {concurrency}, median of {repeats}")
    for label, runs in (("bare aiohttp loop", bare), ("trialbook run", ours)):
        cpu, memory = (statistics.median(run[at] for run in runs) for at in (0, 1))
        print(f"{label:<18} {cpu:6.2f} s CPU {memory:6.0f} MiB")
    ratios = [one[0] / other[0] for one, other in zip(ours, bare, strict=True)]
    print(f"CPU ratio: {statistics.median(ratios):.2f} (from {min(ratios):.2f} to {max(ratios):.2f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--concurrency", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=7)
    args = parser.parse_args()
    with subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE, text=True) as server:
        try:
            compare(
                f"http://127.0.0.1:{int(server.stdout.readline())}",
                args.trials,
                args.concurrency,
                args.repeats,
            )
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
