import threading

import pytest

from trialbook.isolation.locks import take_lock


def test_a_lock_is_waited_for_but_not_for_long(tmp_path):
    with (tmp_path / "lock").open("a") as dying, (tmp_path / "lock").open("a") as ours:
        take_lock(dying)
        with pytest.raises(BlockingIOError):
            take_lock(ours)
        threading.Timer(0.01, dying.close).start()
        take_lock(ours)
