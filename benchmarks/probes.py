"""Writes the files for a blind check of what `auto`'s cuts let a model understand.

    python benchmarks/probes.py OUT [--shared ../shared] [--probes FILE]

Each moment in the probes' file is a transcript cut off where the assistant compacted it, with questions and answers.
OUT/read/N.txt gets the context after a forced cut there, and the questions. Have a model answer them from that file
alone, and another grade the answers by OUT/key.json.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path
from statistics import mean

from compact.assistants import adapter_named
from compact.sessions.lookup import session_in, source_at


def step_texts(step):
    yield f"assistant: {step.text}"
    for call in step.calls:
        yield f"call {call.name}: {json.dumps(call.input, ensure_ascii=False)}"
        yield f"result: {call.result.text if call.result else ''}"
    yield from (f"{message.origin}: {message.text}" for message in step.after)


def cut_context(path):
    """The first request, the blocks and the tail, and the size of the blocks."""
    command = [sys.executable, "-m", "compact", "apply", path, "--policy", "auto", "--force", "--dry-run", "--json"]
    cut = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["cut"]
    session = session_in(source_at(path))
    history = adapter_named(session.assistant).read(session)
    tail = history.steps[history.positions.get(cut["first_kept_call"], len(history.steps)) :]
    request = [f"user: {history.first_request.text}"] if history.first_request else []
    texts = [*request, *cut["blocks"], *(text for step in tail for text in step_texts(step))]
    return "\n\n".join(texts), sum(map(len, cut["blocks"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--shared", type=Path, default=Path(__file__).resolve().parents[2] / "shared")
    parser.add_argument("--probes", type=Path, help="default: cases/probes.json in the shared folder")
    options = parser.parse_args()
    if not (options.shared / "corpus").is_dir():
        parser.error(f"there is no corpus in {options.shared}")
    moments = json.loads((options.probes or options.shared / "cases/probes.json").read_bytes())
    (options.out / "read").mkdir(parents=True, exist_ok=True)
    key, sizes = {}, []
    for number, moment in enumerate(moments, 1):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ.clear()
            os.environ.update(PATH=os.defpath, HOME=scratch, COMPACT_HOME=f"{scratch}/compact")
            whole = options.shared / "corpus" / moment["file"]
            copy = Path(scratch, whole.name)
            with whole.open("rb") as lines:
                copy.write_bytes(b"".join(islice(lines, moment["lines"])))
            context, size = cut_context(copy)
        probes = {f"{number}.{place}": probe for place, probe in enumerate(moment["probes"], 1)}
        questions = "\n".join(f"{name} {probe['question']}" for name, probe in probes.items())
        (options.out / f"read/{number}.txt").write_text(f"{context}\n\n=== QUESTIONS ===\n{questions}\n", "utf-8")
        key |= {name: {"question": probe["question"], "answer": probe["answer"]} for name, probe in probes.items()}
        sizes.append(size)
    (options.out / "key.json").write_text(json.dumps(key, indent=1))
    print(f"{len(moments)} cuts, {len(key)} questions; blocks of {mean(sizes):,.0f} characters on average")


if __name__ == "__main__":
    main()
