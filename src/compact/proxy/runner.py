"""The proxy's two lives: until it is stopped, or for as long as one command runs."""

import asyncio
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from yarl import URL

from compact import system
from compact.assistants.launches import Launch
from compact.config import load_config, names_summariser
from compact.locations import config_file
from compact.proxy.launch import redirect_for
from compact.proxy.server import HOST, serving

_NOT_FOUND, _NOT_EXECUTABLE, _SIGNALLED = 127, 126, 128
_LINES_AT_EXIT = 10


async def serve(upstream: URL, port: int, tell: Callable[[str], None], **options: Any) -> None:
    stop = asyncio.Event()
    _on_signals(lambda number: stop.set())
    _tell_of_billed_calls(tell, **options)
    async with serving([upstream], port, announce=tell, **options) as proxy:
        tell(f"Listening on {proxy.addresses[upstream]} and forwarding to {upstream}. Ctrl-C stops it.")
        await stop.wait()
    tell(proxy.planner.outcome())


async def run_command(command: Sequence[str], upstream: URL | None, tell: Callable[[str], None], **options: Any) -> int:
    """The command's exit code, as a shell gives it. Nothing is said while the command has the terminal."""
    redirect = redirect_for(command, upstream)
    _tell_of_billed_calls(tell, **options)
    lines = deque[str](maxlen=_LINES_AT_EXIT)
    async with serving(redirect.upstreams, announce=lines.append, **options) as proxy:
        try:
            code = await _run(redirect.launch(proxy.addresses))
        except OSError as error:
            tell(f"Cannot run {command[0]}: {error.strerror}.")
            return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
    proxy.planner.carry_over()
    for line in (*lines, proxy.planner.outcome()):
        tell(line)
    return code if code >= 0 else _SIGNALLED - code


def _tell_of_billed_calls(tell: Callable[[str], None], observe: bool = False, **flags: Any) -> None:
    config = load_config(Path.cwd(), **flags)
    policy, _ = config.chosen()
    if policy.summarises and not (observe or config.summariser.model or names_summariser()):
        tell(
            f"{policy.name} has each conversation's own model write its summaries, in extra calls that are billed to "
            f'the client\'s API key. To make none, set kind = "extractive" under [summariser] in {config_file()}.'
        )


async def _run(launch: Launch) -> int:
    environment = {**os.environ, **launch.variables}
    bypassed = environment.get("no_proxy") or environment.get("NO_PROXY") or ""
    if bypassed != "*":
        # A company's HTTP proxy cannot reach this machine's loopback.
        environment["no_proxy"] = environment["NO_PROXY"] = f"{bypassed},{HOST}".lstrip(",")
    received = asyncio.Queue[int]()
    _on_signals(received.put_nowait)
    child = await asyncio.create_subprocess_exec(*system.runnable(launch.command), env=environment)
    passing_on = asyncio.create_task(_pass_on(received, child))
    try:
        return await child.wait()
    finally:
        passing_on.cancel()


def _on_signals(handle: Callable[[int], None]) -> None:
    loop = asyncio.get_running_loop()
    if sys.platform == "win32":
        # Its event loop takes no signal handlers.
        for key in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(key, lambda number, _: loop.call_soon_threadsafe(handle, number))
    else:
        is_under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, *([] if is_under_nohup else [signal.SIGHUP])):
            loop.add_signal_handler(number, handle, number)


async def _pass_on(received: asyncio.Queue[int], child: asyncio.subprocess.Process) -> None:
    while True:
        number = await received.get()
        # The terminal has sent its keys' signals to the child too, and Ctrl-C twice makes an assistant quit.
        if not _is_from_keyboard(number):
            with suppress(ProcessLookupError):
                child.send_signal(number)


def _is_from_keyboard(number: int) -> bool:
    if sys.platform == "win32":
        return True
    with suppress(OSError), open(os.ctermid(), "rb", buffering=0) as terminal:  # noqa: PTH123
        return number in (signal.SIGINT, signal.SIGQUIT) and os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
