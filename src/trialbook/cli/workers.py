"""The flags that send a run's trials to workers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option


@dataclass(frozen=True)
class WorkerFlags:
    workers: Annotated[
        int | None, Option(metavar="N", help="Run the trials in N processes on this machine.")
    ] = None
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run them on the workers of this Dask scheduler.")
    ] = None
    worker_timeout: Annotated[
        float | None,
        Option(metavar="SECONDS", help="How long to wait for a worker that is silent. [default: 30]"),
    ] = None
    max_send_mib: Annotated[
        float | None,
        Option(metavar="MIB", min=0.001, help="The limit on the files sent to a cluster. [default: 256]"),
    ] = None
    tls_ca_file: Annotated[
        Path | None, Option(metavar="FILE", help="For a tls:// address: the authority's certificate.")
    ] = None
    tls_cert: Annotated[Path | None, Option(metavar="FILE", help="This machine's certificate.")] = None
    tls_key: Annotated[Path | None, Option(metavar="FILE", help="Its private key.")] = None
