"""The first request after our cut has whatever the first after the client's own compaction has."""

import json
import sys

import pytest

from compact.install.claude import INSTALLER
from compact.install.receipts import install
from compact.install.versions import TOO_OLD, WITHHELD
from tests.hooks.sessions import cut_id_in, cuts_of, wait_for_workers, work
from tests.rigs.anthropic import NATIVE_SUMMARY, tool

CLIFF = {"COMPACT_POLICY": "cliff", "COMPACT_THRESHOLD": "27000"}
NATIVE = {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "33", "CLAUDE_CODE_AUTO_COMPACT_WINDOW": "100000"}
TOOLS = "Bash,Read,Skill,EnterWorktree,ToolSearch"
FILES = {
    "CLAUDE.md": "ROOT-RULE",
    "parser/CLAUDE.md": "NESTED-RULE",
    "parser/main.py": "pass",
    ".claude/skills/release/SKILL.md": "---\nname: release\ndescription: How to release\n---\nSKILL-RULE\n",
}
SERVER = """
import json, sys
answers = {
    "initialize": {
        "protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "instructions": "SERVER-RULE",
        "serverInfo": {"name": "shop", "version": "1"},
    },
    "tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("order", "refund")]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": answers[request["method"]]}), flush=True)
"""


def newest(request, words):
    """The rest of the line on which they were last said."""
    return request.text.rpartition(words)[2].partition("\n")[0] if words in request.text else ""


def state_in(request):
    return {
        "plan mode": "Plan mode is active" in request.text,
        "worktree": "worktrees/w1" in newest(request, "Primary working directory: "),
        "model": newest(request, "You are powered by the model named ").startswith("Opus"),
        "MCP tools": "mcp__shop__refund" in request.text and "SERVER-RULE" in request.text,
        "loaded tool": "mcp__shop__order" in request.tools,
        "CLAUDE.md": "ROOT-RULE" in request.text,
        "nested CLAUDE.md": request.text.count("NESTED-RULE") == 1,
        "skill": request.text.count("SKILL-RULE") == 1,
    }


@pytest.mark.parametrize("route", ["native", "live", "boundary", "proxy", "proxy for a model with no system messages"])
def test_the_state_that_the_session_has_reached_outlasts_a_cut(bare_claude, provider, route):
    claude = bare_claude
    claude.variables["ENABLE_TOOL_SEARCH"] = "true"
    if "no system messages" in route:
        claude.variables["ANTHROPIC_MODEL"] = "claude-opus-4-5"
    for name, content in FILES.items():
        (claude.project / name).parent.mkdir(parents=True, exist_ok=True)
        (claude.project / name).write_text(content)
    steps = work(claude, range(16 if route == "live" else 8))
    claude.run("sh", "-c", "git init -q && git add -A && git -c user.name=a -c user.email=a@b commit -qm first")
    session = claude.ask("Look around.", ANTHROPIC_MODEL="claude-sonnet-5-5").session
    if route == "live":
        install(INSTALLER, INSTALLER.changes())

    servers = {"mcpServers": {"shop": {"command": sys.executable, "args": ["-c", SERVER]}}}
    options = ["--mcp-config", json.dumps(servers), "--permission-mode", "plan", "--allowedTools", TOOLS]
    client = [claude.binary, "-p", "Plan the release.", "--resume", session, *options]
    provider.play(
        [tool("ToolSearch", query="select:mcp__shop__order,EnterWorktree")],
        [tool("EnterWorktree", name="w1")],
        [tool("Read", file_path=str(claude.project / ".claude/worktrees/w1/parser/main.py"))],
        [tool("Skill", skill="release")],
        *[step[1:] for step in steps],
    )
    if "proxy" in route:
        claude.compact(
            "run", "--", *client, **CLIFF | {"COMPACT_THRESHOLD": str(provider.main[0].prompt_tokens + 12_000)}
        )
    else:
        claude.run(*client, **(NATIVE if route == "native" else CLIFF))
    if route == "boundary":
        claude.compact("apply", session, "--force", **CLIFF)
        claude.run(*client)

    first = next(request for request in provider.main if cut_id_in(request) or NATIVE_SUMMARY in request.text)
    assert [name for name, is_there in state_in(first).items() if not is_there] == []
    if route == "live":
        # By now the client's own compaction would have lost the nested rules.
        assert (cut_id_in(provider.main[-1]) != cut_id_in(first), state_in(provider.main[-1])) == (
            True,
            state_in(first),
        )
    assert (NATIVE_SUMMARY in first.text, provider.rejected) == (route == "native", [])
    assert [request.thread for request in provider.requests].count("compaction") == (route == "native")
    if "proxy" in route:
        # The client believes that the tool is still loaded, and would not tell the model to load it again.
        assert '{"type": "tool_reference", "tool_name": "mcp__shop__order"}' in json.dumps(first.body["messages"])
        assert "Created worktree" not in "".join(first.results)
        roles = " ".join(message["role"] for message in first.body["messages"])
        assert ("system user" in roles, "assistant system" in roles) == (False, False)


def test_the_users_compaction_hooks_run_and_can_forbid_a_live_cut(claude, provider):
    def with_hook(event, command):
        provider.play(*work(claude, range(9)))
        hooks = {event: [{"matcher": "compact|auto", "hooks": [{"type": "command", "command": command}]}]}
        return claude.ask("Check the parts.", "--settings", json.dumps({"hooks": hooks}), **CLIFF)

    assert (
        "AFTER-COMPACTION" in next(filter(cut_id_in, with_hook("SessionStart", "echo AFTER-COMPACTION").requests)).text
    )
    turn = with_hook("PreCompact", "exit 2")
    assert [(request.thread, cut_id_in(request)) for request in turn.requests] == [("main", None)] * 10
    assert [cut.state for cut in cuts_of(turn.session) if cut.route == "live"] == ["abandoned"]


def test_under_an_organisations_guard_no_compaction_is_started_and_the_user_is_told(claude, provider):
    team = {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "dummy", "CLAUDE_CODE_SUBSCRIPTION_TYPE": "team"}
    provider.play(*work(claude, range(9)))
    first = claude.ask("Check the parts.", **team, COMPACT_POLICY="none")
    wait_for_workers(claude.home)
    second = claude.ask("Go on.", resume=first.session, **team, **CLIFF)
    wait_for_workers(claude.home)
    assert {(request.thread, cut_id_in(request)) for request in first.requests + second.requests} == {("main", None)}
    assert [cut.route for cut in cuts_of(first.session)] == ["boundary"]
    shown = claude.transcript(first.session).read_text()
    assert (WITHHELD in shown, TOO_OLD in shown) == (True, False)

    def diagnosis():
        health = json.loads(claude.compact("doctor", "--json").stdout)
        route = next(assistant["route"] for assistant in health["assistants"] if assistant["name"] == "claude")
        return route, any(WITHHELD in problem["what"] for problem in health["problems"])

    assert diagnosis() == ("boundary", True)
    claude.ask("Now with a key of my own.")
    assert diagnosis() == ("live", False)
