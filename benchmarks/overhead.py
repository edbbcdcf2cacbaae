"""What trialbook costs on top of the requests themselves, beside Inspect AI and pydantic-evals.

Each runner makes and grades the same one-call trials against the same loopback server. trialbook also stores
and scores them. The figures are of whole processes. It needs Linux, and bubblewrap for the other runners,
which it installs under ~/.cache/trialbook.

    python benchmarks/overhead.py [--trials 2000 20000] [--concurrency 64] [--repeats 5] [--no-peers]
"""

import argparse
from collections.abc import Callable
from functools import partial
from statistics import median

from runners import peers
from runners.measuring import Benchmark, Measured, benchmarking

BARE, OURS, LOOP = "bare aiohttp loop", "trialbook run", "trialbook run, tool loop"
EVALS, INSPECT = f"pydantic-evals {peers.PYDANTIC_EVALS}", f"Inspect AI {peers.INSPECT}"


def compare(bench: Benchmark, trials: int, concurrency: int, repeats: int, with_peers: bool) -> None:
    runners: dict[str, Callable[[int], Measured]] = {
        BARE: partial(bench.script, "bare_loop.py", concurrency=concurrency),
        OURS: partial(bench.trialbook, attempts=1, concurrency=concurrency),
        LOOP: partial(bench.trialbook, attempts=1, concurrency=concurrency, as_model=True),
    }
    if with_peers:
        for name, script in ((EVALS, "with_pydantic_evals.py"), (INSPECT, "with_inspect.py")):
            python = peers.FOLDER / "bin/python"
            runners[name] = partial(bench.script, script, concurrency=concurrency, python=python)
    for runner in runners.values():
        runner(10)
    runs: dict[str, list[Measured]] = {name: [] for name in runners}
    # In turns, so that a busy moment slows all.
    for turn in range(repeats):
        for name, runner in runners.items():
            if name != INSPECT or turn == repeats // 2:  # One of its runs takes longer than all the others.
                runs[name].append(runner(trials))

    cpu = {name: median(run.cpu for run in some) for name, some in runs.items()}
    print(f"\n| {trials:,} trials | Runs | CPU s | × bare loop | × trialbook | Peak MiB |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, some in runs.items():
        ratios = f"{cpu[name] / cpu[BARE]:.2f} | {cpu[name] / cpu[OURS]:.2f}"
        peak = median(run.peak_mib for run in some)
        print(f"| {name} | {len(some)} | {cpu[name]:.2f} | {ratios} | {peak:.0f} |")
    pairs = [ours.cpu / bare.cpu for ours, bare in zip(runs[OURS], runs[BARE], strict=True)]
    print(
        f"Turn by turn, trialbook took {min(pairs):.2f} to {max(pairs):.2f} times the bare loop.", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, nargs="+", default=[2000, 20000], help="Peers run the first.")
    parser.add_argument("--concurrency", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--no-peers", dest="peers", action="store_false")
    args = parser.parse_args()
    if args.peers:
        peers.install_and_go_offline()
    with benchmarking() as bench:
        for at, trials in enumerate(args.trials):
            compare(bench, trials, args.concurrency, args.repeats, args.peers and at == 0)


if __name__ == "__main__":
    main()
