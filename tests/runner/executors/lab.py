"""A Dask scheduler and its workers, each in a network namespace of its own, with no route out."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.runs import wait_until

SCHEDULER = "10.77.0.1"
_DASK = [sys.executable, "-m", "dask"]
_IP = shutil.which("ip", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")


class Machine:
    def __init__(self, stack, within=(), fresh="-rn"):
        if not (_IP and shutil.which("unshare") and shutil.which("nsenter")):
            pytest.skip("needs ip, unshare and nsenter")
        self._stack = stack
        holder = self.start(*within, "unshare", fresh, "sh", "-c", "echo; exec cat", outside=True)
        if not holder.stdout.readline():
            pytest.skip("network namespaces cannot be made here")
        self.pid = holder.pid
        self.enter = ["nsenter", "-t", str(self.pid), "-U", "-n", "--preserve-credentials"]
        self.ip("link set lo up")

    def ip(self, *commands):
        subprocess.run([*self.enter, _IP, "-batch", "-"], input="\n".join(commands), text=True, check=True)

    def start(self, *command, outside=False, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE} if outside else {}
        process = subprocess.Popen([*(() if outside else self.enter), *command], **pipes, **options)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process


class Lab:
    """The coordinator runs on `hub`, beside the scheduler."""

    def __init__(self, stack, tls):
        self._stack, self._tls = stack, tls
        self.address = f"{'tls' if tls else 'tcp'}://{SCHEDULER}:8786"
        self.hub = Machine(stack)
        self.hub.ip(f"address add {SCHEDULER}/32 dev lo")
        self.machines, self.workers = {}, {}
        self.scheduler = self._dask(self.hub, "scheduler", "scheduler", "--host", self.address)

    def add_worker(self, name, **env):
        """It cannot see the folder `suite`."""
        net = f"10.77.{len(self.machines) + 1}"
        self.machines[name] = machine = Machine(self._stack, self.hub.enter, "-n")
        self.hub.ip(
            f"link add to-{name} type veth peer name wire netns {machine.pid}",
            f"address add {net}.1/24 dev to-{name}",
            f"link set to-{name} up",
        )
        machine.ip(f"address add {net}.2/24 dev wire", "link set wire up", f"route add {SCHEDULER} dev wire")
        hiding = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none suite && exec "$@"', "sh"]
        options = [self.address, "--host", f"{net}.2", "--no-nanny", "--nthreads", "1"]
        self.workers[name] = self._dask(machine, name, "worker", *options, first=hiding, WORKER=name, **env)

    def wait_for_workers(self):
        wait_until(lambda: all("Registered to" in Path(f"{name}.log").read_text() for name in self.workers))

    def _dask(self, machine, name, *arguments, first=(), **env):
        log = self._stack.enter_context(Path(f"{name}.log").open("w"))  # noqa: SIM115
        private = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", *self._tls]
        env = {**os.environ, "DASK_TEMPORARY_DIRECTORY": str(Path.cwd()), **env}
        return machine.start(*first, *_DASK, *arguments, *private, stdout=log, stderr=log, env=env)


@contextmanager
def laboratory(tls=()):
    with ExitStack() as stack:
        yield Lab(stack, tls)


@contextmanager
def lone_machine():
    with ExitStack() as stack:
        yield Machine(stack)


def tls_flags(name):
    """For a new self-signed certificate."""
    from distributed import Security

    made = Security.temporary()
    cert, key = Path(f"{name}.pem").resolve(), Path(f"{name}.key").resolve()
    cert.write_text(made.tls_client_cert)
    key.write_text(made.tls_client_key)
    return ["--tls-ca-file", str(cert), "--tls-cert", str(cert), "--tls-key", str(key)]
