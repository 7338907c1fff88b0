"""Carries one request to the upstream and its answer back, chunk by chunk."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import aiohttp
from aiohttp import web

from compact.history.providers import is_subscription, takes_breakpoints
from compact.proxy.callers import caller_of
from compact.proxy.compression import MAX_BODY_BYTES, accept_only_readable, inflate
from compact.proxy.continuations import send_again
from compact.proxy.guards import error_response, refusal
from compact.proxy.local_servers import LocalServers
from compact.proxy.planner import Planner
from compact.proxy.plans import Ask, Plan, RawReply
from compact.proxy.upstream import Upstream, end_to_end, forwarded_headers
from compact.wire import refusals
from compact.wire.dialects import COMPACTING, COUNTING, dialect_at
from compact.wire.dialects.base import Dialect
from compact.wire.events import Preamble

MAX_RETRIES = 4

T = TypeVar("T")

_log = logging.getLogger(__name__)


class Relay:
    """The handler of one listener. A client that hangs up cancels it, which closes the upstream's connection."""

    def __init__(self, upstream: Upstream, planner: Planner, workers: Executor) -> None:
        self._upstream, self._planner, self._workers = upstream, planner, workers
        self._servers = LocalServers(upstream)

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
        if (refused := refusal(request)) is not None:
            return refused
        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        response = _Relayed()
        try:
            if request.method == "POST" and (dialect := dialect_at(request.path)):
                await self._call(request, dialect, response)
            else:
                await self._pass_on(request, response)
        except web.HTTPRequestEntityTooLarge:
            return error_response(413, f"a conversation cannot be larger than {MAX_BODY_BYTES // 2**20} MB.")
        except (aiohttp.ClientError, OSError) as error:
            if not response.prepared:
                # The error's own text may quote the query, where some providers take the key.
                problem = f"no answer from {self._upstream.url.origin()} ({type(error).__name__})."
                _log.warning("There was %s", problem)
                return error_response(502, problem)
            if request.transport:
                # A stream that broke off must not look complete.
                request.transport.close()
        return response

    async def _pass_on(self, request: web.BaseRequest, response: "_Relayed") -> None:
        body = request.content if request.body_exists else None
        async with await self._upstream.send(request, forwarded_headers(request), body) as answer:
            await response.relay(request, answer)

    async def _call(self, request: web.BaseRequest, dialect: Dialect, response: "_Relayed") -> None:
        path, caller = request.path.rstrip("/"), caller_of(request.headers)
        host = self._upstream.url.host or ""
        ask = Ask(
            dialect,
            await request.read(),
            request.headers.get("Content-Encoding", ""),
            caller.session,
            is_aside=caller.is_aside or path.endswith((*COUNTING, *COMPACTING)),
            is_billed=not path.endswith(COUNTING),
            at=time.time(),
            takes_breakpoints=takes_breakpoints(host, request.headers),
            servers=self._servers.known,
            send_again=None
            if is_subscription(host, request.headers)
            else partial(send_again, self._upstream.url, request),
        )
        plan = await self._off_loop(self._planner.plan, ask)
        try:
            await self._forward(request, plan, response)
        finally:
            plan.has_ended.set()

    async def _forward(self, request: web.BaseRequest, plan: Plan, response: "_Relayed") -> None:
        for retries_left in reversed(range(MAX_RETRIES + 1)):
            async with await self._send(request, plan) as answer:
                await self._servers.learn(request, answer, plan.model)
                if answer.status == 200:
                    held = await self._stream(request, plan, answer, response)
                elif response.prepared:
                    # Too late for a status, so the client gets the failure that its stream began with.
                    await response.write(held)
                    return
                elif answer.status in refusals.PROXY_STATUSES:
                    held = await answer.read()
                else:
                    await response.relay(request, answer)
                    return
                if not (held and retries_left and await self._is_cured(plan, answer, held)):
                    await response.begin(request, answer)
                    await response.write(held)
                    return

    async def _is_cured(self, plan: Plan, answer: aiohttp.ClientResponse, error: bytes) -> bool:
        with suppress(ValueError):
            error = inflate(error, answer.headers.get("Content-Encoding", ""))
        words = error.decode(errors="replace")
        kind = refusals.refusal_in(answer.status, words) or ("unexplained" if answer.status == 500 else None)
        return kind is not None and await self._off_loop(self._planner.replan, plan, kind, words)

    async def _send(self, request: web.BaseRequest, plan: Plan) -> aiohttp.ClientResponse:
        headers = forwarded_headers(request)
        accept_only_readable(headers)
        if plan.rewritten is None:
            return await self._upstream.send(request, headers, plan.ask.data)
        for name in ("Content-Length", "Content-Encoding"):
            headers.popall(name, None)
        return await self._upstream.send(request, headers, plan.rewritten)

    async def _stream(
        self, request: web.BaseRequest, plan: Plan, answer: aiohttp.ClientResponse, response: "_Relayed"
    ) -> bytes:
        """Returns what was held back: a failure before any output, or the torn end of a preamble."""
        coding = answer.headers.get("Content-Encoding", "")
        may_fail = plan.ask.dialect.fails_in_stream and answer.content_type == "text/event-stream" and not coding
        preamble = Preamble(is_repeat=response.prepared) if may_fail else None
        await response.begin(request, answer, same_length=not may_fail)
        chunks: list[bytes] = []
        try:
            async for chunk in answer.content.iter_any():
                if answer.content.total_bytes < MAX_BODY_BYTES:
                    chunks.append(chunk)
                await response.write(preamble.passing(chunk) if preamble else chunk)
        finally:
            # Also when the client has gone, as Codex does on the last event.
            if not (preamble and preamble.has_failed):
                self._planner.answered(plan, RawReply(chunks, coding, answer.headers.get("Request-Id", "")))
        return preamble.held if preamble else b""

    async def _off_loop(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._workers, work, *arguments)


class _Relayed(web.StreamResponse):
    async def relay(self, request: web.BaseRequest, answer: aiohttp.ClientResponse) -> None:
        await self.begin(request, answer)
        async for chunk in answer.content.iter_any():
            await self.write(chunk)

    async def begin(self, request: web.BaseRequest, answer: aiohttp.ClientResponse, same_length: bool = True) -> None:
        if self.prepared:
            return
        self.set_status(answer.status, answer.reason)
        self.headers.extend(end_to_end(answer.headers))
        if not same_length:
            self.headers.popall("Content-Length", None)
        await self.prepare(request)
