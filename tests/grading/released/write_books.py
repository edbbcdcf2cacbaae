"""Wrote the books in this folder, with the Python of the first release. Do not write them again.

The Harbor task needs podman, and a local image with bash under the name that its task.toml gives.
"""

import gzip
import os
import shutil
import sys
import tempfile
from pathlib import Path

import trialbook
from trialbook.api.label import Labelling
from trialbook.cli.main import main

HERE = Path(__file__).parent.resolve()


def keep(name, suite, **options):
    book = Path(trialbook.run(suite, book=f"{name}.db", **options).book)
    sys.argv = ["trialbook", "label", str(book), "--sample", "2", "--export", f"{name}.csv"]
    try:
        main()
    except SystemExit as ended:
        assert not ended.code
    labelling = Labelling.of(book, None, judged_only=False)
    for item in labelling.items():
        for ask in item.asks:
            labelling.save(ask, True, None)
    (HERE / f"{name}.db.gz").write_bytes(gzip.compress(book.read_bytes()))


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    shutil.copytree(HERE / "suite", ".", dirs_exist_ok=True)
    keep("suite", "suite.yaml")
    for starter in ("errands", "engineering", "professional"):
        suite = trialbook.starter(starter)
        keep(starter, suite, trials=1, system=suite["systems"][-1]["name"])
    shutil.copytree(HERE / "harbor", "harbor")
    keep("harbor", trialbook.harbor("harbor", "oracle"))
