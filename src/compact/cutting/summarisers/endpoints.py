"""Summaries from an Anthropic or OpenAI-compatible endpoint. A key goes only where the user sent it."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import msgspec
from msgspec import Struct

from compact.assistants.launches import ANTHROPIC_URL, OPENAI_URL
from compact.config import SummariserSettings
from compact.cutting.summarisers.answers import Attempt, TryResult
from compact.cutting.summarisers.failures import safe_message
from compact.history.usage import Usage
from compact.wire.anthropic_usage import ApiUsage
from compact.wire.dialects.base import MALFORMED, openai_usage

_RETRIED_STATUSES = (408, 409, 429)


class _Reply(Struct):
    text: str
    model: str
    usage: Usage
    stop_reason: str | None


@dataclass(frozen=True)
class _Api:
    provider: str
    url: str
    path: str
    key_env: str
    headers: Callable[[str], dict[str, str]]
    parse: Callable[[Any], _Reply]
    finished: tuple[str | None, ...]
    """The stop reasons of a whole answer."""

    def is_own(self, settings: SummariserSettings) -> bool:
        return urlsplit(settings.url or self.url)[:2] == urlsplit(self.url)[:2]

    def address(self, settings: SummariserSettings) -> str:
        parts = urlsplit(settings.url or self.url)
        base = parts.path.rstrip("/").removesuffix(self.path)
        # Anthropic's base URLs leave the version out; OpenAI's hold it, unless they are a bare host.
        if not base or (self.provider == "anthropic" and not base.endswith("/v1")):
            base += "/v1"
        return parts._replace(path=base + self.path).geturl()


def ask_anthropic(settings: SummariserSettings, instructions: str, text: str, max_tokens: int) -> TryResult:
    body = {"system": instructions, "messages": [{"role": "user", "content": text}], "max_tokens": max_tokens}
    return _ask(_ANTHROPIC, settings, body)


def ask_openai(settings: SummariserSettings, instructions: str, text: str, max_tokens: int) -> TryResult:
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
    # OpenAI's reasoning models refuse the older name, and some local servers ignore the newer.
    limit = "max_completion_tokens" if _OPENAI.is_own(settings) else "max_tokens"
    answer = _ask(_OPENAI, settings, {"messages": messages, limit: max_tokens})
    if limit == "max_tokens" and "max_completion_tokens" in answer.error and not answer.attempts:
        return _ask(_OPENAI, settings, {"messages": messages, "max_completion_tokens": max_tokens})
    return answer


def _ask(api: _Api, settings: SummariserSettings, body: dict[str, Any]) -> TryResult:
    key_env = settings.api_key_env or (api.key_env if api.is_own(settings) else "")
    key = os.environ.get(key_env, "").strip()
    if key_env and not key:
        name = api.key_env if key_env == api.key_env else "the variable that `api_key_env` names"
        return TryResult(error=f"the summariser has no key: {name} is not set")
    if not (key.isascii() and key.isprintable()):
        return TryResult(error="the summariser's key holds a character that no key has")
    # A thread of its own, since the caller's may already run an event loop.
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(asyncio.run, _post(api, settings, key, {"model": settings.model, **body})).result()
    parts = urlsplit(settings.url)
    return msgspec.structs.replace(answer, error=safe_message(answer.error, key, parts.password or "", parts.query))


async def _post(api: _Api, settings: SummariserSettings, key: str, body: dict[str, Any]) -> TryResult:
    unknown_cost = Attempt(settings.model, api.provider if api.is_own(settings) else "")
    # HTTPS_PROXY and its kin must not carry a local server's text off the machine.
    is_remote = urlsplit(settings.url).hostname not in ("localhost", "127.0.0.1", "::1")
    timeout = aiohttp.ClientTimeout(total=settings.timeout_seconds)
    try:
        async with (
            aiohttp.ClientSession(timeout=timeout, headers=api.headers(key), trust_env=is_remote) as session,
            session.post(api.address(settings), json=body, allow_redirects=False) as response,
        ):
            content = await response.text(errors="replace")
    except (aiohttp.ClientConnectorError, ValueError) as error:
        return TryResult(
            error=f"cannot reach the summariser: {error}", worth_retrying=not isinstance(error, ValueError)
        )
    except TimeoutError:
        problem = f"the summariser gave no answer in {settings.timeout_seconds:g} s"
        return TryResult(error=problem, attempts=(unknown_cost,), worth_retrying=True)
    except aiohttp.ClientError as error:
        return TryResult(
            error=f"the summariser's answer broke off: {error}", attempts=(unknown_cost,), worth_retrying=True
        )
    if response.status != 200:
        pause = response.headers.get("retry-after", "")
        return TryResult(
            error=f"the summariser answered {response.status}: {content}",
            worth_retrying=response.status >= 500 or response.status in _RETRIED_STATUSES,
            retry_after_seconds=float(pause) if pause.isdecimal() else None,
        )
    return _answer(api, content, unknown_cost)


def _answer(api: _Api, content: str, asked: Attempt) -> TryResult:
    try:
        reply = api.parse(msgspec.json.decode(content))
    except MALFORMED:
        return TryResult(error=f"the answer is not in {api.provider}'s format: {content}", attempts=(asked,))
    attempts = (Attempt(str(reply.model or asked.model), asked.provider, reply.usage),)
    if reply.stop_reason not in api.finished:
        return TryResult(error=f"the summary is unfinished (stop reason {reply.stop_reason})", attempts=attempts)
    return TryResult(reply.text, attempts=attempts)


def _parse_anthropic(body: Any) -> _Reply:
    text = "".join(block["text"] for block in body["content"] if block["type"] == "text")
    usage = msgspec.convert(body.get("usage") or {}, ApiUsage, strict=False).counted()
    return _Reply(text, body.get("model"), usage, body.get("stop_reason"))


def _parse_openai(body: Any) -> _Reply:
    choice = body["choices"][0]
    content = choice["message"].get("content") or ""
    text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    usage = openai_usage(body.get("usage"), "prompt_tokens", "completion_tokens")
    return _Reply(text, body.get("model"), usage, choice.get("finish_reason"))


_ANTHROPIC = _Api(
    provider="anthropic",
    url=ANTHROPIC_URL,
    path="/messages",
    key_env="ANTHROPIC_API_KEY",
    headers=lambda key: {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {}),
    parse=_parse_anthropic,
    finished=("end_turn", "stop_sequence", None),
)
_OPENAI = _Api(
    provider="openai",
    url=OPENAI_URL,
    path="/chat/completions",
    key_env="OPENAI_API_KEY",
    headers=lambda key: {"authorization": f"Bearer {key}"} if key else {},
    parse=_parse_openai,
    finished=("stop", None),
)
