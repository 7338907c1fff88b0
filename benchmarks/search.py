"""How well and how fast the wiki is searched.

    python benchmarks/search.py [quality] [speed] [--set ../shared/search-set] [--pages 10000]

Quality is nDCG@10 on CapRetrieval with each caption a page, beside FTS5 as it comes. Speed is on made-up findings in
English and Chinese, in a project's own wiki, beside grep.
"""

import argparse
import json
import math
import os
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from compact.wiki import writer
from compact.wiki.findings import LABELS, Finding, Source
from compact.wiki.places import wiki_folder
from compact.wiki.store import Wiki


def ndcg(ranked, gains):
    def discounted(scores):
        return sum(score / math.log2(rank + 2) for rank, score in enumerate(scores[:10]))

    return discounted([gains.get(name, 0) for name in ranked]) / discounted(sorted(gains.values(), reverse=True))


def quality(scratch, search_set, language):
    captions, queries = (
        [json.loads(line) for line in (search_set / f"{language}-{part}.jsonl").read_bytes().splitlines()]
        for part in ("candidates", "queries")
    )
    (folder := scratch / language).mkdir()
    plain = sqlite3.connect(":memory:")
    plain.execute("CREATE VIRTUAL TABLE plain USING fts5(id UNINDEXED, text, tokenize = 'porter unicode61')")
    for caption in captions:
        (folder / f"{caption['id']}.md").write_text(caption["text"], "utf-8")
        plain.execute("INSERT INTO plain VALUES (:id, :text)", caption)
    wiki, ours, theirs = Wiki(folder), [], []
    for query in queries:
        if gains := {positive["id"]: positive["score"] for positive in query["positives"]}:
            ours.append(ndcg([hit.page.path.removesuffix(".md") for hit in wiki.search(query["query"])], gains))
            words = " OR ".join(f'"{word}"' for word in query["query"].replace('"', " ").split())
            rows = plain.execute("SELECT id FROM plain WHERE plain MATCH ? ORDER BY rank LIMIT 10", (words,))
            theirs.append(ndcg([name for (name,) in rows], gains))
    scores = [100 * statistics.mean(figures) for figures in (ours, theirs)]
    print(f"{language}: nDCG@10 {scores[0]:.1f}, plain FTS5 {scores[1]:.1f} ({len(ours)} queries)")


class Language:
    """Words drawn with Zipf's frequencies, so that the commonest are on nearly every page."""

    def __init__(self, words, space, generator):
        self.words, self.space, self.generator = words, space, generator
        self.weights = [1 / rank for rank in range(1, len(words) + 1)]

    def text(self, length):
        return self.space.join(self.generator.choices(self.words, self.weights, k=length))


def languages():
    generator = random.Random(1)
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
    english = ["".join(generator.choices(syllables, k=generator.randint(2, 4))) for _ in range(5_000)]
    chinese = ["".join(chr(0x4E00 + generator.randrange(2_500)) for _ in range(2)) for _ in range(5_000)]
    return Language(english, " ", generator), Language(chinese, "", generator)


def milliseconds(action):
    started = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - started)


def report(what, timings):
    print(f"{what}: median {statistics.median(timings):.0f} ms, slowest {max(timings):.0f} ms")
    return statistics.median(timings)


def speed(scratch, count):
    (project := scratch / "project").mkdir()
    folder, both = wiki_folder(project), languages()
    (folder / "findings").mkdir(parents=True)
    for number in range(count):
        language = both[number % 3 == 0]
        source = Source(evidence="observed", date="2026-01-01T00:00:00Z", session="s", step=1, quote=language.text(12))
        parts = {"title": language.text(8), "statement": language.text(50), "terms": (f"src/part_{number}.py",)}
        finding = Finding(label=LABELS[number % len(LABELS)], source=source, **parts)
        (folder / writer.finding_path(finding)).write_text(writer.new_page(finding), "utf-8")
    wiki = Wiki(folder)
    print(f"{count:,} pages, indexed for the first time in {milliseconds(wiki.refresh) / 1000:.1f} s")

    queries = [language.text(length) for language in both for length in (1, 2, 3, 4, 5)]
    typed = [query[:end] for query in queries for end in range(1, len(query) + 1)]
    timings = [milliseconds(lambda text=text: wiki.search(text, limit=20, typing=True)) for text in typed]
    report(f"In process, at each of {len(typed)} keys", timings)
    print(f"  95 in 100 under {statistics.quantiles(timings, n=20)[-1]:.0f} ms")

    def run(*command):
        return milliseconds(lambda: subprocess.run(command, cwd=project, check=True, capture_output=True))

    search = (sys.executable, "-m", "compact", "search")
    run(*search, queries[0])
    ours = report("As a command", [run(*search, query) for query in queries])
    report("As a command, with --wiki", [run(*search, query, "--wiki", folder) for query in queries])
    after_edit = []
    for number, page in enumerate(sorted(folder.glob("findings/*.md"))[:5]):
        page.write_text(f"{page.read_text('utf-8')}\nzebra{number}\n", "utf-8")
        after_edit.append(run(*search, f"zebra{number}"))
        if not wiki.search(f"zebra{number}", typing=True):
            sys.exit("The command did not bring the index up to date.")
    report("As a command, after a page was edited", after_edit)
    grep = report("grep -rli, unranked", [run("grep", "-rli", both[0].words[0], folder) for _ in range(5)])
    print(f"The command takes {ours / grep:.1f} times as long as grep.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["quality", "speed"])
    parser.add_argument("--set", type=Path, default=Path(__file__).resolve().parents[2] / "shared/search-set")
    parser.add_argument("--pages", type=int, default=10_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch, path = Path(name), os.environ["PATH"]
        os.environ.clear()
        os.environ.update(PATH=path, HOME=name, COMPACT_HOME=str(scratch / "compact"), LANG="C.UTF-8")
        if "quality" in options.parts and not options.set.is_dir():
            print(f"Quality is not measured: there is no search set in {options.set}.")
        elif "quality" in options.parts:
            for language in ("zh", "en"):
                quality(scratch, options.set, language)
        if "speed" in options.parts:
            speed(scratch, options.pages)


if __name__ == "__main__":
    main()
