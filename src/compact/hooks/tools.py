"""The agent's tools. Every call of the model pays for their descriptions, so those are short."""

import json

from msgspec import Struct

from compact.history.tokens import CHARS_PER_TOKEN

_FRAME_CHARS = 60
"""What a client adds to each tool: a prefix to its name, and the keys around its schema."""
_NOTES_FRAME_CHARS = 170


class Tool(Struct, frozen=True):
    name: str
    description: str
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    is_read_only: bool = True

    @property
    def schema(self) -> dict[str, object]:
        names = (*self.required, *self.optional)
        properties = {name: {"type": "integer" if name == "page" else "string"} for name in names}
        return {"type": "object", "properties": properties} | ({"required": [*self.required]} if self.required else {})


_ALWAYS = (
    Tool(
        "recall",
        "Get dropped context back exactly by a stub's ref, or find refs by text in this session.",
        optional=("ref", "text", "page"),
    ),
    Tool("wiki_search", "Search notes from earlier work on this project.", ("query",)),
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
    if policy.strip().lower() != "focus":
        return _ALWAYS
    from compact.policies.focus_spans import COMPLETE, LESSON_FIELDS, START

    return (
        *_ALWAYS,
        Tool(START, "Open a span of work before exploring or trying something.", ("goal",)),
        Tool(COMPLETE, "Close the span. Its steps leave your context; only these notes stay.", LESSON_FIELDS),
    )


def overhead_tokens(policy: str, notes_chars: int) -> int:
    """An estimate of what the tools, and notes of this length, add to every call."""
    described = (json.dumps([tool.name, tool.description, tool.schema]) for tool in tools_for(policy))
    chars = sum(len(text) + _FRAME_CHARS for text in described) + (notes_chars and notes_chars + _NOTES_FRAME_CHARS)
    return round(chars / CHARS_PER_TOKEN)
