"""`compact hook A EVENT` and `compact statusline`: JSON in, an answer out, and exit code 0 whatever happens.

An assistant waits for these, so each handler imports only what it needs.
"""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

from compact.assistants import CLIENTS
from compact.errors import CompactError
from compact.files import private_dir
from compact.locations import heard_file

MAX_INPUT_BYTES = 64 * 2**20
PROTOCOL = 2
"""Of the plugins' calls. An installed plugin is a copy, so every earlier version is still answered in its own form."""

Payload = dict[str, Any]
Handler = Callable[[str, Payload], Payload | None]
"""Takes the assistant's name and what it sent. What it returns is printed as JSON."""


def main(argv: list[str]) -> int:
    """`argv` starts with "hook" or "statusline"."""
    if os.environ.get("COMPACT_NESTED"):
        return 0
    try:
        if answer := _answer(argv):
            with open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
                stdout.write(answer.encode(errors="replace") + b"\n")
    except (Exception, KeyboardInterrupt) as error:
        log_failure(" ".join(argv), error)
    return 0


def protocol_of(payload: Payload) -> int:
    """The first plugins named none, and neither does a client that runs a hook itself."""
    version = payload.get("protocol", 1)
    if not isinstance(version, int) or not 1 <= version <= PROTOCOL:
        raise CompactError(f"The plugin speaks protocol {version}, and this compact only up to {PROTOCOL}. Upgrade it.")
    return version


def log_failure(what: str, error: BaseException) -> None:
    """A hook has nobody to tell, so `compact doctor` reads this from the log."""
    import traceback

    from compact.logs import write_log

    is_expected = isinstance(error, CompactError | OSError)
    reason = str(error) if is_expected else f"{error!r}\n{''.join(traceback.format_exception(error))}"
    write_log(f"{what} failed: {reason}")
    with suppress(OSError):
        print(f"compact {what}: {error}", file=sys.stderr)


def _answer(argv: list[str]) -> str:
    if argv[0] == "statusline":
        from compact.hooks.statusline import status_line

        return status_line(_payload())
    assistant, event, *_ = (*argv[1:], "", "")
    if assistant not in CLIENTS:
        raise CompactError(f"Usage: compact hook ASSISTANT EVENT, where ASSISTANT is one of: {', '.join(CLIENTS)}.")
    events: dict[str, Handler] = import_module(f"compact.hooks.{assistant}").EVENTS
    # Assistants spell it SessionStart; we accept that for session-start.
    handler = next((events[name] for name in events if _plain(name) == _plain(event)), None)
    if handler is None:
        raise CompactError(f"There is no event {event!r} for {assistant}. There are: {', '.join(events)}.")
    payload = _payload()
    protocol_of(payload)
    with suppress(OSError):
        private_dir(heard_file(assistant).parent)
        heard_file(assistant).touch(0o600)
    answer = handler(assistant, payload)
    return "" if answer is None else json.dumps(answer)


def _plain(event: str) -> str:
    return event.lower().replace("-", "").replace("_", "")


def _payload() -> Payload:
    if sys.stdin.isatty():
        raise CompactError("An assistant runs this command and sends it JSON. To set that up: compact install --help")
    data = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise CompactError(f"The input is over {MAX_INPUT_BYTES // 2**20} MB.")
    try:
        payload = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise CompactError(f"The input is not JSON: {error}") from error
    if not isinstance(payload, dict):
        raise CompactError("The input is not a JSON object.")
    return payload
