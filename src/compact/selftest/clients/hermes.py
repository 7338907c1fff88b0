"""Hermes."""

from pathlib import Path

from compact.selftest.clients import DUMMY_KEY, Client, write_json
from compact.selftest.provider.openai import OpenAI
from compact.selftest.provider.server import Json


def configure(home: Path, url: str, model: Json) -> dict[str, str]:
    config = {
        "model": {"provider": "custom", "base_url": url, "api_key": DUMMY_KEY, **model},
        "platform_toolsets": {"cli": ["terminal"]},
        "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        "agent": {"environment_probe": False},
        "model_catalog": {"enabled": False},
    }
    write_json(home / ".hermes/config.yaml", config)
    return {"HERMES_HOME": str(home / ".hermes")}


class Hermes(Client):
    provider = OpenAI

    def configure(self, home: Path, url: str) -> dict[str, str]:
        model = {"default": "gpt-5", "api_mode": "chat_completions", "context_length": 200_000}
        return configure(home, f"{url}/v1", model)

    def arguments(self, prompt: str, session_id: str, version: str) -> list[str]:
        return ["chat", "--quiet", "--yolo", *(["--resume", session_id] if session_id else []), "-q", prompt]


CLIENT = Hermes()
