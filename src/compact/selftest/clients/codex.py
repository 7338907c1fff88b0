"""Codex."""

from pathlib import Path

from compact.selftest.clients import DUMMY_KEY, Client
from compact.selftest.provider.openai import OpenAI

CONFIG = """\
model_provider = "loopback"
openai_base_url = "{url}/v1"
chatgpt_base_url = "{url}/backend-api"
approval_policy = "never"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"

[features]
apps = false
plugins = false
remote_plugin = false
daemon_auto_start = false
daemon_updates = false
in_app_updates = false
unbounded_connection_retries = false

[model_providers.loopback]
name = "loopback"
base_url = "{url}/v1"
env_key = "CODEX_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""


class Codex(Client):
    provider = OpenAI
    # The scratch home has no hooks but ours.
    hook_options = ("--dangerously-bypass-hook-trust",)

    def configure(self, home: Path, url: str) -> dict[str, str]:
        (home / ".codex").mkdir(exist_ok=True)
        (home / ".codex/config.toml").write_text(CONFIG.format(url=url), encoding="utf-8")
        # On Windows it asks the system for the home folder.
        return {"CODEX_HOME": str(home / ".codex"), "CODEX_API_KEY": DUMMY_KEY}

    def arguments(self, prompt: str, session_id: str, version: str) -> list[str]:
        return ["exec", "--skip-git-repo-check", *(["resume", session_id] if session_id else []), prompt]


CLIENT = Codex()
