"""How fast and how light `compact watch` is: the real program, in a pseudo-terminal of 80 by 24.

    python benchmarks/screen.py [start] [latency] [idle] [memory] [--session-mb 100] [--sessions 3000]

The first frame is set beside that of an empty Textual app in the same run.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.rigs.terminal import Terminal
from tests.rigs.transcripts import Transcript, long_session

WATCH = ["-m", "compact", "watch", "--observe"]
EMPTY_APP = """
from textual import app, widgets
class Empty(app.App):
    def compose(self):
        yield from (widgets.Label("Sessions"), widgets.Footer())
Empty().run()
"""


def settle(terminal):
    """Waits until the simulations of a first start have ended."""
    terminal.pass_time(3)
    with suppress(psutil.Error):
        while any("compact.watch.subprocesses" in child.cmdline() for child in terminal.process.children()):
            terminal.pass_time(1)


def cpu_seconds(terminal):
    """Its ended children's too."""
    return sum(terminal.process.cpu_times()[:4])


def past_sessions(count):
    for number in range(count):
        transcript = Transcript(at=time.time() - 86_400 - 600 * number)
        transcript.user(f"Task {number}")
        transcript.work(3, chars=300)


def start(options):
    past_sessions(options.sessions)
    seconds = {"compact": [], "empty": []}
    for _ in range(5):
        for name, arguments in (("compact", WATCH), ("empty", ["-c", EMPTY_APP])):
            with Terminal(arguments) as terminal:
                seconds[name].append(terminal.wait_for("Sessions"))
    ours, empty = map(statistics.median, seconds.values())
    print(f"First frame: {ours:.2f} s, {ours / empty:.1f} times an empty Textual app's {empty:.2f} s")
    with Terminal(WATCH) as terminal:
        print(f"First session listed, of {options.sessions:,}: {terminal.wait_for('Task 0'):.2f} s")
        settle(terminal)
        keys = [(terminal.type("j"), terminal.wait_for(f"Task {n} claude"))[1] for n in range(1, 21)]
    print(f"Next session selected: median {1000 * statistics.median(keys):.0f} ms")


def latency(options):
    for megabytes in (1, options.session_mb):
        transcript = long_session(steps=1)
        while transcript.path.stat().st_size < megabytes * 1e6:
            transcript.work(20, chars=16_000)
            transcript.compact_natively("So far.")
        calls = transcript.path.read_bytes().count(b'"tool_use"') + 1
        with Terminal(WATCH) as terminal:
            terminal.wait_for(f"call {calls:,} ")
            settle(terminal)
            seconds, before = [], cpu_seconds(terminal)
            for call in range(calls + 1, calls + 31):
                transcript.assistant("More.")
                seconds.append(1000 * terminal.wait_for(f"call {call:,} "))
                terminal.pass_time(0.3)
            cpu_ms = 1000 * (cpu_seconds(terminal) - before) / len(seconds)
        transcript.path.unlink()
        print(
            f"A new line on screen, in a session of {megabytes} MB and {calls:,} calls: "
            f"median {statistics.median(seconds):.0f} ms, slowest of 30 {max(seconds):.0f} ms, CPU {cpu_ms:.0f} ms"
        )


def idle(options):
    past_sessions(options.sessions)
    long_session()
    with Terminal(WATCH) as terminal:
        terminal.wait_for(f"Sessions {options.sessions + 1:,} ")
        settle(terminal)
        before = cpu_seconds(terminal)
        terminal.pass_time(60)
        share = (cpu_seconds(terminal) - before) / 60
    print(f"Idle for a minute, with {options.sessions:,} sessions and the countdown running: {share:.2%} of a core")


def memory(options):
    """A step is three lines."""
    for sessions in (10, 1):
        transcripts, sizes = [long_session(steps=1, at=time.time() - 10**6) for _ in range(sessions)], []
        with Terminal(WATCH) as terminal:
            terminal.wait_for("call 2 ")
            for transcript in transcripts * (10 // sessions):
                for _ in range(3_340 // 20):
                    transcript.work(20, chars=60)
                    terminal.pass_time(0.02)
                settle(terminal)
                sizes.append(f"{terminal.process.memory_info().rss / 1e6:.0f}")
        shutil.rmtree(os.environ["COMPACT_HOME"])
        shutil.rmtree(transcripts[0].path.parent)
        print(f"Memory after each 10,000 of 100,000 lines appended to {sessions} session(s): {', '.join(sizes)} MB")


def main():
    parts = {part.__name__: part for part in (start, latency, idle, memory)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--session-mb", type=int, default=100)
    parser.add_argument("--sessions", type=int, default=3_000)
    options = parser.parse_args()
    path = os.environ["PATH"]
    for name in options.parts or parts:
        with tempfile.TemporaryDirectory() as home:
            os.environ.clear()
            os.environ.update(PATH=path, HOME=home, COMPACT_HOME=f"{home}/state", TERM="xterm-256color", LANG="C.UTF-8")
            parts[name](options)


if __name__ == "__main__":
    main()
