"""What the fixed prompt holds, from a rollout's first records. Codex does not record its own tools."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from compact.history.notices import BRIEF_OPENING
from compact.history.prompts import PromptPart

_FIRST_RECORDS = 12
_SKILL = re.compile(r"^- ([\w.:-]+): .*SKILL\.md\)?$", re.MULTILINE)
_MEMORY = re.compile(r"# AGENTS\.md instructions(?: for (.*))?")


def prompt_parts(path: Path) -> list[PromptPart]:
    parts: list[PromptPart] = []
    with path.open("rb") as file:
        for line in islice(file, _FIRST_RECORDS):
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                parts += _parts(json.loads(line)["payload"])
    return list(dict.fromkeys(parts))


def _parts(payload: dict[str, Any]) -> Iterator[PromptPart]:
    if instructions := payload.get("base_instructions"):
        yield PromptPart("system prompt", "", len(instructions["text"]))
    for tool in payload.get("dynamic_tools") or ():
        yield PromptPart("tool", tool["name"], len(json.dumps(tool)))
    for text in (part.get("text", "") for part in payload.get("content") or ()):
        if memory := _MEMORY.match(text):
            yield PromptPart("memory file", f"{memory[1] or '.'}/AGENTS.md", len(text))
        elif payload.get("role") == "developer":
            for listed in _SKILL.finditer(text):
                name = re.escape(listed[1].rpartition(":")[2])
                removal = "Delete it, or turn it off under /skills."
                yield PromptPart("skill", listed[1], len(listed[0]), rf"{name}/SKILL\.md|\${name}\b", removal)
            yield PromptPart("compact" if BRIEF_OPENING in text else "system prompt", "", len(_SKILL.sub("", text)))
