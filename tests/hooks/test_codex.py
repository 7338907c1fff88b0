"""`compact install codex`, with the real client."""

import pytest
import tomlkit

from compact.install.codex import INSTALLER
from tests.hooks.sessions import wait_for_workers
from tests.rigs.codex import Codex
from tests.rigs.openai import OpenAI
from tests.rigs.program import compact
from tests.rigs.scripted import call, run, say

RULE = "From now on, never touch the vendor folder."
WORK = (*(run(f"seq {part}0001 {part}3000") for part in range(1, 5)), run("true"), run("true"), say("Done."))


@pytest.fixture
def codex(home, monkeypatch):
    monkeypatch.setenv("COMPACT_POLICY", "cliff")
    monkeypatch.setenv("COMPACT_THRESHOLD", "20000")
    with OpenAI() as provider:
        yield Codex(provider)
        wait_for_workers(home)


def review_hooks(codex):
    """What Codex's own dialog writes when the user trusts them."""
    with codex.app_server() as server:
        [listed] = server.call("hooks/list", cwds=[str(codex.project)])["data"]
        assert [hook["trustStatus"] for hook in listed["hooks"]] == ["untrusted", "untrusted"]
        state = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in listed["hooks"]}
        server.call("config/value/write", keyPath="hooks.state", value=state, mergeStrategy="upsert")


def test_hooks_wait_for_the_users_trust_and_uninstall_leaves_no_trace(codex, home):
    config = (codex.home / "config.toml").read_bytes()
    assert "need review" in compact("install", "codex").stdout
    assert "hooks" not in tomlkit.parse((codex.home / "config.toml").read_text())
    assert ["not trusted" in problem.what for problem in INSTALLER.problems("")] == [True]
    session = codex.ask("Build the parser.", *WORK).session_id
    wait_for_workers(home)
    assert "[compact cut" not in codex.transcript(session).read_text()

    compact("uninstall", "codex")
    assert ((codex.home / "config.toml").read_bytes(), (codex.home / "hooks.json").exists()) == (config, False)


def test_a_session_is_cut_at_its_end_and_the_next_one_is_briefed(codex, home):
    compact("install", "codex")
    review_hooks(codex)
    assert INSTALLER.problems("") == []
    turn = codex.ask(f"Build the parser. {RULE}", *WORK)
    wait_for_workers(home)

    script = 'text(await tools.mcp__compact__recall({text: "21500"}))'
    wait_for_server = ["-c", "mcp_servers.compact.required=true", "-c", "mcp_servers.compact.startup_timeout_sec=99"]
    first, second = codex.ask("Go on.", call("exec", script), session=turn.session_id, flags=wait_for_server).requests
    assert first.prompt_tokens < 0.5 * turn.requests[-1].prompt_tokens
    assert "21500" in str(second.items[-1]["output"])
    wait_for_workers(home)
    [briefed] = [item for item in codex.ask("Something new.").requests[0].items if "vendor folder" in str(item)]
    assert briefed["role"] == "developer"
