"""`compact report --json` beside `ccusage session --json --offline`, on an inflated Claude Code projects folder.

    python benchmarks/report.py [--megabytes 500 5000] [--rounds 5] [--shared ../shared]

The peer's native binary is installed into .clients/ on the first run. The programs take turns, with the files in the
page cache; times are medians. Memory is sampled in a run of its own, as the peak sum over a program's processes of
their proportional share (of their resident size where the system gives no share).
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

CHECKOUT = Path(__file__).resolve().parents[1]
PEER, PEER_FOLDER = "ccusage@20.0.24", CHECKOUT / ".clients" / "ccusage"
OURS = [str(Path(sys.executable).with_name("compact")), "report", "--json"]


def peer_command():
    if not PEER_FOLDER.exists():
        subprocess.run(["npm", "install", "--prefix", PEER_FOLDER, "--no-package-lock", PEER], check=True)
    binary = next(PEER_FOLDER.glob("node_modules/@ccusage/*/bin/ccusage"))
    binary.chmod(0o755)
    return [str(binary), "session", "--json", "--offline"]


def timed(command, env):
    started = time.perf_counter()
    output = subprocess.run(command, env=env, check=True, capture_output=True).stdout
    return time.perf_counter() - started, json.loads(output)["totals"]


def peak_megabytes(command, env):
    process, peak = psutil.Popen(command, env=env, stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            sizes = [each.memory_full_info() for each in (process, *process.children(recursive=True))]
            peak = max(peak, sum(getattr(size, "pss", size.rss) for size in sizes))
        time.sleep(0.01)
    return peak / 1e6


def measure(scratch, shared, megabytes, rounds):
    inflate = [sys.executable, shared / "tools/inflate.py", shared / "corpus/claude/projects"]
    made = subprocess.check_output([*inflate, scratch / "claude/projects", str(megabytes)], text=True).strip()
    state, peer = scratch / "state", peer_command()
    env = {"HOME": str(scratch), "COMPACT_HOME": str(state), "CLAUDE_CONFIG_DIR": str(scratch / "claude")}
    times = []
    for _ in range(rounds):
        shutil.rmtree(state, ignore_errors=True)
        (peers, theirs), (first, ours) = timed(peer, env), timed(OURS, env)
        # The first report leaves a process behind that writes the ledger. The second waits for that.
        (next_one, same), (again, _) = timed(OURS, env), timed(OURS, env)
        assert same == ours
        # The peer's totals are a little lower on this data; both must have read it all.
        assert 0.99 < theirs["cacheReadTokens"] / ours["cache_read_tokens"] < 1.01, (ours, theirs)
        times.append((peers, first, next_one, again))
    peers, first, next_one, again = map(median, zip(*times, strict=True))
    shutil.rmtree(state)
    print(made)
    print(f"  ccusage       {peers:6.2f} s          {peak_megabytes(peer, env):5.0f} MB")
    print(f"  first report  {first:6.2f} s  {first / peers:.2f}x   {peak_megabytes(OURS, env):5.0f} MB")
    print(f"  one right after {next_one:4.2f} s  {next_one / peers:.2f}x")
    timed(OURS, env)
    print(f"  again         {again:6.2f} s  {again / peers:.2f}x   {peak_megabytes(OURS, env):5.0f} MB")
    return first


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[500, 5000])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--shared", type=Path, default=CHECKOUT.parent / "shared")
    options = parser.parse_args()
    firsts = []
    for megabytes in options.megabytes:
        with tempfile.TemporaryDirectory() as scratch:
            firsts.append(measure(Path(scratch), options.shared, megabytes, options.rounds))
    if len(firsts) > 1:
        print(f"The largest took {firsts[-1] / firsts[0]:.1f} times as long as the smallest.")


if __name__ == "__main__":
    main()
