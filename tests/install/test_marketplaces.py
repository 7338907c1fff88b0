"""The checkout is a marketplace for Claude Code and for Codex. Each real client installs the plugin from it."""

import json
import os
import sys
from pathlib import Path

import pytest

from compact import __version__
from compact.install import codex as codex_installer
from tests.hooks.sessions import configure, cut_positions, ours, wait_for_workers, work
from tests.rigs.anthropic import Provider
from tests.rigs.claude import Claude
from tests.rigs.codex import Codex
from tests.rigs.openai import OpenAI
from tests.rigs.plugged import marks, output
from tests.rigs.program import compact, compact_json
from tests.rigs.scripted import call, say

ROOT = Path(__file__).resolve().parents[2]
CLIFF = 'policy = "cliff"\nthreshold_tokens = 24000'


@pytest.fixture(autouse=True)
def our_program_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}")


def doctor(name):
    health = compact_json("doctor")
    [assistant] = [one for one in health["assistants"] if one["name"] == name]
    return assistant["installed"], [problem["what"] for problem in health["problems"]]


def test_claude_code_installs_it_and_cuts(monkeypatch):
    configure(CLIFF)
    with Provider() as provider:
        claude = Claude(provider)
        for words in (("validate", ROOT), ("marketplace", "add", ROOT), ("install", "compact@compact")):
            done = claude.run(claude.binary, "plugin", *words)
            assert done.returncode == 0, done.stdout + done.stderr
        with monkeypatch.context() as patch:
            patch.setenv("PATH", os.defpath)
            assert "not on the PATH" in doctor("claude")[1][0]
        claude.ask("Hello.", "--settings", '{"enabledPlugins": {"compact@compact": false}}')
        assert "no hook has called us" in doctor("claude")[1][0]
        provider.play(*work(claude, range(8)), [ours("recall", text="output 0 line 50 ")])
        requests = claude.ask("Check the parts.").requests
    wait_for_workers(claude.home)
    assert cut_positions(requests) and "output 0 line 50 " in requests[-1].results[-1]
    assert doctor("claude") == (True, [])
    assert "already has" in compact("install", "claude", status=1).stderr


def test_codex_installs_it_and_cuts_once_its_hooks_are_trusted(home):
    configure(CLIFF)
    with OpenAI() as provider:
        codex = Codex(provider)
        config = codex.home / "config.toml"
        config.write_text(config.read_text().replace("\nplugins = false", ""))
        codex.run("plugin", "marketplace", "add", ROOT)
        codex.run("plugin", "add", "compact@compact")
        assert "not trusted" in doctor("codex")[1][0]
        with codex.app_server() as server:
            [listed] = server.call("hooks/list", cwds=[str(codex.project)])["data"]
            state = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in listed["hooks"]}
            server.call("config/value/write", keyPath="hooks.state", value=state, mergeStrategy="upsert")
        turn = codex.ask("Count.", *map(output, range(1, 9)), say("Counted."))
        wait_for_workers(home)
        # A turn does not wait for a plugin's server, but asking for its status does.
        script = 'text(await tools.mcp__compact__recall({text: "needle-1001"}))'
        with codex.app_server() as server:
            server.call("thread/resume", threadId=turn.session_id)
            server.call("mcpServerStatus/list", threadId=turn.session_id)
            provider.script(call("exec", script))
            server.turn(turn.session_id, "Go on.")
    assert marks(provider.requests[-2]) and "needle-1001" in str(provider.requests[-1].items[-1]["output"])
    wait_for_workers(home)
    assert doctor("codex") == (True, [])


def test_codexs_plugin_has_the_hooks_and_version_of_the_program():
    plugin = ROOT / "plugins/codex"
    shipped = json.loads((plugin / "hooks/hooks.json").read_text())["hooks"]
    installed = {one.keys[1]: one.value for one in codex_installer.INSTALLER.changes() if one.keys[0] == "hooks"}
    assert shipped.keys() == installed.keys()
    for event, [group] in shipped.items():
        words = group["hooks"][0]["command"].removeprefix("compact-cli").removesuffix("; exit 0")
        assert f"-m compact{words} " in installed[event]["hooks"][0]["command"]
    assert json.loads((plugin / ".codex-plugin/plugin.json").read_text())["version"] == __version__
