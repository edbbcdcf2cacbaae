import fcntl
import os
import threading

import pytest

from trialbook import TrialbookError
from trialbook.book.lock import only_writer


def test_a_plain_flock_on_the_lock_file_keeps_a_writer_out_until_it_ends(tmp_path):
    """Earlier releases lock a book in this way."""
    book = tmp_path / "book"
    with (tmp_path / "book.lock").open("a") as other:
        fcntl.flock(other, fcntl.LOCK_EX)
        with pytest.raises(TrialbookError, match="another run is writing"), only_writer(book):
            pass
        threading.Timer(0.01, other.close).start()
        with only_writer(book), (tmp_path / "book.lock").open("a") as late, pytest.raises(BlockingIOError):
            fcntl.flock(late, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert list(tmp_path.iterdir()) == []


def test_a_forked_child_does_not_keep_the_lock_of_a_killed_writer(tmp_path):
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        with only_writer(tmp_path / "book"):
            if not os.fork():
                os.close(writer)
                os.read(reader, 1)
            os._exit(0)
    os.waitpid(pid, 0)
    try:
        with only_writer(tmp_path / "book"):
            assert (tmp_path / "book.lock").exists()
    finally:
        os.close(writer)
        os.close(reader)
