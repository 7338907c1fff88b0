"""What a provider's error says is wrong. There are no common codes, so the wording decides."""

import re
from typing import Literal

Refusal = Literal["overflow", "thinking", "alternation", "shape"]

STATUSES = (400, 413, 422)

_WORDINGS: dict[Refusal, str] = {
    "overflow": r"(prompt|input|request|messages?) (is |was )?too (long|large)|too many (\w+ )?tokens"
    r"|context[ _](length|window|size|limit)|maximum (prompt|model) length|exceeds the maximum number of tokens"
    r"|reduce the length|model token limit|prompt exceeds|tokens exceed the configured limit",
    "thinking": r"bound to a different conversation|invalid `?signature`? in `?thinking|invalid_encrypted_content",
    "alternation": r"must alternate|successive user",
    "shape": r"messages[.\[]\d|input\[\d|\bitem\b|\brole\b|tool_(use|result|calls)|tool (call|output)"
    r"|reasoning_content|cache_control|prompt_cache_breakpoint",
}


def refusal_in(status: int, error: str) -> Refusal | None:
    """None for an error that no other layout would cure."""
    if status == 413:
        return "overflow"
    return next((kind for kind, wording in _WORDINGS.items() if re.search(wording, error, re.IGNORECASE)), None)
