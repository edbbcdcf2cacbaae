import subprocess
import sys

ENDS_ITS_CHILDREN = """
import os, signal, time
import trialbook.isolation.guards

for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, signal.default_int_handler)
for _ in range(30):
    if not (child := os.fork()):
        time.sleep(0.1)
        os._exit(0)
    os.kill(child, signal.SIGTERM)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


def test_a_fork_that_is_terminated_at_once_ends():
    """Otherwise leaving a `multiprocessing.Pool` waits for ever for a process that was slow to start."""
    done = subprocess.run(
        [sys.executable, "-c", ENDS_ITS_CHILDREN], capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["-15"] * 30
