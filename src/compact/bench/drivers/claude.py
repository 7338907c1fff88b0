"""Claude Code with the plugin. One process holds the whole conversation, as in an interactive session."""

import json
import shlex
import subprocess
import sys
import time
import uuid
from pathlib import Path
from typing import Any

from compact.bench.drivers.base import Driver, Ending, event_in, failure, passed_on
from compact.bench.processes import Process
from compact.bench.sandbox import Sandbox
from compact.bench.versions import version_in
from compact.cutting.summarisers.headless import claude_usage
from compact.errors import CompactError
from compact.install.versions import FIRST_LIVE_VERSION

_ALLOWED_TOOLS = "Bash,Read,Edit,Write,NotebookEdit,Glob,Grep,Agent,mcp__plugin_compact_compact"
_DENIED_TOOLS = "WebFetch,WebSearch,EnterWorktree,CronCreate,ScheduleWakeup"
_WRITE_PLUGIN = "import pathlib, sys, compact.install.claude as i; i.write_plugin(pathlib.Path(sys.argv[1]))"
_GOODBYE_SECONDS = 5


class Claude(Driver):
    program = "claude"
    credentials = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
    login_hint = " With a subscription, `claude setup-token` gives the last of these."
    transcripts = ".claude/projects/**/*.jsonl"
    smallest_window_tokens = 100_000

    _request_id = ""
    _is_compacting = False

    @classmethod
    def checked_version(cls, sandbox: Sandbox) -> str:
        version = super().checked_version(sandbox)
        if (version_in(version) or ()) < (version_in(FIRST_LIVE_VERSION) or ()):
            raise CompactError(f"The plugin cuts from Claude Code {FIRST_LIVE_VERSION} on, and this is {version}.")
        return version

    def send(self, request: str) -> None:
        self.process = self.process or self._launch()
        self._request_id = str(uuid.uuid4())
        message = {"type": "user", "uuid": self._request_id, "message": {"role": "user", "content": request}}
        self.process.send(json.dumps(message) + "\n")

    def wait(self, seconds: float) -> Ending | None:
        assert self.process
        event = event_in(self.process.line(seconds))
        return Ending("outage", f"it exited. {self.process.errors}") if self.process.has_ended else self._take(event)

    def close(self) -> None:
        """Only a request that ends in good order reports the client's totals."""
        try:
            if self.process:
                if self._request_id:
                    interrupt = {"type": "control_request", "request_id": "stop", "request": {"subtype": "interrupt"}}
                    self.process.send(json.dumps(interrupt) + "\n")
                self.process.end_input()
                deadline = time.monotonic() + _GOODBYE_SECONDS
                while not self.process.has_ended and (left := deadline - time.monotonic()) > 0:
                    self.wait(left)
        finally:
            super().close()

    def _take(self, event: dict[str, Any]) -> Ending | None:
        kind = event.get("type"), event.get("subtype")
        if kind == ("system", "init"):
            self.session_id = event["session_id"]
        if kind == ("system", "init") and not any(plugin["name"] == "compact" for plugin in event["plugins"]):
            return Ending("outage", "it did not load the plugin. A managed setting may forbid that.")
        if kind == ("system", "status") and event.get("status") == "compacting":
            self._is_compacting = True
        if kind == ("system", "compact_boundary") and self._is_compacting:
            self._is_compacting = False
            seconds = event.get("compact_metadata", {}).get("duration_ms", 0) / 1000
            self.compacting_seconds = (self.compacting_seconds or 0) + seconds
        if kind[0] != "result":
            return None
        self.totals |= {model: claude_usage(used) for model, used in event.get("modelUsage", {}).items()}
        if kind[1] == "error_max_budget_usd":
            return Ending("over the cap")
        # A cut between two requests is a command with a result of its own.
        if self._request_id not in event.get("user_message_uuids", ()):
            return None
        self._request_id = ""
        self.answered_at.append(time.time())
        error = event.get("result") or " ".join(map(str, event.get("errors", ()))) or str(kind[1])
        return failure(error) if event.get("is_error") else Ending("done")

    def _launch(self) -> Process:
        setup, before_commands = self.setup, self.stage.folder / "before-commands.sh"
        before_commands.write_text(
            f"unset {' '.join(self.credentials)} ANTHROPIC_CUSTOM_HEADERS\n"
            f"export PYTHONPATH={shlex.quote(self.stage.python_path)}\n"
        )
        command = [
            *(self.program, "--print", "--verbose", "--input-format=stream-json", "--output-format=stream-json"),
            *(f"--model={setup.model}", f"--plugin-dir={self._plugin()}", "--permission-mode=dontAsk"),
            *(f"--allowedTools={_ALLOWED_TOOLS}", f"--disallowedTools={_DENIED_TOOLS}"),
            *([f"--resume={self.session_id}"] if self.session_id else []),
            # It stops by itself too, and so also if we are killed.
            *([f"--max-budget-usd={max(self.budget_usd, 1e-4):.4f}"] if self.budget_usd is not None else []),
        ]
        variables = {
            **passed_on(*self.credentials, "ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS"),
            "CLAUDE_ENV_FILE": str(before_commands),
            # Under its usual name the plugin stops a summary when the first turn ends, as if the run ended there.
            "CLAUDE_CODE_ENTRYPOINT": "compact-bench",
            "CLAUDE_CODE_TMPDIR": self.stage.environment["TMPDIR"],
            # Otherwise "@/some/path" in a changelog makes the client send that file.
            "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
            "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
            "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        if setup.output_reserve_tokens:
            variables["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(setup.output_reserve_tokens)
        if setup.window_tokens:
            variables["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] = str(setup.window_tokens)
        return self._start(command, variables)

    def _plugin(self) -> Path:
        """Written in the trial's environment, since it keeps to the state of whoever writes it."""
        folder = self.stage.folder / "plugin"
        subprocess.run([sys.executable, "-P", "-c", _WRITE_PLUGIN, folder], env=self.stage.environment, check=True)
        hooks = json.loads((path := folder / "hooks/hooks.json").read_text())
        # It would prepare, and perhaps pay for, a cut for a resume that never comes.
        del hooks["hooks"]["SessionEnd"]
        path.write_text(json.dumps(hooks))
        return folder
