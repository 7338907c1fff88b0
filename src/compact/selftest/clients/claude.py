"""Claude Code."""

from pathlib import Path

from compact.selftest.clients import DUMMY_KEY, Client
from compact.selftest.provider.anthropic import Anthropic


class ClaudeCode(Client):
    provider = Anthropic

    def configure(self, home: Path, url: str) -> dict[str, str]:
        return {
            # On macOS the login is in the keychain, under a name that follows this folder and not the home.
            "CLAUDE_CONFIG_DIR": str(home / ".claude"),
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "ANTHROPIC_BASE_URL": url,
            "DISABLE_AUTOUPDATER": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def arguments(self, prompt: str, session_id: str, version: str) -> list[str]:
        resume = ["--resume", session_id] if session_id else []
        return ["-p", prompt, "--permission-mode", "default", "--allowedTools", "Bash,PowerShell", *resume]


CLIENT = ClaudeCode()
