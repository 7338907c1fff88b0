"""Codex through the proxy. Each request is one `codex exec` that resumes the thread."""

import os
import time
from pathlib import Path

import tomlkit

from compact.assistants.launches import OPENAI_URL
from compact.bench.drivers.base import Driver, Ending, event_in, failure
from compact.files import replace_file
from compact.install import program

_FEATURES_OFF = "apps plugins remote_plugin memories daemon_auto_start unbounded_connection_retries shell_snapshot"


class Codex(Driver):
    program = "codex"
    credentials = ("CODEX_API_KEY", "OPENAI_API_KEY")
    transcripts = ".codex/sessions/**/*.jsonl"

    _ending: Ending | None = None

    def send(self, request: str) -> None:
        self._write_config()
        resuming = ["resume", self.session_id] if self.session_id else []
        command = program.command("run", "--", self.program, "exec", "--json", *resuming, "-")
        key = next(filter(None, map(os.environ.get, self.credentials)))
        self.process, self._ending = self._start(command, {"CODEX_API_KEY": key}), None
        self.process.send(request)
        self.process.end_input()

    def wait(self, seconds: float) -> Ending | None:
        assert self.process
        event = event_in(self.process.line(seconds))
        if event.get("type") == "thread.started":
            self.session_id = event["thread_id"]
        elif event.get("type") == "turn.completed":
            self._ending = Ending("done")
            self.answered_at.append(time.time())
        elif event.get("type") == "turn.failed":
            self._ending = failure(event["error"]["message"])
        if not self.process.has_ended:
            return None
        process = self.process
        self.close()
        return self._ending or Ending("outage", f"it exited. {process.errors}")

    def _write_config(self) -> None:
        setup = self.setup
        config = {
            "model": setup.model,
            "openai_base_url": os.environ.get("OPENAI_BASE_URL") or OPENAI_URL,
            "approval_policy": "never",
            # Ours is around it, or there is none for either assistant: the conditions are the same.
            "sandbox_mode": "danger-full-access",
            "allow_login_shell": False,
            "web_search": "disabled",
            "check_for_update_on_startup": False,
            "analytics": {"enabled": False},
            "otel": {"metrics_exporter": "none"},
            "features": dict.fromkeys(_FEATURES_OFF.split(), False),
            "shell_environment_policy": {"exclude": [*self.credentials], "set": {"PYTHONPATH": self.stage.python_path}},
        }
        if setup.window_tokens:
            config["model_context_window"] = setup.window_tokens
            config["model_auto_compact_token_limit"] = setup.window_tokens - setup.output_reserve_tokens
        replace_file(Path(self.stage.environment["HOME"], ".codex/config.toml"), tomlkit.dumps(config).encode())
