"""How long Claude Code waits for each hook and the status line, beside the start of a Python that does nothing.

    python benchmarks/hooks.py

Each figure is the median time of a whole process, taken in turn with the bare one. The history is made up: one
session with a context of 200K tokens, one of 100 MB, 300 small ones, and a wiki of 40 findings.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from compact.install import program
from compact.wiki.places import wiki_folder
from compact.wiki.store import Wiki
from tests.hooks.sessions import wait_for_workers
from tests.rigs.transcripts import Transcript

ROUNDS = 9
LIGHT_MS, CUT_MS = 80, 500


def timed(command, payload, **variables):
    """Its elapsed and processor time in milliseconds, and its output."""
    started, used = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    env = os.environ | variables
    done = subprocess.run(command, input=json.dumps(payload), text=True, capture_output=True, env=env)
    elapsed, now = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode == 0 and not done.stderr, done.stderr
    return elapsed * 1000, (now.ru_utime + now.ru_stime - used.ru_utime - used.ru_stime) * 1000, done.stdout


def session(project, steps, chars):
    transcript = Transcript(cwd=str(project))
    transcript.user("Check every part.")
    transcript.work(steps, chars)
    newest_row = json.loads(transcript.path.read_bytes().rsplit(b"\n", 2)[-2])["uuid"]
    where = {"session_id": transcript.id, "transcript_path": str(transcript.path), "cwd": str(project)}
    return where | {"newest_row": newest_row, "source": "startup", "window_tokens": 1_000_000}


def measure(name, arguments, payload, expected, target_ms, home, rounds=ROUNDS, **variables):
    runs = []
    for _ in range(1 + rounds):
        bare_ms = timed([sys.executable, "-c", "pass"], {})[0]
        elapsed_ms, cpu_ms, output = timed(program.command(*arguments), payload, **variables)
        assert expected in output, output[:500]
        runs.append((elapsed_ms, cpu_ms, bare_ms))
        wait_for_workers(home)
    elapsed_ms, cpu_ms, bare_ms = map(median, zip(*runs[1:], strict=True))
    target = f"{target_ms} ms" if target_ms else ""
    print(f"{name:<44}{elapsed_ms:>6.0f} ms{cpu_ms:>6.0f} ms{elapsed_ms / bare_ms:>7.1f}x{target:>10}")


def main(home):
    os.environ.clear()
    os.environ.update(HOME=str(home), COMPACT_HOME=str(home / "compact"), PATH=os.defpath + ":/usr/local/bin")
    (project := home / "project").mkdir()
    full, huge = session(project, 100, 6_200), session(project, 5_000, 20_000)
    for _ in range(300):
        session(project, 10, 1_000)
    wiki = Wiki(wiki_folder(project))
    for number in range(40):
        wiki.add(
            f"Part {number} keeps {os.urandom(6).hex()} in {os.urandom(6).hex()}.", "fact" if number % 10 else "rule"
        )
    subprocess.run(program.command("report"), check=True, stdout=subprocess.DEVNULL)

    print(f"{'':<44}{'elapsed':>9}{'cpu':>9}{'bare':>8}{'target':>10}")
    measure("statusline", ["statusline"], huge, "context", LIGHT_MS, home)
    measure("session-start, with the brief", ["hook", "claude", "session-start"], huge, "rules", LIGHT_MS, home)
    measure("notes (the brief, for the live route)", ["hook", "claude", "notes"], huge, "rules", LIGHT_MS, home)
    for policy in ("auto", "cliff"):
        asked = ["hook", "claude", "decide"], full | {"trigger": "manual"}
        measure(f"a cut of 200K tokens by {policy}", *asked, '"cut"', CUT_MS, home, COMPACT_POLICY=policy)
    measure("review at 200K tokens (in the background)", ["hook", "claude", "review"], full, "warm", None, home)
    measure("session-end", ["hook", "claude", "session-end"], huge, "", LIGHT_MS, home, 3, COMPACT_POLICY="none")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
