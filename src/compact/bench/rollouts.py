"""What can be known of a trial's work without the hidden tests, and which of several trials that speaks for.

This selector is our own. The trained one of CliffCompaction's paper is not published.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from compact.bench.commit_titles import is_code
from compact.bench.git import TreeStore
from compact.bench.scores import Scorer
from compact.bench.trials import Rollout

_SKETCH_SIZE = 2_048
_HASH_DIGITS = 8
_WORDS_TOGETHER = 3
_COMMENT = re.compile(r"^\s*(#\s|//|/\*|\*\s).*|\s\s#\s.*")


def rollout_of(store: TreeStore, scorer: Scorer, base_tree: str, tree: str) -> Rollout:
    """The visible tests are the base's, as the agent left them: it may rightly have changed one."""
    hashes = {
        hashlib.sha256(piece.encode()).hexdigest()[:_HASH_DIGITS]
        for path, line in _changed_lines(store.patch(base_tree, tree).decode(errors="replace"))
        if is_code(path) and not scorer.graft.is_for_tests(path)
        for piece in _pieces(path, line)
    }
    return Rollout("".join(sorted(hashes)[:_SKETCH_SIZE]), len(scorer.passed(base_tree) - scorer.passed(tree)))


def picks(group: Sequence[Rollout]) -> list[int]:
    """Of those that changed source, the ones that broke the fewest visible tests and then agree most with the rest.

    It gives the indexes of all that tie.
    """
    ranks = [
        (
            bool(one.sketch),
            -one.visible_failures,
            round(sum(agreement(one.sketch, other.sketch) for at, other in enumerate(group) if at != index), 9),
        )
        for index, one in enumerate(group)
    ]
    return [index for index, rank in enumerate(ranks) if rank == max(ranks)]


@lru_cache(maxsize=4_096)
def agreement(ours: str, theirs: str) -> float:
    """The share of two patches' pieces that both have. For large patches it is estimated from the smallest hashes."""
    one, other = ({*re.findall("." * _HASH_DIGITS, sketch)} for sketch in (ours, theirs))
    sample = sorted(one | other)[:_SKETCH_SIZE]
    return len(one.intersection(other, sample)) / len(sample) if sample else 0


def _changed_lines(patch: str) -> Iterator[tuple[str, str]]:
    for file in re.split(r"^diff --git ", patch, flags=re.MULTILINE):
        head, _, hunks = file.partition("\n@@")
        if paths := re.findall(r'^(?:--- "?a|\+\+\+ "?b)/(.*?)"?\t?$', head, re.MULTILINE):
            yield from ((paths[-1], line) for line in hunks.split("\n") if line.startswith(("+", "-")))


def _pieces(path: str, line: str) -> Iterator[str]:
    """Runs of words and signs, so that layout, comments and the place in the file do not count."""
    words = re.findall(r"\w+|\S", _COMMENT.sub("", line[1:]).replace("'", '"'))
    for start in range(max(len(words) - _WORDS_TOGETHER, 0) + bool(words)):
        yield " ".join([path, line[0], *words[start : start + _WORDS_TOGETHER]])
