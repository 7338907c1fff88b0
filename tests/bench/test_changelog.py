from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compact.bench.changelog import sections_of
from compact.bench.versions import version_in
from tests.rigs.program import compact, compact_json
from tests.rigs.releases import repository

pytestmark = pytest.mark.slow
KEEP_A_CHANGELOG = """\
# Changelog

This project follows Semantic Versioning 2.0.0.

## [Unreleased]

- Not in the target's release.

## [1.2.0](https://example.org/o/r/compare/v1.1.0...v1.2.0) - 2025-03-01

### Added

- Colours, on
  two lines ([#12](https://example.org/o/r/pull/12))
  - red
  - 绿色

### Support for Python 3.12

* An example:

  ```sh
  # 9.9.9
  - not an item
  ```

### New Contributors

- Somebody

## [1.1.0] - 2025-02-01

### Fixed

1. A [crash](https://example.org/o/r/issues/3) at start.

## [1.0.0] - 2025-01-01

- Old.

[1.1.0]: https://example.org/o/r/compare/v1.0.0...v1.1.0
"""
ITS_REQUESTS = [
    "Fixed: A crash at start.",
    "Added: Colours, on\ntwo lines\n- red\n- 绿色",
    "Support for Python 3.12: An example:\n\n```sh\n# 9.9.9\n- not an item\n```",
]


def requests(tmp_path, new, old=None, name="CHANGELOG.md", tags=("v1.0.0", "v1.2.0"), options=()):
    source = repository(tmp_path / "repo", {"a": "1", **({name: old} if old else {})}, {name: new}, tags)
    arguments = ("bench", "prepare", source, "--base", tags[0], "--target", tags[1], "--out", "out", *options)
    return compact_json(*arguments)["requests"]


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["clean", "bom-crlf"])
def test_keep_a_changelog(tmp_path, saved):
    assert requests(tmp_path, saved(KEEP_A_CHANGELOG)) == ITS_REQUESTS


STYLES = {
    "rst": (
        "CHANGES.rst",
        ".. currentmodule:: x\n\n=========\n Changes\n=========\n\nVersion 1.2\n-----------\n\nReleased 2025-03-01\n\n"
        "-   Second. :pr:`1` :issue:`2`\n\n.. _older:\n\nVersion 1.1\n-----------\n\n-   First.\n\n"
        "Version 1.0\n-----------\n\n-   Old.\n",
    ),
    "rst-indented": (
        "docs/history.rst",
        "`1.2.0 <https://example.org/9.9>`_ (2025-03-01)\n+++++\n\n    * Second.\n\n1.1.0\n+++++\n* First.\n\n"
        "1.0.0\n+++++\n\n  * Old.\n",
    ),
    "setext": (
        "History.md",
        "v1.2.0 / 2025-03-01\n===\n\n  * Second.\n\nv1.1.0\n===\n\n  * First.\n\n1.0.0\n===\n* Old.",
    ),
    "plain": ("NEWS", "1.2.0 (2025-03-01)\n  - Second.\n\n1.1.0:\n    - First.\n\n1.0.0\n  - Old.\n"),
    "bold": ("changes.md", "**1.2.0**\n\n- Second.\n\n**1.1.0**\n\n- First.\n\n**1.0.0**\n\n- Old.\n"),
    "bullets": ("CHANGES.txt", "* 1.2.0\n  - Second.\n* 1.1.0\n  - First.\n* 1.0.0\n  - Old.\n"),
    "oldest-first": (
        "NEWS.md",
        "# Shop 1.0\n- Old.\n# Shop 1.1\n- First.\n# Shop 1.2\n- Second.\n# Shop 1.10\n- Later.",
    ),
    "prose": ("RELEASE_NOTES.md", "## 2025-03-01 - 1.2.0\n\nSecond.\n\n## 1.2.0rc1\n\nFirst.\n\n## 1.0.0\n\nOld.\n"),
    "patch-levels": ("CHANGELOG.md", "## 1.2.0\n* Second.\n### [1.0.1](x)\n* First.\n## 1.0.0\n* Old.\n"),
    "nested": ("CHANGELOG.md", "## Shop 1.0\n### Shop 1.0.2\n- Second.\n### Shop 1.0.1\n- First.\n"),
    "appendix": ("CHANGELOG.md", "## 1.2.0\n- Second.\n## 1.1.0\n- First.\n## How to release\n- Tag it.\n"),
}


@pytest.mark.parametrize(("name", "text"), STYLES.values(), ids=STYLES)
def test_other_styles(tmp_path, name, text):
    assert requests(tmp_path, text, name=name) == ["First.", "Second."]


def test_categories_at_the_level_of_their_release(tmp_path):
    text = "## 1.2.0\n### Features\n* C.\n### [1.0.1](x)\n### Bug Fixes\n* A.\n### Speed\n* B.\n## 1.0.0\n* Old.\n"
    assert requests(tmp_path, text) == ["Bug Fixes: A.", "Speed: B.", "Features: C."]


def test_without_versions_in_the_refs_the_two_changelogs_are_compared(tmp_path):
    old = "## Unreleased\n- Done already.\n## 1.0\n- Old.\n## 0.9\n- Older.\n"
    new = "## Unreleased\n- Second.\n## 1.1\n- Done already.\n- First.\n## 1.0\n- Old.\n## 0.9\n- Older, reworded.\n"
    assert requests(tmp_path, new, old, tags=("before", "after")) == ["First.", "Second."]


def test_a_changelog_of_the_users_own(tmp_path):
    (tmp_path / "mine.md").write_text("# 1.2.0\n- Mine.\n")
    assert requests(tmp_path, "x", name="other", options=("--changelog", "mine.md")) == ["Mine."]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"README.md": "1"}, "no changelog"),
        ({"CHANGES.md": "## 1.0.0\n- Old.\n"}, "no items were found"),
        ({"CHANGES.md": "## 1.1.0\n- New.\n".encode("utf-16")}, "UTF-8"),
        ({"CHANGES.md": "- x\n" * 2**21}, "larger than 4 MiB"),
        ({"CHANGES.md": "- x\n" * 60_000}, "more than 50,000 lines"),
        ({"CHANGES.md": "".join(f"{'  ' * depth}- 1.1\n" for depth in range(99))}, "nested too deeply"),
        ({"CHANGES.md": f"## {'a.-' * 200}\n- x\n"}, "no items were found"),
    ],
    ids=["none", "nothing-new", "utf-16", "huge", "long", "deep", "odd-heading"],
)
def test_an_unusable_changelog_is_named(tmp_path, files, message):
    source = repository(tmp_path / "repo", {"a": "1"}, files)
    refs = ("--base", "v1.0.0", "--target", "v1.1.0")
    assert message in compact("bench", "prepare", source, *refs, "--out", "out", status=1).stderr


def test_versions_are_ordered_as_releases():
    texts = ["v0.9", "1.0.dev1", "1.0a2", "1.0.0-beta.1", "1.0rc1", "shop-1.0.0", "1.0.post1", "1.2", "1.10"]
    assert all(version_in(earlier) < version_in(later) for earlier, later in pairwise(texts))
    assert version_in("1.0") == version_in("v1.0.0 brings more")


_PIECES = [
    "\n",
    "\n\n",
    "  ",
    "- ",
    "* ",
    "## ",
    "1.2",
    "v2.0.1",
    "===",
    "---",
    "```",
    "x",
    ":",
    "**",
    "> ",
    "\0",
    "\r",
]


@given(st.lists(st.sampled_from(_PIECES), max_size=40), st.booleans())
def test_any_text_gives_items_with_words_in_them(pieces, is_markdown):
    sections = sections_of("".join(["## 3.0\n", *pieces]), is_markdown=is_markdown)
    assert all(any(map(str.isalnum, item)) for section in sections for item in section.items)
