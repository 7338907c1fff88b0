"""Compares the ledger's saving for a pause kept warm with the difference in a loopback provider's bills.

    python benchmarks/keep_warm.py

The real Claude Code waits six minutes for a command, once with keep-warm and once without, side by side.
"""

import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from compact.cutting.keep_warm import PROMPT
from tests.rigs.anthropic import Provider, text, tool
from tests.rigs.claude import Claude

PAUSE_SECONDS = 360


def bills(home: Path, calls: int) -> tuple[float, dict]:
    with Provider() as provider:
        claude = Claude(provider, home, COMPACT_HOME=str(home / "compact"), COMPACT_POLICY="none")
        (home / "compact").mkdir()
        (home / "compact/config.toml").write_text(f"[keep_warm]\ncalls = {calls}")
        claude.compact("install", "claude")
        command = f"end=$((SECONDS + {PAUSE_SECONDS})); while [ $SECONDS -lt $end ]; do sleep 1; done"
        provider.play([text("Hello.")], [tool("Bash", command=command, timeout=600_000)], [text("Done.")])
        provider.answer = lambda request: [text("OK")] if PROMPT in request.text else provider.scripted(request)
        with claude.streaming() as client:
            client.ask("Read this first. " + "The parser has many parts. " * 4_000)
            client.ask("Now build it.")
            client.process.stdin.close()
        return provider.bill_usd, json.loads(claude.compact("report", "--json").stdout)["totals"]


if __name__ == "__main__":
    os.environ.pop("COMPACT_HOME", None)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, ThreadPoolExecutor() as pool:
        (cold_usd, _), (warm_usd, totals) = pool.map(bills, (Path(folder, "off"), Path(folder, "on")), (0, 4))
    print(f"Bills: ${cold_usd:.4f} without, ${warm_usd:.4f} with {totals['keep_warm_calls']} keep-warm call(s)")
    print(f"Saving: ${cold_usd - warm_usd:.4f} billed, ${totals['keep_warm_saving_usd']:.4f} in the ledger")
