"""How long `compact simulate` takes for one policy as a session grows, and how long one cut of a full context takes.

    python benchmarks/simulate.py [--calls 500 1000 2000] [--policy auto ...]

The sessions are made up: an agent reads, searches, edits and tests, adding about 1,200 tokens with each call.
Times are the least CPU time of three runs of the whole command. The peer is `none`, which only reads and prices.
"""

import argparse
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from compact.assistants import adapter_named
from compact.history.context import context_of
from compact.history.situation import Situation
from compact.policies import POLICIES, policy_named

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.rigs.transcripts import Transcript, tool_use

ROUNDS = 3
FULL_CONTEXT_TOKENS = 200_000
WORDS = ["parse", "token", "value", "index", "result", "config", "buffer", "stream", "request", "cache", "node"]


def function(rng):
    names = ["_".join(rng.sample(WORDS, 3)) for _ in range(9)]
    return [f"def {names[0]}(state):", *(f"    {name} = state.{name}({rng.randrange(99)})" for name in names[1:]), ""]


def work(rng, number):
    """Four calls on one file, each with its result."""
    path, lines = f"/projects/app/module_{number}.py", [line for _ in range(18) for line in function(rng)]
    old = rng.choice([line for line in lines if line])
    yield tool_use("Read", file_path=path), "\n".join(f"{n}\t{line}" for n, line in enumerate(lines, 1))
    yield tool_use("Grep", pattern=old.split()[0]), "\n".join(f"{path}:{n}:{lines[n]}" for n in range(20))
    yield tool_use("Edit", file_path=path, old_string=old, new_string=f"{old}  # checked"), "Updated."
    yield tool_use("Bash", command=f"pytest tests/test_{number}.py"), f"tests/test_{number}.py .... passed\n" * 20


def session(folder, is_long_enough):
    rng, transcript, calls = random.Random(1), Transcript(at=1.79e9, folder=folder), 0
    while not is_long_enough(calls, transcript.prompt_tokens):
        if calls % 40 == 0:
            transcript.user(f"Go on with part {calls // 40}, and never skip the tests.")
        for call, result in work(rng, calls // 4):
            transcript.assistant("Next.", call)
            transcript.result(call, result)
        calls += 4
    return transcript


def cpu_seconds(path, policy, env):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "compact", "simulate", str(path), "--policy", policy, "--json"]
    subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def print_one_cut(folder):
    transcript = session(folder, lambda _, tokens: tokens >= FULL_CONTEXT_TOKENS)
    situation = Situation(context_of(adapter_named("claude").read(transcript.session)), forced=True)
    for policy in map(policy_named, ("auto", "cliff")):
        started = time.process_time()
        cut = policy.decide(situation, policy.settings_type())
        milliseconds = 1000 * (time.process_time() - started)
        print(f"one {policy.name} cut, {cut.tokens_before:,} to {cut.tokens_after:,} tokens: {milliseconds:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, nargs="+", default=[500, 1000, 2000])
    parser.add_argument("--policy", nargs="+", choices=list(POLICIES), default=list(POLICIES))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        env = {"PATH": os.environ["PATH"], "HOME": scratch, "COMPACT_HOME": f"{scratch}/compact"}
        print_one_cut(Path(scratch))
        paths = [session(Path(scratch), lambda calls, _, n=n: calls >= n).path for n in options.calls]
        print(f"\n{'calls':10}" + "".join(f"{calls:>20,}" for calls in options.calls))
        peer = None
        for policy in dict.fromkeys(["none", *options.policy]):
            times = [min(cpu_seconds(path, policy, env) for _ in range(ROUNDS)) for path in paths]
            peer = peer or times
            cells = (f"{ours:.2f} s ({ours / theirs:.1f}x)" for ours, theirs in zip(times, peer, strict=True))
            print(f"{policy:10}" + "".join(f"{cell:>20}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
