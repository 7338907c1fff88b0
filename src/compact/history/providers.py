"""What providers demand of a request that carries a cut. The sources are in docs/providers.md."""

import re
from collections.abc import Container, Mapping
from typing import Literal

Thinking = Literal["bound", "required", "free"]
"""`bound` to the prefix that it was made under, and refused after a cut; `required` with each answer; or neither."""

THINKING_BLOCKS = ("thinking", "redacted_thinking")
"""Their types in Anthropic's Messages."""

_THINKING: dict[str, Thinking] = {
    r"deepseek|kimi|moonshot|minimax|mimo|glm|gemini": "required",
    # Older Claude models accept both, but their sessions can move to one that binds.
    r"claude|opus|sonnet|haiku|fable|mythos": "bound",
    # OpenAI does not say whether encrypted reasoning is bound, and accepts a request without it.
    r"(?<![a-z])(gpt-(?!oss)|o\d|codex)": "bound",
}
LONG_LIFETIMES = {"12h": 12 * 3_600}
_GPT_VERSION = re.compile(r"gpt-(\d)(?:\.(\d+))?(?!\d)")
_FIRST_GPT_WITH_BREAKPOINTS = (5, 6)
_CHATGPT_HOST, _CHATGPT_HEADER = "chatgpt.com", "ChatGPT-Account-Id"


def thinking_rule(model: str) -> Thinking:
    """Where no model is named, it is taken to be one of the two largest providers'."""
    return next(
        (rule for name, rule in _THINKING.items() if re.search(name, model.lower())), "free" if model else "bound"
    )


def binds_thinking(model: str) -> bool:
    return thinking_rule(model) == "bound"


def has_anthropic_cache(model: str) -> bool:
    """That cache is written only at breakpoints, and can be had for five minutes or for an hour."""
    return "claude" in model.lower()


def asked_lifetime(options: object) -> str:
    """A key of `LONG_LIFETIMES` if OpenAI's `prompt_cache_options` ask for one."""
    ttl = options.get("ttl") if isinstance(options, dict) else None
    return ttl if isinstance(ttl, str) and ttl in LONG_LIFETIMES else ""


def has_openai_breakpoints(model: str) -> bool:
    """Earlier models cache every prefix."""
    version = _GPT_VERSION.match(model)
    return version is not None and (int(version[1]), int(version[2] or 0)) >= _FIRST_GPT_WITH_BREAKPOINTS


def takes_breakpoints(host: str, headers: Container[str]) -> bool:
    """The backend behind a ChatGPT login refuses them."""
    return host != _CHATGPT_HOST and _CHATGPT_HEADER not in headers


def is_subscription(host: str, headers: Mapping[str, str]) -> bool:
    """Its login is for the provider's own client, so we make no call of our own with it."""
    return "sk-ant-oat" in headers.get("Authorization", "") or not takes_breakpoints(host, headers)
