"""Drives the real OpenCode, pi and Hermes in the test's scratch home, against a loopback provider."""

import json
import os
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

from compact.files import private_dir
from compact.install.installer import installer_named
from compact.install.receipts import install
from compact.selftest.clients import hermes, opencode, pi
from compact.sessions.lookup import find_session
from compact.workspace import history_of, open_workspace
from tests.rigs.clients import installed
from tests.rigs.codex import Turn
from tests.rigs.scripted import run


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2))


def output(number):
    """A step with about 3,000 tokens of output, of which the middle line is found nowhere else."""
    return run(f"seq 1000; echo needle-$(({number}*1001)); seq 1000", thinking=f"Thought {number}.")


def marks(request):
    return re.findall(r"\[compact cut ([0-9a-f]{12})\]", request.text)


def assert_append_only(requests):
    """Between cuts. Hermes leaves the tool's name out of the results that it reloads, with or without us."""
    for earlier, later in pairwise(requests):
        before, after = ([item | {"name": None} for item in request.items] for request in (earlier, later))
        assert marks(earlier) != marks(later) or after[: len(before)] == before


def needles(request):
    """The numbers of the steps whose output the request holds."""
    return [int(number) // 1001 for number in re.findall(r"needle-(\d+)", request.text)]


class Client:
    name: str
    environment: dict

    def __init__(self, provider, *, window_tokens=200_000, url=None, api="chat", model=None):
        """`url` is where it sends requests, if not straight to the provider; `api` may be "responses" or "messages"."""
        self.api, self.model = api, model or ("claude-opus-5-5" if api == "messages" else "gpt-5")
        self.provider, self.project = provider, Path.home().resolve() / "project"
        subprocess.run(["git", "init", "-q", self.project], check=True)
        self.configure(f"{url or provider.url}/v1", window_tokens)

    def with_plugin(self):
        installer = installer_named(self.name)
        install(installer, installer.changes())
        return self

    def history(self):
        """Of its newest session."""
        with open_workspace() as workspace:
            return history_of(workspace, find_session(workspace, "last"))

    def cut_states(self):
        with open_workspace() as workspace:
            return [record.state for record in workspace.ledger.cuts.of(find_session(workspace, "last"))]

    def run(self, *arguments):
        """What a command that must succeed printed."""
        return self._succeed([*self.command, *arguments], self.environment)

    def compact(self, *arguments):
        return self._succeed([sys.executable, "-m", "compact", *arguments], {}).stdout

    def ask(self, prompt, *replies, session=None, flags=()):
        """One headless turn in which the model gives these replies. Requests for a title are left out."""
        (self.provider.play if self.api == "messages" else self.provider.script)(*replies)
        first = len(self.provider.requests)
        done = self.run(*self.arguments(prompt, session, flags))
        requests = [request for request in self.provider.requests[first:] if request.body.get("tools")]
        return Turn(re.search(self.session_pattern, done.stdout + done.stderr)[1], requests, done.stdout, done.stderr)

    def _succeed(self, command, environment):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 300}
        done = subprocess.run(command, cwd=self.project, env={**os.environ, **environment}, **options)
        assert done.returncode == 0, (done.stdout[-2000:], done.stderr[-2000:])
        return done


class OpenCode(Client):
    name, session_pattern = "opencode", r'"sessionID":"(\w+)"'

    def configure(self, url, window_tokens):
        self.command = [installed("node_modules/opencode-*-*/bin/opencode")]
        package = {"chat": "openai-compatible", "responses": "openai", "messages": "anthropic"}[self.api]
        details = {
            "limit": {"context": window_tokens, "output": 8_000},
            "modalities": {"input": ["text", "image"], "output": ["text"]},
        }
        self.environment = opencode.configure(Path.home(), url, f"@ai-sdk/{package}", self.model, details)
        # In a run of a few seconds, the runtime's optimising compiler costs more than it saves.
        self.environment["BUN_JSC_useDFGJIT"] = "0"

    def arguments(self, prompt, session, flags):
        # Word by word, because it puts quotes around an argument with a space.
        return ["run", "--format", "json", *flags, *(["-s", session] if session else []), *prompt.split(" ")]


class OpenCode2(OpenCode):
    def configure(self, url, window_tokens):
        super().configure(url, window_tokens)
        self.command = [installed("opencode2/node_modules/@opencode/cli-*/bin/opencode")]

    def arguments(self, prompt, session, flags):
        # Otherwise it leaves a background service running.
        return super().arguments(prompt, session, ("--standalone", *flags))


class Pi(Client):
    name, session_pattern = "pi", r'"type":"session".*?"id":"([\w-]+)"'
    program = "pi/node_modules/@earendil-works/pi-coding-agent/dist/bundle/cli.js"

    def configure(self, url, window_tokens):
        self.command = [installed("node/bin/node"), installed(self.program)]
        model = {"id": self.model, "reasoning": True, "input": ["text", "image"], "contextWindow": window_tokens}
        apis = {"chat": "openai-completions", "responses": "openai-responses", "messages": "anthropic-messages"}
        url = url.removesuffix("/v1") if self.api == "messages" else url
        self.environment = pi.configure(Path.home(), url, apis[self.api], model)
        # It leaves each long output of a command in a temporary file.
        self.environment["TMPDIR"] = str(private_dir(Path.home() / "tmp"))

    def arguments(self, prompt, session, flags):
        resume = ["--session", session] if session else []
        return ["--provider", "loopback", "--model", self.model, "--mode", "json", *flags, *resume, "-p", prompt]


class OldPi(Pi):
    """The last release under its earlier name."""

    program = "node_modules/@mariozechner/pi-coding-agent/dist/cli.js"


class Hermes(Client):
    name, session_pattern = "hermes", r"session_id: (\w+)"

    def configure(self, url, window_tokens):
        self.command = [installed("hermes/bin/hermes")]
        mode = {"chat": "chat_completions", "responses": "codex_responses"}[self.api]
        model = {"default": self.model, "api_mode": mode, "context_length": window_tokens, "supports_vision": True}
        self.environment = hermes.configure(Path.home(), url, model)

    def arguments(self, prompt, session, flags):
        return ["chat", "--quiet", "--yolo", *flags, *(["--resume", session] if session else []), "-q", prompt]
