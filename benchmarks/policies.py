"""The tables of docs/simulation.md: every policy on the long sessions of the published corpus.

    python benchmarks/policies.py [--shared ../shared]

A long session is a main thread of at least 100 calls whose prompt reaches 100,000 tokens. The first table comes from
the corpus's own judge, which shares no code with compact; the others from `compact simulate`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from statistics import median

from compact.assistants import adapter_named
from compact.sessions.intake import Source
from compact.sessions.lookup import session_in

COMMAND = [sys.executable, "-m", "compact", "simulate"]
FOOTING = ("answer", "asked", "plan", "skills", "notes", "reports")
PARTS = {
    "cache_reads": "Reads",
    "cache_writes": "Writes",
    "summary_input": "Summary input",
    "summary_output": "Summary output",
    "rereads": "Re-reads",
}
TRANSCRIPTS = {"claude": "claude/projects/*/*.jsonl", "codex": "codex/**/*.jsonl", "pi": "pi/**/*.jsonl"}


def long_sessions(corpus, assistant):
    adapter = adapter_named(assistant)
    for path in sorted(corpus.glob(TRANSCRIPTS[assistant])):
        if path.stat().st_size > 100_000 and not (session := session_in(Source(assistant, str(path)))).parent_id:
            prompts = [
                step.usage.prompt_tokens for step in adapter.read(session, every_branch=True).steps if step.usage
            ]
            if len(prompts) >= 100 and max(prompts) >= 100_000:
                yield str(path)


def print_table(title, headers, rows):
    print(f"\n{title}\n")
    for cells in (headers, ["---"] + ["---:"] * (len(headers) - 1), *rows):
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def simulated_row(total):
    name = f"`{total['policy']}`" + " (inferred)" * total["is_inferred"]
    saving, misses = f"{total['saving_percent']:z.1f}%", f"{total['misses_per_100_calls']:.1f}"
    cuts = f"{total['cuts_started']} / {total['cuts_consumed']}"
    peak = f"{total['peak_tokens'] / 1000:.0f}K"
    return name, saving, misses, total["dearer_sessions"], peak, cuts, total["blocking_summaries"]


def print_simulated(paths, assistant, route, env):
    output = subprocess.run([*COMMAND, *paths, "--route", route, "--json"], env=env, check=True, stdout=subprocess.PIPE)
    totals = json.loads(output.stdout)["policies"]
    first = totals[0]
    title = (
        f"{assistant}, {route} route: {first['sessions']} sessions, {first['calls']:,} calls; "
        f"${first['bill_usd']:.2f} for the {first['priced_sessions']} with known prices"
    )
    headers = ("Policy", "Saving", "Misses", "Dearer", "Peak", "Cuts started / consumed", "Waits")
    print_table(title, headers, map(simulated_row, totals))


def print_summarising(paths, assistant, env):
    """Through the proxy, with the parts of each bill."""
    command = [*COMMAND, *paths, "--route", "proxy", "--policy", "none,summary,async,pec,apec", "--json"]
    output = json.loads(subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout)
    rows = []
    for total in (*output["policies"], *output["other_baselines"]):
        overlap = "" if total["overlapped_share"] is None else f"{total['overlapped_share']:.0%}"
        parts = (f"${total['parts_usd'][part]:.1f}" for part in PARTS)
        rows.append((*simulated_row(total)[:3], total["cuts_consumed"], overlap, *parts))
    headers = ("Policy", "Saving", "Misses", "Cuts", "Overlap", *PARTS.values())
    print_table(f"{assistant}, proxy route", headers, rows)


def print_judged(shared, env):
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(shared / "tools"))
    judge, footing = import_module("judge"), import_module("footing")
    sessions, rows, kept_rows = list(judge.long_sessions(shared / "corpus")), [], []
    for options in (["auto"], ["cliff"], ["cliff", "--threshold", "100000"]):
        name, command, pairs = f"`{' '.join(options)}`", [*COMMAND, "--policy", *options], []
        for path, session in sessions:
            trace = subprocess.run([*command, path, "--trace"], env=env, check=True, stdout=subprocess.PIPE).stdout
            pairs.append((session, judge.from_trace(session, list(map(json.loads, trace.splitlines())))))
        score, each = judge.score(pairs), sorted(judge.score([pair])["wary"] for pair in pairs)
        spread = f"{each[0]:.0f}% to {each[-1]:.0f}%, median {median(each):.0f}%"
        rows.append((name, spread, f"{score['wary']}%", f"{score['saving']}%", score["misses"], score["cuts"]))
        kept = footing.score_command(shared / "corpus", command, env)
        kept_rows.append((name, *(kept.get(kind, "-") for kind in FOOTING), f"{kept['block_chars']:,}"))
    headers = ("Policy", "Wary saving by session", "In all", "Without the re-read", "Misses", "Cuts")
    print_table("The judge", headers, rows)
    print_table("The footing", ("Policy", *map(str.title, FOOTING), "Block, characters"), kept_rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shared", type=Path, default=Path(__file__).resolve().parents[2] / "shared")
    shared = parser.parse_args().shared
    if not (shared / "corpus").is_dir():
        parser.error(f"there is no corpus in {shared}")
    with tempfile.TemporaryDirectory() as scratch:
        env = {"PATH": os.environ["PATH"], "HOME": scratch, "COMPACT_HOME": f"{scratch}/compact"}
        os.environ.clear()
        os.environ.update(env)
        print_judged(shared, env)
        for assistant in TRANSCRIPTS:
            paths = list(long_sessions(shared / "corpus", assistant))
            for route in ("live", "boundary") if adapter_named(assistant).cuts_at_boundaries else ("live",):
                print_simulated(paths, assistant, route, env)
            print_summarising(paths, assistant, env)


if __name__ == "__main__":
    main()
