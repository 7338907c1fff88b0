"""What each part of the fixed prompt costs, and whether it was ever used."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from compact.assistants import adapter_named
from compact.history.prompts import PartKind, PromptPart
from compact.history.steps import History
from compact.ledger.billing import rebilled
from compact.workspace import Workspace

_CHARS_PER_TOKEN = 4
"""Of prose. Tool results, which set the usual figure, are denser."""
_SIGN_CHARS = 500


class PartCost(Struct):
    assistant: str
    kind: PartKind
    name: str
    removal: str
    tokens: int = 0
    """In the newest session that had it."""
    sessions: int = 0
    cost_usd_per_week: float = 0
    was_used: bool | None = None
    """None if a transcript would not show it."""


def part_costs(workspace: Workspace, histories: Sequence[History], weeks: float) -> list[PartCost]:
    """The dearest first. Give the newest history first. A subagent's counts only for what it used."""
    costs: dict[tuple[str, str, str], PartCost] = {}
    signs: dict[tuple[str, str, str], str] = {}
    for history in histories:
        fixed_tokens = min((step.usage.prompt_tokens for step in history.steps if step.usage), default=0)
        if history.session.parent_id:
            continue
        parts: list[PromptPart] = []
        with suppress(OSError):
            parts = adapter_named(history.session.assistant).prompt_parts(history.session)
        known_chars = sum(part.chars for part in parts)
        parts.append(PromptPart("not recorded", "", max(fixed_tokens * _CHARS_PER_TOKEN - known_chars, 0)))
        whole_chars, usd = sum(part.chars for part in parts), _cost_usd(workspace, history, fixed_tokens)
        shares: Counter[tuple[str, str, str]] = Counter()
        for part in (part for part in parts if part.chars and fixed_tokens):
            key: tuple[str, str, str] = history.session.assistant, part.kind, part.name
            costs.setdefault(key, PartCost(key[0], part.kind, part.name, part.removal))
            shares[key] += part.chars
            signs[key] = part.sign
        for key, chars in shares.items():
            cost = costs[key]
            cost.tokens, cost.sessions = cost.tokens or round(fixed_tokens * chars / whole_chars), cost.sessions + 1
            cost.cost_usd_per_week += usd * chars / whole_chars / weeks
    uses = {history.session.assistant: "" for history in histories}
    for history in histories:
        uses[history.session.assistant] += _uses(history)
    for key, sign in signs.items():
        costs[key].was_used = bool(re.search(sign, uses[key[0]], re.MULTILINE)) if sign else None
    return sorted(costs.values(), key=lambda cost: -cost.cost_usd_per_week)


def _cost_usd(workspace: Workspace, history: History, fixed_tokens: int) -> float:
    """It comes first in each prompt, so it is the first to be read from the cache."""
    usd = 0.0
    for step in history.steps:
        if (usage := step.usage) and (
            price := workspace.prices.prices(step.model, step.provider, usage.prompt_tokens, step.at)
        ):
            usd += price.cost_usd(rebilled(replace(usage, output_tokens=0), fixed_tokens, usage.cache_read_tokens))
    return usd


def _uses(history: History) -> str:
    """A line for each call, and each request."""
    calls = (f"{call.name} {call.input!s:.{_SIGN_CHARS}}" for step in history.steps for call in step.calls)
    messages = (*history.opening, *(message for step in history.steps for message in step.after))
    return "\n".join([*calls, *(said.text[:_SIGN_CHARS] for said in messages if said.origin != "harness"), ""])
