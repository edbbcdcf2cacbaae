"""The files that Harbor collected are the trial's files."""

import gzip
import shutil

import pytest

from tests.formats.samples import KEY, harbor_job, harbor_trial, write
from trialbook.api.load import load, load_trials


@pytest.mark.parametrize("packing", [None, "gztar"])
def test_a_trial_has_its_own_artifacts_and_no_file_from_elsewhere(tmp_path, packing):
    job = harbor_job(tmp_path / "job", [harbor_trial(name, 0.0) for name in "abc"])
    packed = gzip.compress(b"rows")
    files = {
        "artifacts/manifest.json": "[]",
        "artifacts/logs/artifacts/out.txt": f"done with {KEY}",
        "artifacts/rows.gz": packed,
        "artifacts/large.bin": bytes(9 << 20),
        "artifacts/results.csv": "system,task,passed\ns,t,1\n",
        "artifacts.txt": "beside it",
    }
    for folder in job.glob("*/artifacts"):
        shutil.rmtree(folder)
    for name, content in files.items():
        write(job / "a__x" / name, content)
    private = write(tmp_path / "private/secret.txt", "private")
    (job / "a__x/artifacts/link.txt").symlink_to(private)
    (job / "a__x/artifacts/folder").symlink_to(private.parent)
    (job / "b__x/artifacts").symlink_to(private.parent)
    source = shutil.make_archive(job, packing, tmp_path, "job") if packing else job
    first, *others = load_trials(source)
    assert first.files == {
        "large.bin": None,
        "logs/artifacts/out.txt": b"done with [redacted]",
        "results.csv": b"system,task,passed\ns,t,1\n",
        "rows.gz": packed,
    }
    assert [each.files for each in others] == [{}, {}] and load(source).frame.height == 3
