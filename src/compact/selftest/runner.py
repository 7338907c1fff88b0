"""Runs the checks of the clients that are on the PATH, a few at a time."""

import os
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from compact.errors import CompactError
from compact.install.installer import installer_named
from compact.selftest.checks import Result, checks_for, perform
from compact.selftest.clients import client_named
from compact.selftest.scratch import Scratch

_MOST_AT_ONCE = 4


def self_test(names: Sequence[str], tell: Callable[[str], None]) -> list[Result]:
    installers = {name: installer_named(name) for name in names}
    if not (found := [name for name in names if shutil.which(installers[name].program)]):
        programs = ", ".join(installer.program for installer in installers.values())
        raise CompactError(f"There is nothing to test: none of these commands is on the PATH: {programs}.")
    tell(f"Running {', '.join(found)} in scratch homes against a loopback provider. No model is called.")
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_AT_ONCE))
    with ExitStack() as stack:
        versions = pool.map(lambda name: installers[name].version(), found)
        jobs = []
        for check in [check for pair in zip(found, versions, strict=True) for check in checks_for(*pair)]:
            provider = stack.enter_context(client_named(check.assistant).provider())
            jobs.append(pool.submit(perform, check, provider, stack.enter_context(Scratch(provider.url))))
        # On Ctrl-C no further check starts, and the running ones end with their processes.
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        return [job.result() for job in jobs]
