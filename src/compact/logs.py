"""Warnings go to whoever is watching, and to a log that stays small."""

import logging
from collections.abc import Callable
from contextlib import suppress

from compact.files import owner_only, private_dir
from compact.locations import log_file

MAX_LOG_BYTES = 2 * 2**20


def write_log(text: str) -> None:
    """Never fails: there may be nobody to tell."""
    import time

    path = log_file()
    with suppress(OSError):
        private_dir(path.parent)
        with open(path, "a", encoding="utf-8", errors="replace", opener=owner_only) as log:
            log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}\n")
            is_full = log.tell() > MAX_LOG_BYTES
        if is_full:
            path.replace(path.with_suffix(".old.log"))


class _Warnings(logging.Handler):
    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self._show = show
        self._last = ""

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message != self._last:
            self._last = message
            write_log(self.format(record))
            # Standard error may be a file on the very disk that is full.
            with suppress(OSError):
                self._show(f"{message} Details: {log_file()}" if record.exc_info else message)


def show_warnings(show: Callable[[str], None]) -> None:
    """From now on each warning is logged and passed to `show`, without its traceback."""
    logger = logging.getLogger("compact")
    logger.handlers, logger.propagate = [_Warnings(show)], False
