"""Drives the real Codex in the test's scratch home, against a loopback provider."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

from compact.selftest.clients.codex import CONFIG
from tests.rigs.clients import installed
from tests.rigs.scripted import Turn, finished

CODE_MODE_MODEL = "gpt-6.1-sol"
"""Its only tool runs JavaScript, as with nearly all of Codex's models."""
PLAIN_MODEL = "gpt-5"


class Codex:
    """`url` is where it sends requests, if that is not straight to the provider."""

    launcher = ()

    def __init__(self, provider, *, model=CODE_MODE_MODEL, url=None, model_provider="loopback"):
        self.provider = provider
        self.program = installed("node_modules/@openai/codex-*/vendor/*/bin/codex")
        self.home, self.project = Path.home() / ".codex", Path.home().resolve() / "project"
        self.home.mkdir(exist_ok=True)
        subprocess.run(["git", "init", "-q", self.project], check=True)
        project = json.dumps(str(self.project))
        config = CONFIG.format(url=url or provider.url).replace('"loopback"', f'"{model_provider}"', 1)
        trust = f'[projects.{project}]\ntrust_level = "trusted"\n'
        (self.home / "config.toml").write_text(f'model = "{model}"\n{config}\n{trust}')

    def start(self, *arguments, stdin=subprocess.DEVNULL):
        pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        environment = {**os.environ, "CODEX_API_KEY": "dummy"}
        return subprocess.Popen(
            [*self.launcher, self.program, *arguments], cwd=self.project, env=environment, text=True, **pipes
        )

    def run(self, *arguments):
        return finished(self.start(*arguments), self.provider)

    def ask(self, prompt, *replies, session=None, fork=False, flags=()):
        """One headless turn, in a new session or a resumed one, in which the model gives these replies."""
        self.provider.script(*replies)
        first = len(self.provider.requests)
        resume = ("fork" if fork else "resume", session) if session else ()
        stdout, stderr = self.run("exec", "--json", *flags, *resume, prompt)
        return Turn(json.loads(stdout.splitlines()[0])["thread_id"], self.provider.requests[first:], stdout, stderr)

    @contextmanager
    def app_server(self):
        """What the TUI and the editor extensions talk to. It keeps its threads loaded."""
        with self.start("app-server", stdin=subprocess.PIPE) as process:
            try:
                yield AppServer(process)
                process.communicate(timeout=120)
            finally:
                process.kill()

    def transcript(self, session):
        with closing(sqlite3.connect(max(self.home.glob("state_*.sqlite")))) as database:
            return Path(database.execute("SELECT rollout_path FROM threads WHERE id = ?", (session,)).fetchone()[0])


class AppServer:
    def __init__(self, process):
        self._process, self.events = process, []
        self.call("initialize", clientInfo={"name": "tests", "version": "1"}, capabilities={"experimentalApi": True})

    def call(self, method, **parameters):
        print(json.dumps({"id": method, "method": method, "params": parameters}), file=self._process.stdin, flush=True)
        answer = self._wait_for("id", method)
        assert "result" in answer, answer
        return answer["result"]

    def turn(self, session, prompt, answers=None, **options):
        """Runs a turn to its end, and gives its id. `answers` are the user's, if the model is to ask questions."""
        turn = self.call("turn/start", threadId=session, input=[{"type": "text", "text": prompt}], **options)["turn"]
        if answers:
            asked = self._wait_for("method", "item/tool/requestUserInput")
            print(json.dumps({"id": asked["id"], "result": {"answers": answers}}), file=self._process.stdin, flush=True)
        self._wait_for("method", "turn/completed")
        return turn["id"]

    def _wait_for(self, key, value):
        for message in map(json.loads, self._process.stdout):
            self.events.append(message)
            if message.get(key) == value:
                return message
        raise AssertionError(f"Codex ended before {value}")
