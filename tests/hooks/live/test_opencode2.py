"""The real OpenCode 2 with the plugin that version 1 has too."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from compact.assistants.base import Cursor
from compact.assistants.opencode import ADAPTER, data_dir
from compact.install.installer import installer_named
from tests.hooks.live import test_cuts
from tests.hooks.sessions import configure
from tests.rigs import anthropic
from tests.rigs.adapters import billed, scans, totals
from tests.rigs.plugged import OpenCode, OpenCode2, marks, needles, output
from tests.rigs.scripted import run, say


@pytest.fixture
def client(provider):
    return OpenCode2(provider).with_plugin()


def test_a_cut_is_sent_replayed_recalled_and_undone(client, provider):
    test_cuts.test_a_cut_is_sent_replayed_recalled_and_undone(client, provider)
    assert "failed to load" not in "".join(path.read_text() for path in data_dir().glob("log/*")).lower()


def test_the_wiki_learns_and_tells_the_next_session(client):
    test_cuts.test_what_one_session_learned_is_told_to_the_next_and_can_be_searched(client)


def test_focus(client):
    test_cuts.test_focus_reminds_the_agent_and_drops_the_span_that_it_completes(client)


def test_the_rules_of_the_responses_api(provider):
    test_cuts.test_a_cut_keeps_the_rules_of_the_responses_api(provider, OpenCode2)


def test_bound_thinking_is_accepted_through_a_cut_and_an_undo():
    configure(test_cuts.CLIFF)
    work = [[anthropic.thinking(f"Thought {n}."), anthropic.tool("shell", command="seq 2000")] for n in range(10)]
    done = [anthropic.thinking("Enough."), anthropic.text("Done.")]
    with anthropic.Provider() as provider:
        client = OpenCode2(provider, api="messages").with_plugin()
        first = client.ask("Count", *work, done)
        client.compact("undo", first.session_id)
        undone = client.ask("Go on", work[0], done, session=first.session_id)
    assert not provider.rejected and [] != marks(first.requests[-1]) != marks(undone.requests[0])
    assert b'"signature"' in undone.requests[-1].raw


def test_plan_mode_outlasts_a_cut_and_its_own_compaction_summarises_the_cut(client, provider):
    configure(test_cuts.CLIFF)
    first = client.ask("Count", *map(output, range(1, 3)), say("Counted."))
    full = [run("true", prompt_tokens=195_000), say("## Objective\nNATIVE-SUMMARY")]
    second = client.ask(
        "Plan", *map(output, range(3, 10)), say("Planned."), session=first.session_id, flags=("--agent", "plan")
    )
    assert 3 not in needles(second.requests[-1]) and second.requests[-1].text.count("You are in Plan mode") == 1
    configure('policy = "none"')
    summarising = client.ask("More", *full, say("Full."), session=first.session_id).requests[1]
    assert marks(summarising) == marks(second.requests[-1]) != []
    configure(test_cuts.CLIFF)
    last = client.ask("Again", *map(output, range(10, 18)), say("Done."), session=first.session_id).requests[-1]
    assert marks(last) not in ([], marks(summarising))
    assert all(words in last.text for words in ("Count", "More", "Again", "NATIVE-SUMMARY"))
    assert totals(*scans(ADAPTER)) == billed([request for request in provider.requests if request.offers_tools])


def test_a_session_of_version_1_goes_on_and_each_call_counts_once(provider):
    configure(test_cuts.CLIFF)
    first = OpenCode(provider).with_plugin().ask("Count", *map(output, range(1, 9)), say("Counted."))
    client = OpenCode2(provider)
    second = client.ask("Go on", run("echo hi; exit 3"), say("Done."), session=first.session_id)
    assert marks(second.requests[0]) == marks(first.requests[-1]) != []
    assert totals(*scans(ADAPTER)) == billed(first.requests + second.requests)
    history = client.history()
    assert len(history.steps) == 11 and history.steps[-2].calls[0].result.is_error

    Path("export.json").write_text(client.run("session", "export", "--standalone", first.session_id).stdout)
    (exported,) = ADAPTER.scan(Path("export.json"), Cursor()).sessions
    assert (exported.cwd, ADAPTER.read(exported).steps) == (str(client.project), history.steps)


def test_parts_in_their_own_table_and_a_refusal_with_a_reason():
    def refused(message):
        error = {"type": "permission.rejected", "message": message}
        return json.dumps(
            {"type": "tool", "id": message, "name": "shell", "state": {"status": "error", "error": error}}
        )

    data_dir().mkdir(parents=True)
    with closing(sqlite3.connect(data_dir() / "opencode.db")) as database, database:
        database.execute("CREATE TABLE session_v2 AS SELECT 'ses_1' id, 1 time_updated")
        database.execute(
            "CREATE TABLE session_message (id, type, data, seq, session_id DEFAULT ses_1, time_updated DEFAULT 1)"
        )
        database.execute("CREATE TABLE session_part (message_id, ordinal, data)")
        rows = [
            ("b", "assistant", "{}", 2),
            ("a", "user", '{"text": "Go."}', 1),
            ("c", "synthetic", '{"text": "Push."}', 3),
        ]
        database.executemany("INSERT INTO session_message (id, type, data, seq) VALUES (?, ?, ?, ?)", rows)
        parts = enumerate(map(refused, ("Use make.", "Permission denied: shell")))
        database.executemany("INSERT INTO session_part VALUES ('b', ?, ?)", parts)
    history = ADAPTER.read(scans(ADAPTER)[0].sessions[0])
    assert history.first_request.text == "Go." and len(history.steps[0].calls) == 2
    assert [(said.origin, said.text) for said in history.steps[0].after] == [
        ("user", "Use make."),
        ("harness", "Push."),
    ]


@pytest.mark.parametrize(
    ("version", "route", "note"),
    [
        ("1.3.0", "proxy", "cannot load"),
        ("1.19.5", "live", "Restart"),
        ("2.2.5", "live", "service"),
        ("3.0.0", "proxy", "not known"),
    ],
)
def test_install_says_where_the_plugin_loads(version, route, note):
    installer = installer_named("opencode")
    assert installer.route(version) == route and note in installer.notes(version)[0]
