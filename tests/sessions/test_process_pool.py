import multiprocessing
import os
import signal
import subprocess
import sys

import psutil

from compact.sessions.process_pool import shared_out
from tests.rigs.program import wait_until_gone


def square_unless_killed(number):
    if number == 5 and multiprocessing.parent_process():
        os.kill(os.getpid(), signal.SIGKILL)
    return number * number


def test_the_share_of_a_worker_that_is_killed_is_done_all_the_same():
    assert list(shared_out(square_unless_killed, range(40), 3)) == [number * number for number in range(40)]


def test_no_worker_is_left_when_the_results_are_not_all_taken():
    before = set(multiprocessing.active_children())
    results = shared_out(bytes, [2**20] * 200, 2)
    assert len(next(results)) == 2**20 and len(set(multiprocessing.active_children()) - before) == 2
    results.close()
    assert set(multiprocessing.active_children()) <= before


def test_no_worker_outlives_a_parent_that_is_killed():
    script = (
        "from compact.sessions.process_pool import shared_out\nfor _ in shared_out(bytes, [2**20] * 200, 2): input('.')"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.read(1)
        workers = psutil.Process(parent.pid).children()
        parent.kill()
    assert len(workers) >= 2
    wait_until_gone([worker.pid for worker in workers])
