"""The one server that requests go to, and what becomes of headers on the way."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from compact.errors import CompactError

_CONNECT_SECONDS = 30
MAX_HEADER_BYTES = 2**16
_HOP_BY_HOP = frozenset(("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection",
                         "te", "trailer", "transfer-encoding", "upgrade"))  # fmt: skip


def upstream_url(text: str) -> URL:
    """No message repeats `text`, which may hold a key."""
    try:
        url = URL(text.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise CompactError("The upstream must be an http or https URL, such as https://api.anthropic.com.")
    if url.user or url.password or url.query_string or url.fragment:
        raise CompactError("The upstream URL cannot hold a login, a query or a fragment. The client sends its own key.")
    return url


def is_loopback(url: URL) -> bool:
    try:
        return url.host == "localhost" or ip_address(url.host or "").is_loopback
    except ValueError:
        return False


def end_to_end(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    """The headers that are meant for the other side, not for this connection."""
    local = _HOP_BY_HOP | {
        name.strip().lower() for value in headers.getall("Connection", ()) for name in value.split(",")
    }
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in local)


def forwarded_headers(request: web.BaseRequest) -> CIMultiDict[str]:
    headers = end_to_end(request.headers)
    for name in ("Host", "Expect"):
        headers.popall(name, None)
    return headers


@dataclass(frozen=True)
class Upstream:
    url: URL
    client: aiohttp.ClientSession

    async def send(
        self, request: web.BaseRequest, headers: CIMultiDict[str], body: bytes | aiohttp.StreamReader | None
    ) -> aiohttp.ClientResponse:
        """A redirect is handed to the client: following it would take the key to another host."""
        url = self._url_for(request.raw_path)
        return await self.client.request(request.method, url, headers=headers, data=body, allow_redirects=False)

    def _url_for(self, target: str) -> URL:
        base = self.url.raw_path.rstrip("/")
        if target.startswith("/v1/"):
            base = base.removesuffix("/v1")  # People write it in either place, or in both.
        path, _, query = target.partition("?")
        return URL.build(
            scheme=self.url.scheme, authority=self.url.raw_authority, path=base + path, query_string=query, encoded=True
        )


@asynccontextmanager
async def connected(url: URL) -> AsyncIterator[Upstream]:
    direct = is_loopback(url) or proxy_bypass(url.host or "")
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        max_field_size=MAX_HEADER_BYTES,
        # Not `trust_env`, which would also add logins from ~/.netrc.
        proxy=None if direct else getproxies().get(url.scheme),
    ) as client:
        yield Upstream(url, client)
