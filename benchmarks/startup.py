"""How long `trialbook --help` takes beside `inspect --help`, and how long the demo takes.

It installs Inspect AI as overhead.py does.

    python benchmarks/startup.py [--repeats 5]
"""

import argparse
from statistics import median

from runners import peers
from runners.measuring import TRIALBOOK, benchmarking

COMMANDS = {
    "trialbook --help": (TRIALBOOK, "--help"),
    "inspect --help": (peers.FOLDER / "bin/inspect", "--help"),
    "trialbook demo": (TRIALBOOK, "demo"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    peers.install_and_go_offline()
    with benchmarking() as bench:
        _, *turns = ([bench.process(*words) for words in COMMANDS.values()] for _ in range(args.repeats + 1))
    print("| Command | Wall s | CPU s |\n|---|--:|--:|")
    walls = []
    for name, runs in zip(COMMANDS, zip(*turns, strict=True), strict=True):
        walls.append(median(run.wall for run in runs))
        print(f"| `{name}` | {walls[-1]:.2f} | {median(run.cpu for run in runs):.2f} |")
    print(f"trialbook's help takes {walls[0] / walls[1]:.2f} times as long as Inspect's.")


if __name__ == "__main__":
    main()
