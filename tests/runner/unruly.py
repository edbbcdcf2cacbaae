"""Users' code at its worst. Tests copy this file beside a suite, whose prompts name what it does."""

import asyncio
import ctypes
import io
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

HOME = Path(__file__).parent


def note(name, line):
    with (HOME / name).open("a") as file:
        file.write(f"{line}\n")


def fine():
    pass


def sleeps():
    time.sleep(600)


def spins():
    while True:
        pass


def exits():
    sys.exit(0)


def exits_hard():
    os._exit(0)


def aborts():
    os.abort()


def kills_itself():
    os.kill(os.getpid(), signal.SIGKILL)


def terminates_itself():
    signal.raise_signal(signal.SIGTERM)


def kills_its_group():
    os.killpg(os.getpgrp(), signal.SIGKILL)


def becomes_another_program():
    os.execlp("true", "true")


def interrupts():
    raise KeyboardInterrupt


def raises_base():
    raise BaseException("\ud800")


def raises_generator_exit():
    raise GeneratorExit


def raises_stop():
    raise StopIteration


def raises_unprintable():
    raise type("Odd", (Exception,), {"__str__": lambda self: sys.exit(1)})


def recurses():
    recurses()


def child_returns():
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0


def child_exits():
    if not (child := os.fork()):
        sys.exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def child_lives_on():
    if not os.fork():
        os.setsid()
        os.fork()
        time.sleep(600)


def uses_a_pool():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map(abs, [-1, -2]) == [1, 2]


def leaves_a_process():
    multiprocessing.get_context("fork").Process(target=sleeps).start()


def leaves_a_program():
    subprocess.Popen(["sleep", "600"], start_new_session=True)


def leaves_a_thread():
    def chatter():
        while True:
            print("chatter")
            time.sleep(0.01)

    threading.Thread(target=chatter).start()


def floods():
    for _ in range(100):
        for descriptor in (1, 2):
            os.write(descriptor, b"\xff" * 50_000)
        print("\ud800" * 50_000)
        sys.stdout.buffer.write(b"\xff" * 50_000)


def closes_streams():
    io.TextIOWrapper(sys.stdout.buffer).close()
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        stream.close()


def wanders():
    os.chdir("/")


def segfaults():
    ctypes.string_at(0)


def exits_in_c():
    ctypes.CDLL(None)._exit(0)


def is_killed_in_c():
    ctypes.CDLL(None).kill(os.getpid(), int(signal.SIGKILL))


def keeps_the_interpreter():
    re.match("(a+)+$", "a" * 100 + "b")


def act(name):
    note("starts", name)
    globals()[name]()
    if name == "fine":
        print("still heard")
    return "ok"


def plain(prompt):
    return act(prompt)


async def awaited(prompt):
    await asyncio.sleep(0.05 if prompt == "fine" else 0.01)
    return act(prompt)


async def forks_and_awaits(prompt):
    if prompt == "fork" and (child := os.fork()):
        assert os.waitpid(child, 0)[1] != 0
    for _ in range(2000):
        await asyncio.sleep(0)
    note("starts", prompt)
    return "ok"


def tool(name: str):
    """Does it."""
    return act(name)


def through_a_tool(prompt, trial):
    return trial.call("tool", name=prompt)


def setup(task):
    return act(task.prompt)


def teardown(task):
    act(task.prompt)


def check(task):
    return act(task.prompt) == "ok"


def harmless(prompt):
    return "ok"
