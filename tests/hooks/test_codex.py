"""`compact install codex`, with the real client."""

import pytest
import tomlkit

from compact.install.codex import INSTALLER
from tests.hooks.sessions import wait_for_workers
from tests.rigs.codex import Codex
from tests.rigs.openai import OpenAI
from tests.rigs.program import COMMAND, compact, compact_json
from tests.rigs.scripted import Rejected, call, run, say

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
        assert [hook["trustStatus"] for hook in listed["hooks"]] == ["untrusted"] * 5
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


def shown_by_hooks(codex, session, *prompts):
    """What the terminal client would show of our hooks' answers."""
    with codex.app_server() as server:
        server.call("thread/resume", threadId=session)
        for prompt in prompts:
            server.turn(session, prompt)
    return said_by_hooks(server)


def said_by_hooks(server):
    runs = [event["params"]["run"] for event in server.events if event.get("method") == "hook/completed"]
    return [entry["text"] for run in runs for entry in run["entries"]]


def test_a_cut_is_told_once_and_commands_cost_no_call(codex, home):
    compact("install", "codex")
    review_hooks(codex)
    session = codex.ask("Build the parser.", *WORK).session_id
    wait_for_workers(home)
    seen = len(codex.provider.requests)
    commands = ("compact:pin Tabs only.", "compact:kept", "compact:undo", "compact:pause")
    line, pinned, kept, undo, paused = shown_by_hooks(codex, session, "Go on.", *commands, "Again.")
    assert line.startswith("compact: Cut ") and line.endswith("More: compact:kept")
    assert "Pinned" in pinned and "Build the parser." in kept and "compact undo" in undo and "paused" in paused
    assert len(codex.provider.requests) == seen + 2 and "compact:" not in codex.provider.requests[-1].text
    assert compact_json("pin", "--session", session)["pins"][0]["text"] == "Tabs only."


@pytest.mark.parametrize(
    ("words", "is_taken_back"), [("Computer says no.", True), ("Your input exceeds the context window.", False)]
)
def test_a_refused_cut_is_taken_back_for_the_next_resume(codex, home, words, is_taken_back):
    def refuse_cuts(request):
        if "[compact cut" in request.text:
            raise Rejected(words)

    compact("install", "codex")
    review_hooks(codex)
    session = codex.ask("Build the parser.", *WORK).session_id
    wait_for_workers(home)
    codex.provider.check = refuse_cuts
    assert "turn.failed" in codex.start("exec", "--json", "resume", session, "Go on.").communicate()[0]
    wait_for_workers(home)
    codex.provider.check = lambda request: None
    shown = shown_by_hooks(codex, session, "Once more.", "And again.")
    wait_for_workers(home)
    last = codex.ask("The end.", session=session).requests[0].text
    assert ("[compact cut" not in last, "11500" in last, "Go on." in last) == (is_taken_back, is_taken_back, True)
    assert [words in line for line in shown] == [True] * is_taken_back


def test_a_cut_by_the_proxy_is_told_by_the_hooks_and_can_be_undone_from_a_prompt(codex, home, monkeypatch):
    compact("install", "codex")
    review_hooks(codex)
    codex.provider.script(*WORK)
    monkeypatch.setattr(codex, "launcher", (*COMMAND, "run", "--"))
    with codex.app_server() as server:
        session = server.call("thread/start")["thread"]["id"]
        for prompt in ("Build the parser.", "compact:undo", "Go on."):
            server.turn(session, prompt)
    *lines, undone = said_by_hooks(server)
    assert lines[0].startswith("compact: Cut ") and undone.startswith("Undid")
    before, after = codex.provider.requests[-2:]
    assert after.prompt_tokens > before.prompt_tokens + 3_000


def test_a_model_that_needs_its_reasoning_keeps_it(codex, home):
    compact("install", "codex")
    review_hooks(codex)
    model = ("--model", "deepseek-v4-pro")
    session = codex.ask("Build the parser.", *WORK, flags=model).session_id
    wait_for_workers(home)
    [request] = codex.ask("Go on.", session=session, flags=model).requests
    kinds = [item.get("type") for item in request.items]
    assert "[compact cut" in request.text and kinds.count("reasoning") > kinds.count("function_call") > 0
