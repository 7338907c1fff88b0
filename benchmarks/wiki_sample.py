"""Builds the wikis of a corpus with no model, counts their findings, and draws a sample for labelling.

    python benchmarks/wiki_sample.py SCRATCH [--corpus ../shared/corpus] [--size 100] [--seed 1]

SCRATCH must be new or empty. It gets sample.jsonl, and the wikis under compact/wikis. To search them:

    COMPACT_HOME=SCRATCH/compact HOME=SCRATCH/home compact search --all "words"
"""

import argparse
import os
import random
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import msgspec

from compact.errors import CompactError
from compact.learning.sessions import learn_all
from compact.sessions.intake import catch_up
from compact.sessions.lookup import source_at
from compact.wiki.places import all_wikis
from compact.wiki.store import Wiki
from compact.workspace import open_workspace

LONG_CALLS, LONG_PROMPT_TOKENS = 100, 100_000


def transcripts(corpus):
    for file in sorted(corpus.rglob("*.json*")):
        with suppress(CompactError):
            yield source_at(file)


def is_long(workspace, session):
    calls = workspace.ledger.sessions.calls(session)
    is_large = any(call.usage.prompt_tokens >= LONG_PROMPT_TOKENS for call in calls)
    return not session.parent_id and len(calls) >= LONG_CALLS and is_large


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--corpus", type=Path, default=Path(__file__).resolve().parents[2] / "shared/corpus")
    parser.add_argument("--size", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    scratch = options.scratch.absolute()
    if not options.corpus.is_dir():
        parser.error(f"there is no corpus in {options.corpus}")
    if scratch.exists() and any(scratch.iterdir()):
        parser.error(f"{scratch} is not empty")
    (scratch / "home").mkdir(parents=True)
    path = os.environ["PATH"]
    os.environ.clear()
    os.environ.update(PATH=path, HOME=str(scratch / "home"), COMPACT_HOME=str(scratch / "compact"))

    with open_workspace() as workspace:
        catch_up(workspace, list(transcripts(options.corpus.absolute())))
        sessions = {row.session.id: row.session for row in workspace.ledger.sessions.all()}
        started = time.perf_counter()
        learn_all(workspace, sessions.values())
        seconds = time.perf_counter() - started
        long_ids = {session.id for session in sessions.values() if is_long(workspace, session)}

    found = sorted(((folder, page) for folder in all_wikis() for page in Wiki(folder).pages()), key=lambda p: p[1].id)
    print(f"{len(found)} findings in {len(all_wikis())} wikis, from {len(sessions)} sessions, in {seconds:.1f} s")
    for field in ("label", "evidence", "status"):
        counts = Counter(getattr(page, field) for _, page in found)
        print(f"  by {field}: {', '.join(f'{name} {count}' for name, count in counts.most_common())}")
    for what, pages in (("findings", found), ("more than commands", [p for p in found if p[1].label != "command"])):
        yielding = long_ids & {source.session for _, page in pages for source in page.sources}
        print(f"Long sessions with {what}: {len(yielding)} of {len(long_ids)}")

    sample = random.Random(options.seed).sample(found, min(options.size, len(found)))
    with (scratch / "sample.jsonl").open("wb") as file:
        for folder, page in sample:
            paths = [sessions[source.session].path for source in page.sources]
            row = msgspec.to_builtins(page) | {"path": str(folder / page.path), "transcripts": paths}
            file.write(msgspec.json.encode(row) + b"\n")
    print(f"Wrote {len(sample)} findings to {scratch / 'sample.jsonl'}")


if __name__ == "__main__":
    main()
