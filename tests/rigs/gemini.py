"""Drives the real Gemini CLI in the test's scratch home, against a loopback provider."""

import json
import os
import subprocess
from pathlib import Path

from compact.selftest.clients.gemini import SETTINGS
from compact.selftest.provider.google import Google
from tests.rigs.clients import installed
from tests.rigs.scripted import Turn, finished

__all__ = ["Gemini", "Google"]

MODEL = SETTINGS["model"]["name"]


class Gemini:
    def __init__(self, provider, **settings):
        self.provider = provider
        self.command = [installed("node/bin/node"), installed("node_modules/@google/gemini-cli/bundle/gemini.js")]
        self.home, self.project = Path.home() / ".gemini", Path.home().resolve() / "project"
        self.home.mkdir(exist_ok=True)
        subprocess.run(["git", "init", "-q", self.project], check=True)
        (self.home / "settings.json").write_text(json.dumps(SETTINGS | settings, indent=2))

    def start(self, prompt, *replies, session=None):
        self.provider.script(*replies)
        resume = ("--resume", session) if session else ()
        environment = {
            **os.environ,
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": self.provider.url,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        arguments = [*self.command, "--yolo", "-o", "stream-json", *resume, "-p", prompt]
        return subprocess.Popen(arguments, cwd=self.project, env=environment, text=True, **pipes)

    def ask(self, prompt, *replies, session=None):
        """One headless turn, in a new session or a resumed one, in which the model gives these replies."""
        first = len(self.provider.requests)
        stdout, stderr = finished(self.start(prompt, *replies, session=session), self.provider)
        return Turn(json.loads(stdout.splitlines()[0])["session_id"], self.provider.requests[first:], stdout, stderr)

    def transcript(self, session):
        """A resume leaves a second, nearly empty file behind for a while."""
        return max(self.home.glob(f"tmp/*/chats/session-*{session[:8]}.jsonl"), key=lambda path: path.stat().st_size)
