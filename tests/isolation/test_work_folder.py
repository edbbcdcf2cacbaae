import os

import pytest

from tests.runs import write
from trialbook.isolation.work_folder import WorkFolder, kept_files


@pytest.fixture
def folder(here):
    write("source/same.txt", "same")
    write("source/edited.txt", "before")
    made = WorkFolder({"given.txt": "text", "./changed.txt": "text", "repo": here / "source"})
    yield made
    made.remove()


def test_graders_files_are_not_written_through_links(here, folder):
    outside = write("outside/file", "mine").resolve()
    (folder.path / "link").symlink_to(outside)
    (folder.path / "folder").symlink_to(outside.parent)
    (folder.path / "repo/same.txt").unlink()
    (folder.path / "repo/same.txt").symlink_to(outside)
    (folder.path / "repo/extra").touch()
    (folder.path / "repo").chmod(0)
    os.link(outside, folder.path / "hard")
    os.mkfifo(folder.path / "pipe")
    names = ["link", "folder/file", "hard", "pipe", "given.txt/inner", "repo/added"]
    folder.add({**dict.fromkeys(names, "grader"), "repo": here / "source"})
    assert outside.read_text() == "mine"
    assert {(folder.path / name).read_text() for name in names} == {"grader"}
    assert sorted(path.name for path in (folder.path / "repo").iterdir()) == [
        "added",
        "edited.txt",
        "same.txt",
    ]


def test_only_what_the_trial_made_or_changed_is_kept(here, folder):
    for name in ("changed.txt", "repo/edited.txt", "new/file", "__pycache__/a.pyc"):
        write(folder.path / name, "made")
    (folder.path / "link").symlink_to(write("outside", "private").resolve())
    (folder.path / "folder-link").symlink_to(here)
    os.mkfifo(folder.path / "pipe")
    folder.add({"grader": "expected"})
    assert kept_files(folder, 100) == (
        dict.fromkeys(["changed.txt", "new/file", "repo/edited.txt"], b"made"),
        [],
    )


def test_files_past_the_limit_are_named(folder):
    for size in (2, 3, 9):
        write(folder.path / f"{size}.txt", "x" * size)
    assert kept_files(folder, 10) == ({"2.txt": b"xx", "3.txt": b"xxx"}, ["9.txt"])


def test_a_folder_that_was_never_made_stays_so(folder):
    assert (kept_files(folder, 10), folder.made) == (({}, []), False)
