"""How much a second worker speeds up a CPU-bound agent, and how many trials a second a coordinator can take.

It measures `--workers` and `--cluster`, the latter with a Dask scheduler and workers on loopback. Empty
trials share Dask tasks, so it also measures them with one task each, which is what longer trials cost. It
needs Linux, and runs in a network namespace of its own.

    python benchmarks/cluster.py [--seconds 30] [--repeats 3] [--trials 20000]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from itertools import product
from pathlib import Path
from statistics import median
from unittest.mock import patch

import psutil
from distributed import Client

import trialbook

ADDRESS = "tcp://127.0.0.1:8786"
AGENT = """
def solve(prompt):
    sum(n * n for n in range(int(prompt)))
    return "ok"
"""
BUSY_TRIALS = 120
#: The attempts at each task where every trial is a Dask task.
SINGLE_ROUNDS = 25


def write_suite(trials: int, squares: int, concurrency: int) -> None:
    tasks = [{"id": f"t{n}", "prompt": str(squares), "expect": "ok"} for n in range(BUSY_TRIALS)]
    systems = [{"name": "s", "agent": {"python": "agent:solve"}}]
    suite = {"trials": trials // len(tasks), "concurrency": concurrency, "systems": systems, "tasks": tasks}
    Path("suite.yaml").write_text(json.dumps(suite))
    Path("agent.py").write_text(AGENT)


@contextmanager
def dask(workers: int) -> Iterator[list[psutil.Process]]:
    """Starts a cluster, and yields the scheduler's process followed by the workers'."""
    private = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [["scheduler"], *[["worker", ADDRESS, "--no-nanny", "--nthreads", "1"]] * workers]
    with ExitStack() as stack:
        processes = []
        for command in commands:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *command, *private], stderr=subprocess.DEVNULL
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            processes.append(psutil.Process(process.pid))
        with Client(ADDRESS) as client:
            client.wait_for_workers(workers)
        yield processes


def whole_run(*flags: str) -> float:
    """Returns the wall seconds of the command, from its start to its exit."""
    began = time.monotonic()
    command = [sys.executable, "-m", "trialbook", "run", "--json", *flags]
    done = subprocess.run(command, capture_output=True, check=True)
    (system,) = json.loads(done.stdout)["systems"]
    assert (system["trials"], system["score"]["value"]) == (BUSY_TRIALS, 1)
    return time.monotonic() - began


def speed_up(seconds: float, repeats: int) -> None:
    began = time.process_time()
    sum(n * n for n in range(10**7))
    squares = int(10**7 * seconds / BUSY_TRIALS / (time.process_time() - began))
    times: defaultdict[tuple[str, int], list[float]] = defaultdict(list)
    for _, workers in product(range(repeats), (1, 2)):
        # Each worker has one trial, since threads that share one interpreter would flatter the ratio.
        write_suite(BUSY_TRIALS, squares, workers)
        times["--workers", workers].append(whole_run("--workers", str(workers)))
        with dask(workers):
            times["--cluster", workers].append(whole_run("--cluster", ADDRESS))
    print(f"| {BUSY_TRIALS} CPU-bound trials | One worker, s | Two, s | Faster by |\n|---|--:|--:|--:|")
    for flag in ("--workers", "--cluster"):
        one, two = median(times[flag, 1]), median(times[flag, 2])
        print(f"| `{flag}` | {one:.1f} | {two:.1f} | {one / two:.2f} |", flush=True)
    print()


def steady_cpu(watched: list[psutil.Process], **options: object) -> list[float]:
    """Returns the wall seconds and each process's CPU seconds for one trial, over the middle of a run."""
    marks: list[list[float]] = []

    def progress(done: int, passed: int, planned: int) -> None:
        if done in (planned // 10, planned - planned // 10):
            marks.append([done, time.monotonic(), *(sum(process.cpu_times()[:2]) for process in watched)])

    assert trialbook.run("suite.yaml", progress=progress, **options)["s"].score.value == 1
    trials, *spent = (end - start for start, end in zip(*marks, strict=True))
    return [seconds / trials for seconds in spent]


def ceiling(trials: int) -> None:
    print("| Empty trials, two workers | In flight | Trials a second | Coordinator, µs | Scheduler, µs |")
    print("|---|--:|--:|--:|--:|")
    for concurrency in (2, 64, 512):
        write_suite(trials if concurrency > 2 else trials // 10, 0, concurrency)
        with dask(2) as (scheduler, *_):
            remote = steady_cpu([psutil.Process(), scheduler], cluster=ADDRESS)
            with patch("trialbook.runner.executors.dask._QUICK_SECONDS", 0):
                single = steady_cpu([psutil.Process(), scheduler], cluster=ADDRESS, trials=SINGLE_ROUNDS)
        local = steady_cpu([psutil.Process()], workers=2)
        for name, (wall, *cpu) in {
            "`--workers`": local,
            "`--cluster`": remote,
            "`--cluster`, a task each": single,
        }.items():
            cells = " | ".join([*(f"{seconds * 1e6:,.0f}" for seconds in cpu), ""][:2])
            print(f"| {name} | {concurrency} | {1 / wall:,.0f} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="the CPU time of the busy trials together")
    parser.add_argument("--trials", type=int, default=20_000, help="empty trials")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if list(psutil.net_if_addrs()) != ["lo"]:
        inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, *sys.argv]
        os.execvp("unshare", ["unshare", "-rn", *inside])
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        speed_up(options.seconds, options.repeats)
        ceiling(options.trials)


if __name__ == "__main__":
    main()
