"""Drives the real OpenCode, pi and Hermes in the test's scratch home, against a loopback provider."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.rigs.clients import installed
from tests.rigs.codex import Turn

MODEL = "gpt-5"


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2))


class Client:
    name: str
    environment: dict

    def __init__(self, provider, *, window_tokens=200_000, url=None):
        """`url` is where it sends requests, if that is not straight to the provider."""
        self.provider, self.project = provider, Path.home().resolve() / "project"
        subprocess.run(["git", "init", "-q", self.project], check=True)
        self.configure(f"{url or provider.url}/v1", window_tokens)

    def run(self, *arguments):
        """What a command that must succeed printed."""
        return self._succeed([*self.command, *arguments], self.environment)

    def compact(self, *arguments):
        return self._succeed([sys.executable, "-m", "compact", *arguments], {}).stdout

    def ask(self, prompt, *replies, session=None, flags=()):
        """One headless turn in which the model gives these replies. Requests for a title are left out."""
        self.provider.script(*replies)
        first = len(self.provider.requests)
        done = self.run(*self.arguments(prompt, session, flags))
        requests = [request for request in self.provider.requests[first:] if request.offers_tools]
        return Turn(re.search(self.session_pattern, done.stdout + done.stderr)[1], requests, done.stdout, done.stderr)

    def _succeed(self, command, environment):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 300}
        done = subprocess.run(command, cwd=self.project, env={**os.environ, **environment}, **options)
        assert done.returncode == 0, (self.provider.rejections, done.stdout[-2000:], done.stderr[-2000:])
        return done


class OpenCode(Client):
    name, session_pattern = "opencode", r'"sessionID":"(\w+)"'

    def configure(self, url, window_tokens):
        self.command = [installed("node_modules/opencode-*-*/bin/opencode")]
        switches = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE", "EXTERNAL_SKILLS")
        # At start-up it tries to install its plugin SDK, which our plugin does not need.
        self.environment = {f"OPENCODE_DISABLE_{switch}": "1" for switch in switches} | {"npm_config_offline": "true"}
        loopback = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": url, "apiKey": "dummy"},
            "models": {MODEL: {"limit": {"context": window_tokens, "output": 8_000}}},
        }
        config = {
            "$schema": "https://opencode.ai/config.json",
            "share": "disabled",
            "snapshot": False,
            "model": f"loopback/{MODEL}",
            "enabled_providers": ["loopback"],
            "provider": {"loopback": loopback},
        }
        write_json(Path.home() / ".config/opencode/opencode.json", config)

    def arguments(self, prompt, session, flags):
        # Word by word, because it puts quotes around an argument with a space.
        return ["run", "--format", "json", *flags, *(["-s", session] if session else []), *prompt.split(" ")]


class Pi(Client):
    name, session_pattern = "pi", r'"type":"session".*?"id":"([\w-]+)"'

    def configure(self, url, window_tokens):
        self.command = [shutil.which("node"), installed("node_modules/@mariozechner/pi-coding-agent/dist/cli.js")]
        self.environment = {"PI_OFFLINE": "1"}
        models = [{"id": MODEL, "reasoning": True, "contextWindow": window_tokens}]
        loopback = {"baseUrl": url, "api": "openai-completions", "apiKey": "dummy", "models": models}
        write_json(Path.home() / ".pi/agent/models.json", {"providers": {"loopback": loopback}})

    def arguments(self, prompt, session, flags):
        resume = ["--session", session] if session else []
        return ["--provider", "loopback", "--model", MODEL, "--mode", "json", *flags, *resume, "-p", prompt]


class Hermes(Client):
    name, session_pattern = "hermes", r"session_id: (\w+)"

    def configure(self, url, window_tokens):
        self.command, self.environment = [installed("hermes/bin/hermes")], {}
        model = {"provider": "custom", "default": MODEL, "base_url": url, "api_key": "dummy"}
        config = {
            "model": {**model, "api_mode": "chat_completions", "context_length": window_tokens},
            "platform_toolsets": {"cli": ["terminal"]},
            "security": {"tirith_enabled": False, "allow_lazy_installs": False},
            "model_catalog": {"enabled": False},
        }
        write_json(Path.home() / ".hermes/config.yaml", config)

    def arguments(self, prompt, session, flags):
        return ["chat", "--quiet", "--yolo", *flags, *(["--resume", session] if session else []), "-q", prompt]
