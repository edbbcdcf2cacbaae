"""How `trialbook diagnose` bears ten times the trials, in a book and in τ-bench's log.

    python benchmarks/diagnosis.py [--trials 10000] [--only book|log]

The larger source may take 12 times the CPU seconds of the smaller, and must stay under 1 GiB. Each trial has
a transcript of 12 messages, and 2 in 5 fail, by errors and wrong calls whose ids differ.

The smaller is diagnosed again and again while the larger is, so that both meet the same machine.
"""

import argparse
import json
import random
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from statistics import fmean

from reading import run

from trialbook.book.database import Header
from trialbook.book.writing import Contents, writing
from trialbook.records.transcript import ChatMessage, ToolUse
from trialbook.records.trial import Step, Trial, Verdict

TRIALS_PER_TASK = 5
ERRORS = ("KeyError: 'no customer C-{id}'", "HTTP 429 for /orders/{id}", "HTTP 500 for /orders/{id}")
TOOLS = ("find_user", "get_order", "get_product", "refund")


def trials(count: int) -> Iterator[Trial]:
    dice = random.Random(0)
    for at in range(count):
        task, number = divmod(at, TRIALS_PER_TASK)
        trial, luck, other = Trial("s", str(task), number + 1), dice.random(), dice.randrange(10**9)
        talk = [
            ChatMessage("system", "Help the customer. " * 50),
            ChatMessage("user", f"Refund order {task}."),
        ]
        for tool in TOOLS:
            call = ToolUse(
                f"{tool}-{at}", tool, {"order": other if tool == "refund" and luck < 0.2 else task}
            )
            result = f"Order {task} has the item {dice.random()}. " * 8
            talk.append(ChatMessage("assistant", tool_calls=(call,)))
            talk.append(ChatMessage("tool", result, tool_call_id=call.id))
            trial.steps.append(Step("tool", tool, call.arguments, result, call_id=call.id))
        talk += [ChatMessage("assistant", "I have refunded your order."), ChatMessage("user", "Thank you.")]
        for position, message in enumerate(talk[1:]):
            message.parent = position
        trial.messages = talk
        if 0.2 <= luck < 0.4:
            trial.status, trial.error = "agent_error", dice.choice(ERRORS).format(id=other)
        else:
            reason = f"refunded order {other}" if luck < 0.2 else None
            trial.verdicts = [Verdict("refunded", reason is None, reason=reason)]
        yield trial


def write_book(path: Path, count: int) -> None:
    tasks = [{"id": str(task), "prompt": "Refund it."} for task in range(count // TRIALS_PER_TASK)]
    header = Header("id", "refunds", 0.0, "0", {}, {}, trials=TRIALS_PER_TASK)
    with writing(
        path, Contents(header, [{"name": "s"}], tasks, [("s", task["id"]) for task in tasks])
    ) as book:
        every = trials(count)
        while batch := list(islice(every, 1000)):
            book.add_all((trial, False) for trial in batch)


def _turn(message: ChatMessage) -> dict[str, object]:
    calls = [
        {"id": call.id, "function": {"name": call.name, "arguments": json.dumps(call.arguments)}}
        for call in message.tool_calls
    ]
    turn = {"role": message.role, "content": message.content}
    return turn | {"tool_calls": calls or None, "tool_call_id": message.tool_call_id}


def write_log(path: Path, count: int) -> None:
    with path.open("w") as out:
        for at, trial in enumerate(trials(count)):
            expected = [{"name": "refund", "kwargs": {"order": int(trial.task)}}]
            result = {
                "task_id": int(trial.task),
                "trial": at % TRIALS_PER_TASK,
                "reward": float(any(verdict.met for verdict in trial.verdicts)),
                "info": {"error": trial.error, "task": {"actions": expected}},
                "traj": list(map(_turn, trial.messages)),
            }
            out.write(("," if at else "[") + json.dumps(result))
        out.write("]")


def diagnose(path: Path, count: int) -> tuple[float, float]:
    """The command's CPU seconds and its peak memory in MiB."""
    output, seconds, peak = run(sys.executable, "-m", "trialbook", "diagnose", path, "--json")
    (system,) = json.loads(output)["systems"]
    assert (system["transcripts"], len(system["causes"])) == (count, len(ERRORS) + 1), system["causes"]
    return seconds, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=10_000, help="In the smaller source.")
    parser.add_argument("--only", choices=["book", "log"])
    args = parser.parse_args()
    few, many = args.trials, 10 * args.trials
    print(
        "| Source | Trials | MiB on disk | Runs | CPU s | Ratio | Peak MiB |\n|---|--:|--:|--:|--:|--:|--:|"
    )
    for kind, ending, write in (("book", "db", write_book), ("log", "json", write_log)):
        if args.only not in (None, kind):
            continue
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as threads:
            paths = {count: Path(folder, f"{count}.{ending}") for count in (few, many)}
            for count, path in paths.items():
                write(path, count)
            large, small = threads.submit(diagnose, paths[many], many), [diagnose(paths[few], few)]
            while not large.done():
                small.append(diagnose(paths[few], few))
            base = fmean(seconds for seconds, _ in small)
            for count, runs in ((few, small), (many, [large.result()])):
                seconds, peak = fmean(each[0] for each in runs), max(each[1] for each in runs)
                size = paths[count].stat().st_size / 2**20
                figures = f"{size:.0f} | {len(runs)} | {seconds:.1f} | {seconds / base:.1f}× | {peak:.0f}"
                print(f"| {kind} | {count:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
