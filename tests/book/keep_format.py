"""Keeps a book of the present format under formats/. Run it once for each new format:

    python -m tests.book.keep_format

The book is unfinished, so that later versions must be able to resume it. Its labels come from this script.
A second book has one trial of the tool loop, with its transcript, its context and its state.
"""

import contextlib
import csv
import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import trialbook
from tests.book.test_transcripts import loop_suite, reply
from tests.grading.judges.judged import PRICES, fair, judge_at
from tests.runs import serving, write
from trialbook.book.schema import FORMAT_VERSION

FORMATS = Path(__file__).resolve().with_name("formats")
AGENT = '''
    import time


    def find_order(order: str):
        """The order's amount."""
        return {"amount": 19.9}


    def solve(prompt, trial):
        trial.usage(input_tokens=100, output_tokens=10, cost_usd=0.25)
        if trial.task == "refund":
            if trial.number == 1:
                trial.fault("rate_limit", "429 from the model")
            amount = trial.call("find_order", order="1042")["amount"]
            return f"We are sorry. {amount:.2f} € is on its way." if trial.number == 1 else f"{amount:.2f} €."
        if trial.task == "note":
            if trial.number == 2:
                time.sleep(60)
            (trial.workdir / "note.bin").write_bytes(b"\\x00\\xff" + trial.ask("Which colour?").encode())
        return "done"
'''
TASKS = [
    {
        "id": "refund",
        "domain": "billing",
        "prompt": "Refund order 1042.",
        "criteria": [
            {"id": "amount", "contains": "19.90", "weight": 3},
            {"id": "polite", "judge": "It says sorry"},
        ],
    },
    {"id": "note", "prompt": "Note the colour.", "hints": ["Blue."], "expect": "done", "timeout": 2},
    {"id": "007", "prompt": "Say done.", "expect": "done"},
]
PAGE = "Die Lampe kostet 19,90 €, und sie wird in drei Tagen geliefert."
ANSWER = "The lamp costs 19.90 €, and it comes within three days."
IMAGE = b"\x89PNG\r\n\x1a\n" + bytes(50)


class OneLeft(Exception):
    pass


def stop_with_one_left(done, passed, planned):
    if done == planned - 1:
        raise OneLeft


def run_and_label():
    write("desk.py", AGENT)
    with serving(fair) as judge, contextlib.suppress(OneLeft):
        systems = [{"name": "desk", "model": "m", "agent": {"python": "desk:solve"}}]
        keys = {"name": "kept", "trials": 2, "concurrency": 1, "tools": ["desk:find_order"]}
        judging = {"judges": [judge_at(judge)], "prices": {"a": PRICES["a"]}}
        write(
            "suite.yaml", json.dumps({**keys, **judging, "systems": systems, "tasks": TASKS}, indent=1) + "\n"
        )
        trialbook.run("suite.yaml", book="book.db", progress=stop_with_one_left)
    label = [sys.executable, "-m", "trialbook", "label", "book.db", "--name", "script", "--judged-only"]
    subprocess.run([*label, "--seed", "1", "--export", "sheet.csv"], check=True)
    with Path("sheet.csv").open(encoding="utf-8-sig") as sheet:
        rows = [{**row, "met": "yes"} for row in csv.DictReader(sheet)]
    with Path("sheet.csv").open("w", encoding="utf-8") as sheet:
        writer = csv.DictWriter(sheet, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    subprocess.run([*label, "--import", "sheet.csv"], check=True)


def run_tool_loop():
    def read(page: int, state):
        """One page."""
        state["read"].add(page)
        return PAGE

    script = reply("One moment.", ("read", {"page": 7}), reasoning_content="Hm."), reply(ANSWER, call_id="c2")
    Path("dot.png").write_bytes(IMAGE)
    task = {"attachments": ["dot.png"], "system_prompt": "Be brief.", "context": {"shelf": 2}}
    with serving(*script) as server:
        suite = {**loop_suite(server, [read], task), "setup": lambda task: {"read": set()}}
        trialbook.run(suite, book="transcript.db")


def dump(book):
    with contextlib.closing(sqlite3.connect(book)) as db:
        pragmas = [
            f"PRAGMA {name} = {db.execute(f'PRAGMA {name}').fetchone()[0]};"
            for name in ("application_id", "user_version")
        ]
        return "\n".join([*pragmas, *db.iterdump(), ""])


if __name__ == "__main__":
    kept = FORMATS / str(FORMAT_VERSION)
    if kept.exists():
        sys.exit(f"{kept} exists. A released format's book never changes.")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        run_and_label()
        write(kept / "book.sql", dump("book.db"))
        run_tool_loop()
        write(kept / "transcript.sql", dump("transcript.db"))
        for name in ("suite.yaml", "desk.py"):
            shutil.copy(name, kept)
