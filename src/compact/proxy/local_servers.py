"""Servers of open models. Their window is whatever they were started with, so they are asked for it."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from typing import Any, NamedTuple

import aiohttp
from aiohttp import web
from yarl import URL

from compact.proxy.plans import ServerFacts
from compact.proxy.upstream import Upstream, is_loopback
from compact.wire.dialects.base import MALFORMED

_ASK_AGAIN_SECONDS = 60
"""It may have been restarted with another window."""
_ANSWER_SECONDS = 2
_OLLAMA_PORT = 11_434
_KEY_HEADERS = ("Authorization", "X-Api-Key")

_log = logging.getLogger(__name__)


class _Kind(NamedTuple):
    name: str
    is_it: Callable[[URL, str], bool]
    """From its address, and the `Server` header of an answer."""
    path: str
    window: Callable[[Any, str], Any]
    """From the JSON at that path, and the model's name."""


def _listed(models: list[dict[str, Any]], key: str, model: str) -> dict[str, Any]:
    return {entry[key].removesuffix(":latest"): entry for entry in models}[model.removesuffix(":latest")]


_KINDS = (
    _Kind(
        "llama.cpp",
        lambda url, software: software.startswith("llama.cpp"),
        "/props",
        lambda said, model: said["default_generation_settings"]["n_ctx"],
    ),
    _Kind(
        "ollama",
        lambda url, software: url.port == _OLLAMA_PORT,
        "/api/ps",
        lambda said, model: _listed(said["models"], "name", model)["context_length"],
    ),
    _Kind(
        "vllm",
        lambda url, software: software == "uvicorn",
        "/v1/models",
        lambda said, model: _listed(said["data"], "id", model)["max_model_len"],
    ),
)


class LocalServers:
    """What one upstream has said, by model."""

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._asked_at: dict[str, float] = {}
        self.known: dict[str, ServerFacts] = {}

    async def learn(self, request: web.BaseRequest, answer: aiohttp.ClientResponse, model: str) -> None:
        """After an answer has begun, since a server may load its model only for the first request."""
        url, now = self._upstream.url, time.monotonic()
        kind = next((kind for kind in _KINDS if kind.is_it(url, answer.headers.get("Server", ""))), None)
        if kind is None or now < self._asked_at.get(model, -_ASK_AGAIN_SECONDS) + _ASK_AGAIN_SECONDS:
            return
        self._asked_at[model] = now
        address = url.with_path(url.path.rstrip("/").removesuffix("/v1") + kind.path).with_query(model=model)
        headers = {name: request.headers[name] for name in _KEY_HEADERS if name in request.headers}
        timeout = aiohttp.ClientTimeout(total=_ANSWER_SECONDS)
        try:
            async with self._upstream.client.get(
                address, headers=headers, timeout=timeout, allow_redirects=False
            ) as said:
                window = kind.window(await said.json(content_type=None), model)
        except (aiohttp.ClientError, OSError, *MALFORMED) as error:
            _log.info("The upstream did not tell its window (%s).", type(error).__name__)
            return
        if isinstance(window, int) and 0 < window < 10**9:
            self.known[model] = ServerFacts(window, kind.name if _is_private(url) else "")


def _is_private(url: URL) -> bool:
    """A hosting company may run the same software, and it charges."""
    host = url.host or ""
    with suppress(ValueError):
        return not ip_address(host).is_global
    return is_loopback(url) or "." not in host or host.endswith((".local", ".lan", ".internal"))
