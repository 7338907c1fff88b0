"""Which assistant sent a request, by its headers."""

import re
from collections.abc import Mapping

from compact.assistants import adapters
from compact.assistants.base import Caller
from compact.history.refs import digest

_PLAIN_ID = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)


def caller_of(headers: Mapping[str, str]) -> Caller:
    def header(name: str) -> str:
        return headers.get(name, "").strip()

    def id_in(name: str) -> str:
        value = header(name)
        return value if not value or _PLAIN_ID.fullmatch(value) else digest(value)

    return next(filter(None, (adapter.caller(header, id_in) for adapter in adapters())), Caller())
