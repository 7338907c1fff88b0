"""Scripts and readings that the tests of the Claude Code plugin share."""

import json
import re
from datetime import datetime, timedelta
from itertools import pairwise

import psutil

from compact.files import replace_file
from compact.history.sessions import Session
from compact.locations import config_file
from compact.sessions.intake import catch_up
from compact.workspace import open_workspace
from tests.rigs.anthropic import bash, thinking, tool
from tests.rigs.program import wait_until

MARK = re.compile(r"\[compact cut ([0-9a-f]{12})\]")
CHARS_PER_LINE = 60


def ours(name, **arguments):
    return tool(f"mcp__plugin_compact_compact__{name}", **arguments)


def output_of(number, lines=100):
    return "\n".join(
        f"output {number} line {line} of module_{number}".ljust(CHARS_PER_LINE - 1, ".") for line in range(lines)
    )


def work(claude, numbers, lines=100):
    """For each number, a step that thinks and prints a file of its own."""
    for number in numbers:
        (claude.project / f"out{number}.txt").write_text(output_of(number, lines))
    return [[thinking(f"Now for part {number}."), bash(f"cat out{number}.txt")] for number in numbers]


def cut_id_in(request):
    return (MARK.findall(request.text) or [None])[-1]


def cut_positions(requests):
    """The index of each request that is the first to carry a cut. Every other must extend the one before."""
    positions = []
    for index, (earlier, later) in enumerate(pairwise(requests), 1):
        if cut_id_in(later) != cut_id_in(earlier):
            positions.append(index)
        else:
            assert later.extends(earlier), f"request {index} changed the prefix without a cut"
    return positions


def cuts_of(session_id):
    with open_workspace() as workspace:
        catch_up(workspace)
        return workspace.ledger.cuts.of(Session("claude", session_id, ""))


def age(transcript, seconds):
    """Makes a transcript look as if it had been written this long ago."""
    records = [json.loads(line) for line in transcript.read_bytes().splitlines()]
    for record in records:
        if "timestamp" in record:
            then = datetime.fromisoformat(record["timestamp"]) - timedelta(seconds=seconds)
            record["timestamp"] = then.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    transcript.write_text("".join(json.dumps(record) + "\n" for record in records))


def workers_under(folder):
    """Our detached workers for transcripts in this folder."""
    commands = (process.info["cmdline"] or [] for process in psutil.process_iter(["cmdline"]))
    return [words for words in commands if "compact.hooks.worker" in words and words[-1].startswith(str(folder))]


def wait_for_workers(folder):
    """One that waits for the cache to expire is ended."""
    wait_until(lambda: not workers_under(folder))
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        if "compact.hooks.worker" in words and "wait" in words and words[-2].startswith(str(folder)):
            process.kill()


def configure(toml):
    replace_file(config_file(), toml.encode())
