"""A hook has nobody to tell, so its failures go to the log, where `compact doctor` finds them."""

import sys
import time
import traceback
from contextlib import suppress

from compact.errors import CompactError
from compact.files import owner_only, private_dir
from compact.locations import log_file


def record(what: str, error: BaseException) -> None:
    expected = isinstance(error, CompactError | OSError)
    reason = str(error) if expected else "".join(traceback.format_exception(error)).strip()
    with suppress(OSError):
        print(f"compact {what}: {str(error) or type(error).__name__}", file=sys.stderr)
    with suppress(OSError):
        private_dir(log_file().parent)
        with open(log_file(), "a", encoding="utf-8", errors="replace", opener=owner_only) as log:
            log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {what} failed: {reason}\n")
