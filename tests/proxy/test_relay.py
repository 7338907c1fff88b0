"""What passes through, and what does not, against an upstream that each test writes."""

import asyncio
import gzip
import json
import logging
import socket
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web
from yarl import URL

from compact.errors import CompactError
from compact.locations import state_dir
from compact.proxy.compression import zstd
from compact.proxy.server import serving
from compact.proxy.upstream import upstream_url
from tests.rigs.proxy import KEY, output

BODY = {"model": "m", "messages": [{"role": "user", "content": "Hello."}], "input": "Hello.", "stream": True}
PATHS = ["/v1/messages", "/v1/chat/completions", "/v1/responses", "/v1/unknown"]
STREAM = {"Content-Type": "text/event-stream"}


@asynccontextmanager
async def proxied(handler, base_path="", **flags):
    """A client of a proxy whose upstream is `handler`, and the requests that reach it, each with its body."""
    received = []

    async def handle(request):
        received.append((request, await request.content.read()))
        return await handler(request)

    runner = web.ServerRunner(web.Server(handle, handler_cancellation=True, auto_decompress=False, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url = URL(f"http://127.0.0.1:{runner.addresses[0][1]}{base_path}")
    try:
        async with (
            serving([url], **flags) as proxy,
            aiohttp.ClientSession(proxy.addresses[url], auto_decompress=False) as client,
        ):
            yield client, received
    finally:
        await runner.cleanup()


async def fine(request):
    return web.json_response({"id": "answer"})


async def raw_exchange(client, request):
    reader, writer = await asyncio.open_connection("127.0.0.1", client._base_url.port)
    writer.write(request)
    status_line = await reader.readline()
    writer.close()
    return int(status_line.split()[1])


def long_input(steps):
    items = [{"role": "user", "content": "Fix it."}]
    for number in range(steps):
        items.append({"type": "function_call", "call_id": f"c{number}", "name": "bash", "arguments": "{}"})
        items.append({"type": "function_call_output", "call_id": f"c{number}", "output": output(number)})
    return {"model": "gpt-5", "input": items, "stream": True}


def event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("status", [200, 307, 400, 401, 429, 529])
async def test_requests_and_answers_pass_unchanged(path, status):
    answer = gzip.compress(b'{"error": {"message": "Your balance is too low."}}')

    async def upstream(request):
        headers = [("Content-Encoding", "gzip"), ("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("Location", "/other")]
        return web.Response(status=status, body=answer, headers=headers)

    sent = b'{ "z": 1.50, "future": {"b": 1, "a": 2},\n "messages": [{"role": "user", "content": "caf\\u00e9"}]}'
    headers = {"Authorization": f"Bearer {KEY}", "X-Future": "1", "User-Agent": "agent", "Accept-Encoding": "gzip"}
    target = URL(f"{path}?beta=true&q=a%2Fb+c", encoded=True)
    async with proxied(upstream) as (client, received):
        response = await client.post(target, data=sent, headers=headers, allow_redirects=False)
        assert (response.status, await response.read()) == (status, answer)
        assert response.headers.getall("Set-Cookie") == ["a=1", "b=2"]
    ((request, body),) = received
    assert (request.raw_path, body) == (str(target), sent)
    own = {name: value for name, value in request.headers.items() if name not in ("Host", "Content-Length")}
    assert own == headers | {"Accept": "*/*", "Content-Type": "application/octet-stream"}


@pytest.mark.parametrize("method", ["GET", "HEAD", "DELETE", "PUT", "OPTIONS"])
async def test_other_methods_pass(method):
    async with proxied(fine) as (client, received):
        assert (await client.request(method, "/v1/messages")).status == 200
    assert [request.method for request, _ in received] == [method]


@pytest.mark.parametrize(
    "body",
    [b"", b"[1]", b"{", b"\xff\xfe", b'{"messages": 3}', b'{"messages": [1, {"role": null}]}', b"[" * 100_000,
     b'{"messages": [' + b"[" * 100_000 + b"]" * 100_000 + b"]}", b"\xef\xbb\xbf" + json.dumps(BODY).encode(),
     b'{"messages": [{"role": "user", "content": "\\ud83d"}, {"role": "assistant", "content": 5}], "n": NaN}'],
    ids=lambda body: repr(body[:20]),
)  # fmt: skip
async def test_a_body_that_is_not_understood_is_the_providers_to_judge(body):
    async with proxied(fine, threshold_tokens=1) as (client, received):
        for path in PATHS:
            assert (await client.post(path, data=body)).status == 200
    assert [sent for _, sent in received] == [body] * len(PATHS)


@pytest.mark.parametrize(
    ("base", "asked", "expected"),
    [("/v1", "/v1/models", "/v1/models"), ("/api/v1/", "/models", "/api/v1/models"), ("/a", "/v1/x", "/a/v1/x")],
)
async def test_paths_go_under_the_upstreams(base, asked, expected):
    async with proxied(fine, base) as (client, received):
        await client.get(asked)
    assert received[0][0].path == expected


@pytest.mark.parametrize("path", PATHS)
async def test_twenty_streams_flow_at_once_and_unbuffered(path):
    first, last, all_have_begun = event("response.created"), event("response.completed"), asyncio.Barrier(40)

    async def upstream(request):
        response = web.StreamResponse(headers=STREAM)
        await response.prepare(request)
        await response.write(first)
        await all_have_begun.wait()
        await response.write(last)
        return response

    async def stream(client):
        response = await client.post(path, json=BODY)
        assert await response.content.readexactly(len(first)) == first
        await all_have_begun.wait()
        return await response.read()

    async with asyncio.timeout(60), proxied(upstream) as (client, _):
        assert await asyncio.gather(*(stream(client) for _ in range(20))) == [last] * 20


@pytest.mark.parametrize("has_begun", [False, True])
async def test_a_client_that_hangs_up_cancels_the_upstream_call(has_begun):
    arrived, cancelled = asyncio.Event(), asyncio.Event()

    async def upstream(request):
        if has_begun:
            await web.StreamResponse(headers=STREAM).prepare(request)
        arrived.set()
        try:
            await asyncio.Future()
        finally:
            cancelled.set()

    async def ask(client):
        async with client.post("/v1/messages", json=BODY) as response:
            await response.read()

    async with asyncio.timeout(60), proxied(upstream) as (client, _):
        asking = asyncio.create_task(ask(client))
        await arrived.wait()
        asking.cancel()
        await cancelled.wait()


async def test_a_stream_that_breaks_off_does_not_look_complete():
    async def upstream(request):
        response = web.StreamResponse(headers=STREAM)
        await response.prepare(request)
        await response.write(event("ping"))
        request.transport.close()
        return response

    async with proxied(upstream) as (client, _):
        with pytest.raises(aiohttp.ClientPayloadError):
            await (await client.post("/v1/messages", json=BODY)).read()


@pytest.mark.parametrize("fits_bytes", [30_000, 0])
async def test_an_overflow_inside_a_responses_stream_is_retried(fits_bytes):
    created, completed = event("response.created"), event("response.completed", response={"id": "r"})
    failed = event("response.failed", response={"error": {"code": "context_length_exceeded"}})

    async def upstream(request):
        return web.Response(
            body=created + (completed if request.content_length < fits_bytes else failed), headers=STREAM
        )

    async with proxied(upstream, policy="cliff") as (client, received):
        answer = await (await client.post("/v1/responses", json=long_input(12))).read()
    assert answer == created + (completed if fits_bytes else failed)
    assert 2 <= len(received) <= 4


@pytest.mark.parametrize(("coding", "compress"), [("gzip", gzip.compress), ("zstd", zstd.compress)])
async def test_a_compressed_request_passes_as_it_is_until_it_is_cut(coding, compress):
    small, large = (compress(json.dumps(long_input(steps)).encode()) for steps in (2, 12))
    async with proxied(fine, policy="cliff", threshold_tokens=20_000) as (client, received):
        for body in (small, large):
            await client.post("/v1/responses", data=body, headers={"Content-Encoding": coding})
    (first, first_body), (second, second_body) = received
    assert (first.headers["Content-Encoding"], first_body) == (coding, small)
    assert "Content-Encoding" not in second.headers and b"[compact cut" in second_body


async def test_history_that_the_provider_holds_is_not_cut():
    body = json.dumps(long_input(12) | {"previous_response_id": "resp_1"}).encode()
    async with proxied(fine, policy="cliff", threshold_tokens=20_000) as (client, received):
        await client.post("/v1/responses", data=body)
    assert received[0][1] == body


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": "page.example:8417"}, 403),
        ({"Host": "127.0.0.1.page.example"}, 403),
        ({"Connection": "Upgrade", "Upgrade": "websocket"}, 426),
        ({"Sec-Fetch-Mode": "cors", "Host": "LOCALHOST:8417"}, 200),
    ],
)
async def test_web_pages_and_websockets_are_refused(headers, status):
    async with proxied(fine) as (client, received):
        assert (await client.get("/v1/responses", headers=headers)).status == status
    assert len(received) == (status == 200)


async def test_nothing_goes_to_another_server():
    async with proxied(fine) as (other, reached_other), proxied(fine, "/base") as (client, received):
        elsewhere = f"127.0.0.1:{other._base_url.port}"
        for line in (f"GET http://{elsewhere}/v1", f"CONNECT {elsewhere}", "GET /../v1", "GET /%2e%2e/v1"):
            assert await raw_exchange(client, f"{line} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()) == 400
        assert await raw_exchange(client, f"GET //{elsewhere}/v1 HTTP/1.1\r\nHost: {elsewhere}\r\n\r\n".encode()) == 200
    assert not reached_other
    assert [request.raw_path for request, _ in received] == [f"/base//{elsewhere}/v1"]


async def test_no_credential_is_stored_or_logged(caplog, capsys):
    caplog.set_level(logging.DEBUG)
    answers = [web.json_response({"id": "a"}), web.json_response({"error": f"Wrong key {KEY}"}, status=400)]

    async def upstream(request):
        if not answers:
            request.transport.close()
        return answers.pop(0) if answers else web.Response()

    headers = {"Authorization": f"Bearer {KEY}", "X-Api-Key": KEY, "Cookie": KEY}
    async with proxied(upstream, policy="cliff", threshold_tokens=20_000) as (client, _):
        asked = {"url": f"/v1/responses?key={KEY}", "json": long_input(12), "headers": headers}
        assert [(await client.post(**asked)).status for _ in range(3)] == [200, 400, 502]
        assert await raw_exchange(client, f"GET / HTTP/1.1\r\nX-Api-Key : {KEY}\r\n\r\n".encode()) == 400
    stored = [path for path in state_dir().rglob("*") if path.is_file()]
    assert {"layouts", "proxied"} <= {path.parent.name for path in stored}
    assert not [path for path in stored if KEY.encode() in path.read_bytes() or path.stat().st_mode & 0o077]
    assert KEY not in "".join((caplog.text, *capsys.readouterr()))


@pytest.mark.parametrize("text", ["api.example", "ftp://a", "http://", f"https://me:{KEY}@a", f"https://a?key={KEY}"])
def test_a_wrong_upstream_is_refused_without_being_repeated(text):
    with pytest.raises(CompactError, match="upstream") as refusal:
        upstream_url(text)
    assert KEY not in str(refusal.value)


async def test_a_port_in_use_is_reported():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(CompactError, match="in use"):
        async with serving([URL("https://provider.invalid")], taken.getsockname()[1]):
            pass
