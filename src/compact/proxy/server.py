"""Listens on loopback, one port for each upstream."""

import asyncio
import gc
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from aiohttp import web
from yarl import URL

from compact.config import load_config
from compact.errors import CompactError
from compact.proxy.compression import MAX_BODY_BYTES
from compact.proxy.cutter import Cutter
from compact.proxy.observer import Observer
from compact.proxy.planner import Planner
from compact.proxy.recorder import Recorder
from compact.proxy.relay import Relay
from compact.proxy.transcripts import delete_unused
from compact.proxy.upstream import MAX_HEADER_BYTES, connected, is_loopback

HOST = "127.0.0.1"

_WORKERS = 64
"""A blocking summary occupies one for as long as it takes."""
_DRAIN_SECONDS = 2
_COLLECT_AFTER_OBJECTS = 50_000
"""Reading one large request makes thousands that are in no cycle. By default that starts dozens of collections."""
_TIDY_EVERY_SECONDS = 86_400

# aiohttp's log quotes malformed header lines, which may hold a key.
_SILENT = logging.Logger("silent", logging.CRITICAL + 1)


@dataclass(frozen=True)
class Proxy:
    addresses: dict[URL, str]
    """Ours for each upstream."""
    planner: Planner


@asynccontextmanager
async def serving(
    upstreams: Sequence[URL],
    port: int = 0,
    *,
    observe: bool = False,
    announce: Callable[[str], None] = lambda line: None,
    **flags: Any,
) -> AsyncIterator[Proxy]:
    """Port 0 takes a free one. `flags` are config keys. When this ends, all that was seen has been recorded."""
    recorder = Recorder(flags)
    load_config(recorder.folder, **flags).chosen()  # A mistake in the settings is reported now.
    gc.set_threshold(_COLLECT_AFTER_OBJECTS)
    planner = (Observer if observe else Cutter)(recorder, announce)
    async with AsyncExitStack() as stack:
        stack.callback(planner.close)
        workers = stack.enter_context(ThreadPoolExecutor(_WORKERS))
        stack.callback(asyncio.create_task(_tidy_daily(recorder)).cancel)
        addresses = {}
        for url in dict.fromkeys(upstreams):
            if is_loopback(url) and url.port == port:
                raise CompactError("The upstream is the proxy's own address. Give the provider's.")
            relay = Relay(await stack.enter_async_context(connected(url)), planner, workers)
            addresses[url] = await stack.enter_async_context(_listening(relay, port))
        yield Proxy(addresses, planner)


@asynccontextmanager
async def _listening(relay: Relay, port: int) -> AsyncIterator[str]:
    loop = asyncio.get_running_loop()
    server = web.Server(
        relay,
        request_factory=partial(web.BaseRequest, loop=loop, client_max_size=MAX_BODY_BYTES),
        handler_cancellation=True,
        auto_decompress=False,
        access_log=None,
        logger=_SILENT,
        max_field_size=MAX_HEADER_BYTES,
        max_line_size=MAX_HEADER_BYTES,
    )
    runner = web.ServerRunner(server, shutdown_timeout=_DRAIN_SECONDS)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, HOST, port).start()
        except OSError as error:
            raise CompactError(f"Cannot listen on port {port}: it is in use or reserved. Choose another.") from error
        yield f"http://{HOST}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


async def _tidy_daily(recorder: Recorder) -> None:
    while True:
        recorder.in_ledger(delete_unused)
        await asyncio.sleep(_TIDY_EVERY_SECONDS)
