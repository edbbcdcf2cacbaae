"""Runs a runner as a whole process, measures it, and checks that it did all of the work."""

import json
import os
import resource
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from http.client import HTTPConnection
from pathlib import Path

HERE = Path(__file__).resolve().parent
TRIALBOOK = Path(sys.executable).with_name("trialbook")


@dataclass(frozen=True)
class Measured:
    cpu: float
    wall: float
    peak_mib: float
    output: str
    #: Moments, each with the resident memory in MiB.
    samples: list[tuple[float, float]]
    #: The first request and the last reply, as the server saw them.
    running: tuple[float, float] = (0.0, 0.0)

    @property
    def running_seconds(self) -> float:
        return self.running[1] - self.running[0]

    @property
    def running_mib(self) -> float:
        return max(mib for moment, mib in self.samples if self.running[0] <= moment <= self.running[1])


class Benchmark:
    def __init__(self, folder: Path, port: int) -> None:
        self._folder, self._port, self._url = folder, port, f"http://127.0.0.1:{port}"
        # None of the user's settings. Bytecode is cached, as after an install, so the first run is a warm-up.
        self._environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
            "INSPECT_DISPLAY": "none",
            "OTEL_SDK_DISABLED": "true",
        }

    def script(
        self, name: str, trials: int, concurrency: int, python: str | Path = sys.executable
    ) -> Measured:
        """One of the scripts in this folder, each of which ends with the trials that it graded and passed."""
        run = self.process(python, HERE / name, self._url, str(trials), str(concurrency))
        graded, passed = map(int, run.output.split()[-2:])
        return self._checked(name, run, trials, 1, graded, passed)

    def trialbook(self, tasks: int, attempts: int, concurrency: int, as_model: bool = False) -> Measured:
        """With an `http` agent, or with the tool loop and a model whose calls are metered and priced."""
        with (self._folder / "tasks.jsonl").open("w") as file:
            for n in range(tasks):
                print(json.dumps({"id": f"t{n}", "prompt": f"Say {n}", "expect": str(n)}), file=file)
        loop = {"model": "gpt-4o", "agent": {"openai": f"{self._url}/v1"}}
        systems = [{"name": "echo", **(loop if as_model else {"agent": {"http": self._url}})}]
        suite = {"trials": attempts, "concurrency": concurrency, "systems": systems, "tasks": "tasks.jsonl"}
        (self._folder / "suite.yaml").write_text(json.dumps(suite))
        run = self.process(TRIALBOOK, "run", "suite.yaml", "--book", "book.db", "--json")
        (scored,) = json.loads(run.output)["systems"]
        graded, passed = scored["trials"], round(scored["trials"] * scored["score"]["value"])
        with closing(sqlite3.connect(self._folder / "book.db")) as book:
            if book.execute("SELECT count(*), sum(met) FROM criteria").fetchone() != (graded, passed):
                sys.exit("the book does not hold the verdicts that trialbook scored")
        (self._folder / "book.db").unlink()
        return self._checked("trialbook", run, tasks, attempts, graded, passed)

    def process(self, *command: str | Path) -> Measured:
        samples: list[tuple[float, float]] = []
        ended = threading.Event()

        def sample() -> None:
            while not ended.wait(0.1):
                samples.append((time.monotonic(), _resident_mib(process.pid)))

        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            began = time.monotonic()
            process = subprocess.Popen(
                command, cwd=self._folder, env=self._environment, stdout=output, stderr=errors
            )
            threading.Thread(target=sample, daemon=True).start()
            _, status, usage = os.wait4(process.pid, 0)
            wall = time.monotonic() - began
            ended.set()
            process.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            errors.seek(0)
            if process.returncode:
                sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()}")
            cpu = usage.ru_utime + usage.ru_stime
            return Measured(cpu, wall, usage.ru_maxrss / 2**10, output.read(), samples)

    def _checked(self, name: str, run: Measured, tasks: int, attempts: int, *counts: int) -> Measured:
        with closing(HTTPConnection("127.0.0.1", self._port)) as server:
            server.request("POST", "/seen")
            seen = json.load(server.getresponse())
        trials, right = tasks * attempts, sum(n % 10 > 0 for n in range(tasks)) * attempts
        if (found := (seen.get("requests"), *counts)) != (wanted := (trials, trials, right)):
            sys.exit(f"{name} sent, graded and passed {found} trials, and not {wanted}")
        return replace(run, running=(seen["first"], seen["last"]))


@contextmanager
def benchmarking(wait: float = 0.0) -> Iterator[Benchmark]:
    """With a server that takes `wait` seconds over each reply."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    command = [sys.executable, HERE / "server.py", str(wait)]
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield Benchmark(Path(folder), int(server.stdout.readline()))
        finally:
            server.terminate()


def _resident_mib(pid: int) -> float:
    """Of the largest process in the tree. A sum would count twice what a fork shares with its parent."""
    with suppress(OSError):  # It has just ended.
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = " ".join(path.read_text() for path in Path(f"/proc/{pid}").glob("task/*/children"))
        return max([pages * resource.getpagesize() / 2**20, *map(_resident_mib, map(int, children.split()))])
    return 0.0
