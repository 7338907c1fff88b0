"""`compact demo`."""

import signal
import sys

import click

from compact.cli.options import json_option
from compact.cli.output import tell
from compact.system import stdin_is_terminal


@click.command()
@click.option("--plain", is_flag=True, help="Print a line for each event, and end. The default without a terminal.")
@json_option
def demo(plain: bool, as_json: bool) -> None:
    """Show `watch` on made-up sessions, in a scratch folder.

    A pretended assistant works, quits and resumes. The cuts, the figures and the wiki are made from its transcript
    as they would be from yours. Your own transcripts and state are not touched.

    \b
    Examples:
      compact demo
      compact demo --plain
    """
    from compact.demo import LABEL, scratch_home

    # Dying of a signal would leave the scratch folder behind.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with scratch_home():
            if plain or as_json or not (sys.stdout.isatty() and stdin_is_terminal()):
                tell(f"A demo: {LABEL}.")
                _print_events(as_json)
            else:
                _show_screen()
    finally:
        signal.signal(signal.SIGTERM, before)


def _show_screen() -> None:
    from compact.demo import Demo
    from compact.tui import run_screen

    with Demo().playing():
        run_screen({}, observe=False, is_demo=True)


def _print_events(as_json: bool) -> None:
    from compact.cli.event_lines import EventLines
    from compact.demo import Demo
    from compact.watch.watcher import Watcher

    demo = Demo(step_seconds=0.2)
    watcher = Watcher(EventLines({}, False, as_json).show)
    with demo.playing(rounds=1, then=watcher.stop):
        watcher.run()
