"""Points Codex at the proxy, with one `-c` setting."""

import os
import subprocess
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from compact.assistants.codex.rollouts import codex_home
from compact.assistants.launches import OPENAI_URL, Launch, openai_base
from compact.errors import CompactError

CHATGPT_URL = "https://chatgpt.com/backend-api/codex"
_SETTING = ("-c", "--config")


def upstream(program: Sequence[str], arguments: Sequence[str]) -> str:
    settings = _settings(arguments)
    return str(settings.get(_url_key(settings)) or _default_url(program, settings.get("model_provider", "openai")))


def redirected(program: Sequence[str], arguments: Sequence[str], upstream: str, proxy: str) -> Launch:
    # Of two settings for one key, the later counts.
    at = max(
        (i + 1 + ("=" not in word) for i, word in enumerate(arguments) if word.partition("=")[0] in _SETTING), default=0
    )
    setting = f'{_url_key(_settings(arguments))}="{openai_base(upstream, proxy)}"'
    return Launch([*program, *arguments[:at], "-c", setting, *arguments[at:]], {})


def _url_key(settings: Mapping[str, Any]) -> str:
    provider = settings.get("model_provider", "openai")
    return "openai_base_url" if provider == "openai" else f"model_providers.{provider}.base_url"


def _settings(arguments: Sequence[str]) -> dict[str, Any]:
    """By dotted key: its config, then its profile, then its command line."""
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]
    settings = _toml_file(codex_home() / "config.toml")
    profiles = [value for option, value in pairwise(words) if option in ("-p", "--profile")]
    if profile := (profiles[-1] if profiles else settings.get("profile")):
        prefix = f"profiles.{profile}."
        settings |= {key.removeprefix(prefix): value for key, value in settings.items() if key.startswith(prefix)}
        settings |= _toml_file(codex_home() / f"{profile}.config.toml")
    for key, _, text in (value.partition("=") for option, value in pairwise(words) if option in _SETTING):
        try:
            settings |= _flattened({key.strip(): tomllib.loads(f"value={text}")["value"]})
        except ValueError:
            settings[key.strip()] = text.strip()
    return settings


def _toml_file(path: Path) -> dict[str, Any]:
    try:
        return dict(_flattened(tomllib.loads(path.read_text("utf-8-sig"))))
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise CompactError(f"{path} is not valid TOML, so it does not say where Codex sends requests.") from error


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _default_url(program: Sequence[str], provider: str) -> str:
    """Codex is asked how it is logged in, so that its credentials are never opened here."""
    if provider != "openai":
        raise CompactError(f"Codex's provider {provider!r} has no base_url in its config. Give one with --upstream.")
    if not os.environ.get("CODEX_API_KEY"):
        with suppress(OSError, subprocess.TimeoutExpired):
            status = subprocess.run([*program, "login", "status"], input=b"", capture_output=True, timeout=20)
            if b"using ChatGPT" in status.stdout + status.stderr:
                return CHATGPT_URL
    return OPENAI_URL
