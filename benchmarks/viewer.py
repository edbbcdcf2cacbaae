"""Whether the viewer stays quick as a run grows, and whether a long transcript freezes its page.

    python benchmarks/viewer.py pages [--trials 100000]   # against 1,000 trials; the target is 3 times
    python benchmarks/viewer.py transcript                # 1,000 messages in Chromium

Both viewers run in this process and take turns. Times are the median CPU time of a whole request. No
request of a kind is made twice, so no search is answered from memory, except where its name says so.
"""

import argparse
import asyncio
import json
import random
import resource
import shutil
import statistics
import string
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, closing
from itertools import islice
from pathlib import Path
from urllib.parse import urlencode

import aiohttp

from trialbook.book.database import Header
from trialbook.book.writing import Contents, writing
from trialbook.records.transcript import ChatMessage, ToolUse
from trialbook.records.trial import Trial, Verdict
from trialbook.viewer.library import Library
from trialbook.viewer.server import serving
from trialbook.viewer.sources import Wanted

SMALL, SYSTEMS, REPEATS, TURNS = 1_000, ("a", "b", "c", "d"), 5, 9

_words = random.Random(0)
VOCABULARY = ["".join(_words.choices(string.ascii_lowercase, k=_words.randint(3, 9))) for _ in range(5_000)]
#: Every trial has each of these. There is one for each turn of each kind of request.
COMMON = ["".join(_words.choices(string.ascii_lowercase, k=7)) for _ in range(6 * TURNS)]
HAN = [chr(0x4E00 + at) + chr(0x5E00 + at) for at in range(TURNS)]


def conversation(draw: random.Random, rounds: int) -> Iterator[ChatMessage]:
    def text(words: int) -> str:
        return " ".join(draw.choices(VOCABULARY, k=words))

    for at in range(rounds):
        call = ToolUse(f"c{at}", "look_up", {"query": text(2)})
        yield ChatMessage("user", text(12), parent=4 * at - 1 if at else None)
        yield ChatMessage("assistant", None, text(8), tool_calls=(call,), parent=4 * at)
        yield ChatMessage("tool", f"{text(8)}\n{text(8)}", tool_call_id=call.id, parent=4 * at + 1)
        answer = f"**{text(2)}** {text(8)}\n\n```python\nprint({at})\n```"
        yield ChatMessage("assistant", answer, parent=4 * at + 2)


def write_book(path: Path, count: int, rounds: int = 1) -> Path:
    draw, tasks = random.Random(1), [f"t{at}" for at in range(max(count // len(SYSTEMS) // REPEATS, 1))]
    plan = [(system, task) for system in SYSTEMS for task in tasks]
    header = Header(path.stem, "bench", 0.0, "0", {}, {}, REPEATS)
    systems, specs = [{"name": name} for name in SYSTEMS], [{"id": task} for task in tasks]

    def trials() -> Iterator[tuple[Trial, bool]]:
        for at, (system, task, number) in enumerate((*pair, n + 1) for pair in plan for n in range(REPEATS)):
            verdicts = [Verdict(name, draw.random() < 0.8) for name in ("right", "polite")]
            answer = " ".join([f"ticket-{at}-x", *COMMON, *HAN])
            messages = list(conversation(draw, rounds))
            made = Trial(system, task, number, verdicts=verdicts, answer=answer, messages=messages)
            made.seconds = draw.random()
            yield made, False

    with writing(path, Contents(header, systems, specs, plan)) as book:
        book.add_all(islice(trials(), count))
    return path


def requests(count: int, refs: list[str]) -> dict[str, Callable[[int], str]]:
    """For each kind of request, the address of each turn."""
    pages = count // 100

    def listed(**query: object) -> str:
        return f"/?{urlencode(query)}"

    def common(kind: int, turn: int) -> str:
        return COMMON[kind * TURNS + turn]

    return {
        "list": lambda turn: listed(page=turn + 1),
        "list, late page": lambda turn: listed(page=pages - turn),
        "list, sorted, late page": lambda turn: listed(sort="-time", page=pages - turn),
        "list, two filters": lambda turn: listed(status="failed", criterion="right", page=1 + turn % 2),
        "trial": lambda turn: f"/trials?id={refs[-1 - 7 * turn]}",
        "trial, within a filter": lambda turn: f"/trials?id={refs[-2 - 7 * turn]}&status=failed&sort=time",
        "search, in one trial": lambda turn: listed(search=f"ticket-{900 + turn}-x"),
        "search, in no trial": lambda turn: listed(search=f"Ärger{turn}"),
        "search, in every trial": lambda turn: listed(search=common(0, turn)),
        "search, in every trial, late page": lambda turn: listed(search=common(1, turn), page=pages),
        "search, in every trial, filtered": lambda turn: listed(search=common(2, turn), status="failed"),
        "search, two such words": lambda turn: listed(search=f"{common(3, turn)} {common(4, turn)}"),
        "search, such a word and a rare one": lambda turn: listed(
            search=f"{common(5, turn)} -{800 + turn}-x"
        ),
        "search, two Chinese characters": lambda turn: listed(search=HAN[turn]),
        "search, the same again": lambda turn: listed(search=COMMON[0], page=turn + 1),
    }


def indexed(path: Path) -> Library:
    began = time.process_time()
    library = Library(Wanted([path]))
    opened = time.process_time()
    while library.catalogue.unindexed and not library.index_error:
        time.sleep(0.1)
    assert not library.index_error, library.index_error
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(
        f"{library.catalogue.size:,} trials: serving after {opened - began:.1f} CPU s, "
        f"indexed after {time.process_time() - began:.1f}, peak {peak} MiB",
        flush=True,
    )
    return library


async def compare_pages(libraries: list[Library]) -> None:
    async with AsyncExitStack() as stack:
        session = await stack.enter_async_context(aiohttp.ClientSession())
        addresses = [await stack.enter_async_context(serving(library)) for library in libraries]
        kinds = [
            requests(each.catalogue.size, each.catalogue.table.rows["_ref"].to_list()) for each in libraries
        ]

        async def milliseconds(address: str, path: str) -> float:
            began = time.process_time()
            async with session.get(address.rstrip("/") + path, raise_for_status=True) as reply:
                assert 'id="partial"' not in await reply.text()
            return 1000 * (time.process_time() - began)

        small, big = (f"{library.catalogue.size:,}" for library in libraries)
        print(f"\n| Request | {small} trials, ms | {big} trials, ms | Ratio |\n|---|--:|--:|--:|")
        for name in kinds[0]:
            turns = [
                [await milliseconds(at, kind[name](turn)) for at, kind in zip(addresses, kinds, strict=True)]
                for turn in range(TURNS)
            ]
            few, many = map(statistics.median, zip(*turns, strict=True))
            print(f"| {name} | {few:.1f} | {many:.1f} | {many / few:.2f} |", flush=True)


async def open_transcript(library: Library) -> None:
    """The page's own thread is traced, and its tasks are measured in CPU time."""
    from playwright.async_api import async_playwright

    async with serving(library) as address, async_playwright() as driver:
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        quiet = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        browser = await driver.chromium.launch(executable_path=program, args=quiet)
        print("| Page | Longest task, ms | All tasks, ms |\n|---|--:|--:|")
        pages = {"one trial": "id=1", "at its last message": "id=1#m1000", "two side by side": "id=1&id=2"}
        for name, query in pages.items():
            page = await browser.new_page()
            await browser.start_tracing(page=page, categories=["toplevel", "__metadata"])
            await page.goto(f"{address}trials?{query}")
            await page.mouse.wheel(0, 3000)
            await page.wait_for_timeout(1500)
            events = json.loads(await browser.stop_tracing())["traceEvents"]
            main = {(e["pid"], e["tid"]) for e in events if e.get("args", {}).get("name") == "CrRendererMain"}
            tasks = [
                e.get("tdur", 0) / 1000
                for e in events
                if (e["pid"], e["tid"]) in main and e["name"] == "ThreadControllerImpl::RunTask"
            ]
            print(f"| {name} | {max(tasks):.0f} | {sum(tasks):.0f} |")
            await page.close()
        await browser.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["pages", "transcript"])
    parser.add_argument("--trials", type=int, default=100_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if given.what == "transcript":
            with closing(indexed(write_book(folder / "long.db", 2, rounds=250))) as library:
                asyncio.run(open_transcript(library))
            return
        books = write_book(folder / "small.db", SMALL), write_book(folder / "big.db", given.trials)
        with closing(indexed(books[0])) as small, closing(indexed(books[1])) as big:
            asyncio.run(compare_pages([small, big]))


if __name__ == "__main__":
    main()
