"""How `trialbook run` bears many trials in flight, and ten times the trials. It needs Linux.

python benchmarks/scale.py [--only flight|growth] [--trials 20000]
"""

import argparse
from operator import attrgetter
from statistics import median

from runners.measuring import benchmarking

IN_FLIGHT, WAIT, ROUNDS = 1000, 1.0, 20
CONCURRENCY = 64
_FIGURES = [attrgetter(name) for name in ("wall", "cpu", "running_mib", "peak_mib")]


def flight() -> None:
    with benchmarking(WAIT) as bench:
        bench.script("bare_loop.py", 1, 1)
        bench.trialbook(1, 1, 1)
        runs = {
            "bare aiohttp loop": bench.script("bare_loop.py", IN_FLIGHT * ROUNDS, IN_FLIGHT),
            "trialbook run": bench.trialbook(IN_FLIGHT, ROUNDS, IN_FLIGHT),
        }
    print(f"\nOf the ideal throughput, with {IN_FLIGHT:,} in flight and {WAIT:g} s for each reply:")
    print(f"| {IN_FLIGHT * ROUNDS:,} trials | First request to last reply | Whole process |\n|---|--:|--:|")
    for name, run in runs.items():
        running, whole = (100 * ROUNDS * WAIT / seconds for seconds in (run.running_seconds, run.wall))
        print(f"| {name} | {running:.1f} % | {whole:.1f} % |", flush=True)


def growth(trials: int) -> None:
    print("\n| Tasks × attempts | Wall s | CPU s | MiB while running | Peak MiB |\n|---|--:|--:|--:|--:|")
    with benchmarking() as bench:
        bench.trialbook(10, 1, 1)
        # The small run comes before, between and after the large ones, so that a busy spell shows less.
        small = [bench.trialbook(trials, 1, CONCURRENCY)]
        large = {}
        for shape in ((trials, 10), (10 * trials, 1)):
            large[shape] = bench.trialbook(*shape, CONCURRENCY)
            small.append(bench.trialbook(trials, 1, CONCURRENCY))
    bases = [median(map(figure, small)) for figure in _FIGURES]
    print(f"| {trials:,} × 1 | {' | '.join(f'{base:.1f}' for base in bases)} |")
    for (tasks, attempts), run in large.items():
        cells = (f"{f(run):.1f} ({f(run) / base:.2f}×)" for f, base in zip(_FIGURES, bases, strict=True))
        print(f"| {tasks:,} × {attempts} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=["flight", "growth"])
    parser.add_argument("--trials", type=int, default=20000, help="In the smaller run.")
    args = parser.parse_args()
    if args.only != "growth":
        flight()
    if args.only != "flight":
        growth(args.trials)


if __name__ == "__main__":
    main()
