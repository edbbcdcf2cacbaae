"""What a worker is told before its first trial."""

import os
import pickle
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import cloudpickle

from trialbook.records.errors import TrialbookError
from trialbook.runner.executors.cluster.packing import unpack, unpacked
from trialbook.runner.selection import Pair
from trialbook.suite.loading import Suite


@dataclass(frozen=True, slots=True)
class Job:
    #: Pickled apart, since the functions that it may hold can be found only once their files are in place.
    suite: bytes
    folder: Path
    pairs: list[Pair]
    concurrency: int
    max_reply_mib: float
    budget: float | None
    book: Path
    #: The suite's files for another machine. On this one, the coordinator's import path takes their place.
    files: bytes | None
    import_path: list[str]

    def settle_in(self, root: Path) -> Suite:
        """Makes this process see the suite as the coordinator does. `root` is an empty folder."""
        if self.files is None:
            sys.path[:] = self.import_path
            return self._suite()
        unpack(self.files, root)
        os.chdir(folder := unpacked(self.folder, root))
        sys.path.insert(0, str(folder))
        suite = self._suite()
        return replace(suite, folder=folder, files=tuple(unpacked(file, root) for file in suite.files))

    def _suite(self) -> Suite:
        try:
            suite: Suite = pickle.loads(self.suite)
        except Exception as error:
            raise TrialbookError(
                f"a function in the suite cannot be loaded there ({error}). Install what it needs."
            ) from error
        return suite


def pickled(suite: Suite) -> bytes:
    try:
        return bytes(cloudpickle.dumps(suite))
    except Exception as error:
        raise TrialbookError(
            f"A function in the suite cannot be sent to workers ({error}). Put it in a module, and name it "
            'as "module:function".'
        ) from error
