"""Equivalent terms, one group on a line. A search for one also looks for the others."""

import re
from collections.abc import Iterator

from compact.wiki.findings import FORMAT_VERSION
from compact.wiki.words import split, stem

PATH = "glossary.md"
EMPTY_TEXT = f"""---
version: {FORMAT_VERSION}
kind: glossary
---

# Glossary

<!-- One group on a line, with " / " between its terms. A search for one term also finds the others. -->
"""
OWN_TERMS = """
- stable-prefix epoch / 稳定前缀周期
- started vs consumed compaction / 已启动与已消费压缩
- started compaction / 已启动压缩
- consumed compaction / 已消费压缩
- release-transition vs test-weighted accuracy / 发布迁移任务与测试加权准确率
- release-transition / 发布迁移任务
- test-weighted accuracy / 测试加权准确率
"""
"""Every search knows these, but they are no part of a project's glossary."""
FIRST_TEXT = EMPTY_TEXT + OWN_TERMS
"""As it is in the first commit, which all wikis share."""

_SEPARATOR = re.compile(r"\s[/=]\s|／|(?<=[^\x00-\x7f])/|/(?=[^\x00-\x7f])")
_BULLET = re.compile(r"^\s*(?:[-*+]|\d+[.)])\s")


def without_own_terms(text: str) -> str:
    ours = set(OWN_TERMS.splitlines()) - {""}
    kept = [line for line in text.splitlines() if line not in ours]
    return "\n".join(kept).rstrip() + "\n" if len(kept) + len(ours) == len(text.splitlines()) else text


def equivalents(glossary: str, query_words: list[str]) -> Iterator[str]:
    """The other terms of each group that has a term in the query."""
    query = _spaced(query_words)
    for line in re.sub(r"<!--.*?-->", "", glossary, flags=re.DOTALL).splitlines():
        terms = _SEPARATOR.split(_BULLET.sub("", line))
        if len(terms) > 1:
            others = [term for term in terms if not (words := split(term)[0]) or _spaced(words) not in query]
            if len(others) < len(terms):
                yield from others


def _spaced(words: list[str]) -> str:
    return f" {' '.join(map(stem, words))} "
