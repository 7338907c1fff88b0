"""Gemini CLI."""

from pathlib import Path

from compact.selftest.clients import DUMMY_KEY, Client, write_json
from compact.selftest.provider.google import Google

SETTINGS = {
    "general": {
        "enableAutoUpdate": False,
        "enableAutoUpdateNotification": False,
        "sessionRetention": {"enabled": False},
    },
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "model": {"name": "gemini-3-flash-preview"},
}


class GeminiCli(Client):
    provider = Google
    speaks_to_proxy = False

    def configure(self, home: Path, url: str) -> dict[str, str]:
        write_json(home / ".gemini/settings.json", SETTINGS)
        return {
            "GEMINI_API_KEY": DUMMY_KEY,
            "GOOGLE_GEMINI_BASE_URL": url,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }

    def arguments(self, prompt: str, session_id: str, version: str) -> list[str]:
        return ["--yolo", *(["--resume", session_id] if session_id else []), "-p", prompt]


CLIENT = GeminiCli()
