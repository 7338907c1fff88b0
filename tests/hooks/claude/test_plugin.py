"""What the plugin gives besides cuts, and what happens when we fail."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

from compact import __version__
from compact.assistants import adapter_named
from compact.install import program
from compact.install.claude import TEMPLATE, write_plugin
from compact.install.versions import FIRST_LIVE_VERSION, TOO_OLD
from compact.locations import ledger_file, log_file, state_dir
from compact.wiki.places import wiki_folder
from compact.wiki.store import Wiki
from compact.workspace import open_workspace
from tests.hooks.sessions import configure, cut_id_in, cut_positions, cuts_of, ours, wait_for_workers, work
from tests.rigs.anthropic import NATIVE_SUMMARY

pytestmark = pytest.mark.slow
CLIFF = {"COMPACT_POLICY": "cliff", "COMPACT_THRESHOLD": "24000"}
RULE = "Always use tabs in makefiles."


@pytest.fixture
def wiki(claude):
    wiki = Wiki(wiki_folder(claude.project))
    wiki.add(RULE, "rule")
    return wiki


def test_the_client_validates_the_plugin_as_shipped_and_as_installed(claude):
    for folder in (TEMPLATE, claude.config / "skills/compact"):
        checked = claude.run(claude.binary, "plugin", "validate", folder)
        assert checked.returncode == 0, checked.stdout
    assert re.search(r"compact@skills-dir.*loaded", claude.run(claude.binary, "plugin", "list").stdout, re.DOTALL)


def test_the_shim_and_python_agree_on_their_constants():
    shim = "".join(path.read_text() for path in TEMPLATE.glob("hooks/*.js"))
    assert f"FIRST_LIVE_VERSION = '{FIRST_LIVE_VERSION}'" in shim
    assert f"CALLS_BETWEEN_CUTS = {adapter_named('claude').min_calls_between_cuts}\n" in shim
    assert json.loads((TEMPLATE / ".claude-plugin/plugin.json").read_text())["version"] == __version__


def test_the_brief_comes_once_and_does_not_change_within_an_epoch(claude, provider, wiki):
    first = claude.ask("Hello.", **CLIFF)
    wait_for_workers(claude.home)
    wiki.add("Never push on a Friday.", "rule")
    provider.play(*work(claude, range(7)))
    claude.ask("Check the parts.", resume=first.session, **CLIFF)

    wait_for_workers(claude.home)
    [cut] = cut_positions(provider.main)
    assert ["Friday" in request.text for request in provider.main] == [i >= cut for i in range(len(provider.main))]

    assert claude.compact("apply", first.session, "--force", "--policy", "window").returncode == 0
    claude.ask("Go on.", resume=first.session)
    assert all(request.text.count(RULE) == 1 for request in provider.main)
    assert "grant no permission" in provider.main[0].text
    assert "Friday" in provider.main[-1].text


def test_the_brief_can_be_turned_off(claude, wiki):
    configure("[wiki]\nbrief = false")
    assert RULE not in claude.ask("Hello.").requests[0].text


def test_the_tools_and_the_brief_count_against_the_saving_at_about_their_size(claude, wiki):
    with_us, without = (
        claude.ask("Hello."),
        claude.ask("Hello.", "--settings", '{"enabledPlugins": {"compact@skills-dir": false}}'),
    )
    wait_for_workers(claude.home)
    added_tokens = with_us.requests[0].prompt_tokens - without.requests[0].prompt_tokens
    totals = json.loads(claude.compact("report", with_us.session, "--json").stdout)["totals"]
    assert added_tokens < 600
    assert -totals["cut_saving_tokens"] == pytest.approx(added_tokens, rel=0.25)


def test_slash_commands_answer_without_a_model_call(claude, wiki):
    session = claude.ask("Hello.").session
    status, search = (claude.ask(line, resume=session) for line in ("/compact:status", "/compact:wiki $(tabs) '"))
    assert status.requests == search.requests == []
    assert "Policy auto, epoch 1" in status.result["result"]
    assert RULE in search.result["result"]


def test_reading_needs_no_permission_but_writing_and_a_users_rule_do(claude, provider, wiki):
    calls = [ours("wiki_search", query="tabs")], [ours("wiki_add", statement="The moon is cheese.")]
    provider.play(*calls)
    searched, added = claude.ask("Look.").requests[-1].results
    assert RULE in searched
    assert "permission" in added
    provider.play(calls[0])
    rule = json.dumps({"permissions": {"ask": ["mcp__plugin_compact_compact__wiki_search"]}})
    assert RULE not in claude.ask("Look.", "--settings", rule).requests[-1].results[0]


def test_a_client_that_is_too_old_is_cut_at_boundaries_and_is_told_so(claude, provider, wiki):
    shim = claude.config / "skills/compact/hooks/register.js"
    shim.write_text(shim.read_text().replace(FIRST_LIVE_VERSION, "2.10.0"))
    hooks = shim.with_name("hooks.json")
    hooks.write_text(hooks.read_text().replace('"command": "', '"command": "export AI_AGENT=claude-code_2-1-300; '))
    provider.play(*work(claude, range(9)))
    turn = claude.ask("Check the parts.", **CLIFF)
    wait_for_workers(claude.home)
    assert cut_positions(turn.requests) == []
    assert turn.requests[0].text.count(RULE) == 1
    assert TOO_OLD in claude.transcript(turn.session).read_text()
    [request] = claude.ask("Go on.", resume=turn.session, **CLIFF).requests
    assert (cuts_of(turn.session)[0].route, cuts_of(turn.session)[0].id) == ("boundary", cut_id_in(request))
    assert request.text.count(RULE) == 1


def carries_on(claude, *arguments):
    claude.provider.play(*work(claude, range(8)))
    turn = claude.ask("Check the parts.", *arguments, **CLIFF)
    assert (turn.result["result"], len(turn.requests), cut_positions(turn.requests)) == ("OK.", 9, [])
    claude.ask("/compact", *arguments, resume=turn.session, **CLIFF)
    assert NATIVE_SUMMARY in claude.ask("Go on.", *arguments, resume=turn.session, **CLIFF).requests[0].text


def test_the_client_carries_on_with_our_program_removed(bare_claude, tmp_path, monkeypatch):
    monkeypatch.setattr(program.sys, "executable", str(tmp_path / "gone" / "python"))
    carries_on(bare_claude, "--plugin-dir", write_plugin(tmp_path / "plugin"))


def test_the_client_carries_on_with_the_ledger_locked(claude):
    with open_workspace(), closing(sqlite3.connect(ledger_file(), isolation_level=None)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        carries_on(claude)
    assert "locked" in log_file().read_text()


def test_the_client_carries_on_when_our_state_cannot_be_written(claude, tmp_path):
    state_dir().rename(tmp_path / "elsewhere")
    state_dir().write_text("a file where our folder should be")
    carries_on(claude)


def test_a_broken_ledger_is_set_aside_and_cuts_go_on(claude, provider):
    ledger_file().write_bytes(b"not a database" * 500)
    provider.play(*work(claude, range(8)))
    assert cut_positions(claude.ask("Check the parts.", **CLIFF).requests)
    assert list(state_dir().glob("ledger.db.damaged-*"))
