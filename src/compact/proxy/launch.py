"""Where a command would send its requests, and how to have it send them to the proxy instead."""

import json
import os
import subprocess
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from yarl import URL

from compact.assistants.claude import config_dir
from compact.assistants.codex.rollouts import codex_home
from compact.errors import CompactError
from compact.proxy.upstream import upstream_url

ANTHROPIC_URL = "https://api.anthropic.com"
OPENAI_URL = "https://api.openai.com/v1"
CHATGPT_URL = "https://chatgpt.com/backend-api/codex"

_LAUNCHERS = ("npx", "bunx", "node", "env")
_CODEX_SETTING = ("-c", "--config")


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    variables: Mapping[str, str]


@dataclass(frozen=True)
class Redirect:
    upstreams: Sequence[URL]
    launch: Callable[[Mapping[URL, str]], Launch]
    """Takes the proxy's address for each upstream."""


def redirect_for(command: Sequence[str], upstream: URL | None) -> Redirect:
    """Without `upstream`, it is wherever the command would have gone by itself."""
    for index, word in enumerate(command):
        name = Path(word).stem.partition("@")[0]
        if name in ("claude", "claude-code"):
            return _claude(command, index + 1, upstream)
        if name == "codex":
            return _codex(command, index + 1, upstream)
        if not (name in _LAUNCHERS or word.startswith("-") or "=" in word):
            break
    return _sdk(command, upstream)


def _sdk(command: Sequence[str], upstream: URL | None) -> Redirect:
    anthropic = upstream or upstream_url(os.environ.get("ANTHROPIC_BASE_URL") or ANTHROPIC_URL)
    openai = upstream or upstream_url(
        os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE") or OPENAI_URL
    )

    def launch(addresses: Mapping[URL, str]) -> Launch:
        # The second name is LiteLLM's and Aider's.
        for_openai = dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), _openai_base(openai, addresses))
        return Launch(command, {"ANTHROPIC_BASE_URL": addresses[anthropic], **for_openai})

    return Redirect([anthropic, openai], launch)


def _openai_base(upstream: URL, addresses: Mapping[URL, str]) -> str:
    """Any path of the upstream's is a whole base URL already."""
    path = upstream.path.rstrip("/")
    return addresses[upstream] + ("/v1" if not path or path.endswith("/v1") else "")


def _claude(command: Sequence[str], options_at: int, upstream: URL | None) -> Redirect:
    """Its settings files beat its environment, and `--settings` beats them."""
    files = (Path(".claude/settings.local.json"), Path(".claude/settings.json"), config_dir() / "settings.json")
    in_settings = next(filter(None, map(_base_url_in, files)), "")
    url = upstream or upstream_url(in_settings or os.environ.get("ANTHROPIC_BASE_URL") or ANTHROPIC_URL)

    def launch(addresses: Mapping[URL, str]) -> Launch:
        variables = {"ANTHROPIC_BASE_URL": addresses[url]}
        options = ["--settings", json.dumps({"env": variables})] if in_settings else []
        if url == URL(ANTHROPIC_URL):
            # With any other base URL it may send every tool's definition, which makes the prompt larger.
            variables["ENABLE_TOOL_SEARCH"] = os.environ.get("ENABLE_TOOL_SEARCH", "true")
        return Launch([*command[:options_at], *options, *command[options_at:]], variables)

    return Redirect([url], launch)


def _base_url_in(settings: Path) -> str:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return str(json.loads(settings.read_bytes())["env"]["ANTHROPIC_BASE_URL"])
    return ""


def _codex(command: Sequence[str], options_at: int, upstream: URL | None) -> Redirect:
    settings = _codex_settings(command[options_at:])
    provider = settings.get("model_provider", "openai")
    key = "openai_base_url" if provider == "openai" else f"model_providers.{provider}.base_url"
    url = upstream or upstream_url(str(settings.get(key) or _default_for_codex(command[:options_at], provider)))
    # Of two settings for one key, the later counts.
    ends = (i + 1 + ("=" not in word) for i, word in enumerate(command) if word.partition("=")[0] in _CODEX_SETTING)
    at = max([options_at, *ends])

    def launch(addresses: Mapping[URL, str]) -> Launch:
        return Launch([*command[:at], "-c", f'{key}="{_openai_base(url, addresses)}"', *command[at:]], {})

    return Redirect([url], launch)


def _codex_settings(arguments: Sequence[str]) -> dict[str, Any]:
    """By dotted key: its config, then its profile, then its command line."""
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]
    settings = _toml_file(codex_home() / "config.toml")
    profiles = [value for option, value in pairwise(words) if option in ("-p", "--profile")]
    if profile := (profiles[-1] if profiles else settings.get("profile")):
        prefix = f"profiles.{profile}."
        settings |= {key.removeprefix(prefix): value for key, value in settings.items() if key.startswith(prefix)}
        settings |= _toml_file(codex_home() / f"{profile}.config.toml")
    for key, _, text in (value.partition("=") for option, value in pairwise(words) if option in _CODEX_SETTING):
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


def _default_for_codex(program: Sequence[str], provider: str) -> str:
    """Codex is asked how it is logged in, so that its credentials are never opened here."""
    if provider != "openai":
        raise CompactError(f"Codex's provider {provider!r} has no base_url in its config. Give one with --upstream.")
    if not os.environ.get("CODEX_API_KEY"):
        with suppress(OSError, subprocess.TimeoutExpired):
            status = subprocess.run([*program, "login", "status"], input=b"", capture_output=True, timeout=20)
            if b"using ChatGPT" in status.stdout + status.stderr:
                return CHATGPT_URL
    return OPENAI_URL
