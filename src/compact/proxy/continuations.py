"""Asks the upstream for a summary with the client's own request and one more message."""

import asyncio
import logging
from dataclasses import replace

import aiohttp
from aiohttp import web
from yarl import URL

from compact.config import SummariserSettings
from compact.cutting.summarisers import Attempt, Written
from compact.cutting.summarisers.continuation import may_continue, notes_in, written_or_extracted
from compact.history.cuts import SummaryRequest
from compact.proxy.compression import accept_only_readable
from compact.proxy.plans import Plan, RawReply
from compact.proxy.upstream import connected, forwarded_headers
from compact.wire.bodies import Body, encode
from compact.wire.dialects.base import MALFORMED, Answer
from compact.wire.splice import spliced

_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_SURELY_ALLOWED_TOKENS = 4_096

_log = logging.getLogger(__name__)


def continued_summary(plan: Plan, settings: SummariserSettings, request: SummaryRequest) -> Written | None:
    """None if it is for another summariser to write."""
    if not (plan.ask.send_again and may_continue(request, settings)):
        return None
    if not request.blocking:
        # The client's own call puts the whole prompt into the cache.
        plan.has_ended.wait(settings.timeout_seconds)
    try:
        reply = plan.ask.send_again(_follow_up(plan, request).to_bytes(), settings.timeout_seconds)
        answer = reply and reply.answer(plan.ask.dialect)
    except MALFORMED:
        answer = Answer()
    if not (answer and notes_in(answer.text)):
        _log.warning("%s wrote no summary when asked, so it is extractive.", plan.model or "The model")
    attempt = Attempt(answer.model or plan.model, plan.server.provider, answer.usage) if answer else None
    return written_or_extracted(request, answer.text if answer else "", attempt)


def send_again(url: URL, request: web.BaseRequest, body: bytes, timeout_seconds: float) -> RawReply | None:
    """On a connection of its own, which outlasts the client's. An answer that broke off is empty, of unknown cost."""
    headers = forwarded_headers(request)
    accept_only_readable(headers)
    for name in ("Content-Length", "Content-Encoding", "Idempotency-Key"):
        headers.popall(name, None)

    async def send() -> RawReply | None:
        async with connected(url) as upstream, await upstream.send(request, headers, body) as answer:
            if answer.status != 200:
                return None
            return RawReply([await answer.read()], answer.headers.get("Content-Encoding", ""), "")

    try:
        return asyncio.run(asyncio.wait_for(send(), timeout_seconds))
    except aiohttp.ClientConnectorError:
        return None
    except (aiohttp.ClientError, OSError):
        return RawReply([], "", "")


def _follow_up(plan: Plan, request: SummaryRequest) -> Body:
    """Tools, their choice and thinking stay as they are, since a change to any would lose the cache."""
    assert plan.body and plan.conversation
    body = spliced(plan.body, plan.conversation, plan.found, mark_cache=plan.ask.takes_breakpoints)
    wanted = min(request.max_tokens, _SURELY_ALLOWED_TOKENS)
    raised = {
        key: encode(wanted) for key in _OUTPUT_LIMITS if isinstance(own := body.get(key), int) and 0 < own < wanted
    }
    items = plan.ask.dialect.with_follow_up(body.items, request.follow_up, plan.found.joins_blocks)
    return replace(body, fields={**body.fields, **raised}, items=items)
