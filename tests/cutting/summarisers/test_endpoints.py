import asyncio
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import pytest

from compact.cutting.summarisers import Attempt, SummariserSettings, summarise
from compact.history.usage import Usage
from tests.rigs.anthropic import SIDE_ANSWER, Provider
from tests.rigs.openai import OpenAI

KEY = "a-dummy-key-0123456789"
SILENCE, DRIP, TORN = "silence", "drip", "torn"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append((self.path, self.headers, body))
        answer = self.server.answers.pop(0)
        if answer == SILENCE:
            self.server.finished.wait()
            return
        status, content = (200, " " * 10_000) if answer in (DRIP, TORN) else answer
        data = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(data)))
        self.send_header("retry-after", "0")
        self.send_header("location", "/elsewhere")
        self.end_headers()
        while answer == DRIP and not self.server.finished.wait(0.05):
            self.wfile.write(b" ")
        self.wfile.write(data[:10] if answer == TORN else data)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("MY_SUMMARISER", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.requests, server.answers, server.finished = [], [], threading.Event()
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.finished.set()
        server.shutdown()


def ask(server, *answers, text="the steps", **fields):
    server.answers = list(answers)
    fields = {"kind": "anthropic", "model": "m", "url": server.url, "api_key_env": "MY_SUMMARISER"} | fields
    return summarise(SummariserSettings(**fields), "Summarise.", text, 500)


def message(text="The summary.", stop_reason="end_turn"):
    usage = {"input_tokens": 90, "output_tokens": 7, "cache_read_input_tokens": 10}
    return 200, {
        "model": "m-1",
        "content": [{"type": "text", "text": text}],
        "stop_reason": stop_reason,
        "usage": usage,
    }


def completion(text="The summary.", finish_reason="stop"):
    usage = {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 10}}
    choices = [{"message": {"content": text}, "finish_reason": finish_reason}]
    return 200, {"model": "m-1", "choices": choices, "usage": usage}


BILLED = Attempt("m-1", "", Usage(90, 7, 10))
both_kinds = pytest.mark.parametrize(("kind", "answer"), [("anthropic", message), ("openai", completion)])


def test_a_strict_anthropic_provider_accepts_the_request(server):
    with Provider() as provider:
        written = ask(server, url=provider.url)
    (request,) = provider.requests
    assert (written.text, request.headers["x-api-key"]) == (SIDE_ANSWER, KEY)
    assert (request.body["system"], request.text, request.body["max_tokens"]) == ("Summarise.", "the steps", 500)
    assert written.attempts[0].usage.prompt_tokens == request.prompt_tokens


@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
def test_a_strict_openai_provider_accepts_the_request_however_its_url_is_written(server, path):
    with OpenAI() as provider:
        written = ask(server, kind="openai", url=provider.url + path)
    (request,) = provider.requests
    assert (written.text, request.path) == ("Done.", "/v1/chat/completions")
    assert request.headers["authorization"] == f"Bearer {KEY}"
    assert [item["content"] for item in request.items] == ["Summarise.", "the steps"]


@both_kinds
def test_usage_is_counted_without_the_cache(server, kind, answer):
    written = ask(server, answer(), kind=kind)
    assert (written.text, written.summariser, written.attempts) == ("The summary.", "m-1", (BILLED,))


@both_kinds
def test_an_empty_answer_is_tried_again_and_both_are_charged(server, kind, answer):
    written = ask(server, answer(" \n"), answer(), kind=kind)
    assert (written.text, written.attempts) == ("The summary.", (BILLED, BILLED))


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        ("anthropic", message(stop_reason="max_tokens")),
        ("anthropic", message(stop_reason="refusal")),
        ("openai", completion(finish_reason="length")),
    ],
)
def test_an_unfinished_answer_fails_and_is_charged(server, kind, answer):
    written = ask(server, answer, kind=kind)
    assert (written.text, written.attempts) == (None, (BILLED,))
    assert "unfinished" in written.error


def test_retries_are_bounded_and_refusals_are_free(server):
    written = ask(server, (529, "overloaded"), (429, "slow down"), (500, "oops"), message())
    assert (written.text, written.attempts, len(server.requests)) == (None, (), 3)
    assert "500: oops" in written.error


def test_a_refused_key_is_neither_retried_nor_shown(server):
    written = ask(server, (401, f"\x1b[2J{'x' * 255} Incorrect key: {KEY}"))
    assert len(server.requests) == 1
    assert "401" in written.error and KEY[:5] not in written.error and "\x1b" not in written.error


def test_a_redirect_is_not_followed_with_the_key(server):
    assert ask(server, (307, ""), message()).text is None
    assert len(server.requests) == 1


@pytest.mark.parametrize("fault", [SILENCE, DRIP, TORN])
def test_an_answer_that_never_ends_has_an_unknown_cost(server, fault):
    written = ask(server, fault, timeout_seconds=0.5, retries=0)
    assert (written.text, written.attempts) == (None, (Attempt("m", "", Usage()),))


@both_kinds
@pytest.mark.parametrize("content", ["<html>Welcome</html>", "", [], {"choices": [], "content": 3}, "[" * 100_000])
def test_an_answer_in_another_format_is_an_error(server, kind, answer, content):
    assert "format" in ask(server, (200, content), kind=kind).error


def test_a_closed_port_costs_nothing(server):
    with socket.socket() as bound_but_not_listening:
        bound_but_not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{bound_but_not_listening.getsockname()[1]}"
        written = ask(server, url=url, retries=0, timeout_seconds=60)
    assert "cannot reach" in written.error and not written.attempts


def test_the_providers_usual_key_does_not_go_to_another_server(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert ask(server, completion(), kind="openai", api_key_env="").text
    assert "authorization" not in server.requests[0][1]


def test_a_local_server_is_not_reached_through_a_web_proxy(server, monkeypatch):
    with OpenAI() as web_proxy:
        monkeypatch.setenv("http_proxy", web_proxy.url)
        assert ask(server, message()).text == "The summary."
    assert not web_proxy.requests


def test_a_missing_key_is_reported_before_any_call(server):
    assert "no key" in ask(server, api_key_env="UNSET").error
    assert not server.requests


def test_a_gateway_that_wants_the_newer_limit_gets_it(server):
    assert ask(server, (400, "Use 'max_completion_tokens' instead."), completion(), kind="openai").text
    assert server.requests[1][2]["max_completion_tokens"] == 500


def test_half_an_emoji_is_not_sent(server):
    assert ask(server, message(), text="cut \ud83d").text
    assert server.requests[0][2]["messages"][0]["content"] == "cut ?"


async def test_it_works_where_an_event_loop_is_running(server):
    assert asyncio.get_running_loop() and ask(server, message()).text == "The summary."


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"kind": "openai"}, "model"),
        ({"url": f"localhost:8080/{KEY}"}, "url"),
        ({"url": "http://host:port"}, "url"),
        ({"api_key_env": KEY}, "not the key"),
        ({"api_key": KEY}, "api_key"),
        ({"retries": 1_000}, "retries"),
    ],
)
def test_bad_settings_name_the_cause_but_not_the_value(table, cause):
    with pytest.raises(msgspec.ValidationError, match=cause) as error:
        msgspec.convert(table, SummariserSettings)
    assert KEY not in str(error.value)
