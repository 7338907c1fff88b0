"""OpenCode 1 and 2."""

from pathlib import Path

from compact.selftest.clients import DUMMY_KEY, Client, write_json
from compact.selftest.provider.openai import OpenAI
from compact.selftest.provider.server import Json

_SWITCHES = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE", "EXTERNAL_SKILLS")


def configure(home: Path, url: str, package: str, model: str, details: Json) -> dict[str, str]:
    loopback = {"npm": package, "options": {"baseURL": url, "apiKey": DUMMY_KEY}, "models": {model: details}}
    config = {
        "$schema": "https://opencode.ai/config.json",
        "share": "disabled",
        "snapshot": False,
        "model": f"loopback/{model}",
        "enabled_providers": ["loopback"],
        "provider": {"loopback": loopback},
    }
    folder = home / ".config/opencode"
    write_json(folder / "opencode.json", config)
    # Unless its plugin SDK looks installed, each start waits up to a minute for npm. Our plugin does not need it.
    sdk = {"dependencies": {"@opencode-ai/plugin": "*"}}
    write_json(folder / "package.json", sdk)
    write_json(folder / "package-lock.json", {"packages": {"": sdk}})
    (folder / "node_modules").mkdir(exist_ok=True)
    return {f"OPENCODE_DISABLE_{switch}": "1" for switch in _SWITCHES} | {"npm_config_offline": "true"}


class OpenCode(Client):
    provider = OpenAI

    def configure(self, home: Path, url: str) -> dict[str, str]:
        limit = {"context": 200_000, "output": 8_000}
        return configure(home, f"{url}/v1", "@ai-sdk/openai-compatible", "gpt-5", {"limit": limit})

    def arguments(self, prompt: str, session_id: str, version: str) -> list[str]:
        # Version 2 would otherwise use a background service. Both put quotes around an argument with a space.
        alone = [] if version.startswith(("0.", "1.")) else ["--standalone"]
        return ["run", *alone, *(["-s", session_id] if session_id else []), *prompt.split(" ")]


CLIENT = OpenCode()
