"""A server that tells its window and its times, in the shapes that llama.cpp 9222 was seen to send."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.rigs.proxy import Agent, Proxy, compact_json

WINDOW_TOKENS = 20_000
WINDOWS = {
    "llama.cpp": ("/props", {"default_generation_settings": {"n_ctx": WINDOW_TOKENS}}),
    "uvicorn": ("/v1/models", {"data": [{"id": "other"}, {"id": "gpt-5", "max_model_len": WINDOW_TOKENS}]}),
}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def version_string(self):
        return self.server.software

    def do_GET(self):
        self.server.asked.append(self.path.partition("?")[0])
        self.send(self.server.window)

    def do_POST(self):
        sizes = self.server.sizes
        sizes.append(len(self.rfile.read(int(self.headers["Content-Length"]))) // 4)
        cached = sizes[-2] if sizes[1:] and sizes[-2] < sizes[-1] else 0
        call = {"id": f"call_{len(sizes)}", "type": "function", "function": {"name": "bash", "arguments": "{}"}}
        timings = {
            "cache_n": cached,
            "prompt_n": sizes[-1] - cached,
            "prompt_ms": 9,
            "predicted_n": 5,
            "predicted_ms": 1,
        }
        self.send({"choices": [{"message": {"role": "assistant", "tool_calls": [call]}}], "timings": timings})

    def send(self, value):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())


def conversation(software, window):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.software, server.window, server.asked, server.sizes = software, window, [], []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        with Proxy(f"http://127.0.0.1:{server.server_port}/v1", "--policy", "cliff") as proxy:
            Agent(proxy.url, "chat").work(14)
        server.shutdown()
    return server


@pytest.mark.parametrize("software", WINDOWS)
def test_the_window_comes_from_the_server_and_a_hosted_models_price_does_not_apply(software):
    path, window = WINDOWS[software]
    server = conversation(software, window)
    assert server.asked == [path]
    assert WINDOW_TOKENS / 2 < max(server.sizes) < 0.75 * WINDOW_TOKENS
    totals = compact_json("report")["totals"]
    assert (totals["cost_usd"], totals["input_tokens"] + totals["cache_read_tokens"]) == (None, sum(server.sizes))


@pytest.mark.parametrize(("software", "asked"), [("llama.cpp", ["/props"]), ("cloudflare", [])])
def test_an_upstream_that_tells_no_window_is_relayed_as_ever(software, asked):
    server = conversation(software, ["not", "a", "window"])
    assert server.asked == asked and max(server.sizes) > WINDOW_TOKENS
