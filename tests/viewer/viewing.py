"""Starts the viewer for a test, and reads its pages."""

import asyncio
import html
import http.client
import re
import signal
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from contextvars import copy_context
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from urllib.parse import urlencode, urlsplit

from tests.runs import wait_until
from trialbook.viewer.library import Library
from trialbook.viewer.server import serving
from trialbook.viewer.sources import Wanted


@contextmanager
def viewing(*arguments):
    """The command, as a process of its own."""
    command = [sys.executable, "-m", "trialbook", "view", *map(str, arguments)]
    # Tests that run as a shell's background job would otherwise pass on an ignored SIGINT.
    heed_interrupt = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, preexec_fn=heed_interrupt, **pipes) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGINT)
            said = process.communicate(timeout=30)[1]
    assert process.returncode == 0 and "Traceback" not in said, said


@contextmanager
def served(*paths, port=0, indexed=True, labeller=None, **wanted):
    """The address of a viewer on a thread of this process."""
    started, done = SimpleQueue(), threading.Event()

    async def serve():
        try:
            async with serving(library, port, labeller) as address:
                started.put(address)
                await asyncio.to_thread(done.wait)
        finally:
            started.put(None)

    with closing(Library(Wanted([Path(path) for path in paths], **wanted))) as library:
        wait_until(lambda: not (indexed and library.catalogue.unindexed) or library.index_error)
        assert not indexed or library.index_error is None
        thread = threading.Thread(target=copy_context().run, args=(asyncio.run, serve()))
        thread.start()
        try:
            yield started.get()
        finally:
            done.set()
            thread.join()


def fetch(address, path="/", method="GET", body=None, **headers):
    with closing(http.client.HTTPConnection(urlsplit(address).netloc, timeout=30)) as connection:
        connection.request(method, path.partition("#")[0], body, headers)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def page_at(address, path="/", **query):
    status, page = fetch(address, f"{path}?{urlencode(query)}" if query else path)
    assert status == 200, page[-2000:]
    return page


def links(address, **query):
    """Each listed trial's system and task, with its link."""
    pattern = r'class="task"><a href="(.*?)">(.*?)</a></td><td.*?><span>(.*?)<'
    rows = re.findall(pattern, page_at(address, **query), re.DOTALL)
    return [(html.unescape(f"{system} {task}"), html.unescape(link)) for link, task, system in rows]


def listed(address, **query):
    return [name for name, _ in links(address, **query)]


def found(address, **query):
    """The count above the list."""
    return int(re.search(r'id="found">([\d,]+) trial', page_at(address, **query))[1].replace(",", ""))
