"""pi."""

from pathlib import Path

from compact.selftest.clients import DUMMY_KEY, Client, write_json
from compact.selftest.provider.openai import OpenAI
from compact.selftest.provider.server import Json

_MODEL = "gpt-5"


def configure(home: Path, url: str, api: str, model: Json) -> dict[str, str]:
    loopback = {"baseUrl": url, "api": api, "apiKey": DUMMY_KEY, "models": [model]}
    write_json(home / ".pi/agent/models.json", {"providers": {"loopback": loopback}})
    return {"PI_OFFLINE": "1"}


class Pi(Client):
    provider = OpenAI

    def configure(self, home: Path, url: str) -> dict[str, str]:
        model = {"id": _MODEL, "reasoning": True, "contextWindow": 200_000}
        return configure(home, f"{url}/v1", "openai-completions", model)

    def arguments(self, prompt: str, session_id: str, version: str) -> list[str]:
        resume = ["--session", session_id] if session_id else []
        return ["--provider", "loopback", "--model", _MODEL, *resume, "-p", prompt]


CLIENT = Pi()
