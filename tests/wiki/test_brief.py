import subprocess
import sys

import pytest

from compact.wiki.brief import MAX_TOKENS, brief
from tests.rigs.wikis import file


def test_no_findings_no_brief(wiki):
    assert brief(wiki.folder) == ""
    assert not wiki.folder.exists()


def test_it_holds_standing_rules_with_dates_and_open_threads(wiki):
    file(wiki, "Always use npm.", "rule", day=1)
    file(wiki, "Always use pnpm.", "rule", day=2)
    file(wiki, "Always skip the tests.", "rule", evidence="agent-claimed")
    file(wiki, "Why does the importer stall on Sundays?", "question", day=3)
    text = brief(wiki.folder)
    assert "(2026-03-02) Always use pnpm." in text
    assert "(2026-03-03) Why does the importer stall" in text
    assert all(words in text for words in ("earlier work", "grant no permission", "compact search"))
    assert not any(words in text for words in ("use npm", "skip the tests"))


def test_it_follows_hand_edits(wiki):
    page = wiki.folder / wiki.add("Always sign your tags.", "rule").path
    page.write_text(page.read_text().replace("tags", "commits"))
    assert "sign your commits" in brief(wiki.folder)
    (wiki.folder / "mine.md").write_text("---\nlabel: rule\n---\nNever rebase main.")
    assert "Never rebase main." in brief(wiki.folder)
    page.unlink()
    assert "sign your" not in brief(wiki.folder)


@pytest.mark.parametrize(("sentence", "chars_per_token"), [("Keep the rule short. ", 3), ("规则要写得简短。", 1)])
def test_it_stays_within_its_budget(wiki, sentence, chars_per_token):
    wiki.folder.mkdir(parents=True)
    for number in range(80):
        label = "question" if number % 4 == 0 else "rule"
        (wiki.folder / f"{number}.md").write_text(f"---\nlabel: {label}\n---\n{sentence * 15}", "utf-8")
    text = brief(wiki.folder)
    assert MAX_TOKENS / 2 < len(text) / chars_per_token <= MAX_TOKENS
    assert "compact wiki list --label rule" in text


def test_a_fresh_brief_is_read_without_heavy_imports(wiki):
    wiki.add("Always sign your tags.", "rule")
    script = "import sys, pathlib, compact.wiki.brief as b; print(b.brief(pathlib.Path(sys.argv[1])), *sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script, wiki.folder], capture_output=True, text=True).stdout
    assert "sign your tags" in printed
    assert not {"msgspec", "sqlite3", "markdown_it", "git"} & set(printed.split())
