"""What the fixed prompt holds, from the records that the client writes at a session's start."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from compact.history.notices import BRIEF_OPENING
from compact.history.prompts import PromptPart

_FIRST_RECORDS = 60
_OUR_SERVERS = ("plugin_compact_compact", "compact")
_LISTED = re.compile(r"^- ([\w.:-]+)(?::|$).*?(?=^- [\w.:-]+(?::|$)|\Z)", re.MULTILINE | re.DOTALL)
_NEEDED_TOOLS = ("Bash", "Read", "Edit", "Write", "Glob", "Grep", "ToolSearch", "Skill")


def prompt_parts(path: Path) -> list[PromptPart]:
    """Older clients record few of them, or none."""
    found: dict[tuple[str, str], list[PromptPart]] = {}
    with path.open("rb") as file:
        for line in filter(lambda line: b'"attachment"' in line, islice(file, _FIRST_RECORDS)):
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                attached = json.loads(line)["attachment"]
                # The later of two snapshots has the tools too.
                found[attached["type"], attached.get("hookName", "")] = list(_parts(attached))
    return [part for parts in found.values() for part in parts]


def _parts(attached: dict[str, Any]) -> Iterator[PromptPart]:
    match attached["type"]:
        case "prompt_snapshot":
            yield PromptPart("system prompt", "", sum(map(len, attached["systemPrompt"])))
            yield from (_tool(tool["name"], len(json.dumps(tool))) for tool in attached.get("tools", ()))
        case "deferred_tools_delta":
            yield from map(_tool, attached["addedNames"], map(len, attached["addedLines"]))
        case "mcp_instructions_delta":
            names = (re.sub(r"[^\w-]", "_", name) for name in attached["addedNames"])
            yield from map(_server, names, map(len, attached["addedBlocks"]))
        case "skill_listing":
            for listed in _LISTED.finditer(attached["content"]):
                name = listed[1].rstrip(":")
                removal = f'Add "{name}": "user-invocable-only" to skillOverrides in settings.json.'
                if ":" in name:
                    removal = "Turn its plugin off under /plugin."
                sign = rf"^Skill .*{re.escape(name)}\b|/{re.escape(name)}\b"
                yield PromptPart(
                    "compact" if name.startswith("compact:") else "skill", name, len(listed[0]), sign, removal
                )
        case "agent_listing_delta":
            for name, line in zip(attached["addedTypes"], attached["addedLines"], strict=False):
                removal = f'Add "Agent({name})" to permissions.deny in settings.json.'
                yield PromptPart("agent", name, len(line), rf"^(Agent|Task) .*{re.escape(name)}", removal)
        case "instructions":
            yield from (PromptPart("memory file", file["path"], len(file["content"])) for file in attached["files"])
        case "hook_additional_context" | "session_context":
            text = json.dumps(attached.get("content") or attached.get("context") or "")
            yield PromptPart("compact" if BRIEF_OPENING in text else "hook", attached.get("hookName", ""), len(text))


def _tool(name: str, chars: int) -> PromptPart:
    if name.startswith("mcp__"):
        return _server(name.split("__")[1], chars)
    sign = "" if name in _NEEDED_TOOLS else rf"^{re.escape(name)} "
    return PromptPart("tool", name, chars, sign, f'Add "{name}" to permissions.deny in settings.json.')


def _server(name: str, chars: int) -> PromptPart:
    if name in _OUR_SERVERS:
        return PromptPart("compact", "tools", chars)
    return PromptPart("MCP server", name, chars, rf"^mcp__{re.escape(name)}__", "Turn it off under /mcp.")
