"""The latency that the proxy adds to a 1 MB request, beside that of PyPI's cliffcompaction.

    python benchmarks/proxy.py [--policy P]

The peer is installed into .clients/ on the first run. Both stand before one upstream on loopback that answers at
once, and take each request in turn with a direct call. Added latency is the median time less the direct call's.
"""

import asyncio
import json
import multiprocessing
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import aiohttp
import psutil
from aiohttp import web

PEER = "cliffcompaction==0.1.0"
PEER_FOLDER = Path(__file__).resolve().parents[1] / ".clients" / "cliffcompaction"
ROUNDS, STEPS, STREAMS = 30, 250, 20
NEVER, THRESHOLD = 10_000_000, 100_000
PATHS = {"Messages": "/v1/messages", "Chat": "/v1/chat/completions", "Responses": "/v1/responses"}
CASES = [
    ("continues, under the threshold", NEVER, False),
    ("continues, with a stored cut", THRESHOLD, False),
    ("never seen, under the threshold", NEVER, True),
    ("never seen, and is cut", THRESHOLD, True),
]
WORDS = ["parser", "token", "value", "index", "result", "config", "buffer", "stream", "request", "cache"]


def step(dialect, call_id, rng):
    result = "".join(f'    {"_".join(rng.sample(WORDS, 2))} = read("{rng.choice(WORDS)}", {n})\n' for n in range(92))
    arguments = {"command": f"cat src/{call_id}.py"}
    if dialect == "Messages":
        use = {"type": "tool_use", "id": call_id, "name": "Bash", "input": arguments}
        outcome = {"type": "tool_result", "tool_use_id": call_id, "content": result}
        said = [{"type": "text", "text": "Reading the next file."}, use]
        return [{"role": "assistant", "content": said}, {"role": "user", "content": [outcome]}]
    function = {"name": "bash", "arguments": json.dumps(arguments)}
    if dialect == "Chat":
        calls = [{"id": call_id, "type": "function", "function": function}]
        return [
            {"role": "assistant", "tool_calls": calls},
            {"role": "tool", "tool_call_id": call_id, "content": result},
        ]
    output = {"type": "function_call_output", "call_id": call_id, "output": result}
    return [{"type": "function_call", "call_id": call_id, **function}, output]


def requests(dialect, is_new_each_time):
    """Bodies of about 1 MB."""
    rng, items = random.Random(0), []
    while True:
        if is_new_each_time or not items:
            items = [{"role": "user", "content": f"Fix bug {os.urandom(4).hex()}."}]
        while len(items) < 2 * STEPS:
            items += step(dialect, f"call_{len(items)}", rng)
        items += step(dialect, f"call_{len(items)}", rng)
        model = "claude-opus-5-5" if dialect == "Messages" else "gpt-5"
        yield json.dumps({"model": model, "input" if dialect == "Responses" else "messages": items}).encode()


def serve_upstream(port):
    together = asyncio.Barrier(STREAMS)

    async def answer(request):
        size = len(await request.content.read())
        if "X-Together" not in request.headers:
            usage = {"input_tokens": size // 4, "prompt_tokens": size // 4}
            return web.json_response({"id": os.urandom(12).hex(), "type": "message", "usage": usage, "bytes": size})
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(b'data: {"type": "ping"}\n\n')
        await together.wait()
        await response.write(b'data: {"type": "message_stop"}\n\n')
        return response

    app = web.Application()
    app.router.add_post("/{path:.*}", answer)
    web.run_app(app, host="127.0.0.1", port=port, print=None)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(port):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with socket.socket() as probe:
            if not probe.connect_ex(("127.0.0.1", port)):
                return
        time.sleep(0.05)
    sys.exit(f"Nothing listens on port {port}.")


@contextmanager
def started(*command):
    port = free_port()
    with tempfile.TemporaryDirectory() as home:
        environment = {"PATH": os.defpath, "HOME": home, "COMPACT_HOME": f"{home}/compact"}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([*map(str, command), "--port", str(port)], env=environment, cwd=home, **quiet) as process:
            try:
                wait_for(port)
                yield f"http://127.0.0.1:{port}", psutil.Process(process.pid)
            finally:
                process.terminate()


async def added_ms(urls, path, bodies, is_cut):
    times = {name: [] for name in urls}
    async with aiohttp.ClientSession(headers={"Content-Type": "application/json"}) as client:
        for _ in range(ROUNDS + 1):
            body = next(bodies)
            for name, url in urls.items():
                await asyncio.sleep(0.02)  # What one does after its answer must not slow the next.
                start = time.perf_counter()
                async with client.post(url + path, data=body) as response:
                    arrived = (await response.json())["bytes"]
                times[name].append((time.perf_counter() - start) * 1000)
                assert (arrived < len(body) / 2) == (is_cut and name != "direct"), (name, arrived, len(body))
    return [median(times[name][1:]) - median(times["direct"][1:]) for name in ("compact", "peer")]


async def seconds_for_streams(url, bodies):
    """The upstream ends no stream before all of them are open."""

    async def stream(client, body):
        async with client.post(url + PATHS["Messages"], data=body, headers={"X-Together": "1"}) as response:
            assert b"message_stop" in await response.read()

    async with aiohttp.ClientSession() as client, asyncio.timeout(60):
        start = time.perf_counter()
        await asyncio.gather(*(stream(client, body) for body in bodies))
    return time.perf_counter() - start


def cpu_ms(process):
    return sum(process.cpu_times()[:2]) * 1000


def compare(upstream, threshold):
    ours = [sys.executable, "-m", "compact", "proxy", "--upstream", upstream, *sys.argv[1:]]
    peer = [PEER_FOLDER / "bin/cliff", "serve", "--anthropic-upstream", upstream, "--openai-upstream", upstream]
    with ExitStack() as stack:
        proxies = [stack.enter_context(started(*command, "--threshold", threshold)) for command in (ours, peer)]
        urls = {"direct": upstream, "compact": proxies[0][0], "peer": proxies[1][0]}
        for case, _, is_new in (case for case in CASES if case[1] == threshold):
            for dialect, path in PATHS.items():
                before = [cpu_ms(process) for _, process in proxies]
                added = asyncio.run(added_ms(urls, path, requests(dialect, is_new), threshold == THRESHOLD))
                cpu = [
                    (cpu_ms(process) - was) / (ROUNDS + 1) for (_, process), was in zip(proxies, before, strict=True)
                ]
                figures = f"{added[0]:8.1f} {added[1]:8.1f} {added[0] / added[1]:6.2f} {cpu[0]:8.1f} {cpu[1]:8.1f}"
                print(f"{case:32} {dialect:10} {figures}", flush=True)
        if threshold == THRESHOLD:
            bodies = [body for body, _ in zip(requests("Messages", True), range(STREAMS), strict=False)]
            for name, (url, process) in zip(("compact", "peer"), proxies, strict=True):
                seconds = asyncio.run(seconds_for_streams(url, bodies))
                print(f"{name}: {STREAMS} streams at once in {seconds:.2f} s, {process.memory_info().rss / 1e6:.0f} MB")


def main():
    if not (PEER_FOLDER / "bin/cliff").exists():
        subprocess.run([sys.executable, "-m", "venv", PEER_FOLDER], check=True)
        subprocess.run([PEER_FOLDER / "bin/pip", "install", "--quiet", PEER], check=True)
    port = free_port()
    multiprocessing.Process(target=serve_upstream, args=(port,), daemon=True).start()
    wait_for(port)
    print(f"{'':43} {'added ms':>17} {'':6} {'CPU ms':>17}")
    print(f"{'The conversation':32} {'API':10} {'compact':>8} {'peer':>8} {'ratio':>6} {'compact':>8} {'peer':>8}")
    for threshold in (NEVER, THRESHOLD):
        compare(f"http://127.0.0.1:{port}", threshold)


if __name__ == "__main__":
    main()
