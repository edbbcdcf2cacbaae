"""How fast trialbook reads logs, and in how much memory.

    python benchmarks/reading.py memory              # score 1 GiB of logs
    python benchmarks/reading.py inspect PYTHON      # against read_eval_log; PYTHON has inspect-ai installed
    python benchmarks/reading.py table               # 1,000,000 rows of CSV against a bare polars read

Everything that is compared runs side by side, each time in a new process. Times are CPU seconds.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

GIB = 1 << 30

# Inspect writes the log itself, from its mock model, so the samples have all of their usual events.
MAKE_INSPECT_LOG = """
import sys
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import tool

@tool
def look_up():
    async def execute(word: str):
        '''Look a word up.

        Args:
            word: The word.
        '''
        return f"The entry for {word}. " * 20
    return execute

def reply(messages, *rest):
    if messages[-1].role == "user":
        output = ModelOutput.for_tool_call("mockllm/model", "look_up", {"word": messages[-1].text})
    else:
        output = ModelOutput.from_content("mockllm/model", "The answer is even.")
    output.usage = ModelUsage(input_tokens=100, output_tokens=10, total_tokens=110)
    return output

samples = [Sample(f"Question {n}", target=["even", "odd"][n % 2]) for n in range(250)]
task = Task(samples, solver=[use_tools(look_up()), generate()], scorer=includes(), epochs=4, name="words")
model = get_model("mockllm/model", custom_outputs=reply)
(log,) = eval(task, model=model, log_dir=sys.argv[1], display="none", log_realtime=False)
assert log.status == "success", log.error
"""

TIMED = """
import sys, time
{imports}
start = time.process_time()
count = {count}
print(time.process_time() - start)
assert count == {expected}, count
"""
LOAD = {"imports": "from trialbook.api.load import load", "count": "load(sys.argv[1]).frame.height"}


def run(*command: object) -> tuple[str, float, float]:
    """The command's output, its CPU seconds and its peak memory in MiB."""
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return (
        output,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1024),
    )


def compare(path: Path, expected: int, readers: dict[str, tuple[object, dict[str, str]]]) -> None:
    runs: dict[str, list[tuple[float, float, float]]] = {name: [] for name in readers}
    for _ in range(5):
        for name, (python, code) in readers.items():
            output, whole, peak = run(python, "-c", TIMED.format(**code, expected=expected), path)
            runs[name].append((float(output), whole, peak))
    medians = {
        name: [statistics.median(part) for part in zip(*rows, strict=True)] for name, rows in runs.items()
    }
    ours = medians["trialbook load"]
    for name, (call, whole, peak) in medians.items():
        print(
            f"{name:22} call {call:6.2f} s ({call / ours[0]:5.2f}×)   "
            f"process {whole:6.2f} s ({whole / ours[1]:5.2f}×)   {peak:5.0f} MiB"
        )


def against_inspect(folder: Path, python: str) -> None:
    run(python, "-c", MAKE_INSPECT_LOG, folder)
    (log,) = folder.glob("*.eval")
    theirs = {
        "imports": "from inspect_ai.log import read_eval_log",
        "count": "len(read_eval_log(sys.argv[1]).samples)",
    }
    in_full = {
        "imports": "from trialbook.api.load import load_trials",
        "count": "len(load_trials(sys.argv[1]))",
    }
    readers = {
        "trialbook load": (sys.executable, LOAD),
        "trialbook load_trials": (sys.executable, in_full),
        "read_eval_log": (python, theirs),
    }
    compare(log, 1000, readers)


def against_polars(folder: Path) -> None:
    dice, path = random.Random(0), folder / "trials.csv"
    with path.open("w") as out:
        out.write("system,task,trial,passed,reward,seconds,cost_usd\n")
        for row in range(1_000_000):
            reward = dice.choice((0.0, 0.5, 1.0))
            ids = f"system-{row % 10},task-{row // 50},{row // 10 % 5}"
            out.write(f"{ids},{reward == 1},{reward},{dice.uniform(1, 99):.2f},{dice.random():.4f}\n")
    bare = {"imports": "import polars", "count": "polars.read_csv(sys.argv[1]).height"}
    compare(
        path, 1_000_000, {"trialbook load": (sys.executable, LOAD), "polars read_csv": (sys.executable, bare)}
    )


def write_log(path: Path, number: int, size: int) -> int:
    """An Inspect or τ-bench log of about this size, with conversations of 24 KB. Returns its trials."""
    dice = random.Random(number)
    talk = [
        {"role": role, "content": f'He said "{dice.random()}" [sic].\n' * 16}
        for _ in range(20)
        for role in ("user", "assistant")
    ]
    count = size // len(json.dumps(talk))
    with path.open("w") as out:
        spec = {"task": "talk", "task_id": str(number), "model": f"model-{number % 4}"}
        out.write(
            json.dumps({"status": "success", "eval": spec})[:-1] + ', "samples": [' if number % 2 else "["
        )
        for task in range(count):
            passed = dice.random() < 0.5
            sample = {"id": task, "messages": talk, "scores": {"match": {"value": "IC"[passed]}}}
            result = {"task_id": task, "trial": 0, "reward": float(passed), "traj": talk}
            out.write("," * bool(task) + json.dumps(sample if number % 2 else result))
        out.write("]}" if number % 2 else "]")
    return count


def memory(folder: Path, files: int) -> None:
    trials = sum(write_log(folder / f"run-{number}.json", number, GIB // files) for number in range(files))
    size = sum(path.stat().st_size for path in folder.iterdir())
    output, seconds, peak = run(sys.executable, "-m", "trialbook", "score", folder, "--json")
    assert sum(system["trials"] for system in json.loads(output)["systems"]) == trials
    print(f"{size / GIB:.2f} GiB in {files} files, {trials:,} trials: {seconds:.1f} s, peak {peak:.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=("memory", "inspect", "table"))
    parser.add_argument("python", nargs="?", default=sys.executable)
    parser.add_argument("--files", type=int, default=16, help="how many logs make up the 1 GiB")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.what == "memory":
            memory(Path(folder), arguments.files)
        elif arguments.what == "inspect":
            against_inspect(Path(folder), arguments.python)
        else:
            against_polars(Path(folder))


if __name__ == "__main__":
    main()
