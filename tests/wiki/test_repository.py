import os
import stat
import subprocess
import sys

import pytest

from compact.errors import CompactError
from compact.locations import state_dir
from compact.wiki.lint import lint
from compact.wiki.places import all_wikis, wiki_folder
from compact.wiki.store import Wiki
from tests.rigs.wikis import commits, contents, file, git

ADDING = """
import os, sys
from pathlib import Path
from compact.wiki.store import Wiki

def replace_or_die(source, target, real=os.replace, done=[]):
    done.append(target)
    if len(done) == int(sys.argv[3]):
        os._exit(9)
    real(source, target)

os.replace = replace_or_die
Wiki(Path(sys.argv[1])).add(sys.argv[2])
"""


def adding(wiki, statement, dying_at_write=0):
    return subprocess.Popen([sys.executable, "-c", ADDING, wiki.folder, statement, str(dying_at_write)])


def is_clean(wiki):
    return git(wiki.folder, "status", "--porcelain") == "" and lint(wiki.folder) == []


def test_each_update_is_one_commit_whatever_the_users_git_settings(wiki, home, project, monkeypatch):
    git(project, "init")
    (home / ".gitconfig").write_text("[commit]\ngpgSign = true\n[user]\nuseConfigOnly = true\n")
    with monkeypatch.context() as inside_a_hook:
        inside_a_hook.setenv("GIT_DIR", str(project / ".git"))
        inside_a_hook.setenv("GIT_INDEX_FILE", str(project / ".git/index"))
        wiki.add("Staging is rebuilt nightly.")
        wiki.forget(wiki.add("Releases are cut on Mondays."))
    assert git(wiki.folder, "log", "--format=%s").splitlines() == [
        "Forget 1 finding",
        "Add 1 finding",
        "Add 1 finding",
        "Start the wiki",
    ]
    assert is_clean(wiki)
    assert not (project / ".git/index").exists()


def test_state_is_for_its_owner_only(wiki):
    wiki.add("Staging is rebuilt nightly.")
    assert [path for path in state_dir().rglob("*") if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_two_peoples_wikis_merge(wiki, tmp_path):
    theirs = Wiki(wiki_folder(tmp_path / "their-checkout"))
    for person, own in ((wiki, "Staging is rebuilt nightly."), (theirs, "Releases are cut on Mondays.")):
        file(person, own)
        file(person, "Always sign your tags.", "rule", session=person.folder.name)
    git(wiki.folder, "pull", "--no-rebase", "--no-edit", str(theirs.folder), "main")
    assert sorted(len(page.sources) for page in wiki.pages()) == [1, 1, 2]
    wiki.add("Backups go to the second region.")
    index = (wiki.folder / "index.md").read_text()
    assert [index.count(page.path) for page in wiki.pages()] == [1, 1, 1, 1]
    assert is_clean(wiki)


def test_worktrees_and_subfolders_share_a_wiki_and_namesakes_do_not(project, tmp_path):
    git(project, "init")
    git(project, "commit", "--allow-empty", "-m", "First")
    git(project, "worktree", "add", str(tmp_path / "feature"))
    same = (tmp_path / "feature", project / "src/deep", project / ".claude/worktrees/removed")
    assert {wiki_folder(place) for place in same} == {wiki_folder(project)}
    assert wiki_folder(tmp_path / "elsewhere/project") != wiki_folder(project)
    assert wiki_folder(tmp_path / "feature", "docs/wiki") == project / "docs/wiki"


def test_a_wiki_inside_the_project_leaves_git_alone(project):
    git(project, "init")
    before = contents(project / ".git")
    wiki = Wiki(wiki_folder(project, "docs/wiki"))
    wiki.add("Staging is rebuilt nightly.")
    assert contents(project / ".git") == before
    assert not (wiki.folder / ".git").exists()
    assert all_wikis() == [wiki.folder]


@pytest.mark.parametrize("folder", ["..", "../other", "/tmp/wiki", "~/wiki", ".", ".git/hooks", "link/wiki", "a\0b"])
def test_a_configured_folder_must_be_inside_the_project(project, tmp_path, folder):
    (project / "link").symlink_to(tmp_path)
    with pytest.raises(CompactError, match="inside"):
        wiki_folder(project, folder)


def test_several_processes_write_at_once(wiki):
    animals = ("walrus", "zebra", "heron", "otter")
    assert [process.wait() for process in [adding(wiki, f"The {animal} job.") for animal in animals]] == [0] * 4
    assert (len(wiki.pages()), commits(wiki.folder)) == (4, 5)
    assert is_clean(wiki)


@pytest.mark.parametrize("write", range(1, 11))
def test_a_kill_at_any_write_loses_nothing(wiki, write):
    assert adding(wiki, "Staging is rebuilt nightly.", write).wait() == 9
    page = wiki.add("Staging is rebuilt nightly.")
    assert wiki.pages() == [page]
    assert page.path in (wiki.folder / "index.md").read_text()
    assert is_clean(wiki)


def test_a_stale_git_lock_is_cleared_and_a_live_one_is_respected(wiki):
    wiki.add("Staging is rebuilt nightly.")
    (lock := wiki.folder / ".git/index.lock").touch()
    os.utime(lock, (0, 0))
    with subprocess.Popen(["git", "cat-file", "--batch"], cwd=wiki.folder, stdin=subprocess.PIPE):
        wiki.add("Releases are cut on Mondays.")
        assert lock.exists()
    wiki.add("Backups go to the second region.")
    assert is_clean(wiki)


def test_pages_are_written_without_git_and_committed_once_it_is_there(wiki, monkeypatch):
    with monkeypatch.context() as no_git:
        no_git.setenv("PATH", "/nowhere")
        assert adding(wiki, "Staging is rebuilt nightly.").wait() == 0
    assert wiki.search("staging")
    wiki.add("Releases are cut on Mondays.")
    assert is_clean(wiki)


def test_a_folder_that_cannot_be_written_gives_a_plain_error(wiki):
    wiki.folder.mkdir(parents=True)
    (wiki.folder / "findings").write_text("in the way")
    with pytest.raises(CompactError, match="Cannot write to the wiki"):
        wiki.add("Staging is rebuilt nightly.")


def test_secrets_that_were_stored_earlier_are_found_and_removed(wiki):
    secret = "Zq8xK2mPv9Lw4R"
    wiki.add("Staging is rebuilt nightly.")
    name = f"findings/use-github-pat-{secret.lower()}-0123abcd.md"
    (wiki.folder / name).write_text(f'---\nterms: ["{secret.lower()}"]\n---\n# Use GITHUB_PAT={secret}\n')
    (wiki.folder / "mine.md").write_bytes(f"See [it]({name}).\r\n".encode())
    git(wiki.folder, "add", ".")
    git(wiki.folder, "commit", "-m", "As an earlier release did")
    assert {problem.path for problem in lint(wiki.folder) if problem.kind == "secret"} >= {".git", name}
    wiki.remove_secrets()
    objects = subprocess.run(
        ["git", "cat-file", "--batch-all-objects", "--batch"], cwd=wiki.folder, capture_output=True
    )
    assert secret.lower() not in f"{contents(wiki.folder)}{objects.stdout}".lower()
    assert (wiki.folder / "mine.md").read_bytes() == b"See [it](findings/use-github-pat-redacted-0123abcd.md).\r\n"
    assert is_clean(wiki)
