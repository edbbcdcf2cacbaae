import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument


def command(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Where to write them.")] = Path(),
) -> None:
    """Write a working suite and agent to edit.

    \b
    Example:
      trialbook init my-evals
    """
    from trialbook.starters.first_suite import write_first_suite

    for path in write_first_suite(folder):
        print(f"Wrote {path}")
    print(f"\nRun it:   trialbook run {shlex.quote(str(folder / 'suite.yaml'))}")
    print("Then put your own agent in my_agent.py, and your own tasks in suite.yaml.")
