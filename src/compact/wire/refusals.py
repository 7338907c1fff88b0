"""What a provider's error says is wrong. There are no common codes, so the wording decides."""

import re
from typing import Literal

Refusal = Literal["overflow", "thinking", "alternation", "other", "unexplained"]

STATUSES = (400, 413, 422, 500)
"""Local servers and gateways answer 500 when their chat template rejects the messages."""

PROXY_STATUSES = (*STATUSES, 403)
"""A gateway's filter answers 403. So does a bad key, and only the proxy can try the request uncut to tell which."""

_WORDINGS: dict[Refusal, str] = {
    "overflow": r"(prompt|input|request|messages?) (is |was )?too (long|large)|too many (\w+ )?tokens"
    r"|context[ _](length|window|size|limit)|maximum (prompt|model) length|exceeds the maximum number of tokens"
    r"|reduce the length|model token limit|prompt exceeds|tokens exceed the configured limit"
    r"|\brequest_too_large\b|decoded body exceeds|maximum allowed input length|exceeds the limit of \d"
    r"|input token count.*exceeds|range of input length|token limit exceeded",
    "thinking": r"bound to a different conversation|invalid `?signature`? in `?thinking|invalid_encrypted_content",
    "alternation": r"must alternate|successive user",
    "other": r"jinja|chat.template|raise_exception",
}
_NOT_THE_REQUEST = r"rate limit|too many requests|throttl|credit balance|quota|billing(?!-header)|usage limit|api key"


def refusal_in(status: int, error: str) -> Refusal | None:
    """None for an error that no other layout would cure."""
    if status == 413:
        return "overflow"
    if re.search(_NOT_THE_REQUEST, error, re.IGNORECASE):
        return None
    named = (kind for kind, wording in _WORDINGS.items() if re.search(wording, error, re.IGNORECASE))
    # An unexplained failure of the server, or inside a stream, is more often passing trouble. The client retries it.
    return next(named, "other" if status in range(400, 500) or "invalid_request" in error else None)
