"""Asks a harness about itself, which also shows before the run that it starts."""

import asyncio
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from weakref import WeakKeyDictionary

from trialbook.isolation.output import Log
from trialbook.isolation.process import Finished
from trialbook.isolation.sandbox.sandbox import Sandbox
from trialbook.isolation.work_folder import WorkFolder
from trialbook.records.errors import TrialbookError

_SECONDS = 180
#: A matrix names the same program many times, and some take seconds to start.
_asked: WeakKeyDictionary[Sandbox, dict[tuple[str, ...], Finished]] = WeakKeyDictionary()


def version_of(words: tuple[str, ...], env: Mapping[str, str], sandbox: Sandbox) -> str | None:
    found = re.search(r"\d+\.\d+\.\d+(?:[-+][\w.]*\w)?", output_of(words, env, sandbox))
    return found[0] if found else None


def output_of(words: tuple[str, ...], env: Mapping[str, str], sandbox: Sandbox) -> str:
    asked = _asked.setdefault(sandbox, {})
    if words not in asked:
        try:
            # In a thread of its own, because a notebook's has an event loop already.
            with ThreadPoolExecutor(1) as thread:
                asked[words] = thread.submit(asyncio.run, _ask(words, env, sandbox)).result()
        except OSError as error:
            asked[words] = Finished(1, "", False, str(error) or f"no answer within {_SECONDS} s")
    finished = asked[words]
    if finished.code:
        said = (finished.complaint or finished.stdout).strip()[-600:]
        raise TrialbookError(f"`{' '.join(words)}` {finished.ending()}: {said}{sandbox.hint(said)}")
    return finished.stdout


async def _ask(words: tuple[str, ...], env: Mapping[str, str], sandbox: Sandbox) -> Finished:
    folder = WorkFolder({})
    try:
        async with asyncio.timeout(_SECONDS):
            view = sandbox.view(words, env)
            return await sandbox.run(
                words, folder=folder.path, stdin="", log=Log(), most_bytes=2**20, env=env, view=view
            )
    finally:
        folder.remove()
