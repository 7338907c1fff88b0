"""Codex may store more of a tool's output than it sends.

It shortens the output each time it replays the record, but takes a checkpoint's items as they are.
"""

from compact.wire.bodies import Item

_USUAL_LIMIT_TOKENS = 12_000
_BYTES_PER_TOKEN = 4


def as_sent(item: Item, limit_tokens: int | None) -> Item:
    output, remaining = item.get("output"), limit_tokens or _USUAL_LIMIT_TOKENS
    if isinstance(output, str):
        return item | {"output": _without_middle(output, remaining)}
    if not isinstance(output, list):
        return item
    parts, omitted = [], 0
    for part in output:
        if not (isinstance(part, dict) and isinstance(text := part.get("text"), str)):
            parts.append(part)
        elif not text:
            continue
        elif remaining > 0:
            parts.append(part | {"text": _without_middle(text, remaining)})
            remaining -= _tokens(len(text.encode()))
        else:
            omitted += 1
    notice = [{"type": "input_text", "text": f"[omitted {omitted} text items ...]"}] if omitted else []
    return item | {"output": parts + notice}


def _without_middle(text: str, limit_tokens: int) -> str:
    data, half = text.encode(), limit_tokens * _BYTES_PER_TOKEN // 2
    if len(data) <= 2 * half:
        return text
    start, end = data[:half].decode(errors="ignore"), data[-half:].decode(errors="ignore")
    return f"{start}…{_tokens(len(data) - 2 * half)} tokens truncated…{end}"


def _tokens(size_bytes: int) -> int:
    return -(-size_bytes // _BYTES_PER_TOKEN)
