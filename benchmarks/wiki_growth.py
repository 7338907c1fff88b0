"""Times learning and searching as a project's sessions grow in number, and reading one as it grows in length.

    python benchmarks/wiki_growth.py [many] [long] [--sessions 500 2000 5000] [--keep DIR]

The sessions are made up: three turns each, with prose whose words are as unevenly frequent as in real text.
"""

import argparse
import itertools
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.rigs.transcripts import Transcript, tool_use

RANDOM = random.Random(1)
WORDS = ["".join(RANDOM.choices("bdfgklmnprst", k=3)) + "".join(RANDOM.choices("aeioun", k=3)) for _ in range(20_000)]
SHARES = list(itertools.accumulate(1 / (rank + 10) for rank in range(len(WORDS))))


def prose(count):
    return " ".join(RANDOM.choices(WORDS, cum_weights=SHARES, k=count))


def turn(transcript, number):
    name = f"src/part{number % 40}/{prose(1)}.py"
    transcript.user(f"Fix {prose(12)}.")
    edit = tool_use("Edit", file_path=f"{transcript.cwd}/{name}", old_string=prose(3), new_string=prose(3))
    for call, output in ((edit, "ok"), (tool_use("Bash", command="make test"), "3 passed")):
        transcript.assistant(f"Next {prose(20)}.", call)
        transcript.result(call, output)
    cause = f"The root cause was that `{name}` {prose(15)}. Fixed it by {prose(5)}.\n\n" * (number % 6 == 0)
    transcript.assistant(f"{cause}Now {prose(150)}.")


def seconds(*arguments, cwd):
    """On the clock, and of processor time."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run([sys.executable, "-m", "compact", *arguments], cwd=cwd, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - started, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def enter(home):
    (project := home / "project").mkdir(parents=True)
    path = os.environ["PATH"]
    os.environ.clear()
    os.environ.update(PATH=path, HOME=str(home), COMPACT_HOME=str(home / "compact"), LANG="C.UTF-8")
    return project


def many(scratch, count):
    project = enter(scratch / f"many-{count}")
    for number in range(count):
        transcript = Transcript(cwd=project, at=1_700_000_000 + number * 600)
        for part in range(3):
            turn(transcript, number * 3 + part)
    print(
        "{:,} sessions: learned in {:.1f} s ({:.1f} s of processor time)".format(
            count, *seconds("watch", "--once", cwd=project)
        )
    )
    searches = [seconds("search", prose(length), cwd=project) for length in (1, 2, 3, 5, 8, 8, 12)]
    clock, processor = (1_000 * statistics.median(times) for times in zip(*searches, strict=True))
    print(f"  a search, as a command: median {clock:.0f} ms ({processor:.0f} ms of processor time)", flush=True)


def long(scratch, turns):
    project = enter(scratch / f"long-{turns}")
    transcript = Transcript(cwd=project, at=1_700_000_000)
    for number in range(turns):
        turn(transcript, number)
        if number % 10 == 9:
            transcript.compact_natively(prose(100))
    learning, epochs = (seconds(*command, cwd=project)[1] for command in (("watch", "--once"), ("epochs", "last")))
    print(f"{turns * 3:,} steps: learned in {learning:.1f} s of processor time, epochs in {epochs:.1f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["many", "long"])
    parser.add_argument("--sessions", type=int, nargs="+", default=[500, 2_000, 5_000])
    parser.add_argument("--keep", type=Path, help="A new folder in which to leave what is made.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        for count in options.sessions if "many" in options.parts else ():
            many(options.keep or Path(name), count)
        for turns in (500, 2_000) if "long" in options.parts else ():
            long(options.keep or Path(name), turns)


if __name__ == "__main__":
    main()
