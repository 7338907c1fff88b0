"""The program. Hooks and the status line run many times a minute, so they start without click."""

import atexit
import gc
import io
import sys


def main() -> int:
    # By default the collector runs every 700 objects, and takes a fifth of the time that imports do.
    gc.set_threshold(50_000)
    # Nor need it look at everything once more on the way out.
    atexit.register(gc.freeze)
    arguments = sys.argv[1:]
    if arguments[:1] in (["hook"], ["statusline"]) and "--help" not in arguments:
        from compact.hooks.entry import main as run_hook

        return run_hook(arguments)
    from compact.cli import program

    if isinstance(sys.stdout, io.TextIOWrapper):
        # A title may hold what the terminal's encoding cannot.
        sys.stdout.reconfigure(errors="replace")
    program(prog_name="compact")
    return 0


if __name__ == "__main__":
    sys.exit(main())
