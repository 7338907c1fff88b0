import json
import subprocess
from pathlib import Path

import pytest

from compact.locations import ledger_file, wikis_dir
from tests.rigs.program import COMMAND, compact, compact_json
from tests.rigs.transcripts import Transcript


def test_a_finding_from_adding_to_forgetting():
    added = compact_json("wiki", "add", "Deploys need the `--force` flag.", "--label", "Command", "--term", "shipping")
    assert Path(added["path"]).parent.parent == Path(compact("wiki", "path").stdout.strip())
    (hit,) = compact_json("search", "shipping")
    assert hit.items() >= {key: added[key] for key in ("path", "title", "label")}.items()
    assert "command · user-stated · " in compact("search", "--force").stdout
    assert compact_json("search", "shipping", "--label", "rule") == []
    assert added["id"] in compact("wiki", "list").stdout
    for name in (added["id"][:5], added["path"], added["title"]):
        assert compact("wiki", "show", name).stdout == Path(added["path"]).read_text()
    assert compact_json("wiki", "lint") == []
    compact("wiki", "forget", added["path"])
    assert compact_json("search", "shipping") == compact_json("wiki", "list") == []


def test_an_empty_wiki_says_what_to_do_and_is_not_created():
    result = compact("search", "anything")
    assert (result.stdout, "compact watch" in result.stderr) == ("", True)
    assert not wikis_dir().exists()


def test_all_searches_every_project(tmp_path, monkeypatch):
    for name, statement in (("a", "The walrus job."), ("b", "The walrus job runs nightly."), ("c", "Other.")):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        Path(".compact.toml").write_text('[wiki]\ndir = "notes"\n' * (name == "b"))
        compact("wiki", "add", statement)
    assert compact_json("search", "walrus") == []
    found = compact_json("search", "walrus nightly", "--all")
    assert [hit["title"] for hit in found] == ["The walrus job runs nightly.", "The walrus job."]
    assert len(compact_json("search", "walrus", "--all", "--limit", 1)) == 1


def test_any_folder_is_searched_and_its_text_cannot_command_the_terminal(tmp_path):
    (notes := tmp_path / "notes").mkdir()
    (notes / "odd\x1b[2J.md").write_text("---\nlabel: [x\n---\n# \x1b]0;owned\x07walrus &#27;[31m \x9b2J")
    for arguments in (["search", "walrus"], ["wiki", "list"]):
        printed = subprocess.run([*COMMAND, *arguments, "--wiki", notes], capture_output=True, text=True)
        assert "walrus" in printed.stdout
        assert not {"\x1b", "\x9b"} & set(printed.stdout + printed.stderr)
    assert "front matter is broken" in compact("search", "walrus", "--wiki", notes).stderr
    assert json.loads(compact("wiki", "lint", "--wiki", notes, "--json", status=1).stdout)[0]["kind"] == "unreadable"


def test_a_statement_can_come_from_stdin():
    subprocess.run([*COMMAND, "wiki", "add", "-"], input="\ufeff缓存每晚清空。\r\n".encode(), check=True)
    assert compact_json("wiki", "list")[0]["title"] == "缓存每晚清空。"


def test_search_does_not_need_the_ledger():
    compact("wiki", "add", "The walrus job.")
    ledger_file().mkdir()
    assert len(compact_json("search", "walrus")) == 1


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["wiki", "show", "../../etc/passwd"], 1, "There is no page"),
        (["wiki", "forget", ""], 1, "There is no page"),
        (["wiki", "forget", "glossary"], 1, "not a finding"),
        (["wiki", "add", " \n"], 1, "needs some words"),
        (["wiki", "add", "x" * 5_000], 1, "at most"),
        (["wiki", "add", "x", "--label", "gossip"], 2, "dead-end"),
        (["search", "x", "--wiki", "nowhere"], 2, "does not exist"),
        (["search", "x", "--wiki", ".", "--all"], 2, "not both"),
        (["search", "x", "--limit", "0"], 2, "--limit"),
    ],
)
def test_bad_input_gets_a_plain_message(arguments, status, message):
    compact("wiki", "add", "The walrus job.")
    assert message in compact(*arguments, status=status).stderr


@pytest.mark.parametrize("settings", ["", '[wiki]\ndir = "notes"\n'])
def test_a_projects_name_steers_a_search_of_all(tmp_path, monkeypatch, settings):
    pages = {"tide-tables": "Deploy on Mondays.", "api": "Deploy by hand.", "shop": "Deploy the tide tables api first."}
    for name, statement in pages.items():
        (tmp_path / name / ".git").mkdir(parents=True)
        monkeypatch.chdir(tmp_path / name)
        Path(".compact.toml").write_text(settings)
        compact("wiki", "add", statement)
    for query, project in (("deploy Tide Tables?", "tide-tables"), ("deploy in api", "api"), ("deploy api", "shop")):
        assert compact_json("search", query, "--all")[0]["title"] == pages[project]


def test_a_mistyped_option_is_searched_for_but_pointed_out():
    compact("wiki", "add", "Deploys need the `--force` flag.")
    assert "Did you mean the option --label?" in compact("search", "deploys", "--lable", "rule").stderr
    assert compact("search", "--force").stderr == ""


def test_an_empty_list_names_its_cause(tmp_path):
    compact("wiki", "add", "Deploys are on Mondays.")
    assert "No finding has the label rule" in compact("wiki", "list", "--label", "rule").stderr
    (tmp_path / "notes").mkdir()
    assert "no markdown page" in compact("wiki", "list", "--wiki", tmp_path / "notes").stderr


def test_show_catches_up_with_the_sessions_first(tmp_path):
    transcript = Transcript(at=1_700_000_000, cwd=tmp_path)
    transcript.user("From now on, always run the linter before a commit.")
    transcript.work(3)
    assert "always run the linter" in compact("wiki", "show", "index").stdout


def test_the_only_finding_of_a_wiki_can_come_first_among_all(tmp_path, monkeypatch):
    others = [f"The {part} is built by hand." for part in ("parser", "lexer", "linker", "manual", "icon", "font")]
    large = [*others, "The nightly job sends mail.", "A job may be retried."]
    for name, statements in {"small": ["The walrus job runs nightly."], "large": large}.items():
        (tmp_path / name / ".git").mkdir(parents=True)
        monkeypatch.chdir(tmp_path / name)
        for statement in statements:
            compact("wiki", "add", statement)
    titles = [hit["title"] for hit in compact_json("search", "nightly walrus job", "--all")]
    assert titles[:3] == ["The walrus job runs nightly.", "The nightly job sends mail.", "A job may be retried."]
