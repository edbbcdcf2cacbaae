"""Playwright cannot drive Debian's Firefox, so Mozilla's own driver is installed for this test."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.agents.frameworks import installs
from tests.conftest import ROOT


@pytest.mark.slow
def test_the_report_and_the_viewers_main_path_work_in_firefox(tmp_path):
    if not (shutil.which("bwrap") and (shutil.which("firefox-esr") or shutil.which("firefox"))):
        pytest.skip("needs bubblewrap and Firefox")
    subprocess.run([sys.executable, "-m", "trialbook", "demo"], cwd=tmp_path, check=True, capture_output=True)
    (book,), (report,) = tmp_path.glob("runs/*.db"), tmp_path.glob("runs/*.html")
    # Firefox calls its makers' services when it starts.
    offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent", "--"]
    python = installs.python("marionette", ["marionette-driver==3.8.0", "pytest"])
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "src")}
    walk = [python, "-m", "tests.viewer.in_firefox", book, report]
    done = subprocess.run([*offline, *walk], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
