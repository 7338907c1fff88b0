"""Shares work out among processes, and gives the results in order. One that dies only slows the work down."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar

_RESULTS_AHEAD = 48
"""Of all workers together. Reading is faster than storing, so results would otherwise pile up without limit."""

Task = TypeVar("Task")
Result = TypeVar("Result")


def shared_out(work: Callable[[Task], Result], tasks: Sequence[Task], processes: int) -> Iterator[Result]:
    # Forking starts at once, but is safe only with one thread, and not on macOS.
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    context: Any = multiprocessing.get_context("fork" if can_fork else "spawn")
    receivers, workers = [], []
    try:
        for number in range(processes):
            receiver, sender = multiprocessing.Pipe()
            receivers.append(receiver)
            arguments = work, tasks[number::processes], _RESULTS_AHEAD // processes, sender, receivers
            with sender, suppress(OSError):
                (worker := context.Process(target=_serve, args=arguments, daemon=True)).start()
                workers.append(worker)
        for number, task in enumerate(tasks):
            try:
                result = receivers[number % processes].recv()
            except (EOFError, OSError):
                result = work(task)
            yield result
    finally:
        for worker in workers:
            worker.kill()
            worker.join()
        for receiver in receivers:
            receiver.close()


def _serve(
    work: Callable[[Task], Result], tasks: Sequence[Task], ahead: int, sender: Connection, receivers: list[Connection]
) -> None:
    # With these closed, sending fails as soon as the parent is gone.
    for receiver in receivers:
        receiver.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        # What the parent does with the results cannot be shared out, so it goes first.
        os.nice(4)
    unsent: deque[Future[None]] = deque()
    with ThreadPoolExecutor(1) as sending, suppress(OSError):
        for task in tasks:
            unsent.append(sending.submit(sender.send, work(task)))
            while unsent and (unsent[0].done() or len(unsent) >= ahead):
                unsent.popleft().result()
