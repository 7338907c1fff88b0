"""Files and lines far larger than any real one. Memory is measured in a process of its own."""

import json
import os
import subprocess
import sys

import pytest

from compact.assistants.jsonl import MAX_LINE_BYTES
from tests.rigs.program import COMMAND
from tests.rigs.transcripts import Transcript, long_session, tool_use

pytestmark = pytest.mark.slow
MB = 2**20
_MEASURE = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:]).returncode
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(status)
"""


def run_within(limit_bytes, *arguments):
    command = [sys.executable, "-c", _MEASURE, *COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    output, _, peak_bytes = done.stdout.rstrip().rpartition("\n")
    print(*arguments, f"took {int(peak_bytes) // MB} MB")
    assert int(peak_bytes) < limit_bytes
    return output


def totals(limit_bytes):
    return json.loads(run_within(limit_bytes, "report", "--json"))["totals"]


def test_700_mb_of_records_with_no_call_are_streamed():
    long_session(2)
    idle = Transcript()
    idle.user("Wait.")
    megabyte = (json.dumps({"type": "progress", "data": {"output": "x" * 4_000}}).encode() + b"\n") * 260
    try:
        for _ in range(700):
            idle.write(megabyte)
        assert totals(150 * MB)["calls"] == 3
        run_within(150 * MB, "watch", "--once")
        run_within(150 * MB, "epochs", idle.id)
    finally:
        idle.path.unlink()


def test_700_mb_with_no_newline_are_passed_over_and_what_follows_is_read():
    transcript = long_session(2)
    os.truncate(transcript.path, 700 * MB)
    assert totals(4 * MAX_LINE_BYTES)["calls"] == 3

    transcript.write(b"\n")
    transcript.assistant("More.")
    found = totals(4 * MAX_LINE_BYTES)
    assert (found["calls"], found["skipped_lines"]) == (4, 1)
    run_within(4 * MAX_LINE_BYTES, "watch", "--once")


@pytest.mark.parametrize("place", ["result", "answer", "command"])
def test_every_command_copes_with_a_50_mb_line(place):
    bulk = "error: the value of x.y is not what src/a.py wants\n" * MB + "the needle"
    transcript = Transcript()
    transcript.user("Never edit the vendor folder.")
    call = tool_use("Bash", command=bulk if place == "command" else "make test")
    transcript.assistant(bulk if place == "answer" else "Testing.", call)
    transcript.result(call, bulk if place == "result" else "ok", is_error=True)
    transcript.user("Go on.")
    transcript.work(20)
    transcript.assistant("Done.")
    size, limit_bytes = transcript.path.stat().st_size, 400 * MB

    assert totals(limit_bytes)["calls"] == 22
    run_within(limit_bytes, "simulate", "last", "--policy", "auto", "--policy", "summary")
    assert json.loads(run_within(limit_bytes, "apply", "last", "--force", "--json"))["applied"]
    assert transcript.path.stat().st_size < size + MB
    assert "waiting" in run_within(limit_bytes, "epochs", "last")
    assert "the needle" in run_within(limit_bytes, "recall", "--grep", "needle", "last")
    run_within(limit_bytes, "watch", "--once")
    assert "vendor folder" in run_within(limit_bytes, "search", "vendor", "--all")
