"""Which workers a run uses."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from os import PathLike
from typing import Any

from trialbook.records.errors import TrialbookError

WORKER_TIMEOUT = 30.0
MAX_SEND_MIB = 256.0


@dataclass(frozen=True, slots=True)
class ClusterSettings:
    """Each field is the flag of the same name."""

    cluster: str | None = None
    workers: int | None = None
    worker_timeout: float = WORKER_TIMEOUT
    max_send_mib: float = MAX_SEND_MIB
    tls_ca_file: str | PathLike[str] | None = None
    tls_cert: str | PathLike[str] | None = None
    tls_key: str | PathLike[str] | None = None

    @classmethod
    def among(cls, options: Mapping[str, Any]) -> "ClusterSettings | None":
        """None where a run's options ask for no workers."""
        given = {f.name: options[f.name] for f in fields(cls) if options.get(f.name) is not None}
        return cls(**given) if given else None

    def __post_init__(self) -> None:
        if (self.cluster is None) == (self.workers is None):
            raise TrialbookError(
                "Give either --cluster ADDRESS, for the workers of a Dask scheduler, or --workers N, for "
                "workers on this machine."
            )
        if self.workers is not None and self.workers < 1:
            raise TrialbookError(f"--workers must be 1 or more, not {self.workers}.")
        if not self.worker_timeout >= 2:
            raise TrialbookError(f"--worker-timeout must be 2 seconds or more, not {self.worker_timeout:g}.")
        if self.tls_files and not (self.cluster or "").startswith(("tls://", "wss://")):
            raise TrialbookError("The --tls flags need an address such as --cluster tls://HOST:8786.")

    @property
    def tls_files(self) -> dict[str, str | PathLike[str]]:
        """By the names of Dask's own settings."""
        files = {
            "tls_ca_file": self.tls_ca_file,
            "tls_client_cert": self.tls_cert,
            "tls_client_key": self.tls_key,
        }
        return {name: file for name, file in files.items() if file}
