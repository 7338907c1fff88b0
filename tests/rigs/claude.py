"""Drives the real Claude Code against a loopback provider, in the test's scratch home."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.rigs.clients import installed

DUMMY_KEY = "dummy-key-for-the-loopback-provider"
MODEL = "claude-opus-5-5"


@dataclass
class Turn:
    process: subprocess.CompletedProcess
    requests: list
    """What the provider received meanwhile."""

    @property
    def result(self):
        return json.loads(self.process.stdout)

    @property
    def session(self):
        return self.result["session_id"]


@dataclass
class Stream:
    """A headless client that takes prompts for as long as its input is open."""

    process: subprocess.Popen

    def type_in(self, words):
        message = {"type": "user", "message": {"role": "user", "content": words}}
        print(json.dumps(message), file=self.process.stdin, flush=True)

    def ask(self, words):
        self.type_in(words)
        next(line for line in self.process.stdout if json.loads(line)["type"] == "result")


class Claude:
    """The client, with its config in `~/.claude` and a project in `~/project`.

    `compact` finds its transcripts unaided, in this process too. `variables` adds to the environment of both.
    """

    def __init__(self, provider, home=None, **variables):
        self.provider, self.variables = provider, variables
        self.home = Path(home or os.environ["HOME"]).resolve()
        self.config, self.project, self.bin = (self.home / name for name in (".claude", "project", "bin"))
        for folder in (self.config, self.project, self.bin, self.home / "tmp"):
            folder.mkdir(parents=True, exist_ok=True)
        self.binary = self.bin / "claude"
        if not self.binary.exists():
            self.binary.symlink_to(installed("node_modules/@anthropic-ai/claude-code-*/claude"))
            self._answer_first_run_dialogs()

    def _answer_first_run_dialogs(self):
        answers = {
            "hasCompletedOnboarding": True,
            "theme": "dark",
            "customApiKeyResponses": {"approved": [DUMMY_KEY[-20:]], "rejected": []},
            "projects": {str(self.project): {"hasTrustDialogAccepted": True}},
        }
        (self.home / ".claude.json").write_text(json.dumps(answers))

    def env(self, **extra):
        """The whole environment: nothing of the developer's is inherited."""
        return {
            "PATH": os.pathsep.join([str(self.bin), str(Path(sys.executable).parent), "/usr/local/bin", os.defpath]),
            "HOME": str(self.home),
            "COMPACT_HOME": os.environ.get("COMPACT_HOME") or str(self.home / "compact"),
            "TMPDIR": str(self.home / "tmp"),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "SHELL": "/bin/bash",
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "ANTHROPIC_BASE_URL": self.provider.url,
            "ANTHROPIC_MODEL": MODEL,
            "DISABLE_AUTOUPDATER": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            **self.variables,
            **extra,
        }

    def run(self, *command, stdin="", timeout=600, **extra):
        """Any program, in the project and the client's environment."""
        words, env = [str(word) for word in command], self.env(**extra)
        return subprocess.run(
            words, cwd=self.project, env=env, input=stdin, text=True, capture_output=True, timeout=timeout
        )

    def compact(self, *arguments, **extra):
        return self.run(sys.executable, "-m", "compact", *arguments, **extra)

    def ask(self, prompt, *arguments, resume=None, tools="Bash,Read,Edit,Write,Agent", **extra):
        """One headless turn."""
        first = len(self.provider.requests)
        options = ["--output-format", "json", "--permission-mode", "default", "--allowedTools", tools]
        resuming = ["--resume", resume] if resume else []
        process = self.run(self.binary, "-p", prompt, *options, *resuming, *arguments, **extra)
        return Turn(process, self.provider.requests[first:])

    @contextmanager
    def streaming(self, stdout=subprocess.PIPE, **extra):
        streams = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        command = [self.binary, "-p", *streams, "--allowedTools", "Bash"]
        pipes = {"stdin": subprocess.PIPE, "stdout": stdout, "text": True}
        with subprocess.Popen(command, cwd=self.project, env=self.env(**extra), **pipes) as process:
            yield Stream(process)

    def transcript(self, session):
        return next(self.config.glob(f"projects/*/{session}.jsonl"))

    def records(self, session):
        return [json.loads(line) for line in self.transcript(session).read_bytes().split(b"\n") if line]
