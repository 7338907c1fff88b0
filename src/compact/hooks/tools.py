"""The agent's tools, and what they add to every call."""

import json

from compact.history.tokens import CHARS_PER_TOKEN
from compact.policies import every_guidance, policy_named
from compact.policies.base import Tool

_FRAME_CHARS = 60
"""What a client adds to each tool: a prefix to its name, and the keys around its schema."""
_NOTES_FRAME_CHARS = 170

_ALWAYS = (
    Tool(
        "recall",
        "Get dropped context back exactly by a stub's ref, or find refs by text in this session.",
        optional=("ref", "text", "page"),
    ),
    Tool("pin", "Keep a short note word for word when this session's context is cut.", ("text",), is_read_only=False),
    Tool(
        "wiki_search", "Search notes and talks from earlier work here. Filters: since:7d by:codex file:PATH", ("query",)
    ),
    Tool("wiki_read", "Read a wiki page.", ("path",), ("page",)),
    Tool(
        "wiki_add",
        "Note a lasting finding. Labels: fact, decision, fix, dead-end, command, question.",
        ("statement",),
        ("label",),
        is_read_only=False,
    ),
)


def tools_for(policy: str) -> tuple[Tool, ...]:
    guidance = policy_named(policy).guidance
    return (*_ALWAYS, *(guidance.tools if guidance else ()))


def every_tool() -> tuple[Tool, ...]:
    return (*_ALWAYS, *(tool for guidance in every_guidance() for tool in guidance.tools))


def overhead_tokens(policy: str, notes_chars: int) -> int:
    """An estimate of what the tools, and notes of this length, add to every call."""
    described = (json.dumps([tool.name, tool.description, tool.schema]) for tool in tools_for(policy))
    chars = sum(len(text) + _FRAME_CHARS for text in described) + (notes_chars and notes_chars + _NOTES_FRAME_CHARS)
    return round(chars / CHARS_PER_TOKEN)
