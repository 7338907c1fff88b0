"""Which wiki a folder gets, and how two wikis become one."""

import shutil
import time
from pathlib import Path

import pytest

from compact.errors import CompactError
from compact.locations import wikis_dir
from compact.wiki.brief import brief
from compact.wiki.lint import lint
from compact.wiki.merging import sync
from compact.wiki.places import all_wikis, wiki_folder
from compact.wiki.projects import path_name
from compact.wiki.store import Wiki
from tests.rigs.program import compact
from tests.rigs.transcripts import Transcript
from tests.rigs.wikis import contents, file, git


def repository(folder, words="First", origin=""):
    folder.mkdir(exist_ok=True)
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", words)
    if origin:
        git(folder, "remote", "add", "origin", origin)
    return folder


def test_a_wiki_follows_its_repository_and_a_stranger_gets_neither_it_nor_its_old_sessions(project, tmp_path):
    first, then = wiki_folder(repository(project)), time.time()
    moved = project.rename(tmp_path / "renamed")
    time.sleep(0.02)
    assert wiki_folder(repository(project, "Another")) != first
    assert wiki_folder(moved) == wiki_folder(project, at=then) == first


def test_clones_share_a_wiki_and_projects_from_one_template_do_not(project, tmp_path):
    first = wiki_folder(repository(project, origin="git@example.com:team/app.git"))
    for name, origin in (("clone", "https://me@example.com/team/app"), ("other", "https://example.com/team/shop")):
        git(tmp_path, "clone", str(project), name)
        git(tmp_path / name, "remote", "set-url", "origin", origin)
    assert wiki_folder(tmp_path / "clone") == first != wiki_folder(tmp_path / "other")


def test_deleted_worktrees_belong_to_their_project(project, tmp_path):
    git(repository(project), "worktree", "add", str(tmp_path / "anywhere"))
    shutil.rmtree(tmp_path / "anywhere")
    own = wiki_folder(project)
    beside = ("project-worktrees/a", "project__worktrees/b", "project-login")
    for gone in ("anywhere/src", ".codex/worktrees/1f2e/project", *beside):
        assert wiki_folder(tmp_path / gone, branch="feat/login") == own
    assert wiki_folder(tmp_path / "project-site", branch="main") != own


def test_a_wiki_that_was_split_off_is_taken_in(project, tmp_path):
    gone = tmp_path / "project-worktrees/a"
    for place, words in ((repository(project), "Always sign your tags."), (gone, "Never rebase main.")):
        Wiki(wikis_dir() / path_name(place)).add(words, "rule")
    Transcript(cwd=gone, at=1_700_000_000).assistant("Hello.")
    compact("watch", "--once")
    assert all_wikis() == [wikis_dir() / path_name(project)]
    assert len(Wiki(wiki_folder(project)).pages("rule")) == 2


def test_sync_starts_from_an_empty_remote_and_settles_what_both_changed(wiki, tmp_path):
    git(tmp_path, "init", "--bare", remote := str(tmp_path / "remote.git"))
    theirs = Wiki(wiki_folder(tmp_path / "their-checkout"))
    with pytest.raises(CompactError, match="Name a git repository"):
        sync(wiki)
    port, doomed = file(wiki, "The dev server listens on port 8080."), file(wiki, "The moon is cheese.")
    sync(wiki, remote), sync(theirs, remote)

    file(wiki, "Always use npm.", "rule", day=2), file(theirs, "Always use pnpm.", "rule", day=3)
    file(wiki, "The dev server listens on port 9090.", day=2)
    file(theirs, "The dev server listens on port 7070.", "decision", day=4, evidence="user-stated")
    wiki.forget(doomed), file(theirs, doomed.statement, session="two")
    for person, words in ((wiki, "Ask Ann."), (theirs, "Ask Bo.")):
        index = Path(person.folder, "index.md")
        index.write_text(index.read_text().replace("# Overview\n", f"# Overview\n\n{words}\n"))
    sync(wiki), sync(theirs), sync(wiki)

    for person in (wiki, theirs):
        assert person.read(port).count("status:") == 1
        assert [page.title for page in person.pages() if page.status == "active"] == [
            "The dev server listens on port 7070.",
            "Always use pnpm.",
        ]
        assert "use npm" not in brief(person.folder)
        index = (person.folder / "index.md").read_text()
        assert [
            index.count(words) for words in ("Ask Ann.", "Ask Bo.", "## Rules", "use pnpm", "findings from", "moon")
        ] == [1, 1, 1, 1, 1, 0]
        assert lint(person.folder) == []


@pytest.fixture
def theirs(wiki, tmp_path):
    """A second clone of the wiki."""
    git(tmp_path, "init", "--bare", remote := str(tmp_path / "remote.git"))
    sync(wiki, remote), sync(theirs := Wiki(wiki_folder(tmp_path / "their-checkout")), remote)
    return theirs


def test_what_one_person_removes_takes_nothing_of_the_others_with_it(wiki, theirs):
    suggestion = file(wiki, "Don't mock the database.", "suggestion", evidence="user-stated")
    npm = file(wiki, "Always use npm.", "rule")
    sync(wiki), sync(theirs)
    theirs.accept(suggestion), file(theirs, "Always use pnpm.", "rule", day=2)
    wiki.forget(suggestion), wiki.forget(npm)
    sync(theirs), sync(wiki)
    assert {page.title for page in wiki.pages("rule")} == {"Don't mock the database.", "Always use pnpm."}
    assert lint(wiki.folder) == []


def test_a_secret_that_was_pushed_and_then_removed_does_not_come_back(wiki, theirs):
    (wiki.folder / "db.md").write_text("# The database\n\nConnect with Pwd=Zq8xK2mPv9Lw4R;\n")
    git(wiki.folder, "add", "db.md"), git(wiki.folder, "commit", "-m", "As an earlier release did")
    with pytest.raises(CompactError, match="Nothing was sent"):
        sync(wiki)
    git(wiki.folder, "push", "origin", "HEAD:main")
    sync(wiki), wiki.remove_secrets(), sync(wiki), sync(wiki), sync(theirs)
    for person in (wiki, theirs):
        assert contents(person.folder)["db.md"] == b"# The database\n\nConnect with Pwd=REDACTED;\n"


def test_a_rule_that_was_stored_with_its_secret_is_not_filed_twice(wiki, monkeypatch):
    statement = "Always log in to staging with Pwd=Zq8xK2mPv9Lw4R."
    with monkeypatch.context() as earlier:
        earlier.setattr("compact.wiki.markup.redact", lambda text, _: text)
        file(wiki, statement, "rule")
    wiki.index.erase()
    file(wiki, statement, "rule")
    assert len(wiki.pages("rule")) == 1
