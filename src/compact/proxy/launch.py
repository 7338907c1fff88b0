"""Where a command would send its requests, and how to have it send them to the proxy instead."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from yarl import URL

from compact.assistants import adapters
from compact.assistants.base import Adapter
from compact.assistants.launches import ANTHROPIC_URL, OPENAI_URL, Launch, openai_base
from compact.proxy.upstream import upstream_url

_LAUNCHERS = ("npx", "bunx", "node", "env")


@dataclass(frozen=True)
class Redirect:
    upstreams: Sequence[URL]
    launch: Callable[[Mapping[URL, str]], Launch]
    """Takes the proxy's address for each upstream."""


def redirect_for(command: Sequence[str], upstream: URL | None) -> Redirect:
    """Without `upstream`, it is wherever the command would have gone by itself."""
    for index, word in enumerate(command):
        name = Path(word).stem.partition("@")[0]
        if adapter := next((adapter for adapter in adapters() if name in adapter.programs), None):
            return _assistant(adapter, command[: index + 1], command[index + 1 :], upstream)
        if not (name in _LAUNCHERS or word.startswith("-") or "=" in word):
            break
    return _sdk(command, upstream)


def _assistant(adapter: Adapter, program: Sequence[str], arguments: Sequence[str], upstream: URL | None) -> Redirect:
    url = upstream or upstream_url(adapter.upstream(program, arguments))
    return Redirect([url], lambda addresses: adapter.redirected(program, arguments, str(url), addresses[url]))


def _sdk(command: Sequence[str], upstream: URL | None) -> Redirect:
    anthropic = upstream or upstream_url(os.environ.get("ANTHROPIC_BASE_URL") or ANTHROPIC_URL)
    openai = upstream or upstream_url(
        os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE") or OPENAI_URL
    )

    def launch(addresses: Mapping[URL, str]) -> Launch:
        # The second name is LiteLLM's and Aider's.
        for_openai = dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), openai_base(str(openai), addresses[openai]))
        return Launch(command, {"ANTHROPIC_BASE_URL": addresses[anthropic], **for_openai})

    return Redirect([anthropic, openai], launch)
