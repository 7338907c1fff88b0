"""Other programs' error messages, made safe to store and show."""

import os
import re

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL|HEADERS", re.IGNORECASE)
_SECRET_SHAPE = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=Bearer )\S+|\bsk-[\w*.-]+")
_SHORTEST_SECRET_CHARS = 8
_MESSAGE_CHARS = 300


def safe_message(message: str, *secrets: str) -> str:
    """One short line without credentials. Servers and clients echo a key that they refuse."""
    from_environment = (
        value
        for name, value in os.environ.items()
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET_CHARS
    )
    for secret in sorted(filter(None, [*secrets, *from_environment]), key=len, reverse=True):
        message = message.replace(secret, "[hidden]")
    line = " ".join(_SECRET_SHAPE.sub("[hidden]", message).split())
    return "".join(filter(str.isprintable, line[:_MESSAGE_CHARS]))
