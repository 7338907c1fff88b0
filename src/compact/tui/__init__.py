"""The screen. It displays what the watcher reports, and passes the user's choices back."""

import sys
from contextlib import suppress
from typing import Any

from compact.errors import CompactError

_PATIENCE_SECONDS = 1


def run_screen(flags: dict[str, Any], *, observe: bool, is_demo: bool = False) -> None:
    """Returns when the user quits, and leaves no thread or process behind."""
    from compact.tui.app import CompactApp

    app = CompactApp(flags, observe=observe, is_demo=is_demo)
    monitor = app.model.monitor
    try:
        failure = app.run()
    finally:
        monitor.stop()
        if not monitor.wait(_PATIENCE_SECONDS):
            with suppress(OSError):
                print("Finishing the work in hand…", file=sys.stderr)
            monitor.wait()
    if failure:
        raise CompactError(failure)
    if app.return_code:
        raise SystemExit(app.return_code)
