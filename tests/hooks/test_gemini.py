"""`compact install gemini`, with the real client."""

from compact.assistants.gemini import ADAPTER
from compact.hooks.tools import overhead_tokens
from compact.workspace import open_workspace
from tests.hooks.sessions import wait_for_workers
from tests.rigs.adapters import session_of
from tests.rigs.gemini import Gemini, Google
from tests.rigs.program import compact
from tests.rigs.scripted import Rejected, call, run, say

WORK = (*(run(f"seq {part}0001 {part}3000") for part in range(1, 5)), run("true"), run("true"), say("Done."))


def test_the_extension_briefs_once_cuts_at_the_end_and_recalls(home, monkeypatch):
    monkeypatch.setenv("COMPACT_POLICY", "cliff")
    monkeypatch.setenv("COMPACT_THRESHOLD", "20000")
    with Google() as provider:
        gemini = Gemini(provider)
        monkeypatch.chdir(gemini.project)
        compact("wiki", "add", "Never touch the vendor folder.", "--label", "rule")
        compact("install", "gemini")
        turn = gemini.ask("Build the parser.", *WORK)
        wait_for_workers(home)
        first, second = gemini.ask(
            "Go on.", call("mcp_compact_recall", {"text": "21500"}), session=turn.session_id
        ).requests
        wait_for_workers(home)

    assert first.prompt_tokens < 0.7 * turn.requests[-1].prompt_tokens
    assert [first.text.count(text) for text in ("Build the parser.", "vendor folder", "[compact cut")] == [1, 1, 1]
    assert "21500" in str(second.items[-1])
    session = session_of(ADAPTER, turn.session_id)
    assert ADAPTER.read(session).first_request.text == "Build the parser."
    with open_workspace() as workspace:
        assert workspace.ledger.sessions.row(session).overhead_tokens > overhead_tokens("cliff", 0)
    compact("uninstall", "gemini")
    assert not (gemini.home / "extensions/compact").exists()


def test_a_refused_cut_is_taken_back_and_commands_cost_no_call(home, monkeypatch):
    def refuse_cuts(request):
        if "[compact cut" in request.text:
            raise Rejected("Computer says no.", 400)

    monkeypatch.setenv("COMPACT_POLICY", "cliff")
    monkeypatch.setenv("COMPACT_THRESHOLD", "20000")
    monkeypatch.setenv("TMPDIR", str(home))
    with Google() as provider:
        gemini = Gemini(provider)
        compact("install", "gemini")
        session = gemini.ask("Build the parser.", *WORK).session_id
        wait_for_workers(home)
        provider.check = refuse_cuts
        assert "compact: Cut " in "".join(gemini.start("Go on.", session=session).communicate())
        wait_for_workers(home)
        turn = gemini.ask("Once more.", say("Done."), session=session)
        wait_for_workers(home)
        assert provider.rejections == ["Computer says no."] and "11500" in turn.requests[0].text
        assert "Computer says no." in turn.stdout + turn.stderr
        pinned = gemini.ask("compact:pin Tabs only.", session=session)
        wait_for_workers(home)
    assert pinned.requests == [] and "Pinned" in pinned.stdout + pinned.stderr
