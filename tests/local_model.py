"""A real language model under llama.cpp's `llama-server`, for slow tests.

    from tests.local_model import local_model  # the fixture

What is missing is installed in ~/.cache/trialbook-tests, and a test skips where that cannot be done.
"""

import fcntl
import importlib.util
import os
import shutil
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.runs import wait_until

EXAMPLE = Path(__file__).parent.parent / "examples" / "local_model"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trialbook-tests"
_NO_NETWORK = ["unshare", "--map-root-user", "--net"]


@dataclass(frozen=True)
class LocalModel:
    #: Without /v1.
    origin: str
    name: str = "smollm2"

    @property
    def spec(self):
        """As a suite names a model that works for it."""
        return {"openai": f"{self.origin}/v1", "model": self.name}

    def get(self, path):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(self.origin + path) as reply:
            return reply.read().decode()

    def counts(self):
        """The server's own totals: the prompt tokens that it had not cached, and the tokens that it made."""
        lines = dict(line.split() for line in self.get("/metrics").splitlines() if not line.startswith("#"))
        return tuple(
            int(float(lines[f"llamacpp:{name}_total"])) for name in ("prompt_tokens", "tokens_predicted")
        )


@pytest.fixture(scope="session")
def local_model():
    with serving_local_model() as model:
        yield model


@contextmanager
def serving_local_model():
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "local-model.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Test workers share the cache.
        program, weights = _server_program(), _weights()
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        # The server gets no network at all where that can be arranged, and so listens on a Unix socket.
        address = f"{folder}/llama.sock"
        command = [
            *(_NO_NETWORK if _runs([*_NO_NETWORK, "true"]) else []),
            *(
                program,
                "--model",
                weights,
                "--chat-template-file",
                EXAMPLE / "tools.jinja",
                "--host",
                address,
            ),
            *("--offline", "--no-ui", "--metrics", "--parallel", "1", "--threads", "1"),
        ]
        with subprocess.Popen(command, stdout=log, stderr=log) as server, _relaying(address) as origin:
            try:
                model = LocalModel(origin)
                wait_until(lambda: server.poll() is not None or _is_ready(model), 120)
                assert server.poll() is None, Path(log.name).read_text()[-2000:]
                yield model
            finally:
                server.kill()


def _server_program():
    home = CACHE / "llama.cpp"
    if found := shutil.which("llama-server", path=f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}"):
        return found
    if not shutil.which("micromamba"):
        pytest.skip("llama-server is not on PATH, and there is no micromamba to install it with")
    _set_up(
        "install llama.cpp", "micromamba", "create", "-y", "-p", home, "-c", "conda-forge", "llama.cpp=*=cpu*"
    )
    return home / "bin" / "llama-server"


def _weights():
    weights = CACHE / "smollm2.gguf"
    if not weights.exists():
        if not all(map(importlib.util.find_spec, ("gguf", "huggingface_hub"))):
            pytest.skip("converting the model needs: pip install gguf huggingface-hub")
        _set_up("download and convert the model", sys.executable, EXAMPLE / "to_gguf.py", weights)
    return weights


def _set_up(what, *command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        pytest.skip(f"could not {what}: {done.stderr[-300:]}")


def _runs(command):
    return shutil.which(command[0]) and subprocess.run(command, capture_output=True).returncode == 0


def _is_ready(model):
    with suppress(OSError):
        return "ok" in model.get("/health")


@contextmanager
def _relaying(address):
    """A loopback port that leads to the Unix socket."""

    def pump(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.socket(socket.AF_UNIX) as inner:
                inner.connect(address)
                threading.Thread(target=pump, args=(self.request, inner), daemon=True).start()
                pump(inner, self.request)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True

    with Server(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
