"""Runs `compact proxy` as a user does, and a small agent that speaks each dialect to it."""

import json
import re
import signal
import tempfile
import urllib.error
import urllib.request
from itertools import pairwise
from pathlib import Path

from tests.rigs.forks import Fork
from tests.rigs.program import wait_until

KEY = "sk-dummy-0123456789abcdefghijklmnopqrstuvwxyz"
RULE = "Never edit anything under vendor/."
REQUEST = "Fix the parser."


def compact(*arguments):
    """What a command that must succeed printed."""
    with tempfile.TemporaryDirectory() as folder:
        stdout, stderr = Path(folder, "stdout"), Path(folder, "stderr")
        assert Fork("compact", *arguments, stdout=stdout, stderr=stderr).wait(300) == 0, stderr.read_text()
        return stdout.read_text()


def compact_json(*arguments):
    return json.loads(compact(*arguments, "--json"))


def output(number, lines=200):
    """A tool's result of about 7 KB."""
    return "".join(f"line {line} of the output of step {number}\n" for line in range(lines))


def cut_in(request):
    """The id of the newest cut that a provider's request carries, or nothing."""
    return (re.findall(r"\[compact cut (\w{12})\]", request.text) or [""])[-1]


def count_cuts(requests):
    """Also asserts that between two cuts each request extends the one before."""
    for earlier, later in pairwise(requests):
        assert later.extends(earlier) or cut_in(later) != cut_in(earlier)
    return len({cut_in(request) for request in requests} - {""})


class Proxy:
    def __init__(self, upstream, *flags):
        self.upstream, self.flags, self.port = upstream, flags, 0
        self._log = Path(tempfile.mkstemp(dir=".", suffix=".log")[1])

    def __enter__(self):
        options = "--upstream", self.upstream, "--port", self.port, *self.flags
        self.process = Fork("compact", "proxy", *options, stdout=self._log)
        wait_until(lambda: "Listening" in self.said or self.process.poll() is not None)
        assert self.process.poll() is None, self.said
        self.url, port = re.search(r"(http://127.0.0.1:(\d+))", self.said).groups()
        self.port = int(port)
        return self

    def __exit__(self, *error):
        self.stop()

    @property
    def said(self):
        return self._log.read_text()

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    def restart(self, how=signal.SIGTERM):
        self.stop(how)
        self.__enter__()


def post(url, body, headers=()):
    """The status and the body of the answer."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    sent = {"Content-Type": "application/json", "Authorization": f"Bearer {KEY}", "X-Api-Key": KEY, **dict(headers)}
    try:
        with urllib.request.urlopen(urllib.request.Request(url, data, sent), timeout=120) as answer:
            return answer.status, answer.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


class Agent:
    """Keeps its whole history and sends it each time. Each step calls `bash` once."""

    def __init__(self, url, dialect="anthropic", headers=(), **fields):
        self.url, self.dialect, self.headers, self.fields = url, dialect, dict(headers), fields
        self.messages = [{"role": "user", "content": REQUEST}]
        self.steps = 0

    @property
    def path(self):
        return {"anthropic": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}[self.dialect]

    @property
    def body(self):
        if self.dialect == "anthropic":
            usual = {"model": "claude-opus-5-5", "max_tokens": 1000, "cache_control": {"type": "ephemeral"}}
            return {**usual, "tools": [{"name": "Bash"}], "messages": self.messages, **self.fields}
        key = "messages" if self.dialect == "chat" else "input"
        return {"model": "gpt-5", "tools": [{"name": "bash"}], key: self.messages, **self.fields}

    def send(self):
        return post(self.url + self.path, self.body, self.headers)

    def work(self, steps=1):
        for _ in range(steps):
            status, answer = self.send()
            assert status == 200, answer
            self.steps += 1
            self.messages = [*self.messages, *self._step(json.loads(answer), output(self.steps))]

    def say(self, text):
        self.messages = [*self.messages, {"role": "user", "content": text}]

    def _step(self, answer, result):
        if self.dialect == "anthropic":
            block = {"type": "tool_result", "tool_use_id": answer["content"][-1]["id"], "content": result}
            return {"role": "assistant", "content": answer["content"]}, {"role": "user", "content": [block]}
        if self.dialect == "chat":
            message = answer["choices"][0]["message"]
            return message, {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": result}
        call_id = answer["output"][-1]["call_id"]
        return *answer["output"], {"type": "function_call_output", "call_id": call_id, "output": result}
